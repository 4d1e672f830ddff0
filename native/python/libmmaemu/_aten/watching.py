"""Holds one run of a model against another, at the inputs and outputs of each module."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._arrays import Array
from . import interception
from .tensors import common_part, count_differing, tensors_in, without_repeats

Place: TypeAlias = tuple[str, bool, int]
"""A module's name, whether it is that module's output, and how many came before."""


def _finite(tensor: Array) -> Array:
    """In fp64, with zeros for NaN and Inf."""
    return tensor.double().nan_to_num(0, 0, 0)


@dataclass
class Tally:
    differing: int = 0
    elements: int = 0
    squared_differences: float = 0
    squares: float = 0

    def add(self, first: Array, second: Array, differing: int) -> None:
        self.differing += differing
        self.elements += first.numel()
        wide = _finite(first)
        self.squares += float(wide.square().sum())
        if differing:
            self.squared_differences += float((wide - _finite(second)).square().sum())


class Watcher:
    """By itself it keeps what it sees."""

    def __init__(self) -> None:
        self.kept: dict[Place, list[Array]] = {}
        self.passes = 0
        """Of the outermost modules, that have ended."""
        self._running: list[str] = []
        self._counts: Counter[tuple[str, bool]] = Counter()

    @contextlib.contextmanager
    def on(self, model: Any) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            for name, module in model.named_modules():
                enter, leave = (
                    functools.partial(self._enter, name),
                    functools.partial(self._leave, name),
                )
                hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def _enter(self, name: str, module: Any, arguments: Any, keywords: Any) -> None:
        if self._running:
            self._show(name, False, (arguments, keywords))
        self._running.append(name)

    def _leave(self, name: str, module: Any, arguments: Any, output: Any) -> None:
        self._show(name, True, output)
        self._running.pop()
        self.passes += not self._running

    def _show(self, name: str, is_output: bool, values: Any) -> None:
        place = name, is_output, self._counts[name, is_output]
        self._counts[name, is_output] += 1
        with interception.suspended():
            tensors = [each for each in tensors_in(values) if each.is_floating_point()]
            self.see(place, self._running[-1], tensors)

    def see(self, place: Place, author: str, tensors: list[Array]) -> None:
        """`author` is the innermost module that is running."""
        self.kept[place] = [each.clone() for each in tensors]


def _is_repeated(tensor: Array, axis: int, copies: int) -> bool:
    """Experts sort their rows, and then the first of them are not the first copy's."""
    if tensor.shape[axis] % copies:
        return False
    parts = _finite(tensor).chunk(copies, axis)
    return bool((parts[0] - parts[-1]).norm() <= parts[0].norm() / 16)


class Follower(Watcher):
    """Compares with what another has kept. Each run has so many copies of the inputs."""

    def __init__(self, leader: Watcher, copies: tuple[int, int]) -> None:
        super().__init__()
        self._leader, self._copies = leader, copies

    def pairs(self, place: Place, tensors: list[Array]) -> Iterator[tuple[Array, Array, int]]:
        """The parts that correspond, and how many of their elements differ."""
        for pair in zip(self._leader.kept.get(place, ()), tensors, strict=False):
            first, second = pair
            if (first.ndim, first.dtype) != (second.ndim, second.dtype):
                continue
            axes = [axis for axis in range(first.ndim) if first.shape[axis] != second.shape[axis]]
            sides = zip(pair, self._copies, strict=True)
            if all(_is_repeated(each, axis, copies) for each, copies in sides for axis in axes):
                first, second = common_part(first, second)
                yield first, second, count_differing(first, second)


class FirstDifference(Follower):
    layer: str | None = None
    """The first whose output differs."""
    cause: str | None = None
    """The one whose own operations first differ."""
    in_pass = 0

    def see(self, place: Place, author: str, tensors: list[Array]) -> None:
        if self.layer is None and any(differing for *_, differing in self.pairs(place, tensors)):
            self.cause = author if self.cause is None else self.cause
            if place[1]:
                self.layer, self.in_pass = author, self.passes


class OwnDifferences(Follower):
    """Puts the leader's values in place of any that differ, so that no difference is passed on."""

    def __init__(self, leader: Watcher, copies: tuple[int, int]) -> None:
        super().__init__(leader, copies)
        self.tallies: dict[str, Tally] = {}

    def see(self, place: Place, author: str, tensors: list[Array]) -> None:
        for first, second, differing in self.pairs(place, tensors):
            if differing or place[1]:
                self.tallies.setdefault(author, Tally()).add(first, second, differing)
            if differing:
                own = without_repeats(second)
                own.copy_(first[tuple(map(slice, own.shape))])
