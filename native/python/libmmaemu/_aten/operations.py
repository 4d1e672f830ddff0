"""The operations that are intercepted: each that has a kernel for the CPU, unless it is exact."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torch

from . import attention, between, convolution, grouped, products, scaled
from .portable import Portable
from .step import Leave, Step
from .tensors import is_number, tensors_in

Group: TypeAlias = Literal["products", "between", "exact"]

_PRODUCTS = products.HANDLERS | scaled.HANDLERS | grouped.HANDLERS
_PRODUCTS |= convolution.HANDLERS | attention.HANDLERS
_WHOLE = (attention.NAME, "rms_norm")
"""Taken before autograd's key would take them apart. Their handlers keep the gradient."""
_ONLY_ON_CUDA = re.compile(r"_thnn_fused_(lstm|gru)_cell.*")
# These copy, select, compare or round once, or only call other operations.
_EXACT = re.compile(
    r"""
    .*(shift$|shuffle|quantize|unique|unpool|nested|jagged|sparse|histogram|_test_|_indices_from).*
    | (bitwise|logical|_convert|_amp|_functional|_dyn_quant_pack|_fused_moving)_.*
    | _?(adaptive_|fractional_)?max_pool.d(_with_indices)? | _?upsample_nearest(_exact)?.d
    | (reflection|replication)_pad.d | (hard|soft)shrink.* | hardtanh.* | threshold.*
    | _foobar | _philox.* | _int_mm | _native_multi_head_attention
    | _spdiags | _stack | _transformer_encoder.*
    | abs | all | _?aminmax | amax | amin | any | argmax | argmin | bucketize | cat | ceil | clamp.*
    | complex | conj_physical | copysign | count_nonzero | eq | eye | fill | flip | floor | fmax
    | floor_divide | fmin | fmod | frac | frexp | gather | gcd | ge | gt | hash_tensor | heaviside
    | histc | im2col | index | index_(copy|fill|select) | is(in|nan|neginf|posinf) | kthvalue | lcm
    | le | lt | lu_unpack | masked_(fill|scatter|select) | max | maximum | min | minimum | mode
    | (nan)?median | nan_to_num | narrow_copy | ne | neg | nextafter | nonzero.* | reciprocal | relu
    | repeat_interleave | resize | roll | round | rsub | scatter | searchsorted | set
    | sgn | sign | signbit | sort | sspaddmm | take | to_mkldnn | tril | triu | trunc | where
    | zero
    """,
    re.VERBOSE,
)
_RECORDED_THOUGH_EXACT = ("mul",)


def _to_torch(step: Step, *arguments: Any, **keywords: Any) -> Leave:
    return Leave.TO_TORCH


def _with_numbers(call: Callable[..., Any], x: Any, y: Any, *others: Any, **keywords: Any) -> Any:
    """torch hands us a Python number where it had wrapped one, and few operations take it back."""
    if is_number(x) or is_number(y):
        dtype = torch.result_type(x, y)
        x, y = (
            torch.as_tensor(each, dtype=dtype, device=getattr(each, "device", "cpu"))
            for each in (x, y)
        )
    return call(x, y, *others, **keywords)


