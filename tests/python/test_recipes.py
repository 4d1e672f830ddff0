"""Recipes, compressed operands and identify, as the command has them."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def layer(mmaemu):
    random = np.random.default_rng(8)
    x = random.normal(size=(2, 3, 256)).astype("f4")
    w = random.normal(size=(144, 256)).astype("f4") / 50
    np.save("x.npy", x)
    np.save("w.npy", w)
    np.save("wt.npy", w.T.copy())
    return x, w


@pytest.mark.parametrize(
    ("recipe", "preset", "error"),
    [
        ("rowwise", "hopper", 0.05),
        ("blockwise", "hopper", 0.05),
        ("mx", "rubin", 0.05),
        ("nvfp4", "blackwell_native", 0.2),
        ("mxf4", "blackwell_native", 0.25),
    ],
)
def test_a_recipe_gives_one_result_by_every_route(mmaemu, layer, recipe, preset, error):
    options = ["--preset", preset, "--recipe", recipe]
    direct = mmaemu.json(
        "gemm",
        "x.npy",
        "w.npy",
        "--transpose-b",
        "--quantize",
        *options,
        "--save-operands",
        "kept.safetensors",
        "-o",
        "y.npy",
    )
    assert direct["recipe"] == recipe
    assert f"{recipe} is experimental" in direct["warnings"][-1]["message"]
    assert error / 3 < direct["error"]["quantizing"] < error
    exact = layer[0] @ layer[1].T
    assert np.linalg.norm(np.load("y.npy") - exact) < error * np.linalg.norm(exact)
    assert (
        mmaemu.json("gemm", "x.npy", "wt.npy", "--quantize", *options)["sha256"] == direct["sha256"]
    )

    tiles = ["--tiles"] if recipe == "blockwise" else []
    mmaemu("quantize", "w.npy", "--recipe", recipe, *tiles, "-o", "model.safetensors:fc.weight")
    stored = mmaemu.json(
        "gemm", "x.npy", "model.safetensors:fc.weight", "--transpose-b", "--quantize", *options
    )
    assert stored["sha256"] == direct["sha256"]

    names = ["scale_a", "scale_b"] + (
        [] if recipe == "rowwise" else ["block_scale_a", "block_scale_b"]
    )
    kept = ["kept.safetensors:a", "kept.safetensors:b", "--transpose-b"]
    kept += [f"--{name.replace('_', '-')}=kept.safetensors:{name}" for name in names]
    assert mmaemu.json("gemm", *kept, *options)["sha256"] == direct["sha256"]
    match = mmaemu.json("identify", *kept[:2], "y.npy", *kept[2:], "--preset", preset)["matches"][0]
    assert (match["recipe"], match["S"]) == (recipe, 1)


def test_a_bias_a_start_and_row_scales_from_text(mmaemu):
    Path("bias.csv").write_text("100\n200\n")
    Path("rows.csv").write_text("2,0.5\n")
    call = ["gemm", "a.csv", "b.csv", "--bias", "bias.csv", "--c", "a.csv", "--scale-a", "rows.csv"]
    assert mmaemu.json(*call)["values"] == [[140, 248], [123, 227]]
    plan = mmaemu.json("explain", 2, 2, 256, "--gpu", "l40s", "--scale-b", "rows.csv")
    assert (plan["recipe"], plan["chunk"]) == ("rowwise", 32)
    assert mmaemu.json("explain", 2, 2, 256, "--gpu", "h100", "--restart", 64)["chunk"] == 64


@pytest.mark.parametrize(("flag", "side"), [("--lookup", "w"), ("--sparse", "x")])
def test_compressed_operands_are_packed_decoded_and_multiplied(mmaemu, layer, flag, side):
    call = ["--transpose-b", "--quantize", "--preset", "rubin", "--recipe", "auto"]
    fitting = "--lookup-b" if side == "w" else "--prune"
    direct = mmaemu.json("gemm", "x.npy", "w.npy", *call, fitting)
    assert 0.1 < direct["error"]["quantizing"] < 0.45
    mmaemu("quantize", f"{side}.npy", flag, "-o", "packed.safetensors")
    files = ["packed.safetensors:weight" if name == side else f"{name}.npy" for name in "xw"]
    assert mmaemu.json("gemm", *files, *call)["sha256"] == direct["sha256"]
    mmaemu("dequantize", "packed.safetensors:weight", "-o", "decoded.npy")
    decoded = np.load("decoded.npy")
    assert decoded.shape == np.load(f"{side}.npy").shape
    if side == "w":
        assert len(np.unique(decoded[8:16, 64:128])) == 8
    else:
        assert ((decoded.reshape(-1, 4) != 0).sum(1) == 2).all()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--recipe", "mx", "--gpu", "h100"], 1, "--preset blackwell_native"),
        (["--recipe", "nvfp4", "--profile", "hopper"], 1, "not FP8"),
        (["--recipe", "mx8"], 2, "there are tensorwise, rowwise"),
        (["--scale-a", "a.csv"], 2, "--block-scale-a"),
        (["--block-scale-a", "a.csv"], 2, "needs block scales for seed 0"),
        (["--block-scale-a", "a.csv", "--block-scale-b", "a.csv"], 2, "must be [2, 1]"),
        (["--bias", "a.csv"], 2, "N = 2 values"),
        (["--fast", "--restart", "64"], 2, "give one of the two"),
        (["--lookup-b", "--gpu", "b200"], 1, "only Rubin"),
    ],
)
def test_what_cannot_run_says_what_would(mmaemu, arguments, code, words):
    assert words in mmaemu("gemm", "--random", "2,2,128", *arguments, code=code).stderr


def test_identify_settles_a_split_and_its_flags_repeat_the_call(mmaemu):
    call = ["gemm", "--random", "20,48,1000", "--preset", "ada", "--splitk", "3,pairwise", "--fast"]
    made = mmaemu.json(*call, "--save-operands", "in.safetensors", "-o", "out.csv")
    files = ["in.safetensors:a", "in.safetensors:b"]
    found = mmaemu.json("identify", *files, "out.csv")
    assert found["verdict"] == "exact"
    assert ("ada", True, 3, "pairwise") in [
        (m["preset"], m["fast"], m["S"], m["scheme"]) for m in found["matches"]
    ]
    flags = mmaemu("identify", *files, "out.csv").stdout.splitlines()[-1].split()[1:]
    assert mmaemu.json("gemm", *files, *flags)["sha256"] == made["sha256"]
    assert (
        "[2, 2], but the product is [20, 48]" in mmaemu("identify", *files, "a.csv", code=2).stderr
    )


def test_identify_takes_numpys_sums_and_refuses_a_planted_bug(mmaemu):
    random = np.random.default_rng(2)
    a, b = (random.normal(size=shape).astype("f2") for shape in [(40, 700), (700, 24)])
    np.save("a.npy", a)
    np.save("b.npy", b)
    out = a.astype("f4") @ b.astype("f4")
    np.save("out.npy", out)
    assert mmaemu.json("identify", "a.npy", "b.npy", "out.npy")["verdict"] == "plausible"
    out[8:16, 16:24] = out[8:16, 16:24].T.copy()
    np.save("out.npy", out)
    report = mmaemu("identify", "a.npy", "b.npy", "out.npy", code=1).stdout
    assert "wrong" in report
    assert "56 of 960 outputs, in rows 8-15 and columns 16-23" in report


def test_identify_names_each_rounding_to_tf32_that_fits(mmaemu):
    np.save("a.npy", np.float32([[3.14]]))
    np.save("b.npy", np.float32([[1]]))
    call = ["a.npy", "b.npy", "--a", "tf32", "--b", "tf32", "--gpu", "a40"]
    mmaemu("gemm", *call, "-o", "y.npy")
    found = mmaemu.json("identify", *call, "y.npy")
    assert {match["tf32_rounding"] for match in found["matches"]} == {"away", "even"}
    assert "this data cannot tell" in found["notes"][0]
    assert "the rounding to tf32" in found["notes"][0]


def test_distinguish_writes_an_input_that_identify_decides(mmaemu):
    assert mmaemu.json("distinguish", "rubin", "rubin_k64", "-o", "p.safetensors")["differing"] > 0
    files = [f"p.safetensors:{name}" for name in ("a", "b", "second")]
    assert {m["preset"] for m in mmaemu.json("identify", *files)["matches"]} == {"rubin_k64"}
    mmaemu("distinguish", "rubin", "blackwell_native", "-o", "same.safetensors", code=1)
    assert not Path("same.safetensors").exists()


@pytest.mark.parametrize("recipe", ["rowwise", "nvfp4"])
def test_a_square_weight_keeps_its_scales_and_its_orientation(mmaemu, recipe):
    random = np.random.default_rng(3)
    np.save("x.npy", random.normal(size=(8, 64)))
    np.save("w.npy", random.normal(size=(64, 64)))
    options = ["--recipe", recipe, "--gpu", "b200", "--quantize"]
    for flags in ([], ["--transpose-b"]):
        saving = ["-o", "y.npy", "--save-operands", "saved.safetensors"]
        mmaemu("gemm", "x.npy", "w.npy", *options, *flags, *saving)
        found = mmaemu.json("identify", "x.npy", "w.npy", "y.npy", *options)
        assert (found["verdict"], found["matches"][0]["transpose_b"]) == ("exact", bool(flags))
    saved = ["saved.safetensors:a", "saved.safetensors:b", "--recipe", "auto", "--gpu", "b200"]
    assert mmaemu.json("identify", *saved[:2], "y.npy", *saved[2:])["verdict"] == "exact"
    mmaemu("gemm", *saved, "-o", "again.npy")
    mmaemu("diff", "y.npy", "again.npy")

    plain = ["x.npy", "w.npy", "--quantize", "--gpu", "h100"]
    mmaemu("gemm", *plain, "-o", "y.npy")
    mmaemu("identify", *plain[:2], "y.npy", *plain[2:], "--transpose-b", code=1)


def test_no_command_drops_a_checkpoints_scale_or_guesses_its_format(mmaemu, layer):
    mmaemu("quantize", "w.npy", "-o", "w.safetensors")
    mmaemu("quantize", "w.safetensors:weight", "--sparse", "-o", "sparse.safetensors")
    for name in ("w", "sparse"):
        mmaemu("dequantize", f"{name}.safetensors:weight", "-o", f"{name}-values.npy")
    assert np.load("w-values.npy").max() == np.load("sparse-values.npy").max()

    mmaemu("quantize", "w.npy", "--recipe", "mx", "--format", "e2m3", "-o", "fp6.safetensors")
    words = ["gemm", "x.npy", "fp6.safetensors:weight", "--transpose-b", "--quantize"]
    words += ["--recipe", "auto", "--gpu", "b200"]
    assert "--b-format" in mmaemu(*words, code=2).stderr
    assert mmaemu.json(*words, "--b-format", "e2m3")["b_format"] == "e2m3"
