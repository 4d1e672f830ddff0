"""Which of a model's modules convert() takes, and why it leaves the other weights."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from .checkpoint import Checkpoint, StoredWeights, own_codes
from .converted import Forward, LayerForward, Settings, forward_of, is_conv1d
from .experts import ExpertsForward, stacks_of
from .weights import Quantizer

_VALUE_TYPES = (torch.float64, torch.float32, torch.bfloat16, torch.float16)


def _is_experts(name: str, module: Any) -> bool:
    is_named = re.search("(?i)expert|moe", f"{type(module).__name__} {name.rpartition('.')[2]}")
    is_convolution = isinstance(module, torch.nn.modules.conv._ConvNd)
    return bool(is_named and stacks_of(module) and not is_convolution)


def _why_not_a_layer(module: Any) -> str:
    if isinstance(module, (torch.nn.Embedding, torch.nn.EmbeddingBag)):
        return "an embedding is looked up, not multiplied"
    if isinstance(module, torch.nn.modules.conv._ConvNd):
        return "a convolution is not converted"
    return f"{type(module).__name__} is neither a linear layer nor a stack of experts"


class Chooser:
    def __init__(
        self,
        model: Any,
        settings: Settings,
        quantizer: Callable[[], Quantizer],
        checkpoint: Checkpoint | None,
        include: Callable[[str, Any], bool] | None,
        tied_heads: bool,
    ) -> None:
        self._settings, self._quantizer, self._checkpoint = settings, quantizer, checkpoint
        self._include = include
        self._modules = dict(model.named_modules())
        self._ties: dict[int, list[str]] = defaultdict(list)
        for name, module in self._modules.items():
            if isinstance(module, torch.nn.Embedding) and not tied_heads:
                self._ties[id(module.weight)].append(name)
        self.forwards: list[Forward] = []
        self.skipped: dict[str, str] = {}
        for name, module in self._modules.items():
            self._visit(name, module)
        for name in checkpoint.unused if checkpoint else ():
            self.skipped.setdefault(
                name.removesuffix(".weight"), "no converted layer has this name of the checkpoint"
            )

    def _visit(self, name: str, module: Any) -> None:
        matrices = [key for key, each in module.named_parameters(recurse=False) if each.ndim > 1]
        is_layer = isinstance(module, torch.nn.Linear) or is_conv1d(module)
        if is_layer or _is_experts(name, module):
            found = self._forward(name, module, is_layer)
            if isinstance(found, str):
                self.skipped[name] = found
                return
            self.forwards.append(found)
            others = [key for key in matrices if key not in stacks_of(module) and "bias" not in key]
            matrices = [] if is_layer else others
        for key in matrices:
            label = name if key == "weight" else f"{name}.{key}".lstrip(".")
            self.skipped[label] = _why_not_a_layer(module)

    def _forward(self, name: str, module: Any, is_layer: bool) -> Forward | str:
        """Or the reason for none."""
        if self._include is not None and not self._include(name, module):
            return "the filter leaves it out"
        if "forward" in vars(module) and forward_of(module) is None:
            return "its forward is patched"
        if isinstance(self._modules.get(name.rpartition(".")[0]), torch.nn.MultiheadAttention):
            return "MultiheadAttention uses its weight without calling it"
        weights = self._weights(name, module, is_layer)
        kind = LayerForward if is_layer else ExpertsForward
        return weights if isinstance(weights, str) else kind(name, module, self._settings, weights)

    def _weights(self, name: str, module: Any, is_layer: bool) -> StoredWeights | Quantizer | str:
        earlier, checkpoint = forward_of(module), self._checkpoint
        if checkpoint is None and earlier and isinstance(earlier.weights, StoredWeights):
            return earlier.weights
        if checkpoint is None and is_layer and (stored := own_codes(module)):
            return stored
        is_plain = is_conv1d(module) or type(module).forward is torch.nn.Linear.forward
        if is_layer and not is_plain:
            return "its class has a forward of its own"
        if checkpoint is not None:
            stored = (
                checkpoint.layer(name, module.weight.shape)
                if is_layer
                else checkpoint.experts(name, stacks_of(module))
            )
            return stored or "the checkpoint has no codes under its name"
        for weight in [module.weight] if is_layer else stacks_of(module).values():
            if type(weight) not in (torch.Tensor, torch.nn.Parameter):
                return f"its weight is a {type(weight).__name__}"
            if weight.dtype not in _VALUE_TYPES:
                return f"its weight is {weight.dtype}"
            if ties := self._ties[id(weight)]:
                return f"its weight is tied to {ties[0]}; tied_heads=True converts it"
        return self._quantizer()
