"""Tables for reports, and progress bars."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table(titles: Sequence[str], rows: Sequence[Sequence[str | int | float]]) -> str:
    """A column that has a number is aligned to the right."""
    formats = {int: ",", float: ".1e", str: ""}
    columns = []
    for column in zip(titles, *rows, strict=True):
        cells = [format(cell, formats[type(cell)]) for cell in column]
        align = str.ljust if all(isinstance(cell, str) for cell in column) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


@contextlib.contextmanager
def progress_bar(
    progress: bool | None, title: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Gives what advances it. It is on stderr after a second, and by default only on a terminal."""
    if not (sys.stderr and sys.stderr.isatty() if progress is None else progress):
        yield lambda count: None
        return
    from tqdm import tqdm

    # tqdm's monitor is a thread that would outlive the bar.
    plain = type("Bar", (tqdm,), {"monitor_interval": 0})
    style = {"unit_scale": total is None, "delay": 1, "leave": False, "miniters": 1}
    with plain(desc=title, unit=f" {unit}", total=total, **style) as bar:
        yield bar.update
