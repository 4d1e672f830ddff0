"""compare(), against plain hooks."""

import libmmaemu
import pytest
import tiny_models
import torch
from torch import nn

COARSE = {"preset": "block=8,term=9,result=7,chunk=64"}


def hooked(model, inputs, options, generate):
    """Each module's name, first input and output as it ends, and the generated tokens."""
    seen = []

    def note(name):
        def hook(module, arguments, out):
            if torch.is_tensor(out):
                seen.append((name, arguments[:1], out.clone()))

        return hook

    hooks = [module.register_forward_hook(note(name)) for name, module in model.named_modules()]
    with libmmaemu.emulate(**options):
        tokens = model.generate(**inputs, max_new_tokens=generate, do_sample=False)
    for hook in hooks:
        hook.remove()
    return seen, tokens[0, inputs["input_ids"].shape[1] :]


@pytest.mark.parametrize(
    ("name", "other", "generate"),
    [
        ("llama", COARSE, 24),
        pytest.param("SmolLM2", {"gpu": "rtx4090"}, 16, marks=pytest.mark.full),
    ],
)
def test_plain_hooks_confirm_the_layer_and_the_token(name, other, generate):
    model, inputs = tiny_models.build(name)
    found = libmmaemu.compare(model, inputs, gpus=["h100", other], generate=generate)
    (first, tokens), (second, others) = (
        hooked(model, inputs, side, generate) for side in ({"gpu": "h100"}, other)
    )
    layer = next(x[0] for x, y in zip(first, second, strict=False) if not torch.equal(x[2], y[2]))
    token = next(i for i, (x, y) in enumerate(zip(tokens, others, strict=False)) if x != y)
    assert (found.first_layer, found.first_token) == (layer, token)
    logits = [out for name, _, out in first if name == "lm_head"][token][0, -1].float()
    assert found.margin == float(-logits.topk(2).values.diff())
    assert f"first layer  {layer}" in str(found)
    assert not found.same_arithmetic

    # A late layer's own difference is that on the first GPU's inputs.
    late = "model.layers.1.mlp.down_proj"
    with libmmaemu.emulate(**other):
        pairs = [(model.get_submodule(late)(*x), out) for name, x, out in first if name == late]
    assert found.layers[late].differing == sum(int((x != y).sum()) for x, y in pairs)
    assert found.layers["model.norm"].differing == found.layers["model.layers.1"].differing == 0


def test_the_same_arithmetic_is_said_to_be_so():
    model, inputs = tiny_models.build("llama")
    found = libmmaemu.compare(model, inputs, ["a100", "rtx4090"])
    assert (found.same_arithmetic, found.first_layer, found.first_token) == (True, None, None)
    assert "same unit and order" in str(found)
    assert "nothing ran on tensor cores" in str(
        libmmaemu.compare(model.float(), inputs, ["h100", "t4"])
    )
    # Zeros agree on any unit, which is not the same.
    zeros = torch.zeros(2, 8).bfloat16()
    assert not libmmaemu.compare(
        nn.Linear(8, 8).bfloat16(), zeros, ["h100", "a100"]
    ).same_arithmetic


def test_attention_is_named_as_the_cause():
    model, _ = tiny_models.build("llama")
    model.model.layers[0].self_attn.q_proj.weight *= 32
    sides = ["h100", {"gpu": "h100", "attention": "fa3"}]
    found = libmmaemu.compare(model, tiny_models.tokens(1, 200), sides)
    assert found.first_layer == f"{found.cause}.o_proj"
    assert {name.rpartition(".")[2] for name, each in found.layers.items() if each.differing} == {
        "self_attn"
    }


def test_batch_sizes_and_splits_on_one_gpu():
    model = nn.Sequential(nn.Linear(64, 512), nn.Dropout(), nn.Linear(512, 32)).bfloat16()
    x, narrow = torch.randn(3, 64).bfloat16(), (4, "contiguous", "narrow")

    def split(m, n, k):
        return narrow if m < 8 and k > 64 else 1

    for sizes, layer in (([1, 8], "2"), ([8, 1], "2"), ([4, 8], None)):
        found = libmmaemu.compare(model, x, ["a100"], batch_sizes=sizes, splitk=split)
        assert (found.first_layer, found.tokens) == (layer, None)
    assert (
        libmmaemu.compare(model, x, ["a100", {"gpu": "a100", "splitk": split}]).first_layer == "2"
    )
    assert model.training
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize("sizes", [[1, 3], [4, 2]])
def test_rows_that_experts_have_sorted_are_no_difference(sizes):
    model, _ = tiny_models.build("moe by grouped_mm")
    found = libmmaemu.compare(model, tiny_models.tokens(1, 32), ["a100"], batch_sizes=sizes)
    assert found.first_layer is None
    assert found.layers["model.layers.1.mlp.experts"].elements > 0


def test_a_cache_is_copied_padding_is_no_token_and_a_pinned_layer_is_named():
    model, inputs = tiny_models.build("llama")
    cache = model(**inputs).past_key_values
    going_on = tiny_models.tokens(1, 1) | {"past_key_values": cache}
    assert libmmaemu.compare(model, going_on, ["a100", "a100"]).first_layer is None
    assert cache.get_seq_length() == 24
    padded = inputs | {"attention_mask": (torch.arange(24) < 20)[None]}
    with libmmaemu.convert(model, gpu="h100"):
        found = libmmaemu.compare(model, padded, ["h100", "l4"])
    assert found.tokens[0][0, 20:].tolist() == [-1] * 4
    assert "15 converted layers ran as the GPU given to convert()" in str(found)


def test_a_plain_model_generates_too_and_is_plotted():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(99, 256), nn.Linear(256, 99)).bfloat16()
    found = libmmaemu.compare(model, torch.tensor([[5, 6]]), ["h100", COARSE], generate=3)
    assert [each.shape for each in found.tokens] == [(1, 3)] * 2
    [points] = found.plot("plot.png").axes[0].collections
    assert points.get_offsets().tolist() == [[1, found.layers["1"].relative]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gpus": ["h100"]}, "two gpus"),
        ({"gpus": ["h100", "h1000"]}, "h1000"),
        ({"gpus": ["h100"] * 2, "generate": -1}, "count"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(libmmaemu.InvalidArgumentError, match=message):
        libmmaemu.compare(nn.Linear(2, 2), torch.ones(2), **arguments)
