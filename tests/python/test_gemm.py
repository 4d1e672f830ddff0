"""`mmaemu gemm`, on files that NumPy, ml_dtypes and safetensors write and read."""

import hashlib
import json
import os
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16

# Small integers, whose products every tensor core sums exactly.
RNG = np.random.default_rng(0)
A = RNG.integers(-4, 5, (6, 40)).astype(np.float32)
B = RNG.integers(-4, 5, (40, 5)).astype(np.float32)


def assert_same_bits(actual, expected):
    assert actual.shape == expected.shape
    assert actual.tobytes() == expected.tobytes()


def stored(path, name):
    """A tensor's header entry and bytes, for the types that safetensors.numpy lacks."""
    contents = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    entry = json.loads(contents[8:start])[name]
    return entry, contents[start:][slice(*entry["data_offsets"])]


def test_two_csv_files_print_their_product(mmaemu):
    result = mmaemu("gemm", "a.csv", "b.csv")
    assert result.stdout.split()[-4:] == ["19", "22", "43", "50"]
    assert "e4m3 (assumed)" in result.stdout
    assert result.stderr == ""


def test_the_built_in_problem_runs_on_the_tuned_kernel(mmaemu):
    report = mmaemu.json("gemm", "-o", "y.npy")
    assert report["backend"].startswith("cpu:")
    assert (report["preset"], report["fast"], report["split"]["S"]) == ("hopper", False, 1)
    assert report["sha256"] == hashlib.sha256(np.load("y.npy").tobytes()).hexdigest()
    assert report["seconds"] > 0


def test_options_that_change_bits_do_and_others_do_not(mmaemu):
    def digest(*options, **keywords):
        return mmaemu.json("gemm", "--random", "20,70,700", *options, **keywords)["sha256"]

    same = [["--backend", "reference"], ["--threads", "3"], ["--splitk", "auto"], ["--accumulate"]]
    assert {digest(*options) for options in same} == {digest()}
    different = [
        [],
        ["--seed", "1"],
        ["--fast"],
        ["--fast", "--splitk", "2,contiguous"],
        ["--preset", "ada"],
        ["--a", "E5M2"],
        ["--b-format", "torch.float8_e5m2"],
        ["--scale-a", "-0.5"],
        ["--scale-b=-inf"],
        ["--out-dtype", "e4m3"],
        ["--out-dtype", "e4m3", "--scale-result", "3"],
    ]
    assert len({digest(*options) for options in different}) == len(different)


def test_an_argument_wins_over_a_variable(mmaemu):
    env = os.environ | {"MMAEMU_BACKEND": "reference", "MMAEMU_NUM_THREADS": "3"}
    report = mmaemu.json("gemm", "--random", "60,60,1000", env=env)
    assert (report["backend"], report["threads"]) == ("reference", 3)
    report = mmaemu.json("gemm", "--backend", "cpu", "--threads", "1", env=env)
    assert (report["backend"][:4], report["threads"]) == ("cpu:", 1)


@pytest.mark.parametrize(
    ("array", "options", "described"),
    [
        (A, [], ("e4m3", True)),
        (np.asfortranarray(A), [], ("e4m3", True)),
        (np.asfortranarray(A.astype(">f8")), [], ("e4m3", True)),
        (A.astype(np.int64), [], ("e4m3", True)),
        (A.astype(">i4"), [], ("e4m3", True)),
        (A.astype(np.int8), [], ("e4m3", True)),
        (A.astype(">i2"), [], ("e4m3", True)),
        (A.view(np.uint32), ["--a", "tf32", "--b", "tf32"], ("tf32", False)),
        (A.astype(E4M3), ["--a", "e4m3"], ("e4m3", False)),
        (np.asfortranarray(A.astype(E4M3).view(np.int8)), ["--a", "e4m3"], ("e4m3", False)),
        (A.astype(E5M2), [], ("e5m2", False)),
        (A.astype(E5M2).view(np.uint8), ["--a", "e5m2"], ("e5m2", False)),
        (A.astype(np.float16), ["--b", "fp16"], ("fp16", False)),
        (A.astype(BF16), ["--b", "bf16"], ("bf16", False)),
        (A.astype(BF16), ["--a", "e4m3"], ("e4m3", False)),
        (A.astype(BF16).view(np.uint16), ["--a", "bf16", "--b", "bf16"], ("bf16", False)),
        (A, ["--a", "tf32", "--b", "tf32"], ("tf32", False)),
    ],
)
def test_every_kind_of_npy(mmaemu, array, options, described):
    np.save("a.npy", array)
    np.save("b.npy", B)
    report = mmaemu.json("gemm", "a.npy", "b.npy", "-o", "y.npy", *options)
    assert (report["a"]["format"], report["a"]["format_assumed"]) == described
    assert_same_bits(np.load("y.npy"), A @ B)


