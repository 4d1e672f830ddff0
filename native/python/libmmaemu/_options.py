"""The keywords of a product. The library's table of options says what each is."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypedDict, cast

from . import _native
from ._arrays import Array, DType
from .errors import InvalidArgumentError
from .plans import CallPlan, SplitRequest, is_integer, split_text
from .platforms import Preset, Profile, target_options


class _Target(TypedDict, total=False):
    """At most one of profile, preset and gpu. With none, MMAEMU_PROFILE, else hopper."""

    profile: str | Profile | None
    preset: str | Preset | None
    gpu: str | None
    strict: bool | None
    backend: str
    threads: int | None
    restart: int | None
    scale_order: str | None
    bias_order: str | None
    merge: str | None
    k_order: str | None
    accumulator: str | None


class BlockOptions(_Target, total=False):
    """Those of emulate() and convert(). A function takes M, N and K, and may return None."""

    splitk: SplitRequest | Callable[[int, int, int], SplitRequest | None]


class Options(_Target, total=False):
    """docs/python.md describes each."""

    splitk: SplitRequest
    plan: CallPlan | None
    recipe: str | None
    fmt: DType | str | tuple[DType | str, DType | str]
    c: Array
    sparse_a: bool
    prune: bool
    lookup_b: bool
    tf32_rounding: str | None


ROWS = {row["name"]: row for row in _native.options()}
_TYPES = {"flag": bool, "integer": int, "text": str}
TARGETS = ("profile", "preset", "gpu")
_OWN_SYNTAX = frozenset({*TARGETS, "splitk"})
_KINDS = {
    key: _TYPES[row["type"]]
    for key, row in ROWS.items()
    if row["type"] in _TYPES and key not in _OWN_SYNTAX
}
DECIDED_BY_PLAN = (_OWN_SYNTAX | (_KINDS.keys() & Options.__annotations__)) - {"backend", "threads"}
"""All that can change a bit."""


def plain_options(given: Mapping[str, Any], keywords: type = Options) -> dict[str, Any]:
    """Checks the keywords, and returns those that are words, numbers or flags of the table."""
    options = target_options(given.get("profile"), given.get("preset"), given.get("gpu"))
    for key, value in given.items():
        if key not in keywords.__annotations__:
            known = ", ".join(keywords.__annotations__)
            raise TypeError(f"unexpected keyword argument {key!r}; the options are {known}")
        kind = CallPlan if key == "plan" else _KINDS.get(key)
        if kind is None or value is None:
            continue
        if not (is_integer(value) if kind is int else isinstance(value, kind)):
            raise TypeError(f"{key} must be {kind.__name__}, not {type(value).__name__}")
        if kind is int and not -(2**31) <= cast(int, value) < 2**31:
            raise InvalidArgumentError(f"{key} = {value} is out of range")
        # "auto" is the signature's default, which leaves it to the variable.
        if key != "plan" and (key, value) != ("backend", "auto"):
            options[key] = value
    if "splitk" in given:
        options["splitk"] = split_text(given["splitk"])
    return options


def target_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """The profile, preset or gpu that they name, if any."""
    return {key: options[key] for key in TARGETS if options.get(key) is not None}


class Habits(NamedTuple):
    fp8: str
    """The format of FP8 there, unless one is given."""
    is_amd: bool


def habits_of(options: Mapping[str, Any]) -> Habits:
    return Habits(*_native.habits(plain_options(target_of(options))))


def check_block_options(given: Mapping[str, Any]) -> None:
    """Finds a bad one now, and not in the middle of a model."""
    fixed = {key: each for key, each in given.items() if key != "splitk" or not callable(each)}
    _native.plan((0, 0, 0, "e4m3", "e4m3"), plain_options(fixed, BlockOptions), False)


def backend_in(options: dict[str, Any]) -> str:
    backend = options.get("backend") or os.environ.get(ROWS["backend"]["variable"]) or "auto"
    return backend.strip().lower()
