"""Gives a torch model's linear layers emulated FP8 products, and measures their error."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from . import _arrays
from ._arrays import Array, DType
from ._call import Options, ScaledCall, TargetOptions, plain_options
from .errors import InvalidArgumentError, MmaemuError, UnsupportedFeatureError
from .operands import Quantized, quantize
from .scales import default_format

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_STAGES = ("quantizing", "accumulating", "casting", "total")
_ALIGNMENT = 16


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
        width = max(map(len, ["layer", *self]))
        titles = ("quantising", "accumulating", "cast", "total")
        lines = ["layer".ljust(width) + "".join(f"{title:>14}" for title in titles)]
        for name, error in self.items():
            cells = (
                [f"{getattr(error, stage):>14.2e}" for stage in _STAGES]
                if error
                else ["    not called"]
            )
            lines.append(name.ljust(width) + "".join(cells))
        return "\n".join(lines)


@dataclass(frozen=True)
class _Settings:
    recipe: str
    format: str
    out_dtype: DType
    fast: bool
    options: Options


class _Forward:
    """Stands in for one module's forward(). The module keeps its class, hooks and parameters."""

    def __init__(self, name: str, module: Any, settings: _Settings) -> None:
        self.name, self.module, self.settings = name, module, settings
        self.samples: list[dict[str, Any]] | None = None
        self._weight: tuple[object, Quantized] | None = None

    def _values(self) -> Array:
        """[N, K], with zeros up to the sizes that cuBLASLt takes."""
        weight = self.module.weight.detach()
        return _padded(weight.T if _is_conv1d(self.module) else weight, rows=True)

    def _quantized_weight(self) -> Quantized:
        weight, settings = self.module.weight, self.settings
        state = (id(weight), weight.data_ptr(), None if weight.is_inference() else weight._version)
        if self._weight is None or self._weight[0] != state:
            tiles = settings.recipe.startswith("blockwise")
            codes = quantize(self._values(), settings.format, recipe=settings.recipe, tiles=tiles)
            self._weight = state, codes.T
        return self._weight[1]

    def __call__(self, input: Array) -> Array:
        try:
            return self._run(input)
        except MmaemuError as error:
            raise type(error)(f"{self.name or 'the layer'}: {error}") from None

    def _run(self, input: Array) -> Array:
        import torch

        module, settings = self.module, self.settings
        if torch.is_grad_enabled() and (input.requires_grad or module.weight.requires_grad):
            raise UnsupportedFeatureError("an emulated layer has no gradient. Use torch.no_grad()")
        n, k = module.weight.shape[:: -1 if _is_conv1d(module) else 1]
        if input.shape[-1:] != (k,):
            raise InvalidArgumentError(f"the input is {list(input.shape)}, not [..., {k}]")
        if input.numel() == 0:
            return type(module).forward(module, input)
        values = _padded(input.reshape(-1, k), rows=False)
        a, b = quantize(values, settings.format, recipe=settings.recipe), self._quantized_weight()
        dtype = settings.out_dtype or (input.dtype if input.dtype.itemsize == 2 else torch.bfloat16)
        bias = (
            None if module.bias is None else _padded(module.bias.detach()[None], False)[0].to(dtype)
        )
        call = ScaledCall(
            a.codes,
            b.codes,
            a.scale,
            b.scale,
            bias,
            None,
            dtype,
            settings.fast,
            None,
            settings.options,
        )
        out = call.result()
        if self.samples is not None:
            self.samples.append(self._measure(call, out, values))
        return out[:, :n].to(input.dtype).contiguous().reshape(*input.shape[:-1], n)

    def _measure(self, call: ScaledCall, out: Array, values: Array) -> dict[str, Any]:
        library = call.library
        call.move_to_host()
        matrices = [
            library.host_matrix(each, each.shape[1]) for each in (out, values, self._values())
        ]
        return call.planned().errors(*map(library.view, (call.a, call.b, *matrices)))


