"""Runs recorded operations again, and searches for the configurations that give their bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from .._arrays import Array
from ..attending import AttentionConfiguration
from ..coverage import Evidence
from ..errors import MmaemuError
from .arithmetic import Arithmetic
from .operations import operations
from .recording_file import Entry, Reader
from .step import Choice, Step, Work
from .tensors import count_differing, tensors_in

_MOST_CANDIDATES = 8
_MOST_VAIN_SEARCHES = 3
"""For one shape. On the wrong GPU, every operation would ask for one."""


class Outcome(NamedTuple):
    differing: int
    elements: int
    evidence: Evidence
    shape: Hashable = None
    configuration: Any = None
    failure: str = ""

    @property
    def is_exact(self) -> bool:
        return not self.differing and not self.failure


def choice_of(configuration: Any) -> Choice:
    """Without the options that are as usual, which a profile may refuse."""
    if isinstance(configuration, AttentionConfiguration):
        return {key: each for key, each in vars(configuration).items() if key != "preset"}
    usual = (None, "fp32", "fused", "tensorwise")
    return {
        key: each
        for key, each in configuration.arguments.items()
        if key not in ("preset", "use_fast_accum") and each not in usual
    }


def _compared(found: list[Array], recorded: list[Array]) -> int:
    """Beside the first, a result may be a kernel's own, as saved statistics are."""
    if not found or (found[0].shape, found[0].dtype) != (recorded[0].shape, recorded[0].dtype):
        raise ValueError(f"its output is not {recorded[0].dtype} {list(recorded[0].shape)}")
    pairs = zip(found, recorded, strict=False)
    return sum(count_differing(x, y) for x, y in pairs if (x.shape, x.dtype) == (y.shape, y.dtype))


def _recorded_part(work: Work, out: Array, recorded: Array) -> Array:
    """What the recording has for the work's result; None if that is not in the output."""
    part = work.result
    if part is None or (part.shape, part.dtype) == (out.shape, out.dtype):
        return recorded
    if part.untyped_storage().data_ptr() != out.untyped_storage().data_ptr():
        return None
    return out.copy_(recorded).as_strided(part.shape, part.stride(), part.storage_offset())


class Search:
    """Needs interception.suspended()."""

    def __init__(self, reader: Reader, arithmetic: Arithmetic) -> None:
        self._reader, self._arithmetic = reader, arithmetic
        self._found: list[Any] = []

    def _run(self, entry: Entry, configuration: Any) -> tuple[Outcome, Callable[[], list[Any]]]:
        """And the search for other configurations."""
        arguments, keywords, recorded = self._reader.values(entry)
        elements = sum(each.numel() for each in recorded)
        if (operation := operations().get(entry.op)) is None or not recorded:
            return Outcome(0, elements, "torch", failure="it is unknown to this version"), list
        step = Step(
            operation.name, self._arithmetic, operation.own_kernel(torch._C.DispatchKey.CPU)
        )
        step.flags, step.works = entry.flags, []
        step.choice = {} if configuration is None else choice_of(configuration)
        try:
            operation.check_arguments(arguments, keywords)
            found = list(tensors_in(operation.run(step, arguments, keywords)))
            differing = _compared(found, recorded)
        except Exception as error:  # noqa: BLE001 - the arguments are the file's
            return Outcome(
                0, elements, step.evidence, failure=str(error).partition("\n")[0] or repr(error)
            ), list
        if not step.works:
            return Outcome(differing, elements, step.evidence), list
        work = max(
            step.works, key=lambda each: 0 if each.result is None else math.prod(each.result.shape)
        )

        def search() -> list[Any]:
            expected = _recorded_part(work, found[0], recorded[0])
            try:
                return [] if expected is None else work.search(expected)
            except MmaemuError:
                return []

        used = configuration or work.configuration
        return Outcome(differing, elements, step.evidence, work.shape, used), search

    def attempt(self, entry: Entry, configuration: Any = None) -> Outcome:
        return self._run(entry, configuration)[0]

    def settle(self, entries: list[Entry], first: list[Outcome]) -> tuple[list[Outcome], Any]:
        """For the operations of one shape, and their outcomes without a search.

        One output can fit several configurations. Returns that which fits the most, if any fits.
        """
        trials = {first[0].configuration: first}

        def score(configuration: Any) -> int:
            return sum(each.is_exact for each in trials[configuration])

        best, vain = first[0].configuration, 0
        for index, entry in enumerate(entries):
            if trials[best][index].is_exact or vain == _MOST_VAIN_SEARCHES:
                continue
            before = best
            others = [each for each in self._found if type(each) is type(best)]
            for candidate in (
                self._ranked(self._run(entry, None)[1]())[:_MOST_CANDIDATES]
                + others[:_MOST_CANDIDATES]
            ):
                if candidate in trials or not self.attempt(entry, candidate).is_exact:
                    continue
                trials[candidate] = [self.attempt(each, candidate) for each in entries]
                best = max(trials, key=score)
                if score(best) == len(entries):
                    break
            vain += best == before
        if best != first[0].configuration and best not in self._found:
            self._found.append(best)
        outcomes = [
            next((each for each in tried if each.is_exact), tried[0])
            for tried in zip(trials[best], *trials.values(), strict=True)
        ]
        return outcomes, best if score(best) else None

    def _ranked(self, matches: list[Any]) -> list[Any]:
        """A platform repeats itself, so one that another shape has comes first."""
        known = [choice_of(each) for each in self._found]
        return sorted(matches, key=lambda each: choice_of(each) not in known)
