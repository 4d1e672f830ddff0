"""The aten kernels that emulate() puts in place of torch's.

Patched functions and torch's modes each miss some calls: from subclasses, compiled graphs or other
threads. Every route ends in these kernels.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ._arrays import Array, DType
from ._compiling import untraced
from .errors import InvalidArgumentError, UnsupportedFeatureError
from .scales import BlockScales

if TYPE_CHECKING:
    from .emulation import Emulation

# torch's ScalingType and SwizzleType
_TENSORWISE, _ROWWISE, _BLOCKS_OF_16, _BLOCKS_OF_32, _BLOCKS_OF_128, _TILES = range(6)
_NO_SWIZZLE, _SWIZZLE_32_4_4 = range(2)
_REFUSED = (
    "_scaled_grouped_mm",
    "_scaled_grouped_mm_v2",
    "_scaled_addmm",
    "_scaled_addmm_",
)
_REFUSED_LAYERS = ("addmm_", "_addmm_activation")


def _scaled_mm(
    block: Emulation,
    a: Array,
    b: Array,
    scale_a: Any,
    scale_b: Any,
    bias: Array = None,
    scale_result: Array = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    *,
    out: Array = None,
) -> Array:
    if a.is_cuda and scale_a.dtype.itemsize == 1:
        scale_a, scale_b = (BlockScales(each, swizzled=True) for each in (scale_a, scale_b))
    elif scale_b.dtype.itemsize > 1 and scale_b.dim() == 2 and min(scale_b.shape) > 1:
        # These lie as b does, whatever their strides.
        scale_b = scale_b.T.contiguous().T
    operands = (a, b, scale_a, scale_b, bias, scale_result)
    return block.run("_scaled_mm", operands, out_dtype, use_fast_accum, out)


def _scale_of(
    scales: Sequence[Array],
    kinds: Sequence[int],
    swizzles: Sequence[int],
    operand: Array,
    is_a: bool,
) -> Any:
    """`operand` is [M, K] or [N, K]."""
    kind, swizzle = tuple(kinds), swizzles[0] if swizzles else _NO_SWIZZLE
    if swizzle not in (_NO_SWIZZLE, _SWIZZLE_32_4_4):
        names = {
            int(value): name for name, value in torch.nn.functional.SwizzleType.__members__.items()
        }
        raise UnsupportedFeatureError(f"the swizzle {names.get(swizzle, swizzle)} is not emulated")
    if not scales or len(scales) != len(kind):
        raise InvalidArgumentError(f"{len(scales)} scales are given for {len(kind)} scaling types")
    (lines, stored), values = operand.shape, scales[0]
    if kind == (_TENSORWISE,) and values.numel() == 1:
        return values
    if kind == (_ROWWISE,) and values.numel() == lines:
        return values.reshape((lines, 1) if is_a else (1, lines))
    if kind in ((_BLOCKS_OF_16,), (_BLOCKS_OF_16, _TENSORWISE), (_BLOCKS_OF_32,)):
        if swizzle == _NO_SWIZZLE and values.dim() == 1 and lines and values.numel() % lines == 0:
            values = values.reshape(lines, -1)
        whole = scales[1] if len(scales) == 2 else None
        recipe = None if kind[0] == _BLOCKS_OF_32 else "nvfp4"
        return BlockScales(values, whole, swizzle == _SWIZZLE_32_4_4, recipe)
    if kind == (_BLOCKS_OF_128,) and swizzle == _NO_SWIZZLE:
        return BlockScales(values, recipe="blockwise")
    if kind == (_TILES,) and swizzle == _NO_SWIZZLE and values.dim() == 2:
        blocks = -(-stored // 128)
        if values.shape[0] in (blocks, -(-blocks // 4) * 4):
            return BlockScales(values[:blocks].T, recipe="blockwise")
    raise UnsupportedFeatureError(
        f"the scaling types {list(kind)} are not emulated with scales of {list(values.shape)}"
    )


def _scaled_mm_v2(
    block: Emulation,
    a: Array,
    b: Array,
    scales_a: Sequence[Array],
    kinds_a: Sequence[int],
    swizzles_a: Sequence[int],
    scales_b: Sequence[Array],
    kinds_b: Sequence[int],
    swizzles_b: Sequence[int],
    bias: Array,
    out_dtype: DType,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
    *,
    out: Array = None,
) -> Array:
    if a.dim() != 2 or b.dim() != 2 or [dim % 2 for dim in contraction_dim] not in ([], [1, 0]):
        raise UnsupportedFeatureError(
            "_scaled_mm_v2 is emulated for matrices with contraction_dim (1, 0)"
        )
    scale_a = _scale_of(scales_a, kinds_a, swizzles_a, a, True)
    scale_b = _scale_of(scales_b, kinds_b, swizzles_b, b.T, False)
    operands = (a, b, scale_a, scale_b, bias, None)
    return block.run("_scaled_mm_v2", operands, out_dtype, use_fast_accum, out)


def _refuse(name: str, block: Emulation, *arguments: Any, **keywords: Any) -> Array:
    raise UnsupportedFeatureError(
        f"aten::{name} is not emulated: no recording shows its order of sums. Call "
        "torch._scaled_mm for each product, or leave the block"
    )


def _is_layer(block: Emulation, a: Array, *others: Array) -> bool:
    has_one_type = all(each is None or each.dtype == a.dtype for each in others)
    return block.linear and a.dtype in (torch.bfloat16, torch.float16) and has_one_type


def _layer(block: Emulation, op: str, a: Array, b: Array, bias: Array, out: Array) -> Array:
    if not _is_layer(block, a, b, bias):
        return NotImplemented
    if bias is not None and (bias.shape not in (b.shape[-1:], (1, b.shape[-1])) or not len(b)):
        raise UnsupportedFeatureError(
            f"aten::{op} is emulated only with K > 0 and a bias of [N] or [1, N], not "
            f"{list(bias.shape)}"
        )
    return block.run(op, (a, b, None, None, bias, None), a.dtype, False, out)


def _mm(block: Emulation, a: Array, b: Array, *, out: Array = None) -> Array:
    return _layer(block, "mm", a, b, None, out)


def _addmm(
    block: Emulation,
    bias: Array,
    a: Array,
    b: Array,
    *,
    beta: Any = 1,
    alpha: Any = 1,
    out: Array = None,
) -> Array:
    if (beta, alpha) != (1, 1) and _is_layer(block, a, b, bias):
        raise UnsupportedFeatureError("aten::addmm is emulated only with beta = alpha = 1")
    return _layer(block, "addmm", a, b, bias, out)


def _refuse_layer(name: str, block: Emulation, *operands: Array, **keywords: Any) -> Array:
    if not _is_layer(block, *operands):
        return NotImplemented
    raise UnsupportedFeatureError(f"aten::{name} is not emulated; addmm and mm are")


def _bmm(block: Emulation, a: Array, b: Array) -> Array:
    """A layer comes here, with its weight repeated, if its input's batches cannot be folded."""
    if a.dim() != 3 or b.dim() != 3 or b.stride(0) != 0 or not a.shape[0] == b.shape[0] > 0:
        return NotImplemented
    rows = _layer(block, "bmm", a.flatten(0, 1), b[0], None, None)
    return rows if rows is NotImplemented else rows.unflatten(0, a.shape[:2])


