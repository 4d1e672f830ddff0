"""Runs recorded operations again, and searches for the configurations that give their bits."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from .._arrays import Array
from ..attending import AttentionConfiguration
from ..coverage import Evidence
from ..errors import MmaemuError
from .arithmetic import Arithmetic
from .operations import operations
from .recording_file import ON_CUDA, Entry, Reader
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
    usual = (None, "fp32", "tensorwise")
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


def _likely_splits(work: Work) -> list[Any]:
    """To try one by one, where identify() cannot see the product's own result."""
    if getattr(work.shape, "kind", None) == "convolution":
        return []
    ways = itertools.product(range(2, 17), ("wide", "narrow", "in-place"))
    return [replace(work.configuration, S=S, scheme="contiguous", merge=merge) for S, merge in ways]


class Search:
    """Needs interception.suspended()."""

    def __init__(self, reader: Reader, arithmetic: Arithmetic) -> None:
        self._reader, self._arithmetic = reader, arithmetic
        self._found: list[Any] = []

    def attempt(self, entry: Entry, configuration: Any = None) -> Outcome:
        outcome = self._run(entry, configuration)[0]
        if (changed := self._reader.change_in(entry)) is None:
            return outcome
        return outcome._replace(failure=f"the tensor {changed} has changed in the file")

    def _run(self, entry: Entry, configuration: Any) -> tuple[Outcome, Callable[[], list[Any]]]:
        """And the search for other configurations."""
        arguments, keywords, recorded = self._reader.values(entry)
        elements = sum(each.numel() for each in recorded)
        if (operation := operations().get(entry.op)) is None or not recorded:
            return Outcome(0, elements, "torch", failure="it is unknown to this version"), list
        own = operation.own_kernel(torch._C.DispatchKey.CPU)
        step = Step(operation.name, self._arithmetic, own)
        step.flags, step.was_on_cuda, step.works = entry.flags, ON_CUDA in entry.flags, []
        step.choice = {} if configuration is None else choice_of(configuration)
        try:
            operation.check_arguments(arguments, keywords)
            found = list(tensors_in(operation.run(step, arguments, keywords)))
            differing = _compared(found, recorded)
        except Exception as error:  # noqa: BLE001 - the arguments are the file's
            failure = str(error).partition("\n")[0] or repr(error)
            return Outcome(0, elements, step.evidence, failure=failure), list
        if not step.works:
            return Outcome(differing, elements, step.evidence), list
        work = max(step.works, key=lambda each: 0 if each.result is None else each.result.numel())

        def search() -> list[Any]:
            expected = _recorded_part(work, found[0], recorded[0])
            try:
                return _likely_splits(work) if expected is None else work.search(expected)
            except MmaemuError:
                return []

        used = configuration or work.configuration
        return Outcome(differing, elements, step.evidence, work.shape, used), search

    def settle(self, entries: list[Entry], first: list[Outcome]) -> tuple[list[Outcome], Any]:
        """For the operations of one shape, and their outcomes without a search.

        One output can fit a configuration by chance. Returns that which fits the most operations,
        if those are at least half, with their outcomes under it.
        """
        usual = first[0].configuration
        trials = {usual: first}

        def score(configuration: Any) -> int:
            return sum(each.is_exact for each in trials[configuration])

        best, vain = usual, 0
        for index, entry in enumerate(entries):
            if not trials[best][index].differing or vain == _MOST_VAIN_SEARCHES:
                continue
            before = best
            others = [each for each in self._found if type(each) is type(best)]
            candidates = self._ranked(self._run(entry, None)[1]()) + others[:_MOST_CANDIDATES]
            fitting = (
                each
                for each in candidates
                if each not in trials and self.attempt(entry, each).is_exact
            )
            for candidate in itertools.islice(fitting, _MOST_CANDIDATES):
                trials[candidate] = [self.attempt(each, candidate) for each in entries]
                best = max(trials, key=score)
                if score(best) == len(entries):
                    break
            vain += 2 * score(best) < len(entries) or best == before
        if 2 * score(best) < len(entries):
            return first, None
        if best != usual and best not in self._found:
            self._found.append(best)
        return trials[best], best

    def _ranked(self, matches: list[Any]) -> list[Any]:
        """A platform repeats itself, so one that another shape has comes first."""
        known = [choice_of(each) for each in self._found]
        return sorted(matches, key=lambda each: choice_of(each) not in known)
