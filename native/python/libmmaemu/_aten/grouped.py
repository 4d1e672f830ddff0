"""torch's grouped products. An operand of two dimensions is cut at the offsets."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .._arrays import Array, DType, format_of
from ..errors import InvalidArgumentError, UnsupportedFeatureError
from ..scales import BlockScales
from . import products
from .arithmetic import Shape
from .scaled import GROUP_SCALING, NO_SWIZZLE, check_contraction
from .step import Leave, Step
from .tensors import codes_per_element


class Member(NamedTuple):
    a: Array
    b: Array
    out: Array


class Group:
    """What lies past the last offset is zero in the output."""

    def __init__(self, a: Array, b: Array, offsets: Array, dtype: DType) -> None:
        if a.ndim not in (2, 3) or b.ndim not in (2, 3) or a.shape[-1] != b.shape[-2]:
            raise InvalidArgumentError(
                f"{list(a.shape)} and {list(b.shape)} are no group's operands"
            )
        (m, k), n = a.shape[-2:], b.shape[-1]
        cuts_k = a.ndim == b.ndim == 2
        self.packing = codes_per_element(a)
        if (offsets is None) != (a.ndim == b.ndim == 3):
            raise InvalidArgumentError(
                "offsets are needed just where an operand has two dimensions"
            )
        ends = [0] * len(a) if offsets is None else offsets.tolist()
        ends = [end // self.packing for end in ends] if cuts_k else ends
        limit = k if cuts_k else m if a.ndim == 2 else n
        spans = list(itertools.pairwise([0, *ends]))
        counts = {len(each) for each in (a, b) if each.ndim == 3} | {len(ends)}
        if len(counts) > 1 or any(not start <= end <= limit for start, end in spans):
            raise InvalidArgumentError(
                f"{list(a.shape)} and {list(b.shape)} need an offset for each matrix, rising to at "
                f"most {limit * (self.packing if cuts_k else 1)}"
            )
        self.out = a.new_zeros((len(ends), m, n) if a.ndim == b.ndim else (m, n), dtype=dtype)
        self.shape = Shape("group", len(ends), m, n, k)
        self.members = [self._member(a, b, index, slice(*span)) for index, span in enumerate(spans)]

    def _member(self, a: Array, b: Array, index: int, span: slice) -> Member:
        if a.ndim == b.ndim:
            parts = (a[:, span], b[span]) if a.ndim == 2 else (a[index], b[index])
            return Member(*parts, self.out[index])
        if a.ndim == 2:
            return Member(a[span], b[index], self.out[span])
        return Member(a[index], b[:, span], self.out[:, span])

    def run(self, step: Step, multiply: Callable[[int, Member], Array]) -> Array:
        for index, member in enumerate(self.members):
            if member.a.numel() and member.b.numel():
                member.out.copy_(multiply(index, member))
                if step.works:
                    step.works[-1] = step.works[-1]._replace(result=member.out)
        return self.out


def _grouped_mm(
    step: Step, a: Array, b: Array, offs: Array = None, bias: Array = None, out_dtype: DType = None
) -> Array:
    if bias is not None or (a.dtype, a.device) != (b.dtype, b.device):
        return Leave.TO_TORCH
    group = Group(a, b, offs, out_dtype or a.dtype)
    if products.left_to_torch(step, a, sum(a.numel() * b.shape[1] for a, b, _ in group.members)):
        return Leave.TO_TORCH
    return group.run(
        step,
        lambda _, each: products.multiply(step, each.a, each.b, dtype=out_dtype, shape=group.shape),
    )


def _member_scales(
    scales: Sequence[Array], lines: list[Array], packing: int, is_a: bool
) -> Iterator[Any]:
    """The members' scales follow each other. `lines` has each one's [M, K] or [N, K]."""
    flat, start = scales[0].reshape(-1), 0
    for index, operand in enumerate(lines):
        count, depth = operand.shape
        if flat.itemsize == 1:
            block, recipe = (32, None) if format_of(flat.dtype) == "ue8m0" else (16, "nvfp4")
            count = -(-count // 128) * 128 * -(-depth * packing // (4 * block)) * 4
        own, start = flat[start : start + count], start + count
        if len(own) < count:
            raise InvalidArgumentError(
                f"scales of {list(scales[0].shape)} are too few for the group"
            )
        if flat.itemsize > 1:
            yield own.reshape((count, 1) if is_a else (1, count))
        else:
            whole = scales[1].expand(len(lines))[index] if len(scales) > 1 else None
            yield BlockScales(own, whole, True, recipe)


def _scaled_group(
    step: Step,
    operands: tuple[Array, Array, Sequence[Array], Sequence[Array]],
    offs: Array,
    extras: tuple[Array, ...],
    dtype: DType,
    fast: bool,
) -> Array:
    if any(each is not None for each in extras):
        raise UnsupportedFeatureError("as on a GPU, a scaled group takes no bias or scale_result")
    a, b, scales_a, scales_b = operands
    group = Group(a, b, offs, dtype or torch.bfloat16)
    of_a = list(_member_scales(scales_a, [each.a for each in group.members], group.packing, True))
    of_b = list(
        _member_scales(scales_b, [each.b.T for each in group.members], group.packing, False)
    )
    return group.run(
        step,
        lambda index, each: step.arithmetic.multiply_scaled(
            step,
            (each.a, each.b, of_a[index], of_b[index], None, None),
            group.out.dtype,
            fast,
            group.shape,
        ),
    )


def _scaled_grouped_mm(
    step: Step,
    a: Array,
    b: Array,
    scale_a: Array,
    scale_b: Array,
    offs: Array = None,
    bias: Array = None,
    scale_result: Array = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
) -> Array:
    operands = a, b, [scale_a], [scale_b]
    return _scaled_group(step, operands, offs, (bias, scale_result), out_dtype, use_fast_accum)


def _scaled_grouped_mm_v2(
    step: Step,
    a: Array,
    b: Array,
    scales_a: Sequence[Array],
    kinds_a: Sequence[int],
    swizzles_a: Sequence[int],
    scales_b: Sequence[Array],
    kinds_b: Sequence[int],
    swizzles_b: Sequence[int],
    offs: Array = None,
    bias: Array = None,
    out_dtype: DType = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Array:
    check_contraction(a, b, contraction_dim)
    for kinds, swizzles in ((kinds_a, swizzles_a), (kinds_b, swizzles_b)):
        if (*kinds[:1], *(swizzles[:1] or [NO_SWIZZLE])) not in GROUP_SCALING:
            raise UnsupportedFeatureError(
                "as on a GPU, a scaled group takes row-wise scales, or swizzled MX or NVFP4 ones"
            )
    return _scaled_group(step, (a, b, scales_a, scales_b), offs, (bias,), out_dtype, use_fast_accum)


HANDLERS: dict[str, Callable[..., Any]] = {
    "_grouped_mm": _grouped_mm,
    "_scaled_grouped_mm": _scaled_grouped_mm,
    "_scaled_grouped_mm_v2": _scaled_grouped_mm_v2,
}
