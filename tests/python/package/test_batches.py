"""Batched and grouped products, against their members one by one and against the command."""

import libmmaemu
import numpy as np
import pytest
import torch
from arrays import sha256, to_torch
from checkpoints import CHECKPOINTS
from libmmaemu.testing import assert_bitwise_equal
from safetensors.torch import save_file

pytestmark = pytest.mark.filterwarnings("ignore::libmmaemu.UnverifiedSplitWarning")
both_libraries = pytest.mark.parametrize("convert", [np.asarray, to_torch], ids=["numpy", "torch"])


def alone(a, b, *scales, **options):
    return libmmaemu.scaled_mm(a, b, *scales, **{"out_dtype": "fp32", "preset": "hopper"} | options)


@both_libraries
@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [((3,), (3,)), ((2, 1), (3,)), ((), (2,)), ((2, 2), ()), ((1,), (1, 1)), ((0,), (1,))],
)
@pytest.mark.parametrize("is_weight", [False, True])
def test_batches_broadcast_as_in_numpy(mmaemu, convert, of_a, of_b, is_weight):
    a = libmmaemu.random((*of_a, 5, 200), "bf16")
    b = libmmaemu.random((*of_b, 200, 24), "bf16", stream=1)
    np.save("a.npy", a.view("u2"))
    np.save("b.npy", b.view("u2"))
    given = convert(b.swapaxes(-1, -2).copy()).swapaxes(-1, -2) if is_weight else convert(b)
    out = libmmaemu.matmul(convert(a), given, gpu="h100", splitk=(2, "contiguous", "narrow"))

    batch = np.broadcast_shapes(of_a, of_b)
    assert tuple(out.shape) == (*batch, 5, 24)
    a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    for at in np.ndindex(batch):
        expected = alone(a[at], b[at], out_dtype="bf16", splitk=(2, "contiguous"), merge="narrow")
        assert_bitwise_equal(out[at], convert(expected))
    words = "--a bf16 --b bf16 --out-dtype bf16 --gpu h100 --splitk 2,contiguous --merge narrow"
    assert mmaemu.json("gemm", "a.npy", "b.npy", *words.split())["sha256"] == sha256(out)


@both_libraries
def test_an_axis_of_one_may_have_any_stride(convert):
    a, b = libmmaemu.random((3, 64, 1), "bf16"), libmmaemu.random((3, 1, 64), "bf16", stream=1)
    out = libmmaemu.matmul(convert(a).swapaxes(1, 2), convert(b).swapaxes(1, 2), preset="hopper")
    for i in range(3):
        assert_bitwise_equal(out[i], convert(alone(a[i].T, b[i].T, out_dtype="bf16")))


@both_libraries
def test_seeded_shapes_and_layouts_give_each_member_its_own_bits(convert):
    rng = np.random.default_rng(19)

    def given(array):
        """With its axes in any order in memory."""
        order = rng.permutation(array.ndim)
        stored = convert(array.transpose(order).copy())
        back = tuple(map(int, np.argsort(order)))
        return stored.permute(back) if convert is to_torch else stored.transpose(back)

    for seed in range(150):
        m, n, k, *batch = map(int, rng.integers(1, 4, 3 + rng.integers(1, 3)))
        of_a, of_b = ([size if rng.integers(3) else 1 for size in batch] for _ in "ab")
        a = libmmaemu.random((*of_a, m, k), "e4m3", seed=seed)
        b = libmmaemu.random((*of_b, k, n), "e4m3", seed=seed, stream=1)
        lines = (m, n) if seed % 2 and m * n > 1 else (1, 1)
        shapes = (*of_a, lines[0], 1), (*of_b, 1, lines[1]), (*of_b, 1, n)
        arrays = [a, b, *(libmmaemu.random(shape, seed=seed, stream=2) for shape in shapes)]
        recipe = "tensorwise" if lines == (1, 1) else "rowwise"
        out = libmmaemu.matmul(*map(given, arrays), preset="hopper", recipe=recipe)
        whole = tuple(out.shape[:-2])
        for at in np.ndindex(whole):
            own = (np.broadcast_to(each, whole + each.shape[-2:])[at] for each in arrays)
            assert sha256(out[at]) == sha256(alone(*own, recipe=recipe)), seed


def test_each_member_has_its_own_scales_and_bias():
    a, b = libmmaemu.random((3, 4, 64), "e4m3"), libmmaemu.random((3, 64, 16), "e4m3", stream=1)
    x, w, bias = (libmmaemu.random(shape, stream=2) for shape in [(3, 4, 1), (3, 1, 16), (3, 16)])
    rowwise = libmmaemu.matmul(a, b, x, w, bias, preset="hopper")
    tensorwise = libmmaemu.matmul(a, b, x[:, :1], 0.5, bias[0], preset="hopper")
    for i in range(3):
        assert_bitwise_equal(rowwise[i], alone(a[i], b[i], x[i], w[i], bias[i]))
        assert_bitwise_equal(tensorwise[i], alone(a[i], b[i], x[i, 0], 0.5, bias[0]))


