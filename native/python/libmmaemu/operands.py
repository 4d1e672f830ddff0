"""Makes operands: from values, files and seeds."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _arrays, _native, _warnings
from ._arrays import Array, Codes, DType, Library, format_of, named_format
from ._compiling import untraced
from .errors import InvalidArgumentError
from .scales import BlockScales, default_format


class Quantized(NamedTuple):
    """Ready to be scaled_mm()'s input and scale_a. For mat2 and scale_b, take `T` of [N, K]."""

    codes: Array
    scale: Array | BlockScales

    @property
    def T(self) -> Quantized:
        is_rowwise = not isinstance(self.scale, BlockScales) and len(self.scale.shape) == 2
        rows: Array = self.scale
        return Quantized(self.codes.T, rows.T if is_rowwise else self.scale)


class Stored(Quantized):
    """A checkpoint's tensor."""

    recipe: str
    """That of its scales, by which quantize() makes an input for it."""
    input_scale: float | Array | None
    """The static scale of its layer's input, if it has one: quantize() takes it as `scale`.

    A stack can have an array, with one for each matrix.
    """
    options: dict[str, Any]
    """The arguments of scaled_mm() that the file records, such as the bias of --save-operands."""
    experts: Quantized | None
    """Of a stack [E, N, K]: b and scale_b for grouped_mm() or matmul()."""


_VALUE_TYPES = ("fp64", "fp32", "bf16", "fp16", "int8", "int16", "int32", "int64")


def _value_matrix(library: Library, values: Array) -> Codes:
    if len(values.shape) != 2 or format_of(values.dtype) not in _VALUE_TYPES:
        raise InvalidArgumentError(
            "values must be a matrix of floats of 16 bits or more, or of signed integers, not "
            f"{values.dtype} {list(values.shape)}"
        )
    return library.host_matrix(values, values.shape[1])


def packed(library: Library, codes: Array, format: str) -> Array:
    """torch has FP4 only in pairs."""
    if format != "e2m1" or not isinstance(library, _arrays.Torch):
        return codes
    if codes.shape[1] % 2:
        raise InvalidArgumentError(f"torch packs FP4 in pairs, and K = {codes.shape[1]} is odd")
    return (codes[:, 0::2] | codes[:, 1::2] << 4).view(library.dtype(_arrays.PACKED_FP4))


def _quantized(codes: Array, scale: Array, rows: Array, blocks: Array, recipe: str) -> Quantized:
    scale = None if scale is None else scale.reshape(())
    if blocks is not None:
        # Each matrix of a stack can have a scale of its own.
        return Quantized(codes, BlockScales(blocks, scale if rows is None else rows, recipe=recipe))
    if rows is not None:
        return Quantized(codes, rows.reshape(len(codes), 1))
    return Quantized(codes, _arrays.numpy().numpy.float32(1) if scale is None else scale)


@untraced
def quantize(
    values: Array,
    dtype: DType | str = None,
    *,
    recipe: str = "tensorwise",
    tiles: bool = False,
    scale: float | None = None,
) -> Quantized:
    """Quantises [rows, K] as `mmaemu quantize` does, by default to the recipe's format.

    `tiles` gives block-wise scales for each 128 x 128, as weights have, and `scale` is a static one
    in place of those that would be found. In torch, FP4 comes packed two to a byte, and FP6 as
    uint8, for which scaled_mm() needs `fmt`.
    """
    library = _arrays.library_of("values", values)
    format = default_format(recipe) if dtype is None else named_format(dtype)
    matrix = _value_matrix(library, values)
    codes, *scales, recipe = _native.quantize(
        library.view(matrix),
        format,
        recipe,
        bool(tiles),
        None if scale is None else float(scale),
        library.allocate,
    )
    codes, whole, rows, blocks = (
        None if each is None else library.beside(each, values)
        for each in (packed(library, codes, format), *scales)
    )
    return _quantized(codes, whole, rows, blocks, recipe)


