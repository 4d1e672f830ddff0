"""AMD's GPUs in the package: their formats, and whole models."""

import dataclasses
import types

import libmmaemu
import pytest
import tiny_models
import torch
from arrays import ONE, seeded
from libmmaemu.model import epilogue
from libmmaemu.testing import assert_bitwise_equal
from test_served import save_quantized
from torch import nn

BF16, FNUZ = torch.bfloat16, torch.float8_e4m3fnuz


@pytest.fixture(autouse=True)
def _no_gradient():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("dtype", [FNUZ, torch.float8_e5m2fnuz])
def test_all_codes_are_torchs(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype).reshape(256, 1)
    one = torch.ones(1, 1).to(dtype)
    values = libmmaemu.scaled_mm(codes, one, ONE, ONE, out_dtype=torch.float32, gpu="mi300x")
    assert_bitwise_equal(values, codes.float(), nan="mask")
    assert_bitwise_equal(libmmaemu.scaled_mm(codes, one, ONE, ONE, gpu="mi300x"), codes)
    assert_bitwise_equal(libmmaemu.encode(codes.float(), dtype), codes)


def test_a_format_that_the_gpu_lacks_is_refused():
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match="e4m3fnuz and e5m2fnuz"):
        libmmaemu.scaled_mm(*seeded(16, 16, 32), out_dtype=BF16, gpu="mi300x")
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match="e4m3 and e5m2"):
        libmmaemu.scaled_mm(*seeded(16, 16, 32, "e4m3fnuz"), out_dtype=BF16, gpu="h100")
    a, b = seeded(16, 16, 32, "e4m3fnuz")[0], seeded(16, 16, 32)[1]
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match="e4m3fnuz x e4m3;"):
        libmmaemu.scaled_mm(a, b, ONE, ONE, out_dtype=BF16, gpu="mi300x")
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match="CDNA 4"):
        libmmaemu.emulate(gpu="mi350x")


@pytest.mark.parametrize("dtype", [torch.float32, BF16, FNUZ])
def test_the_epilogue_alone_is_that_of_the_gpu(dtype):
    a, b, *_ = seeded(16, 16, 32, "e4m3fnuz")
    a.view(torch.uint8)[0] = 0
    call = {"out_dtype": dtype, "gpu": "mi300x"}
    sums = libmmaemu.scaled_mm(a, b, ONE, ONE, out_dtype=torch.float32, gpu="mi300x")
    assert_bitwise_equal(
        epilogue.apply(sums, -0.3, 0.7, **call), libmmaemu.scaled_mm(a, b, -0.3, 0.7, **call)
    )


def test_a_preset_of_amds_cannot_be_changed():
    preset, (a, b, *_) = libmmaemu.get_preset("cdna3"), seeded(4, 4, 32, "bf16")
    assert_bitwise_equal(
        libmmaemu.matmul(a, b, preset=preset), libmmaemu.matmul(a, b, gpu="gfx942")
    )
    with pytest.raises(libmmaemu.InvalidArgumentError, match="cannot be changed"):
        libmmaemu.matmul(a, b, preset=dataclasses.replace(preset, nfma=8))


@pytest.mark.parametrize("gpu", ["mi100", "mi250x", "mi300x", "w7900", "r9700"])
def test_a_model_runs_whole_and_claims_nothing_of_nvidias(gpu):
    model, inputs = tiny_models.build("llama")
    with libmmaemu.emulate(gpu=gpu) as block:
        model(**inputs)
    kinds = {row.op: row.evidence for row in block.coverage.rows}
    assert block.coverage.missed == 0
    assert set(kinds.values()) <= {"stand-in", "portable", "exact"}
    assert {kinds[op] for op in ("scaled_dot_product_attention", "silu", "rsqrt")} == {"stand-in"}
    assert "AMD's attention and special functions are not modelled" in str(block)

    layer, x = nn.Linear(512, 24).to(BF16), torch.randn(3, 512).to(BF16)
    with libmmaemu.emulate(gpu=gpu):
        found = layer(x)
    expected = libmmaemu.scaled_mm(x, layer.weight.T, None, None, layer.bias, gpu=gpu)
    assert_bitwise_equal(found, expected)


