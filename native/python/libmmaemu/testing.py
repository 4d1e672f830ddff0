"""Operands and assertions for tests of kernels."""

from __future__ import annotations

import operator
from typing import Any, Literal, NamedTuple

from . import _arrays, _native
from ._arrays import Array, DType
from .errors import InvalidArgumentError
from .identification import Identification, identify
from .operands import Quantized, check_seed, quantize
from .scales import BlockScales, default_format

_PLACES_SHOWN = 5


class Inputs(NamedTuple):
    """The first four arguments of scaled_mm()."""

    a: Array
    """[M, K], row-major."""
    b: Array
    """[K, N], column-major."""
    scale_a: Array | BlockScales
    scale_b: Array | BlockScales


def inputs(
    M: int,
    N: int,
    K: int,
    dtype: DType | str = None,
    *,
    recipe: str = "tensorwise",
    seed: int = 0,
    device: Any = None,
) -> Inputs:
    """Seeded operands that expose a kernel's bugs, as `mmaemu gemm --revealing` has them.

    They are torch's, on `device`, if dtype is torch's, and otherwise NumPy's. Formats of over 8
    bits have scales of 1.
    """
    m, n, k = (operator.index(size) for size in (M, N, K))
    if not all(0 < size < 2**31 for size in (m, n, k)):
        raise InvalidArgumentError(f"M, N and K must be from 1 to 2^31 - 1, not {M}, {N} and {K}")
    check_seed(seed)
    library = _arrays.library_of_dtype(dtype)
    if device is not None and not isinstance(library, _arrays.Torch):
        raise TypeError(f"a device needs one of torch's dtypes, not {dtype!r}")
    format = default_format(recipe) if dtype is None else _arrays.named_format(dtype)
    has_scales = _arrays.bytes_of(format) == 1
    if recipe != "tensorwise" and not has_scales:
        raise InvalidArgumentError(
            f"the recipe {recipe} is for formats of up to 8 bits, not {format}"
        )

    def operand(rows: int, stream: int) -> Quantized:
        start = "fp32" if has_scales else format
        values = _native.revealing(rows, k, start, recipe, seed, stream, library.allocate)
        values = values if device is None else values.to(device)
        if has_scales:
            tiles = stream == 1 and recipe.startswith("blockwise")
            return quantize(values, format, recipe=recipe, tiles=tiles)
        one = library.empty((), library.dtype("fp32"), values)
        one[...] = 1
        return Quantized(values, one)

    a, b = operand(m, 0), operand(n, 1).T
    return Inputs(a.codes, b.codes, a.scale, b.scale)


def bits(t: Array) -> Array:
    """A view of the elements as integers, which are signed unless they are bytes."""
    library, size = _arrays.library_of("t", t), t.dtype.itemsize
    name = "uint8" if size == 1 else f"int{8 * size}"
    return t.view(getattr(library.torch, name) if isinstance(library, _arrays.Torch) else name)


def assert_bitwise_equal(
    actual: Array, expected: Array, *, nan: Literal["bits", "mask"] = "bits", msg: str = ""
) -> None:
    """Types, shapes and bits must agree. With nan="mask", any NaN equals any other."""
    __tracebackhide__ = True
    if nan not in ("bits", "mask"):
        raise InvalidArgumentError(f'nan must be "bits" or "mask", not {nan!r}')
    numpy = _arrays.numpy().numpy
    x = _arrays.library_of("actual", actual).to_numpy(actual)
    y = _arrays.library_of("expected", expected).to_numpy(expected)
    lead = f"{msg}: " if msg else ""
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        raise AssertionError(
            f"{lead}actual is {x.dtype} {list(x.shape)}, and expected {y.dtype} {list(y.shape)}"
        )
    x_bits, y_bits = (each.reshape(-1).view(f"u{x.itemsize}") for each in (x, y))
    places = numpy.flatnonzero(x_bits != y_bits)
    with numpy.errstate(invalid="ignore"):
        ours, theirs = (each.reshape(-1)[places].astype("float64") for each in (x, y))
    both_nan = numpy.isnan(ours) & numpy.isnan(theirs)
    counted = numpy.flatnonzero(~both_nan) if nan == "mask" else numpy.arange(places.size)
    if counted.size == 0:
        return
    zero_sign = int(((ours == 0) & (theirs == 0)).sum())
    payload = int(both_nan[counted].sum())
    kinds = (
        f"zero_sign={zero_sign}, nan_payload={payload}, value={counted.size - zero_sign - payload}"
    )
    lines = [f"{lead}{counted.size} of {x.size} elements differ ({kinds})"]
    for index in counted[:_PLACES_SHOWN]:
        place = places[index]
        lines.append(
            f"  {[int(each) for each in numpy.unravel_index(place, x.shape)]}: {ours[index]} "
            f"({x_bits[place]:#x}), not {theirs[index]} ({y_bits[place]:#x})"
        )
    raise AssertionError("\n".join(lines))


def assert_identified(
    input: Array,
    mat2: Array,
    out: Array,
    *scales: Any,
    accept: Literal["exact", "plausible"] = "plausible",
    msg: str = "",
    **options: Any,
) -> Identification:
    """Fails, with identify()'s report, unless the verdict is `accept` or better.

    `inconclusive` is no pass.
    """
    __tracebackhide__ = True
    if accept not in ("exact", "plausible"):
        raise InvalidArgumentError(f'accept must be "exact" or "plausible", not {accept!r}')
    result = identify(input, mat2, out, *scales, **options)
    if result.verdict not in ("exact", accept):
        raise AssertionError(f"{msg}\n{result}".lstrip())
    return result
