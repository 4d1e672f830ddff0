"""Times the Python package mmaemu's cuda:h4 on the first GPU, as `gpu_check time` times ours.

Usage: python peer_gpu.py M N K
"""

import sys
import time

import mmaemu
import torch

ROUNDS = 5


def main() -> None:
    m, n, k = map(int, sys.argv[1:])
    a, b = (torch.randn(rows, k, device="cuda").to(torch.float8_e4m3fn) for rows in (m, n))
    one = torch.tensor(1.0, device="cuda")
    options = {"use_fast_accum": True, "profile": "hopper", "splitk": 1, "backend": "cuda:h4"}
    times = []
    for _ in range(ROUNDS + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        mmaemu.scaled_mm(a, b.t(), one, one, out_dtype=torch.bfloat16, **options)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    print(f"mmaemu {mmaemu.__version__} cuda:h4 {m * n * k / min(times) / 1e9:.1f} GMAC/s")


if __name__ == "__main__":
    main()
