"""convert() on experts, in a block, and with a checkpoint's own codes."""

import json
import re
from pathlib import Path

import libmmaemu
import pytest
import tiny_models
import torch
from libmmaemu.testing import assert_bitwise_equal
from safetensors.torch import load_file, save_file
from torch import nn

BF16, EXPERTS = torch.bfloat16, "model.layers.0.mlp.experts"


@pytest.fixture(autouse=True)
def _no_gradient():
    with torch.no_grad():
        yield


def product(x, weight, gpu, recipe="tensorwise", static=None):
    a = libmmaemu.quantize(x, recipe=recipe, scale=static)
    b = libmmaemu.quantize(weight, recipe=recipe, tiles=recipe == "blockwise").T
    return libmmaemu.scaled_mm(
        a.codes, b.codes, a.scale, b.scale, out_dtype=BF16, gpu=gpu, recipe=recipe
    )


def expert_output(x, gate_up, down, multiply):
    gate, up = torch.cat([multiply(x, each) for each in gate_up], 1).chunk(2, 1)
    return multiply(nn.functional.silu(gate) * up, down)


def through_expert_2(model, x):
    choices = torch.full((len(x), 1), 2)
    return model.get_submodule(EXPERTS)(x, choices, torch.ones(len(x), 1, dtype=BF16))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("way", ["grouped_mm", "batched_mm", "eager"])
def test_experts_are_converted(way, mode):
    model, inputs = tiny_models.build(f"moe by {way}")
    experts, x = model.get_submodule(EXPERTS), torch.randn(5, 256).to(BF16)
    expected = expert_output(
        x, [experts.gate_up_proj[2]], experts.down_proj[2], lambda x, w: product(x, w, "h100")
    )
    with libmmaemu.convert(model, gpu="h100") as layers, mode():
        assert_bitwise_equal(through_expert_2(model, x), expected)
        with layers.measure() as report:
            model(**inputs)
    assert 0.01 < report[EXPERTS].quantizing < 0.1
    assert not torch.equal(through_expert_2(model, x), expected)


@pytest.mark.parametrize("name", ["moe by eager", "whisper"])
def test_every_matrix_is_converted_or_listed(name):
    model, _ = tiny_models.build(name)
    model.extra = nn.MultiheadAttention(8, 2)
    layers = libmmaemu.convert(model, gpu="h100")
    for key, weight in model.named_parameters():
        owner = key.rpartition(".")[0]
        if weight.ndim > 1:
            assert (owner in layers.converted) != (owner in layers.skipped or key in layers.skipped)
    assert "extra.in_proj_weight" in layers.skipped


def test_layers_follow_a_block_unless_they_name_a_gpu():
    layer, x = nn.Linear(4096, 32, bias=False).to(BF16), torch.randn(8, 4096).to(BF16)
    on = {gpu: product(x, layer.weight, gpu) for gpu in ("h100", "l4", "b200")}
    assert not torch.equal(on["h100"], on["l4"])
    with libmmaemu.emulate(gpu="l4") as block:
        libmmaemu.convert(layer)
        assert_bitwise_equal(layer(x), on["l4"])
    assert block.coverage.emulated == 8 * 4096 * 32
    assert_bitwise_equal(layer(x), on["l4"])
    with libmmaemu.emulate(gpu="b200"):
        assert_bitwise_equal(layer(x), on["b200"])
        libmmaemu.convert(layer, gpu="h100")
        assert_bitwise_equal(layer(x), on["h100"])
    libmmaemu.convert(layer, recipe="nvfp4")
    with libmmaemu.emulate(gpu="b200"):
        assert_bitwise_equal(layer(x), product(x, layer.weight, "b200", "nvfp4"))


def stored(weight, recipe):
    """As DeepSeek, compressed-tensors and ModelOpt store a layer."""
    codes, scale = libmmaemu.quantize(weight, recipe=recipe, tiles=recipe == "blockwise")
    if recipe == "blockwise":
        return {"weight": codes, "weight_scale_inv": scale.values}
    if recipe == "nvfp4":
        scales = {"weight_scale": scale.values, "weight_scale_2": scale.scale}
        return {"weight": codes.view(torch.uint8), **scales, "input_scale": torch.tensor(0.002)}
    return {"weight": codes, "weight_scale": scale, "input_scale": torch.tensor(0.002)}


def save_quantized(model, recipe, static=True):
    model.save_pretrained("served")
    values, tensors = load_file("served/model.safetensors"), {}
    for name, weight in values.items():
        layer = name.removesuffix(".weight")
        own = stored(weight, recipe) if re.search(r"_proj$|w\d$", layer) else {"weight": weight}
        own = {key: each for key, each in own.items() if static or key != "input_scale"}
        tensors |= {f"{layer}.{key}": each.clone() for key, each in own.items()}
    values = {key: each.clone() for key, each in values.items()}
    save_file(tensors, "served/model.safetensors", {"format": "pt"})
    config = Path("served/config.json")
    config.write_text(
        json.dumps(
            json.loads(config.read_text()) | {"quantization_config": {"quant_method": "any"}}
        )
    )
    return values


