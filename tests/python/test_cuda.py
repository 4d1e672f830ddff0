"""The command on made-up machines: test doubles stand in for NVIDIA's four libraries."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

SMALL = ["gemm", "--random", "9,32,200", "--preset", "ada", "--splitk", "3,pairwise"]
UNTUNED = ["--preset", "block=256,term=25,result=23,chunk=256"]
# The least for which `auto` opens a GPU, since the CPU has only its reference for it.
SLOW_ON_CPU = ["gemm", "--random", "64,128,1024", *UNTUNED, "--threads", "1"]


def fallbacks(report):
    return [each["message"] for each in report["warnings"] if "Fallback" in each["name"]]


def backend_named(report, name):
    return next(each for each in report["backends"] if each["name"] == name)


def test_without_a_gpu_every_command_works_and_says_why(mmaemu):
    reason = backend_named(mmaemu.json("info"), "cuda")["reason"]
    assert "MMAEMU_DISABLE_CUDA" in reason or "no CUDA" in reason
    assert mmaemu.json("probe")["unavailable"] == reason
    assert reason in mmaemu("probe").stdout
    report = mmaemu.json("selftest", code=4)
    assert report["unavailable"] == reason
    assert "passed" in [kernel["outcome"] for kernel in report["kernels"]]
    for code, words in [
        (1, "gemm --backend cuda"),
        (1, "explain 16 16 16 --backend cuda:tiled"),
        (1, "gemm --profile this-gpu"),
        (4, "tables record mine --model gpt2 -o mine.zst"),
        (4, "tables verify --device hopper"),
    ]:
        assert reason in mmaemu(*words.split(), code=code).stderr
    assert list(Path().glob("mine*")) == []


@pytest.mark.parametrize(
    ("fault", "said", "is_absent"),
    [
        ("stub", "toolkit's stub", True),
        ("no-device", "finds no GPU", True),
        ("mismatch", "different versions", False),
        ("old-driver", "CUDA 11.8, and 12.0 or later", False),
    ],
)
def test_a_driver_that_cannot_be_used_says_why(gpu, fault, said, is_absent):
    gpu.set(fault=fault)
    assert said in gpu.json("probe")["unavailable"]
    assert said in gpu.json("selftest", code=4 if is_absent else 1)["unavailable"]
    assert said in gpu(*SMALL, "--backend", "cuda", code=1).stderr
    (warning,) = fallbacks(gpu.json("explain", 512, 512, 512, *UNTUNED))
    assert (said in warning) != is_absent


def test_no_driver_is_no_warning_but_a_wrong_path_is_named(gpu, monkeypatch):
    monkeypatch.setenv("MMAEMU_LIBCUDA_PATH", "/nowhere/libcuda.so")
    assert "MMAEMU_LIBCUDA_PATH: cannot load /nowhere" in gpu.json("probe")["unavailable"]
    monkeypatch.setenv("MMAEMU_LIBCUDA_PATH", "libm.so.6")
    assert "lacks cuInit" in gpu.json("probe")["unavailable"]
    monkeypatch.delenv("MMAEMU_LIBCUDA_PATH")
    unavailable = gpu.json("probe")["unavailable"]
    if not unavailable:
        pytest.skip("this machine has a GPU")
    assert "driver" in unavailable
    assert fallbacks(gpu.json("explain", 8192, 8192, 8192, "--preset", "ada")) == []


@pytest.mark.unsanitized
def test_a_library_that_the_process_has_loaded_is_used(gpu, monkeypatch):
    monkeypatch.delenv("MMAEMU_LIBCUDA_PATH")
    monkeypatch.setenv("LD_PRELOAD", str(gpu.doubles))
    assert gpu.json("probe")["gpus"][0]["sm_count"] == 114


@pytest.mark.parametrize(
    ("asked", "ran"),
    [("cuda", "tiled"), ("CUDA:H4", "tiled"), ("cuda:v1", "plain"), ("cuda:tc3", "tensor")],
)
def test_each_backend_gives_the_bits_of_the_cpu(gpu, monkeypatch, asked, ran):
    if ran == "tensor":
        assert "MMAEMU_ALLOW_GATED_KERNELS=1" in gpu(*SMALL, "--backend", asked, code=1).stderr
        monkeypatch.setenv("MMAEMU_ALLOW_GATED_KERNELS", "1")
        assert "e5m2" in gpu(*SMALL, "--backend", asked, "--a", "e5m2", code=1).stderr
    report = gpu.json(*SMALL, "--backend", asked)
    assert (report["backend"], fallbacks(report)) == (f"cuda:{ran}", [])
    assert report["sha256"] == gpu.json(*SMALL)["sha256"]
    assert "unknown CUDA backend" in gpu(*SMALL, "--backend", "cuda:fast", code=2).stderr


@pytest.mark.unsanitized
def test_auto_takes_the_gpu_only_for_work_that_repays_it(gpu, monkeypatch):
    assert gpu.json("gemm")["backend"].startswith("cpu:")
    assert gpu.calls() == []
    report = gpu.json(*SLOW_ON_CPU)
    assert (report["backend"], fallbacks(report)) == ("cuda:plain", [])
    assert report["sha256"] == gpu.json(*SLOW_ON_CPU, "--backend", "reference")["sha256"]

    large = ["explain", 16384, 16384, 16384, "--preset", "hopper"]
    assert gpu.json(*large)["backend"] == "cuda:tiled"
    gpu.set("turing")
    report = gpu.json(*large)
    assert (report["backend"][:4], fallbacks(report)) == ("cpu:", [])
    gpu.calls()
    monkeypatch.setenv("MMAEMU_DISABLE_CUDA", "1")
    assert gpu.json(*large)["backend"].startswith("cpu:")
    assert gpu.calls() == []


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("compile-error", "error: the double does not like it"),
        ("full", "out of memory"),
        ("nearly-full", "allocate 131072 bytes: out of memory"),
    ],
)
def test_a_failure_is_an_error_by_name_and_one_warning_under_auto(gpu, fault, said):
    gpu.set(fault=fault)
    assert said in gpu(*SLOW_ON_CPU, "--backend", "cuda", "-o", "out.npy", code=1).stderr
    assert not Path("out.npy").exists()
    report = gpu.json(*SLOW_ON_CPU)
    (warning,) = fallbacks(report)
    assert said in warning
    assert report["backend"] == "reference"
    # No verdict was kept.
    gpu.set()
    assert gpu.json(*SMALL, "--backend", "cuda:plain")["backend"] == "cuda:plain"


def test_a_kernel_that_fails_its_gate_is_never_used(gpu):
    gpu.set(fault="wrong-bit")
    report = gpu.json(*SMALL, "--backend", "cuda")
    assert (report["backend"], report["sha256"]) == ("cuda:plain", gpu.json(*SMALL)["sha256"])
    (warning,) = fallbacks(report)
    assert "cuda:tiled (blocks of 16, 8 x 64) failed its self-test" in warning
    gpu.set()
    gpu.calls()
    assert "output (0, 0)" in gpu(*SMALL, "--backend", "cuda:tiled", code=1).stderr
    assert gpu.calls("launch") == []


def test_selftest_names_a_missing_compiler_once(gpu, monkeypatch):
    monkeypatch.setenv("MMAEMU_NVRTC_PATH", "/nowhere")
    assert gpu("selftest", code=1).stdout.count("MMAEMU_NVRTC_PATH") == 1


def test_selftest_prints_a_verdict_before_it_runs_the_next_gate(gpu):
    with subprocess.Popen([gpu.path, "selftest"], stdout=subprocess.PIPE, text=True) as running:
        assert next(line for line in running.stdout if "on GPU 0" in line).startswith("passed")
        running.kill()
    assert 0 < len({call.split(" in ")[0] for call in gpu.calls("launch")}) < 31


@pytest.mark.unsanitized
def test_selftest_runs_every_gate_afresh(gpu):
    def outcomes(code):
        kernels = gpu.json("selftest", code=code)["kernels"]
        return {(each["backend"], each["outcome"]) for each in kernels if each["device"] == 0}

    gpu.set(fault="wrong-bit")
    assert outcomes(1) == {
        ("cuda:plain", "passed"),
        ("cuda:wide", "passed"),
        ("cuda:tiled", "failed"),
        ("cuda:tensor", "passed"),
    }
    (warning,) = fallbacks(gpu.json("explain", 16384, 16384, 16384, "--preset", "hopper"))
    assert warning.endswith("; the CPU runs")
    gpu.set()
    assert {outcome for _, outcome in outcomes(0)} == {"passed"}
    assert gpu.json(*SMALL, "--backend", "cuda")["backend"] == "cuda:tiled"
    gpu.set("turing")
    assert outcomes(0) == {
        ("cuda:plain", "passed"),
        ("cuda:wide", "passed"),
        ("cuda:tiled", "skipped"),
        ("cuda:tensor", "skipped"),
    }


def test_the_cache_saves_work_and_damage_costs_only_that_work(gpu, monkeypatch):
    expected = gpu.json(*SMALL)["sha256"]

    def work():
        """Compilations, and launches beyond the call's own."""
        assert gpu.json(*SMALL, "--backend", "cuda")["sha256"] == expected
        calls = [call.split()[0] for call in gpu.calls()]
        return calls.count("compile"), calls.count("launch") > 1

    assert [work(), work()] == [(1, True), (0, False)]
    gpu.set(fault="updated-driver")
    assert work() == (0, True)
    gpu.set("more-sms")
    assert work() == (0, True)
    gpu.set(fault="updated-nvrtc")
    assert work() == (1, True)

    gpu.set()
    for damage in (
        lambda data: data[:-9],
        lambda data: data[:99] + b"x" + data[100:],
        lambda _: b"",
    ):
        for entry in Path("cache/libmmaemu").iterdir():
            entry.write_bytes(damage(entry.read_bytes()))
        assert work() == (1, True)
    assert work() == (0, False)
    monkeypatch.setenv("MMAEMU_CACHE_DIR", "a.csv")
    assert [work(), work()] == [(1, True)] * 2


