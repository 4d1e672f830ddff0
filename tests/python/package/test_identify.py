"""identify() as a kernel's author uses it: the verdict, the cause and the place."""

import itertools
import re
import sys
import types

import catches
import libmmaemu
import numpy as np
import pytest
import torch
from libmmaemu import testing
from safetensors.torch import load_file
from trial_kernels import BF16, BUGS, SETUPS, Kernel, Product, in_parts

H100, BLOCKWISE, B200, MX, NVFP4, WIDE = SETUPS
pytestmark = pytest.mark.filterwarnings("ignore::libmmaemu.UnverifiedSplitWarning")

# No search finds these orders of K, so each fault must show through the unit's noise.
SHUFFLED = Kernel({"use_fast_accum": True}, order_seed=1)
# The docs' table has this seed. The limits were chosen on others.
REPORTED_SEED = 2027


def product_of(setup, k=1024, out="bf16", data="normal", **shape):
    return Product.seeded(setup, data, out, k, np.random.default_rng(7), **shape)


def fault_of(product, out, **contract):
    found = product.identify(out, **contract)
    assert found.verdict == "wrong", found
    (fault,) = found.faults
    return fault


def check_outcomes(outcomes):
    for each in outcomes:
        if each.bug == catches.RIGHT:
            passes = ("inconclusive",) if each.data == "positive" else ("plausible",)
            assert each.verdict in ("exact", *passes), each
        elif each.data == "positive":
            assert each.verdict != "plausible", each
        elif each.data == "revealing" and each.bug in BUGS:
            assert each.verdict == "wrong", each


@pytest.mark.parametrize(("setup", "data"), list(itertools.product(SETUPS, catches.DATA)))
def test_right_kernels_pass_and_the_six_bugs_are_named(setup, data):
    turn = list(SETUPS).index(setup) + catches.DATA.index(data)
    out, k = ("bf16", "fp32")[turn % 2], (256, 512, 1024)[turn % 3]
    outcomes = catches.seeded_cell(0, setup, data, out, k)
    check_outcomes(outcomes)
    if data != "positive":
        assert [each for each in outcomes if each.bug in BUGS and not each.is_named] == []


@pytest.mark.full
def test_the_whole_suite_gives_the_table_of_the_docs(root):
    outcomes = catches.run_all(REPORTED_SEED)
    check_outcomes(outcomes)
    on_signed = [each for each in outcomes if each.data != "positive"]
    assert sum(each.bug == catches.RIGHT for each in on_signed) >= 2000
    caught = [e.verdict == "wrong" for e in on_signed if e.bug in BUGS and e.data in catches.SIGNED]
    assert np.mean(caught) >= 0.98
    # GPT-2's activations depend on NumPy's own kernels, which differ between processors.
    documented = (root / "docs/identify.md").read_text().splitlines()
    rows = [
        [line.split("|")[i] for i in (1, 2, 4, 5)] for line in documented if line.count("|") == 6
    ]
    for line in catches.table(outcomes).splitlines():
        assert [line.split("|")[i] for i in (1, 2, 4, 5)] in rows


ODD_DATA = {
    "integers": lambda a, b, rng: (np.round(4 * a), np.round(4 * b)),
    "rows that are all alike": lambda a, b, rng: (a[:1] + 0 * a, b),
    "rows that are nearly alike": lambda a, b, rng: (a[:1] + a / 50, b),
    "mostly padding": lambda a, b, rng: (a * (np.arange(len(a)) < len(a) / 3)[:, None], b),
    "mostly zeros": lambda a, b, rng: (a * (rng.random(a.shape) < 0.02), b),
    "a Gram matrix": lambda a, b, rng: (a, np.concatenate([a, b])[: len(b)]),
    "positive values": lambda a, b, rng: (abs(a), abs(b)),
    "a mean in both": lambda a, b, rng: (a + 0.7, b + 0.7),
    "a massive channel": lambda a, b, rng: (a + 300 * (np.arange(a.shape[1]) == 200), b),
    "weights with a mean": lambda a, b, rng: (np.maximum(a, 0), b + 0.3 * b[:, :1]),
    "a rank of two": lambda a, b, rng: (a[:, :2] @ rng.standard_normal((2, a.shape[1])), b),
}


