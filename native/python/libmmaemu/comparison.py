"""What compare() finds, as data, as a report and as a plot."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

from ._arrays import Array
from ._text import counted, table
from .coverage import Coverage
from .errors import UnsupportedFeatureError

_MOST_LISTED = 10


@dataclass(frozen=True)
class LayerDifference:
    """What a module's own operations add, when it has the first GPU's inputs."""

    differing: int
    elements: int
    relative: float
    """The root mean square of the difference, over that of the values."""


@dataclass(frozen=True)
class Comparison:
    """Its text is its report."""

    names: tuple[str, str]
    first_layer: str | None
    """The first module whose output differs."""
    cause: str | None
    """The one whose own operations do. It is one around first_layer, if that had other inputs."""
    first_pass: int | None
    """The call of the model in which that happens. The prompt's is 0."""
    first_token: int | None
    """Among the generated tokens; without any, the first position whose likeliest token differs."""
    margin: float | None
    """Between the first GPU's two largest logits there."""
    same_arithmetic: bool
    """Every operation had the same plan on both, so no input of this shape would part them."""
    pinned: list[str] = field(repr=False)
    """The converted layers that name a GPU of their own, and so ran as that one on both sides."""
    tokens: tuple[Array, Array] | None = field(repr=False)
    """Each side's, as [batch, tokens]. Padding in a prompt has -1."""
    layers: dict[str, LayerDifference] = field(repr=False)
    coverage: tuple[Coverage, Coverage] = field(repr=False)
    notes: list[str] = field(repr=False)
    """Those of the two blocks, such as that a checkpoint was converted."""

    def __str__(self) -> str:
        heading = " against ".join(self.names)
        return "\n".join([heading, *self._findings(), *self._caveats(), *self._largest()])

    def _findings(self) -> Iterator[str]:
        layer = "none: every output has the same bits"
        if self.first_layer is not None:
            layer = _shown(self.first_layer)
            layer += f", in pass {self.first_pass}" if self.first_pass else ""
            if self.cause is not None and self.cause != self.first_layer:
                layer += f", whose input already differs; the cause is in {_shown(self.cause)}"
        yield f"first layer  {layer}"
        if self.first_token is not None:
            gap = f"the two largest logits are {self.margin:g} apart on {self.names[0]}"
            yield f"first token  {self.first_token}, where {gap}"
        elif self.tokens is not None:
            tokens = counted(self.tokens[0].shape[1], "token")
            yield f"first token  none: both choose the same {tokens}"

    def _caveats(self) -> Iterator[str]:
        rows = [row for each in self.coverage for row in each.rows if row.multiply_adds]
        if self.same_arithmetic:
            why = "each operation has the same unit and order on both"
            if all(row.evidence == "portable" for row in rows):
                why = "nothing ran on tensor cores. Try the model in bfloat16 or float16"
            yield f"They have the same arithmetic here: {why}."
        if self.pinned:
            layers = counted(len(self.pinned), "converted layer")
            yield f"{layers} ran as the GPU given to convert(), on both."
        work = sum(row.multiply_adds for row in rows)
        for kind, text in (
            ("stand-in", "are stand-ins, such as an assumed split, so real GPUs can part sooner"),
            ("missed", "were not emulated"),
        ):
            if share := sum(row.multiply_adds for row in rows if row.evidence == kind):
                yield f"{math.ceil(100 * share / work)}% of the multiply-adds {text}."
        yield from (f"{note}." for note in self.notes)

    def _largest(self) -> Iterator[str]:
        rows = [
            (_shown(name), *astuple(each)) for name, each in self.layers.items() if each.differing
        ]
        if not rows:
            return
        rows.sort(key=lambda row: -row[-1])
        modules = counted(len(self.layers), "module")
        which = f"; the {_MOST_LISTED} that differ most" if len(rows) > _MOST_LISTED else ""
        yield f"\n{len(rows)} of {modules} differ on the same inputs{which}:"
        yield table(("module", "differing", "of", "relative RMS"), rows[:_MOST_LISTED])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draws each module's own difference, and returns matplotlib's figure."""
        figure = figure_class()(figsize=(10, 4.5), layout="constrained")
        axes = figure.subplots()
        series = defaultdict(list)
        for place, (name, each) in enumerate(self.layers.items()):
            if each.relative:
                series[_shown(re.sub(r".*\.\d+\.", "", name))].append((place, each.relative))
        largest = sorted(series, key=lambda kind: -len(series[kind]))
        for kind in largest[10:]:
            series["others"] += series.pop(kind)
        for kind, points in series.items():
            color = "lightgray" if kind == "others" else None
            axes.scatter(
                *zip(*points, strict=True), s=16, color=color, label=kind.replace("$", r"\$")
            )
        if series:
            axes.set_yscale("log")
            figure.legend(loc="outside right center", frameon=False)
        else:
            axes.text(0.5, 0.5, "no module differs", ha="center", transform=axes.transAxes)
        axes.set(
            xlabel="modules, in the order in which they end", ylabel="own difference (relative RMS)"
        )
        axes.set_title(" against ".join(self.names), parse_math=False)
        if path is not None:
            figure.savefig(path)
        return figure


def _shown(module: str) -> str:
    return module or "(the model)"


def figure_class() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UnsupportedFeatureError("a plot needs matplotlib: pip install matplotlib") from None
    return Figure
