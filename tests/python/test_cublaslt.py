"""Live queries, recording and replay, against the double of cuBLASLt.

It splits M = 1 to 4 rows into M + 1 parts. It reduces 12 in the output type, takes stream-K
for 13, and has no algorithm for 14. In 16 bits, one row takes no tensor core, two merge narrow
unless there is a bias, and five are sliced.
"""

import signal
from pathlib import Path

import pytest

RECORD = ["tables", "record", "lab", "--layer", "16,1024", "--m", "1:2,5,13:14", "-o", "lab.zst"]


def split_of(gpu, words, code=0):
    report = gpu.json("explain", *words.split(), code=code)
    split = report["split"]
    return (split["S"], split["scheme"], split["source"]) if split else report


def test_a_matching_gpu_is_asked_where_no_table_answers(gpu):
    assert gpu.json("info")["gpu"]["profile"] == "hopper"
    gpu.calls()
    assert split_of(gpu, "512 1024 1920 --profile hopper")[2] == "table"
    assert gpu.calls() == []
    assert split_of(gpu, "2 48 784 --profile hopper --b e5m2 --out e4m3 --fast") == (
        3,
        "contiguous",
        "live-query",
    )
    assert split_of(gpu, "7 48 784 --profile hopper-te") == (1, "none", "live-query")
    assert gpu.calls("query") == [
        "query 2 48 784 e4m3 e5m2 e4m3 1 1048576 0",
        "query 7 48 784 e4m3 e4m3 fp32 0 33554432 256",
    ]

    assert "scheme 4" in gpu("explain", 12, 48, 784, "--profile", "hopper", code=1).stderr
    assert "stream-K" in gpu("explain", 13, 48, 784, "--profile", "hopper", code=1).stderr
    assert (
        split_of(gpu, "14 48 784 --profile hopper", 1)["steps"][3]["reason"] == "the query failed"
    )


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"machine": "more-sms"}, "132 SMs, not 114"),
        ({"fault": "updated-cublaslt"}, "12.9.3, not 12.8.3.14"),
    ],
)
def test_a_gpu_that_nearly_matches_is_not_asked(gpu, settings, difference):
    gpu.set(**settings)
    present = gpu.json("info")["gpu"]
    assert present["profile"] is None
    assert difference in present["reason"]
    assert "name" not in present["reason"]
    assert (
        "is not the profile's GPU"
        in split_of(gpu, "2 48 784 --profile hopper", 1)["steps"][3]["reason"]
    )
    assert gpu.calls("query") == []
    assert (
        "is for the NVIDIA H100 PCIe"
        in gpu("tables", "verify", "--device", "hopper", code=1).stderr
    )


def test_this_gpu_always_asks_and_is_never_verified(gpu, monkeypatch):
    gpu.set("ada")
    report = gpu.json("gemm", "--random", "3,16,512", "--profile", "this-gpu")
    assert (report["preset"], report["split"]["S"], report["split"]["verified"]) == (
        "ada",
        4,
        False,
    )
    assert (
        report["sha256"]
        == gpu.json("gemm", "--random", "3,16,512", "--preset", "ada", "--splitk", "4,pairwise")[
            "sha256"
        ]
    )
    assert split_of(gpu, "512 1024 1920 --profile this-gpu --workspace 4MiB")[2] == "live-query"
    for machine, said in [("turing", "it takes fp16"), ("unknown", "sm_140")]:
        gpu.set(machine)
        assert said in gpu("gemm", "--profile", "this-gpu", code=1).stderr
    monkeypatch.setenv("MMAEMU_CUBLASLT_PATH", "/nowhere")
    assert "MMAEMU_CUBLASLT_PATH" in gpu("gemm", "--profile", "this-gpu", code=1).stderr


def workspaces(gpu):
    """In KiB: cuBLASLt's, and then cuBLAS's."""
    for formats in ("e4m3", "bf16"):
        split_of(gpu, f"2 48 784 --profile this-gpu --a {formats} --b {formats}")
    return [int(call.split()[-2]) >> 10 for call in gpu.calls("query")]


