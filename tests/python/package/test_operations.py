"""Each kind of operation in a block of emulate(), against the package's own direct calls."""

import math
import sys
import warnings

import libmmaemu
import pytest
import torch
import torch.nn.functional as F
from libmmaemu.testing import assert_bitwise_equal
from torch import nn

# Coarse enough that its bits are never torch's own.
COARSE = {"preset": "block=8,term=9,result=7,chunk=64"}
BF16 = torch.bfloat16
pytestmark = pytest.mark.filterwarnings("error::libmmaemu.UnreachedWarning")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def values(*shape, dtype=BF16):
    return torch.randn(shape).to(dtype)


def coarse(a, b, **options):
    return libmmaemu.matmul(a, b, **COARSE, **options)


def emulated(work, **options):
    """The result, and the kinds of evidence."""
    with libmmaemu.emulate(**options or COARSE) as block:
        result = work()
    return result, {row.evidence for row in block.coverage.rows}


@pytest.fixture
def tf32():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


PRODUCTS = {
    "bmm": (lambda a, b: torch.bmm(a, b), coarse),
    "bmm.out": (lambda a, b: torch.bmm(a, b, out=a.new_empty(0)), coarse),
    "einsum": (lambda a, b: torch.einsum("bik,bkj->bij", a, b), coarse),
    "broadcast": (lambda a, b: a[0] @ b, lambda a, b: coarse(a[0], b)),
    "mv": (lambda a, b: a[0] @ b[0, :, 0], lambda a, b: coarse(a[0], b[0, :, 0])),
    "dot": (lambda a, b: a[0, 0] @ b[0, :, 0], lambda a, b: coarse(a[0, 0], b[0, :, 0])),
    "out_dtype": (
        lambda a, b: torch.mm(a[0], b[0], out_dtype=torch.float32),
        lambda a, b: coarse(a[0], b[0], out_dtype=torch.float32),
    ),
}


@pytest.mark.parametrize(("call", "model"), PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_is_the_units_chain(call, model):
    a, b = values(3, 5, 200), values(3, 200, 7)
    assert_bitwise_equal(emulated(lambda: call(a, b))[0], model(a, b))


@pytest.mark.parametrize("shape", [(), (7,), (5, 1), (5, 7)])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.5, -2), (2, 0)])
def test_each_form_of_addmm_rounds_once(shape, alpha, beta):
    a, b, c = values(5, 200), values(200, 7), values(*shape)
    sums = coarse(a, b, out_dtype=torch.float32)
    expected = (alpha * sums + beta * c.float()).to(BF16)
    c = c if beta else c * torch.nan
    factors = {"alpha": alpha, "beta": beta}
    with libmmaemu.emulate(**COARSE):
        assert_bitwise_equal(torch.addmm(c, a, b, **factors), expected)
        assert_bitwise_equal(c.expand(5, 7).clone().addmm_(a, b, **factors), expected)
        assert_bitwise_equal(torch.baddbmm(c, a[None], b[None], **factors)[0], expected)
        assert_bitwise_equal(torch.addbmm(c, a[None], b[None], **factors), expected)
        assert_bitwise_equal(torch._addmm_activation(c, a, b, **factors), expected.relu())
        column = c.expand(5, 7)[:, 0]
        assert_bitwise_equal(torch.addmv(column, a, b[:, 0], **factors), expected[:, 0])


def test_a_mistake_gets_torchs_own_error():
    x = values(4, 4)
    mistakes = [
        lambda: x @ x[:3],
        lambda: x @ x.half(),
        lambda: torch.addmm(x[0, :3], x, x),
        lambda: torch.mm(x, x, out=torch.empty(0)),
        lambda: x[:1].clone().addmm_(x, x),
        lambda: F.conv2d(x[None, None], values(2, 3, 3, 3)),
        lambda: F.scaled_dot_product_attention(x, x[:, :2], x),
        lambda: F.scaled_dot_product_attention(x, x, x, x[:3, :3]),
        lambda: x.sum(2),
        lambda: torch.arange(3).div_(2),
    ]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, IndexError)) as own:
            mistake()
        with pytest.raises(own.type) as ours:
            emulated(mistake)
        assert str(ours.value) == str(own.value)


def test_fp32_is_portable_unless_tf32_is_allowed_and_the_gpu_has_it(request):
    a, b = values(5, 300, dtype=torch.float32), values(300, 7, dtype=torch.float32)
    portable = (a.double() @ b.double()).float(), {"portable"}
    assert not torch.equal(a @ b, portable[0])
    on_tensor_cores = libmmaemu.matmul(a, b, fmt="tf32", gpu="a100"), {"stand-in"}
    for gpu, expected in (("a100", portable), ("a100", on_tensor_cores), ("v100", portable)):
        found, kinds = emulated(lambda: a @ b, gpu=gpu)
        assert_bitwise_equal(found, expected[0])
        assert kinds == expected[1]
        request.getfixturevalue("tf32")


