"""From raw accumulators to outputs."""

from __future__ import annotations

from .. import _arrays
from .._arrays import Array, DType
from .._call import Options, ScaledCall


def apply(
    acc32: Array, scale_a: Array, scale_b: Array, *, out_dtype: DType, scale_result: Array = None
) -> Array:
    """Scales and casts float32 accumulators of any shape, as scaled_mm() ends."""
    library = _arrays.library_of("acc32", acc32)
    if _arrays.format_of(acc32.dtype) != "fp32":
        raise TypeError(f"acc32 must be float32, not {acc32.dtype}")
    # A product with K = 0 that starts from them.
    start = library.host_matrix(acc32, 1).array.T
    a, b = (library.empty(shape, library.dtype("e4m3")) for shape in ((1, 0), (0, start.shape[1])))
    options = Options(preset="hopper", c=start, backend="cpu")
    call = ScaledCall(a, b, scale_a, scale_b, None, scale_result, out_dtype, False, None, options)
    return library.beside(call.run(out_dtype, warns=False).reshape(acc32.shape), acc32)