# As getCUDABlasLtWorkspaceSize() answers in PyPI's builds, when it is told of such a GPU.
@pytest.mark.parametrize(
    ("version", "machine", "variable", "expected"),
    [
        ("2.9.0+cu128", "", "", [1024, 32768]),
        ("2.10.0", "workstation", "CUBLASLT_WORKSPACE_SIZE=100000", [100000, 8320]),
        ("2.11.0", "workstation", "CUBLASLT_WORKSPACE_SIZE=100000", [8320, 8320]),
        ("2.11.0", "", "CUBLAS_WORKSPACE_CONFIG=:16:8", [128, 128]),
        ("2.12.0", "", "", [32768, 32768]),
        ("2.12.0", "workstation", "", [32768, 32768]),
        ("2.12.0", "", "CUBLAS_WORKSPACE_CONFIG=:4096:1", [4096, 4096]),
        ("2.12.0", "", "TORCH_CUBLASLT_UNIFIED_WORKSPACE=0", [1024, 32768]),
    ],
)
def test_each_release_of_torch_has_its_own_workspaces(
    gpu, monkeypatch, version, machine, variable, expected
):
    gpu.set(machine)
    monkeypatch.setenv("MMAEMU_TORCH_VERSION", version)
    if variable:
        monkeypatch.setenv(*variable.split("="))
    assert workspaces(gpu) == expected


def test_torchs_variables_give_the_workspaces(gpu, monkeypatch):
    assert workspaces(gpu) == [1024, 32768]
    monkeypatch.setenv("CUBLASLT_WORKSPACE_SIZE", "4096")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:2:16:8")
    assert workspaces(gpu) == [4096, 8320]
    for text in ("4096", ":4096", ":16:8:", ":-1:8", "::", ":1e9:1", f":{2**62}:{2**62}"):
        monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", text)
        assert "CUBLAS_WORKSPACE_CONFIG" in gpu("gemm", "--profile", "this-gpu", code=2).stderr
    for text in ("2", "new", "2.", ".12", "2.x"):
        monkeypatch.setenv("MMAEMU_TORCH_VERSION", text)
        assert "MMAEMU_TORCH_VERSION" in gpu("gemm", "--profile", "this-gpu", code=2).stderr


def test_a_recording_resumes_and_gives_the_same_table(gpu, monkeypatch):
    gpu.set("more-sms")
    report = gpu.json(*RECORD)
    assert [report[key] for key in ("rows", "split_rows", "unmodelled", "unanswered")] == [
        92,
        60,
        36,
        32,
    ]
    assert "exists" in gpu(*RECORD, code=2).stderr
    whole = Path("lab.zst").read_bytes()
    Path("lab.zst").unlink()

    gpu.set("more-sms", "interrupt")
    gpu(*RECORD, code=-signal.SIGKILL)
    assert [file.name for file in Path().glob("*lab*")] == ["lab.zst.journal"]
    with open("lab.zst.journal", "a") as journal:
        journal.write("7")
    gpu.set()
    assert "another recording" in gpu(*RECORD, code=2).stderr
    gpu.set("more-sms")
    gpu.calls()
    assert gpu.json(*RECORD)["resumed"] == 39
    assert (
        len(gpu.calls("query")) == 5 * 32 - 39 + 4
    )  # Each sliced kernel is run, to see its order.
    assert Path("lab.zst").read_bytes() == whole
    assert not Path("lab.zst.journal").exists()

    monkeypatch.setenv("MMAEMU_TABLE_PATH", ".")
    assert gpu.json("info")["gpu"]["profile"] == "lab"
    assert "taken" in gpu(*RECORD[:-1], "again.zst", code=2).stderr
    monkeypatch.setenv("MMAEMU_DISABLE_CUDA", "1")
    assert split_of(gpu, "2 16 1024 --profile lab --out bf16") == (3, "contiguous", "table")


def test_shapes_come_from_models_and_files(gpu):
    Path("shapes.csv").write_bytes("\ufeffM;N;K\r\n3;32;512\r\n8;768;768\r\n".encode())
    report = gpu.json(
        "tables",
        "record",
        "lab",
        "--model",
        "GPT2",
        "--m",
        "8",
        "--shapes",
        "shapes.csv",
        "-o",
        "lab.zst",
    )
    assert report["rows"] == 5 * 32
    shapes = {tuple(call.split()[1:4]) for call in gpu.calls("query")}
    assert {("3", "32", "512"), ("8", "2304", "768")} < shapes


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("lab", "give the shapes"),
        ("lab --model bert", "llama3-8b"),
        ("lab --layer 16", "N,K"),
        ("lab --layer 16,16 --m 9:2", "rising"),
        ("lab --layer 16,16 --m 0:2", "no size"),
        ("lab --layer 16,16 --m 1:2000000000", "at most"),
        ("lab --shapes a.csv", "M, N and K"),
        ("hopper --layer 16,16", "taken"),
        ("this-gpu --layer 16,16", "taken"),
        ("../lab --layer 16,16", "letters"),
    ],
)
def test_a_bad_request_records_nothing(gpu, words, said):
    assert said in gpu("tables", "record", *words.split(), "-o", "lab.zst", code=2).stderr
    assert (gpu.calls("query"), list(Path().glob("*lab*"))) == ([], [])


