"""GPT-2 on a short text: in fp32, and with FP8 layers as three generations of GPU compute them.

Usage: pip install transformers; python examples/gpt2.py
"""

import statistics
import warnings
from typing import Any

import libmmaemu
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
TEXT = (
    "The ferry left the harbour a little after six, when the fog had lifted far enough for the "
    "captain to see the second buoy. Most of the passengers made the crossing every day, and they "
    "went straight to their usual seats with a newspaper or a cup of coffee. A few tourists stayed "
    "on deck to watch the town shrink behind them. Halfway across, the engine slowed, and everyone "
    "looked up. A whale had come to the surface in front of the boat, and it was in no hurry to "
    "leave. They were twenty minutes late that morning, and nobody complained."
)


def loss_of(model: Any, tokens: Any) -> float:
    with torch.no_grad():
        return float(model(tokens, labels=tokens).loss)


def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
    # A fused bias, and FP8 on Blackwell, have little evidence; docs/numerics.md lists it.
    warnings.simplefilter("ignore", libmmaemu.ExperimentalPresetWarning)

    print(f"{tokens.shape[1]} tokens. Errors are the means over the layers.\n")
    print("| Layers | Accumulation | Loss | Quantising | Accumulating | Cast |")
    print("|---|---|--:|--:|--:|--:|")
    print(f"| fp32 | | {loss_of(model, tokens):.4f} | | | |")
    shown = ""
    for preset in ("hopper", "ada", "blackwell_native"):
        for fast in (True, False):
            layers = libmmaemu.convert(model, preset=preset, use_fast_accum=fast)
            with layers, layers.measure() as report:
                loss = loss_of(model, tokens)
            means = (
                statistics.fmean(getattr(error, stage) for error in report.values())
                for stage in ("quantizing", "accumulating", "casting")
            )
            cells = " | ".join(f"{mean:.1e}" for mean in means)
            print(
                f"| `{preset}` | {'fast' if fast else 'slow'} | {loss:.4f} | {cells} |", flush=True
            )
            shown = shown or f"{layers}\n\nEach layer on hopper, fast:\n{report}"
    print(f"\n{shown}")


if __name__ == "__main__":
    main()
