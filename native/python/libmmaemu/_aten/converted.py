"""What a converted module runs in place of its forward()."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._arrays import Array, DType, format_of
from .._compiling import untraced
from .._options import habits_of, target_of
from ..errors import InvalidArgumentError, MmaemuError, UnsupportedFeatureError
from ..operands import quantize
from . import interception
from .arithmetic import Arithmetic
from .operations import CONVERTED_LAYER
from .step import Step
from .weights import Weight, padded


@dataclass(frozen=True)
class Settings:
    out_dtype: DType
    fast: bool
    options: Mapping[str, Any]
    """The layers' own, which come before those of a block."""
    outside: Mapping[str, Any]
    """Those that hold where no block is open."""


def is_conv1d(module: Any) -> bool:
    """Hugging Face's layer, whose weight is [K, N]."""
    return type(module).__name__ == "Conv1D" and hasattr(module, "nf")


class Forward:
    """The module keeps its class, hooks and parameters."""

    def __init__(
        self,
        name: str,
        module: Any,
        settings: Settings,
        weights: Callable[[object, Array, str], list[Weight]],
    ) -> None:
        self.name, self.module, self.settings, self.weights = name, module, settings, weights
        self.samples: list[dict[str, Any]] | None = None
        self._outside: Arithmetic | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"samples": None, "_outside": None}

    @untraced
    def __call__(self, *arguments: Any, **keywords: Any) -> Array:
        try:
            inputs = [*arguments, *keywords.values(), *self.module.parameters(recurse=False)]
            if torch.is_grad_enabled() and any(
                getattr(each, "requires_grad", 0) for each in inputs
            ):
                raise UnsupportedFeatureError(
                    "an emulated layer has no gradient. Use torch.no_grad()"
                )
            return self.run(*arguments, **keywords)
        except MmaemuError as error:
            raise type(error)(f"{self.name or 'the layer'}: {error}") from None

    def run(self, *arguments: Any, **keywords: Any) -> Array:
        raise NotImplementedError

    def multiply(self, x: Array, key: object, values: Array, bias: Array = None) -> Array:
        """x is [M, K]. `values` is the module's own matrix, as [N, K], and `key` names it."""
        with interception.suspended():
            parts = self.weights(key, values, self._own_fp8 or self._arithmetic().habits.fp8)
            biases = (
                [None] * len(parts)
                if bias is None
                else bias.detach().split([each.rows for each in parts])
            )
            outs = [self._product(x, *each) for each in zip(parts, biases, strict=True)]
            return torch.cat(outs, 1).to(x.dtype)

    def _arithmetic(self) -> Arithmetic:
        return interception.blocks.present() or self._without_a_block()

    def _without_a_block(self) -> Arithmetic:
        self._outside = self._outside or Arithmetic(self.settings.outside)
        return self._outside

    @functools.cached_property
    def _own_fp8(self) -> str | None:
        """That of the GPU which the layer names, if it names one."""
        own = self.settings.options
        return habits_of(own).fp8 if target_of(own) else None

    def _product(self, x: Array, weight: Weight, bias: Array) -> Array:
        settings, is_padded = self.settings, weight.values is not None
        depth = weight.values.shape[1] if is_padded else weight.depth
        if x.shape[1] != depth:
            raise InvalidArgumentError(
                f"the input has {x.shape[1]} features, and the weight {depth}"
            )
        dtype = settings.out_dtype or (x.dtype if x.dtype.itemsize == 2 else torch.bfloat16)
        if not len(x):
            return x.new_empty((0, weight.rows), dtype=dtype)
        x = padded(x, rows=False) if is_padded else x
        if bias is not None:
            bias = padded(bias[None], rows=False)[0] if is_padded else bias
            bias = bias.to(dtype if dtype.itemsize > 1 else torch.bfloat16)
        a = quantize(x, weight.input_format, recipe=weight.recipe, scale=weight.input_scale)
        b = weight.operand
        keywords = {"out_dtype": dtype, "use_fast_accum": settings.fast, "recipe": weight.recipe}
        if format_of(a.codes.dtype) == "bytes":
            keywords["fmt"] = weight.input_format
        out, step = self._dispatch((a.codes, b.codes, a.scale, b.scale, bias), keywords)
        if self.samples is not None:
            if not is_padded:
                raise UnsupportedFeatureError("measure() needs the values that the codes came from")
            self.samples.append(_measure(step.call, out, x, padded(weight.values, rows=True)))
        return out[:, : weight.rows]

    def _dispatch(self, operands: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Array, Step]:
        step = Step(CONVERTED_LAYER.name, self._arithmetic(), self.run)
        step.choice = self.settings.options
        return interception.run_step(CONVERTED_LAYER, step, operands, keywords), step


def forward_of(module: Any) -> Forward | None:
    """If it is converted."""
    forward = vars(module).get("forward")
    return forward if isinstance(forward, Forward) else None


def names_a_gpu(module: Any) -> bool:
    forward = forward_of(module)
    return forward is not None and bool(target_of(forward.settings.options))


class TrialForward(Forward):
    """No block counts or records its products, and none of them is split."""

    def _arithmetic(self) -> Arithmetic:
        return self._without_a_block()

    def _dispatch(self, operands: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Array, Step]:
        step = Step(CONVERTED_LAYER.name, self._arithmetic(), self.run)
        step.choice = {**self.settings.options, "splitk": 1}
        return CONVERTED_LAYER.run(step, operands, keywords), step


def _measure(call: Any, *tensors: Array) -> dict[str, Any]:
    library = call.library
    call.move_to_host()
    matrices = [library.host_matrix(each, each.shape[1]) for each in tensors]
    errors: dict[str, Any] = call.planned().errors(*map(library.view, matrices))
    return errors


class LayerForward(Forward):
    def run(self, input: Array) -> Array:
        module = self.module
        if not input.ndim:
            raise InvalidArgumentError("the input is a single number")
        if torch.is_autocast_enabled(input.device.type) and input.dtype != torch.float64:
            input = input.to(torch.get_autocast_dtype(input.device.type))
        weight = getattr(module, "weight", None)
        if weight is not None:
            weight = weight.detach().T if is_conv1d(module) else weight.detach()
        out = self.multiply(
            input.flatten(0, -2) if input.ndim > 1 else input[None], None, weight, module.bias
        )
        return out.reshape(*input.shape[:-1], out.shape[1])
