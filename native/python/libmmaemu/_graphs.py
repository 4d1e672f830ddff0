"""Keeps torch.compile from recording and replaying CUDA graphs while a block is open.

A replay passes no dispatcher. It would bring torch's own bits into a block, and one block's bits
into the next or out of it.
"""

from __future__ import annotations

import sys
from typing import Any

_replaced: dict[Any, Any] = {}


def suspend() -> None:
    """Importing the module would take seconds. A function that imports it later is first run
    without a graph, so calling this at each emulated product is early enough."""
    trees: Any = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is not None and trees not in _replaced:
        # For sizes that it does not capture, torch runs the compiled code as it is.
        _replaced[trees] = trees.is_cudagraph_capture_sizes
        trees.is_cudagraph_capture_sizes = lambda sizes: False


def resume() -> None:
    while _replaced:
        trees, own = _replaced.popitem()
        trees.is_cudagraph_capture_sizes = own
