"""One GPU's products: their options, plans and evidence."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, cast

import torch

from .. import _arrays, _native, _running, _warnings
from .._arrays import Array, DType, format_of
from .._batch_call import BatchCall
from .._call import Call
from .._options import ROWS, TARGETS, Options, habits_of, plain_options, target_of
from .._scaled_call import ScaledCall
from ..coverage import Evidence
from ..errors import ReferenceRejectsError
from ..identification import Configuration, configuration_of, identify
from ..plans import CallPlan
from .ledger import Ledger
from .step import Choice, Step, Work

_LIKELY_SOURCES = ("assumed", "predicted", "preset")


class Shape(NamedTuple):
    """What a library chooses its kernel by."""

    kind: str
    """product, batch, group or convolution."""
    members: int
    m: int
    n: int
    k: int
    detail: Hashable = None


class Hardware(NamedTuple):
    profile: str | None
    preset: str
    capability: int
    formats: list[str]


class _Planned(NamedTuple):
    options: Options
    plan: CallPlan
    evidence: Evidence
    product: Any = None
    """The extension's, with no operands of its own. A scaled product has none."""


def _evidence_of(plan: CallPlan) -> Evidence:
    facts, split = plan.details, plan.split
    if split is None:
        return "exact"
    # For one row or column, cuBLAS may use no tensor core.
    is_vector = facts["a_format"] in ("bf16", "fp16", "tf32") and 1 in (facts["M"], facts["N"])
    if is_vector or split.source in _LIKELY_SOURCES:
        return "stand-in"
    return "inferred" if plan.warnings or not split.verified else "recorded"


def matrix_view(tensor: Array) -> _native.View:
    return tensor.data_ptr(), format_of(tensor.dtype), tensor.shape, tensor.stride()


