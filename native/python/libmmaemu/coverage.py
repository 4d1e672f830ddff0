"""What a block of emulate() reached, and what backs each of its answers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._text import table

Evidence: TypeAlias = Literal[
    "recorded",
    "executed",
    "source",
    "reported",
    "inferred",
    "stand-in",
    "portable",
    "exact",
    "torch",
    "missed",
]
MEANINGS: dict[Evidence, str] = {
    "exact": "is the same on any device",
    "recorded": "equals recordings of a GPU",
    "executed": "equals the GPU's machine code, interpreted on a CPU",
    "source": "follows torch's or FlashAttention's source; no recording backs it",
    "reported": "follows results that others report from a GPU",
    "inferred": "is built from the GPU's own parts; no recording backs the whole",
    "stand-in": "has the GPU's unit and a likely order, or is another vendor's kernel, so the GPU "
    "may give other bits",
    "portable": "is the same on every host, and is not claimed to be the GPU's",
    "torch": "is torch's own, and may depend on the host",
    "missed": "is work of tensor cores that was not emulated",
}
"""From the strongest to the weakest."""


@dataclass(frozen=True)
class CoverageRow:
    op: str
    module: str
    """The innermost that was running. It is empty for the model itself, or outside any."""
    evidence: Evidence
    calls: int
    multiply_adds: int


@dataclass(frozen=True)
class Coverage:
    """Its text has a line for each operation and kind of evidence."""

    rows: list[CoverageRow]

    @property
    def emulated(self) -> int:
        """Multiply-adds, with those of portable products."""
        return sum(row.multiply_adds for row in self.rows) - self.missed

    @property
    def missed(self) -> int:
        return sum(row.multiply_adds for row in self.rows if row.evidence == "missed")

    def __str__(self) -> str:
        calls: Counter[tuple[str, Evidence]] = Counter()
        work: Counter[tuple[str, Evidence]] = Counter()
        for row in self.rows:
            calls[row.op, row.evidence] += row.calls
            work[row.op, row.evidence] += row.multiply_adds
        heading = f"multiply-adds: {self.emulated:,} emulated, {self.missed:,} missed"
        if not calls:
            return heading
        lines = [(*key, calls[key], count or "") for key, count in work.most_common()]
        titles = ("operation", "evidence", "calls", "multiply-adds")
        return "\n".join([heading, table(titles, lines), *legend({kind for _, kind in calls})])


def legend(kinds: set[Evidence]) -> list[str]:
    return [f"{kind}: {meaning}" for kind, meaning in MEANINGS.items() if kind in kinds]
