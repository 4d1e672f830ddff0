"""Attention and the special functions in Python."""

import dataclasses
import hashlib

import libmmaemu
import numpy as np
import pytest
import torch
from libmmaemu import attention, testing

pytestmark = pytest.mark.filterwarnings(
    "ignore::libmmaemu.ExperimentalPresetWarning", "ignore::libmmaemu.AssumedSplitWarning"
)


def tensors(dtype=torch.bfloat16, keys=300):
    """As a model has them: views of [batch, length, heads, size]."""
    torch.manual_seed(0)
    shapes = (2, 9, 4, 64), (2, keys, 2, 64), (2, keys, 2, 64)
    return [torch.randn(shape).to(dtype).transpose(1, 2) for shape in shapes]


@pytest.mark.parametrize(
    ("function", "first", "count", "sha256"),
    [
        ("ex2", None, 23, "b2a42c4a626469c986e33e43f16f41bde9d84de94347cd9ceaa1bd68d36bcdf0"),
        ("rcp", 1, 23, "c408381446132e07fa5581e930dc33fb790bea7ec4276ef3621e322df2492a55"),
        ("rsq", 1, 24, "218fc04d271773269367dedf4cff9ff719081b1218c3d67d248d8d6126040246"),
    ],
)
def test_the_special_functions_have_an_rtx_4090s_hashes(function, first, count, sha256):
    steps = np.arange(2**count, dtype=np.uint32)
    x = (steps + 0x3F800000).view(np.float32) if first else (steps / 2**23).astype(np.float32)
    assert hashlib.sha256(libmmaemu.model.special(function, x)).hexdigest() == sha256


def test_a_special_function_keeps_its_arguments_shape_and_values():
    x = torch.tensor([[0.0, 3.0], [-1.0, 1.0]]).T
    assert libmmaemu.model.special("exp2f", x).tolist() == [[1, 0.5], [8, 2]]
    assert x.tolist() == [[0, -1], [3, 1]]
    with pytest.raises(TypeError, match="float32"):
        libmmaemu.model.special("ex2", x.double())


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("bf16", {"gpu": "a100", "causal": True}),
        ("fp16", {"kernel": "fa2", "window": (50, 3), "scale": 0.2, "key_block": 32, "splits": 3}),
        ("e4m3", {"kernel": "fa3-vllm", "paged": True, "q_descale": 0.7, "v_descale": 3}),
    ],
)
def test_it_has_the_commands_bits_plan_and_errors(mmaemu, format, options):
    words = ["attention", "--random=4,9,700,64", "--kv-heads=2", f"--format={format}"]
    for key, value in options.items():
        text = ",".join(map(str, value)) if key == "window" else value
        words.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={text}"))
    expected = mmaemu.json(*words)
    shapes = (4, 9, 64), (2, 700, 64), (2, 700, 64)
    operands = [libmmaemu.random(shape, format, stream=i) for i, shape in enumerate(shapes)]
    out, lse = attention(*operands, return_lse=True, **options)
    assert hashlib.sha256(out.tobytes()).hexdigest() == expected["sha256"]
    assert hashlib.sha256(lse).hexdigest() == expected["lse_sha256"]
    errors = dataclasses.asdict(libmmaemu.attention_errors(*operands, **options))
    assert errors | {"quantizing": 0} == expected["error"]
    plan = libmmaemu.explain_attention(*operands, **options)
    assert plan.details | {"validation": "ok"} == mmaemu.json(*words, "--explain")
    raw = [testing.bits(each) for each in operands]
    testing.assert_bitwise_equal(attention(*raw, fmt=format, **options), out)


def test_equal_scores_average_the_values_that_a_query_sees():
    q, k = torch.zeros(1, 2, 3, 8).half(), torch.zeros(1, 1, 4, 8).half()
    v = torch.tensor([1.0, 3, 8, 4]).half()[:, None].expand(1, 1, 4, 8)
    assert attention(q, k, v, causal=True)[0, 1, :, 0].tolist() == [2, 4, 4]
    assert attention(q, k, v, window=(1, 0))[0, 0, :, 7].tolist() == [2, 5.5, 6]