def test_torchs_setting_for_an_fp16_accumulator_is_followed(request):
    a, b = torch.ones(2, 8192).half(), torch.full((8192, 2), 0.1).half()
    settings = torch.backends.cuda.matmul
    request.addfinalizer(lambda: setattr(settings, "allow_fp16_accumulation", False))
    settings.allow_fp16_accumulation = True
    assert emulated(lambda: a @ b, gpu="rtx4090")[0][0, 0] == 865.5


def test_a_split_may_be_a_function_of_the_shape():
    a, b = values(5, 512), values(512, 7)
    split = (4, "contiguous", "narrow")
    with libmmaemu.emulate(gpu="a100", splitk=lambda m, n, k: split if m == 5 else None) as block:
        assert_bitwise_equal(a @ b, libmmaemu.matmul(a, b, gpu="a100", splitk=split))
        assert_bitwise_equal(a[:4] @ b, libmmaemu.matmul(a[:4], b, gpu="a100"))
    assert [each.plan.split.source for each in block.calls] == ["explicit", "assumed"]
    assert "S = 4 contiguous narrow (explicit)" in str(block)


GROUPS = {
    "rows": ((48, 64), (3, 32, 64), lambda a, b, i, own: (a[own], b[i]), 0),
    "columns": ((3, 16, 64), (48, 64), lambda a, b, i, own: (a[i], b[:, own]), 1),
    "depth": ((16, 48), (32, 48), lambda a, b, i, own: (a[:, own], b[own]), None),
    "stacks": ((3, 16, 64), (3, 32, 64), lambda a, b, i, own: (a[i], b[i]), None),
}


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("form", GROUPS)
def test_a_group_is_its_members_products(form, scaled):
    a_shape, b_shape, member, axis = GROUPS[form]
    dtype = torch.float8_e4m3fn if scaled else BF16
    a, b = values(*a_shape, dtype=dtype), values(*b_shape, dtype=dtype).mT
    offsets = None if form == "stacks" else torch.tensor([16, 16, 48], dtype=torch.int32)
    parts, scales = [], [[], []]
    for index, own in enumerate((slice(0, 16), slice(16, 16), slice(16, 48))):
        x, w = member(a, b, index, own)
        of_a, of_b = torch.rand(len(x), 1), torch.rand(1, w.shape[1])
        scales[0].append(of_a.flatten())
        scales[1].append(of_b.flatten())
        given = (of_a, of_b) if scaled else ()
        parts.append(libmmaemu.scaled_mm(x, w, *given, out_dtype=BF16, preset="hopper"))
    with libmmaemu.emulate(gpu="h100", linear=not scaled):
        if scaled:
            found = torch._scaled_grouped_mm(a, b, *map(torch.cat, scales), offsets, out_dtype=BF16)
        else:
            found = torch._grouped_mm(a, b, offsets)
    assert_bitwise_equal(found, torch.stack(parts) if axis is None else torch.cat(parts, axis))


