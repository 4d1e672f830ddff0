"""Times the Python package beside the package mmaemu, in turns, on one thread and the same data."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from typing import Any

import libmmaemu
import torch

ROUNDS = 5


def operands(m: int, n: int, k: int) -> tuple[Any, ...]:
    a, b = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    return a, b.t(), torch.tensor(1.0), torch.tensor(1.0)


def main() -> None:
    import mmaemu

    torch.set_num_threads(1)
    torch.manual_seed(0)
    options: Any = {"out_dtype": torch.bfloat16, "use_fast_accum": True, "splitk": 1}
    m, n, k = 256, 1024, 1920
    large, small = operands(m, n, k), operands(16, 16, 32)
    ours = partial(libmmaemu.scaled_mm, **options)
    theirs = partial(mmaemu.scaled_mm, **options)
    libmmaemu.testing.assert_bitwise_equal(ours(*large), theirs(*large))

    on_one_thread = partial(ours, threads=1)
    cases = [
        (on_one_thread, large, 5),
        (theirs, large, 1),
        (ours, small, 2000),
        (theirs, small, 20),
    ]
    rounds = [
        [timeit.timeit(partial(call, *given), number=count) / count for call, given, count in cases]
        for _ in range(ROUNDS)
    ]
    our_time, their_time, our_call, their_call = map(min, zip(*rounds, strict=True))
    print(
        f"hopper at {m} x {n} x {k}, the same bits: {m * n * k / our_time / 1e9:.2f} GMAC/s, and "
        f"mmaemu {m * n * k / their_time / 1e9:.3f}: {their_time / our_time:.0f} times\n"
        f"a call of 16 x 16 x 32: {our_call * 1e6:.1f} us, and mmaemu {their_call * 1e6:.0f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        install = [
            "pip",
            "install",
            "--quiet",
            "--root-user-action=ignore",
            "--no-deps",
            "--target",
            folder,
            "mmaemu==0.1.0",
        ]
        subprocess.run([sys.executable, "-m", *install], check=True)
        sys.path.append(folder)
        main()