@pytest.mark.parametrize(
    ("recipe", "gpu"), [("tensorwise", "l4"), ("blockwise", "h100"), ("nvfp4", "b200")]
)
def test_a_quantised_model_runs_with_its_own_codes(recipe, gpu):
    original, inputs = tiny_models.build("moe by grouped_mm")
    values = save_quantized(original, recipe)
    model, x = libmmaemu.load_model("served", gpu=gpu), torch.randn(5, 256).to(BF16) / 4

    def multiply(x, name):
        static = None if recipe == "blockwise" else 0.002
        return product(x, values[f"{name}.weight"], gpu, recipe, static)

    name = "model.layers.1.self_attn.k_proj"
    assert_bitwise_equal(model.get_submodule(name)(x), multiply(x, name))
    gate, up, down = (f"{EXPERTS}.2.{each}_proj" for each in ("gate", "up", "down"))
    assert_bitwise_equal(through_expert_2(model, x), expert_output(x, [gate, up], down, multiply))
    assert_bitwise_equal(model.lm_head.weight, original.lm_head.weight)

    original.model.rotary_emb = model.model.rotary_emb  # bfloat16() has rounded its table.
    layers = libmmaemu.convert(original, checkpoint="served", gpu=gpu)
    assert layers.skipped["lm_head"] == "the checkpoint has no codes under its name"
    assert_bitwise_equal(original(**inputs).logits, model(**inputs).logits)


def test_a_loaded_model_keeps_its_codes_and_has_no_plausible_weights():
    config = tiny_models.hf.MixtralConfig(
        **tiny_models.DECODER, intermediate_size=128, num_local_experts=3
    )
    save_quantized(tiny_models.hf.MixtralForCausalLM(config).to(BF16), "rowwise", static=False)
    model, inputs = libmmaemu.load_model("served", gpu="h100"), tiny_models.tokens()
    logits = model(**inputs).logits
    assert logits.isfinite().all()
    assert model.get_submodule(EXPERTS).down_proj.isnan().all()
    again = libmmaemu.convert(model, include=lambda name, layer: name != "lm_head")
    with again, libmmaemu.emulate(gpu="h100", linear=False):
        assert_bitwise_equal(model(**inputs).logits, logits)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="give neither"):
        libmmaemu.convert(model, recipe="mx")


def test_a_missing_scale_is_refused_and_a_mask_of_bytes_is_no_weight():
    model, _ = tiny_models.build("llama")
    model.register_buffer("mask", torch.ones(4, 4, dtype=torch.uint8))
    model.save_pretrained("plain")
    assert_bitwise_equal(libmmaemu.load_model("plain").lm_head.weight, model.lm_head.weight)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="not quantised, so gpu"):
        libmmaemu.load_model("plain", gpu="h100")
    save_file({"lm_head.weight": model.lm_head.weight.to(torch.float8_e4m3fn)}, "bare.safetensors")
    with pytest.raises(libmmaemu.InvalidArgumentError, match="has no scale"):
        libmmaemu.convert(model, checkpoint="bare.safetensors")


def test_codes_that_lie_the_other_way_round_are_refused():
    layer = tiny_models.hf.pytorch_utils.Conv1D(32, 32)
    save_file(stored(layer.weight, "tensorwise"), "square.safetensors")
    libmmaemu.convert(layer, checkpoint="square.safetensors", gpu="h100")
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match=r"lie as \[K, N\]"):
        layer(torch.ones(1, 32))


def test_a_layer_that_holds_codes_uses_them():
    layer, x = nn.Linear(256, 32, bias=False), torch.randn(5, 256).to(BF16) / 4
    expected = product(x, layer.weight, "h100", static=0.002)
    for key, each in stored(layer.weight, "tensorwise").items():
        setattr(layer, key, nn.Parameter(each, requires_grad=False))
    libmmaemu.convert(layer, gpu="h100")
    assert_bitwise_equal(layer(x), expected)


def test_a_checkpoint_that_does_not_fit_is_refused():
    model, _ = tiny_models.build("llama")
    save_quantized(model, "tensorwise")
    tensors = {key: each.clone() for key, each in load_file("served/model.safetensors").items()}
    save_file(
        {key.replace("0.mlp.up", "0.mlp.w3"): each for key, each in tensors.items()},
        "served/model.safetensors",
    )
    with pytest.raises(libmmaemu.InvalidArgumentError, match=r"does not fit.*w3_proj"):
        libmmaemu.load_model("served")
    with pytest.raises(libmmaemu.InvalidArgumentError, match="give neither"):
        libmmaemu.convert(model, checkpoint="served", recipe="mx")
    with pytest.raises(libmmaemu.InvalidArgumentError, match="cannot read"):
        libmmaemu.convert(model, checkpoint="served/config.json")
    model.model.layers[0].mlp.gate_proj = nn.Linear(256, 64)
    with pytest.raises(libmmaemu.InvalidArgumentError, match=r"gate_proj.*\[64, 256\]"):
        libmmaemu.convert(model, checkpoint="served")
    assert not any("forward" in vars(each) for each in model.modules())
