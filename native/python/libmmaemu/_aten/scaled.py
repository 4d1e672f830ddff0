"""torch's scaled products: of FP8 and FP4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._arrays import Array, DType
from ..errors import InvalidArgumentError, UnsupportedFeatureError
from ..scales import BlockScales
from .products import scaled_and_added
from .step import Step

# torch's ScalingType and SwizzleType
_TENSORWISE, _ROWWISE, _BLOCKS_OF_16, _BLOCKS_OF_32, _BLOCKS_OF_128, _TILES = range(6)
NO_SWIZZLE, _SWIZZLE_32_4_4 = range(2)
GROUP_SCALING = (
    (_ROWWISE, NO_SWIZZLE),
    (_BLOCKS_OF_16, _SWIZZLE_32_4_4),
    (_BLOCKS_OF_32, _SWIZZLE_32_4_4),
)
"""What a grouped product takes."""


def _scaled_mm(
    step: Step,
    a: Array,
    b: Array,
    scale_a: Any,
    scale_b: Any,
    bias: Array = None,
    scale_result: Array = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
) -> Array:
    if (a.is_cuda or step.was_on_cuda) and scale_a.dtype.itemsize == 1:
        scale_a, scale_b = (BlockScales(each, swizzled=True) for each in (scale_a, scale_b))
    elif scale_b.dtype.itemsize > 1 and scale_b.dim() == 2 and min(scale_b.shape) > 1:
        # These lie as b does, whatever their strides.
        scale_b = scale_b.T.contiguous().T
    operands = (a, b, scale_a, scale_b, bias, scale_result)
    return step.arithmetic.multiply_scaled(step, operands, out_dtype, use_fast_accum)


def _scale_of(
    scales: Sequence[Array],
    kinds: Sequence[int],
    swizzles: Sequence[int],
    operand: Array,
    is_a: bool,
) -> Any:
    """`operand` is [M, K] or [N, K]."""
    kind, swizzle = tuple(kinds), swizzles[0] if swizzles else NO_SWIZZLE
    if swizzle not in (NO_SWIZZLE, _SWIZZLE_32_4_4):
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
        if swizzle == NO_SWIZZLE and values.dim() == 1 and lines and values.numel() % lines == 0:
            values = values.reshape(lines, -1)
        whole = scales[1] if len(scales) == 2 else None
        recipe = None if kind[0] == _BLOCKS_OF_32 else "nvfp4"
        return BlockScales(values, whole, swizzle == _SWIZZLE_32_4_4, recipe)
    if kind == (_BLOCKS_OF_128,) and swizzle == NO_SWIZZLE:
        return BlockScales(values, recipe="blockwise")
    if kind == (_TILES,) and swizzle == NO_SWIZZLE and values.dim() == 2:
        blocks = -(-stored // 128)
        if values.shape[0] in (blocks, -(-blocks // 4) * 4):
            return BlockScales(values[:blocks].T, recipe="blockwise")
    raise UnsupportedFeatureError(
        f"the scaling types {list(kind)} are not emulated with scales of {list(values.shape)}"
    )


def check_contraction(a: Array, b: Array, contraction_dim: Sequence[int]) -> None:
    axes = [
        dim % each.dim() - each.dim() for dim, each in zip(contraction_dim, (a, b), strict=False)
    ]
    if axes not in ([], [-1, -2]):
        raise UnsupportedFeatureError(
            f"the contraction_dim {list(contraction_dim)} is not emulated"
        )


def _scaled_mm_v2(
    step: Step,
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
) -> Array:
    if a.dim() != 2 or b.dim() != 2:
        raise InvalidArgumentError(f"{list(a.shape)} and {list(b.shape)} are not both matrices")
    check_contraction(a, b, contraction_dim)
    scale_a = _scale_of(scales_a, kinds_a, swizzles_a, a, True)
    scale_b = _scale_of(scales_b, kinds_b, swizzles_b, b.T, False)
    operands = (a, b, scale_a, scale_b, bias, None)
    return step.arithmetic.multiply_scaled(step, operands, out_dtype, use_fast_accum)


def _scaled_addmm(
    step: Step,
    c: Array,
    *operands: Any,
    beta: float = 1,
    alpha: float = 1,
    use_fast_accum: bool = False,
) -> Array:
    """cuBLASLt's order of alpha and the scales is not known."""
    step.out = None
    contraction = operands[8] if len(operands) > 8 else ()
    sums = _scaled_mm_v2(step, *(*operands[:8], None, torch.float32, contraction, use_fast_accum))
    step.count("stand-in")
    return scaled_and_added(sums, alpha, c, beta).to(c.dtype)


def converted_layer(
    step: Step, *operands: Any, out_dtype: DType, use_fast_accum: bool, **reading: Any
) -> Array:
    """The product of a layer of convert(). `reading` has its fmt and its recipe."""
    step.choice = {**reading, **step.choice}
    a, b, scale_a, scale_b, bias = operands
    arguments = a, b, scale_a, scale_b, bias, None
    return step.arithmetic.multiply_scaled(
        step, arguments, out_dtype, use_fast_accum, is_layer=True
    )


HANDLERS: dict[str, Callable[..., Any]] = {
    "_scaled_addmm": _scaled_addmm,
    "_scaled_mm": _scaled_mm,
    "_scaled_mm_v2": _scaled_mm_v2,
}
