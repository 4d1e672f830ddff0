"""From raw accumulators to outputs."""

from __future__ import annotations

from .. import _arrays, _running
from .._arrays import Array, DType
from .._options import Options, habits_of
from .._scaled_call import ScaledCall
from ..scales import Scale


def _finish(
    acc32: Array, scales: tuple[Scale, Scale, Scale], out_dtype: DType, gpu: str | None, zero: float
) -> Array:
    """A product with K = 0 that starts from the accumulators. NVIDIA's has `zero` as its bias."""
    library = _arrays.library_of("acc32", acc32)
    if _arrays.format_of(acc32.dtype) != "fp32":
        raise TypeError(f"acc32 must be float32, not {acc32.dtype}")
    start = library.host_matrix(acc32, 1).array.T
    a, b = (library.empty(shape, library.dtype("bf16")) for shape in ((1, 0), (0, start.shape[1])))
    bias = library.empty(start.shape, library.dtype("fp32"))
    options = Options(preset="hopper", c=start, backend="cpu")
    if gpu is not None and habits_of({"gpu": gpu}).is_amd:
        options, zero = Options(gpu=gpu, c=start, backend="cpu"), -0.0
    bias[...] = zero
    scale_a, scale_b, scale_result = scales
    call = ScaledCall(a, b, scale_a, scale_b, bias, scale_result, out_dtype, False, None, options)
    return library.beside(_running.run(call, call.dtype, warns=False).reshape(acc32.shape), acc32)


def apply(
    acc32: Array,
    scale_a: Scale,
    scale_b: Scale,
    *,
    out_dtype: DType,
    scale_result: Scale = None,
    gpu: str | None = None,
) -> Array:
    """Scales and casts float32 accumulators of any shape, as scaled_mm() ends.

    All of NVIDIA's GPUs end alike, so only one of AMD's need be named.
    """
    return _finish(acc32, (scale_a, scale_b, scale_result), out_dtype, gpu, 0.0)


def to_out_dtype(
    y: Array, out_dtype: DType, scale_result: Scale = None, *, gpu: str | None = None
) -> Array:
    """The cast alone."""
    return _finish(y, (None, None, scale_result), out_dtype, gpu, -0.0)


def __getattr__(name: str) -> tuple[DType, ...]:
    """OUT_DTYPES holds torch's types, so it is made on demand."""
    if name != "OUT_DTYPES":
        raise AttributeError(name)
    own = (each for each in _arrays.OUTPUT_FORMATS if each not in _arrays.FNUZ_FORMATS)
    return tuple(map(_arrays.torch().dtype, own))
