"""How calls stay right under torch.compile. Importing its modules would take seconds."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_replaced: dict[Any, Any] = {}


def untraced(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a call one graph break. Dynamo cannot follow the addresses that it passes on."""
    disabled: Callable[_Arguments, _Result] | None = None

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        nonlocal disabled
        if disabled is None and "torch._dynamo" in sys.modules:
            disabled = sys.modules["torch"].compiler.disable(function)
        if disabled is None:
            return function(*arguments, **keywords)
        return disabled(*arguments, **keywords)

    # Dynamo keeps a few versions of each code object, and warns when they run out.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return functools.wraps(function)(call)


def suspend_graphs() -> None:
    """A replay of a CUDA graph passes no dispatcher, and so would keep the bits of its recording.

    A function that imports the module later is first run without a graph, so it is early enough to
    call this again at each emulated product.
    """
    trees: Any = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is not None and trees not in _replaced:
        # For sizes that it does not capture, torch runs the compiled code as it is.
        _replaced[trees] = trees.is_cudagraph_capture_sizes
        trees.is_cudagraph_capture_sizes = lambda sizes: False


def resume_graphs() -> None:
    while _replaced:
        trees, own = _replaced.popitem()
        trees.is_cudagraph_capture_sizes = own
