"""Convolutions, as one chain over each unfolded patch. cuDNN's own order is not known."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._arrays import Array
from . import products
from .arithmetic import Shape
from .step import Leave, Step

_FLAG = "tf32_convolutions"
_MOST_UNFOLDED = 1 << 24
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _padded(x: Array, sides: Sequence[tuple[int, int]]) -> Array:
    return torch.constant_pad_nd(x, [each for pair in reversed(sides) for each in pair])


def _spread(x: Array, stride: Sequence[int]) -> Array:
    """With zeros between its elements."""
    sizes = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], stride, strict=True)]
    spread = x.new_zeros(*x.shape[:2], *sizes)
    spread[(..., *(slice(None, None, step) for step in stride))] = x
    return spread


def _patches(
    x: Array, spans: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    """A view of [batch, *positions, channels, *kernel]."""
    for axis, (span, step, gap) in enumerate(zip(spans, stride, dilation, strict=True)):
        x = x.unfold(2 + axis, span, step)[..., ::gap]
    return x.movedim(1, 1 + len(spans))


def _convolve(step: Step, patches: Array, weights: Array) -> Array:
    """`weights` is [groups, K, N]. Returns [batch, *positions, channels]."""
    groups, k, n = weights.shape
    leading = patches.shape[: patches.ndim // 2]
    shape = Shape("convolution", groups, math.prod(leading), n, k)
    parts = []
    for samples in patches.split(max(1, _MOST_UNFOLDED // patches[0].numel())):
        rows = samples.reshape(-1, groups, k).transpose(0, 1)
        operands = (rows, weights) if groups > 1 else (rows[0], weights[0])
        out = products.multiply(step, *operands, shape=shape, flag=_FLAG)
        parts.append(out.view(groups, -1, n).transpose(0, 1))
    return torch.cat(parts).reshape(*leading, groups * n)


def _convolution(step: Step, x: Array, weight: Array, bias: Array, *settings: Any) -> Array:
    """What torch's own kernel would refuse is left to it."""
    *lists, is_transposed, extra, groups = settings
    axes = weight.ndim - 2
    stride, padding, dilation, extra = (
        each * axes if len(each) == 1 else each for each in (*lists, extra)
    )
    try:
        sizes = torch.convolution(
            *(each if each is None else each.to("meta") for each in (x, weight, bias)), *settings
        ).shape
    except (RuntimeError, ValueError, IndexError):
        return Leave.TO_TORCH
    are_alike = all(
        each is None or (each.dtype, each.device) == (x.dtype, x.device) for each in (weight, bias)
    )
    channels = len(weight) if is_transposed else weight.shape[1] * groups
    if not (are_alike and x.numel() and math.prod(sizes) and x.shape[1] == channels):
        return Leave.TO_TORCH
    work = (x.numel() if is_transposed else math.prod(sizes)) * weight[0].numel()
    if products.left_to_torch(step, x, work, _FLAG):
        return Leave.TO_TORCH

    layout = _CHANNELS_LAST.get(x.ndim, torch.contiguous_format)
    if not any(
        each.is_contiguous(memory_format=layout) > each.is_contiguous() for each in (x, weight)
    ):
        layout = torch.contiguous_format
    spans = [gap * (size - 1) + 1 for gap, size in zip(dilation, weight.shape[2:], strict=True)]
    sides = [(each, each) for each in padding]
    weight = weight.unflatten(0, (groups, -1))
    if is_transposed:
        x, stride = _spread(x, stride), [1] * axes
        weight = weight.transpose(1, 2).flip(*range(3, weight.ndim))
        edges = [span - 1 - each for span, each in zip(spans, padding, strict=True)]
        sides = [(edge, edge + more) for edge, more in zip(edges, extra, strict=True)]
    out = _convolve(
        step, _patches(_padded(x, sides), spans, stride, dilation), weight.flatten(2).mT
    )
    step.multiply_adds = work
    # On a GPU, torch adds it to cuDNN's rounded output.
    out = out if bias is None else out + bias
    return out.movedim(-1, 1).clone(memory_format=layout)


def _convolution_backward(
    step: Step, gradient: Array, x: Array, weight: Array, *settings: Any
) -> Leave:
    is_transposed, wanted = settings[4], settings[7]
    work = (
        (x if is_transposed else gradient).numel() * math.prod(weight.shape[1:]) * sum(wanted[:2])
    )
    if products.left_to_torch(step, x, work, _FLAG):
        return Leave.TO_TORCH
    if products.uses_tensor_cores(step, x, _FLAG):
        step.miss(work, "the gradient of a convolution is portable")
    else:
        step.count("portable", work)
    return Leave.PORTABLE


HANDLERS: dict[str, Callable[..., Any]] = {
    "convolution": _convolution,
    "_convolution": lambda step, *arguments: _convolution(step, *arguments[:9]),
    "convolution_backward": _convolution_backward,
}
