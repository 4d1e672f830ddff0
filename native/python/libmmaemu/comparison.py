"""Where two GPUs part on one model. See docs/models.md."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._arrays import Array
from ._text import counted, progress_bar, table
from .coverage import Coverage
from .emulation import Emulation, emulate
from .errors import InvalidArgumentError, UnsupportedFeatureError
from .plans import is_integer
from .replaying import Replay

if TYPE_CHECKING:
    from ._aten.watching import Watcher

Side: TypeAlias = str | Mapping[str, Any] | Replay
"""A GPU's name, the keywords of emulate(), or a report of replay()."""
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
    tokens: tuple[Array, Array] | None = field(repr=False)
    """Each side's, as [batch, tokens]."""
    layers: dict[str, LayerDifference] = field(repr=False)
    coverage: tuple[Coverage, Coverage] = field(repr=False)

    def __str__(self) -> str:
        lines = [" against ".join(self.names), *self._findings(), *self._caveats()]
        differing = sorted(
            (
                (name or "(the model)", each.differing, each.elements, each.relative)
                for name, each in self.layers.items()
                if each.differing
            ),
            key=lambda row: -row[-1],
        )
        if differing:
            heading = f"{len(differing)} of {counted(len(self.layers), 'module')} differ on the same inputs"
            heading += (
                f"; the {_MOST_LISTED} that differ most:" if len(differing) > _MOST_LISTED else ":"
            )
            titles = ("module", "differing", "of", "relative RMS")
            lines += ["", heading, table(titles, differing[:_MOST_LISTED])]
        return "\n".join(lines)

    def _findings(self) -> Iterator[str]:
        if self.first_layer is None:
            yield "first layer  none: every output has the same bits"
        else:
            when = f", in pass {self.first_pass}" if self.first_pass else ""
            why = (
                ""
                if self.cause == self.first_layer
                else f"; its input comes from {self.cause or 'the model itself'}, which is the cause"
            )
            yield f"first layer  {self.first_layer or '(the model)'}{when}{why}"
        if self.first_token is not None:
            yield f"first token  {self.first_token}, where the two largest logits are {self.margin:g} apart on {self.names[0]}"
        elif self.tokens is not None:
            yield f"first token  none: both choose the same {counted(self.tokens[0].shape[1], 'token')}"

    def _caveats(self) -> Iterator[str]:
        rows = [row for each in self.coverage for row in each.rows]
        work = sum(row.multiply_adds for row in rows)
        if all(row.evidence == "portable" for row in rows if row.multiply_adds):
            yield "They have the same arithmetic here: nothing ran on tensor cores. Try the model in bfloat16 or float16."
        elif self.same_arithmetic:
            yield "They have the same arithmetic here: each operation has the same unit and order on both."
        for kind, text in (
            ("stand-in", "are stand-ins, such as an assumed split, so real GPUs can part sooner"),
            ("missed", "were not emulated"),
        ):
            if share := sum(row.multiply_adds for row in rows if row.evidence == kind):
                yield f"{math.ceil(100 * share / work)}% of the multiply-adds {text}."

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Each module's own difference, in the order in which they run. Returns matplotlib's figure."""
        figure = figure_class()(figsize=(10, 4.5), layout="constrained")
        axes = figure.subplots()
        series = defaultdict(list)
        for place, (name, each) in enumerate(self.layers.items()):
            if each.relative:
                series[re.sub(r".*\.\d+\.", "", name) or "(the model)"].append(
                    (place, each.relative)
                )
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


def figure_class() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UnsupportedFeatureError("a plot needs matplotlib: pip install matplotlib") from None
    return Figure


class _Side(NamedTuple):
    name: str
    options: dict[str, Any]
    copies: int

    def block(self) -> Emulation:
        return emulate(**self.options, progress=False)


def _sides(
    gpus: Sequence[Side], batch_sizes: Sequence[int] | None, shared: dict[str, Any]
) -> list[_Side]:
    gpus, sizes = [gpus] if isinstance(gpus, str) else list(gpus), list(batch_sizes or [1])
    if not all(is_integer(size) and size > 0 for size in sizes):
        raise InvalidArgumentError(f"batch_sizes must be integers above 0, not {sizes}")
    if max(len(gpus), len(sizes)) != 2 or not gpus:
        raise InvalidArgumentError(
            f"compare takes two gpus, or one with two batch_sizes, and has {len(gpus)} and "
            f"{len(batch_sizes or [])}"
        )
    sides = []
    for gpu, size in zip((gpus * 2)[:2], (sizes * 2)[:2], strict=True):
        if isinstance(gpu, Replay):
            name, options = gpu.platform, {"like": gpu}
        elif isinstance(gpu, Mapping):
            options = dict(gpu)
            name = ", ".join(
                str(each) if key == "gpu" else f"{key}={getattr(each, '__name__', each)}"
                for key, each in gpu.items()
            )
        else:
            name, options = gpu, {"gpu": gpu}
        sides.append(
            _Side(f"{name} in a batch of {size}" if batch_sizes else name, shared | options, size)
        )
    return sides


def _logits_of(output: Any, first_input: Any) -> Array:
    """As [batch, tokens, vocabulary]. A plain tensor counts if the model was given tokens."""
    import torch

    logits = getattr(output, "logits", None)
    if isinstance(output, torch.Tensor) and isinstance(first_input, torch.Tensor):
        logits = output if output.ndim == 3 and not first_input.is_floating_point() else None
    if logits is None or logits.ndim not in (2, 3) or logits.shape[-1] < 2:
        return None
    return logits if logits.ndim == 3 else logits[:, None]


def _run(model: Any, inputs: Any, copies: int, generate: int) -> Array:
    """Returns the logits that choose the tokens, or None."""
    import torch

    def repeated(value: Any) -> Any:
        is_batch = isinstance(value, torch.Tensor) and value.ndim > 0
        return torch.cat([value] * copies) if is_batch else value

    is_named = isinstance(inputs, Mapping)
    keywords = {key: repeated(each) for key, each in inputs.items()} if is_named else {}
    arguments = (
        []
        if is_named
        else [*map(repeated, inputs if isinstance(inputs, (tuple, list)) else [inputs])]
    )
    first = next(iter([*arguments, *keywords.values()]), None)
    if not generate:
        return _logits_of(model(*arguments, **keywords), first)
    if hasattr(model, "generation_config"):
        greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": generate}
        found = model.generate(
            *arguments, **keywords | greedy, output_scores=True, return_dict_in_generate=True
        )
        return torch.stack(found.scores, 1)
    steps = []
    for _ in range(generate):
        if len(arguments) != 1 or (logits := _logits_of(model(first), first)) is None:
            raise InvalidArgumentError(
                "generate needs a Hugging Face model, or one from tokens to logits"
            )
        steps.append(logits[:, -1])
        first = torch.cat([first, steps[-1].argmax(-1, keepdim=True)], 1)
    return torch.stack(steps, 1)


def _first_token(first: Array, second: Array) -> tuple[int | None, float | None]:
    """And the margin there."""
    common = tuple(map(slice, map(min, first.shape, second.shape)))
    places = (first[common].argmax(-1) != second[common].argmax(-1)).T.nonzero()
    if not len(places):
        return None, None
    token, row = places[0].tolist()
    largest, following = first[row, token].topk(2).values.tolist()
    return token, largest - following


@contextlib.contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    import torch

    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


def compare(
    model: Any,
    inputs: Any,
    gpus: Sequence[Side],
    generate: int = 0,
    *,
    batch_sizes: Sequence[int] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Comparison:
    """Runs the model as each of two GPUs, and finds the first layer and token at which they part.

    `inputs` is a tensor, a tuple of arguments, or keywords as a tokenizer gives them. `generate`
    asks for so many greedy tokens. One GPU and two `batch_sizes` compare the inputs with so many
    copies of them in one batch. `options` are those of emulate(), for both sides.
    """
    import torch

    from ._aten.watching import FirstDifference, OwnDifferences, Watcher

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(inputs, str):
        raise TypeError(
            'inputs must be tensors, such as tokenizer(text, return_tensors="pt") gives'
        )
    if not is_integer(generate) or generate < 0:
        raise InvalidArgumentError(f"generate must be a count of tokens, not {generate!r}")
    sides = _sides(gpus, batch_sizes, options)
    blocks = [side.block() for side in sides]

    def run(side: _Side, block: Emulation, watcher: Watcher) -> Array:
        with torch.random.fork_rng(devices=[]), block, watcher.on(model):
            return _run(model, inputs, side.copies, generate)

    def count_pass(*_: object) -> None:
        advance(1)

    leader = Watcher()
    first, own = FirstDifference(leader), OwnDifferences(leader)
    with (
        _evaluating(model),
        progress_bar(progress, "comparing", "passes", 3 * max(generate, 1)) as advance,
        model.register_forward_hook(count_pass),
    ):
        logits = run(sides[0], blocks[0], leader), run(sides[1], blocks[1], first)
        run(sides[1], sides[1].block(), own)

    has_tokens = logits[0] is not None
    first_token, margin = _first_token(*logits) if has_tokens else (None, None)
    plans = [block.arithmetic.fingerprints for block in blocks]
    return Comparison(
        names=(sides[0].name, sides[1].name),
        first_layer=first.layer,
        cause=None if first.layer is None else first.cause,
        first_pass=None if first.layer is None else first.in_pass,
        first_token=first_token,
        margin=margin,
        same_arithmetic=first.layer is None
        and plans[0] == plans[1]
        and sides[0].copies == sides[1].copies,
        tokens=(logits[0].argmax(-1), logits[1].argmax(-1)) if has_tokens else None,
        layers={
            name: LayerDifference(
                each.differing,
                each.elements,
                math.sqrt(each.squared_differences / (each.squares or 1)),
            )
            for name, each in own.tallies.items()
        },
        coverage=(blocks[0].coverage, blocks[1].coverage),
    )
