"""scaled_dot_product_attention. It is taken whole, before torch chooses among its CPU kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch

from .. import attending
from .._arrays import Array
from ..attending import AttentionConfiguration, AttentionOptions
from ..coverage import Evidence
from ..errors import UnsupportedFeatureError
from . import products
from .portable import narrowed
from .step import Leave, Step, Work

NAME = "scaled_dot_product_attention"
_FIRST_WITH_FLASH = 80
_WITH_CUDNN = range(90, 120)


class AttentionShape(NamedTuple):
    q: tuple[int, ...]
    k: tuple[int, ...]
    dtype: str
    causal: bool
    is_flash: bool


class _Problem:
    """The operands as [batch, heads, length, size]. Raises RuntimeError if they do not fit."""

    def __init__(self, q: Array, k: Array, v: Array, mask: Array, causal: bool, gqa: bool) -> None:
        (queries, size), keys = q.shape[-2:], k.shape[-2]
        axes = 3 if gqa else 2
        self.suits_flash = all(each.ndim == 4 and each.stride(-1) == 1 for each in (q, k, v))
        """Otherwise torch runs another kernel on a GPU, and the build stands in for it."""
        if not q.shape[:-axes] == k.shape[:-axes] == v.shape[:-axes]:
            outer = torch.broadcast_shapes(*(each.shape[:-axes] for each in (q, k, v)))
            q, k, v = (each.expand(*outer, *each.shape[-axes:]) for each in (q, k, v))
        self.shape = (*q.shape[:-1], v.shape[-1])
        self.is_flash = mask is None and size == v.shape[-1] and not (causal and queries != keys)
        self.q, self.k, self.v = map(_folded, (q, k, v))
        if self.k.shape[:3] != self.v.shape[:3] or size != k.shape[-1]:
            raise RuntimeError
        if self.q.shape[1] % self.k.shape[1]:
            raise RuntimeError
        if mask is not None:
            mask.expand(*self.shape[:-1], keys)
            if mask.dtype not in (torch.bool, torch.float32, q.dtype) or mask.device != q.device:
                raise RuntimeError
        self.causal = causal and queries == keys
        self._mask, self._is_aligned_first = mask, causal and not self.causal
        seen = min(queries, keys)
        pairs = seen * (seen + 1) // 2 + (queries - seen) * keys if causal else queries * keys
        self.multiply_adds = math.prod(self.shape[:-2]) * pairs * (size + v.shape[-1])

    def mask(self) -> Array:
        """What is added to the scores, in fp32 on the host; or None."""
        queries, keys, masks = self.q.shape[2], self.k.shape[2], []
        if self._is_aligned_first:
            # torch aligns the first query with the first key, and FlashAttention the last ones.
            masks.append(torch.ones(queries, keys, dtype=torch.bool, device="cpu").tril())
        if self._mask is not None:
            masks.append(self._mask.detach().cpu())
        if not masks:
            return None
        added = functools.reduce(torch.add, map(_as_addend, masks))
        rows = added.expand(*added.shape[:-1], keys).contiguous()
        return _folded(rows.expand(*self.shape[:-1], keys))


def _as_addend(mask: Array) -> Array:
    if mask.dtype is not torch.bool:
        return mask.float()
    return torch.zeros_like(mask, dtype=torch.float32).masked_fill_(~mask, -math.inf)


def _multiply_adds(q: Array, k: Array, v: Array) -> int:
    """With no mask."""
    return int(math.prod(q.shape[:-1]) * k.shape[-2] * (q.shape[-1] + v.shape[-1]))


def _folded(tensor: Array) -> Array:
    if tensor.ndim == 4:
        return tensor
    return tensor.flatten(0, -4) if tensor.ndim > 3 else tensor[(None,) * (4 - tensor.ndim)]


def _options(
    step: Step, problem: _Problem, shape: AttentionShape, scale: float
) -> tuple[AttentionOptions, bool]:
    """And whether the GPU would run this very kernel."""
    arithmetic = step.arithmetic
    hardware = arithmetic.hardware(problem.q)
    options = {"causal": problem.causal, "scale": scale, "threads": arithmetic.threads()}
    options |= {"strict": arithmetic.options.get("strict")}
    if not problem.is_flash or hardware.capability < _FIRST_WITH_FLASH:
        return cast(AttentionOptions, options | {"preset": hardware.preset, "splits": 1}), False
    options |= arithmetic.target | {**(arithmetic.attention or {})}
    options |= {**arithmetic.choices.get(shape, {}), **step.choice}
    is_preferred = "kernel" in options or hardware.capability not in _WITH_CUDNN
    is_own = is_preferred and problem.suits_flash and not step.has("no_flash")
    return cast(AttentionOptions, options), is_own


def _on_tensor_cores(step: Step, problem: _Problem, scale: float | None) -> Array:
    operands = problem.q, problem.k, problem.v
    size = problem.q.shape[-1]
    if size != problem.v.shape[-1]:
        widest = max(size, problem.v.shape[-1])
        q, k, v = (torch.constant_pad_nd(each, (0, widest - each.shape[-1])) for each in operands)
    else:
        q, k, v = operands
    shape = AttentionShape(
        tuple(q.shape), tuple(k.shape), str(q.dtype), problem.causal, problem.is_flash
    )
    options, is_own = _options(
        step, problem, shape, 1 / math.sqrt(size) if scale is None else scale
    )
    call = attending.AttentionCall(q, k, v, options)
    out = call.run(problem.mask())[0]
    if out.shape != problem.shape:
        out = out[..., : problem.shape[-1]].reshape(problem.shape)

    arithmetic, key = step.arithmetic, (shape, *options.items())
    if (plan := arithmetic.plans.get(key)) is None:
        plan = arithmetic.plans[key] = call.explain()
        block = min(plan.key_block, k.shape[2])
        arithmetic.fingerprints.add(
            (shape, plan.kernel, block, plan.splits, str(plan.details["unit"]))
        )
    evidence: Evidence = "source" if plan.kernel.startswith("fa3") else "executed"
    is_likely = not is_own or any(
        each["name"] == "AssumedSplitWarning" for each in plan.details["warnings"]
    )
    step.count("stand-in" if is_likely else evidence, problem.multiply_adds)
    if step.works is not None:

        def search(expected: Array) -> list[AttentionConfiguration]:
            if not problem.is_flash:
                return []
            free = cast(
                AttentionOptions, options | dict.fromkeys(("kernel", "key_block", "splits"))
            )
            return attending.identify_attention(q, k, v, expected.reshape(q.shape), **free).matches

        own = AttentionConfiguration(plan.kernel, plan.preset, plan.key_block, plan.splits)
        step.works.append(Work(shape, None, own, search))
    return out


def _attention(
    step: Step,
    q: Array,
    k: Array,
    v: Array,
    mask: Array = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    def portable() -> Array:
        wide = (
            each.double() if each is not None and each.is_floating_point() else each
            for each in (q, k, v, mask)
        )
        out = step.own(*wide, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)
        return narrowed(out, q.dtype)

    operands = (q, k, v)
    are_alike = all((each.dtype, each.device) == (q.dtype, q.device) for each in (k, v))
    if not are_alike or any(each.ndim < 2 or not each.numel() for each in operands):
        return Leave.TO_TORCH
    try:
        problem = _Problem(q, k, v, mask, is_causal, enable_gqa)
    except RuntimeError:
        out = step.own(q, k, v, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)
        step.miss(_multiply_adds(q, k, v), "operands of these shapes and types are not modelled")
        return out
    work = problem.multiply_adds
    if products.left_to_torch(step, q, work, None):
        return Leave.TO_TORCH
    uses_tensor_cores = products.uses_tensor_cores(step, q, None)
    if step.arithmetic.attention is None:
        step.count("torch")
        step.miss(work * uses_tensor_cores, "attention=False leaves it to torch")
        return Leave.TO_TORCH
    if not uses_tensor_cores:
        step.count("portable", work)
        return portable()
    try:
        if dropout_p or (scale is not None and not 2.0**-126 <= scale < 2.0**127):
            raise UnsupportedFeatureError(
                "dropout, and a scale that is not above 0, are not modelled"
            )
        ours = _on_tensor_cores(step, problem, scale)
    except UnsupportedFeatureError as error:
        step.miss(work, str(error))
        return portable()

    inputs = (*operands, *(() if mask is None else (mask,)))
    has_graph = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
    if not has_graph and torch.autograd.forward_ad._current_level < 0:
        if q.is_contiguous() or q.shape != ours.shape:
            return ours.contiguous()
        # As with torch's kernels, the output lies as q does.
        return torch.empty_like(q).copy_(ours)
    out = portable()
    out.data.copy_(ours)
    if has_graph:
        out.register_hook(lambda _: _note_gradient(step, 2 * work))
    return out


def _note_gradient(step: Step, multiply_adds: int) -> None:
    ledger, name = step.arithmetic.ledger, f"{NAME}_backward"
    if ledger.is_open:
        ledger.announce_miss(name, "the gradient of attention is portable")
        ledger.add(name, "missed", multiply_adds)


def _fused_kernel(step: Step, *arguments: Any, **keywords: Any) -> Leave:
    """One of those that torch chooses among, called by a tensor subclass or a compiled graph."""
    is_backward = step.name.endswith("_backward")
    q, k, v = arguments[is_backward : is_backward + 3]
    work = (1 + is_backward) * _multiply_adds(q, k, v)
    if products.left_to_torch(step, q, work, None):
        return Leave.TO_TORCH
    if q.dtype is torch.float32:
        step.count("portable", work)
    else:
        step.miss(work, f"only {NAME} itself is emulated")
    return Leave.PORTABLE if q.is_cpu else Leave.TO_TORCH


HANDLERS: dict[str, Callable[..., Any]] = {NAME: _attention} | {
    f"_scaled_dot_product_{kernel}{direction}": _fused_kernel
    for kernel in (
        "flash_attention_for_cpu",
        "flash_attention",
        "efficient_attention",
        "cudnn_attention",
    )
    for direction in ("", "_backward")
}
