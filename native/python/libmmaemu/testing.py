"""Assertions for tests of kernels."""

from __future__ import annotations

from typing import Any, Literal

from . import _arrays
from ._arrays import Array
from .errors import InvalidArgumentError
from .identification import Identification, identify

_PLACES_SHOWN = 5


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
    """Fails, with identify()'s report, unless the verdict is `accept` or better."""
    __tracebackhide__ = True
    if accept not in ("exact", "plausible"):
        raise InvalidArgumentError(f'accept must be "exact" or "plausible", not {accept!r}')
    result = identify(input, mat2, out, *scales, **options)
    if result.verdict not in ("exact", accept):
        raise AssertionError(f"{msg}\n{result}".lstrip())
    return result
