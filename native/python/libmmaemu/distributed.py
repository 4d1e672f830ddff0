"""One product over a torch.distributed process group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._arrays import Array, DType
from ._compiling import untraced
from ._options import Options
from ._scaled_call import ScaledCall
from .errors import InvalidArgumentError, MmaemuError
from .plans import CallPlan
from .scales import Scale

if TYPE_CHECKING:
    from typing_extensions import Unpack


def shard_rows(rows: int, group: Any = None) -> slice:
    """This process's share. The last processes may have none."""
    import torch.distributed

    each = -(-rows // torch.distributed.get_world_size(group))
    first = min(rows, each * torch.distributed.get_rank(group))
    return slice(first, min(rows, first + each))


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
    group: Any = None,
    **options: Unpack[Options],
) -> Array:
    """Every process gives the same arguments, computes its rows, and gets the whole output.

    The first process plans for all, since another might have other tables or another GPU. If any
    fails, all raise.
    """
    import torch
    import torch.distributed

    def agreed(work: Any) -> list[Any]:
        """What work() gives on each process."""
        try:
            outcome = work()
        except (MmaemuError, TypeError) as error:
            outcome = error
        outcomes: list[Any] = [None] * torch.distributed.get_world_size(group)
        torch.distributed.all_gather_object(outcomes, outcome, group)
        for each in outcomes:
            if isinstance(each, Exception):
                raise each
        return outcomes

    call: ScaledCall
    rows: Array

    def plan() -> tuple[object, CallPlan | None]:
        nonlocal call
        if not isinstance(input, torch.Tensor):
            raise TypeError(f"input must be a torch.Tensor, not {type(input).__name__}")
        call = ScaledCall(
            input,
            mat2,
            scale_a,
            scale_b,
            bias,
            scale_result,
            out_dtype,
            use_fast_accum,
            None,
            options,
        )
        call.check_no_gradient()
        if torch.distributed.get_rank(group) != 0:
            return call.problem, None
        call.check_accepted()
        return call.problem, call.explain()

    def compute() -> None:
        nonlocal rows
        call.keep_rows(shard_rows(call.problem[0], group), plans[0][1])
        rows = call.result()

    plans = agreed(plan)
    if len({problem for problem, _ in plans}) > 1:
        raise InvalidArgumentError("the processes' operands differ in shape or type")
    m, n = call.problem[:2]
    agreed(compute)

    size = torch.distributed.get_world_size(group)
    # As bytes, since no backend sends FP8.
    own = torch.zeros((-(-m // size), n * rows.itemsize), dtype=torch.uint8, device=rows.device)
    if own.numel() == 0:
        return rows.new_empty((m, n))
    own[: len(rows)] = rows.view(torch.uint8)
    parts = [torch.empty_like(own) for _ in range(size)]
    torch.distributed.all_gather(parts, own, group)
    return torch.cat(parts)[:m].view(rows.dtype)