@pytest.mark.parametrize("dtype", [E4M3, E5M2, BF16, np.float16, np.float32, np.float64, np.int32])
def test_safetensors_in_and_out(mmaemu, dtype):
    save_file({"x": A.astype(dtype), "fc.w": B.T.copy()}, "m.safetensors", {"format": "pt"})
    operands = ["m.safetensors:x", "m.safetensors:fc.w", "--transpose-b", "--a", "e4m3"]
    mmaemu("gemm", *operands, "-o", "y.safetensors")
    assert_same_bits(load_file("y.safetensors")["output"], A @ B)


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t"), ("txt", None)])
def test_text_in_and_out(mmaemu, suffix, delimiter):
    np.savetxt(f"a.{suffix}", A, delimiter=delimiter or " ", header="activations")
    np.savetxt(f"b.{suffix}", B, delimiter=delimiter or " ", fmt="%3d")
    mmaemu("gemm", f"a.{suffix}", f"b.{suffix}", "--scale-a", "0.1", "-o", f"y.{suffix}")
    expected = (A @ B * np.float32(0.1)).astype(np.float64)
    assert_same_bits(np.loadtxt(f"y.{suffix}", delimiter=delimiter), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "in_npy", "in_safetensors"),
    [
        ("fp16", np.float16, np.float16, "F16"),
        ("bf16", BF16, np.uint16, "BF16"),
        ("e4m3", E4M3, np.uint8, "F8_E4M3"),
        ("e5m2", E5M2, np.uint8, "F8_E5M2"),
    ],
)
def test_narrow_outputs(mmaemu, name, dtype, in_npy, in_safetensors):
    np.save("a.npy", A)
    np.save("b.npy", B)
    expected = (A @ B * np.float32(0.37)).astype(dtype)
    for output in ("y.npy", "y.safetensors:y"):
        mmaemu("gemm", "a.npy", "b.npy", "--scale-b", "0.37", "--out-dtype", name, "-o", output)
    assert np.load("y.npy").dtype == in_npy
    assert_same_bits(np.load("y.npy"), expected)
    entry, data = stored("y.safetensors", "y")
    assert (entry["dtype"], data) == (in_safetensors, expected.tobytes())


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (A.reshape(2, 3, 40), B),
        (np.asfortranarray(A.reshape(3, 1, 2, 40)), B),
        (A[0], B),
        (A, B[:, 0]),
        (A[0], B[:, 0]),
        (A[:0], B),
        (A[:, :0], B[:0]),
    ],
)
def test_shapes_come_back_as_numpy_has_them(mmaemu, a, b):
    np.save("a.npy", a)
    np.save("b.npy", b)
    mmaemu("gemm", "a.npy", "b.npy", "-o", "y.npy")
    assert_same_bits(np.load("y.npy"), np.asarray(a @ b))


def test_what_could_surprise_is_said(mmaemu):
    np.save("a.npy", np.int8([[1, 2]]))
    result = mmaemu("gemm", "a.npy", "b.csv", "--scale-result", "2", "--a", "e4m3")
    assert "a.npy [1, 2], raw bit patterns, e4m3" in result.stdout
    assert "FP8 output only" in result.stderr


