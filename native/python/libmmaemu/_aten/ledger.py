"""Counts what one block has run."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import _warnings
from ..coverage import Coverage, CoverageRow, Evidence
from ..errors import UnreachedWarning, UnsupportedFeatureError
from ..plans import CallPlan
from .modules import ModuleNames


@dataclass
class Seen:
    """Products that have one plan."""

    op: str
    plan: CallPlan
    count: int = 0

    def __str__(self) -> str:
        facts, split = self.plan.details, self.plan.split
        how = "empty"
        if split is not None:
            parts = [f"S = {split.S}", split.scheme, split.merge, split.k_order]
            how = " ".join(each for each in parts if each not in ("none", "wide", "plain"))
            how += f" ({split.source})"
        return (
            f"{self.count:>6} x {self.op} {facts['M']} x {facts['N']} x {facts['K']}, "
            f"{facts['a_format']} x {facts['b_format']} to {facts['out_dtype']}, "
            f"{facts['recipe']}, {'fast' if facts['fast'] else 'slow'}, {how}"
        )


class Ledger:
    """Safe to share between threads. `unreached` is as in emulate(), or None for silence."""

    def __init__(self, unreached: str | None = None) -> None:
        self._bars: list[Callable[[int], object]] = []
        self._unreached = unreached
        self._lock = threading.Lock()
        self._names = ModuleNames()
        self._rows: dict[tuple[str, str, Evidence], list[int]] = {}
        self._seen: dict[object, Seen] = {}

    @contextlib.contextmanager
    def opened(self, bar: Callable[[int], object]) -> Iterator[None]:
        """For each use of the block, with what advances its progress bar."""
        self._bars.append(bar)
        try:
            yield
        finally:
            with self._lock:
                self._bars = [each for each in self._bars if each is not bar]

    @property
    def is_open(self) -> bool:
        return bool(self._bars)

    def add(self, op: str, evidence: Evidence, multiply_adds: int) -> None:
        key = op, self._names.current(), evidence
        with self._lock:
            counts = self._rows.setdefault(key, [0, 0])
            counts[0] += 1
            counts[1] += multiply_adds
            if multiply_adds and self._bars:
                self._bars[-1](multiply_adds)

    def add_plan(self, op: str, plan: CallPlan) -> None:
        """Calls that differ only in how their tensors lie are one line."""
        key = op, plan.sealed, plan.split
        with self._lock:
            if key not in self._seen:
                self._seen[key] = Seen(op, plan)
            self._seen[key].count += 1

    def announce_miss(self, op: str, reason: str) -> None:
        if self._unreached is None:
            return
        module = self._names.current()
        text = f"{op}{module and f' in {module}'} does not get the GPU's arithmetic: {reason}"
        if self._unreached == "raise":
            raise UnsupportedFeatureError(text)
        _warnings.warn(f"{text}. The block's coverage lists all such work", UnreachedWarning)
        self._unreached = None

    @property
    def calls(self) -> list[Seen]:
        with self._lock:
            return list(self._seen.values())

    @property
    def coverage(self) -> Coverage:
        with self._lock:
            return Coverage([CoverageRow(*key, *counts) for key, counts in self._rows.items()])
