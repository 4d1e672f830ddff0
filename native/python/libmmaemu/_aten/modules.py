"""Which module is running. It is read from the stack, as hooks would slow every call of one."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any

import torch

_CALL = torch.nn.Module._call_impl.__code__


class ModuleNames:
    """As named_modules() of the outermost model has them."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[weakref.ref[Any], str]] = {}

    def current(self) -> str:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not _CALL:
            frame = frame.f_back
        if frame is None:
            return ""
        module = frame.f_locals["self"]
        known = self._names.get(id(module))
        if known is None or known[0]() is not module:
            self._learn(module, frame)
        return self._names[id(module)][1]

    def _learn(self, module: Any, frame: FrameType | None) -> None:
        """A model's other methods count too: generate() calls an encoder by itself."""
        callers = {}
        while frame is not None:
            if frame.f_code.co_varnames[:1] == ("self",):
                caller = frame.f_locals.get("self")
                if isinstance(caller, torch.nn.Module) and "_modules" in vars(caller):
                    callers[id(caller)] = caller
            frame = frame.f_back
        for caller in reversed(callers.values()):
            names = {id(each): (weakref.ref(each), name) for name, each in caller.named_modules()}
            if id(module) in names:
                self._names |= names
                return
