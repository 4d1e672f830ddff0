"""Runs one model as two GPUs, to find where they part. See docs/models.md."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._arrays import Array
from ._text import progress_bar
from .comparison import Comparison, LayerDifference
from .emulation import Emulation, emulate
from .errors import InvalidArgumentError
from .plans import is_integer
from .replaying import Replay

if TYPE_CHECKING:
    from ._aten.watching import Watcher

Side: TypeAlias = str | Mapping[str, Any] | Replay
"""A GPU's name, the keywords of emulate(), or a report of replay()."""


class _Side(NamedTuple):
    name: str
    options: dict[str, Any]
    copies: int

    def block(self) -> Emulation:
        return emulate(**self.options, progress=False)


def _sides(
    gpus: Sequence[Side], batch_sizes: Sequence[int] | None, shared: dict[str, Any]
) -> list[_Side]:
    gpus, sizes = gpus.split(",") if isinstance(gpus, str) else list(gpus), list(batch_sizes or [1])
    if not all(is_integer(size) and size > 0 for size in sizes):
        raise InvalidArgumentError(f"batch_sizes must be integers above 0, not {sizes}")
    if max(len(gpus), len(sizes)) != 2 or not gpus:
        raise InvalidArgumentError(
            f"compare takes two gpus, or one with two batch_sizes, and has {len(gpus)} and "
            f"{len(batch_sizes or [])}"
        )
    sides = []
    for gpu, size in zip((gpus * 2)[:2], (sizes * 2)[:2], strict=True):
        options: dict[str, Any]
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


class _Choices(NamedTuple):
    logits: Array
    tokens: Array
    """-1 at a prompt's padding."""


def _choices_of(logits: Array, mask: Array = None) -> _Choices | None:
    if logits is None:
        return None
    tokens = logits.argmax(-1)
    is_padded = mask is not None and mask.shape == tokens.shape
    return _Choices(logits, tokens.masked_fill(mask == 0, -1) if is_padded else tokens)


def _run(model: Any, inputs: Any, copies: int, generate: int) -> _Choices | None:
    """On a copy of the inputs, since a model extends a cache that it is given."""
    import torch

    def repeated(value: Any) -> Any:
        is_batch = isinstance(value, torch.Tensor) and value.ndim > 0
        return torch.cat([value] * copies) if is_batch else copy.deepcopy(value)

    arguments, keywords = [], {}
    if isinstance(inputs, Mapping):
        keywords = {key: repeated(each) for key, each in inputs.items()}
    else:
        arguments = [*map(repeated, inputs if isinstance(inputs, (tuple, list)) else [inputs])]
    first = next(iter([*arguments, *keywords.values()]), None)
    if not generate:
        logits = _logits_of(model(*arguments, **keywords), first)
        return _choices_of(logits, keywords.get("attention_mask"))
    if hasattr(model, "generation_config"):
        greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": generate}
        found = model.generate(
            *arguments, **keywords | greedy, output_scores=True, return_dict_in_generate=True
        )
        return _Choices(torch.stack(found.scores, 1), found.sequences[:, -len(found.scores) :])
    steps = []
    for _ in range(generate):
        if len(arguments) != 1 or (logits := _logits_of(model(first), first)) is None:
            raise InvalidArgumentError(
                "generate needs a Hugging Face model, or one from tokens to logits"
            )
        steps.append(logits[:, -1])
        first = torch.cat([first, steps[-1].argmax(-1, keepdim=True)], 1)
    return _choices_of(torch.stack(steps, 1))


def _first_token(first: _Choices, second: _Choices) -> tuple[int | None, float | None]:
    """And the margin there."""
    from ._aten.tensors import common_part

    tokens, others = common_part(first.tokens, second.tokens)
    if not len(places := (tokens != others).T.nonzero()):
        return None, None
    token, row = places[0].tolist()
    largest, following = first.logits[row, token].topk(2).values.tolist()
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

    from ._aten.converted import names_a_gpu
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

    def run(side: _Side, block: Emulation, watcher: Watcher) -> _Choices | None:
        with torch.random.fork_rng(devices=[]), block, watcher.on(model):
            return _run(model, inputs, side.copies, generate)

    def count_pass(*_: object) -> None:
        advance(1)

    leader = Watcher()
    copies = sides[0].copies, sides[1].copies
    first, own = FirstDifference(leader, copies), OwnDifferences(leader, copies)
    with (
        _evaluating(model),
        progress_bar(progress, "comparing", "passes", 3 * max(generate, 1)) as advance,
        model.register_forward_hook(count_pass),
    ):
        ours, theirs = run(sides[0], blocks[0], leader), run(sides[1], blocks[1], first)
        run(sides[1], sides[1].block(), own)

    first_token, margin = _first_token(ours, theirs) if ours and theirs else (None, None)
    plans = [block.arithmetic.fingerprints for block in blocks]
    return Comparison(
        names=(sides[0].name, sides[1].name),
        first_layer=first.layer,
        cause=None if first.layer is None else first.cause,
        first_pass=None if first.layer is None else first.in_pass,
        first_token=first_token,
        margin=margin,
        same_arithmetic=first.layer is None and plans[0] == plans[1] and copies[0] == copies[1],
        pinned=[name for name, each in model.named_modules() if names_a_gpu(each)],
        tokens=(ours.tokens, theirs.tokens) if ours and theirs else None,
        layers={
            name: LayerDifference(
                each.differing,
                each.elements,
                math.sqrt(each.squared_differences / (each.squares or 1)),
            )
            for name, each in own.tallies.items()
        },
        coverage=(blocks[0].coverage, blocks[1].coverage),
        notes=list(dict.fromkeys(blocks[0].notes + blocks[1].notes)),
    )