def test_processes_share_a_cache(gpu):
    words = [gpu.path, *SMALL, "--backend", "cuda"]
    running = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    expected = gpu.json(*SMALL)["sha256"]
    assert all(expected in process.communicate()[0] for process in running)
    assert sorted(name.split("-")[0] for name in os.listdir("cache/libmmaemu")) == [
        "kernel",
        "verdict",
    ]


def test_gpus_too_old_or_too_new_for_nvrtc(gpu):
    gpu.set("volta")
    assert "needs sm_75 or later" in gpu(*SMALL, "--backend", "cuda", code=1).stderr
    assert not backend_named(gpu.json("info"), "cuda")["available"]
    gpu("selftest", code=4)
    gpu.set("unknown")
    assert gpu.json(*SMALL, "--backend", "cuda")["sha256"] == gpu.json(*SMALL)["sha256"]
    assert gpu.calls("compile") == ["compile compute_120"]


@pytest.mark.parametrize(
    "words",
    [
        "--a bf16 --b bf16 --out-dtype bf16 --gpu a100 --splitk 2,contiguous,narrow,sliced",
        "--a tf32 --b tf32 --gpu h100",
        "--recipe nvfp4 --gpu b200",
        "--recipe mx --gpu b200",
    ],
)
def test_wide_units_have_a_tuned_kernel_from_sm_75_on(gpu, words):
    gpu.set("turing")
    call = ["gemm", "--random", "9,32,200", *words.split()]
    report = gpu.json(*call, "--backend", "cuda")
    assert (report["backend"], report["sha256"]) == ("cuda:wide", gpu.json(*call)["sha256"])


