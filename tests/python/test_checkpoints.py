"""Checkpoints load as they are, with no option, or are refused with the cause."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from checkpoints import BF16, CHECKPOINTS, E4M3, K, N, marker, save, torchao_header
from safetensors import safe_open

RELEASED = Path(__file__).parents[1] / "support/released"
B200 = ["--quantize", "--gpu", "b200"]


def values_of(mmaemu, location):
    mmaemu("dequantize", location, "-o", "values.npy")
    return np.load("values.npy")


def assert_values(actual, expected):
    np.testing.assert_array_equal(actual.view("u4"), expected.astype("f4").view("u4"), strict=True)


@pytest.fixture
def x(mmaemu):
    values = np.random.default_rng(1).normal(size=(5, K)).astype("f4")
    np.save("x.npy", values)
    return values


@pytest.mark.parametrize("layout", CHECKPOINTS)
def test_each_layout_decodes_and_multiplies(mmaemu, x, layout):
    checkpoint = CHECKPOINTS[layout]
    location, weight = checkpoint.save("m.safetensors"), checkpoint.values
    assert_values(values_of(mmaemu, location), weight)
    if weight.ndim == 3:
        mmaemu("gemm", "x.npy", location, *B200, "-o", "all.npy")
        mmaemu("gemm", "x.npy", f"{location}[2]", *B200, "--splitk", "1", "-o", "one.npy")
        assert np.load("all.npy")[2].tobytes() == np.load("one.npy").tobytes()
        location, weight = f"{location}[2]", weight[2]
        assert_values(values_of(mmaemu, location), weight)

    call = ["gemm", "x.npy", location, *B200]
    report = mmaemu.json(*call, "--save-operands", "kept.safetensors")
    assert report["recipe"].removesuffix("-swapped") == checkpoint.recipe
    assert mmaemu.json(*call, "--transpose-b")["sha256"] == report["sha256"]
    # The product ran on that weight, and on A as its static scale leaves it.
    assert_values(values_of(mmaemu, "kept.safetensors:b"), weight)
    if checkpoint.input_scale is not None:
        with safe_open("kept.safetensors", "np") as kept:
            assert (kept.get_tensor("scale_a") == checkpoint.input_scale).all()
    again = mmaemu.json("gemm", "kept.safetensors:a", "kept.safetensors:b", "--gpu", "b200")
    assert (again["sha256"], again["recipe"]) == (report["sha256"], report["recipe"])


def test_a_static_scale_quantises_the_input(mmaemu, x):
    checkpoint = CHECKPOINTS["static"]
    x *= 3
    np.save("x.npy", x)
    result = mmaemu(
        "gemm",
        "x.npy",
        checkpoint.save("m.safetensors"),
        *B200,
        "--save-operands",
        "kept.safetensors",
    )
    codes = (x / checkpoint.input_scale).clip(-448, 448).astype(E4M3).astype("f8")
    assert_values(values_of(mmaemu, "kept.safetensors:a"), codes * checkpoint.input_scale)
    assert "l.bias is not added" in result.stderr


@pytest.mark.parametrize("with_index", [True, False])
@pytest.mark.parametrize("layout", ["deepseek-v3", "comfy-nvfp4", "static"])
def test_a_scale_in_another_shard_is_found(mmaemu, layout, with_index):
    checkpoint = CHECKPOINTS[layout]
    checkpoint.save_sharded("my model: 2", with_index)
    entries = ["", "/", "/model-00001-of-00002.safetensors", "/model.safetensors.index.json"]
    entries = entries[: 3 + with_index]
    for entry in entries:
        assert_values(values_of(mmaemu, f"my model: 2{entry}:l.weight"), checkpoint.values)
    Path("my model: 2/model-00002-of-00002.safetensors").unlink()
    for entry in entries:
        refusal = mmaemu("dequantize", f"my model: 2{entry}:l.weight", "-o", "w.npy", code=2)
        assert "model-00002-of-00002.safetensors" in refusal.stderr


def test_one_shard_serves_alone_unless_its_layer_lacks_what_another_has(mmaemu):
    checkpoint = CHECKPOINTS["static"]
    cut = {"m" + name[1:]: each for name, each in changed("static", input_scale=None).items()}
    shard = "model-00001-of-00002.safetensors"
    save(shard, cut)
    assert_values(values_of(mmaemu, f"{shard}:m.weight"), checkpoint.values)
    save(shard, checkpoint.tensors | cut)
    assert_values(values_of(mmaemu, f"{shard}:l.weight"), checkpoint.values)
    refusal = mmaemu("dequantize", f"{shard}:m.weight", "-o", "w.npy", code=2).stderr
    assert "no 'm.input_scale' here" in refusal


def test_a_folder_serves_for_any_tensor_and_a_bad_one_names_the_cause(mmaemu, x):
    checkpoint = CHECKPOINTS["static"]
    checkpoint.save_sharded("model")
    np.save("bias.npy", checkpoint.tensors["l.bias"])
    mmaemu("diff", "model:l.bias", "bias.npy")
    index = Path("model/model.safetensors.index.json")
    outside = {"weight_map": {"l.weight": "../outside.safetensors"}}
    checkpoint.save("outside.safetensors")
    for location, text, words in [
        ("model", None, "name one"),
        ("model:l.wieght", None, "'l.weight'"),
        ("model:l.weight[160]", None, "no part [160]"),
        ("model:l.weight", json.dumps(outside), "not in the folder"),
        ("model:l.weight", "{", "weight_map"),
        ("model:l.weight", "version https://git-lfs", "Git LFS"),
    ]:
        if text:
            index.write_text(text)
        assert words in mmaemu("dequantize", location, "-o", "w.npy", code=2).stderr
    index.unlink()
    shutil.copy("outside.safetensors", "model")
    assert (
        "name one of those" in mmaemu("dequantize", "model:l.weight", "-o", "w.npy", code=2).stderr
    )


def changed(layout, **changes):
    """None removes a tensor of the layer."""
    tensors = CHECKPOINTS[layout].tensors | {f"l.{name}": each for name, each in changes.items()}
    return {name: each for name, each in tensors.items() if each is not None}


ONE, BYTES = np.float32([1]), np.ones((N, K), "i1")


@pytest.mark.parametrize(
    ("tensors", "metadata", "words"),
    [
        (
            changed("static", weight_zero_point=ONE, **{"lora.up": ONE}),
            None,
            "'l.lora.up', 'l.weight_zero_point'",
        ),
        (changed("static", weight_scale=None, gain=ONE), None, "'l.gain', 'l.input_scale'"),
        (changed("static", scale_weight=ONE), None, "'l.scale_weight'"),
        (changed("static", weight_scale_2=ONE), None, "'l.weight_scale_2'"),
        (changed("static", weight_scale=np.ones(3, "f4")), None, "[3, 1] scales"),
        (changed("static", weight_scale=np.uint32([2])), None, "unsigned"),
        (changed("static", weight=BYTES), None, "int8 are not modelled"),
        (changed("static", weight=BYTES.astype(BF16)), None, "may or may not be divided"),
        (changed("static", weight=BYTES.astype("f2")), None, "may or may not be divided"),
        ({"l.kernel": BYTES.astype(E4M3), "l.scale": ONE}, None, "'l.scale'"),
        ({"l.weight._data": BYTES.astype(E4M3), "l.weight._scale": ONE}, None, "'l.weight._scale'"),
        ({"l.kernel": BYTES.astype(E4M3), "l.scale_kernel": ONE}, None, "'l.scale_kernel'"),
        (CHECKPOINTS["torchao-nvfp4"].tensors, None, "may or may not be swizzled"),
        ({"w": BYTES.astype(E4M3), "scale": ONE}, None, "'scale'"),
        (changed("cache-scales", weight_scale=None), None, "'l.k_scale'"),
        (changed("tiles", weight_scale=np.ones((3, 2), "f4")), None, "[3, 2] scales"),
        (changed("modelopt-nvfp4", weight_scale_2=None), None, "weight_scale_2"),
        (changed("mxfp4", weight_scale=None), None, "scales are not in the file"),
        (changed("mxfp4", weight_packed=np.ones((N, K // 8), "i4")), None, "not modelled"),
        (changed("comfy-marked", weight_scale=None), None, "scales are not in the file"),
        (changed("comfy-marked", comfy_quant=marker("svdquant")), None, "'svdquant'"),
        (changed("comfy-marked", comfy_quant=np.uint8([1])), None, "not a JSON object"),
        (changed("torchao"), torchao_header("Int4Tensor"), "'Int4Tensor'"),
        ({"e.up_blocks": BYTES.view("u1").reshape(N, -1, 16)}, None, "scales are not in the file"),
        ({"w": BYTES.astype(E4M3), "w_weight_scale": ONE}, None, "'w_weight_scale'"),
    ],
)
def test_a_scale_that_may_have_been_missed_is_refused(mmaemu, x, tensors, metadata, words):
    save("m.safetensors", tensors, metadata)
    location = f"m.safetensors:{next(iter(tensors))}"
    for call in (["gemm", "x.npy", location, *B200], ["dequantize", location]):
        assert words in mmaemu(*call, "-o", "y.npy", code=2).stderr
    assert not Path("y.npy").exists()


def test_a_given_scale_settles_what_the_file_leaves_open(mmaemu, x):
    checkpoint = CHECKPOINTS["cache-scales"]
    expected = mmaemu.json("gemm", "x.npy", checkpoint.save("known.safetensors"), *B200)
    save(
        "m.safetensors",
        changed("cache-scales", weight_scale=None, gain=checkpoint.tensors["l.weight_scale"]),
    )
    call = ["gemm", "x.npy", "m.safetensors:l.weight", *B200]
    assert "--scale-b" in mmaemu(*call, code=2).stderr
    assert mmaemu.json(*call, "--scale-b", "m.safetensors:l.gain")["sha256"] == expected["sha256"]


def test_a_calibrated_weight_can_be_quantised(mmaemu, x):
    save("m.safetensors", {"l.weight": x.astype(BF16), "l.weight_scale": 3 * ONE})
    np.save("w.npy", x.astype(BF16))
    call = ["--transpose-b", *B200]
    report = mmaemu.json("gemm", "x.npy", "m.safetensors:l.weight", "--scale-b", "1", *call)
    assert report["sha256"] == mmaemu.json("gemm", "x.npy", "w.npy", *call)["sha256"]


def test_a_scale_that_the_index_leaves_out_is_found_in_its_weights_shard(mmaemu):
    checkpoint = CHECKPOINTS["tiles"]
    checkpoint.save("m.safetensors")
    Path("m.safetensors.index.json").write_text('{"weight_map": {"l.weight": "m.safetensors"}}')
    assert_values(values_of(mmaemu, ".:l.weight"), checkpoint.values)


@pytest.mark.parametrize(("of_tensors", "of_key"), [("model.", ""), ("", "model.")])
def test_a_marker_in_the_header_is_found_under_another_prefix(mmaemu, of_tensors, of_key):
    checkpoint = CHECKPOINTS["comfy-nvfp4-header"]
    header = {"_quantization_metadata": json.dumps({"layers": {f"{of_key}l": {"format": "nvfp4"}}})}
    save(
        "m.safetensors",
        {of_tensors + name: each for name, each in checkpoint.tensors.items()},
        header,
    )
    assert_values(values_of(mmaemu, f"m.safetensors:{of_tensors}l.weight"), checkpoint.values)


def test_what_is_not_quantised_is_read_whatever_lies_beside_it(mmaemu):
    ones = np.ones((2, 2))
    save(
        "m.safetensors",
        {
            "l.weight": ones.astype(BF16),
            "l.scale": 3 * ONE,
            "plain.weight": ones.astype(E4M3),
            "plain.bias": ONE,
            "q.codes": ones.astype(E4M3),
            "q.x": ones.astype(E4M3),
            "q.x_scale": ONE,
        },
    )
    for name in ("l.weight", "plain.weight", "q.codes"):
        report = mmaemu.json("gemm", "a.csv", f"m.safetensors:{name}", "--b", "e4m3")
        assert report["values"] == [[3, 3], [7, 7]]


@pytest.mark.parametrize(
    "flags",
    [
        "--recipe mxf4",
        "--recipe mx --format e2m1",
        "--recipe blockwise-cutlass",
        "--recipe rowwise-swapped",
    ],
)
def test_a_new_file_records_its_recipe(mmaemu, x, flags):
    mmaemu("quantize", "x.npy", *flags.split(), "-o", "q.safetensors")
    report = mmaemu.json("gemm", *["q.safetensors:weight"] * 2, "--preset", "blackwell_native")
    assert report["recipe"] == flags.split()[1]


def test_saved_operands_bring_their_whole_call(mmaemu):
    np.save("bias.npy", np.linspace(-9, 9, 256, dtype="f4"))
    np.save("c.npy", np.ones((128, 256), "f4"))
    call = ["--gpu", "h100", "--out-dtype", "e4m3"]
    more = ["--recipe", "rowwise", "--bias", "bias.npy", "--c", "c.npy", "--scale-result", "0.3"]
    first = mmaemu.json(
        "gemm", "--random", "128,256,64", *call, *more, "--save-operands", "s.safetensors"
    )
    again = mmaemu.json("gemm", "s.safetensors:a", "s.safetensors:b", *call)
    assert (again["sha256"], again["recipe"]) == (first["sha256"], "rowwise")


@pytest.mark.parametrize(
    "case", json.loads((RELEASED / "results.json").read_text()), ids=lambda case: case["call"]
)
def test_the_files_of_the_first_release_give_what_they_gave(mmaemu, case):
    words = [
        f"{RELEASED}/{word}" if ".safetensors" in word else word for word in case["call"].split()
    ]
    assert mmaemu.json("gemm", *words)["sha256"] == case["sha256"]