@pytest.mark.parametrize("data", ODD_DATA)
def test_a_right_kernel_is_not_wrong_on_uneven_data_or_few_outputs(data):
    rng = np.random.default_rng(3)
    for m, n in ((1, 1), (1, 130), (64, 1), (16, 8), (64, 17), (100, 130)):
        a, b = ODD_DATA[data](*(rng.standard_normal((rows, 512)) for rows in (m, n)), rng)
        setup, out = rng.choice([H100, H100, B200, WIDE]), rng.choice(["bf16", "fp32"])
        product = Product.of_values(setup, a, b, rng.standard_normal(n).astype(BF16), str(out))
        for fast in (False, True):
            found = product.identify(
                product.shuffled(rng).run(use_fast_accum=fast), use_fast_accum=fast
            )
            assert found.verdict != "wrong", (m, n, setup, out, found)


@pytest.mark.parametrize("setup", [H100, B200])
def test_a_massive_activation_in_a_row_that_no_sample_has_may_come_first(setup):
    rng = np.random.default_rng(4)
    a, b = rng.standard_normal((96, 4096)), rng.standard_normal((160, 4096))
    a[0, -1] = 30000
    b[:, -1] = np.where(b[:, -1] < 0, -0.5, 0.5)
    product = Product.of_values(setup, a, b, np.zeros(160, BF16), "fp32")
    backwards = product.at(np.arange(4096)[::-1]).run(use_fast_accum=True)
    assert product.identify(backwards).verdict == "plausible"


@pytest.mark.parametrize("setup", [H100, B200, WIDE])
@pytest.mark.parametrize("run", [(992, 1023), (0, 0), (256, 767)])
def test_a_lost_run_of_k_is_one_range(setup, run):
    product = product_of(setup)
    a = product.a.copy()
    a[:, run[0] : run[1] + 1] = 0
    ks = "-".join(map(str, sorted(set(run))))
    assert (
        fault_of(product, SHUFFLED(product.replace(a=a))) == f"the products at k = {ks} are missing"
    )


def test_a_run_that_each_split_loses_or_repeats_is_named():
    product = product_of(H100)
    a = product.a.copy()
    a[:, 480:512] = a[:, 992:] = 0
    assert "k = 480-511, 992-1023 are missing" in fault_of(product, SHUFFLED(product.replace(a=a)))
    twice = product.at(np.r_[0:1024, 512:576])
    assert fault_of(product, SHUFFLED(twice)) == "the products at k = 512-575 are added twice"
    a[:, 480:512] = product.a[::-1, 480:512]
    a[:, 992:] = product.a[:, 992:]
    fault = fault_of(product, SHUFFLED(product.replace(a=a)))
    assert fault == "the products at k = 480-511 are missing, with other values in their place"


@pytest.mark.parametrize(
    ("stale", "words"), [("ab", "the products"), ("a", "A's values"), ("b", "B's values")]
)
def test_a_stale_run_of_k_is_named_with_its_source(stale, words):
    product = product_of(H100)
    operands = {side: getattr(product, side).copy() for side in stale}
    for operand in operands.values():
        operand[:, 960:] = operand[:, 768:832]
    broken = SHUFFLED(product.replace(**operands))
    fault = f"{words} at k = 960-1023 are stale: they are those of k = 768-831"
    assert fault_of(product, broken) == fault

    out = SHUFFLED(product)
    out[32:64, 128:] = broken[32:64, 128:]
    found = product.identify(out)
    assert found.faults == [f"{fault}, in rows 32-63 of columns 128-159"]
    assert found.details["places"] == [{"rows": [32, 63], "columns": [128, 159]}]


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (np.s_[95], "in row 95 "),
        (np.s_[:, 152:], "in columns 152-159 "),
        (np.s_[::32], "in rows 0, 32, 64 "),
        (np.s_[40:48, 8:16], "in rows 40-47 of columns 8-15 "),
        (np.s_[5, 7], "in row 5 of column 7 "),
    ],
)
def test_the_faulty_part_is_named(place, words):
    product = product_of(H100, out="fp32")
    out = SHUFFLED(product)
    out[place] += 20
    assert words in fault_of(product, out)