def _padded(matrix: Array, rows: bool) -> Array:
    import torch

    down, across = (-size % _ALIGNMENT for size in matrix.shape)
    padding = (0, across, 0, down if rows else 0)
    return torch.nn.functional.pad(matrix, padding) if any(padding) else matrix


def _is_conv1d(module: Any) -> bool:
    """Hugging Face's layer, whose weight is [K, N]."""
    return type(module).__name__ == "Conv1D" and hasattr(module, "nf")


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

    def __init__(self, forwards: list[_Forward], skipped: dict[str, str]) -> None:
        self._forwards = forwards
        self.converted = [forward.name for forward in forwards]
        self.skipped = skipped
        """Each layer's name, and the reason."""

    def restore(self) -> None:
        for forward in self._forwards:
            if vars(forward.module).get("forward") is forward:
                del forward.module.forward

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


def _reason_to_skip(module: Any, parent: Any, ties: list[str]) -> str | None:
    import torch

    if "forward" in vars(module):
        return (
            "it is converted already"
            if isinstance(module.forward, _Forward)
            else "its forward is patched"
        )
    if not _is_conv1d(module) and type(module).forward is not torch.nn.Linear.forward:
        return "its class has a forward of its own"
    if isinstance(parent, torch.nn.MultiheadAttention):
        return "MultiheadAttention uses its weight without calling it"
    if _arrays.format_of(module.weight.dtype) not in ("fp64", "fp32", "bf16", "fp16"):
        return f"its weight is {module.weight.dtype}"
    return f"its weight is tied to {ties[0]}; tied_heads=True converts it" if ties else None


def convert(
    model: Any,
    *,
    include: Callable[[str, Any], bool] | None = None,
    tied_heads: bool = False,
    recipe: str = "tensorwise",
    dtype: DType | str = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    **options: Unpack[TargetOptions],
) -> Conversion:
    """Changes the Linear and Conv1D layers in place, or those that include(name, layer) takes.

    Each then quantises its weight once and its input at each call, to `dtype` by the recipe, and
    fuses its bias. The product's output is out_dtype: by default the input's type if that has 16
    bits, else bfloat16. It is then cast to the input's type. No parameter is changed.
    """
    import torch

    format = default_format(recipe) if dtype is None else _arrays.named_format(dtype)
    given = cast(Options, TargetOptions(splitk="assume") | options)
    plain_options(given)
    settings = _Settings(
        recipe, format, out_dtype, use_fast_accum, given | Options(fmt=format, recipe=recipe)
    )
    # Finds a bad setting now, before the model is changed.
    trial = quantize(torch.zeros(_ALIGNMENT, _ALIGNMENT, device="cpu"), format, recipe=recipe)
    dry = settings.options | Options(splitk=1)
    operands = (trial.codes, trial.T.codes, trial.scale, trial.T.scale, None, None)
    ScaledCall(*operands, out_dtype or torch.bfloat16, use_fast_accum, None, dry).run(
        out_dtype or torch.bfloat16, warns=False
    )

    modules = dict(model.named_modules())
    embeddings = defaultdict(list)
    for name, module in modules.items():
        if isinstance(module, torch.nn.Embedding):
            embeddings[id(module.weight)].append(name)
    forwards, skipped = [], {}
    for name, module in modules.items():
        if not (isinstance(module, torch.nn.Linear) or _is_conv1d(module)):
            continue
        ties = [] if tied_heads else embeddings[id(module.weight)]
        reason = _reason_to_skip(module, modules.get(name.rpartition(".")[0]), ties)
        if include is not None and not include(name, module):
            reason = "the filter leaves it out"
        if reason is None:
            forwards.append(_Forward(name, module, settings))
        else:
            skipped[name] = reason
    for forward in forwards:
        forward.module.forward = forward
    return Conversion(forwards, skipped)
