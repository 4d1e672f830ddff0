"""Reads the forms in which torch gives scales."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _arrays, _native
from ._arrays import Array, Codes, Library, format_of, size_of
from .errors import InvalidArgumentError


class BlockScales(NamedTuple):
    """Scales for each block of K, with nothing left to guess from their shape."""

    values: Array
    """[M or N, blocks], whichever operand they are for. Block-wise rows may each serve 128."""
    scale: Array = None
    """One more, for the whole tensor, as NVFP4 has."""
    swizzled: bool = False
    """The values are in cuBLAS's padded 32 x 4 x 4 layout."""
    recipe: str | None = None


_RECIPES = {recipe["name"]: recipe for recipe in _native.recipes()}


def default_format(recipe: str) -> str:
    return str(_RECIPES.get(recipe, _RECIPES["tensorwise"])["element_format"])


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _unswizzled(library: Library, values: Array, lines: int, blocks: int) -> Codes:
    rows, columns = _round_up(lines, 128), _round_up(blocks, 4)
    if size_of(values) != rows * columns or values.dtype.itemsize != 1:
        raise InvalidArgumentError(
            f"swizzled scales for [{lines}, {blocks}] blocks are {rows} x {columns} bytes, "
            f"not {values.dtype} {list(values.shape)}"
        )
    tiles = values.view(library.dtype("bytes")).reshape(rows // 128, columns // 4, 32, 4, 4)
    plain = tiles.swapaxes(1, 3).reshape(rows, columns)[:lines, :blocks]
    return Codes(plain, format_of(values.dtype))


def _blocks_in(values: Array, k: int) -> int:
    return -(-k // (16 if format_of(values.dtype) == "e4m3" else 32))


def _as_blocks(library: Library, name: str, scale: Array, lines: int, k: int) -> BlockScales:
    """A bare tensor, as torch._scaled_mm takes it."""
    shape = tuple(scale.shape)
    if scale.dtype.itemsize > 1:
        # Block-wise scales lie as their operand does.
        turns = name == "scale_b" and len(shape) == 2 and shape[0] == -(-k // 128)
        return BlockScales(scale.T if turns else scale)
    blocks = _blocks_in(scale, k)
    may_be_swizzled = size_of(scale) == _round_up(lines, 128) * _round_up(blocks, 4)
    if may_be_swizzled and shape == (lines, blocks) and isinstance(library, _arrays.Torch):
        raise InvalidArgumentError(
            f"{name} is {list(shape)}, which both plain and swizzled scales can be. Flatten "
            "swizzled ones, or give BlockScales(values, swizzled=...)"
        )
    if len(shape) != 2 and not may_be_swizzled:
        raise InvalidArgumentError(
            f"{name} is {list(shape)}. Plain block scales are [{lines}, {blocks}]; flat ones are "
            f"swizzled, and padded to {_round_up(lines, 128)} x {_round_up(blocks, 4)}"
        )
    return BlockScales(scale, swizzled=may_be_swizzled and shape != (lines, blocks))


def read_scales(
    library: Library,
    scales: tuple[Any, Any],
    shape: tuple[int, int, int],
    recipe: str | None,
) -> tuple[dict[str, Array], dict[str, Codes], str | None]:
    """Returns the single scales and the matrices, under their options' names, and the recipe."""
    m, n, k = shape
    wants_blocks = recipe is not None and _RECIPES.get(recipe.replace("_", "-"), {}).get("block")
    wants_blocks = wants_blocks or any(isinstance(scale, BlockScales) for scale in scales)
    singles, matrices = {}, {}
    for scale, side, lines, of_lines in zip(
        scales, "ab", (m, n), ("row_scales", "column_scales"), strict=True
    ):
        name = f"scale_{side}"
        if not isinstance(scale, BlockScales):
            size = size_of(scale)
            vector_shapes = ((lines,), (lines, 1) if side == "a" else (1, lines))
            has_blocks = wants_blocks or scale.dtype.itemsize == 1
            if size == 1 and not has_blocks:
                singles[name] = scale
                continue
            if not has_blocks and (scale.shape in vector_shapes or len(scale.shape) < 2):
                matrices[of_lines] = floats(library, name, scale.reshape(size, 1))
                continue
            scale = _as_blocks(library, name, scale, lines, k)
        recipe = recipe or scale.recipe
        if scale.scale is not None:
            singles[name] = scale.scale
        matrices[f"block_scales_{side}"] = (
            _unswizzled(library, scale.values, lines, _blocks_in(scale.values, k))
            if scale.swizzled
            else floats(library, name, scale.values)
        )
    return singles, matrices, recipe


def floats(library: Library, name: str, matrix: Array) -> Codes:
    format = format_of(matrix.dtype)
    if len(matrix.shape) != 2 or format not in (*_arrays.OUTPUT_FORMATS, "ue8m0"):
        raise InvalidArgumentError(
            f"{name} is {matrix.dtype} {list(matrix.shape)}; it must have two dimensions, or one "
            "if it is a vector, and floats of up to 32 bits"
        )
    return Codes(library.readable(matrix), format)
