"""FlashAttention's forward pass, bit for bit. See docs/attention.md."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

from . import _arrays, _native, _warnings
from ._arrays import Array, Codes, DType, format_of
from ._compiling import untraced
from ._options import ROWS, plain_options
from .identification import report_text
from .plans import is_integer
from .platforms import Preset, Profile

if TYPE_CHECKING:
    from typing_extensions import Unpack

Kernel: TypeAlias = Literal["torch", "fa2", "fa3", "fa3-vllm"]
_Record = TypeVar("_Record")


class AttentionOptions(TypedDict, total=False):
    """docs/attention.md describes each. The last four are refused, unless they are off."""

    gpu: str | None
    preset: str | Preset | None
    profile: str | Profile | None
    kernel: Kernel | None
    layout: Literal["bhsd", "bshd"] | None
    causal: bool
    window: tuple[int, int] | None
    scale: float | None
    paged: bool
    key_block: int | None
    splits: int | None
    sms: int | None
    strict: bool | None
    q_descale: Array | float
    k_descale: Array | float
    v_descale: Array | float
    fmt: DType | str
    backend: str
    threads: int | None
    softcap: float | None
    dropout: float | None
    alibi_slopes: Array
    sinks: Array


@dataclass(frozen=True)
class ContextRange:
    """How each kind of call cuts a context of `first` to `last` tokens."""

    first: int
    last: int
    decoding: int
    prefill: int
    decoding_key_block: int
    prefill_key_block: int
    differ: bool


@dataclass(frozen=True)
class AttentionPlan:
    kernel: Kernel
    preset: str
    key_block: int
    splits: int
    splits_source: Literal["explicit", "rule", "assumed"]
    maturity: str
    evidence: str
    contexts: list[ContextRange] = field(repr=False)
    details: dict[str, Any] = field(repr=False)
    """As `mmaemu attention --explain --json` has it."""


@dataclass(frozen=True)
class AttentionErrors:
    """Each is the root mean square of what a stage adds, over that of exact attention."""

    total: float
    scoring: float
    softmax: float
    rounding: float
    accumulating: float
    casting: float
    rows: int


@dataclass(frozen=True)
class AttentionConfiguration:
    """The keywords of attention() that repeat a call."""

    kernel: Kernel
    preset: str
    key_block: int
    splits: int


@dataclass(frozen=True)
class AttentionIdentification:
    """Its text is the command's report."""

    verdict: Literal["exact", "plausible", "inconclusive", "wrong"]
    matches: list[AttentionConfiguration]
    nearest: AttentionConfiguration | None
    details: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return report_text(self.details)