def override(linear: bool, present: Callable[[], Emulation | None]) -> Callable[[], None]:
    """Overrides the kernels of layers, or those of FP8. Returns what undoes that."""
    if not hasattr(torch.library, "get_kernel"):
        raise UnsupportedFeatureError(
            f"emulate() needs torch 2.9 or later, not {torch.__version__}"
        )
    kernels: dict[str, Callable[..., Array]] = {"mm": _mm, "addmm": _addmm, "bmm": _bmm}
    kernels |= {name: functools.partial(_refuse_layer, name) for name in _REFUSED_LAYERS}
    if not linear:
        kernels = {name: functools.partial(_refuse, name) for name in _REFUSED}
        kernels |= {"_scaled_mm": _scaled_mm, "_scaled_mm_v2": _scaled_mm_v2}

    def replace(name: str, key: str, kernel: Callable[..., Array]) -> None:
        has_own = torch._C._dispatch_has_computed_kernel_for_dispatch_key(f"aten::{name}", key)
        own = torch.library.get_kernel(f"aten::{name}", key) if has_own else None

        @untraced
        def ours(keys: Any, *arguments: Any, **keywords: Any) -> Array:
            block = present()
            result = NotImplemented if block is None else kernel(block, *arguments, **keywords)
            if result is not NotImplemented:
                return result
            if own is None:
                raise NotImplementedError(f"torch has no aten::{name} for {key}")
            return own.call_boxed(keys, *arguments, **keywords)

        library.impl(name, ours, key, with_keyset=True, allow_override=True)

    with contextlib.ExitStack() as stack:
        library = stack.enter_context(torch.library._scoped_library("aten", "IMPL"))
        if linear:
            # A transformer's fused path would bypass its layers.
            attention = torch.backends.mha
            stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
            attention.set_fastpath_enabled(False)
        for op, kernel in kernels.items():
            overloads = (
                getattr(torch.ops.aten, op).overloads() if hasattr(torch.ops.aten, op) else []
            )
            for overload, name in (("default", op), ("out", f"{op}.out")):
                for key in ("CPU", "CUDA") if overload in overloads and name != "bmm.out" else ():
                    replace(name, key, kernel)
        return stack.pop_all().close
