"""`dot`, `diff`, `info` and the help."""

import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def telling_input(mmaemu):
    Path("a.csv").write_text("-8192,-0.5,-0.25,-0.125\n")
    Path("b.csv").write_text("1024,1,1,1\n")
    Path("c.csv").write_text("8388608\n")
    return ["dot", "a.csv", "b.csv", "c.csv", "--a", "fp16", "--b", "fp16"]


def test_dot_prints_bits_and_values(mmaemu, telling_input):
    assert mmaemu(*telling_input).stdout.split()[-2:] == ["0xBF400000", "-0.75"]
    assert mmaemu.json(*telling_input, "--preset", "ampere")["values"] == [-0.5]


def test_a_trace_shows_the_bits_that_are_lost(mmaemu, telling_input):
    text = mmaemu(*telling_input, "--trace").stdout
    assert "E = 23, so terms are cut to multiples of 2^-2" in text
    assert "-00." + "0" * 25 + "|1  lost -0.125" in text
    step = mmaemu.json(*telling_input, "--row", "0")["trace"][0]["steps"][0]
    assert step["terms"][4] == {
        "k": 3,
        "value": -0.125,
        "exponent": -3,
        "kept": 0,
        "rounding": "cut",
        "last_place": -2,
        "part": None,
    }


def test_dot_and_diff_replay_every_instruction_set(mmaemu, recordings):
    sets = json.loads((recordings / "instruction/index.json").read_text())
    assert len(sets) >= 58
    for entry in sets:
        a, b, c, d = (recordings / "instruction" / entry["name"] / f"{x}.npy" for x in "abcd")
        options = [
            f"--{key.replace('_', '-')}={entry[key]}"
            for key in ("preset", "a_format", "b_format", "accumulator")
        ]
        assert mmaemu("dot", a, b, c, "-o", "mine.npy", *options).stderr == ""
        assert mmaemu.json("diff", "mine.npy", d)["mismatches"] == 0


def test_diff_counts_each_kind_of_mismatch(mmaemu):
    np.save("x.npy", np.array([[0, 0x7FFFFFFF], [0x3F800000, 5]], np.uint32).view(np.float32))
    np.save("y.npy", np.array([[0x80000000, 0x7FC00000], [0x3F800002, 5]], np.uint32))
    report = mmaemu.json("diff", "x.npy", "y.npy", code=1)
    assert [report[key] for key in ("zero_sign", "nan_payload", "value", "max_ulps")] == [
        1,
        1,
        1,
        2,
    ]
    assert report["first"][2]["index"] == [1, 0]
    text = mmaemu("diff", "x.npy", "y.npy", code=1).stdout
    assert "[1, 0]: 1 (0x3F800000) and 1.0000002 (0x3F800002), 2 ulps" in text


def test_diff_across_kinds_of_file(mmaemu):
    for output in ("y.npy", "y.csv", "y.safetensors"):
        mmaemu("gemm", "--random", "3,4,50", "--out-dtype", "bf16", "-o", output)
        assert mmaemu.json("diff", "y.npy", output)["equal"]
    assert "bf16 (assumed)" in mmaemu("diff", "y.npy", "y.npy").stdout
    mmaemu("dot", "a.csv", "b.csv", "-o", "d.csv")
    np.save("d.npy", np.float32([17, 53]))
    assert mmaemu.json("diff", "d.csv", "d.npy")["equal"]


def test_diff_of_unlike_files(mmaemu):
    np.save("x.npy", np.zeros((2, 3), np.float32))
    np.save("turned.npy", np.zeros((3, 2), np.float32))
    np.save("half.npy", np.zeros((2, 3), np.float16))
    assert "shapes differ" in mmaemu("diff", "x.npy", "turned.npy", code=1).stdout
    assert "--format fp32" in mmaemu("diff", "x.npy", "half.npy", code=2).stderr
    assert "NaNs are not compared" in mmaemu("diff", "x.npy", "half.npy", "--format", "fp32").stderr


def test_info_lists_presets_and_backends(mmaemu):
    report = mmaemu.json("info")
    assert report["version"] == mmaemu("--version").stdout.strip()
    assert {"name": "reference", "available": True, "reason": ""} in report["backends"]
    text = mmaemu("info").stdout
    assert len(report["presets"]) == 16
    assert all(preset["name"] in text for preset in report["presets"])


@pytest.mark.parametrize("command", ["gemm", "dot", "diff", "info"])
def test_help_has_an_example(mmaemu, command):
    text = mmaemu(command, "--help").stdout
    assert f"mmaemu {command}" in text.split("Example:")[1]
    assert "--json" in text
