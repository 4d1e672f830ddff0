"""What a converted module runs in place of its forward()."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._arrays import Array, DType, format_of
from .._compiling import untraced
from .._options import target_of
from ..errors import InvalidArgumentError, MmaemuError, UnsupportedFeatureError
from ..operands import quantize
from . import interception
from .arithmetic import Arithmetic
from .grouped import Group
from .operations import CONVERTED_LAYER
from .step import Step
from .weights import Weight, padded

_aten = torch.ops.aten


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


def stacks_of(module: Any) -> dict[str, Array]:
    return {name: each for name, each in module.named_parameters(recurse=False) if each.ndim == 3}


class Forward:
    """The module keeps its class, hooks and parameters."""

    def __init__(
        self,
        name: str,
        module: Any,
        settings: Settings,
        weights: Callable[[object, Array], list[Weight]],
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
            parts = self.weights(key, values)
            biases = (
                [None] * len(parts)
                if bias is None
                else bias.detach().split([each.rows for each in parts])
            )
            outs = [self._product(x, *each) for each in zip(parts, biases, strict=True)]
            return torch.cat(outs, 1).to(x.dtype)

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
        if (arithmetic := interception.blocks.present()) is None:
            arithmetic = self._outside = self._outside or Arithmetic(self.settings.outside)
        step = Step(CONVERTED_LAYER.name, arithmetic, self.run)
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

    def _dispatch(self, operands: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Array, Step]:
        step = Step(CONVERTED_LAYER.name, Arithmetic(self.settings.outside), self.run)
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


class ExpertsForward(Forward):
    """Runs the module's own forward(), and takes each product with one of its stacks of weights."""

    def run(self, *arguments: Any, **keywords: Any) -> Array:
        with _ExpertProducts(self) as products:
            out = type(self.module).forward(self.module, *arguments, **keywords)
        if not products.count and isinstance(out, torch.Tensor) and out.any():
            raise UnsupportedFeatureError(
                "its experts ran without mm, bmm or _grouped_mm, so they cannot be converted. "
                "Leave them out with include"
            )
        return out


def _address(tensor: Array) -> int:
    return int(tensor.untyped_storage().data_ptr())


class _ExpertProducts(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, forward: Forward) -> None:
        super().__init__()
        self._forward, self._stacks = forward, stacks_of(forward.module)
        self._gathered: dict[int, tuple[str, list[int], Array]] = {}
        self.count = 0

    def _experts_in(self, weights: Array) -> tuple[str, list[int]] | None:
        """The stack's name, and the expert of each matrix, if these are whole matrices of one."""
        sources = [(name, list(range(len(each))), each) for name, each in self._stacks.items()]
        for name, experts, stack in (*sources, *self._gathered.values()):
            if _address(stack) != _address(weights) or sorted(weights.shape[-2:]) != sorted(
                stack.shape[1:]
            ):
                continue
            first, rest = divmod(weights.storage_offset() - stack.storage_offset(), stack.stride(0))
            count, stride = (len(weights), weights.stride(0)) if weights.ndim == 3 else (1, 0)
            if not rest and 0 <= first < len(stack):
                return name, [
                    experts[first + each * stride // stack.stride(0)] for each in range(count)
                ]
        return None

    def _multiply(
        self, x: Array, name: str, expert: int, weight: Array, bias: Array = None
    ) -> Array:
        self.count += 1
        return self._forward.multiply(x, (name, expert), weight.detach().T, bias)

    def _batch(self, x: Array, weights: Array, name: str, experts: list[int]) -> Array:
        """Each expert's rows are one product, however the module has laid them out."""
        members = defaultdict(list)
        for index, expert in enumerate(experts):
            members[expert].append(index)
        out = x.new_empty((*x.shape[:2], weights.shape[2]))
        for expert, own in members.items():
            rows = self._multiply(x[own].flatten(0, 1), name, expert, weights[own[0]])
            out[own] = rows.view(len(own), *out.shape[1:])
        return out

    def _product(self, op: Any, arguments: Any) -> Array:
        if op is _aten.addmm.default and arguments[0].ndim == 1:
            bias, x, weight = arguments
            found = self._experts_in(weight)
            return found and self._multiply(x, found[0], found[1][0], weight, bias)
        if op not in (_aten.mm.default, _aten.bmm.default, _aten._grouped_mm.default):
            return None
        x, weights, *rest = arguments
        if op is not _aten._grouped_mm.default and self._experts_in(x):
            return self._product(op, (weights.mT, x.mT)).mT.contiguous()
        if (found := self._experts_in(weights)) is None:
            return None
        name, experts = found
        if op is _aten.mm.default:
            return self._multiply(x, name, experts[0], weights)
        if x.ndim == 3:
            return self._batch(x, weights, name, experts)
        group = Group(x, weights, rest[0], x.dtype)
        for expert, (rows, weight, out) in zip(experts, group.members, strict=True):
            if len(rows):
                out.copy_(self._multiply(rows, name, expert, weight))
        return group.out

    def __torch_dispatch__(
        self, op: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            # In inference mode, linear and matmul come whole.
            with self:
                return op.decompose(*arguments, **keywords)
        if not keywords and (out := self._product(op, arguments)) is not None:
            return out
        out = op(*arguments, **keywords)
        if op is _aten.index.Tensor and len(arguments[1]) == 1 and arguments[1][0].ndim <= 1:
            for name, stack in self._stacks.items():
                if arguments[0] is stack:
                    experts = torch.arange(len(stack), device=stack.device)[arguments[1][0]]
                    self._gathered[_address(out)] = (
                        name,
                        experts.view(-1).tolist(),
                        out.view(-1, *stack.shape[1:]),
                    )
        return out
