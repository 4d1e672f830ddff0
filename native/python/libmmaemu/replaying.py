"""Runs a recording again without its GPU, operation by operation. See docs/models.md."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native, _warnings
from ._text import counted, progress_bar, table
from .attending import AttentionConfiguration
from .coverage import Evidence
from .errors import MmaemuError
from .identification import Configuration

if TYPE_CHECKING:
    from ._aten.recording_file import Reader

_MOST_LISTED = 20


@dataclass(frozen=True)
class ReplayRow:
    index: int
    op: str
    module: str
    exact: bool
    differing: int
    elements: int
    evidence: Evidence
    configuration: Configuration | AttentionConfiguration | None
    """Of a product or attention: that which gives its bits, or else the likeliest."""
    failure: str
    """Why it could not run, or which of its tensors has changed in the file."""


def _text_of(configuration: Configuration | AttentionConfiguration | None) -> str:
    if isinstance(configuration, AttentionConfiguration):
        kernel, _, key_block, splits = vars(configuration).values()
        return f"build {kernel}, blocks of {key_block} keys, S = {splits}"
    if configuration is None:
        return ""
    parts = [f"S = {configuration.S}"]
    if configuration.S > 1:
        parts = [f"S = {configuration.S} {configuration.scheme}", f"merge {configuration.merge}"]
    usual = (None, "plain", "fp32", "fused")
    for key in ("k_order", "accumulator", "restart", "scale_order", "bias_order", "tf32_rounding"):
        if (value := getattr(configuration, key)) not in usual:
            parts.append(f"{key} {value}")
    return ", ".join(parts)


@dataclass(frozen=True)
class Replay:
    """Its text is its report. emulate() takes it as `like`."""

    platform: str
    """Where it was recorded."""
    target: dict[str, Any]
    """The gpu, preset or profile that it was replayed as."""
    rows: list[ReplayRow] = field(repr=False)
    choices: dict[Hashable, Mapping[str, Any]] = field(repr=False)
    attention: dict[str, Any] = field(repr=False)
    flags: list[str] | None = field(repr=False)
    """torch's settings, such as for TF32, if the whole run had the same."""

    @property
    def total(self) -> int:
        return len(self.rows)

    @property
    def exact(self) -> int:
        return sum(row.exact for row in self.rows)

    @property
    def unreproduced(self) -> list[ReplayRow]:
        return [row for row in self.rows if not row.exact]

    def __str__(self) -> str:
        totals = Counter((row.op, _text_of(row.configuration)) for row in self.rows)
        wrong = self.unreproduced
        misses = Counter((row.op, _text_of(row.configuration)) for row in wrong)
        kinds = [(*key, count - misses[key], count) for key, count in sorted(totals.items())]
        lines = [
            f"recorded on {self.platform}",
            f"replayed as {', '.join(self.target.values())}",
            f"{self.exact:,} of {counted(self.total, 'operation')} are exact",
            "",
            table(("operation", "configuration", "exact", "of"), kinds),
        ]
        listed = [
            (
                row.index,
                row.op,
                row.module,
                row.evidence,
                row.failure or f"{row.differing:,} of {row.elements:,}",
            )
            for row in wrong[:_MOST_LISTED]
        ]
        if wrong:
            titles = ("index", "operation", "module", "our evidence", "elements that differ")
            lines += ["", "not reproduced:", table(titles, listed)]
        if len(wrong) > _MOST_LISTED:
            lines.append(f"and {len(wrong) - _MOST_LISTED:,} more")
        return "\n".join(lines)


def _recorded_target(reader: Reader) -> dict[str, Any]:
    """A CPU has none, and gets the default."""
    failure = None
    for target in reader.targets or [{}]:
        try:
            profile, *_ = _native.hardware(target)
        except MmaemuError as error:
            failure = error
        else:
            return target or {"profile": profile}
    raise type(failure or MmaemuError())(
        f"{reader.path} is from {reader.description}, so name a gpu: {failure}"
    )


def replay(
    path: str | os.PathLike[str], gpu: str | None = None, *, progress: bool | None = None
) -> Replay:
    """Runs each operation of a recording on its recorded inputs, as its own GPU or as `gpu`.

    Where the bits differ, it searches for the split, merge or build of attention that gives them.
    """
    import torch

    from ._aten import interception
    from ._aten.arithmetic import Arithmetic
    from ._aten.operations import name_of
    from ._aten.recording_file import Reader
    from ._aten.search import Search, choice_of
    from ._aten.step import FLAGS

    with interception.suspended(), _warnings.silenced(), torch.no_grad():
        reader = Reader(path)
        entries = reader.entries
        target = _recorded_target(reader) if gpu is None else {"gpu": gpu}
        attention: dict[str, Any] = {"sms": reader.sms} if reader.sms and gpu is None else {}
        search = Search(reader, Arithmetic(target, attention=attention))
        outcomes, by_shape, choices = [], defaultdict(list), {}
        with progress_bar(progress, "replaying", "operations", len(entries)) as advance:
            for index, entry in enumerate(entries):
                outcomes.append(search.attempt(entry))
                # What fits a CPU's output does so by chance.
                if outcomes[index].shape is None or not reader.targets:
                    advance(1)
                else:
                    by_shape[outcomes[index].shape].append(index)
            for shape, indices in by_shape.items():
                own = [entries[index] for index in indices], [outcomes[index] for index in indices]
                settled, configuration = search.settle(*own)
                for index, outcome in zip(indices, settled, strict=True):
                    outcomes[index] = outcome
                if configuration is not None:
                    choices[shape] = choice_of(configuration)
                advance(len(indices))

    builds = Counter(each["kernel"] for each in choices.values() if "kernel" in each)
    if builds and (usual := builds.most_common(1)[0][0]) != "torch":
        attention["kernel"] = usual
    rows = [
        ReplayRow(
            index,
            name_of(entry.op),
            entry.module,
            each.is_exact,
            each.differing,
            each.elements,
            each.evidence,
            each.configuration,
            each.failure,
        )
        for index, (entry, each) in enumerate(zip(entries, outcomes, strict=True))
    ]
    settings = {tuple(each for each in entry.flags if each in FLAGS) for entry in entries}
    flags: list[str] | None = list(*settings) if len(settings) == 1 else None
    return Replay(reader.description, target, rows, choices, attention, flags)
