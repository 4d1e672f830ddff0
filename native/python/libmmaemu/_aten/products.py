"""torch's dense products, each as alpha * a @ b + beta * c."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import _native
from .._arrays import Array, DType, format_of
from .arithmetic import Shape, matrix_view
from .portable import gelu, narrowed
from .step import FLOATS, Leave, Step
from .tensors import floats_of

LEFT_BY_REQUEST = "linear=False keeps the block to FP8 products"


def uses_tensor_cores(step: Step, a: Array, flag: str | None = "tf32_products") -> bool:
    """`flag` is the one that allows TF32. Without the format, a GPU uses its other cores."""
    formats = step.arithmetic.hardware(a).formats
    if a.dtype is torch.float32:
        return flag is not None and step.has(flag) and "tf32" in formats
    return format_of(a.dtype) in formats


def left_to_torch(
    step: Step, a: Array, multiply_adds: int, flag: str | None = "tf32_products"
) -> bool:
    """Notes why, if it is."""
    if a.dtype in FLOATS and step.arithmetic.linear:
        return False
    if a.dtype in FLOATS and uses_tensor_cores(step, a, flag):
        step.miss(multiply_adds, LEFT_BY_REQUEST)
    elif a.is_floating_point() or a.is_complex():
        step.count("torch")
    return True


def _portable(step: Step, a: Array, b: Array, c: Array, alpha: float, beta: float) -> Array:
    def stack(matrix: Array) -> Array:
        host = matrix.to("cpu", torch.float32)
        return host if host.ndim == 3 else host[None]

    out = torch.empty((*a.shape[:-1], b.shape[-1]), dtype=torch.float32, device="cpu")
    left, right, added = stack(a), stack(b), None if c is None else stack(c.expand(out.shape))
    _native.multiply_portably(
        matrix_view(left),
        matrix_view(right),
        None if added is None else matrix_view(added),
        alpha,
        beta,
        floats_of(out),
        step.arithmetic.threads(),
    )
    step.count("portable", a.numel() * b.shape[-1])
    return out.to(a.device)


def multiply(
    step: Step,
    a: Array,
    b: Array,
    c: Array = None,
    alpha: float = 1,
    beta: float = 1,
    *,
    dtype: DType = None,
    raw: bool = False,
    shape: Shape | None = None,
    flag: str = "tf32_products",
) -> Array:
    """For two matrices or stacks that fit each other. `raw` gives fp32, before the last cast."""
    dtype = dtype or a.dtype
    result_type = torch.float32 if raw else dtype
    c = None if beta == 0 else c
    (m, k), n = a.shape[-2:], b.shape[-1]
    if alpha == 0:
        a, b = a[..., :0], b[..., :0, :]
    if not (a.numel() and n and uses_tensor_cores(step, a, flag)):
        return _portable(step, a, b, c, alpha, beta).to(result_type)

    is_fused = alpha == 1 and not raw
    if c is not None:
        is_fused = is_fused and beta == 1 and a.ndim == 2 and c.shape in ((n,), (1, n))
    bias = c if is_fused else None
    if shape is None:
        shape = Shape("product", 1, m, n, k) if a.ndim == 2 else Shape("batch", len(a), m, n, k)
    shape = Shape(*shape[:-1], (format_of(a.dtype), format_of(dtype), bias is not None))
    if a.ndim == 3 and b.stride(0) == 0:
        # A layer's weight, which torch has repeated.
        folded = step.arithmetic.multiply(
            step, shape, a.flatten(0, 1), b[0], None, dtype, not is_fused
        )
        out = folded.view(len(a), m, n)
    else:
        out = step.arithmetic.multiply(step, shape, a, b, bias, dtype, not is_fused)
    return out if is_fused else scaled_and_added(out, alpha, c, beta).to(result_type)


def scaled_and_added(sums: Array, alpha: float, c: Array, beta: float) -> Array:
    """In fp32, and in place if the sums are on the host. c may be None."""
    out = sums.cpu()
    added = out[:0]
    if c is not None and beta != 0:
        added = c.to("cpu", torch.float32).expand(out.shape).contiguous()
    _native.scale_and_add(floats_of(out), alpha, floats_of(added), beta)
    return out.to(sums.device)


def _is_valid(a: Array, b: Array, c: Array, dimensions: int, dtype: DType) -> bool:
    """Otherwise torch says what is wrong."""
    if a.ndim != dimensions or b.ndim != dimensions or a.dtype is not b.dtype:
        return False
    if a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2] or a.device != b.device:
        return False
    if c is None:
        return dtype in (None, a.dtype, torch.float32)
    sizes = zip(reversed(c.shape), (b.shape[-1], *reversed(a.shape[:-1])), strict=False)
    fits = c.ndim <= dimensions and all(own in (1, size) for own, size in sizes)
    fits = fits and c.device == a.device
    return fits and c.dtype in (a.dtype, dtype) and _is_valid(a, b, None, dimensions, dtype)


def _is_taken(step: Step, a: Array, b: Array, c: Array, dimensions: int, dtype: DType) -> bool:
    is_valid = _is_valid(a, b, c, dimensions, dtype)
    return is_valid and not left_to_torch(step, a, a.numel() * b.shape[-1])


def _adding(dimensions: int) -> Callable[..., Any]:
    def handler(
        step: Step,
        c: Array,
        a: Array,
        b: Array,
        out_dtype: DType = None,
        *,
        beta: float = 1,
        alpha: float = 1,
    ) -> Array:
        if not _is_taken(step, a, b, c, dimensions, out_dtype):
            return Leave.TO_TORCH
        return multiply(step, a, b, c, alpha, beta, dtype=out_dtype)

    return handler


_addmm, _baddbmm = _adding(2), _adding(3)


def _addmm_activation(
    step: Step,
    c: Array,
    a: Array,
    b: Array,
    *,
    beta: float = 1,
    alpha: float = 1,
    use_gelu: bool = False,
) -> Array:
    """cuBLASLt applies it before the cast. Its GELU has the form with tanh."""
    if not _is_taken(step, a, b, c, 2, None):
        return Leave.TO_TORCH
    sums = multiply(step, a, b, c, alpha, beta, raw=True)
    if not use_gelu:
        return sums.relu().to(a.dtype)
    step.count("stand-in")
    return narrowed(gelu(sums, "tanh"), a.dtype)


def _addmv(step: Step, c: Array, matrix: Array, vector: Array, **factors: float) -> Array:
    if vector.ndim != 1 or c.ndim > 1:
        return Leave.TO_TORCH
    out = _addmm(step, c, vector[None], matrix.t(), **factors) if matrix.ndim == 2 else None
    return out[0] if isinstance(out, torch.Tensor) else Leave.TO_TORCH


def _dot(step: Step, first: Array, second: Array) -> Array:
    if first.ndim != 1 or second.ndim != 1:
        return Leave.TO_TORCH
    out = _addmm(step, None, first[None], second[:, None])
    return out if out is Leave.TO_TORCH else out.reshape(())


def _addbmm(
    step: Step, c: Array, a: Array, b: Array, *, beta: float = 1, alpha: float = 1
) -> Array:
    """torch adds the products one after another, in the output's type."""
    if c.ndim > 2 or not _is_taken(step, a, b, c, 3, None):
        return Leave.TO_TORCH
    for index in range(len(a)):
        c = multiply(step, a[index], b[index], c, alpha, 1 if index else beta)
    return c if len(a) else Leave.TO_TORCH


def _of_packed_weights(step: Step, a: Array, *others: Any, **keywords: Any) -> Array:
    out = step.own(a, *others, **keywords)
    step.miss(out.numel() * a.shape[-1], "kernels for integer weights are not modelled")
    return out


HANDLERS: dict[str, Callable[..., Any]] = {
    "mm": lambda step, *operands: _addmm(step, None, *operands),
    "bmm": lambda step, *operands: _baddbmm(step, None, *operands),
    "addmm": _addmm,
    "baddbmm": _baddbmm,
    "addbmm": _addbmm,
    "_addmm_activation": _addmm_activation,
    "addmv": _addmv,
    "dot": _dot,
    "vdot": _dot,
    "_weight_int8pack_mm": _of_packed_weights,
    "_weight_int4pack_mm": _of_packed_weights,
    "_weight_int4pack_mm_for_cpu": _of_packed_weights,
    "_dyn_quant_matmul_4bit": _of_packed_weights,
}