@pytest.mark.parametrize("setup", [BLOCKWISE, MX, NVFP4])
@pytest.mark.parametrize(
    ("side", "axis", "step", "words"),
    [("a", 1, 1, "previous block's"), ("b", 1, -1, "next block's"), ("a", 0, -1, "next row's")],
)
def test_a_block_scale_that_is_off_by_one_is_named(setup, side, axis, step, words):
    product = product_of(setup, data="revealing")
    scales = getattr(product, f"scale_{side}")
    shifted = scales._replace(values=np.roll(scales.values, step, axis))
    fault = fault_of(product, product.replace(**{f"scale_{side}": shifted}).run())
    assert fault.startswith(f"{side.upper()}'s block scales are off by one")
    assert fault.endswith(words)


@pytest.mark.parametrize(
    ("blocks", "step", "words"),
    [
        (
            np.s_[:, 3],
            1,
            "k = 96-127 are added twice, or their block scale's exponent is one too high",
        ),
        (np.s_[:, 3], -1, "k = 96-127 are halved"),
        (np.s_[:], -1, "every sum is 0.5 times what it should be, as if a scale's exponent"),
    ],
)
def test_a_scales_exponent_that_is_off_by_one_is_named(blocks, step, words):
    product = product_of(MX)
    codes = product.scale_a.values.view("u1").astype(int)
    codes[blocks] += step
    values = codes.astype("u1").view(product.scale_a.values.dtype)
    broken = product.replace(scale_a=product.scale_a._replace(values=values))
    assert words in fault_of(product, broken.run())


@pytest.mark.parametrize("setup", [H100, B200])
def test_a_bias_that_every_column_lacks_is_not_blamed_on_the_largest(setup):
    product = product_of(setup, 4096)
    bias = product.bias / 8
    bias[5] = 8
    out = SHUFFLED(product.replace(bias=None))
    assert fault_of(product.replace(bias=bias.astype(BF16)), out) == "the bias is not added"


def zeroed(out, place):
    out[place] = 0
    return out


# Each takes the sums of the codes, the two scales and the bias.
EPILOGUES = {
    "the outputs are zero, in columns 120-127": lambda y, x, w, bias: zeroed(
        y * x * w + bias, np.s_[:, 120:]
    ),
    "each column has the previous column's bias": lambda y, x, w, bias: y * x * w + bias.roll(1),
    "the bias is added 4 times": lambda y, x, w, bias: y * x * w + 4 * bias,
    "each row has the next row's scale": lambda y, x, w, bias: y * x.roll(-1) * w + bias,
    "the scales are rounded to bf16": lambda y, x, w, bias: y * x.bfloat16() * w.bfloat16() + bias,
    "A's scale is not applied": lambda y, x, w, bias: y * w + bias,
    "every sum is 0.02 times what it should be": lambda y, x, w, bias: y * x * w / 50 + bias,
    "outputs are NaN or Inf where they should be numbers": lambda y, x, w, bias: y * torch.nan,
    "outputs are NaN or Inf where they should be numbers, as the overflow of an fp16 accumulator "
    "would make them": lambda y, x, w, bias: y.half() * x * w + bias,
}


@pytest.mark.parametrize("fault", EPILOGUES)
def test_a_broken_epilogue_is_named(fault):
    a, b, *scales = testing.inputs(128, 128, 1024, torch.float8_e4m3fn, recipe="rowwise")
    bias = torch.from_numpy(libmmaemu.random([128]))
    out = EPILOGUES[fault](a.float() @ b.float(), *scales, bias).bfloat16()
    assert libmmaemu.identify(a, b, out, *scales, bias, gpu="h100").faults == [fault]


