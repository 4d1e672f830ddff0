"""Times batches, dot products and quantising from Python, on one thread and beside yardsticks."""

import os
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import libmmaemu
import ml_dtypes
import numpy as np

ROUNDS = 9

Work = tuple[Callable[[], Any], int]
"""A call, and its multiply-adds or elements."""


def product(format: str, m: int, n: int, k: int, *batch: int) -> Work:
    a, w = (libmmaemu.random((*batch, rows, k), format) for rows in (m, n))
    return partial(libmmaemu.matmul, a, w.swapaxes(-1, -2), preset="hopper"), a.size * n


def dots(format: str, rows: int, k: int) -> Work:
    a, b = (libmmaemu.random((rows, k), format, stream=stream) for stream in (0, 1))
    return partial(libmmaemu.model.dot, a, b, preset="hopper"), a.size


def cases() -> dict[str, tuple[Work, Work]]:
    found = {}
    for format in ("e4m3", "bf16"):
        large = product(format, 1024, 1024, 2048)
        found[f"256 x (64 x 64 x 128), {format}"] = product(format, 64, 64, 128, 256), large
        found[f"dot, 4096 x 1024, {format}"] = dots(format, 4096, 1024), large
    values = libmmaemu.random((4096, 4096))
    cast = partial(values.astype, ml_dtypes.float8_e4m3fn), values.size
    for recipe in ("tensorwise", "rowwise", "blockwise", "mx", "nvfp4"):
        found[f"quantize, {recipe}"] = (
            (partial(libmmaemu.quantize, values, recipe=recipe), values.size),
            cast,
        )
    return found


def main() -> None:
    os.environ["MMAEMU_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore", libmmaemu.ExperimentalPresetWarning)
    print(
        f"{'10^9 multiply-adds or elements a second':<40}{'ours':>8}{'yardstick':>11}{'ratio':>8}"
    )
    for name, pair in cases().items():
        rates = [
            [size / timeit.timeit(call, number=1) / 1e9 for call, size in pair]
            for _ in range(ROUNDS)
        ]
        ours, theirs = np.max(rates, axis=0)
        print(f"{name:<40}{ours:>8.2f}{theirs:>11.2f}{ours / theirs:>8.2f}")


if __name__ == "__main__":
    main()