def test_bad_offsets_are_refused():
    with pytest.raises(libmmaemu.InvalidArgumentError, match="rising to at most 8"):
        emulated(lambda: torch._grouped_mm(values(8, 8), values(2, 8, 8), torch.tensor([4, 9])))


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_is_one_chain_over_each_patch(groups):
    x, weight, bias = values(2, 6, 9, 8), values(4, 6 // groups, 3, 2), values(4)
    how = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    patches = F.unfold(x, (3, 2), **how).unflatten(1, (groups, -1))
    sums = coarse(weight.view(groups, 4 // groups, -1), patches)
    found, kinds = emulated(lambda: F.conv2d(x, weight, bias, groups=groups, **how))
    assert_bitwise_equal(found.flatten(2), sums.flatten(1, 2) + bias[:, None])
    assert kinds == {"stand-in"}


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions_of_small_integers_are_exact(axes, transposed):
    x, weight = (
        torch.randint(-3, 4, (n, 4, *[size] * axes)).float() for n, size in ((2, 6), (4, 2))
    )
    x = x.contiguous(memory_format=torch.channels_last) if axes == 2 else x
    if transposed:
        call, how = getattr(F, f"conv_transpose{axes}d"), {"output_padding": 1, "groups": 2}
    else:
        call, how = getattr(F, f"conv{axes}d"), {}

    def convolve():
        return call(x, weight, stride=2, padding=3, dilation=2, **how)

    found, kinds = emulated(convolve, gpu="a100")
    assert torch.equal(found, convolve())
    assert (found.stride(), kinds) == (convolve().stride(), {"stand-in"})


@pytest.mark.parametrize(
    ("block", "direct", "evidence"),
    [
        ({"gpu": "rtx4090"}, {"gpu": "rtx4090"}, "executed"),
        ({"gpu": "h100"}, {"gpu": "h100"}, "stand-in"),
        ({"gpu": "h100", "attention": "fa2"}, {"gpu": "h100", "kernel": "fa2"}, "executed"),
        ({"gpu": "l40s", "attention": "fa2"}, {"gpu": "l40s", "kernel": "fa2"}, "executed"),
        ({"gpu": "t4"}, {"preset": "turing"}, "stand-in"),
    ],
)
def test_attention_is_the_builds(block, direct, evidence):
    q, (k, v) = values(2, 150, 4, 32).half().transpose(1, 2), values(2, 2, 2, 150, 32).half()
    found, kinds = emulated(
        lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True), **block
    )
    assert_bitwise_equal(found, libmmaemu.attention(q, k, v, causal=True, **direct))
    assert (found.stride(), kinds) == (q.stride(), {evidence})


def test_masks_and_torchs_alignment_are_stand_ins():
    q, k, v = values(3, 5, 16), values(3, 9, 16), values(3, 9, 16)
    expected = libmmaemu.attention(q, k[:, :5], v[:, :5], causal=True, gpu="a100")
    sees = torch.ones(5, 9, dtype=torch.bool).tril()
    lowest = torch.zeros(5, 9, dtype=BF16).masked_fill(~sees, torch.finfo(BF16).min)
    both = {"is_causal": True, "attn_mask": torch.ones(1, 9, dtype=torch.bool)}
    for how in ({"is_causal": True}, {"attn_mask": sees}, {"attn_mask": lowest}, both):
        found, kinds = emulated(
            lambda how=how: F.scaled_dot_product_attention(q, k, v[..., :8], **how), gpu="a100"
        )
        assert_bitwise_equal(found, expected[..., :8])
        assert kinds == {"stand-in"}


def test_attention_has_the_same_bits_with_a_gradient():
    q, k, v = values(3, 2, 5, 16)
    with libmmaemu.emulate(gpu="a100"):
        found = F.scaled_dot_product_attention(q.clone().requires_grad_(), k, v)
    assert_bitwise_equal(found.detach(), libmmaemu.attention(q, k, v, gpu="a100"))
    assert found.requires_grad


def test_multihead_attention_takes_a_float_mask_and_a_compiled_layer_a_residual():
    attention, linear = nn.MultiheadAttention(32, 2).to(BF16), nn.Linear(32, 32).to(BF16)
    x, mask = values(5, 2, 32), values(5, 5)

    def residual(x):
        return x + linear(x)

    with libmmaemu.emulate(**COARSE) as block, torch.no_grad():
        for need_weights in (True, False):
            assert attention(x, x, x, attn_mask=mask, need_weights=need_weights)[0].isfinite().all()
        assert_bitwise_equal(torch.compile(residual)(x), residual(x))
    assert {"baddbmm", "scaled_dot_product_attention"} < {row.op for row in block.coverage.rows}


def test_a_recurrent_layer_is_taken_apart():
    layer, x = nn.LSTM(16, 16).to(BF16), values(3, 2, 16)
    with libmmaemu.emulate(gpu="h100") as block, torch.no_grad():
        layer(x)
    assert block.coverage.emulated == 3 * 2 * 2 * 16 * 64
    assert torch.backends.mkldnn.enabled


MISSES = {
    "attention=False": ({"attention": False}, F.scaled_dot_product_attention, 2 * 8 * 8 * 8),
    "linear=False": ({"linear": False}, lambda q, k, v: q @ k, 8 * 8 * 8),
    "dropout": (
        {},
        lambda *all: F.scaled_dot_product_attention(*all, dropout_p=0.5),
        2 * 8 * 8 * 8,
    ),
    "NaN": ({}, lambda q, k, v: F.scaled_dot_product_attention(q * torch.nan, k, v), 2 * 8 * 8 * 8),
}


@pytest.mark.filterwarnings("ignore::libmmaemu.NothingEmulatedWarning")
@pytest.mark.parametrize("reason", MISSES)
def test_missed_work_warns_once_or_raises(reason):
    (options, call, work), operands = MISSES[reason], values(3, 8, 8)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", libmmaemu.UnreachedWarning)
        with libmmaemu.emulate(gpu="a100", **options) as block:
            call(*operands)
            call(*operands)
    assert [reason in str(each.message) for each in warned] == [True]
    assert (block.coverage.emulated, block.coverage.missed) == (0, 2 * work)
    with pytest.raises(libmmaemu.UnsupportedFeatureError, match=reason):
        emulated(lambda: call(*operands), gpu="a100", unreached="raise", **options)


def special(function, x):
    return libmmaemu.model.special(function, x.float())


def summed(x):
    """For 16 rows or more, of a multiple of 128."""
    slots = sum(x.unflatten(-1, (-1, 32, 4)).unbind(-3))
    lanes = sum(slots.unbind(-1))
    while lanes.shape[-1] > 1:
        lanes = sum(lanes.chunk(2, -1))
    return lanes[..., 0]


MODELLED = {
    "exp": (torch.exp, lambda x: special("expf", x)),
    "exp_": (lambda x: x.clone().exp_(), lambda x: special("expf", x)),
    "rsqrt": (lambda x: x.abs().rsqrt(), lambda x: special("rsq", x.abs())),
    "silu": (F.silu, lambda x: x / (1 + special("expf", -x))),
    "over a number": (lambda x: x / 3, lambda x: x * (1 / 3)),
    "sum": (lambda x: x.sum(-1), summed),
    "mean": (lambda x: x.mean(-1), lambda x: summed(x) * (1 / 384)),
}


@pytest.mark.parametrize(("call", "model"), MODELLED.values(), ids=MODELLED)
def test_a_modelled_operation_has_the_gpus_order(call, model):
    x = values(64, 384, dtype=torch.float32)
    assert not torch.equal(call(x), model(x))
    found, kinds = emulated(lambda: call(x))
    assert_bitwise_equal(found, model(x))
    assert kinds < {"executed", "source", "reported", "inferred"}


def test_softmax_is_modelled_up_to_1024_columns():
    x = values(4, 1025, dtype=torch.float32)
    powers = special("expf", x[:, :2] - x[:, :2].amax(1, keepdim=True))
    found, kinds = emulated(lambda: x[:, :2].softmax(1))
    assert_bitwise_equal(found, powers / powers.sum(1, keepdim=True))
    assert (kinds, emulated(lambda: x.softmax(1))[1]) == ({"source"}, {"portable"})


def test_a_number_is_added_in_fp32():
    x = values(1000)
    assert_bitwise_equal(
        emulated(lambda: 0.1 - x + 0.3)[0], ((0.1 - x.float()).to(BF16).float() + 0.3).to(BF16)
    )


PORTABLE = {
    "gelu": F.gelu,
    "tanh.out": lambda x: torch.tanh(x, out=x.new_empty(0)),
    "sin_": lambda x: x.clone().sin_(),
    "pow": lambda x: 1.1**x,
    "add with alpha": lambda x: torch.add(x, x.flip(0), alpha=math.pi),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "short sum": lambda x: x[:, :100].sum(1),
    "sum of columns": lambda x: x.sum(0, dtype=x.dtype),
    "cumsum": lambda x: x.cumsum(1),
    "accumulating put": lambda x: x[0].clone().index_put_((torch.arange(300) % 3,), x[1], True),
}


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
@pytest.mark.parametrize("call", PORTABLE.values(), ids=PORTABLE)
def test_any_other_operation_is_portable(call, dtype):
    x = values(40, 300, dtype=dtype)
    found, kinds = emulated(lambda: call(x))
    assert_bitwise_equal(found, call(x.double()).float().to(dtype))
    assert kinds == {"portable"}


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_rms_norm_is_portable_in_every_mode(dtype):
    x, layer = values(9, 256, dtype=dtype) / 1000, nn.RMSNorm(256, dtype=dtype)
    expected = F.rms_norm(x.double(), [256], eps=2**-23).float().to(dtype)
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            found, kinds = emulated(lambda: layer(x))
        assert_bitwise_equal(found.detach(), expected)
        assert (kinds, found.requires_grad) == ({"portable"}, mode is torch.enable_grad)


def test_topk_takes_the_first_of_equal_values():
    x = torch.ones(2, 128, dtype=BF16).index_fill(1, torch.tensor(77), 2)
    assert emulated(lambda: x.topk(4))[0].indices.tolist() == [[77, 0, 1, 2]] * 2


def test_ties_and_cancellation_are_the_same_on_every_host(script, monkeypatch):
    torch.save(3 * torch.randn(2, 4, 3, 128, 128), "values.pt")
    runs = []
    for capability in ("default", "avx2"):
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
        runs.append(
            script("""
            import libmmaemu, torch, torch.nn.functional as F
            from arrays import sha256

            for dtype in (torch.float32, torch.bfloat16):
                x, y = torch.load("values.pt").to(dtype)
                with libmmaemu.emulate():
                    found = [F.gelu(x), F.gelu(x, approximate="tanh"), x.lerp(y, 0.1), x % 0.3]
                    found += [x.add(y, alpha=0.1), x.addcmul(x, y, value=0.1), x // 0.3]
                    found += [F.interpolate(x, size=192, mode="bilinear"), F.avg_pool2d(x, 3)]
                    found += [F.batch_norm(x, y[0, :, 0, 0], y[0, :, 0, 1].abs())]
                print(*map(sha256, found))
        """).split()
        )
    assert runs[0] == runs[1]


def test_blocks_open_and_close_beside_a_thread_that_uses_torch(script):
    printed = script("""
        import threading
        import libmmaemu, torch

        x, is_done = torch.ones(4, 4), threading.Event()

        def work():
            while not is_done.is_set():
                assert ((x + x) @ x).tanh().sum() > 15

        def opened():
            with libmmaemu.emulate(gpu="h100"):
                x.exp()
                yield

        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(300):
            list(opened())
        print(thread.is_alive())
        is_done.set()
        thread.join()

        block = opened()
        next(block)
        thread = threading.Thread(target=list, args=[block])
        thread.start()
        thread.join()
        list(opened())
        print(torch._C._dispatch_has_kernel_for_dispatch_key("aten::mm", "BackendSelect"))
    """)
    assert printed.split() == ["True", "False"]


def test_integers_give_portable_floats_and_statistics_are_updated_once():
    steps = torch.arange(1000)
    assert_bitwise_equal(emulated(steps.sin)[0], steps.double().sin().float())
    x, layer, wide = (
        values(9, 4, dtype=torch.float32),
        nn.BatchNorm1d(4),
        nn.BatchNorm1d(4).double(),
    )
    emulated(lambda: layer(x))
    wide(x.double())
    assert_bitwise_equal(layer.running_var, wide.running_var.float())


@pytest.mark.filterwarnings("error::libmmaemu.NothingEmulatedWarning")
def test_it_is_a_decorator_and_shows_its_progress(capsys, monkeypatch):
    monkeypatch.setattr("tqdm.std.time", iter(range(0, 1000, 2)).__next__)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    x, block = values(8, 8), libmmaemu.emulate(**COARSE)

    @block
    def power(times):
        return x if times == 0 else power(times - 1) @ x

    assert_bitwise_equal(power(2), coarse(coarse(x, x), x))
    assert block.coverage.emulated == 1024
    assert "512 multiply-adds" in capsys.readouterr().err


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_none_of_torchs_own_samples_raises_or_changes_its_form(script, dtype):
    """With their variants in place, and their gradients."""
    printed = script(f"""
        import warnings
        import libmmaemu, torch
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.utils._pytree import tree_leaves

        def forms(call, sample):
            x = sample.input.clone() if torch.is_tensor(sample.input) else sample.input
            outs = [*filter(torch.is_tensor, tree_leaves(call(x, *sample.args, **sample.kwargs)))]
            for out in outs[:1]:
                if out.requires_grad and out.layout == torch.strided:
                    given = tree_leaves([sample.input, sample.args, sample.kwargs])
                    leaves = [each for each in given if getattr(each, "requires_grad", False)]
                    torch.autograd.grad(out, leaves, torch.ones_like(out), True, allow_unused=True)
            return [(out.dtype, out.shape, out.requires_grad) for out in outs]

        warnings.simplefilter("ignore")
        torch.backends.__allow_nonbracketed_mutation_flag = True
        dtype, block, count = torch.{dtype}, libmmaemu.emulate(gpu="a100"), 0
        for op in filter(lambda op: dtype in op.supported_dtypes("cpu"), op_db):
            needs_grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            samples, cases = op.sample_inputs("cpu", dtype, requires_grad=needs_grad), []
            for sample, _ in zip(samples, range(12)):
                for call in filter(None, (op.op, op.inplace_variant)):
                    try:
                        cases.append((call, sample, forms(call, sample)))
                    except Exception:
                        pass
            with block:
                for call, sample, expected in cases:
                    try:
                        assert forms(call, sample) == expected
                    except Exception as error:
                        print(op.name, repr(error)[:200])
            count += len(cases)
        print(count > 3000)
    """)
    assert printed == "True\n"
