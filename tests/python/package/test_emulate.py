"""Each route by which torch reaches an FP8 product, inside emulate()."""

from concurrent.futures import ThreadPoolExecutor

import libmmaemu
import pytest
import torch
import torch.nn.functional as F
from arrays import seeded, to_torch
from libmmaemu.testing import assert_bitwise_equal
from torch.utils._pytree import tree_map_only

Kind, Swizzle = F.ScalingType, F.SwizzleType
FAST = {"out_dtype": torch.float32, "use_fast_accum": True}


def plain(*operands):
    return torch._scaled_mm(*operands, **FAST)


def functional(a, b, scale_a, scale_b):
    whole = Kind.TensorWise
    return F.scaled_mm(
        a, b, scale_a, whole, scale_b, whole, output_dtype=torch.float32, use_fast_accum=True
    )


def functional_out(a, b, scale_a, scale_b):
    scales = [scale_a], [0], [0], [scale_b], [0], [0]
    out = torch.empty(len(a), b.shape[1])
    torch.ops.aten._scaled_mm_v2.out(a, b, *scales, None, out.dtype, [], True, out=out)
    return out


class Wrapper(torch.Tensor):
    """Turns mm into an FP8 product below torch's modes, as torchao's tensors do."""

    @staticmethod
    def __new__(cls, codes, scale):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=torch.float32)
        wrapper.parts = codes, scale
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, arguments=(), keywords=None):
        (a, scale_a), (b, scale_b) = tree_map_only(cls, lambda each: each.parts, arguments)
        return torch.ops.aten._scaled_mm.default(a, b, scale_a, scale_b, **FAST)


def in_a_thread(*operands):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(plain, *operands).result()


def in_inference_mode(*operands):
    with torch.inference_mode():
        return plain(*operands)


ROUTES = {
    "_scaled_mm": plain,
    "_scaled_mm.out": lambda *given: torch._scaled_mm(*given, **FAST, out=torch.empty(0)),
    "F.scaled_mm": functional,
    "_scaled_mm_v2.out": functional_out,
    "subclass": lambda a, b, x, w: torch.mm(Wrapper(a, x), Wrapper(b, w)),
    "thread": in_a_thread,
    "inference mode": in_inference_mode,
    "compiled": lambda *given: torch.compile(plain, backend="aot_eager", fullgraph=True)(*given),
    "inductor": pytest.param(
        lambda *given: torch.compile(plain, fullgraph=True)(*given), marks=pytest.mark.full
    ),
}


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_each_route_is_emulated_inside_the_block_only(route, linear):
    operands = (*seeded(16, 256, 4096)[:2], torch.tensor(0.5), torch.tensor(3.0))
    expected, own = libmmaemu.scaled_mm(*operands, profile="ada", **FAST), plain(*operands)
    assert not torch.equal(own, expected)
    with libmmaemu.emulate(profile="ada", linear=linear) as block:
        found = route(*operands)
    assert_bitwise_equal(found, expected)
    assert [(each.count, each.plan.split.source) for each in block.calls] == [(1, "table")]
    assert_bitwise_equal(plain(*operands), own)


@pytest.mark.parametrize("imported", ["before", "in the block"])
def test_a_compiled_function_uses_its_cuda_graphs_outside_the_block_only(script, imported):
    printed = script(f"""
        import libmmaemu, torch
        from arrays import seeded

        def compiled():
            import torch._inductor.cudagraph_trees as trees

            # In place of the recording, which needs a GPU. Its first run is not in a graph.
            trees.cudagraphify = lambda model, *_: (lambda _: "replayed", model([]))
            return trees.cudagraphify_impl(model, [], [])

        def model(inputs):
            torch._scaled_mm(*seeded(16, 16, 16), out_dtype=torch.float32)
            return "ran"

        function = compiled() if {imported == "before"} else None
        if function:
            function([])
        with libmmaemu.emulate(gpu="h100"):
            function = function or compiled()
            print(function([]), function([]))
        with libmmaemu.emulate(gpu="rtx4090"):
            print(function([]))
        print(function([]))
    """)
    assert printed.split() == ["ran", "ran", "ran", "replayed"]


def test_a_direct_call_is_not_traced_and_a_warning_blames_its_caller():
    traced = []

    def backend(graph, inputs):
        traced.append([node.target.__name__ for node in graph.graph.nodes if "call" in node.op])
        return graph

    def layer(x, w):
        a, b = libmmaemu.quantize(torch.sin(x)), libmmaemu.quantize(w).T
        return torch.cos(libmmaemu.matmul(a.codes, b.codes, a.scale, b.scale, gpu="b200"))

    operands = torch.randn(5, 64), torch.randn(16, 64)
    assert_bitwise_equal(torch.compile(layer, backend=backend)(*operands), layer(*operands))
    assert (
        {"sin", "cos"}
        <= {name for each in traced for name in each}
        <= {"sin", "cos", "getattr", "numpy_T"}
    )
    with pytest.warns(UserWarning, match="resized") as warned:
        libmmaemu.scaled_mm(*seeded(16, 16, 16), out=torch.empty(3), gpu="h100")
    assert {each.filename for each in warned} == {__file__}


