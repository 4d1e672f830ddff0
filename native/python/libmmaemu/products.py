"""Matrix products, and their plans."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _arrays, _native, _running, _warnings
from ._arrays import Array, DType
from ._batch_call import BatchCall
from ._call import Call
from ._compiling import untraced
from ._options import Options, plain_options
from ._scaled_call import ScaledCall
from .errors import InvalidArgumentError, MmaemuError
from .plans import CallPlan, SplitDecision, SplitRequest, failure_of
from .platforms import Preset, Profile, get_profile
from .scales import Scale

if TYPE_CHECKING:
    from typing_extensions import Unpack


@untraced
def scaled_mm(
    input: Array,
    mat2: Array,
    scale_a: Scale = None,
    scale_b: Scale = None,
    bias: Array = None,
    scale_result: Scale = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    *,
    out: Array = None,
    **options: Unpack[Options],
) -> Array:
    """torch._scaled_mm, with the bits of the profile, preset or GPU that `options` name.

    input is [M, K] and mat2 is [K, N], both tensors or both NumPy arrays. The output's type is
    out_dtype, else that of out, else that of input.
    """
    call = ScaledCall(
        input, mat2, scale_a, scale_b, bias, scale_result, out_dtype, use_fast_accum, out, options
    )
    call.check_no_gradient()
    return call.result()


@untraced
def explain(
    input: Array,
    mat2: Array,
    scale_a: Scale = None,
    scale_b: Scale = None,
    bias: Array = None,
    scale_result: Scale = None,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    *,
    out: Array = None,
    **options: Unpack[Options],
) -> CallPlan:
    """What scaled_mm() would do, or raise. It reads no element, so meta tensors serve."""
    try:
        call = ScaledCall(
            input,
            mat2,
            scale_a,
            scale_b,
            bias,
            scale_result,
            out_dtype,
            use_fast_accum,
            out,
            options,
        )
        call.check_no_gradient()
        return call.explain()
    except (MmaemuError, TypeError) as error:
        return _refused(error, options)


def _refused(error: Exception, options: Options) -> CallPlan:
    plan = CallPlan(failure_of(error))
    if not any(options.get(key) for key in ("preset", "gpu", "plan")):
        try:
            profile = get_profile(options.get("profile"))
        except (MmaemuError, TypeError):
            return plan
        plan.profile, plan.preset, plan.preset_maturity = (
            profile.name,
            profile.preset,
            profile.maturity,
        )
    return plan


def _output_format(dtype: DType) -> str:
    format = _arrays.format_of(dtype)
    if format not in _arrays.OUTPUT_FORMATS:
        raise TypeError(
            f"the output's type must be float32, bfloat16, float16 or a float8, not {dtype}"
        )
    return format


@untraced
def accumulate(
    a: Array,
    b: Array,
    *,
    use_fast_accum: bool,
    out_dtype_for_split: DType = "float32",
    **options: Unpack[Options],
) -> Array:
    """The raw fp32 accumulators of a [M, K] times b [N, K] transposed, at any size and strides."""
    _arrays.check_owned(_arrays.library_of("a", a), b=b)
    call = Call(a, b.T if len(b.shape) == 2 else b, use_fast_accum, options)
    call.read_operands()
    call.check_no_gradient()
    call.options |= {"accumulate": True, "out_dtype": _output_format(out_dtype_for_split)}
    return _running.run(call, call.library.dtype("fp32"))


def _complete(call: Call, scale_a: Scale, scale_b: Scale, bias: Array, out_dtype: DType) -> DType:
    """Gives a call of matmul() or grouped_mm() its arguments, and returns its output's type."""
    call.take_epilogue(scale_a, scale_b, bias, None)
    call.read_operands()
    call.check_no_gradient()
    own = _arrays.format_of(call.inputs[0].dtype)
    default = own if own in ("bf16", "fp16") else "fp32"
    format = default if out_dtype is None else _output_format(out_dtype)
    call.options |= {"out_dtype": format, "forgiving": True}
    return call.library.dtype(format)


@untraced
def matmul(
    a: Array,
    b: Array,
    scale_a: Scale = None,
    scale_b: Scale = None,
    bias: Array = None,
    *,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    **options: Unpack[Options],
) -> Array:
    """a [..., M, K] times b [..., K, N], broadcast as in NumPy, in one run.

    A scale or a bias has its operand's leading dimensions, or serves every matrix alike. The
    output's type is by default that of a if it has 16 bits, and otherwise float32.
    """
    # Call refuses what is no array.
    is_batch = any(getattr(operand, "ndim", 2) != 2 for operand in (a, b))
    call = (BatchCall if is_batch else Call)(a, b, use_fast_accum, options)
    return _running.run(call, _complete(call, scale_a, scale_b, bias, out_dtype))


@untraced
def grouped_mm(
    a: Array,
    b: Array,
    offsets: Array | Sequence[int],
    scale_a: Scale = None,
    scale_b: Scale = None,
    bias: Array = None,
    *,
    out_dtype: DType = None,
    use_fast_accum: bool = False,
    **options: Unpack[Options],
) -> Array:
    """As torch._grouped_mm: a is [M, K], and each offset ends the rows for one of b [E, K, N].

    The other arguments are those of matmul().
    """
    call = BatchCall(a, b, use_fast_accum, options)
    if isinstance(offsets, Sequence):
        ends = call.library.empty((len(offsets),), call.library.dtype("fp64"))
        for index, end in enumerate(offsets):
            ends[index] = operator.index(end)
        offsets = ends
    if offsets is None:
        raise TypeError("offsets must be integers, one for each matrix of b, not None")
    call.take("offsets", offsets)
    return _running.run(call, _complete(call, scale_a, scale_b, bias, out_dtype))


def resolve_splitk(
    M: int,
    N: int,
    K: int,
    *,
    a_dtype: DType,
    b_dtype: DType,
    out_dtype: DType,
    use_fast_accum: bool,
    profile: str | Profile | None = None,
    preset: str | Preset | None = None,
    gpu: str | None = None,
    splitk: SplitRequest = "auto",
    layout_std: bool = True,
    strict: bool | None = None,
    dry: bool = False,
) -> SplitDecision:
    """How K is split. `layout_std` is false for padded strides, and `dry` gives no warning."""
    m, n, k = map(operator.index, (M, N, K))
    if not all(0 <= size < 2**31 for size in (m, n, k)):
        raise InvalidArgumentError(f"M, N and K must be from 0 to 2^31 - 1, not {m}, {n} and {k}")
    options = plain_options(
        Options(profile=profile, preset=preset, gpu=gpu, splitk=splitk, strict=strict)
    )
    options |= {
        "accumulate": True,  # That leaves out the platform's rejections.
        "fast": bool(use_fast_accum),
        "out_dtype": _output_format(out_dtype),
        "padded_operands": not layout_std,
    }
    problem = (m, n, k, _arrays.named_format(a_dtype), _arrays.named_format(b_dtype))
    facts, found = _native.plan(problem, options, True)
    if not dry:
        _warnings.show(found)
    return SplitDecision(**facts["split"])