@pytest.mark.unsanitized
def test_each_gate_of_cuda_wide_tries_its_own_sums(gpu):
    """Were all its data beyond their range, cuda:plain's code would pass for it."""
    gpu.set(fault="no-directed-rounding")
    for kernel in gpu.json("selftest", code=1)["kernels"]:
        sums_floats = kernel["backend"] == "cuda:wide" and "groups" not in kernel["variant"]
        assert (kernel["outcome"] == "failed") == sums_floats, kernel


def test_a_batch_on_the_host_is_few_launches(gpu):
    for name, shape in (("a.npy", (40, 3, 32)), ("b.npy", (40, 32, 5))):
        np.save(name, np.random.default_rng(0).normal(size=shape).astype(np.float16))
    call = ["gemm", "a.npy", "b.npy", "--gpu", "h100"]
    assert gpu.json(*call, "--backend", "cuda")["sha256"] == gpu.json(*call)["sha256"]
    gpu.calls()
    gpu(*call, "--backend", "cuda")
    assert len(gpu.calls("launch")) <= 2


@pytest.mark.unsanitized
def test_auto_weighs_a_whole_batch_and_compiles_only_its_kernel(gpu):
    gpu.set(fault="idle")
    for name, shape in (("a.npy", (16, 256, 2048)), ("b.npy", (16, 2048, 256))):
        np.save(name, np.zeros(shape, np.float16))
    report = gpu.json("gemm", "a.npy", "b.npy", "--gpu", "h100", "--threads", "1")
    assert (report["backend"], len(gpu.calls("compile"))) == ("cuda:wide", 1)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("backend", "formats", "tile", "most"),
    [
        ("cuda:tiled", "e4m3", 128 * 64, 2**27),
        ("cuda:wide", "bf16", 64 * 64, 2**27),
        ("cuda:plain", "bf16", 8 * 16, 2**24),
    ],
)
def test_no_launch_is_long(gpu, backend, formats, tile, most):
    gpu.set("display", "idle")
    call = ["gemm", "--preset", "hopper", "--a", formats, "--b", formats, "--backend", backend]
    gpu(*call, "--random", "1024,2048,4096")
    gpu.calls()
    gpu(*call, "--random", "1024,2048,4096")
    blocks = [int(each.split()[-5]) for each in gpu.calls("launch")]
    assert sum(blocks) * tile == 1024 * 2048
    assert max(blocks) * tile * 4096 == 18 * most
    assert "watchdog" in gpu(*call, "--random", f"1,1,{2**20 + 1}", code=1).stderr
    assert "watchdog" in gpu("probe").stdout


