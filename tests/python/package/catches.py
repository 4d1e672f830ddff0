"""Counts what identify() catches. `python catches.py SEED` prints the table of docs/identify.md."""

import collections
import itertools
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import libmmaemu
import numpy as np
from trial_kernels import BF16, BUGS, OTHER_BUGS, SETUPS, Product, broken_outputs, right_outputs

SIGNED = ("normal", "rectified", "heavy")
DATA = (*SIGNED, "revealing", "positive")
DEPTHS = (256, 1024, 4096, 8192)
GPT2_LAYERS = tuple(
    f"h.{block}.{layer}"
    for block in (0, 2, 11)
    for layer in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
)
RIGHT = "right"


class Outcome(NamedTuple):
    data: str
    setup: str
    bug: str
    verdict: str
    is_named: bool
    story: str


def judge(product, data, rng):
    bugs = BUGS | OTHER_BUGS
    outputs = [(RIGHT, kernel, out) for kernel, out in right_outputs(product, rng)]
    for bug, kernel, out in [*outputs, *broken_outputs(product, rng, bugs)]:
        found = product.identify(out, threads=1)
        is_named = bug != RIGHT and any(bugs[bug][1] in fault for fault in found.faults)
        story = f"K = {product.k}, to {product.out}, {kernel}: {found.faults}"
        yield Outcome(data, product.setup, bug, found.verdict, is_named, story)


def seeded_cell(seed, setup, data, out, k):
    rng = np.random.default_rng(
        [seed, list(SETUPS).index(setup), DATA.index(data), out == "bf16", k]
    )
    return list(judge(Product.seeded(setup, data, out, k, rng), data, rng))


def gpt2_products():
    """Each layer's input on a text, with 160 of its weight's columns and their bias."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    vocabulary = json.loads(
        Path(hf_hub_download("openai-community/gpt2", "vocab.json")).read_text()
    )
    words = (Path(__file__).parents[3] / "LICENSE").read_text().split()
    tokens = [vocabulary[token] for word in words if (token := "\u0120" + word) in vocabulary][:96]
    products = {}

    def linear(x, name):
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        products[name] = x, weight.T[400:560], bias[400:560].astype(BF16)
        return x @ weight + bias

    def normalized(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:96]
    for block in (f"h.{index}" for index in range(12)):
        heads = linear(normalized(x, f"{block}.ln_1"), f"{block}.attn.c_attn").reshape(
            96, 3, 12, 64
        )
        q, k, v = heads.transpose(1, 2, 0, 3)
        scores = np.where(np.tri(96, dtype=bool), q @ k.transpose(0, 2, 1) / 8, -np.inf)
        shares = np.exp(scores - scores.max(2, keepdims=True))
        mixed = (shares / shares.sum(2, keepdims=True) @ v).transpose(1, 0, 2).reshape(96, 768)
        x = x + linear(mixed, f"{block}.attn.c_proj")
        y = linear(normalized(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + linear(
            y / 2 * (1 + np.tanh(0.7978846 * (y + 0.044715 * y**3))), f"{block}.mlp.c_proj"
        )
    return [products[name] for name in GPT2_LAYERS]


def gpt2_cell(seed, setup, index, values):
    rng = np.random.default_rng([seed, list(SETUPS).index(setup), index])
    product = Product.of_values(setup, *values, str(rng.choice(["bf16", "fp32"])))
    return list(judge(product, "GPT-2", rng))


def ignore_caveats():
    for category in (libmmaemu.ExperimentalPresetWarning, libmmaemu.UnverifiedSplitWarning):
        warnings.simplefilter("ignore", category)


def run_all(seed):
    # NumPy's BLAS crashes in a fork of a process that has used it.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=ignore_caveats) as pool:
        cells = [
            pool.submit(seeded_cell, seed, *cell)
            for cell in itertools.product(SETUPS, DATA, ("bf16", "fp32"), DEPTHS)
        ] + [
            pool.submit(gpt2_cell, seed, setup, *layer)
            for setup, layer in itertools.product(SETUPS, enumerate(gpt2_products()))
        ]
        return [outcome for cell in cells for outcome in cell.result()]


def table(outcomes):
    columns = {
        "Normal, rectified, heavy": SIGNED,
        "GPT-2": ("GPT-2",),
        "`testing.inputs`": ("revealing",),
        "All positive": ("positive",),
    }
    lines = [f"| Called `wrong` | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for title, bugs in [
        *((bug, [bug]) for bug in BUGS),
        ("**those six**", BUGS),
        *((bug, [bug]) for bug in OTHER_BUGS),
        ("**right kernels**", [RIGHT]),
    ]:
        cells = []
        for data in columns.values():
            verdicts = [each.verdict for each in outcomes if each.bug in bugs and each.data in data]
            cells.append(f"{verdicts.count('wrong')} of {len(verdicts)}")
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    found = run_all(int(sys.argv[1]))
    for each in found:
        is_expected = each.verdict in ("exact", "plausible") if each.bug == RIGHT else each.is_named
        if not is_expected and each.bug not in OTHER_BUGS and each.verdict != "inconclusive":
            print(*each)
    print(table(found))
    kinds = ((each.data, each.bug == RIGHT, each.verdict, each.is_named) for each in found)
    for (data, is_right, verdict, is_named), count in sorted(collections.Counter(kinds).items()):
        print(data, "right" if is_right else "broken", verdict, "and named" * is_named, count)