def test_flashattentions_own_layout_gives_the_same_bits():
    operands = tensors()
    out, lse = attention(*operands, causal=True, return_lse=True)
    swapped = [each.transpose(1, 2) for each in operands]
    own, own_lse = attention(*swapped, causal=True, layout="bshd", return_lse=True)
    testing.assert_bitwise_equal(own, out.transpose(1, 2))
    testing.assert_bitwise_equal(own_lse, lse)


def test_each_head_of_k_has_its_own_descales():
    q, k, v = tensors(torch.float8_e4m3fn)
    descales = torch.tensor([[0.5, 1.5], [0.3, 2.0]])
    out = attention(q, k, v, kernel="fa3", k_descale=descales, v_descale=descales[1])
    alone = attention(q[1, 1], k[1, 0], v[1, 0], kernel="fa3", k_descale=0.3, v_descale=0.3)
    assert out.dtype == torch.bfloat16
    testing.assert_bitwise_equal(out[1, 1], alone)
    with pytest.raises(ValueError, match="K's 2 heads"):
        attention(q, k, v, kernel="fa3", k_descale=descales[:, :1])


def test_a_match_of_identify_repeats_the_call():
    operands = tensors()
    out = attention(*operands, gpu="rtx4090", causal=True)
    found = libmmaemu.identify_attention(*operands, out, causal=True)
    assert found.verdict == "exact"
    assert "S = 2" in str(found)
    for match in found.matches:
        again = attention(*operands, causal=True, **dataclasses.asdict(match))
        testing.assert_bitwise_equal(again, out)
    # torch's own, on the CPU, has another order.
    other = torch.nn.functional.scaled_dot_product_attention(*operands, enable_gqa=True)
    assert libmmaemu.identify_attention(*operands, other, gpu="a100").verdict == "plausible"
    assert libmmaemu.identify_attention(*operands, out, gpu="a100").verdict == "wrong"


def test_explain_takes_meta_tensors():
    q, k = (torch.empty(8, n, 128, dtype=torch.half, device="meta") for n in (1, 5000))
    plan = libmmaemu.explain_attention(q, k, k, gpu="h200", scale=torch.tensor(0.25))
    assert plan.details["scale"] == 0.25
    assert (plan.key_block, plan.splits_source) == (128, "rule")
    assert (plan.contexts[-1].last, plan.contexts[-1].decoding) == (5000, plan.splits)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"softcap": 30.0}, NotImplementedError, "soft-capping"),
        ({"dropout_p": 0.1}, NotImplementedError, "dropout"),
        ({"alibi_slopes": torch.ones(4)}, NotImplementedError, "ALiBi"),
        ({"sinks": torch.ones(4)}, NotImplementedError, "sinks"),
        ({"kernel": "fa3", "gpu": "a100"}, NotImplementedError, "preset='ampere'"),
        ({"strict": True}, libmmaemu.SplitKUnknownError, "sms=132"),
        ({"window": 5}, TypeError, "window"),
        ({"window": (5,)}, ValueError, "window"),
        ({"causal": 1}, TypeError, "causal"),
        ({"scale": "1"}, TypeError, "scale"),
        ({"is_causal": True}, TypeError, "is_causal.* causal"),
        ({"q_descale": 2.0}, ValueError, "only with FP8"),
        ({"backend": "none"}, ValueError, "backend"),
        ({"fmt": "fp16"}, TypeError, "as fp16"),
    ],
)
@pytest.mark.parametrize(
    "function", [attention, libmmaemu.explain_attention, libmmaemu.attention_errors]
)
def test_an_option_that_is_refused_is_named(function, options, error, cause):
    with pytest.raises(error, match=cause):
        function(*tensors(), **options)


def test_operands_that_are_refused_are_named():
    q, k, v = tensors()
    assert attention(q, k, v, softcap=0.0, dropout_p=0, sinks=None).shape == q.shape
    assert attention(q[:, :, :0], k, v).shape == (2, 4, 0, 64)
    with pytest.raises(TypeError, match="one type"):
        attention(q, k.half(), v)
    with pytest.raises(NotImplementedError, match="not fp32"):
        attention(*tensors(torch.float32))
    with pytest.raises(ValueError, match="batches differ"):
        attention(q, k[:1], v[:1])
    with pytest.raises(NotImplementedError, match="gradient"):
        attention(q.requires_grad_(), k, v)
