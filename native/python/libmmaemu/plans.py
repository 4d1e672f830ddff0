"""What planning decides, as plain data that can be pickled."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, cast

from .errors import InvalidArgumentError, MmaemuError, UnknownNameError


def is_integer(value: object) -> bool:
    """Python's or NumPy's."""
    return isinstance(value, (int, numbers.Integral)) and not isinstance(value, bool)


@dataclass(frozen=True)
class SplitK:
    S: int = 1
    scheme: str = "none"
    merge: str = "wide"
    k_order: str = "plain"

    def __post_init__(self) -> None:
        if not is_integer(self.S) or self.S < 1:
            raise InvalidArgumentError(f"S must be an integer of 1 or more, not {self.S!r}")
        valid = ("none",) if self.S == 1 else ("serial", "pairwise", "contiguous")
        if self.scheme not in valid:
            raise InvalidArgumentError(
                f"S = {self.S} takes the scheme {' or '.join(valid)}, not {self.scheme!r}"
            )


SplitRequest: TypeAlias = (
    Literal["auto", "assume", "predict", 1] | SplitK | tuple[int, str] | tuple[int, str, str]
)


@dataclass(frozen=True)
class SplitDecision:
    S: int
    scheme: str
    source: str
    verified: bool
    table_id: str | None
    note: str
    merge: str = "wide"
    k_order: str = "plain"
    confidence: float | None = None
    """Of a prediction, from 0 to 1."""

    @property
    def splitk(self) -> SplitK:
        return SplitK(self.S, self.scheme, self.merge, self.k_order)


@dataclass
class CallPlan:
    """What scaled_mm() would do. Given back as its `plan`, it runs a part of that product."""

    validation: Literal["ok"] | tuple[str, str] = "ok"
    """Otherwise the name and the message of the error that the call would raise."""
    profile: str = ""
    preset: str = ""
    preset_maturity: str = ""
    split: SplitDecision | None = None
    backend: str = ""
    fallbacks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """The plan as `mmaemu explain --json` has it."""
    sealed: str = field(default="", repr=False)
    """The library's own plan, which is what a part runs."""
    keywords: dict[str, Any] = field(default_factory=dict, repr=False)


def split_text(splitk: SplitRequest) -> str:
    if isinstance(splitk, str):
        if splitk in ("auto", "assume", "predict"):
            return splitk
    elif isinstance(splitk, SplitK):
        return f"{splitk.S},{splitk.scheme},{splitk.merge},{splitk.k_order}"
    elif is_integer(splitk):
        return "1" if splitk == 1 else split_text(SplitK(cast(int, splitk)))
    elif isinstance(splitk, (tuple, list)) and len(splitk) in (2, 3):
        return split_text(SplitK(*splitk))
    raise TypeError(
        f'splitk must be "auto", "assume", "predict", 1, a SplitK or (S, scheme), not {splitk!r}'
    )


def failure_of(error: Exception) -> tuple[str, str]:
    """Invalid arguments have the names of Python's own errors, which they also are."""
    if isinstance(error, InvalidArgumentError):
        return "KeyError" if isinstance(error, UnknownNameError) else "ValueError", str(error)
    return type(error).__name__ if isinstance(error, MmaemuError) else "TypeError", str(error)


def call_plan(details: dict[str, Any], refusal: Exception | None) -> CallPlan:
    split, found = details["split"], details["warnings"]
    return CallPlan(
        validation="ok" if refusal is None else failure_of(refusal),
        profile=details["profile"] or "",
        preset=details["preset"],
        preset_maturity=details["preset_maturity"] or "",
        split=SplitDecision(**split) if split and refusal is None else None,
        backend=details["backend"] or "",
        fallbacks=[each["message"] for each in found if each["name"] == "BackendFallbackWarning"],
        warnings=[each["message"] for each in found],
        details=details,
    )
