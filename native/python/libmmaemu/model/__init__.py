"""The parts of a product: one chain of instructions, and the epilogue; and special functions."""

from __future__ import annotations

from .. import _arrays, _native, _warnings
from .._arrays import Array, Codes, DType, Library, format_of
from ..errors import InvalidArgumentError
from ..platforms import Preset, Profile, get_preset, list_presets, target_options
from . import epilogue

__all__ = ["Preset", "dot", "epilogue", "get_preset", "list_presets", "special"]


def _rows(library: Library, array: Array, columns: int, format: str | None) -> Codes:
    matrix = library.host_matrix(array, columns)
    return matrix if matrix.format == "fp64" else library.codes(matrix.array, format, 1)


def dot(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    preset: str | Preset | None = None,
    fmt: DType | str | tuple[DType | str, DType | str] = None,
    profile: str | Profile | None = None,
    gpu: str | None = None,
    tf32_rounding: str = "cut",
    accumulator: str | None = None,
) -> Array:
    """One chain for each row of a and b [..., K], from c [...]. The default preset is ada.

    float64 holds values of `fmt`. The result is float32, or float16 if c or `accumulator` is.
    """
    library = _arrays.library_of("a", a)
    _arrays.check_owned(library, b=b, **({} if c is None else {"c": c}))
    shape = tuple(a.shape[:-1])
    if not a.shape or a.shape != b.shape or (c is not None and tuple(c.shape) != shape):
        raise InvalidArgumentError(
            f"a and b must both be [..., K], and c [...], not {list(a.shape)} and {list(b.shape)}"
            + ("" if c is None else f", and {list(c.shape)}")
        )
    options = target_options(profile, preset, gpu) or {"preset": "ada"}
    options["tf32_rounding"] = tf32_rounding
    if accumulator is not None:
        options["accumulator"] = accumulator
    arrays = {}
    for name, array, format in zip("ab", (a, b), _arrays.stated_formats(fmt), strict=True):
        own = format_of(array.dtype)
        if format is None and (own not in _arrays.DTYPE_NAMES or own in ("fp64", "fp32", "bytes")):
            raise TypeError(f"a tensor core takes no {array.dtype}; fmt can name what it holds")
        arrays[name] = _rows(library, array, a.shape[-1], format)
        options[f"{name}_format"] = format or arrays[name].format
    if c is not None and format_of(c.dtype) not in ("fp64", "fp32", "fp16"):
        raise TypeError(
            f"c must be float32, float16, or float64 with values of fp32, not {c.dtype}"
        )
    if c is not None:
        arrays["c"] = _rows(library, c, 1, None)
    views: _native.Arrays = {name: library.view(each) for name, each in arrays.items()}
    rows, found = _native.dot(views, options, library.allocate)
    _warnings.show(found)
    return library.beside(rows.reshape(shape), a)


def special(function: str, x: Array) -> Array:
    """A GPU's ex2, lg2, rcp or rsq, or CUDA's exp2f, expf or logf, of each float32 of x."""
    library = _arrays.library_of("x", x)
    if format_of(x.dtype) != "fp32":
        raise TypeError(f"x must be float32, not {x.dtype}")
    y = library.empty(x.shape, x.dtype)
    y[...] = library.on_host(x)
    _native.special(function, library.address(y), _arrays.size_of(y))
    return library.beside(y, x)
