"""Which modelled hardware gave an output, or what is wrong with it. See docs/identify.md."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from . import _arrays, _native
from ._arrays import Array, Codes
from ._call import Call
from ._options import Options
from .errors import InvalidArgumentError
from .plans import CallPlan, SplitK
from .scales import Scale

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Configuration:
    preset: str
    fast: bool
    S: int
    scheme: str
    restart: int | None
    recipe: str
    scale_order: str | None
    bias_order: str
    out_dtype: str
    """Narrower than the output's type, if that holds only such values."""
    tf32_rounding: str | None = None
    merge: str = "wide"
    k_order: str = "plain"
    accumulator: str = "fp32"

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of scaled_mm() that repeat the call, but for out_dtype."""
        return {
            "preset": self.preset,
            "use_fast_accum": self.fast,
            "splitk": SplitK(self.S, self.scheme, self.merge, self.k_order),
            "accumulator": self.accumulator,
            "restart": self.restart,
            "recipe": self.recipe,
            "scale_order": self.scale_order,
            "bias_order": self.bias_order,
            "tf32_rounding": self.tf32_rounding,
        }


@dataclass(frozen=True)
class Identification:
    """Its text is the command's report."""

    verdict: Literal["exact", "plausible", "inconclusive", "wrong"]
    matches: list[Configuration]
    nearest: Configuration | None
    faults: list[str]
    details: dict[str, Any] = field(repr=False)
    """As `mmaemu identify --json` has it."""

    def __str__(self) -> str:
        return report_text(self.details)


def report_text(details: dict[str, Any]) -> str:
    return "\n".join(f"{line['label']:<9}{line['text']}" for line in details["report"])


def _configuration(found: dict[str, Any]) -> Configuration:
    return Configuration(**{key: value for key, value in found.items() if key != "transpose_b"})


def configuration_of(plan: CallPlan) -> Configuration:
    """That of a product that is not empty, and has no `restart` of its own."""
    facts, split = plan.details, plan.details["split"]
    return Configuration(
        **{key: facts[key] for key in ("preset", "fast", "recipe", "out_dtype", "accumulator")},
        **{key: split[key] for key in ("S", "scheme", "merge", "k_order")},
        restart=None,
        scale_order=None,
        bias_order=facts["bias_order"] or "fused",
    )


def identify(
    input: Array,
    mat2: Array,
    out: Array,
    scale_a: Scale = None,
    scale_b: Scale = None,
    bias: Array = None,
    scale_result: Scale = None,
    *,
    use_fast_accum: bool | None = None,
    exhaustive: bool = False,
    **options: Unpack[Options],
) -> Identification:
    """`out` is said to be input [M, K] times mat2 [K, N].

    A target, use_fast_accum, restart, splitk and the two orders are the kernel's contract. Each
    that is given narrows the search and the tolerance.
    """
    if options.get("plan") is not None:
        raise TypeError("identify() takes no plan: give its gpu, splitk and so on")
    call = Call(input, mat2, False if use_fast_accum is None else use_fast_accum, options)
    library = call.library
    _arrays.check_owned(library, out=out)
    call.take_epilogue(scale_a, scale_b, bias, scale_result)
    call.read_operands()
    out_format = _arrays.format_of(out.dtype)
    if tuple(out.shape) != call.problem[:2] or out_format not in _arrays.OUTPUT_FORMATS:
        raise InvalidArgumentError(
            f"out is {out.dtype} {list(out.shape)}, and the product is {list(call.problem[:2])} "
            "in floats of up to 32 bits"
        )
    call.move_to_host()
    output = Codes(library.readable(library.on_host(out)), out_format)
    if use_fast_accum is None:
        del call.options["fast"]
    call.options["exhaustive"] = bool(exhaustive)
    found = _native.identify(call.views(), call.options, library.view(output))
    return Identification(
        found["verdict"],
        [_configuration(each) for each in found["matches"]],
        found["nearest"] and _configuration(found["nearest"]),
        found["faults"],
        found,
    )
