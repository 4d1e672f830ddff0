"""convert(), on a small model with each kind of layer."""

import pickle

import libmmaemu
import pytest
import torch
from libmmaemu.testing import assert_bitwise_equal
from torch import nn


class Conv1D(nn.Module):
    """Has the name and the attributes of Hugging Face's."""

    def __init__(self, nf, nx):
        super().__init__()
        self.nf = nf
        self.weight, self.bias = nn.Parameter(torch.randn(nx, nf)), nn.Parameter(torch.randn(nf))

    def forward(self, x):
        return x @ self.weight + self.bias


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Embedding(50, 256), nn.Linear(256, 384), Conv1D(256, 384), nn.Linear(256, 50, bias=False)
    )
    layers[3].weight = layers[0].weight
    with torch.no_grad():
        yield layers


TOKENS = torch.arange(12).view(3, 4)


@pytest.mark.parametrize(
    ("recipe", "gpu"),
    [("tensorwise", "h100"), ("rowwise", "l4"), ("blockwise", "h100"), ("nvfp4", "b200")],
)
@pytest.mark.parametrize("index", [1, 2], ids=["Linear", "Conv1D"])
def test_a_layer_is_one_product_with_a_fused_bias(model, index, recipe, gpu):
    layer = model[index]
    weight = layer.weight if index == 1 else layer.weight.T
    x = torch.randn(2, 3, weight.shape[1])
    a = libmmaemu.quantize(x.flatten(0, 1), recipe=recipe)
    b = libmmaemu.quantize(weight, recipe=recipe, tiles=recipe == "blockwise").T
    operands = a.codes, b.codes, a.scale, b.scale, layer.bias.bfloat16()
    expected = libmmaemu.scaled_mm(*operands, out_dtype=torch.bfloat16, gpu=gpu)
    with libmmaemu.convert(model, gpu=gpu, recipe=recipe):
        assert_bitwise_equal(layer(x), expected.float().view(2, 3, -1))


def test_it_lists_what_it_did_and_restores_the_model(model):
    before = model(TOKENS)
    with libmmaemu.convert(model, include=lambda name, layer: name != "1") as layers:
        assert layers.converted == ["2"]
        assert "filter" in layers.skipped["1"]
        assert "tied to 0" in layers.skipped["3"]
        assert not torch.equal(model(TOKENS), before)
    assert_bitwise_equal(model(TOKENS), before)


def test_a_tied_head_of_an_odd_size_leaves_its_embedding_alone(model):
    embedded = model[0](TOKENS)
    with libmmaemu.convert(model, tied_heads=True, profile="hopper") as layers:
        assert layers.converted == ["1", "2", "3"]
        assert model(TOKENS).shape == (3, 4, 50)
        assert_bitwise_equal(model[0](TOKENS), embedded)


@pytest.mark.parametrize("rows", [slice(None), slice(7, 8), slice(512, 1024)])
def test_a_changed_weight_is_quantised_again(rows):
    layer, x = nn.Linear(512, 1536, bias=False), torch.randn(2, 512)
    with libmmaemu.convert(layer, preset="ada", recipe="rowwise"), torch.no_grad():
        before = layer(x)
        layer.weight.data[rows] *= 2
        assert_bitwise_equal(layer(x)[:, rows], before[:, rows] * 2)


def test_the_report_splits_the_error(model):
    def errors(**options):
        with libmmaemu.convert(model, **options) as layers, layers.measure() as report:
            model[:2](TOKENS)
        assert report["2"] is None
        assert "not called" in str(report)
        return report["1"]

    hopper = errors(preset="hopper", use_fast_accum=True)
    blackwell = errors(preset="blackwell_native", out_dtype=torch.float32)
    assert 0.1 > hopper.quantizing > 10 * hopper.casting > 10 * hopper.accumulating
    assert hopper.accumulating > 100 * blackwell.accumulating
    assert blackwell.casting < hopper.casting / 100


def test_a_bad_setting_changes_nothing_and_a_gradient_is_refused(model):
    with pytest.raises(libmmaemu.UnsupportedFeatureError):
        libmmaemu.convert(model, gpu="a100")
    with pytest.raises(libmmaemu.ReferenceRejectsError, match="bias"):
        libmmaemu.convert(model, out_dtype=torch.float32)
    assert "forward" not in vars(model[1])
    refusal = pytest.raises(libmmaemu.UnsupportedFeatureError, match=r"^1: .*no_grad")
    with libmmaemu.convert(model), torch.enable_grad(), refusal:
        model(TOKENS)


def test_a_transformers_fused_path_is_not_taken():
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).eval()
    padding = torch.tensor([[False] * 4, [False, False, True, True]])
    with libmmaemu.convert(encoder) as layers, layers.measure() as report, torch.no_grad():
        encoder(torch.randn(2, 4, 32), src_key_padding_mask=padding)
    assert [error.calls for error in report.values()] == [1, 1]
    assert encoder.use_nested_tensor


def test_a_pickled_copy_can_be_converted_again(model):
    with libmmaemu.convert(model, gpu="b200"):
        on_b200 = model(TOKENS)
    with libmmaemu.convert(model, gpu="h100", use_fast_accum=True):
        on_h100 = model(TOKENS)
        copy = pickle.loads(pickle.dumps(model))
    assert not torch.equal(on_b200, on_h100)
    with libmmaemu.convert(copy, gpu="b200"):
        assert_bitwise_equal(copy(TOKENS), on_b200)
    assert_bitwise_equal(copy(TOKENS), on_h100)


def test_a_layer_follows_autocast(model):
    x = torch.randn(2, 256)
    with libmmaemu.convert(model):
        expected = model[1](x.half())
        with torch.autocast("cpu", torch.float16):
            assert_bitwise_equal(model[1](x), expected)


def test_converting_nothing_warns(model):
    with pytest.warns(libmmaemu.NothingEmulatedWarning, match="filter"):
        libmmaemu.convert(model, include=lambda name, layer: False)
