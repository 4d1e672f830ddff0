"""The weights of converted layers, as a quantised checkpoint has them."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import safetensors
import safetensors.torch
import torch

from .. import _arrays
from .._arrays import Array, format_of
from ..errors import InvalidArgumentError, UnsupportedFeatureError
from ..operands import Quantized, load_quantized, packed
from ..scales import BlockScales
from .weights import Weight

_LAYER_WEIGHTS = ("weight", "weight_packed", "_weight_qdata")
_EXPERT_LAYERS: dict[str, list[tuple[str, ...]]] = {
    "gate_up_proj": [("gate_proj", "up_proj"), ("w1", "w3")],
    "down_proj": [("down_proj",), ("w2",)],
}
"""The layers of one expert that Transformers joins in a stack, in each of their spellings."""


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
    input_format = format if format in ("e5m2", *_arrays.FNUZ_FORMATS) else None
    return Weight(operand, len(stored.codes), stored.recipe, input_format, stored.input_scale)


def _on_gpu_with(fp8: str, weight: Weight) -> Weight:
    """Where FP8 is e4m3fnuz, the product converts e4m3 weights. A static scale follows them."""
    if fp8 == "e4m3" or weight.operand.codes.dtype is not torch.float8_e4m3fn:
        return weight
    scale = weight.input_scale
    return weight._replace(input_format=fp8, input_scale=None if scale is None else 2 * scale)


class StoredWeights:
    """Stands in for a Quantizer. Each matrix is some parts, whose outputs lie side by side."""

    def __init__(self, matrices: dict[object, list[Weight]], is_mirror: bool) -> None:
        """A mirror's codes lie as the module's own weights do."""
        self._matrices, self._is_mirror = matrices, is_mirror

    def __call__(self, key: object, values: Array, fp8: str) -> list[Weight]:
        if self._is_mirror and values is not None and values.stride(1) > values.stride(0):
            raise UnsupportedFeatureError("its weights lie as [K, N], and codes are read as [N, K]")
        return [_on_gpu_with(fp8, each) for each in self._matrices[key]]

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
    state = layer.state_dict()
    codes = [key for key in _LAYER_WEIGHTS if key in state and state[key].itemsize == 1]
    if not codes or not any("scale" in key for key in state):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/layer.safetensors"
        safetensors.torch.save_file(
            {f"layer.{key}": each.cpu().contiguous() for key, each in state.items()}, path
        )
        return StoredWeights({None: [_load(f"{path}:layer.{codes[0]}")]}, is_mirror=True)


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _listed(file: Path) -> Iterator[tuple[str, str]]:
    """Each tensor's name, and its type if it is a matrix."""
    try:
        with safetensors.safe_open(file, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118
                part = tensors.get_slice(name)
                yield name, part.get_dtype() if len(part.get_shape()) > 1 else ""
    except (OSError, safetensors.SafetensorError) as error:
        raise InvalidArgumentError(f"cannot read {file}: {error}") from None


class Checkpoint:
    """A safetensors file, or a folder of them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        files = sorted(self._path.glob("*.safetensors")) if self._path.is_dir() else [self._path]
        if not files:
            raise InvalidArgumentError(f"{self._path} has no safetensors file")
        listed = [(name, kind, file) for file in files for name, kind in _listed(file)]
        self._files = {name: file for name, _, file in listed}
        scales = {name for name in self._files if re.search("scale|zero", _leaf(name))}
        self._scaled = set(map(_owner, scales))
        # Integers with no scale are a mask or a table.
        self._codes = {
            name: None
            for name, kind, _ in listed
            if name not in scales
            and (
                re.match("F[468]", kind)
                or (re.match("[UI](8|32)", kind) and _owner(name) in self._scaled)
            )
        }
        self.unused = dict(self._codes)
        """The quantised tensors that nothing has taken."""

    def plain_tensors(self) -> dict[str, Array]:
        """All but the quantised ones and their scales."""
        owners, found = set(map(_owner, self._codes)), {}
        for file in set(self._files.values()):
            with safetensors.safe_open(file, "pt") as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    if "bias" in _leaf(name) or _owner(name) not in owners:
                        found[name] = tensors.get_tensor(name)
        return found

    def _find(self, *names: str) -> str | None:
        """A base model's file lacks the first part of a name, and Mixtral's has an older one."""
        older = [name.replace(".mlp.", ".block_sparse_moe.") for name in names]
        bare = [name.partition(".")[2] for name in names]
        return next((name for name in [*names, *older, *bare] if name in self._codes), None)

    def _take(self, name: str, index: str = "") -> Weight:
        if _owner(name) not in self._scaled:
            raise InvalidArgumentError(f"{name} has no scale in {self._path}")
        self.unused.pop(name, None)
        return _load(f"{self._files[name]}:{name}{index}")

    def _layer(self, name: str) -> str | None:
        return self._find(*(f"{name}.{each}".lstrip(".") for each in _LAYER_WEIGHTS))

    def layer(self, name: str, shape: tuple[int, ...]) -> StoredWeights | None:
        if (found := self._layer(name)) is None:
            return None
        stored = StoredWeights({None: [self._take(found)]}, is_mirror=True)
        stored.check_fits(name, shape)
        return stored

    def _sources(self, name: str, stack: str, expert: int) -> list[tuple[str, str]]:
        """One expert's tensors, each with its index. A stack is stored whole, or in layers."""
        if whole := self._find(f"{name}.{stack}", f"{name}.{stack}_blocks"):
            return [(whole, f"[{expert}]")]
        for spelling in _EXPERT_LAYERS.get(stack, [(stack,)]):
            found = [self._layer(f"{name}.{expert}.{layer}") for layer in spelling]
            if all(found):
                return [(each, "") for each in found if each]
        return []

    def experts(self, name: str, stacks: dict[str, Array]) -> StoredWeights | None:
        keys = [(stack, expert) for stack in stacks for expert in range(len(stacks[stack]))]
        sources = {key: self._sources(name, *key) for key in keys}
        if not any(sources.values()):
            return None
        if not all(sources.values()):
            raise UnsupportedFeatureError(
                f"{self._path} quantises only some of the experts of {name}"
            )
        stored = StoredWeights(
            {key: [self._take(*each) for each in parts] for key, parts in sources.items()},
            is_mirror=any(_leaf(parts[0][0]) in stacks for parts in sources.values()),
        )
        for stack, expert in keys:
            stored.check_fits(f"{name}.{stack}[{expert}]", stacks[stack].shape[1:], (stack, expert))
        return stored
