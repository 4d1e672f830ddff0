"""Where an H100 and an RTX 4090 part on SmolLM2: in bf16, and with FP8 layers. Then a replay.

Usage: pip install transformers; python examples/two_gpus.py
"""

import tempfile
import warnings

import libmmaemu
import torch
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The ferry left the harbour at six, and"
GPUS = ["h100", "rtx4090"]


def main() -> None:
    model, tokenizer = libmmaemu.load_model(MODEL), AutoTokenizer.from_pretrained(MODEL)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    # The reports say what backs each result.
    warnings.simplefilter("ignore", libmmaemu.ExperimentalPresetWarning)
    warnings.simplefilter("ignore", libmmaemu.UnverifiedSplitWarning)

    def compare(tokens: int) -> None:
        found = libmmaemu.compare(model, inputs, GPUS, generate=tokens)
        print(found, end="\n\n")
        for gpu, own in zip(GPUS, found.tokens or (), strict=True):
            print(f"{gpu}: {tokenizer.decode(own[0])!r}")

    print("In bf16\n")
    compare(32)
    with libmmaemu.convert(model, use_fast_accum=True) as layers:
        print(f"\nIn FP8, having converted {len(layers.converted)} layers\n")
        compare(16)

    # On a real GPU, leave out the first emulate(). This one poses as a library that splits K.
    print("\nA replay\n")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = f"{folder}/run.safetensors"
        with (
            libmmaemu.emulate(gpu="a100", splitk=(3, "contiguous", "narrow")),
            libmmaemu.record(path),
        ):
            logits = model(**inputs).logits
        report = libmmaemu.replay(path)
        with libmmaemu.emulate(like=report):
            print(f"{report}\n\nthe same logits: {torch.equal(model(**inputs).logits, logits)}")


if __name__ == "__main__":
    main()
