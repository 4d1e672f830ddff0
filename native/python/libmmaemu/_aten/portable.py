"""Any other operation: in fp64, and rounded through fp32 to its result's type.

torch's own kernel runs first. It gives the results their types, shapes and strides, and raises what
it would raise outside the block.
"""

from __future__ import annotations

import math
import re
from typing import Any

import torch
from torch._decomp import decomposition_table

from .._arrays import Array, DType
from .step import Step
from .tensors import tensors_in

_WIDER = dict.fromkeys((torch.float32, torch.bfloat16, torch.float16), torch.float64)
_WIDER[torch.complex64] = torch.complex128
_UNFUSED = re.compile(
    r"aten::(add|sub|lerp|addcmul|addcdiv|native_batch_norm|grid_sampler_2d"
    r"|upsample_(linear|bilinear|trilinear|bicubic).d)_?(\..*)?"
)
"""Their exact results are often zero or a tie, where a host's fused multiply-adds would decide. In
fp64 they run as torch's decompositions, each of whose steps rounds alike everywhere."""
_STATISTICS = ("running_mean", "running_var")
"""Batch normalisation updates them, though its schema may not say so."""


def _widened(value: Any, with_integers: bool) -> Any:
    if isinstance(value, torch.Tensor):
        is_integer = not (value.is_floating_point() or value.is_complex())
        wider = torch.float64 if is_integer and with_integers else _WIDER.get(value.dtype)
        return value if wider is None else value.to(wider)
    if isinstance(value, torch.dtype):
        return _WIDER.get(value, value)
    return [_widened(each, with_integers) for each in value] if isinstance(value, list) else value


def narrowed(wide: Array, dtype: DType) -> Array:
    return wide.float().to(dtype)


def gelu(x: Array, approximate: str) -> Array:
    """In fp64. Near -1, the last bit of a host's tanh or erf would be much of 1 plus it."""
    x = x.double()
    if approximate == "tanh":
        twice = 2 * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)))
    else:
        twice = torch.erfc(x * -math.sqrt(0.5))
    return 0.5 * x * (1 + (twice - 1))


def _overwrite(tensor: Array, wide: Array) -> None:
    """What a kernel keeps for its gradient may have another size in fp64, and then stays."""
    if tensor is not wide and tensor.shape == wide.shape:
        tensor.copy_(wide.float() if wide.dtype is torch.float64 and tensor.itemsize < 4 else wide)


class Portable:
    """What is known from an operation's schema."""

    def __init__(self, overload: Any) -> None:
        names = [each.name for each in overload._schema.arguments]
        self._is_pointwise = torch.Tag.pointwise in overload.tags or "::special_" in overload.name()
        is_unfused = _UNFUSED.fullmatch(overload.name())
        self._unfused = decomposition_table.get(overload) if is_unfused else None
        self._statistics = [names.index(name) for name in _STATISTICS if name in names]
        self._half_to_float = names.index("half_to_float") if "half_to_float" in names else None

    def __call__(self, step: Step, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self._half_to_float is not None and arguments[self._half_to_float]:
            arguments = (arguments[0].float(), *arguments[1:-1], False)
        given = {each.dtype for each in tensors_in((arguments, keywords))}
        has_floats = not given.isdisjoint(_WIDER)
        # With floats it may change an input. Without, only a new result can be of floats.
        result = None if has_floats else step.own(*arguments, **keywords)
        if not has_floats and not any(each.dtype in _WIDER for each in tensors_in(result)):
            if torch.float64 in given:
                step.count("torch")
            return result
        wide_arguments = [_widened(each, self._is_pointwise) for each in arguments]
        wide_keywords = {key: _widened(each, self._is_pointwise) for key, each in keywords.items()}
        if has_floats:
            result = step.own(*arguments, **keywords)
        wide = (self._unfused or step.own)(*wide_arguments, **wide_keywords)
        for pair in zip(tensors_in(result), tensors_in(wide), strict=True):
            _overwrite(*pair)
        for index in self._statistics:
            if arguments[index] is not None:
                _overwrite(arguments[index], wide_arguments[index])
        step.count("portable")
        return result
