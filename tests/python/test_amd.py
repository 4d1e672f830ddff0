"""AMD's GPUs and formats, through the command."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import E4M3, K, save
from request_files import CHECKPOINTS

FNUZ = {"e4m3fnuz": ml_dtypes.float8_e4m3fnuz, "e5m2fnuz": ml_dtypes.float8_e5m2fnuz}
BF16 = ("--a", "bf16", "--b", "bf16")


def read(mmaemu, location):
    """As fp32, since the NumPy reader of safetensors lacks FP8."""
    mmaemu("dequantize", location, "-o", "values.npy")
    return np.load("values.npy")


@pytest.mark.parametrize("name", FNUZ)
def test_all_codes_have_the_values_of_ml_dtypes(mmaemu, name):
    codes = np.arange(256, dtype="u1").view(FNUZ[name]).reshape(256, 1)
    np.save("codes", codes)
    np.save("one", np.ones((1, 1), FNUZ[name]))
    product = ("gemm", "codes.npy", "one.npy", "--gpu", "mi300x", "--a", name, "--b", name)
    mmaemu(*product, "-o", "values.npy")
    np.testing.assert_array_equal(np.load("values.npy"), codes.astype("f4"))
    mmaemu(*product, "--out-dtype", name, "-o", "again.npy")
    np.testing.assert_array_equal(np.load("again.npy").view("u1"), codes.view("u1"))


@pytest.mark.parametrize("name", FNUZ)
def test_values_are_rounded_and_quantised_as_ml_dtypes_casts_them(mmaemu, name):
    exact = np.arange(128, dtype="u1").view(FNUZ[name]).astype("f4")
    ties = (exact[1:] + exact[:-1]) / 2
    sizes = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.stack([sizes, -sizes]).astype("f4")
    np.save("values", values)
    np.save("expected", values.astype(FNUZ[name]))
    mmaemu("diff", "values.npy", "expected.npy", "--format", name, "--round")
    mmaemu("quantize", "values.npy", "--format", name, "-o", "w.safetensors")
    assert name.upper().encode() in Path("w.safetensors").read_bytes()
    found = read(mmaemu, "w.safetensors:weight")
    np.testing.assert_array_equal(
        found.view("u4"), values.astype(FNUZ[name]).astype("f4").view("u4")
    )


@pytest.mark.parametrize(
    ("gpu", "preset"),
    [
        ("mi100", "cdna1"),
        ("Arcturus GL-XL [AMD Instinct MI100]", "cdna1"),
        ("gfx908", "cdna1"),
        ("Aldebaran/MI200 [Instinct MI210]", "cdna2"),
        ("AMD Instinct MI250X/MI250", "cdna2"),
        ("AMD INSTINCT MI200 (MCM) OAM LC MBA HPE C2", "cdna2"),
        ("gfx90a:sramecc+:xnack-", "cdna2"),
        ("MI300X", "cdna3"),
        ("AMD Instinct MI300X VF", "cdna3"),
        ("mi325x", "cdna3"),
        ("gfx942", "cdna3"),
        ("AMD Radeon PRO W7900 Dual Slot", "rdna3"),
        ("Navi 31 [Radeon RX 7900 XT/7900 XTX]", "rdna3"),
        ("7900xtx", "rdna3"),
        ("gfx1100", "rdna3"),
        ("AMD Radeon AI PRO R9700", "rdna4"),
        ("AMD Radeon™ RX 9070 XT", "rdna4"),
        ("gfx1201", "rdna4"),
    ],
)
def test_a_gpu_is_known_as_its_tools_spell_it(mmaemu, gpu, preset):
    plan = mmaemu.json("explain", 8, 8, 64, *BF16, "--gpu", gpu)
    assert (plan["preset"], plan["preset_maturity"]) == (preset, "experimental")
    assert (plan["split"]["S"], plan["split"]["source"]) == (1, "assumed")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gemm --gpu mi355x", "CDNA 4 (gfx950), which is not modelled: no recording"),
        ("gemm --gpu gfx950", "CDNA 4"),
        ("gemm --preset cdna4", "CDNA 4"),
        ("gemm --gpu gfx1030", "unknown GPU"),
        ("gemm --gpu mi300x --a e4m3 --b e4m3", "e4m3fnuz and e5m2fnuz, fp16 x fp16, bf16 x bf16"),
        ("gemm --gpu mi300x --b e4m3", "cannot multiply e4m3fnuz x e4m3"),
        ("gemm --gpu mi210", "it takes fp16 x fp16, bf16 x bf16"),
        ("gemm --gpu r9700 --a e4m3fnuz --b e4m3fnuz", "it takes any two of e4m3 and e5m2"),
        ("gemm --a e4m3fnuz --b e4m3fnuz", "--gpu mi300x"),
        ("gemm --gpu mi300x --out-dtype e4m3", "it has e4m3fnuz, e5m2fnuz, fp16"),
        ("gemm --gpu h100 --out-dtype e5m2fnuz", "it has e4m3, e5m2, fp16"),
        ("gemm --gpu mi300x --splitk 2,contiguous", "split-K is not modelled on cdna3"),
        ("gemm --gpu mi300x --strict", "strict mode assumes nothing"),
        ("gemm --gpu mi300x --accumulator fp16", "not modelled on AMD"),
        ("gemm --gpu mi300x --a fp16 --b fp16 --k-order sliced", "order of K is not modelled"),
        ("gemm --gpu mi300x --a e4m3", "converted only as a checkpoint is read"),
        ("gemm --gpu mi300x --a e5m2", "Use --gpu h100"),
        ("gemm --gpu r9700 --sparse-a", "sparse A is not modelled on rdna4"),
        ("gemm --gpu r9700 --recipe mx", "rdna4 has no mx instructions"),
        ("attention --random 1,8,8,64 --gpu mi300x", "AMD's attention kernels"),
    ],
)
def test_what_is_lacking_is_refused_with_the_reason(mmaemu, words, cause):
    assert cause in mmaemu(*words.split(), code=2 if "unknown" in cause else 1).stderr


@pytest.mark.parametrize("layout", ["static", "channels", "channels-bf16", "deepseek-v3"])
def test_an_e4m3_checkpoint_is_converted_as_vllm_does_it(mmaemu, layout):
    checkpoint = CHECKPOINTS[layout]
    codes = checkpoint.tensors[checkpoint.name].copy()
    codes.view("u1")[0, :3] = 0x80, 0x7F, 0xFF
    save("ocp.safetensors", checkpoint.tensors | {checkpoint.name: codes})
    by_hand = {name: each.astype("f4") * 2 for name, each in checkpoint.tensors.items()}
    by_hand[checkpoint.name] = np.where(codes.view("u1") == 0x80, 0, codes.view("u1"))
    save("fnuz.safetensors", by_hand)
    np.save("x", np.random.default_rng(0).normal(size=(5, K)).astype("f4"))

    def run(file, *more):
        location = f"{file}.safetensors:{checkpoint.name}"
        return mmaemu.json("gemm", "x.npy", location, "--quantize", "--gpu", "mi300x", *more)

    found, expected = run("ocp"), run("fnuz", "--b", "e4m3fnuz")
    assert found["sha256"] == expected["sha256"] == run("ocp", "--b", "e4m3fnuz")["sha256"]
    assert (found["a_format"], found["b_format"]) == ("e4m3fnuz", "e4m3fnuz")
    assert found["error"]["non_finite"] == 0
    assert any("vLLM" in note for note in found["notes"])
    assert not expected["conversions"]


def test_a_gpu_given_as_a_preset_names_the_right_option(mmaemu):
    assert "--gpu mi300x" in mmaemu("gemm", "--preset", "mi300x", code=2).stderr
    assert "--preset cdna3" in mmaemu("gemm", "--gpu", "cdna3", code=2).stderr


@pytest.mark.parametrize("layout", ["static", "channels"])
def test_identify_tries_an_mi300xs_own_codes_where_no_gpu_is_named(mmaemu, layout):
    location = CHECKPOINTS[layout].save("m.safetensors")
    np.save("x", np.random.default_rng(0).normal(size=(64, K)).astype("f4") ** 3)
    mmaemu("gemm", "x.npy", location, "--quantize", "--gpu", "mi300x", "-o", "y.npy")
    report = mmaemu.json("identify", "x.npy", location, "y.npy", "--quantize")
    assert report["verdict"] == "exact"
    assert {each["preset"] for each in report["matches"]} == {"cdna3"}


def test_codes_with_no_scale_are_no_checkpoint(mmaemu):
    save("bare.safetensors", {"w": np.ones((2, 2), E4M3)})
    result = mmaemu("gemm", "a.csv", "bare.safetensors:w", "--gpu", "mi300x", code=1)
    assert "cannot multiply e4m3fnuz x e4m3" in result.stderr


def test_fp32_is_cut_to_tf32(mmaemu):
    np.save("x", np.float32([[1024.75]]))
    np.save("one", np.float32([[1]]))
    product = ("gemm", "x.npy", "one.npy", "--a", "tf32", "--b", "tf32", "--gpu")
    assert mmaemu.json(*product, "mi300x")["values"] == [[1024]]
    assert mmaemu.json(*product, "h100")["values"] == [[1025]]


@pytest.mark.parametrize(
    ("preset", "name"),
    [
        ("cdna1", "fp16"),
        ("cdna2", "bf16"),
        ("cdna2_legacy_bf16", "bf16"),
        ("cdna3", "e4m3fnuz"),
        ("cdna3", "bf16"),
        ("rdna3", "fp16"),
        ("rdna4", "e4m3"),
        ("rdna4", "bf16"),
    ],
)
def test_identify_names_the_unit_and_finds_a_fault(mmaemu, preset, name):
    np.save("bias", np.linspace(-1, 1, 48, dtype="f4"))
    seeded = ("--random", "24,48,320", "--revealing", "--a", name, "--b", name)
    saving = ("--bias", "bias.npy", "--save-operands", "x.safetensors", "-o", "y.npy")
    mmaemu("gemm", *seeded, "--preset", preset, *saving)
    operands = ("identify", "x.safetensors:a", "x.safetensors:b")
    found = mmaemu.json(*operands, "y.npy")
    assert found["verdict"] == "exact"
    assert {each["preset"] for each in found["matches"]} == {preset}
    assert "after-scaling" in {each["bias_order"] for each in found["matches"]}

    out = np.load("y.npy")
    out[:, 32:] *= 1.01
    np.save("wrong", out)
    assert mmaemu.json(*operands, "wrong.npy", "--preset", preset, code=1)["verdict"] == "wrong"


def test_a_staggered_start_is_plausible(mmaemu):
    random = np.random.default_rng(1)
    a, b = (random.normal(size=shape).astype("f2") for shape in ((32, 1024), (1024, 64)))
    for name, array in {"a": a, "b": b, "ra": np.roll(a, 256, 1), "rb": np.roll(b, 256, 0)}.items():
        np.save(name, array)
    mmaemu("gemm", "ra.npy", "rb.npy", "--gpu", "mi300x", "-o", "y.npy")
    found = mmaemu.json("identify", "a.npy", "b.npy", "y.npy", "--gpu", "mi300x")
    assert found["verdict"] == "plausible"
    assert any("hipBLASLt" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [("hopper", "cdna3", "bf16"), ("ada", "rdna4", "e4m3"), ("volta", "rdna3", "fp16")],
)
def test_distinguish_takes_a_format_that_both_have(mmaemu, first, second, shared):
    found = mmaemu.json("distinguish", first, second)
    assert found["format"] == shared
    assert found["differing"] > 1000


def test_a_trace_has_each_group_and_floor(mmaemu):
    for name, text in {"a": "-8192,-0.5,-0.25,-0.125", "b": "1024,1,1,1", "c": "8388608"}.items():
        np.savetxt(f"{name}.csv", [text], "%s")
    dot = ("dot", "a.csv", "b.csv", "c.csv", "--a", "e5m2fnuz", "--b", "e5m2fnuz", "--trace")
    (step,) = mmaemu.json(*dot, "--gpu", "mi300x")["trace"][0]["steps"]
    terms = [(each["part"], each["rounding"], each["last_place"]) for each in step["terms"]]
    assert terms == [(None, "floor", -1), *[(0, "cut", -1), (1, "cut", -25)] * 2]
    assert [(each["name"], each["value"], each["kept"]) for each in step["parts"]] == [
        ("even k", -8388608, -8388608),
        ("odd k", -0.625, -1),
        ("products", -8388609, -8388609),
        ("with c", -1, -1),
    ]
