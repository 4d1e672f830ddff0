"""The operations between the products whose order on a GPU is modelled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _native
from .._arrays import Array, DType
from ..coverage import Evidence
from .portable import gelu, narrowed
from .step import FLOATS, Leave, Step
from .tensors import floats_of, is_number


def _is_real(value: object) -> bool:
    return is_number(value) and not isinstance(value, complex)


def _like(x: Array, values: Array, dtype: DType) -> Array:
    return values if x.is_cpu and dtype is torch.float32 else values.to(x.device, dtype)


def _pointwise(function: str, evidence: Evidence, step: Step, x: Array, number: float = 0) -> Array:
    if x.dtype not in FLOATS:
        return Leave.PORTABLE
    values = x.clone() if x.dtype is torch.float32 else x.float()
    values = values.cpu()
    _native.pointwise(function, floats_of(values), number)
    step.count(evidence)
    return _like(x, values, x.dtype)


def _add(sign: int, step: Step, x: Any, y: Any, *, alpha: float = 1) -> Array:
    """On a CPU, torch would round a number to the tensor's 16 bits first."""
    if alpha != 1:
        return Leave.PORTABLE
    if _is_real(y) and getattr(x, "dtype", None) in FLOATS[1:]:
        return _pointwise("plus", "source", step, x, sign * float(y))
    if _is_real(x) and getattr(y, "dtype", None) in FLOATS[1:]:
        return _pointwise("plus", "source", step, y if sign > 0 else -y, x)
    return Leave.TO_TORCH


def _div(step: Step, x: Any, y: Any, *, rounding_mode: str | None = None) -> Array:
    if rounding_mode is not None or not _is_real(y) or not isinstance(x, torch.Tensor):
        return Leave.TO_TORCH
    if not x.is_floating_point() and not x.is_complex():
        x = x.to(torch.get_default_dtype())
    return _pointwise("over", "source", step, x, y) if x.dtype in FLOATS else Leave.TO_TORCH


def _reduce(
    is_mean: bool,
    step: Step,
    x: Array,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: DType = None,
) -> Array:
    axes = list(dim or range(x.ndim))
    if x.dtype not in FLOATS or dtype not in (None, x.dtype, torch.float32) or not x.numel():
        return Leave.PORTABLE
    if not x.ndim or axes not in ([-1], [x.ndim - 1]) or x.stride(-1) != 1:
        return Leave.PORTABLE
    columns = x.shape[-1]
    if x.is_contiguous():
        row_step = columns
    elif all(stride and stride % 8 == 0 for stride in x.stride()[:-1]):
        row_step = 0
    else:
        return Leave.PORTABLE
    values = x.float().cpu().contiguous()
    sums = values.new_empty((*x.shape[:-1], 1) if keepdim else x.shape[:-1])
    layout = columns, x.itemsize, x.storage_offset(), row_step
    if not _native.sum_rows(floats_of(values), layout, is_mean, floats_of(sums)):
        return Leave.PORTABLE
    step.count("source")
    return _like(x, sums, dtype or x.dtype)


def _softmax(step: Step, x: Array, dim: int, half_to_float: bool) -> Array:
    if x.dtype not in FLOATS or not x.ndim or not x.numel() or dim not in (-1, x.ndim - 1):
        return Leave.PORTABLE
    values = x.to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
    if not _native.softmax_rows(floats_of(values), x.shape[-1]):
        return Leave.PORTABLE
    step.count("source")
    return _like(x, values, torch.float32 if half_to_float else x.dtype)


def _pow(step: Step, x: Any, exponent: Any) -> Leave:
    """A square is one multiplication."""
    return Leave.TO_TORCH if _is_real(exponent) and exponent == 2 else Leave.PORTABLE


def _gelu(step: Step, x: Array, *, approximate: str = "none") -> Array:
    if x.dtype not in FLOATS or approximate not in ("none", "tanh"):
        return Leave.PORTABLE
    step.count("portable")
    return narrowed(gelu(x, approximate), x.dtype)


def _rms_norm(
    step: Step, x: Array, shape: Sequence[int], weight: Array = None, eps: float | None = None
) -> Array:
    """A GPU has one kernel for it, so the models of its parts do not hold."""
    if x.dtype not in FLOATS:
        step.count("torch")
        return Leave.TO_TORCH
    step.count("portable")
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    return narrowed(
        step.own(x.double(), shape, None if weight is None else weight.double(), eps), x.dtype
    )


def _topk(step: Step, x: Array, k: int, dim: int = -1, largest: bool = True, *_: bool) -> Any:
    """Of equal values, a GPU takes the first. A CPU's choice is that of its C++ library."""
    if not x.is_floating_point() or not -x.ndim <= dim < x.ndim or not 0 <= k <= x.shape[dim]:
        return Leave.TO_TORCH
    step.count("inferred")
    ranked = x.sort(stable=True, dim=dim, descending=largest)
    return tuple(
        each.narrow(dim, 0, k).clone(memory_format=torch.contiguous_format) for each in ranked
    )


def _index_put(step: Step, x: Array, indices: Any, values: Array, *flags: bool) -> Leave:
    return Leave.PORTABLE if flags and flags[0] else Leave.TO_TORCH


def _ill_defined(step: Step, *arguments: Any, **keywords: Any) -> Leave:
    """In fp64 it would be another function, or there is none."""
    step.count("torch")
    return Leave.TO_TORCH


HANDLERS: dict[str, Callable[..., Any]] = {
    "exp": functools.partial(_pointwise, "exp", "executed"),
    "rsqrt": functools.partial(_pointwise, "rsqrt", "reported"),
    "silu": functools.partial(_pointwise, "silu", "inferred"),
    "add": functools.partial(_add, 1),
    "sub": functools.partial(_add, -1),
    "div": _div,
    "pow": _pow,
    "gelu": _gelu,
    "rms_norm": _rms_norm,
    "topk": _topk,
    "sum": functools.partial(_reduce, False),
    "mean": functools.partial(_reduce, True),
    "_softmax": _softmax,
    "_index_put_impl": _index_put,
    "linalg_lstsq": _ill_defined,
    "mkldnn_rnn_layer": _ill_defined,
    "mkldnn_rnn_layer_backward": _ill_defined,
}