@both_libraries
@pytest.mark.parametrize(
    ("recipe", "dtype"),
    [("rowwise", "e4m3"), ("blockwise", "e4m3"), ("mx", "e4m3"), ("mxf4", "e2m1")],
)
def test_a_grouped_product_is_that_of_each_expert(convert, recipe, dtype):
    ends = [3, 3, 4, 20]
    options = {"preset": "blackwell_native", "recipe": recipe}
    x, w = convert(libmmaemu.random((20, 256))), convert(libmmaemu.random((4 * 32, 256), stream=1))
    a, b = (libmmaemu.quantize(each, dtype, recipe=recipe) for each in (x, w))
    stack = b.codes.reshape(4, 32, -1).swapaxes(1, 2)
    if recipe == "rowwise":
        scales = b.scale.reshape(4, 1, 32)
    else:
        scales = libmmaemu.BlockScales(b.scale.values.reshape(4, 32, -1))
    out = libmmaemu.grouped_mm(a.codes, stack, convert(np.int32(ends)), a.scale, scales, **options)
    for expert, (first, end) in enumerate(zip([0, *ends], ends, strict=False)):
        rows = libmmaemu.quantize(x[first:end], dtype, recipe=recipe)
        weight = libmmaemu.quantize(w[32 * expert : 32 * expert + 32], dtype, recipe=recipe).T
        operands = rows.codes, weight.codes, rows.scale, weight.scale
        assert_bitwise_equal(out[first:end], alone(*operands, out_dtype=x.dtype, **options))


def test_a_checkpoints_experts_run_in_one_call(mmaemu):
    x = libmmaemu.random((9, 64), "e4m3")
    w = libmmaemu.random((3, 16, 64), "e4m3", stream=1)
    scales = np.float32([0.5, 3, 0.1])
    save_file(
        {
            "x": to_torch(x),
            "experts.weight": to_torch(w),
            "experts.weight_scale": torch.tensor(scales),
        },
        "m.safetensors",
    )
    np.save("ends.npy", [2, 2, 9])
    report = mmaemu.json(
        "gemm", "m.safetensors:x", "m.safetensors:experts.weight", "--offsets", "ends.npy"
    )
    expected = np.concatenate(
        [alone(x[:2], w[0].T, None, scales[:1]), alone(x[2:], w[2].T, None, scales[2:])]
    )
    assert report["sha256"] == sha256(expected)
    assert sha256(libmmaemu.grouped_mm(x, w.swapaxes(1, 2), [2, 2, 9], None, scales)) == sha256(
        expected
    )


@pytest.mark.parametrize(
    "layout", [name for name, each in CHECKPOINTS.items() if each.values.ndim == 3]
)
def test_a_loaded_stack_gives_the_commands_bits(mmaemu, layout):
    location = CHECKPOINTS[layout].save("m.safetensors")
    stored, first = libmmaemu.load_quantized(location), libmmaemu.load_quantized(f"{location}[0]")
    x = libmmaemu.random((5, stored.codes.shape[1]))
    np.save("x.npy", x)
    report = mmaemu.json("gemm", "x.npy", location, "--quantize", "--gpu", "b200")
    a = libmmaemu.quantize(x, report["a_format"], recipe=first.recipe, scale=first.input_scale)
    b = stored.experts
    assert first.experts is None
    assert (
        sha256(libmmaemu.matmul(a.codes, b.codes, a.scale, b.scale, gpu="b200")) == report["sha256"]
    )


@pytest.mark.parametrize(("gpu", "fp8"), [("h100", "e4m3"), ("mi300x", "e4m3fnuz")])
def test_each_expert_has_its_own_static_input_scale(mmaemu, gpu, fp8):
    x, static = libmmaemu.random((9, 64)), np.float32([0.01, 0.02, 0.05])
    tensors = {
        "e.weight": to_torch(libmmaemu.random((3, 16, 64), "e4m3")),
        "e.weight_scale": torch.tensor([0.5, 0.25, 3.0]),
        "e.input_scale": torch.tensor(static),
    }
    save_file(tensors, "m.safetensors")
    np.save("x.npy", x)
    np.save("ends.npy", np.int32([2, 5, 9]))
    location = "m.safetensors:e.weight"
    report = mmaemu.json(
        "gemm", "x.npy", location, "--offsets=ends.npy", "--quantize", "--gpu", gpu
    )

    stack, parts = libmmaemu.load_quantized(location, fp8), []
    assert stack.recipe == "tensorwise"
    assert list(stack.input_scale) == list(static * (2 if gpu == "mi300x" else 1))
    for index, rows in enumerate(np.split(x, [2, 5])):
        a = libmmaemu.quantize(rows, fp8, scale=stack.input_scale[index])
        b = libmmaemu.load_quantized(f"{location}[{index}]", fp8).T
        parts.append(libmmaemu.matmul(a.codes, b.codes, a.scale, b.scale, gpu=gpu))
    assert report["sha256"] == sha256(np.vstack(parts))


def test_no_table_answers_for_a_batch():
    a = libmmaemu.random((2, 16, 64), "e4m3")
    with pytest.raises(libmmaemu.SplitKUnknownError, match="batched or grouped"):
        libmmaemu.matmul(a, a.swapaxes(1, 2), profile="hopper", strict=True)


@pytest.mark.parametrize("ends", [[4, 2, 6], [2, 4, 5], [2, 4, 7], [-1, 4, 6], [2, 6]])
def test_bad_offsets_say_what_is_valid(ends):
    a, b = libmmaemu.random((6, 32), "bf16"), libmmaemu.random((3, 32, 8), "bf16")
    with pytest.raises(libmmaemu.InvalidArgumentError, match=r"3 integers that never fall.* M = 6"):
        libmmaemu.grouped_mm(a, b, ends)


def test_batches_that_do_not_broadcast_say_what_would():
    a, b = libmmaemu.random((2, 6, 32), "bf16"), libmmaemu.random((3, 32, 8), "bf16")
    with pytest.raises(libmmaemu.InvalidArgumentError, match="equal or 1, and these have 2 and 3"):
        libmmaemu.matmul(a, b)