@pytest.mark.parametrize("factor", ["1.25", "1.003", "1.00002", "0.99997"])
def test_a_wrong_factor_has_the_digits_that_tell_it_from_one(factor):
    product = product_of(B200, out="fp32")
    out = product.replace(scale_a=product.scale_a * np.float32(factor)).run()
    assert fault_of(product, out) == f"every sum is {factor} times what it should be"


def test_a_cause_that_explains_little_is_not_named():
    product = product_of(WIDE, data="revealing")
    out = product.run()
    for broken in (np.maximum(out, 0), product.replace(bias=product.bias[::-1]).run()):
        assert "bias" not in fault_of(product, broken.astype(BF16))


def test_dequantising_to_16_bits_and_another_gpus_bits_are_named():
    a, b, *scales = testing.inputs(64, 64, 1024, torch.float8_e4m3fn)
    x, w = (
        (codes.float() * scale).bfloat16().float()
        for codes, scale in zip((a, b), scales, strict=True)
    )
    found = libmmaemu.identify(a, b, (x @ w).bfloat16(), *scales, gpu="h100")
    assert found.faults == ["the operands are rounded to bf16 after their scales"]
    product = product_of(H100)
    assert "those of hopper, slow" in fault_of(product, product.run(), gpu="b200")


@pytest.mark.parametrize("k", [16, 1024])
def test_fp8_output_may_be_cast_through_bf16(k):
    a, b, *scales = testing.inputs(128, 128, k, torch.float8_e4m3fn)
    out = (a.float() @ b.float() * scales[0] * scales[1]).bfloat16().to(a.dtype)
    assert testing.assert_identified(a, b, out, *scales, gpu="b200").verdict == "plausible"


@pytest.mark.parametrize(
    "mode",
    [
        {"splitk": (3, "contiguous"), "merge": "in-place"},
        {"splitk": (2, "contiguous"), "k_order": "remainder-first"},
        {"k_order": "sliced"},
        {"accumulator": "fp16"},
    ],
)
def test_each_way_to_sum_16_bits_is_found(mode):
    a, b = libmmaemu.random((48, 1000), "fp16"), libmmaemu.random((1000, 64), "fp16", stream=1)
    out = libmmaemu.scaled_mm(a, b, gpu="a100", **mode)
    matches = libmmaemu.identify(a, b, out, gpu="a100").matches
    wanted = {key: value for key, value in mode.items() if key != "splitk"}
    assert any(wanted.items() <= vars(each).items() for each in matches)
    for each in matches:
        testing.assert_bitwise_equal(libmmaemu.scaled_mm(a, b, **each.arguments), out)


def test_partial_sums_in_16_bits_pass_only_where_cublas_has_them():
    def merged(product):
        parts = [part.accumulated().astype(BF16) for part in in_parts(product, 256)]
        return product.finish(sum(part.astype("f4") for part in parts))

    words = "the partial sums of 4 splits of K are stored in bf16"
    product = product_of(WIDE)
    found = product.identify(merged(product))
    assert min((each.S, each.merge) for each in found.matches) == (4, "narrow")
    repeated = product.run(
        **{key: found.matches[0].arguments[key] for key in ("splitk", "accumulator")}
    )
    testing.assert_bitwise_equal(repeated, merged(product))
    # Another order within each split is none that the search has.
    backwards = merged(product.at(np.arange(product.k).reshape(4, -1)[:, ::-1].ravel()))
    found = product.identify(backwards)
    assert found.verdict == "plausible"
    assert words in str(found)
    assert fault_of(product, backwards, merge="wide") == words
    assert fault_of(product, backwards, splitk=1) == words
    assert "excludes" in fault_of(product, merged(product), splitk=1)
    broken = merged(product)
    broken[3] = broken[4]
    assert "in row 3 " in fault_of(product, broken)
    assert fault_of(product_of(H100), merged(product_of(H100))) == words


