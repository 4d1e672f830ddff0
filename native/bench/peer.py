"""Times the Python package mmaemu beside our command, in turns, on one thread and the same data.

Usage: python peer.py PATH_OF_OUR_COMMAND
"""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

M, N, K = 256, 1024, 1920
ROUNDS = 3


def run_ours(command: str, *arguments: str) -> tuple[float, str]:
    """Returns the call's seconds and its output's hash."""
    options = ["--preset", "hopper", "--fast", "--out-dtype", "bf16", "--threads", "1", "--json"]
    report = json.loads(subprocess.check_output([command, "gemm", *arguments, *options]))
    return report["seconds"], report["sha256"]


def compare(command: str, folder: Path) -> None:
    import mmaemu
    import numpy as np
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    a = torch.randn(M, K).to(torch.float8_e4m3fn)
    b = torch.randn(N, K).to(torch.float8_e4m3fn)
    files = [str(folder / "a.npy"), str(folder / "b.npy")]
    for file, operand in zip(files, (a, b), strict=True):
        np.save(file, operand.view(torch.uint8).numpy())
    one = torch.tensor(1.0)

    ours, theirs = [], []
    for _ in range(ROUNDS):
        seconds, our_hash = run_ours(command, *files, "--transpose-b")
        ours.append(seconds)
        start = time.perf_counter()
        out = mmaemu.scaled_mm(
            a,
            b.t(),
            one,
            one,
            out_dtype=torch.bfloat16,
            use_fast_accum=True,
            profile="hopper",
            splitk=1,
        )
        theirs.append(time.perf_counter() - start)
        if hashlib.sha256(out.view(torch.uint8).numpy().tobytes()).hexdigest() != our_hash:
            sys.exit("mmaemu's output differs from ours")

    our_rate, their_rate = (M * N * K / min(times) / 1e9 for times in (ours, theirs))
    print(
        f"hopper at {M} x {N} x {K}, one thread, the same bits: ours {our_rate:.2f} GMAC/s, "
        f"mmaemu {mmaemu.__version__} {their_rate:.3f}: {our_rate / their_rate:.0f} times"
    )


def main() -> None:
    if not all(importlib.util.find_spec(name) for name in ("mmaemu", "numpy")):
        print(f"SKIPPED: {sys.executable} lacks mmaemu or numpy (see MMAEMU_PEER_PYTHON)")
        return
    os.environ["MMAEMU_DISABLE_CUDA"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        compare(sys.argv[1], Path(folder))


if __name__ == "__main__":
    main()
