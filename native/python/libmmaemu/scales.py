"""The forms in which a product takes scales. The library tells from their shapes what they are."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from . import _native
from ._arrays import Array


class BlockScales(NamedTuple):
    """Scales for each block of K, with nothing left to guess from their shape."""

    values: Array
    """[M or N, blocks], whichever operand they are for. Block-wise rows may each serve 128."""
    scale: Array | float | None = None
    """One more, for the whole tensor, as NVFP4 has."""
    swizzled: bool = False
    """The values are in cuBLAS's padded 32 x 4 x 4 layout."""
    recipe: str | None = None


Scale: TypeAlias = "Array | BlockScales | float | None"
"""As torch._scaled_mm takes it, or a number. None is 1."""

_RECIPES = {recipe["name"]: recipe for recipe in _native.recipes()}


def default_format(recipe: str, fp8: str = "e4m3") -> str:
    """`fp8` is the GPU's."""
    own = str(_RECIPES.get(recipe, _RECIPES["tensorwise"])["element_format"])
    return fp8 if own == "e4m3" else own
