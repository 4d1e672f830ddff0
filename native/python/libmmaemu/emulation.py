"""Runs an unmodified torch program as a given GPU would. See docs/models.md."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from . import _warnings
from ._options import BlockOptions, check_block_options, target_of
from ._text import counted, progress_bar
from .attending import Kernel, explain_attention
from .coverage import Coverage
from .errors import InvalidArgumentError, NothingEmulatedWarning

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._aten.arithmetic import Arithmetic
    from ._aten.ledger import Seen
    from .replaying import Replay

_AMD_NOTE = (
    "AMD's attention and special functions are not modelled. NVIDIA's kernels stand in for them, "
    "with AMD's matrix cores"
)


class Emulation(contextlib.ContextDecorator):
    """The block that emulate() opens. Its text is its summary, which grows with each use."""

    def __init__(self, arithmetic: Arithmetic, progress: bool | None) -> None:
        self.arithmetic, self._progress = arithmetic, progress
        profile, preset, *_ = arithmetic.hardware()
        self._target = f"the profile {profile}" if profile else f"the preset {preset}"
        self._uses: list[tuple[int, contextlib.AbstractContextManager[None]]] = []

    @property
    def linear(self) -> bool:
        return self.arithmetic.linear

    @property
    def calls(self) -> list[Seen]:
        """The tensor cores' products, by their plans."""
        return self.arithmetic.ledger.calls

    @property
    def coverage(self) -> Coverage:
        return self.arithmetic.ledger.coverage

    @property
    def notes(self) -> list[str]:
        """What differs from the program as it was given, or from the GPU, beyond the coverage."""
        found = [_AMD_NOTE] if self.arithmetic.habits.is_amd else []
        found += [note for each in self.calls for note in each.plan.details["conversions"]]
        return list(dict.fromkeys(found))

    def summary(self) -> str:
        calls = self.calls
        heading = f"{counted(sum(each.count for each in calls), 'call')} under {self._target}"
        notes = dict.fromkeys(f"warning: {text}" for each in calls for text in each.plan.warnings)
        notes |= dict.fromkeys(f"note: {text}" for text in self.notes)
        return "\n".join([heading, *map(str, calls), str(self.coverage), *notes])

    __str__ = summary

    @contextlib.contextmanager
    def _use(self) -> Iterator[None]:
        from ._aten import interception

        with (
            progress_bar(self._progress, f"emulating {self._target}", "multiply-adds") as bar,
            self.arithmetic.ledger.opened(bar),
            interception.listening(interception.blocks, self.arithmetic),
        ):
            yield
        is_idle = all(row.evidence in ("missed", "torch") for row in self.coverage.rows)
        if is_idle and not self.arithmetic.ledger.is_open:
            _warnings.warn(
                "this block met no operation that it emulates, so every bit was torch's own"
                + ("" if self.linear else ". libmmaemu.convert() gives a model FP8 layers"),
                NothingEmulatedWarning,
            )

    def __enter__(self) -> Self:
        use = self._use()
        use.__enter__()
        self._uses.append((threading.get_ident(), use))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        # A generator can be resumed on another thread than that which opened its block.
        uses = self._uses[::-1]
        use = next((each for each in uses if each[0] == threading.get_ident()), uses[0])
        self._uses.remove(use)
        use[1].__exit__(kind, error, trace)


def emulate(
    *,
    linear: bool = True,
    attention: Kernel | bool = True,
    unreached: Literal["warn", "raise"] = "warn",
    like: Replay | None = None,
    progress: bool | None = None,
    **options: Unpack[BlockOptions],
) -> Emulation:
    """In this block, or this decorated function, torch computes as the GPU, preset or profile does.

    It holds for every thread. linear=False keeps it to FP8 products. `attention` names a build, and
    False leaves it to torch. `like` is a report of replay(), whose platform it runs. An unknown
    split is assumed to be none, unless splitk="auto"; `splitk` may be a function of M, N and K.
    """
    import torch

    from ._aten.arithmetic import Arithmetic
    from ._aten.ledger import Ledger

    check_block_options(options)
    if unreached not in ("warn", "raise"):
        raise InvalidArgumentError(f'unreached must be "warn" or "raise", not {unreached!r}')
    given: dict[str, Any] = {**options}
    of_attention: dict[str, Any] = {}
    if like is not None:
        if not hasattr(like, "choices"):
            raise TypeError(f"like must be what replay() returns, not {type(like).__name__}")
        if target_of(given):
            raise InvalidArgumentError("like names the GPU, so give no gpu, preset or profile")
        given |= like.target
        of_attention |= like.attention
    if not isinstance(attention, bool):
        of_attention["kernel"] = attention
    arithmetic = Arithmetic(
        given,
        Ledger(unreached),
        linear=linear,
        attention=None if attention is False else of_attention,
        choices=like.choices if like else None,
        flags=like.flags if like else None,
    )
    if not isinstance(attention, bool):
        head = torch.empty(1, 64, dtype=torch.float16, device="meta")
        explain_attention(head, head, head, kernel=attention, splits=1, **arithmetic.target)
    return Emulation(arithmetic, progress)
