"""The weights of converted layers: quantised from a model's values, or as a checkpoint has them."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import safetensors
import safetensors.torch
import torch

from .. import _arrays
from .._arrays import Array, format_of
from ..errors import InvalidArgumentError, UnsupportedFeatureError
from ..operands import Quantized, load_quantized, packed, quantize
from ..scales import BlockScales
from .tensors import bits_of

ALIGNMENT = 16
_LAYER_WEIGHTS = ("weight", "weight_packed", "_weight_qdata")
_CODE_TYPES = re.compile(r"F[468].*|[UI](8|32)")
_FUSED = {"gate_up_proj": ("gate_proj", "up_proj")}
"""Transformers joins these when it loads a checkpoint's experts."""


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
        return len(codes) * (2 if format_of(codes.dtype) == _arrays.PACKED_FP4 else 1)


def padded(matrix: Array, rows: bool) -> Array:
    """With zeros, up to the sizes that cuBLASLt takes."""
    down, across = (-size % ALIGNMENT for size in matrix.shape)
    padding = (0, across, 0, down if rows else 0)
    return torch.nn.functional.pad(matrix, padding) if any(padding) else matrix


def _fingerprint(weight: Array) -> list[Array]:
    """torch's version counter misses a change through `data`.

    The sums wrap, and so can miss a like change to every element, which the first row shows.
    """
    bits = bits_of(weight)
    return [bits[:1].clone(), *(bits.sum(axis, dtype=bits.dtype) for axis in (0, 1))]