class Arithmetic:
    """`options` are those of emulate(). `choices` and `flags` are what a replay found."""

    def __init__(
        self,
        options: Mapping[str, Any],
        ledger: Ledger | None = None,
        *,
        linear: bool = True,
        attention: Choice | None = None,
        choices: Mapping[Hashable, Choice] | None = None,
        flags: list[str] | None = None,
    ) -> None:
        self.options = {"splitk": "assume", **options}
        self.habits = habits_of(options)
        self.ledger, self.linear = ledger or Ledger(), linear
        self.attention = attention
        """Its options, or None if it is left to torch."""
        self.choices, self.flags = choices or {}, flags
        self.plans: dict[Hashable, Any] = {}
        self.fingerprints: set[Hashable] = set()
        """Two runs of one program have the same arithmetic if they have the same of these."""
        self._hardware: dict[int | None, Hardware] = {}

    @property
    def target(self) -> dict[str, Any]:
        return target_of(self.options)

    def hardware(self, tensor: Array = None) -> Hardware:
        """this-gpu is that of the tensor, if it is on one."""
        device = tensor.device.index if tensor is not None and tensor.is_cuda else None
        if device not in self._hardware:
            place = {} if device is None else {"device": device}
            self._hardware[device] = Hardware(*_native.hardware(plain_options(self.target) | place))
        return self._hardware[device]

    def threads(self) -> int | None:
        """By default as many as torch has."""
        if self.options.get("threads") or os.environ.get(ROWS["threads"]["variable"]):
            return cast("int | None", self.options.get("threads"))
        return int(torch.get_num_threads())

    def _options_for(self, shape: Shape, choice: Choice, preset: str | None = None) -> Options:
        options = {**self.options, "threads": self.threads(), **self.choices.get(shape, {})}
        if target_of(choice):
            options |= dict.fromkeys(TARGETS)
        options |= choice
        if preset is not None:
            options |= dict.fromkeys(TARGETS) | {"preset": preset}
        if shape.kind == "convolution":
            options |= {"splitk": 1, "merge": None, "k_order": None}
        elif callable(options["splitk"]):
            split = options["splitk"](shape.m, shape.n, shape.k)
            options["splitk"] = "assume" if split is None else split
        return cast(Options, options)

    def multiply(
        self, step: Step, shape: Shape, a: Array, b: Array, bias: Array, dtype: DType, raw: bool
    ) -> Array:
        """Matrices or stacks in 16 bits or tf32, none of them empty. `raw` leaves out the cast."""
        choice = step.choice
        if a.dtype is torch.float16 and dtype is a.dtype and step.has("fp16_accumulation"):
            choice = {"accumulator": "fp16", "splitk": 1, **choice}
        key = (
            shape,
            a.shape[-2:],
            b.shape[-1],
            a.device,
            raw,
            torch.get_num_threads(),
            *choice.items(),
        )
        planned = self.plans.get(key)
        if planned is None:
            first = (a, b) if a.ndim == 2 else (a[0], b[0])
            planned = self.plans[key] = self._plan(shape, choice, *first, bias, dtype, raw)
        result_type = torch.float32 if raw else dtype
        if a.ndim == 2 and a.is_cpu and a.dtype is not torch.float32:
            out = a.new_empty((a.shape[0], b.shape[1]), dtype=result_type)
            row = None if bias is None else matrix_view(bias)
            _warnings.show(
                planned.product.run_on(matrix_view(a), matrix_view(b), row, out.data_ptr())
            )
        else:
            call = _call(planned.options, a, b, bias, dtype, raw)
            out = _running.run(call, result_type, warns=False)
        step.count(planned.evidence, a.numel() * b.shape[-1])
        self.ledger.add_plan(step.name, planned.plan)
        if step.works is not None:
            a, b, part = (a, b, out) if a.ndim == 2 else (a[0], b[0], out[0])
            step.works.append(self._work(shape, planned, part, (a, b), (None, None, bias), False))
        return out

    def _plan(
        self, shape: Shape, choice: Choice, a: Array, b: Array, bias: Array, dtype: DType, raw: bool
    ) -> _Planned:
        def plan_on(preset: str | None) -> _Planned:
            options = self._options_for(shape, choice, preset)
            if a.dtype is torch.float32:
                options["fmt"] = "tf32"
            call = _call(options, a, b, bias, dtype, raw)
            product = call.accepted(call.planned(with_data=False), warns=True)
            plan = call.explain()
            self.fingerprints.add(plan.sealed)
            evidence = "stand-in" if shape.kind == "convolution" else _evidence_of(plan)
            return _Planned(options, plan, evidence, product)

        # Tables are of single products, and most profiles are platforms for FP8 alone.
        if shape.kind == "product" and not raw:
            try:
                return plan_on(None)
            except ReferenceRejectsError:
                pass
        return plan_on(self.hardware(a).preset)

    def multiply_scaled(
        self,
        step: Step,
        operands: tuple[Array, Array, Any, Any, Array, Array],
        dtype: DType,
        fast: bool,
        group: Shape | None = None,
        is_layer: bool = False,
    ) -> Array:
        """The operands are scaled_mm()'s first six arguments."""
        a, b, *epilogue = operands
        shape = group or Shape("product", 1, len(a), b.shape[-1], a.shape[-1])
        shape = shape._replace(detail=(str(a.dtype), str(b.dtype), str(dtype), fast))
        preset = self.hardware(a).preset if group else None
        options = self._options_for(shape, step.choice, preset)
        step.call = call = ScaledCall(*operands, dtype, fast, step.out, options)
        if is_layer:
            # Its weight is a checkpoint's, which the GPU may convert.
            call.options["is_layer"] = True
        out = call.result()
        forms = [
            (name, each.format, each.array.shape)
            for name, each in call.arrays.items()
            if not isinstance(each, float)
        ]
        key = (*call.options.items(), *forms)
        if (planned := self.plans.get(key)) is None:
            plan = call.explain()
            self.fingerprints.add(plan.sealed)
            planned = self.plans[key] = _Planned(options, plan, _evidence_of(plan))
        step.count(planned.evidence, call.problem[0] * call.problem[1] * call.problem[2])
        self.ledger.add_plan(step.name, planned.plan)
        if step.works is not None and not call.is_empty:
            step.works.append(self._work(shape, planned, out, (a, b), tuple(epilogue), fast))
        return out

    def _work(
        self,
        shape: Shape,
        planned: _Planned,
        result: Array,
        operands: tuple[Array, Array],
        epilogue: tuple[Any, ...],
        fast: bool,
    ) -> Work:
        def search(expected: Array) -> list[Configuration]:
            given = Options(preset=self.hardware().preset, threads=self.threads())
            if "fmt" in planned.options:
                given["fmt"] = planned.options["fmt"]
            find = functools.partial(identify, *operands, expected, *epilogue, use_fast_accum=fast)
            matches = find(**given).matches
            if matches or operands[0].itemsize != 2:
                return matches
            # Unasked, identify() takes short splits in place for a kernel's bug.
            return find(**given | Options(merge="in-place")).matches

        own = configuration_of(planned.plan)
        return Work(shape, result, own, search)


def _call(options: Options, a: Array, b: Array, bias: Array, dtype: DType, raw: bool) -> Call:
    call = (Call if a.ndim == 2 else BatchCall)(a, b, False, options)
    call.take("bias", bias)
    call.read_operands()
    call.options |= {"out_dtype": _arrays.format_of(dtype), "accumulate": raw}
    return call
