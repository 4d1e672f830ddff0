"""Whole models: nothing is missed, and the host changes no bit."""

import libmmaemu
import pytest
import tiny_models
import torch
from torch.utils.flop_counter import FlopCounterMode

RUN = """
    import libmmaemu, torch
    from arrays import sha256

    torch.set_num_threads({threads})
    models = torch.load("models.pt", weights_only=False)
    for name, (model, inputs) in models.items():
        with libmmaemu.emulate(gpu="h100", unreached="raise") as block, torch.{mode}():
            emulated = sha256(model(**inputs).logits)
        print(name, emulated, block.coverage.missed, block.coverage.emulated > 0)
    print("own", *(sha256(model(**inputs).logits) for model, inputs in models.values()))
"""


@pytest.mark.parametrize(
    "names",
    [tiny_models.TINY, pytest.param(tiny_models.REAL, marks=pytest.mark.full)],
    ids=["tiny", "real"],
)
def test_the_host_changes_no_bit(script, monkeypatch, names):
    torch.save({name: tiny_models.build(name) for name in names}, "models.pt")
    runs = []
    for capability, threads, mode in (("default", 1, "no_grad"), ("avx2", 2, "inference_mode")):
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
        runs.append(script(RUN.format(threads=threads, mode=mode)).splitlines())
    assert runs[0][:-1] == runs[1][:-1]
    assert [line.split()[-2:] for line in runs[0][:-1]] == [["0", "True"]] * len(names)
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        assert runs[0][-1] != runs[1][-1]


@pytest.mark.parametrize("name", tiny_models.TINY)
def test_a_model_stays_the_same_function(name):
    """The block's output is about as near to fp64's as torch's own."""
    model, inputs = tiny_models.build(name)
    with libmmaemu.emulate(gpu="a100"):
        found = model(**inputs).logits
    assert found.dtype == model.dtype
    if name.startswith("moe"):
        model.set_experts_implementation("eager")
    wide = {
        key: each.double() if each.is_floating_point() else each for key, each in inputs.items()
    }
    exact = model.double()(**wide).logits
    rows = inputs.get("attention_mask", torch.ones(len(found))).bool()
    assert (found - exact)[rows].norm() < exact[rows].norm() / (30 if found.itemsize == 2 else 300)


@pytest.mark.parametrize("name", ["resnet", "moe by batched_mm", "whisper"])
def test_the_multiply_adds_are_those_that_torch_counts(name):
    model, inputs = tiny_models.build(name)
    if name != "resnet":
        model.set_attn_implementation("eager")
    with FlopCounterMode(display=False) as counter:
        model(**inputs)
    with libmmaemu.emulate(gpu="h100") as block:
        model(**inputs)
    assert 2 * block.coverage.emulated == counter.get_total_flops()


def test_the_rows_name_modules_and_evidence():
    model, inputs = tiny_models.build("llama")
    with libmmaemu.emulate(gpu="a100-sxm") as block:
        model.generate(**inputs, max_new_tokens=2, do_sample=False)
    rows = {(row.op, row.module): row for row in block.coverage.rows}
    layer = rows["mm", "model.layers.1.mlp.down_proj"]
    assert (layer.evidence, layer.calls, layer.multiply_adds) == ("stand-in", 2, 25 * 256 * 1152)
    assert rows["scaled_dot_product_attention", "model.layers.0.self_attn"].evidence == "executed"
    assert rows["cos", "model.rotary_emb"].evidence == "portable"
    assert rows["mean", "model.norm"].evidence == "source"
    assert f"{block.coverage.emulated:,} emulated, 0 missed" in str(block)
    assert "stand-in: has the GPU's unit" in str(block)


def test_a_model_can_be_trained():
    model, inputs = tiny_models.build("llama")
    model.requires_grad_()
    model(**inputs, labels=inputs["input_ids"]).loss.backward()
    own = [each.grad.float() for each in model.parameters()]
    model.zero_grad()
    missed = pytest.warns(libmmaemu.UnreachedWarning, match="gradient of attention")
    with missed as warned, libmmaemu.emulate(gpu="h100"):
        model(**inputs, labels=inputs["input_ids"]).loss.backward()
    assert sum(each.category is libmmaemu.UnreachedWarning for each in warned) == 1
    for expected, each in zip(own, model.parameters(), strict=True):
        assert (each.grad - expected).norm() < expected.norm() / 20
