"""One call of an operation, as its handler sees it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch

from .._arrays import Array
from ..coverage import MEANINGS, Evidence

if TYPE_CHECKING:
    from .arithmetic import Arithmetic

FLOATS = (torch.float32, torch.bfloat16, torch.float16)
"""The types whose arithmetic is emulated."""
FLAGS: dict[str, Callable[[], bool]] = {
    "tf32_products": lambda: torch.backends.cuda.matmul.fp32_precision == "tf32",
    "tf32_convolutions": lambda: torch.backends.cudnn.conv.fp32_precision == "tf32",
    "fp16_accumulation": lambda: bool(torch.backends.cuda.matmul.allow_fp16_accumulation),
    "no_flash": lambda: not torch.backends.cuda.flash_sdp_enabled(),
}
"""Those settings of torch that change a GPU's bits."""
_FLAGS_OF_CUDA_ALONE = ("tf32_convolutions", "fp16_accumulation")
"""On ROCm, torch runs convolutions in full fp32, and has no fp16 accumulator."""

_WEAKNESS = {kind: rank for rank, kind in enumerate(MEANINGS)}
_OF_NVIDIA = ("recorded", "executed", "source", "reported", "inferred")
"""These back no whole operation on AMD's GPUs."""

Choice: TypeAlias = Mapping[str, Any]
"""Options for one product or attention, over those of its block."""


class Leave(enum.Enum):
    """What a handler returns in place of a result."""

    TO_TORCH = enum.auto()
    PORTABLE = enum.auto()


class Work(NamedTuple):
    """A call of the tensor cores, for a replay to search."""

    shape: Hashable
    """Calls that share it are taken to share their configuration."""
    result: Array
    configuration: Any
    search: Callable[[Array], list[Any]]
    """The configurations that give this in place of the result."""


class Step:
    """The handler says here what backs its result."""

    evidence: Evidence = "exact"
    multiply_adds = 0
    out: Array = None
    choice: Choice = MappingProxyType({})
    was_on_cuda = False
    """Of a recorded operation, whose tensors are now on the host."""
    works: list[Work] | None = None
    """A list, if they are wanted."""
    call: Any = None
    """That of a scaled product."""

    def __init__(self, name: str, arithmetic: Arithmetic, own: Callable[..., Any]) -> None:
        self.name, self.arithmetic, self.own = name, arithmetic, own
        self.flags = arithmetic.flags
        """Those that are on, in place of torch's present settings; or None."""

    def has(self, flag: str) -> bool:
        if flag in _FLAGS_OF_CUDA_ALONE and self.arithmetic.habits.is_amd:
            return False
        return FLAGS[flag]() if self.flags is None else flag in self.flags

    def count(self, evidence: Evidence, multiply_adds: int = 0) -> None:
        """Of several parts, the weakest evidence stands."""
        if evidence in _OF_NVIDIA and self.arithmetic.habits.is_amd:
            evidence = "stand-in"
        if _WEAKNESS[evidence] > _WEAKNESS[self.evidence]:
            self.evidence = evidence
        self.multiply_adds += multiply_adds

    def miss(self, multiply_adds: int, reason: str) -> None:
        """Comes before the work, since it may raise."""
        if multiply_adds:
            self.arithmetic.ledger.announce_miss(self.name, reason)
            self.count("missed", multiply_adds)
