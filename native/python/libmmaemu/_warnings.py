"""The library returns its warnings as data. This shows each once in a process."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from types import FrameType

from . import errors

_shown: set[str] = set()
_package = os.path.dirname(__file__) + os.sep
_PASSED_THROUGH = (os.path.join("_dynamo", "eval_frame.py"), contextlib.__file__)


def _is_blameless(file: str) -> bool:
    """Dynamo's frame comes from untraced(), and contextlib's from the end of a block."""
    return file.startswith(_package) or file.endswith(_PASSED_THROUGH)


def warn(message: str, category: type[Warning]) -> None:
    """Blames the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and _is_blameless(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def show(found: Iterable[tuple[str, str, bool]]) -> None:
    for name, message, every_use in found:
        if every_use or message not in _shown:
            warn(message, getattr(errors, name))
            # Only now, so that a warning which is an error stays one.
            _shown.add(message)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For trials. A warning that they meet is still shown when a real call meets it."""
    before = set(_shown)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        _shown.intersection_update(before)
