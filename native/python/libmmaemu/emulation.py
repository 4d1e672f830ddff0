"""Runs an unmodified torch program's products with another GPU's bits."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from . import _compiling, _native, _warnings
from ._arrays import Array, DType
from ._options import Options, TargetOptions, plain_options
from ._scaled_call import ScaledCall
from .errors import NothingEmulatedWarning
from .plans import CallPlan

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


@dataclass
class Seen:
    """Calls that have one plan."""

    op: str
    plan: CallPlan
    count: int = 0

    def __str__(self) -> str:
        facts, split = self.plan.details, self.plan.split
        how = "empty"
        if split is not None:
            how = f"S = {split.S}{'' if split.S == 1 else ' ' + split.scheme} ({split.source})"
        return (
            f"{self.count:>6} x {self.op} {facts['M']} x {facts['N']} x {facts['K']}, "
            f"{facts['a_format']} x {facts['b_format']} to {facts['out_dtype']}, "
            f"{facts['recipe']}, {'fast' if facts['fast'] else 'slow'}, {how}"
        )


class Emulation:
    """The block that emulate() opens. Its text is its summary."""

    _lock: ClassVar = threading.RLock()
    _open: ClassVar[list[Emulation]] = []
    _undo: ClassVar[dict[bool, Callable[[], None]]] = {}

    def __init__(self, linear: bool, options: TargetOptions) -> None:
        self.linear = linear
        self._options = TargetOptions(splitk="assume") | options
        self._plain = plain_options(self._options)
        if unknown := set(options) - set(TargetOptions.__annotations__):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        # Finds a bad name now, and not in the middle of a model.
        facts = self._facts({})
        kind = "profile" if facts["profile"] else "preset"
        self._target = f"the {kind} {facts[kind]}"
        self._wide_options: dict[Any, TargetOptions] = {}
        self._seen: dict[object, Seen] = {}
        self._thread: int | None = None

    def _facts(self, place: dict[str, int]) -> dict[str, Any]:
        return _native.plan((0, 0, 0, "e4m3", "e4m3"), self._plain | place, False)[0]

    def _options_for(self, a: Array) -> TargetOptions:
        """Here a profile is a platform for FP8 alone. this-gpu's preset is that of a's GPU."""
        if a.dtype.itemsize == 1:
            return self._options
        if a.device not in self._wide_options:
            facts = self._facts({"device": a.device.index} if a.is_cuda else {})
            target = TargetOptions(profile=None, preset=facts["preset"])
            self._wide_options[a.device] = self._options | (target if facts["profile"] else {})
        return self._wide_options[a.device]

    @property
    def calls(self) -> list[Seen]:
        with self._lock:
            return list({id(each): each for each in self._seen.values()}.values())

    def summary(self) -> str:
        calls = self.calls
        total = sum(each.count for each in calls)
        notes = dict.fromkeys(text for each in calls for text in each.plan.warnings)
        heading = f"{total} call{'s' * (total != 1)} under {self._target}"
        return "\n".join([heading, *map(str, calls), *(f"warning: {text}" for text in notes)])

    __str__ = summary

    def __enter__(self) -> Self:
        with self._lock:
            if self in self._open:
                raise RuntimeError("this block is open already; call emulate() again")
            self._thread = threading.get_ident()
            self._open.append(self)
            try:
                self._register()
            except BaseException:
                self._open.remove(self)
                raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._lock:
            self._open.remove(self)
            self._register()
        if kind is None and not self._seen:
            _warnings.warn(
                "this block met no product that it emulates, so every bit was torch's own. "
                "It takes torch._scaled_mm and F.scaled_mm, and with linear=True 16-bit layers; "
                "libmmaemu.convert() gives a model FP8 layers",
                NothingEmulatedWarning,
            )

    @classmethod
    def _register(cls) -> None:
        """Overrides just the kernels that an open block needs."""
        from . import _kernels

        for linear, needed in (
            (False, bool(cls._open)),
            (True, any(each.linear for each in cls._open)),
        ):
            if needed and linear not in cls._undo:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered")
                    cls._undo[linear] = _kernels.override(linear, cls._present)
            elif not needed and linear in cls._undo:
                cls._undo.pop(linear)()
        cls._hold_graphs()

    @classmethod
    def _hold_graphs(cls) -> None:
        (_compiling.suspend_graphs if cls._open else _compiling.resume_graphs)()

    @classmethod
    def _present(cls) -> Emulation | None:
        """This thread's innermost block, else the last that any opened."""
        blocks = cls._open[::-1]
        own = (block for block in blocks if block._thread == threading.get_ident())
        return next(own, blocks[0] if blocks else None)

    def run(
        self,
        op: str,
        operands: tuple[Array, Array, Any, Any, Array, Array],
        out_dtype: DType,
        fast: bool,
        out: Array,
    ) -> Array:
        """For the kernels. The operands are scaled_mm()'s first six arguments."""
        options = cast(Options, self._options_for(operands[0]))
        call = ScaledCall(*operands, out_dtype, fast, out, options)
        result = call.result()
        forms = [
            (name, each.format, each.array.shape)
            for name, each in call.arrays.items()
            if not isinstance(each, float)
        ]
        key = (op, *call.options.items(), *forms)
        with self._lock:
            self._hold_graphs()
            if key not in self._seen:
                # Calls that differ only in how their tensors lie are one line.
                plan = call.explain()
                alike = (each for each in self.calls if (each.op, each.plan) == (op, plan))
                self._seen[key] = next(alike, Seen(op, plan))
            self._seen[key].count += 1
        return result


def emulate(*, linear: bool = False, **options: Unpack[TargetOptions]) -> Emulation:
    """In this block, torch's FP8 products have the bits of the profile, preset or GPU.

    It holds for every thread. `linear` adds bf16 and fp16 layers. An unknown split is assumed to be
    none, with a warning, unless splitk="auto".
    """
    return Emulation(linear, options)
