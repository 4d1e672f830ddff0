"""What can run a product on this machine. Every backend gives the same bits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from . import _machine, _native


@dataclass(frozen=True)
class BackendStatus:
    name: str
    available: bool
    reason: str
    """Why it is not available."""


@dataclass(frozen=True)
class GateResult:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    """It is skipped if this machine cannot run it."""
    reason: str

    @property
    def passed(self) -> bool | None:
        """None if it was skipped."""
        return None if self.outcome == "skipped" else self.outcome == "passed"


def backends_status(device: Any = None) -> dict[str, BackendStatus]:
    """CUDA's are those of the device, such as "cuda:1", or of the current GPU. "cpu" has none."""
    index = str(device).rpartition(":")[2]
    gpu = int(index) if index.isdecimal() else _machine.current_gpu()
    found = ([] if index == "cpu" else _native.cuda_backends(gpu)) + _native.cpu_backends()
    return {each["name"]: BackendStatus(**each) for each in found}


def selftest(
    device: Any = None, *, kernels: Any = "all", force: bool = False
) -> dict[str, list[GateResult]]:
    """Holds each kernel, or those named, against the reference. It always runs CUDA's afresh."""
    results: dict[str, list[GateResult]] = {}
    for gpu, backend, variant, outcome, reason in _native.selftest(str(device) != "cpu"):
        name = f"GPU {gpu}, {variant}" if variant else "self-check" if gpu < 0 else "availability"
        results.setdefault(backend, []).append(GateResult(name, outcome, reason))
    wanted = [kernels] if isinstance(kernels, str) else list(kernels)
    return {
        name: gates
        for name, gates in results.items()
        if "all" in wanted or name in wanted or name.partition(":")[2] in wanted
    }