def test_round_reports_how_many_changed(mmaemu):
    Path("a.csv").write_text("17,1000\n")
    report = mmaemu.json("gemm", "a.csv", "b.csv", "--round")
    assert report["values"] == [[16 * 5 + 448 * 7, 16 * 6 + 448 * 8]]
    assert (report["a"]["rounded"], report["b"]["rounded"]) == (2, 0)


def test_quantize_saves_operands_that_repeat_the_call(mmaemu):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((9, 300), np.float32)
    w = (rng.standard_normal((300, 11), np.float32) / 50).astype(BF16)
    np.save("x.npy", x)
    np.save("w.npy", w)
    saved = "ops.safetensors"
    first = mmaemu.json("gemm", "x.npy", "w.npy", "--quantize", "--save-operands", saved)
    for name, values in (("a", x), ("b", w.astype(np.float32).T)):
        scale = np.abs(values).max() / np.float32(448)
        assert stored(saved, f"scale_{name}")[1] == scale.tobytes()
        assert stored(saved, name)[1] == (values / scale).clip(-448, 448).astype(E4M3).tobytes()
    assert first["error"]["quantizing"] > first["error"]["accumulating"] > 0

    scales = ["--scale-a", f"{saved}:scale_a", "--scale-b", f"{saved}:scale_b"]
    again = mmaemu.json("gemm", f"{saved}:a", f"{saved}:b", "--transpose-b", *scales)
    assert again["sha256"] == first["sha256"]


def test_experimental_presets_and_fallbacks_warn_on_stderr(mmaemu):
    for preset, name in [
        ("rubin", "ExperimentalPreset"),
        ("block=256,term=40,result=23,chunk=256", "BackendFallback"),
    ]:
        result = mmaemu("gemm", "a.csv", "b.csv", "--preset", preset, "--json")
        assert json.loads(result.stdout)["warnings"][-1]["name"] == f"{name}Warning"
        assert name in result.stderr


@pytest.mark.unsanitized
def test_a_large_file_is_mapped_and_not_read(mmaemu):
    # A sparse file, with 64 GiB of another tensor before the one that is wanted.
    size = 1 << 36
    header = json.dumps(
        {
            "huge": {"dtype": "U8", "shape": [1 << 18, 1 << 18], "data_offsets": [0, size]},
            "w": {"dtype": "F8_E4M3", "shape": [2, 1], "data_offsets": [size, size + 2]},
        }
    ).encode()
    with open("m.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.seek(size, os.SEEK_CUR)
        file.write(np.array([1, 2], E4M3).tobytes())
    assert mmaemu.json("gemm", "a.csv", "m.safetensors:w")["values"] == [[5], [11]]
    os.remove("m.safetensors")


@pytest.mark.full
def test_gpt2_weights_run_through_quantize(mmaemu):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("openai-community/gpt2", "model.safetensors")
    operands = [f"{model}:wpe.weight", f"{model}:h.0.mlp.c_fc.weight", "--quantize"]
    report = mmaemu.json("gemm", *operands, "-o", "y.npy")
    assert np.load("y.npy").shape == (1024, 3072)
    assert report["backend"].startswith("cpu:")
    assert mmaemu.json("gemm", *operands, "--backend", "reference")["sha256"] == report["sha256"]


@pytest.mark.parametrize("conversion", ["--quantize", "--round"])
def test_the_seeded_problem_can_start_from_values(mmaemu, conversion):
    plain = mmaemu.json("gemm", "--random", "9,16,320")
    converted = mmaemu.json("gemm", "--random", "9,16,320", conversion)
    assert plain["error"]["quantizing"] == 0 < converted["error"]["quantizing"]
    assert (converted["sha256"] == plain["sha256"]) == (conversion == "--round")
    assert (converted["scale_a"] == 1) == (conversion == "--round")
