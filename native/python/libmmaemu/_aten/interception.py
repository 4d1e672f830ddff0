"""Brings torch's operations to the blocks of emulate() and record() that are open.

Patched functions and torch's modes each miss some calls: from subclasses, compiled graphs or other
threads. Every route passes the dispatcher's last key before a device's kernel, BackendSelect.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

import torch

from .. import _compiling
from ..errors import UnsupportedFeatureError
from . import attention
from .arithmetic import Arithmetic
from .operations import Group, Operation, operations
from .step import Step

_Key = torch._C.DispatchKey
_BELOW = torch._C._dispatch_keyset_full_after(_Key.BackendSelect)
_DEVICES = (_Key.CPU, _Key.CUDA)
_Listener = TypeVar("_Listener")


class Recorder(Protocol):
    def observe(
        self, operation: Operation, arguments: Any, keywords: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        """Returns what run() does."""


class _Open(Generic[_Listener]):
    def __init__(self) -> None:
        self.entries: list[tuple[int, _Listener]] = []

    def present(self) -> _Listener | None:
        """This thread's innermost, else the last that any opened."""
        entries, own = self.entries, threading.get_ident()
        for thread, listener in reversed(entries):
            if thread == own:
                return listener
        return entries[-1][1] if entries else None


class _Thread(threading.local):
    is_inside = False


blocks: _Open[Arithmetic] = _Open()
recorders: _Open[Recorder] = _Open()
_thread = _Thread()
_lock = threading.RLock()
_installed: dict[str, contextlib.ExitStack] = {}


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """This thread's operations are torch's own."""
    before, _thread.is_inside = _thread.is_inside, True
    try:
        yield
    finally:
        _thread.is_inside = before


@contextlib.contextmanager
def listening(kind: _Open[_Listener], listener: _Listener) -> Iterator[None]:
    entry = threading.get_ident(), listener
    try:
        with _lock:
            # Other threads read the list without the lock, so it is replaced.
            kind.entries = [*kind.entries, entry]
            _install()
        yield
    finally:
        with _lock:
            kind.entries = [each for each in kind.entries if each is not entry]
            _install()


def run_step(operation: Operation, step: Step, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Counts it, and records it."""
    result = _observed(operation, arguments, keywords, operation.run, step, arguments, keywords)
    if step.evidence != "exact":
        step.arithmetic.ledger.add(operation.name, step.evidence, step.multiply_adds)
    return result


def _observed(
    operation: Operation,
    arguments: Any,
    keywords: dict[str, Any],
    run: Callable[..., Any],
    *given: Any,
) -> Any:
    if recorders.entries and (recorder := recorders.present()):
        return recorder.observe(operation, arguments, keywords, functools.partial(run, *given))
    return run(*given)


def _intercept(operation: Operation, own: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    block = blocks.present()
    _thread.is_inside = True
    try:
        if block is not None and (block.linear or operation.group == "products"):
            if operation.group == "products":
                _compiling.suspend_graphs()
            return run_step(operation, Step(operation.name, block, own), arguments, keywords)
        return _observed(operation, arguments, keywords, lambda: own(*arguments, **keywords))
    finally:
        _thread.is_inside = False


@functools.cache
def _kernel(operation: Operation) -> Callable[..., Any]:
    own_kernels = functools.cache(operation.own_kernel)

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        key = (keys & _BELOW).highestPriorityTypeId()
        own = own_kernels(key)
        if _thread.is_inside or key not in _DEVICES:
            return own(*arguments, **keywords)
        return _intercept(operation, own, arguments, keywords)

    return kernel


@functools.cache
def _whole_kernel(operation: Operation) -> Callable[..., Any]:
    """For an operation that autograd's key would take apart."""
    own = operation.own_kernel(_Key.CPU)

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        is_wrapped = torch._C._are_functorch_transforms_active() or any(
            torch._C._dispatch_keys(each).has(_Key.Python) for each in arguments[:3]
        )
        is_dense = (keys & _BELOW).highestPriorityTypeId() in _DEVICES
        if _thread.is_inside or is_wrapped or not is_dense:
            return own(*arguments, **keywords)
        return _intercept(operation, own, arguments, keywords)

    return kernel


def _register(group: Group, undo: contextlib.ExitStack) -> None:
    if not hasattr(torch.backends.cudnn, "conv"):
        raise UnsupportedFeatureError(f"this needs torch 2.9 or later, not {torch.__version__}")
    library = undo.enter_context(torch.library._scoped_library("aten", "IMPL"))
    for operation in operations().values():
        if operation.group != group or operation.overload is None:
            continue
        keys, kernel = ["BackendSelect"], _kernel(operation)
        if operation.name == attention.NAME:
            keys, kernel = [*keys, "AutogradCPU", "AutogradCUDA"], _whole_kernel(operation)
        # A block of FP8 alone lets torch.compile run, which must not trace a kernel.
        kernel = _compiling.untraced(kernel) if group == "products" else kernel
        for key in keys:
            library.impl(operation.overload, kernel, key, with_keyset=True)


def _switch_off(
    get: Callable[[], bool], set: Callable[[bool], None], undo: contextlib.ExitStack
) -> None:
    undo.callback(set, get())
    set(False)


def _run_eagerly(undo: contextlib.ExitStack) -> None:
    """Compiled kernels, and a transformer's fused path, call no operation for most of their work."""
    undo.enter_context(torch.compiler.set_stance("force_eager"))
    _switch_off(
        torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled, undo
    )


def _take_apart(undo: contextlib.ExitStack) -> None:
    """oneDNN and cuDNN would run a whole recurrent layer as one operation."""
    _switch_off(torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled, undo)
    _switch_off(torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled, undo)


def _hold_graphs(undo: contextlib.ExitStack) -> None:
    undo.callback(_compiling.resume_graphs)
    _compiling.suspend_graphs()


def _install() -> None:
    """Just what the open blocks need."""
    is_whole = any(block.linear for _, block in blocks.entries)
    records = bool(recorders.entries)
    parts: dict[str, tuple[bool, Callable[[contextlib.ExitStack], None]]] = {
        "products": (bool(blocks.entries) or records, functools.partial(_register, "products")),
        "eager": (is_whole or records, _run_eagerly),
        "between": (is_whole or records, functools.partial(_register, "between")),
        "exact": (records, functools.partial(_register, "exact")),
        "apart": (is_whole, _take_apart),
        "graphs": (bool(blocks.entries), _hold_graphs),
    }
    for name, (is_needed, install) in parts.items():
        if is_needed and name not in _installed:
            with contextlib.ExitStack() as undo:
                install(undo)
                _installed[name] = undo.pop_all()
        elif not is_needed and name in _installed:
            _installed.pop(name).close()
