"""Profiles, GPUs and `mmaemu explain` on the command line."""

import os

import pytest

SPLIT = ("16", "1024", "8192")  # The H100 splits this three ways.
UNKNOWN = ("32", "272", "5760")


def with_variables(**variables):
    return {"env": os.environ | variables}


def test_gemm_runs_the_split_that_explain_finds(mmaemu):
    gemm = ["gemm", "--random", ",".join(SPLIT), "--fast"]
    report = mmaemu.json(*gemm, "--profile", "hopper")
    assert report["split"] == mmaemu.json("explain", *SPLIT, "--fast")["split"]
    assert report["split"] | {"note": ""} == {
        "S": 3,
        "scheme": "contiguous",
        "merge": "wide",
        "k_order": "plain",
        "confidence": None,
        "source": "table",
        "verified": True,
        "table_id": "heur_h100pcie_lt12.8.3.14",
        "note": "",
    }
    assert report["platform"]["device"]["cublaslt"] == "12.8.3.14"
    given = mmaemu.json(*gemm, "--preset", "hopper", "--splitk", "3,contiguous")
    assert (report["sha256"], report["error"]) == (given["sha256"], given["error"])
    assert mmaemu.json(*gemm)["sha256"] == report["sha256"]
    assert mmaemu.json(*gemm, "--gpu", "h100")["sha256"] == report["sha256"]
    assumed = mmaemu(*gemm, "--gpu", "h200")
    assert "S = 1, assumed (not verified)" in assumed.stdout
    assert "AssumedSplitWarning" in assumed.stderr
    unsplit = [["--preset", "hopper"], ["--gpu", "h200"], ["--workspace", "0"], ["--splitk", "1"]]
    (digest,) = {mmaemu.json(*gemm, *options)["sha256"] for options in unsplit}
    assert digest != report["sha256"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("m", [1, 7, 33])
@pytest.mark.parametrize(
    ("n", "k"), [(2304, 768), (768, 768), (3072, 768), (768, 3072), (50257, 768)]
)
def test_gpt2_shapes_run_with_at_most_one_short_warning(mmaemu, m, n, k):
    said = mmaemu("gemm", "--random", f"{m},{n},{k}").stderr
    assert said.count("\n") <= 1
    assert len(said) < 180


def test_only_a_call_that_names_nothing_is_forgiven(mmaemu):
    assert "K = 2 is not a multiple of 16" in mmaemu("gemm", "a.csv", "b.csv").stdout
    for how in ({}, with_variables(MMAEMU_PROFILE="ada")):
        named = [] if how else ["--profile", "ada"]
        result = mmaemu("gemm", "a.csv", "b.csv", "-o", "y.npy", *named, code=1, **how)
        assert "ReferenceRejectsError" in result.stderr
        assert "--preset ada" in result.stderr
    unknown = ["gemm", "--random", ",".join(UNKNOWN), "-o", "y.npy"]
    assert "--splitk assume" in mmaemu(*unknown, "--profile", "hopper", code=1).stderr
    assert "SplitKUnknownError" in mmaemu(*unknown, "--strict", code=1).stderr
    assert sorted(os.listdir()) == ["a.csv", "b.csv"]
    assert "AssumedSplitWarning" in mmaemu(*unknown).stderr


def test_an_argument_wins_over_a_variable(mmaemu):
    ada = with_variables(MMAEMU_PROFILE="ada-ws0")
    assert mmaemu.json("explain", *SPLIT, **ada)["profile"] == "ada-ws0"
    assert mmaemu.json("explain", *SPLIT, "--profile", "hopper", **ada)["profile"] == "hopper"
    assert mmaemu.json("explain", *SPLIT, "--gpu", "h200", **ada)["profile"] is None
    assert mmaemu.json("dot", "a.csv", "b.csv", **ada)["preset"] == "ada"
    assert mmaemu.json("dot", "a.csv", "b.csv", "--gpu", "h100", **ada)["preset"] == "hopper"

    strict = with_variables(MMAEMU_SPLITK_STRICT="1")
    large = ["explain", 5000, 5008, 4096, "--profile", "hopper"]
    assert mmaemu.json(*large, code=1, **strict)["split"] is None
    assert mmaemu.json(*large, "--no-strict", **strict)["split"]["source"] == "envelope"
    for name in ("MMAEMU_PROFILE", "MMAEMU_SPLITK_STRICT", "MMAEMU_TABLE_PATH"):
        assert name in mmaemu("explain", *SPLIT, code=2, **with_variables(**{name: "x"})).stderr


def test_explain_gives_the_steps_and_every_k_to_one_split(mmaemu):
    report = mmaemu.json("explain", 16, 256, 4096, "--profile", "ada", "--out", "fp32")
    assert [(step["step"], step["decided"]) for step in report["steps"]] == [
        ("explicit", False),
        ("workspace0", False),
        ("table", True),
    ]
    splits = report["schedule"]["splits"]
    owners = {
        k: s for s, one in enumerate(splits) for ends in one["k_ranges"] for k in range(*ends)
    }
    assert owners == {k: k // 64 % 3 for k in range(4096)}
    assert report["schedule"]["order"] == [[2], [0], [1]]
    assert (report["validation"], report["warnings"]) == ("ok", [])
    assert report["backend"].startswith("cpu:")

    huge = mmaemu.json("explain", 1, 16, 2**31 - 1, "--preset", "ada", "--splitk", "4096,serial")
    assert huge["schedule"]["splits"][0]["k_ranges"] is None


def test_explain_reports_a_refusal_with_what_it_found(mmaemu):
    report = mmaemu.json("explain", *UNKNOWN, "--profile", "hopper", code=1)
    assert report["validation"]["name"] == "SplitKUnknownError"
    assert "--splitk 1" in report["validation"]["message"]
    assert report["split"] is None
    assert report["hints"][0] == {"M": 32, "N": 256, "K": 5760, "S": 2, "scheme": "contiguous"}

    report = mmaemu.json("explain", *SPLIT, "--splitk", "2,serial", code=1)
    assert report["validation"]["name"] == "UnsupportedFeatureError"
    assert (report["split"]["S"], report["split"]["verified"]) == (2, False)
    report = mmaemu.json("explain", *SPLIT, "--gpu", "a100", code=1)
    assert (report["preset"], report["unit"]) == ("ampere", None)


def test_a_change_of_split_moves_nearly_all_fast_outputs_and_almost_no_slow_ones(mmaemu):
    def shares(*options):
        sweep = ["explain", *UNKNOWN[:1], *SPLIT[1:], "--profile", "hopper", "--sweep-m", "1:300"]
        ranges = mmaemu.json(*sweep, *options)["sweep"]
        assert [one["from"] for one in ranges] + [301] == [1] + [one["to"] + 1 for one in ranges]
        return [one["changed_share"] for one in ranges if one["samples"]]

    assert min(shares("--fast")) > 0.95
    assert max(shares()) < 0.05


def test_a_sweep_answers_where_the_split_at_m_is_unknown(mmaemu):
    result = mmaemu("explain", 1, *SPLIT[1:], "--profile", "hopper", "--sweep-m", "1:16")
    said = " ".join(result.stdout.split())
    assert "1-15 unknown 1-15 S = 3, contiguous likely (confidence" in said
    assert said.endswith("16 S = 3, contiguous table")
    mmaemu("explain", 1, *SPLIT[1:], "--profile", "hopper", "--sweep-m", "1:15", code=1)
    assert "uncertain" in mmaemu("explain", *SPLIT, "--sweep-m", "1:16").stdout


@pytest.mark.parametrize("target", [["--gpu", "l20"], ["--preset", "ada"]])
def test_a_sweep_that_looked_nothing_up_promises_nothing(mmaemu, target):
    call = ["explain", 1, 2048, 2048, "--a", "bf16", "--b", "bf16", *target, "--sweep-m", "1:1024"]
    assert "1-1024 unknown" in " ".join(mmaemu(*call).stdout.split())
    (whole,) = mmaemu.json(*call)["sweep"]
    assert (whole["S"], whole["verified"]) == (None, False)
    assert [each["S"] for each in whole["if_split"]] == [2, 4, 8]
    assert min(each["changed_share"] for each in whole["if_split"]) > 0.5


def test_a_workspace_takes_binary_units(mmaemu):
    assert mmaemu.json("explain", *SPLIT, "--workspace", "4MiB")["profile"] == "hopper-ws4194304"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profile", "ada", "--preset", "ada"], "only one"),
        (["--profile", "ada-rtx4060-torch"], "--profile ada instead"),
        (["--gpu", "gtx1080"], "unknown GPU 'gtx1080'"),
        (["--gpu", "h100", "--workspace", "0"], "goes with a profile"),
        (["--workspace", "4MB"], "4MiB"),
        (["--workspace", "9999999999GiB"], "2^40"),
        (["--sweep-m", "64"], "FROM:TO"),
        (["--sweep-m", "9:1"], "cannot sweep"),
        (["--sweep-m", "1:x"], "'x'"),
        (["--backend", "gpu"], "unknown backend"),
    ],
)
def test_bad_usage_of_explain_is_named(mmaemu, arguments, cause):
    assert cause in mmaemu("explain", *SPLIT, *arguments, code=2).stderr


def test_bad_sizes_are_named(mmaemu):
    assert "K takes an integer" in mmaemu("explain", 1, 16, "4k", code=2).stderr
    assert "N is 2147483648" in mmaemu("explain", 1, 2**31, 16, code=2).stderr
