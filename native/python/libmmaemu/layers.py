"""Gives a torch model's linear layers emulated FP8 products, and measures their error."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from . import _arrays, _running, _warnings
from ._arrays import Array, DType
from ._compiling import untraced
from ._options import Options, TargetOptions, plain_options
from ._scaled_call import ScaledCall
from .errors import (
    InvalidArgumentError,
    MmaemuError,
    NothingEmulatedWarning,
    UnsupportedFeatureError,
)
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


def _keep_unfused(*arguments: object) -> None:
    """Any hook keeps TransformerEncoderLayer from its fused path, which calls no layer."""


def _fingerprint(weight: Array) -> list[Array]:
    """torch's version counter misses a change through `data`.

    The sums wrap, and so can miss a like change to every element, which the first row shows.
    """
    import torch

    bits = weight.detach().view(getattr(torch, f"int{8 * weight.itemsize}"))
    return [bits[:1].clone(), *(bits.sum(axis, dtype=bits.dtype) for axis in (0, 1))]


class _Forward:
    """Stands in for one module's forward(). The module keeps its class, hooks and parameters."""

    def __init__(self, name: str, module: Any, settings: _Settings) -> None:
        self.name, self.module, self.settings = name, module, settings
        self.samples: list[dict[str, Any]] | None = None
        self._weight: tuple[object, list[Array], Quantized] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """torch cannot unpickle FP8 tensors."""
        return vars(self) | {"_weight": None, "samples": None}

    def _values(self) -> Array:
        """[N, K], with zeros up to the sizes that cuBLASLt takes."""
        weight = self.module.weight.detach()
        return _padded(weight.T if _is_conv1d(self.module) else weight, rows=True)

    def _quantized_weight(self) -> Quantized:
        weight, settings = self.module.weight, self.settings
        version = None if weight.is_inference() else weight._version
        kind, sums = (weight.dtype, weight.device, version), _fingerprint(weight)
        known = self._weight
        if not known or known[0] != kind or not all(map(type(sums[0]).equal, sums, known[1])):
            tiles = settings.recipe.startswith("blockwise")
            codes = quantize(self._values(), settings.format, recipe=settings.recipe, tiles=tiles)
            known = self._weight = kind, sums, codes.T
        return known[2]

    @untraced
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
        if torch.is_autocast_enabled(input.device.type) and input.dtype != torch.float64:
            input = input.to(torch.get_autocast_dtype(input.device.type))
        values = _padded(input.reshape(-1, k), rows=False)
        a, b = quantize(values, settings.format, recipe=settings.recipe), self._quantized_weight()
        dtype = settings.out_dtype or (input.dtype if input.dtype.itemsize == 2 else torch.bfloat16)
        bias = module.bias
        if bias is not None:
            bias_type = dtype if dtype.itemsize > 1 else torch.bfloat16
            bias = _padded(bias.detach()[None], rows=False)[0].to(bias_type)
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
        return call.planned().errors(*map(library.view, matrices))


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

    def __init__(
        self, forwards: list[_Forward], skipped: dict[str, str], undo: contextlib.ExitStack
    ) -> None:
        self._forwards, self._undo = forwards, undo
        self.converted = [forward.name for forward in forwards]
        self.skipped = skipped
        """Each layer's name, and the reason."""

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


def _reason_to_skip(module: Any, parent: Any, ties: list[str]) -> str | None:
    import torch

    if "forward" in vars(module) and not isinstance(module.forward, _Forward):
        return "its forward is patched"
    if type(module.weight) not in (torch.Tensor, torch.nn.Parameter):
        return f"its weight is a {type(module.weight).__name__}"
    if not _is_conv1d(module) and type(module).forward is not torch.nn.Linear.forward:
        return "its class has a forward of its own"
    if isinstance(parent, torch.nn.MultiheadAttention):
        return "MultiheadAttention uses its weight without calling it"
    if _arrays.format_of(module.weight.dtype) not in ("fp64", "fp32", "bf16", "fp16"):
        return f"its weight is {module.weight.dtype}"
    return f"its weight is tied to {ties[0]}; tied_heads=True converts it" if ties else None


def _try_out(settings: _Settings, has_bias: bool) -> None:
    """Finds a bad setting before the model is changed."""
    import torch

    zeros = torch.zeros(_ALIGNMENT, _ALIGNMENT, dtype=torch.bfloat16, device="cpu")
    a = quantize(zeros, settings.format, recipe=settings.recipe)
    dtype = settings.out_dtype or torch.bfloat16
    bias = zeros[0].to(dtype if dtype.itemsize == 2 else zeros.dtype) if has_bias else None
    operands = (a.codes, a.T.codes, a.scale, a.T.scale, bias, None)
    options = settings.options | Options(splitk=1)
    _running.run(ScaledCall(*operands, dtype, settings.fast, None, options), dtype, warns=False)


def _uninstall(forward: _Forward, earlier: _Forward | None) -> None:
    attributes = vars(forward.module)
    if attributes.get("forward") is forward:
        del attributes["forward"]
        attributes.update({"forward": earlier} if earlier else {})


def _install(forwards: list[_Forward], model: Any) -> contextlib.ExitStack:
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
    recipe: str = "tensorwise",
    dtype: DType | str = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    **options: Unpack[TargetOptions],
) -> Conversion:
    """Changes the Linear and Conv1D layers in place, or those that include(name, layer) takes.

    Each then quantises its input, and its weight if that has changed, to `dtype` by the recipe, and
    fuses its bias. The product's output is out_dtype: by default the input's type if that has 16
    bits, else bfloat16. It is then cast to the input's type. No parameter is changed.
    """
    import torch

    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype must be a torch.dtype, not {out_dtype!r}")
    format = default_format(recipe) if dtype is None else _arrays.named_format(dtype)
    given = cast(Options, TargetOptions(splitk="assume") | options)
    plain_options(given)
    settings = _Settings(
        recipe, format, out_dtype, use_fast_accum, given | Options(fmt=format, recipe=recipe)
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
    _try_out(settings, any(forward.module.bias is not None for forward in forwards))
    conversion = Conversion(forwards, skipped, _install(forwards, model))
    if not forwards:
        _warnings.warn(f"no layer is converted\n{conversion}", NothingEmulatedWarning)
    return conversion