@pytest.mark.parametrize("k", [256, 4096])
@pytest.mark.parametrize("out", ["bf16", "fp32"])
def test_a_kernel_that_claims_slow_accumulation_and_does_fast_fails(k, out):
    product = product_of(H100, k, out)
    fast = product.run(use_fast_accum=True)
    assert (
        product.identify(fast).verdict
        == product.identify(fast, use_fast_accum=True).verdict
        == "exact"
    )
    assert "hopper, fast" in fault_of(product, fast, use_fast_accum=False)
    assert "hopper, fast" in fault_of(product, fast, restart=64)
    if k > 256:
        fault = fault_of(product, SHUFFLED(product), use_fast_accum=False)
        assert fault.endswith(", as those of hopper, fast would be")


def test_the_orders_of_the_epilogue_are_part_of_the_contract():
    product = product_of(B200)
    out = product.run(bias_order="after-cast")
    assert {each.bias_order for each in product.identify(out).matches} == {"after-cast"}
    assert "bias after-cast" in fault_of(product, out, bias_order="fused")
    found = product.identify(
        out, bias_order="after-cast", scale_order="product", splitk=1, restart=128
    )
    assert found.details["configurations"] == 1


@pytest.mark.parametrize(
    ("setup", "out"), [(H100, "fp32"), (H100, "bf16"), (B200, "fp32"), (WIDE, "bf16")]
)
def test_an_error_of_the_stated_size_fails(setup, out):
    product = product_of(setup, 2048, out)
    right = SHUFFLED(product, "fp32")
    right[0, 0] = np.nextafter(right[0, 0], 0)
    shuffled = right.astype(product.dtype)
    sharpness = product.identify(shuffled, splitk=1, use_fast_accum=True).details["sharpness"]
    errors = np.random.default_rng(0).choice([-1, 1], right.shape) * np.sqrt(np.mean(right**2))
    for key, place in (("overall", np.s_[:]), ("part", np.s_[50]), ("output", np.s_[50, 50])):
        for times, verdict in ((1.3, "wrong"), (0.02, "plausible")):
            broken = right.copy()
            broken[place] += times * sharpness[key] * errors[place]
            found = product.identify(broken.astype(product.dtype), splitk=1, use_fast_accum=True)
            assert found.verdict == verdict, (key, times, sharpness)


def test_inconclusive_is_no_pass(mmaemu):
    product = product_of(WIDE, data="positive", out="fp32")
    with pytest.raises(AssertionError, match=r"(?s)inconclusive.*testing\.inputs"):
        testing.assert_identified(
            product.a, product.b.T, SHUFFLED(product), None, None, product.bias
        )
    for name, array in {
        "a": product.a,
        "b": product.b.T,
        "bias": product.bias,
        "out": SHUFFLED(product),
    }.items():
        np.save(name, array.astype("f4"))
    call = ["identify", "a.npy", "b.npy", "out.npy", "--bias=bias.npy", "--a=bf16", "--b=bf16"]
    call += ["--gpu=h100", "--slow"]
    assert mmaemu.json(*call, code=3)["verdict"] == "inconclusive"
    assert "fast or slow" in mmaemu(*call, "--fast", code=2).stderr


def test_a_bias_that_drowns_the_products_is_inconclusive():
    product = product_of(WIDE)
    product = product.replace(bias=np.full(160, 2.0**14, BF16))
    out = product.run()
    tie = np.unravel_index(abs(product.run("fp32") - out.astype("f4")).argmax(), out.shape)
    out[tie] = 2 * product.run("fp32")[tie] - out[tie].astype("f4")
    found = product.identify(out)
    assert found.verdict == "inconclusive"
    assert "a lost run of 32 products" in str(found)


