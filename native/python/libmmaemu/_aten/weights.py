"""The weight of a converted layer, and how it is made from a model's values."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from .._arrays import Array
from ..operands import Quantized, quantize
from ..scales import default_format
from .tensors import bits_of, codes_per_element

ALIGNMENT = 16


class Weight(NamedTuple):
    operand: Quantized
    """As mat2."""
    rows: int
    """N, without padding."""
    recipe: str
    input_format: str | None
    """None for the recipe's own."""
    input_scale: float | None = None
    values: Array = None
    """[N, K], from which the codes were made."""

    @property
    def depth(self) -> int:
        codes = self.operand.codes
        return len(codes) * codes_per_element(codes)


def padded(matrix: Array, rows: bool) -> Array:
    """With zeros, up to the sizes that cuBLASLt takes."""
    down, across = (-size % ALIGNMENT for size in matrix.shape)
    padding = (0, across, 0, down if rows else 0)
    return torch.nn.functional.pad(matrix, padding) if any(padding) else matrix


def _fingerprint(weight: Array) -> list[Array]:
    """torch's version counter misses a change through `data`.

    The sums have 64 bits: narrower ones wrap where many elements change alike.
    """
    bits = bits_of(weight if weight.stride(1) == 1 else weight.T).contiguous()
    is_in_words = (
        bits.shape[1] * bits.itemsize % 8 == 0 == bits.storage_offset() * bits.itemsize % 8
    )
    words = bits.view(torch.int64) if is_in_words else bits.long()
    return [words[:1].clone(), words.sum(0), words.sum(1)]


class Quantizer:
    """Quantises a module's matrices, and again only when one has changed."""

    def __init__(self, recipe: str, format: str | None) -> None:
        """With no format, it takes the recipe's, which may be the GPU's own FP8."""
        self._recipe, self._format = recipe, format
        self._known: dict[object, tuple[object, list[Array], Quantized]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """torch cannot unpickle FP8 tensors."""
        return vars(self) | {"_known": {}}

    def __call__(self, key: object, values: Array, fp8: str) -> list[Weight]:
        """`values` is [N, K], and `fp8` is the GPU's."""
        format = self._format or default_format(self._recipe, fp8)
        version = None if values.is_inference() else values._version
        kind, sums = (values.dtype, values.device, version, format), _fingerprint(values)
        known = self._known.get(key)
        if not known or known[0] != kind or not all(map(torch.equal, sums, known[1])):
            tiles = self._recipe.startswith("blockwise")
            codes = quantize(padded(values, rows=True), format, recipe=self._recipe, tiles=tiles)
            known = self._known[key] = kind, sums, codes.T
        return [Weight(known[2], len(values), self._recipe, format, values=values)]
