"""A converted module of experts, whose weights are stacks of matrices."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._arrays import Array
from ..errors import UnsupportedFeatureError
from .converted import Forward
from .grouped import Group

_aten = torch.ops.aten


def stacks_of(module: Any) -> dict[str, Array]:
    return {name: each for name, each in module.named_parameters(recurse=False) if each.ndim == 3}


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
        self._sources = [
            (name, list(range(len(each))), each) for name, each in self._stacks.items()
        ]
        """The stacks and what is gathered from them, each with its name and its experts."""
        self.count = 0

    def _experts_in(self, weights: Array) -> tuple[str, list[int]] | None:
        """The stack's name, and the expert of each matrix, if these are whole matrices of one."""
        for name, experts, stack in self._sources:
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
                    gathered = out.view(-1, *stack.shape[1:])
                    self._sources.append((name, experts.view(-1).tolist(), gathered))
        return out