class Quantizer:
    """Quantises a module's matrices, and again only when one has changed."""

    def __init__(self, recipe: str, format: str) -> None:
        self._recipe, self._format = recipe, format
        self._known: dict[object, tuple[object, list[Array], Quantized]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """torch cannot unpickle FP8 tensors."""
        return vars(self) | {"_known": {}}

    def __call__(self, key: object, values: Array) -> list[Weight]:
        """`values` is [N, K]."""
        version = None if values.is_inference() else values._version
        kind, sums = (values.dtype, values.device, version), _fingerprint(values)
        known = self._known.get(key)
        if not known or known[0] != kind or not all(map(torch.equal, sums, known[1])):
            tiles = self._recipe.startswith("blockwise")
            codes = quantize(
                padded(values, rows=True), self._format, recipe=self._recipe, tiles=tiles
            )
            known = self._known[key] = kind, sums, codes.T
        return [Weight(known[2], len(values), self._recipe, self._format, values=values)]


def _to_torch(value: Any) -> Any:
    if isinstance(value, BlockScales):
        return BlockScales(*map(_to_torch, value))
    if not isinstance(value, (numpy.ndarray, numpy.generic)):
        return value
    format = format_of(value.dtype)
    raw = torch.from_numpy(numpy.ascontiguousarray(value).reshape(-1).view(numpy.uint8))
    return packed(
        _arrays.torch(), raw.view(_arrays.torch().dtype(format)).reshape(value.shape), format
    )


def _load(location: str) -> Weight:
    stored = load_quantized(location)
    format = format_of(stored.codes.dtype)
    operand = Quantized(*map(_to_torch, stored)).T
    input_format = format if format == "e5m2" else None
    return Weight(operand, len(stored.codes), stored.recipe, input_format, stored.input_scale)


class StoredWeights:
    """Stands in for a Quantizer. Each matrix is some parts, whose outputs lie side by side."""

    def __init__(self, matrices: dict[object, list[Weight]]) -> None:
        self._matrices = matrices

    def __call__(self, key: object, values: Array) -> list[Weight]:
        return self._matrices[key]

    def check_fits(self, name: str, shape: tuple[int, ...], key: object = None) -> None:
        """`shape` is the module's own, in either order."""
        parts = self._matrices[key]
        own = [sum(each.rows for each in parts), parts[0].depth]
        if sorted(own) != sorted(shape):
            raise InvalidArgumentError(
                f"{name} is {own} in the checkpoint, and {list(shape)} in the model"
            )


def own_codes(layer: Any) -> StoredWeights | None:
    """If the layer itself holds codes and scales. They are read as a file of them would be."""
    state = {f"layer.{key}": each.cpu().contiguous() for key, each in layer.state_dict().items()}
    for key in _LAYER_WEIGHTS:
        weight = state.get(f"layer.{key}")
        if weight is not None and weight.itemsize == 1 and any("scale" in each for each in state):
            with tempfile.TemporaryDirectory() as folder:
                safetensors.torch.save_file(state, f"{folder}/layer.safetensors")
                return StoredWeights({None: [_load(f"{folder}/layer.safetensors:layer.{key}")]})
    return None


class Checkpoint:
    """A safetensors file, or a folder of them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        files = sorted(self._path.glob("*.safetensors")) if self._path.is_dir() else [self._path]
        if not files:
            raise InvalidArgumentError(f"{self._path} has no safetensors file")
        self._files: dict[str, Path] = {}
        self._others: dict[Path, list[str]] = {file: [] for file in files}
        for file in files:
            try:
                with safetensors.safe_open(file, "pt") as tensors:
                    for name in tensors.keys():  # noqa: SIM118
                        part = tensors.get_slice(name)
                        is_scale = re.search("scale|zero", name.rpartition(".")[2])
                        if (
                            _CODE_TYPES.fullmatch(part.get_dtype())
                            and len(part.get_shape()) > 1
                            and not is_scale
                        ):
                            self._files[name] = file
                        else:
                            self._others[file].append(name)
            except (OSError, safetensors.SafetensorError) as error:
                raise InvalidArgumentError(f"cannot read {file}: {error}") from None
        self.unused = dict.fromkeys(self._files)
        """The quantised tensors that nothing has taken."""

    def plain_tensors(self) -> dict[str, Array]:
        """All but the quantised ones and their scales."""
        owners = {name.rpartition(".")[0] for name in self._files}
        found = {}
        for file, names in self._others.items():
            with safetensors.safe_open(file, "pt") as tensors:
                for name in names:
                    if "bias" in name.rpartition(".")[2] or name.rpartition(".")[0] not in owners:
                        found[name] = tensors.get_tensor(name)
        return found

    def _find(self, *names: str) -> str | None:
        """A checkpoint of a base model lacks the first part of its names."""
        bare = [name.partition(".")[2] for name in names]
        return next((name for name in [*names, *bare] if name in self._files), None)

    def _take(self, name: str, index: str = "") -> Weight:
        self.unused.pop(name, None)
        return _load(f"{self._files[name]}:{name}{index}")

    def _layer(self, name: str) -> str | None:
        return self._find(*(f"{name}.{each}".lstrip(".") for each in _LAYER_WEIGHTS))

    def layer(self, name: str, shape: tuple[int, ...]) -> StoredWeights | None:
        if (found := self._layer(name)) is None:
            return None
        stored = StoredWeights({None: [self._take(found)]})
        stored.check_fits(name, shape)
        return stored

    def experts(self, name: str, stacks: dict[str, Array]) -> StoredWeights | None:
        """Each stack is stored whole, or as one layer for each expert."""
        sources: dict[tuple[str, int], list[tuple[str | None, str]]] = {}
        for attribute, stack in stacks.items():
            whole = self._find(f"{name}.{attribute}", f"{name}.{attribute}_blocks")
            for expert in range(len(stack)):
                layers = (f"{name}.{expert}.{part}" for part in _FUSED.get(attribute, [attribute]))
                own = [(self._layer(each), "") for each in layers]
                sources[attribute, expert] = [(whole, f"[{expert}]")] if whole else own
        found = {tensor is not None for parts in sources.values() for tensor, _ in parts}
        if True not in found:
            return None
        if False in found:
            raise UnsupportedFeatureError(
                f"{self._path} quantises only some of the experts of {name}"
            )
        stored = StoredWeights(
            {
                key: [self._take(tensor, index) for tensor, index in parts if tensor]
                for key, parts in sources.items()
            }
        )
        for attribute, expert in sources:
            stored.check_fits(
                f"{name}.{attribute}[{expert}]", stacks[attribute].shape[1:], (attribute, expert)
            )
        return stored