@untraced
def encode(values: Array, dtype: DType | str, *, round: bool = False) -> Array:
    """A matrix in another format, unscaled. A value that it cannot hold is an error.

    With `round`, values go to the nearest even, and saturate. tf32 comes as float32.
    """
    library, format = _arrays.library_of("values", values), named_format(dtype)
    matrix = _value_matrix(library, values)
    codes = _native.encode(library.view(matrix), format, bool(round), library.allocate)
    return library.beside(packed(library, codes, format), values)


def check_seed(seed: int, stream: int = 0) -> None:
    if not (0 <= seed < 2**64 and 0 <= stream < 2**32):
        raise InvalidArgumentError("seed must fit 64 bits and stream 32, without a sign")


def random(
    shape: Sequence[int], dtype: DType | str = "fp32", *, seed: int = 0, stream: int = 0
) -> Array:
    """The command's seeded values, in NumPy. Its A is stream 0, and its B [N, K] stream 1."""
    sizes = [operator.index(size) for size in shape]
    if not sizes or min(sizes) < 0 or max(math.prod(sizes[:-1]), sizes[-1]) >= 2**31:
        raise InvalidArgumentError(f"shape must have rows and columns below 2^31, not {sizes}")
    check_seed(seed, stream)
    rows, allocate = math.prod(sizes[:-1]), _arrays.numpy().allocate
    matrix = _native.random(rows, sizes[-1], named_format(dtype), seed, stream, allocate)
    return matrix.reshape(sizes)


def load(
    location: str | os.PathLike[str],
    dtype: DType | str = None,
    *,
    round: bool = False,
    header: bool | None = None,
    index: bool | None = None,
) -> Array:
    """A file as the command reads it, as a NumPy matrix: leading dimensions become rows.

    With a dtype, values are converted as by encode(), and integers of its width are its codes.
    `header` and `index` say whether a text file's first row and column hold labels.
    """
    format = None if dtype is None else named_format(dtype)
    matrix, notes = _native.load(
        os.fspath(location), format, bool(round), header, index, _arrays.numpy().allocate
    )
    for note in notes:
        _warnings.warn(note, UserWarning)
    return matrix


def _stacked(folded: Quantized, count: int, has_scales_by_matrix: bool) -> Quantized:
    def by_matrix(array: Array) -> Array:
        return array.reshape(count, len(array) // max(count, 1), array.shape[1])

    def line_scales(scale: Array) -> Array:
        if scale is None or scale.ndim == 0:
            return scale
        lines = by_matrix(scale.reshape(-1, 1)).swapaxes(1, 2)
        return lines[:, :, :1] if has_scales_by_matrix else lines

    codes, scale = by_matrix(folded.codes).swapaxes(1, 2), folded.scale
    if not isinstance(scale, BlockScales):
        return Quantized(codes, line_scales(scale))
    return Quantized(
        codes, scale._replace(values=by_matrix(scale.values), scale=line_scales(scale.scale))
    )


def load_quantized(location: str | os.PathLike[str], dtype: DType | str = None) -> Stored:
    """FILE.safetensors:NAME in NumPy, with the scales beside it. A compressed one is expanded.

    The dtype e4m3fnuz converts an e4m3 tensor as vLLM does.
    """
    format = None if dtype is None else named_format(dtype)
    parts, input_scale, options, shape, has_scales_by_matrix = _native.load_quantized(
        os.fspath(location), format, _arrays.numpy().allocate
    )
    stored = Stored(*_quantized(*parts))
    stored.recipe, stored.input_scale, stored.options = parts[-1], input_scale, options
    if has_scales_by_matrix and stored.recipe == "rowwise":
        stored.recipe = "tensorwise"
    stored.experts = _stacked(stored, shape[0], has_scales_by_matrix) if len(shape) == 3 else None
    return stored