@pytest.mark.parametrize(
    ("machine", "fault", "starts"),
    [
        ("workstation", "", False),
        ("", "updated-cublaslt", False),
        ("", "", True),
        # Where NVML cannot tell, the right split comes first.
        ("workstation", "no-permission", True),
        ("mig", "", True),
    ],
)
def test_a_call_on_the_cpu_starts_cuda_only_to_ask_the_profiles_own_gpu(
    gpu, machine, fault, starts
):
    gpu.set(machine, fault)
    assert gpu.json("gemm", "--random", "2,48,784")["backend"].startswith("cpu:")
    assert ("init" in gpu.calls()) == starts


def test_a_large_call_that_no_gpu_would_run_does_not_start_cuda(gpu, monkeypatch):
    large = ["explain", 16384, 16384, 16384, "--preset", "hopper"]
    gpu.set("turing")
    assert fallbacks(gpu.json(*large)) == []
    gpu.set("volta")
    assert "needs sm_75" in fallbacks(gpu.json(*large))[0]
    gpu.set()
    monkeypatch.setenv("MMAEMU_NVRTC_PATH", "/nowhere")
    assert "MMAEMU_NVRTC_PATH" in fallbacks(gpu.json(*large))[0]
    assert gpu.calls() == []


def test_compile_fills_the_cache_with_no_driver(gpu, monkeypatch):
    with monkeypatch.context() as changed:
        changed.setenv("MMAEMU_LIBCUDA_PATH", "/nowhere")
        report = gpu.json("compile", "h100", "--backend", "cuda:tiled")
        assert (report["capability"], len(report["kernels"])) == ("sm_90", 6)
        assert "needs sm_75" in gpu("compile", "v100", code=1).stderr
        assert "unknown" in gpu("compile", "h1000", code=2).stderr
        probed = gpu.json("probe")
        assert (probed["nvrtc"], probed["cublaslt"]) == ("12.8", "12.8.3")
        changed.setenv("MMAEMU_CACHE_DIR", "a.csv")
        assert "MMAEMU_CACHE_DIR" in gpu("compile", "h100", code=2).stderr
    assert gpu.calls() == ["compile sm_90"] * 6
    gpu(*SMALL, "--backend", "cuda")
    assert gpu.calls("compile") == []