@pytest.mark.parametrize(
    ("dtype", "format", "recipe"),
    [
        (torch.float8_e4m3fn, "e4m3", "tensorwise"),
        (torch.float8_e5m2, "e5m2", "rowwise"),
        (torch.float8_e4m3fn, "e4m3", "blockwise"),
        (torch.float8_e4m3fn, "e4m3", "mx"),
        (torch.float4_e2m1fn_x2, "e2m1", "nvfp4"),
        (torch.bfloat16, "bf16", "tensorwise"),
    ],
)
def test_inputs_are_those_that_the_command_saves(mmaemu, dtype, format, recipe):
    operands = testing.inputs(24, 160, 384, dtype, recipe=recipe, seed=3)
    call = (
        f"gemm --random 24,160,384 --revealing --seed 3 --recipe {recipe} --a {format} --b {format}"
    )
    mmaemu(*call.split(), "--gpu", "b200", "--save-operands", "in.safetensors", "-o", "out.npy")
    saved = load_file("in.safetensors")
    testing.assert_bitwise_equal(testing.bits(operands.a), testing.bits(saved["a"]))
    testing.assert_bitwise_equal(testing.bits(operands.b.T), testing.bits(saved["b"]))
    out = libmmaemu.scaled_mm(*operands, out_dtype=torch.float32, gpu="b200")
    testing.assert_bitwise_equal(out, torch.from_numpy(np.load("out.npy")))
    assert 0.3 < out.std() < 8


@pytest.mark.parametrize(
    ("format", "recipe", "presets"),
    [
        ("e4m3", "tensorwise", ["ada", "hopper", "blackwell_native", "rubin_k64"]),
        ("bf16", "tensorwise", ["ampere", "hopper"]),
        ("e4m3", "mx", ["blackwell_native", "rubin_k64"]),
        ("e2m1", "nvfp4", ["blackwell_native"]),
        ("e2m1", "mxf4", ["blackwell_native"]),
    ],
)
def test_inputs_tell_units_and_splits_apart(format, recipe, presets):
    operands = testing.inputs(32, 32, 1024, format, recipe=recipe)
    outputs = [
        libmmaemu.scaled_mm(
            *operands,
            out_dtype="fp32",
            use_fast_accum=True,
            preset=preset,
            splitk=1 if count == 1 else (count, "serial" if preset == "ada" else "contiguous"),
        ).tobytes()
        for preset, count in itertools.product(presets, (1, 2, 3, 4, 8))
    ]
    assert len(set(outputs)) == len(outputs)


def test_inputs_refuse_what_they_cannot_make(mmaemu):
    with pytest.raises(libmmaemu.InvalidArgumentError, match="from 1 to"):
        testing.inputs(0, 4, 4)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="memory"):
        testing.inputs(2**30, 4, 2**30)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="up to 8 bits"):
        testing.inputs(4, 4, 4, "bf16", recipe="rowwise")
    with pytest.raises(TypeError, match="a device needs"):
        testing.inputs(4, 4, 4, "e4m3", device="cpu")
    assert "makes the scales" in mmaemu("gemm", "--revealing", "--scale-a", "2", code=2).stderr
    assert "without files" in mmaemu("gemm", "a.csv", "b.csv", "--revealing", code=2).stderr


def test_the_manuals_pytest_passes_a_right_kernel_and_fails_a_broken_one(root, monkeypatch):
    (source,) = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/identify.md").read_text())
    assert len([line for line in source.splitlines() if line]) <= 10
    tile = 1

    def matmul(a, b, scale_a, scale_b):
        k = a.shape[1] // tile * tile
        operands = a[:, :k], b[:k], scale_a, scale_b
        return libmmaemu.scaled_mm(*operands, out_dtype=torch.bfloat16, preset="hopper", restart=96)

    monkeypatch.setitem(sys.modules, "my_kernels", types.SimpleNamespace(matmul=matmul))
    names = {}
    exec(source.replace('"cuda"', '"cpu"'), names)  # noqa: S102
    for shape in names["test_matmul"].pytestmark[0].args[1]:
        names["test_matmul"](*shape)
    tile = 64
    with pytest.raises(AssertionError, match="k = 1024-1055 are missing"):
        names["test_matmul"](*shape)
