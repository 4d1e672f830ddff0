"""What only Python knows of the machine. The extension asks, and the command is told."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any


def nvidia_folders() -> list[str]:
    """Where pip has put NVIDIA's libraries.

    cuda-pathfinder would load them, which is slow, and takes CUDA 13's even for a driver of 12.
    """
    found = importlib.util.find_spec("nvidia")
    return list(found.submodule_search_locations or ()) if found else []


def current_gpu() -> int:
    """That of torch.cuda.set_device(), without starting CUDA."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def _torch() -> Any:
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def torch_version() -> str:
    return str(getattr(_torch(), "__version__", ""))


def workspaces(gpu: int) -> tuple[int, int] | None:
    """The bytes that torch gives to cuBLASLt and to cuBLAS there, if it tells."""
    if (torch := _torch()) is None:
        return None
    settings = torch.backends.cuda
    if not hasattr(settings, "cublaslt_workspace_size") or not torch.cuda.is_available():
        return None
    with torch.cuda.device(gpu):
        return settings.cublaslt_workspace_size(), settings.cublas_workspace_size()
