"""What can run a product on this machine. Every backend gives the same bits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import _native
from .errors import BackendUnavailableError


@dataclass(frozen=True)
class BackendStatus:
    name: str
    available: bool
    reason: str
    """Why it is not available."""


@dataclass(frozen=True)
class GateResult:
    name: str
    passed: bool
    reason: str


def backends_status(device: Any = None) -> dict[str, BackendStatus]:
    """CUDA's are those of the first GPU. With the device "cpu", it is not looked for."""
    found = ([] if str(device) == "cpu" else _native.cuda_backends()) + _native.cpu_backends()
    return {each["name"]: BackendStatus(**each) for each in found}


def selftest(
    device: Any = None, *, kernels: Any = "all", force: bool = False
) -> dict[str, list[GateResult]]:
    """Holds each kernel, or those named, against the reference. It always runs CUDA's afresh."""
    results = {
        each["name"]: [GateResult("self-check", each["available"], each["reason"])]
        for each in _native.cpu_backends()
    }
    try:
        for gpu, backend, variant, passed, reason in (
            [] if str(device) == "cpu" else _native.selftest_cuda()
        ):
            results.setdefault(backend, []).append(
                GateResult(f"GPU {gpu}, {variant}", passed, reason)
            )
    except BackendUnavailableError as error:
        results["cuda"] = [GateResult("availability", False, str(error))]
    wanted = [kernels] if isinstance(kernels, str) else list(kernels)
    return {
        name: gates
        for name, gates in results.items()
        if "all" in wanted or name in wanted or name.partition(":")[2] in wanted
    }
