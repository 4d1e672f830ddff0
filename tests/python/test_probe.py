"""`mmaemu probe` on made-up machines."""

import re

import pytest


def advice_of(report):
    assert all(each["reason"] for each in report["recommendations"])
    return {
        each["topic"]: f"{each['advice']}: {each['reason']}" for each in report["recommendations"]
    }


def matrix(report, key):
    return {(peer["from"], peer["to"]): peer[key] for peer in report["peers"]}


def test_one_gpu(gpu):
    report = gpu.json("probe")
    assert [report[key] for key in ("driver", "cuda", "nvrtc", "cublaslt")] == [
        "570.1",
        "12.8",
        "12.8",
        "12.8.3",
    ]
    (only,) = report["gpus"]
    expected = {
        "name": "NVIDIA H100 PCIe",
        "uuid": "72727272-7272-7272-7272-727272727200",
        "pci_address": "0000:c1:00.0",
        "memory_bytes": 80 << 30,
        "capability": 90,
        "sm_count": 114,
        "shared_per_block": 227 << 10,
        "shared_per_sm": 228 << 10,
        "largest_cluster": 16,
        "mig": "off",
        "pcie_generation": 5,
        "nvlinks": [],
    }
    assert {key: only[key] for key in expected} == expected
    assert (only["architecture"]["preset"], only["architecture"]["fp8_k"]) == ("hopper", 32)
    advice = advice_of(report)
    assert set(advice) == {"profile", "backend", "fp8", "tensor memory"}
    assert "the profile hopper" in advice["profile"]
    assert "cuda:tiled with tiles of 128 x 64" in advice["backend"]
    assert "bf16 on cuda:wide" in advice["backend"]
    assert "gives Hopper's bits" in advice["fp8"]


def test_four_workstation_gpus_on_pcie(gpu):
    gpu.set("workstation")
    report = gpu.json("probe")
    assert [each["pcie_width"] for each in report["gpus"]] == [16, 16, 16, 8]
    assert [pair for pair, has in matrix(report, "access").items() if not has] == [(3, 0)]
    assert [matrix(report, "path")[0, to] for to in (1, 2)] == ["PIX", "NODE"]
    advice = advice_of(report)
    assert "tensor parallelism" in advice["parallelism"]
    assert "NCCL_P2P_LEVEL=PHB" in advice["nccl"]
    assert "12 of 12" in advice["atomics"]
    assert "sm_120" in advice["tensor memory"]
    assert "99 KiB" in advice["shared memory"]
    assert "blackwell_native" in advice["fp8"]
    assert len(report["recommendations"]) == len(advice)
    assert "\nfrom 3   no       yes      yes      .\n" in gpu("probe").stdout


def test_eight_gpus_on_nvlink(gpu):
    gpu.set("nvlink")
    report = gpu.json("probe")
    assert len(gpu.calls("release")) == 8
    assert [len(each["nvlinks"]) for each in report["gpus"]] == [16] * 8
    assert (
        list(matrix(report, "nvlink").values())
        == list(matrix(report, "atomics").values())
        == [True] * 56
    )
    advice = advice_of(report)
    assert not {"parallelism", "nccl", "atomics", "shared memory"} & set(advice)
    assert "132 SMs, not 114" in advice["profile"]
    assert "NVLinks 16 to switches" in gpu("probe").stdout


def test_mig_and_an_unknown_architecture(gpu):
    gpu.set("mig")
    (only,) = gpu.json("probe")["gpus"]
    assert (only["mig"], only["sm_count"], only["pcie_generation"]) == ("on", 16, 0)
    gpu.set("unknown")
    report = gpu.json("probe")
    assert report["gpus"][0]["architecture"] is None
    assert set(advice_of(report)) == {"backend", "fp8"}
    assert "sm_140 (an unknown architecture)" in gpu("probe").stdout


def test_missing_libraries_leave_gaps_and_no_guesses(gpu, monkeypatch):
    gpu.set("workstation")
    for library in ("NVML", "NVRTC", "CUBLASLT"):
        monkeypatch.setenv(f"MMAEMU_{library}_PATH", "/nowhere")
    report = gpu.json("probe")
    assert len(report["notes"]) == 3
    assert [report["gpus"][0][key] for key in ("mig", "nvlinks_known", "largest_cluster")] == [
        "",
        False,
        0,
    ]
    advice = advice_of(report)
    assert "parallelism" not in advice
    assert advice["backend"].startswith("products run on the CPU")


def test_a_report_is_cached_until_the_machine_changes(gpu):
    def is_fresh(*options):
        cached = gpu.json("probe", *options)["cached"]
        assert cached == (gpu.calls("context") == [])
        return not cached

    assert [is_fresh(), is_fresh(), is_fresh("--refresh")] == [True, False, True]
    for fault in ("updated-driver", "updated-cublaslt"):
        gpu.set(fault=fault)
        assert is_fresh()
    gpu.set("unknown", "compile-error")
    assert [gpu.json("probe")["cached"] for _ in range(2)] == [False, False]


@pytest.mark.unsanitized
def test_measured_atomics_can_be_slow_lose_adds_or_hang(gpu):
    gpu.set("workstation", "peer-adds")
    report = gpu.json("probe", "--atomics", "--timeout", "3")
    measured, notes = matrix(report, "measured"), matrix(report, "measured_note")
    assert [measured[pair] for pair in [(1, 0), (2, 0), (3, 0), (0, 1)]] == [
        "failed",
        "failed",
        "",
        "slow",
    ]
    assert "40000 of 80000 adds" in notes[1, 0]
    assert "stopped after 3 s" in notes[2, 0]
    assert "hardware" in measured.values()
    assert "from 2 to 0: the test was stopped" in gpu("probe").stdout
    assert "12 of 12" in advice_of(report)["atomics"]
    gpu.set("workstation")
    again = matrix(gpu.json("probe", "--atomics"), "measured")
    assert [again[pair] for pair in [(1, 0), (2, 0), (0, 1)]] == ["hardware", "hardware", "slow"]


def test_a_gpu_with_no_fp8_kernel_still_has_one_for_bf16(gpu):
    gpu.set("turing")
    assert re.search("FP8 products run on cuda:plain .* bf16 on cuda:wide", gpu("probe").stdout)