def test_calls_with_one_plan_are_one_line_of_the_summary():
    a, b, one, _ = seeded(16, 16, 64)
    with libmmaemu.emulate(gpu="h100") as block:
        for scale in (one.reshape(()), one.reshape(1), one.reshape(1, 1)):
            plain(a, b, scale, scale)
    assert [each.count for each in block.calls] == [3]


def swizzled(scales):
    """As cuBLAS's manual gives the layout, element by element."""
    rows, columns = scales.shape
    across = -(-columns // 4)
    flat = torch.zeros(-(-rows // 128) * across * 512, dtype=torch.uint8)
    row, column = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    tile = row // 128 * across + column // 4
    flat[tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4] = scales.view(torch.uint8)
    return flat.view(scales.dtype)


@pytest.mark.parametrize(
    ("recipe", "kinds", "gpu"),
    [
        ("rowwise", [Kind.RowWise], "h100"),
        ("mx", [Kind.BlockWise1x32], "b200"),
        ("mxf4", [Kind.BlockWise1x32], "b200"),
        ("nvfp4", [Kind.BlockWise1x16, Kind.TensorWise], "b200"),
        ("blockwise", [Kind.BlockWise1x128], "h100"),
    ],
)
def test_scaling_types_and_swizzles(recipe, kinds, gpu):
    x, w = (to_torch(libmmaemu.random((rows, 384), stream=rows)) for rows in (130, 256))
    tiles = recipe == "blockwise"
    a, b = libmmaemu.quantize(x, recipe=recipe), libmmaemu.quantize(w, recipe=recipe, tiles=tiles).T
    expected = libmmaemu.scaled_mm(
        a.codes, b.codes, a.scale, b.scale, out_dtype=torch.bfloat16, gpu=gpu
    )
    options, kinds_b = {}, kinds
    if recipe == "rowwise":
        scales = a.scale, b.scale
    elif tiles:
        scales, kinds_b = (a.scale.values, F.pad(b.scale.values, (0, 1)).T), [Kind.BlockWise128x128]
    else:
        scales = [[swizzled(each.values), each.scale][: len(kinds)] for each in (a.scale, b.scale)]
        options = dict.fromkeys(("swizzle_a", "swizzle_b"), Swizzle.SWIZZLE_32_4_4)
    with libmmaemu.emulate(gpu=gpu):
        found = F.scaled_mm(a.codes, b.codes, scales[0], kinds, scales[1], kinds_b, **options)
    assert_bitwise_equal(found, expected)


@pytest.mark.parametrize(
    ("recipe", "kinds"),
    [("mx", [Kind.BlockWise1x32]), ("nvfp4", [Kind.BlockWise1x16, Kind.TensorWise])],
)
def test_a_group_has_each_members_swizzled_scales_in_turn(recipe, kinds):
    x, w = (
        [libmmaemu.quantize(torch.randn(rows, 256), recipe=recipe) for rows in sizes]
        for sizes in ((130, 7), (32, 32))
    )
    products = [
        libmmaemu.scaled_mm(
            a.codes, b.T.codes, a.scale, b.scale, out_dtype=torch.bfloat16, gpu="b200"
        )
        for a, b in zip(x, w, strict=True)
    ]

    def joined(parts, join):
        codes = join([each.codes.view(torch.uint8) for each in parts]).view(parts[0].codes.dtype)
        scales = [join([swizzled(each.scale.values) for each in parts])]
        if recipe == "nvfp4":
            scales.append(torch.stack([each.scale.scale for each in parts]))
        return codes, scales

    (a, of_a), (b, of_b) = joined(x, torch.cat), joined(w, torch.stack)
    swizzles = dict.fromkeys(("swizzle_a", "swizzle_b"), Swizzle.SWIZZLE_32_4_4)
    offsets = torch.tensor([130, 137], dtype=torch.int32)
    with libmmaemu.emulate(gpu="b200"):
        found = F.scaled_grouped_mm(a, b.mT, of_a, kinds, of_b, kinds, offs=offsets, **swizzles)
    assert_bitwise_equal(found, torch.cat(products))


@pytest.mark.skipif(not hasattr(torch.ops.aten, "_scaled_addmm"), reason="this torch has none")
def test_a_scaled_addmm_adds_in_fp32():
    (a, b, one, _), c = seeded(16, 32, 256), torch.randn(16, 32).bfloat16()
    sums = libmmaemu.scaled_mm(a, b, out_dtype=torch.float32, gpu="h100")
    with libmmaemu.emulate(gpu="h100"):
        found = torch.ops.aten._scaled_addmm_(c.clone(), a, b, *[[one], [0], [0]] * 2, alpha=2)
    assert_bitwise_equal(found, (2 * sums + c).bfloat16())


def test_a_block_that_met_no_call_warns():
    x = torch.randn(64, 64)
    own = (x @ x).exp()
    with pytest.warns(libmmaemu.NothingEmulatedWarning) as warned, libmmaemu.emulate(linear=False):
        assert_bitwise_equal((x @ x).exp(), own)
    assert [each.filename for each in warned] == [__file__]


def test_a_bad_name_is_found_before_the_block():
    with pytest.raises(libmmaemu.UnknownNameError):
        libmmaemu.emulate(gpu="h1000")
    with pytest.raises(libmmaemu.InvalidArgumentError):
        libmmaemu.emulate(gpu="h100", preset="ada")


def test_the_summary_lists_shapes_splits_and_warnings():
    assumed = pytest.warns(libmmaemu.AssumedSplitWarning)
    with assumed, libmmaemu.emulate(profile="hopper") as block:
        for shape in [(16, 1024, 8192), (7, 48, 768), (7, 48, 768)]:
            plain(*seeded(*shape))
    heading, split, unknown, work, *_, warning = str(block).splitlines()
    assert heading == "3 calls under the profile hopper"
    assert "1 x _scaled_mm 16 x 1024 x 8192" in split
    assert split.endswith("contiguous (table)")
    assert "2 x _scaled_mm 7 x 48 x 768" in unknown
    assert unknown.endswith("S = 1 (assumed)")
    assert work == f"multiply-adds: {16 * 1024 * 8192 + 2 * 7 * 48 * 768:,} emulated, 0 missed"
    assert [row.evidence for row in block.coverage.rows] == ["recorded", "stand-in"]
    assert warning.startswith("warning: ")
    with pytest.raises(libmmaemu.SplitKUnknownError), libmmaemu.emulate(splitk="auto"):
        plain(*seeded(7, 48, 768))


def test_the_innermost_block_holds():
    operands = seeded(4, 16, 512)
    with libmmaemu.emulate(preset="ada"):
        with libmmaemu.emulate(preset="hopper"):
            inner = plain(*operands)
        outer = plain(*operands)
    for found, preset in ((inner, "hopper"), (outer, "ada")):
        assert_bitwise_equal(found, libmmaemu.scaled_mm(*operands, preset=preset, **FAST))


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_linear_layers(dtype, has_bias):
    a, b, *scales = seeded(24, 40, 512, dtype)
    bias = a[0, :40] if has_bias else None
    # Coarse enough that its bits are never torch's own.
    preset = "block=8,term=9,result=7,chunk=64"
    expected = libmmaemu.scaled_mm(a, b, *scales, bias, preset=preset)
    with libmmaemu.emulate(preset=preset):
        assert_bitwise_equal(F.linear(a, b.T, bias), expected)
        assert_bitwise_equal(F.linear(a.view(2, 12, -1), b.T, bias).flatten(0, 1), expected)
        if not has_bias:
            turned = F.linear(a.view(2, 12, -1).transpose(0, 1), b.T)
            assert_bitwise_equal(turned.transpose(0, 1).flatten(0, 1), expected)
    assert not torch.equal(F.linear(a, b.T, bias), expected)


def test_gradients_of_a_layer_are_emulated_too():
    a, b, *scales = seeded(8, 16, 64, "bf16")
    weight = b.T.clone().requires_grad_()
    with libmmaemu.emulate(profile="hopper") as block:
        out = F.linear(a, weight)
        out.backward(out.detach())
    assert len(block.calls) == 2
    expected = libmmaemu.scaled_mm(out.detach().T, a, *scales, preset="hopper")
    assert_bitwise_equal(weight.grad, expected)


def test_no_layer_of_a_transformer_escapes():
    layer = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).bfloat16().eval()
    x = torch.randn(2, 4, 32).bfloat16()
    with libmmaemu.emulate(gpu="h100") as block, torch.no_grad():
        layer(x)
    assert sum(each.count for each in block.calls) == 4
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_gpu_without_fp8_can_emulate_linear_layers():
    x = torch.ones(2, 8, dtype=torch.bfloat16)
    with libmmaemu.emulate(gpu="a100") as block:
        assert torch.mm(x, x.T)[0, 0] == 8
    assert "1 call under the preset ampere" in str(block)
