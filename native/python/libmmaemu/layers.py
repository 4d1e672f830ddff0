"""Gives a torch model's linear layers emulated FP8 products, and measures their error."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _arrays, _warnings
from ._arrays import DType
from ._options import BlockOptions, check_block_options, target_of
from ._text import table
from .errors import InvalidArgumentError, NothingEmulatedWarning

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._aten.converted import Forward, Settings
    from ._aten.weights import Quantizer

_STAGES = ("quantizing", "accumulating", "casting", "total")


@dataclass(frozen=True)
class LayerError:
    """What each stage adds, as a root mean square relative to the layer's exact output."""

    quantizing: float
    accumulating: float
    casting: float
    total: float
    calls: int


class ErrorReport(dict[str, LayerError | None]):
    """By the layers' names. None for a layer that was never called."""

    def __str__(self) -> str:
        rows = [
            [
                name,
                *(f"{getattr(error, stage):.2e}" if error else "not called" for stage in _STAGES),
            ]
            for name, error in self.items()
        ]
        return table(("layer", "quantising", "accumulating", "cast", "total"), rows)


def _keep_unfused(*arguments: object) -> None:
    """Any hook keeps TransformerEncoderLayer from its fused path, which calls no layer."""


def _combined(samples: list[dict[str, Any]]) -> LayerError | None:
    count = sum(each["samples"] for each in samples)
    if not samples:
        return None
    squares = (
        sum(each["samples"] * float(each[stage]) ** 2 for each in samples) for stage in _STAGES
    )
    quantizing, accumulating, casting, total = (
        math.sqrt(each / count) if count else math.nan for each in squares
    )
    return LayerError(quantizing, accumulating, casting, total, len(samples))


class Conversion:
    """What convert() did. As a context manager, it restores the model at the end."""

    def __init__(
        self,
        forwards: list[Forward],
        skipped: dict[str, str],
        unused: list[str],
        undo: contextlib.ExitStack,
    ) -> None:
        self._forwards, self._undo = forwards, undo
        self.converted = [forward.name for forward in forwards]
        self.skipped = skipped
        """The name of each layer or matrix of weights that is left, and the reason."""
        self.unused = unused
        """The checkpoint's quantised tensors that no layer has taken."""

    def restore(self) -> None:
        self._undo.close()

    @contextlib.contextmanager
    def measure(self) -> Iterator[ErrorReport]:
        """The report is filled at the block's end, from up to 256 outputs of each call in it."""
        report = ErrorReport()
        for forward in self._forwards:
            forward.samples = []
        try:
            yield report
        finally:
            for forward in self._forwards:
                report[forward.name], forward.samples = _combined(forward.samples or []), None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.restore()

    def __str__(self) -> str:
        lines = [f"converted {len(self.converted)}: {', '.join(self.converted)}"]
        return "\n".join(lines + [f"skipped {name}: {why}" for name, why in self.skipped.items()])


def _try_out(settings: Settings, quantizer: Quantizer, has_bias: bool) -> None:
    """Finds a bad setting before the model is changed. It is neither counted nor recorded."""
    import torch

    from ._aten.converted import TrialForward
    from ._aten.weights import ALIGNMENT

    zeros = torch.zeros(ALIGNMENT, ALIGNMENT, dtype=torch.bfloat16, device="cpu")
    with _warnings.silenced():
        TrialForward("", None, settings, quantizer).multiply(
            zeros, None, zeros, zeros[0] if has_bias else None
        )


def _uninstall(forward: Forward, earlier: Forward | None) -> None:
    attributes = vars(forward.module)
    if attributes.get("forward") is forward:
        del attributes["forward"]
        attributes.update({"forward": earlier} if earlier else {})


def _install(forwards: list[Forward], model: Any) -> contextlib.ExitStack:
    """Returns what undoes it."""
    import torch

    undo = contextlib.ExitStack()
    for forward in forwards:
        undo.callback(_uninstall, forward, vars(forward.module).get("forward"))
        forward.module.forward = forward
    for module in model.modules():
        if isinstance(module, torch.nn.TransformerEncoderLayer):
            undo.callback(module.register_forward_pre_hook(_keep_unfused).remove)
        if isinstance(module, torch.nn.TransformerEncoder):
            undo.callback(setattr, module, "use_nested_tensor", module.use_nested_tensor)
            module.use_nested_tensor = False
    return undo


def convert(
    model: Any,
    *,
    include: Callable[[str, Any], bool] | None = None,
    tied_heads: bool = False,
    recipe: str | None = None,
    dtype: DType | str = None,
    checkpoint: str | os.PathLike[str] | None = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    **options: Unpack[BlockOptions],
) -> Conversion:
    """Changes Linear, Conv1D and experts in place, or those that include(name, layer) takes.

    Each then quantises its input, and its weight if that has changed, to `dtype` by the recipe, and
    fuses its bias. With a `checkpoint`, the weights' codes, scales and recipes are those stored
    there. The product's output is out_dtype: by default the input's type if that has 16 bits, else
    bfloat16. It is then cast to the input's type. No parameter is changed. With no target of their
    own, the layers follow a block of emulate(), and with no `dtype` they take that GPU's own FP8.
    """
    import torch

    from ._aten import interception
    from ._aten.checkpoint import Checkpoint, StoredWeights
    from ._aten.choosing import Chooser
    from ._aten.converted import Settings
    from ._aten.weights import Quantizer

    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {out_dtype!r}")
    states_a_recipe = (recipe, dtype) != (None, None)
    check_block_options(options)
    recipe = recipe or "tensorwise"
    format = None if dtype is None else _arrays.named_format(dtype)
    quantizer = functools.partial(Quantizer, recipe, format)
    block = interception.blocks.present()
    own = {key: each for key, each in options.items() if each is not None}
    settings = Settings(out_dtype, use_fast_accum, own, block.options if block else {})
    stored = None if checkpoint is None else Checkpoint(checkpoint)
    with interception.suspended():
        chosen = Chooser(model, settings, quantizer, stored, include, tied_heads)
    forwards = chosen.forwards
    has_codes = [each.name for each in forwards if isinstance(each.weights, StoredWeights)]
    if has_codes and states_a_recipe:
        raise InvalidArgumentError(
            f"{has_codes[0]} has a checkpoint's own recipe and dtype, so give neither"
        )
    has_bias = any(getattr(each.module, "bias", None) is not None for each in forwards)
    # The default profile has no block scales, and a later block may name a GPU that has.
    has_target = block is not None or target_of(own)
    if not has_codes and (has_target or recipe in ("tensorwise", "rowwise")):
        _try_out(settings, quantizer(), has_bias)
    unused = list(stored.unused) if stored else []
    conversion = Conversion(forwards, chosen.skipped, unused, _install(forwards, model))
    if not forwards:
        _warnings.warn(f"no layer is converted\n{conversion}", NothingEmulatedWarning)
    return conversion