class Operation:
    """A handler takes a step and the arguments but `out`, and leaves them as they are."""

    def __init__(
        self, name: str, overload: Any, group: Group, handler: Callable[..., Any] | None
    ) -> None:
        self.name, self.overload, self.group, self._handler = name, overload, group, handler
        schema = overload._schema.arguments if overload is not None else []
        self.key: str = name if overload is None else overload.name()
        """Its name in a recording."""
        self.is_whole = name in _WHOLE
        self.outs = [each.name for each in schema if each.is_out]
        self._is_in_place = overload is not None and overload._schema.name.endswith("_")
        self._portable = None if overload is None else Portable(overload)

    def own_kernel(self, key: Any) -> Callable[..., Any]:
        """torch's, for the device that has this dispatch key."""
        if self.overload is None:
            return _to_torch
        if self.is_whole:
            key = torch._C.DispatchKey.CompositeImplicitAutograd
        # Only _op_dk takes a Python number back, but it crashes without a kernel of that very key.
        if torch._C._dispatch_has_kernel_for_dispatch_key(self.key, key):
            call = functools.partial(self.overload._op_dk, key)
            if torch._C._should_allow_numbers_as_tensors(self.name):
                return call
        else:
            call = functools.partial(self.overload.redispatch, torch._C.DispatchKeySet(key))
        inputs = [str(each.type) for each in self.overload._schema.arguments if not each.is_out]
        return functools.partial(_with_numbers, call) if inputs[:2] == ["Tensor"] * 2 else call

    def check_arguments(self, arguments: Any, keywords: dict[str, Any]) -> None:
        """For those from a file. torch would crash on a missing tensor, or a number for a dtype."""
        schema = self.overload._schema.arguments if self.overload is not None else []
        given = dict(zip((each.name for each in schema), arguments, strict=False)) | keywords
        for each in schema:
            kind, value = str(each.real_type), given.get(each.name)
            if (kind == "Tensor" and value is None) or ("ScalarType" in kind and is_number(value)):
                raise TypeError(f"its {each.name} is {value}")

    def run(self, step: Step, arguments: Any, keywords: dict[str, Any]) -> Any:
        result: Any = Leave.PORTABLE
        if self._handler is not None:
            inputs = keywords
            if self.outs:
                inputs = {key: each for key, each in keywords.items() if key not in self.outs}
                step.out = keywords[self.outs[0]]
            result = self._handler(step, *arguments, **inputs)
            if (self.outs or self._is_in_place) and not isinstance(result, Leave):
                result = self._deliver(
                    step, result, [keywords[key] for key in self.outs] or arguments[:1]
                )
        if result is Leave.TO_TORCH:
            return step.own(*arguments, **keywords)
        if result is Leave.PORTABLE and self._portable is not None:
            return self._portable(step, arguments, keywords)
        return result

    def _deliver(self, step: Step, result: Any, outs: Any) -> Any:
        pairs = list(zip(tensors_in(result), outs, strict=True))
        for own, out in pairs:
            if own.dtype is not out.dtype or (self._is_in_place and own.shape != out.shape):
                step.evidence, step.multiply_adds = "exact", 0
                return Leave.PORTABLE
        for own, out in pairs:
            if own is not out:
                (out if out.shape == own.shape else out.resize_(own.shape)).copy_(own)
        return tuple(outs) if len(outs) > 1 else outs[0]


def name_of(key: str) -> str:
    """All variants of an operation have one."""
    return key.removeprefix("aten::").partition(".")[0].removesuffix("_")


def _operation(qualified: str) -> Operation | None:
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, qualified)
    packet, _, variant = qualified.removeprefix("aten::").partition(".")
    name = name_of(qualified)
    handler = _PRODUCTS.get(name)
    if handler is None and not (
        has_kernel("CPU") or name in _WHOLE or _ONLY_ON_CUDA.fullmatch(name)
    ):
        return None
    if has_kernel("BackendSelect") or _EXACT.fullmatch(name):
        return None
    overload = getattr(getattr(torch.ops.aten, packet), variant or "default")
    if handler is not None:
        is_alias = has_kernel("CompositeImplicitAutograd") and name not in _WHOLE
        return None if is_alias else Operation(name, overload, "products", handler)
    schema = overload._schema
    has_tensors = all(
        any("Tensor" in str(each.type) for each in side)
        for side in (schema.arguments, schema.returns)
    )
    if overload.is_view or torch.Tag.nondeterministic_seeded in overload.tags or not has_tensors:
        return None
    if name in _RECORDED_THOUGH_EXACT:
        return Operation(name, overload, "exact", _to_torch)
    return Operation(name, overload, "between", between.HANDLERS.get(name))


CONVERTED_LAYER = Operation("converted_layer", None, "products", scaled.converted_layer)


@functools.cache
def operations() -> dict[str, Operation]:
    """By their keys."""
    names = (name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    found = [CONVERTED_LAYER, *filter(None, map(_operation, names))]
    return {each.key: each for each in found}