def test_settings_that_only_cuda_has_are_ignored(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
    a, b, *_ = seeded(4, 8, 64, "fp16")
    with libmmaemu.emulate(gpu="mi300x") as block:
        found = a @ b
        nn.Conv2d(3, 4, 3)(torch.randn(1, 3, 8, 8))
    assert_bitwise_equal(found, libmmaemu.matmul(a, b, gpu="mi300x"))
    assert {row.evidence for row in block.coverage.rows if "conv" in row.op} == {"portable"}


def test_compare_finds_where_two_vendors_part():
    model, inputs = tiny_models.build("llama")
    found = libmmaemu.compare(model, inputs, gpus=["h100", "mi300x"])
    assert found.first_layer.startswith("model.layers.0.self_attn")
    assert not any(each.differing for name, each in found.layers.items() if "norm" in name)
    assert "AMD's attention" in str(found)
    assert libmmaemu.compare(model, inputs, gpus=["mi300x", "mi325x"]).same_arithmetic


def test_converted_layers_take_the_gpus_own_fp8():
    layer, x = nn.Linear(64, 32, bias=False).to(BF16), torch.randn(8, 64).to(BF16)
    libmmaemu.convert(layer)
    for gpu, dtype in (("mi300x", FNUZ), ("r9700", torch.float8_e4m3fn), ("mi300x", FNUZ)):
        a, b = libmmaemu.quantize(x, dtype), libmmaemu.quantize(layer.weight, dtype).T
        expected = libmmaemu.scaled_mm(a.codes, b.codes, a.scale, b.scale, out_dtype=BF16, gpu=gpu)
        with libmmaemu.emulate(gpu=gpu):
            assert_bitwise_equal(layer(x), expected)


@pytest.mark.parametrize("recipe", ["tensorwise", "blockwise"])
def test_an_e4m3_model_is_converted_as_vllm_does_it(recipe):
    original, inputs = tiny_models.build("llama")
    save_quantized(original, recipe)
    model, x = libmmaemu.load_model("served"), torch.randn(5, 256).to(BF16) / 4
    name = "model.layers.1.self_attn.k_proj"
    location = f"served/model.safetensors:{name}.weight"
    ocp, weight = libmmaemu.load_quantized(location), libmmaemu.load_quantized(location, FNUZ)
    assert weight.input_scale == (ocp.input_scale and 2 * ocp.input_scale)
    assert (2 * weight.codes.astype("f4") == ocp.codes.astype("f4")).all()
    a = libmmaemu.quantize(x.float().numpy(), FNUZ, recipe=recipe, scale=weight.input_scale)
    b = weight.T
    expected = libmmaemu.scaled_mm(
        a.codes, b.codes, a.scale, b.scale, out_dtype="bf16", gpu="mi300x", recipe=recipe
    )
    with libmmaemu.emulate(gpu="mi300x") as block:
        assert_bitwise_equal(model.get_submodule(name)(x), expected)
    assert "converted as vLLM does it" in str(block)
    assert "vLLM" in str(libmmaemu.compare(model, inputs, gpus=["h100", "mi300x"]))


def test_a_run_replays_as_its_own_gpu_alone():
    model, inputs = tiny_models.build("llama")
    libmmaemu.convert(model, include=lambda name, _: "mlp" in name)
    with libmmaemu.emulate(gpu="mi300x"), libmmaemu.record("run.safetensors"):
        model(**inputs)
    report = libmmaemu.replay("run.safetensors")
    assert report.exact == report.total > 20
    assert libmmaemu.replay("run.safetensors", gpu="h100").unreproduced


def test_a_recording_on_rocm_names_its_own_architecture(monkeypatch):
    """ROCm's torch gives an MI210 the capability of an H100."""
    facts = {"name": "AMD Radeon Graphics", "gcnArchName": "gfx90a:sramecc+:xnack-"}
    gpu = types.SimpleNamespace(major=9, minor=0, multi_processor_count=104, **facts)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    monkeypatch.setattr(torch.version, "hip", "6.4")
    platform = libmmaemu.recording._platform(None, torch.device("cuda"))
    assert [each["gpu"] for each in platform["targets"]] == list(facts.values())