class AttentionCall:
    """Holds the arrays, whose addresses the extension has."""

    def __init__(
        self, q: Array, k: Array, v: Array, given: AttentionOptions, with_data: bool = True
    ) -> None:
        self.library = library = _arrays.library_of("q", q)
        _arrays.check_owned(library, k=k, v=v)
        if not q.dtype == k.dtype == v.dtype:
            raise TypeError(f"q, k and v must have one type, not {q.dtype}, {k.dtype}, {v.dtype}")
        self._kept: list[Array] = []
        keywords: dict[str, Any] = {**given}
        # As torch and FlashAttention call it.
        if "dropout_p" in keywords:
            keywords["dropout"] = keywords.pop("dropout_p") or keywords.get("dropout")
        if (window := keywords.get("window")) is not None:
            if not (isinstance(window, (tuple, list)) and all(map(is_integer, window))):
                raise TypeError(f"window must be (left, right), not {window!r}")
            keywords["window"] = ",".join(map(str, window))
        options = plain_options(keywords, AttentionOptions)
        arrays = {
            name: self._number_or_view(name, value)
            for name, value in keywords.items()
            if value is not None and name != "fmt" and ROWS[name]["type"] in ("scale", "tensor")
        }
        format = self._format(q, given.get("fmt"))
        views = [
            self.view(each, format) if with_data else (0, format, each.shape, [0] * each.ndim)
            for each in (q, k, v)
        ]
        self.native, self._q = _native.Attention(views, arrays, options), q

    def run(self, mask: Array = None) -> tuple[Array, Array]:
        """The output and its log-sum-exp. A mask is fp32 on the host, and dense along keys."""
        library, results = self.library, []

        def allocate(format: str, lse_shape: list[int]) -> tuple[int, int]:
            for shape, own in ((self._q.shape, format), (lse_shape, "fp32")):
                results.append(library.empty(shape, library.dtype(own)))
            return library.address(results[0]), library.address(results[1])

        added = None if mask is None else library.view(Codes(mask, "fp32"))
        self.native.run(_warnings.show, allocate, added)
        return library.beside(results[0], self._q), library.beside(results[1], self._q)

    def explain(self) -> AttentionPlan:
        found = self.native.explain()
        contexts = [
            _record(ContextRange, each | {"first": each["from"], "last": each["to"]})
            for each in found["contexts"]
        ]
        return _record(AttentionPlan, found | {"contexts": contexts, "details": found})

    @staticmethod
    def _format(q: Array, fmt: DType | str) -> str:
        own = format_of(q.dtype)
        stated = own if fmt is None else _arrays.named_format(fmt)
        is_raw = own in _arrays.INTEGERS and q.dtype.itemsize == _arrays.bytes_of(stated)
        if stated not in _arrays.OUTPUT_FORMATS or not (stated == own or is_raw):
            raise TypeError(
                f"attention takes no {q.dtype}{'' if fmt is None else f' as {stated}'}. Convert "
                "it; integers can be the codes that fmt names"
            )
        return stated

    def view(self, array: Array, format: str | None = None) -> _native.View:
        format = format or format_of(array.dtype)
        self._kept.append(self.library.contiguous(self.library.on_host(array)))
        return self.library.view(Codes(self._kept[-1], format))

    def _number_or_view(self, name: str, value: object) -> _native.View | float:
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            return float(value)
        _arrays.check_owned(self.library, **{name: value})
        return self.view(value)


def _record(kind: type[_Record], found: dict[str, Any]) -> _Record:
    return kind(**{each.name: found[each.name] for each in fields(kind)})  # type: ignore[arg-type]


@untraced
def attention(
    q: Array, k: Array, v: Array, *, return_lse: bool = False, **options: Unpack[AttentionOptions]
) -> Array:
    """The output of a build of FlashAttention on a GPU, and with return_lse its log-sum-exp too.

    Each operand is [..., heads, length, size], or [length, size], as torch's
    scaled_dot_product_attention has them. K and V can have fewer heads. It runs on the CPU, and the
    results go to q's device. The usual options are gpu, kernel, causal, window, scale and layout;
    AttentionOptions lists all.
    """
    call = AttentionCall(q, k, v, options)
    _arrays.check_no_gradient(call.library, (q, k, v))
    out, lse = call.run()
    return (out, lse) if return_lse else out


@untraced
def explain_attention(
    q: Array, k: Array, v: Array, **options: Unpack[AttentionOptions]
) -> AttentionPlan:
    """What attention() would do; it raises what that would. Meta tensors serve."""
    return AttentionCall(q, k, v, options, with_data=False).explain()


@untraced
def attention_errors(
    q: Array, k: Array, v: Array, **options: Unpack[AttentionOptions]
) -> AttentionErrors:
    """How far attention() is from exact attention of the same operands, on a sample of rows."""
    call = AttentionCall(q, k, v, options)
    return _record(AttentionErrors, call.native.errors(_warnings.show))


@untraced
def identify_attention(
    q: Array, k: Array, v: Array, out: Array, **options: Unpack[AttentionOptions]
) -> AttentionIdentification:
    """Which build, key block and splits give `out`. Each that is given narrows the search."""
    call = AttentionCall(q, k, v, options)
    _arrays.check_owned(call.library, out=out)
    found = call.native.identify(call.view(out))
    return AttentionIdentification(
        found["verdict"],
        [AttentionConfiguration(**each) for each in found["matches"]],
        found["nearest"] and AttentionConfiguration(**found["nearest"]),
        found,
    )
