"""Times whole models on one thread: under emulate(), and in plain torch, by turns.

Usage: model.py ROUNDS
"""

import contextlib
import sys
import time
import warnings
from typing import Any

import libmmaemu
import torch
import transformers

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
CASES = [(SMOL, 16, 32), (SMOL, 256, 1), (GPT2, 16, 32), (GPT2, 256, 1)]
"""Each is a model, the tokens of its prompt, and those that it generates."""


def seconds(model: Any, prompt: Any, tokens: int, emulated: bool) -> float:
    start = time.perf_counter()
    with libmmaemu.emulate(gpu="h100", progress=False) if emulated else contextlib.nullcontext():
        model.generate(prompt, do_sample=False, min_new_tokens=tokens, max_new_tokens=tokens)
    return time.perf_counter() - start


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    print(
        "| Model | Prompt | New tokens | Emulated | Plain torch | Ratio |",
        "|---|--:|--:|--:|--:|--:|",
        sep="\n",
    )
    for name, length, tokens in CASES:
        model, prompt = libmmaemu.load_model(name), torch.arange(1000, 1000 + length)[None]
        runs = [
            [seconds(model, prompt, tokens, each) for each in (True, False)]
            for _ in range(int(sys.argv[1]))
        ]
        ours, own = map(min, zip(*runs, strict=True))
        times = f"{ours:.2f} s | {own:.2f} s | {ours / own:.2f}"
        print(f"| {name}, {model.dtype} | {length} | {tokens} | {times} |")


if __name__ == "__main__":
    main()
