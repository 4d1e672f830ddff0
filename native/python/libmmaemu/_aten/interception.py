"""Brings torch's operations to the blocks of emulate() and record() that are open.

Patched functions and torch's modes each miss some calls: from subclasses, compiled graphs or other
threads. Every route passes the dispatcher's last key before a device's kernel, BackendSelect.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

import torch

from .. import _compiling
from ..errors import UnsupportedFeatureError
from .arithmetic import Arithmetic
from .operations import Group, Operation, operations
from .step import Step
from .tensors import tensors_in

_Key = torch._C.DispatchKey
_BELOW = torch._C._dispatch_keyset_full_after(_Key.BackendSelect).remove(_Key.PythonDispatcher)
_DEVICES = (_Key.CPU, _Key.CUDA)
_Part = Callable[[contextlib.ExitStack], None]
_Listener = TypeVar("_Listener")


class Recorder(Protocol):
    def observe(
        self,
        operation: Operation,
        step: Step | None,
        arguments: Any,
        keywords: Any,
        run: Callable[[], Any],
    ) -> Any:
        """Returns what run() does. There is a step if the operation is emulated."""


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


class _Visitor:
    """Lives as long as a thread that has come through our kernels."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.is_inside, self.visitor = False, _Visitor()
        _visitors.add(self.visitor)


blocks: _Open[Arithmetic] = _Open()
recorders: _Open[Recorder] = _Open()
_visitors: weakref.WeakSet[_Visitor] = weakref.WeakSet()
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
    if recorders.entries:
        result = _recorded(
            operation, step, arguments, keywords, lambda: operation.run(step, arguments, keywords)
        )
    else:
        result = operation.run(step, arguments, keywords)
    if step.evidence != "exact":
        step.arithmetic.ledger.add(operation.name, step.evidence, step.multiply_adds)
    return result


def _recorded(
    operation: Operation, step: Step | None, arguments: Any, keywords: Any, run: Callable[[], Any]
) -> Any:
    recorder = recorders.present()
    return (
        run() if recorder is None else recorder.observe(operation, step, arguments, keywords, run)
    )


def _is_wrapped(arguments: Any) -> bool:
    """At autograd's key, subclasses and torch.func have not yet given up their plain tensors."""
    return torch._C._are_functorch_transforms_active() or any(
        torch._C._dispatch_keys(each).has(_Key.Python) for each in tensors_in(arguments)
    )


@functools.cache
def _kernel(operation: Operation) -> Callable[..., Any]:
    is_product, is_whole = operation.group == "products", operation.is_whole
    routes: dict[int, tuple[Callable[..., Any], bool]] = {}

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if (route := routes.get(keys.raw_repr())) is None:
            key = (keys & _BELOW).highestPriorityTypeId()
            route = routes[keys.raw_repr()] = operation.own_kernel(key), key in _DEVICES
        own, is_dense = route
        if _thread.is_inside or not is_dense or (is_whole and _is_wrapped(arguments)):
            return own(*arguments, **keywords)
        block = blocks.present()
        try:
            _thread.is_inside = True
            if block is None or not (block.linear or is_product):
                return _recorded(
                    operation, None, arguments, keywords, lambda: own(*arguments, **keywords)
                )
            if is_product:
                _compiling.suspend_graphs()
            return run_step(operation, Step(operation.name, block, own), arguments, keywords)
        finally:
            _thread.is_inside = False

    # Beside a block of FP8 alone, torch.compile runs. Unlike disable(), this costs a call nothing.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def _register(group: Group, undo: contextlib.ExitStack) -> None:
    if not hasattr(torch.backends.cudnn, "conv"):
        raise UnsupportedFeatureError(f"this needs torch 2.9 or later, not {torch.__version__}")
    library = undo.enter_context(torch.library._scoped_library("aten", "IMPL"))
    for operation in operations().values():
        if operation.group != group or operation.overload is None:
            continue
        keys = ["BackendSelect"]
        if operation.is_whole:
            # Autograd's own kernel would take it apart.
            keys += ["AutogradCPU", "AutogradCUDA"]
        for key in keys:
            library.impl(operation.overload, _kernel(operation), key, with_keyset=True)


def _switch_off(
    get: Callable[[], bool], set: Callable[[bool], None], undo: contextlib.ExitStack
) -> None:
    undo.callback(set, get())
    set(False)


def _run_eagerly(undo: contextlib.ExitStack) -> None:
    """Compiled kernels and a transformer's fused path would do their work unseen."""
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
    has_model = any(block.linear for _, block in blocks.entries)
    records = bool(recorders.entries)
    # torch frees a kernel that is removed, though another thread may be about to call it. So they
    # stay, and pass each call on, until a block ends with no other thread of torch's left.
    is_shared = len(_visitors - {_thread.visitor}) > 0

    def kernels(group: Group, is_needed: bool) -> tuple[bool, _Part]:
        return is_needed or (is_shared and group in _installed), functools.partial(_register, group)

    parts: dict[str, tuple[bool, _Part]] = {
        "products": kernels("products", bool(blocks.entries) or records),
        "eager": (has_model or records, _run_eagerly),
        "between": kernels("between", has_model or records),
        "exact": kernels("exact", records),
        "apart": (has_model, _take_apart),
        "graphs": (bool(blocks.entries), _hold_graphs),
    }
    for name, (is_needed, install) in parts.items():
        if is_needed and name not in _installed:
            with contextlib.ExitStack() as undo:
                install(undo)
                _installed[name] = undo.pop_all()
        elif not is_needed and name in _installed:
            _installed.pop(name).close()
