"""The Python package on CUDA tensors. It needs only torch, pytest and the package.

`gpu-check` runs it on a real GPU, and tests/python/package/test_posing.py on the doubles.
"""

import contextlib
import functools

import libmmaemu
import pytest
import torch
import torch.nn.functional as F
from libmmaemu import BlockScales
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.filterwarnings(
    "ignore::libmmaemu.ExperimentalPresetWarning",
    "ignore::libmmaemu.AssumedSplitWarning",
    "ignore::libmmaemu.UnverifiedSplitWarning",
    "error::libmmaemu.BackendFallbackWarning",
)
real = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
E4M3, BF16, FP32 = torch.float8_e4m3fn, torch.bfloat16, torch.float32
M, N, K = 9, 48, 256


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def values(*shape, dtype=FP32):
    return torch.randn(shape).to(dtype)


def operands(dtype, *batch):
    return values(*batch, M, K, dtype=dtype), values(*batch, N, K, dtype=dtype).mT


def codes(low, high, *shape, dtype):
    return torch.randint(low, high, shape, dtype=torch.uint8).view(dtype)


def swizzled(block, low, high, dtype, *batch):
    return codes(low, high, *batch, 128 * K // block, dtype=dtype)


def nvfp4():
    a, b = (codes(0, 256, rows, K // 2, dtype=torch.float4_e2m1fn_x2) for rows in (M, N))
    scales = (BlockScales(swizzled(16, 30, 70, E4M3), values(1), True) for _ in "ab")
    return a, b.T, *scales


def mx(*batch):
    scales = (swizzled(32, 120, 130, torch.float8_e8m0fnu, *batch) for _ in "ab")
    return *operands(E4M3, *batch), *(BlockScales(each, swizzled=True) for each in scales)


def experts():
    return values(M, K, dtype=BF16), values(4, N, K, dtype=BF16).mT, [2, 2, 3, M]


scaled_mm, matmul = libmmaemu.scaled_mm, libmmaemu.matmul
CALLS = {
    "tensor-wise": (
        scaled_mm,
        lambda: (*operands(E4M3), values(1), values(1), values(N, dtype=BF16), values(1), E4M3),
        "h100",
    ),
    "row-wise": (
        scaled_mm,
        lambda: (*operands(E4M3), values(M, 1), values(1, N), None, None, BF16),
        "rtx4090",
    ),
    "block-wise": (matmul, lambda: (*operands(E4M3), values(M, 2), values(2, 1)), "h100"),
    "mx": (matmul, mx, "b200"),
    "nvfp4": (matmul, nvfp4, "b200"),
    "bf16": (matmul, lambda: (*operands(BF16), None, None, values(N, dtype=BF16)), "h100"),
    "fp16": (matmul, lambda: operands(torch.float16), "a100"),
    "tf32": (functools.partial(matmul, fmt="tf32"), lambda: operands(FP32), "h100"),
    "batch of tf32": (
        functools.partial(matmul, fmt="tf32", tf32_rounding="cut"),
        lambda: operands(FP32, 3),
        "a100",
    ),
    "batch": (matmul, lambda: (*operands(E4M3, 2, 3), values(2, 3, 1, 1), values(1)), "h100"),
    "batch of mx": (matmul, lambda: mx(3), "b200"),
    "experts": (libmmaemu.grouped_mm, experts, "h100"),
}


def on_gpu(argument, device=None):
    if isinstance(argument, BlockScales):
        return BlockScales(*(on_gpu(each, device) for each in argument))
    return argument.cuda(device) if isinstance(argument, torch.Tensor) else argument


def same_bits(found, expected):
    assert found.is_cuda
    return torch.equal(*(each.cpu().view(torch.uint8) for each in (found, expected)))


@contextlib.contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_the_bits_of_the_cpu_and_never_waits(name):
    function, make, gpu = CALLS[name]
    arguments = make()
    moved = [on_gpu(each) for each in arguments]
    with never_waiting():
        found = function(*moved, gpu=gpu)
    assert same_bits(found, function(*arguments, gpu=gpu))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (*operands(E4M3), values(M, 1).double(), values(1, N).double()),
        lambda: (*operands(E4M3, 3), values(3, M, 1).double(), values(1, N).double()),
        lambda: (*operands(E4M3), values(1).double(), torch.tensor(3)),
    ],
)
def test_what_is_converted_on_the_host_goes_back_to_the_gpu(make):
    arguments = make()
    found = matmul(*map(on_gpu, arguments), gpu="b200")
    assert same_bits(found, matmul(*arguments, gpu="b200"))


def test_a_scale_may_be_on_the_host_and_offsets_on_the_gpu():
    a, b = operands(E4M3)
    moved, scale = (on_gpu(a), on_gpu(b)), torch.tensor(0.3)
    with never_waiting():
        found = matmul(*moved, scale, 0.7, gpu="h100")
    assert same_bits(found, matmul(a, b, scale, 0.7, gpu="h100"))
    a, b, ends = experts()
    found = libmmaemu.grouped_mm(*map(on_gpu, (a, b, torch.tensor(ends))), gpu="h100")
    assert same_bits(found, libmmaemu.grouped_mm(a, b, ends, gpu="h100"))


def test_attention_goes_back_to_the_gpu_and_is_split_for_its_sms():
    q, k, v = (values(1, 2, length, 64, dtype=BF16) for length in (1, 900, 900))
    moved = list(map(on_gpu, (q, k, v)))
    plan = libmmaemu.explain_attention(*moved, profile="this-gpu")
    assert (plan.splits, plan.splits_source) == (4, "rule")
    expected = libmmaemu.attention(q, k, v, preset=plan.preset, splits=4)
    assert same_bits(libmmaemu.attention(*moved, profile="this-gpu"), expected)


def refill(argument, source):
    if isinstance(argument, BlockScales):
        for pair in zip(argument, source, strict=True):
            refill(*pair)
    elif isinstance(argument, torch.Tensor):
        argument.copy_(source)


@real
@pytest.mark.parametrize("name", CALLS)
def test_a_graph_reads_its_operands_and_scales_when_it_is_replayed(name):
    function, make, gpu = CALLS[name]
    moved = [on_gpu(each) for each in make()]
    function(*moved, gpu=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = function(*moved, gpu=gpu)
    others = make()
    for pair in zip(moved, others, strict=True):
        refill(*pair)
    graph.replay()
    assert same_bits(found, function(*others, gpu=gpu))


@real
def test_a_second_gpu_runs_its_own_tensors():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a, b = operands(BF16)
    found = matmul(on_gpu(a, 1), on_gpu(b, 1), gpu="h100")
    assert found.device.index == 1
    assert same_bits(found, matmul(a, b, gpu="h100"))


@real
@pytest.mark.parametrize("m", [2, 16, 512])
@pytest.mark.parametrize("kind", ["fp8", "bf16", "bf16 with a bias"])
def test_this_gpu_has_the_bits_of_torch(kind, m):
    if torch.cuda.get_device_capability() < ((8, 9) if kind == "fp8" else (8, 0)):
        pytest.skip(f"the GPU has no {kind}")
    a, b = (values(rows, 4096, dtype=E4M3 if kind == "fp8" else BF16).cuda() for rows in (m, 1024))
    scale = values(1).cuda() if kind == "fp8" else None
    bias = values(1024, dtype=BF16).cuda() if "bias" in kind else None
    own = (
        torch._scaled_mm(a, b.T, scale, scale, out_dtype=BF16)
        if kind == "fp8"
        else F.linear(a, b, bias)
    )
    assert same_bits(matmul(a, b.T, scale, scale, bias, out_dtype=BF16, profile="this-gpu"), own)


@real
@pytest.mark.parametrize("dtype", [BF16, torch.float16])
@pytest.mark.parametrize("size", [64, 96, 128, 256])
@pytest.mark.parametrize(("queries", "keys"), [(1, 4000), (70, 500), (1100, 1100)])
def test_this_gpu_has_the_bits_of_torchs_flash_attention(queries, keys, size, dtype):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("the GPU has no FlashAttention")
    q = values(2, 8, queries, size, dtype=dtype).cuda()
    k, v = values(2, 2, 2, keys, size, dtype=dtype).cuda()
    causal = queries == keys
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        own = F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    found = libmmaemu.attention(q, k, v, causal=causal, profile="this-gpu")
    assert same_bits(found, own.contiguous()), str(
        libmmaemu.identify_attention(q, k, v, own, causal=causal)
    )


@real
def test_a_function_that_is_compiled_into_a_graph_follows_each_block():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("torch compiles no FP8 for this GPU")

    def product(a, b, scale):
        return torch._scaled_mm(a, b, scale, scale, out_dtype=BF16)

    compiled = torch.compile(product, mode="reduce-overhead")
    # torch warms up, then records, and then replays.
    for gpu in ("rtx4090", None, "h100", None):
        with libmmaemu.emulate(gpu=gpu, linear=False) if gpu else contextlib.nullcontext():
            for _ in range(4):
                arguments = (values(16, K, dtype=E4M3), operands(E4M3)[1], values(1)[0])
                moved = list(map(on_gpu, arguments))
                assert same_bits(compiled(*moved), product(*(arguments if gpu else moved)))


@real
def test_a_graph_that_is_captured_in_a_block_keeps_its_bits():
    arguments = operands(BF16)
    moved, graph = list(map(on_gpu, arguments)), torch.cuda.CUDAGraph()
    with libmmaemu.emulate(gpu="a100"):
        expected = torch.mm(*arguments)
        torch.mm(*moved)
        with torch.cuda.graph(graph):
            found = torch.mm(*moved)
    graph.replay()
    assert same_bits(found, expected)