def test_a_recording_with_no_answer_is_no_table(gpu):
    assert "no answer" in gpu(*RECORD[:5], "--m", "13:14", "-o", "lab.zst", code=1).stderr
    assert list(Path().glob("*lab*")) == []


@pytest.mark.parametrize("machine", ["more-sms", "ada"])
def test_replay_marks_only_the_splits_whose_bits_agree(gpu, monkeypatch, machine):
    def is_verified(m):
        return gpu.json("explain", m, 16, 1024, "--profile", "lab", "--fast")["split"]["verified"]

    def outcomes(code):
        listed = gpu.json("tables", "verify", "--device", "lab.zst", code=code)["combinations"]
        # Under ordinary data, most slow and FP8 outputs are the same with no split.
        assert sum(each["outcome"] == "untested" for each in listed) < len(listed) / 8
        return {
            each["split"][0]: each["outcome"]
            for each in listed
            if each["setting"] == "e4m3 x e4m3 -> fp32, fast"
        }

    gpu.set(machine)
    gpu(*RECORD)
    monkeypatch.setenv("MMAEMU_TABLE_PATH", ".")
    assert [is_verified(1), is_verified(2)] == [False, False]
    assert outcomes(0) == {"1": "agrees", "2": "agrees", "3": "agrees"}
    assert [is_verified(1), is_verified(2)] == [True, True]
    gpu.set(machine, "splits-otherwise")
    assert outcomes(1) == {"1": "agrees", "2": "agrees", "3": "differs"}
    assert [is_verified(1), is_verified(2)] == [True, False]
    gpu("tables", "verify", "lab.zst")


BF16 = "--a bf16 --b bf16 --out bf16"


def test_sixteen_bits_are_asked_for_and_recorded(gpu, monkeypatch):
    def summation(m, profile, *words):
        split = gpu.json("explain", m, 16, 1000, *BF16.split(), "--profile", profile, *words)[
            "split"
        ]
        return split["S"], split["merge"], split["k_order"], split["source"], split["verified"]

    gpu.set("more-sms")
    assert summation(2, "this-gpu") == (3, "narrow", "remainder-first", "live-query", False)
    assert gpu.calls("query") == ["query 2 16 1000 bf16 bf16 bf16 0 33554432 0"]
    assert summation(3, "this-gpu")[:3] == (4, "wide", "plain")
    assert (
        "no tensor core"
        in gpu("explain", 1, 16, 1000, *BF16.split(), "--profile", "this-gpu", code=1).stderr
    )

    report = gpu.json(
        "tables", "record", "lab", "--layer", "16,1000", "--m", "1:5", "-o", "lab.zst"
    )
    assert (report["rows"], report["unmodelled"]) == (16, 4)
    monkeypatch.setenv("MMAEMU_TABLE_PATH", ".")
    assert summation(2, "lab") == (3, "narrow", "remainder-first", "table", False)
    listed = gpu.json("tables", "verify", "--device", "lab.zst")["combinations"]
    assert {each["outcome"] for each in listed} == {"agrees"}

    monkeypatch.setenv("MMAEMU_DISABLE_CUDA", "1")
    assert summation(2, "lab") == (3, "narrow", "remainder-first", "table", True)
    assert summation(5, "lab") == (1, "wide", "sliced", "table", True)
    Path("bias.csv").write_text(",".join("1" * 16))
    assert summation(2, "lab", "--bias", "bias.csv")[:3] == (3, "wide", "remainder-first")


def test_a_split_that_changes_no_bit_verifies_nothing(gpu):
    """K has one tile, so the second split has none."""
    gpu.set(fault="always-splits")
    gpu("tables", "record", "lab", "--layer", "16,128", "--m", "1", "-o", "lab.zst")
    listed = gpu.json("tables", "verify", "--device", "lab.zst", code=1)["combinations"]
    assert {each["outcome"] for each in listed} == {"untested"}
    assert gpu.json("tables", "show", "lab.zst")["verified_combinations"] == 0
