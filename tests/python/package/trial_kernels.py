"""Right and broken kernels, simulated on the emulated units, for judging identify()."""

import dataclasses
import functools

import libmmaemu
import ml_dtypes
import numpy as np
from libmmaemu import BlockScales

BF16 = ml_dtypes.bfloat16
# The GPU, its preset, the operands' format, the recipe and its block.
SETUPS = {
    "FP8, H100": ("h100", "hopper", "e4m3", "tensorwise", 1),
    "block-wise FP8, H100": ("h100", "hopper", "e4m3", "blockwise", 128),
    "FP8, B200": ("b200", "blackwell_native", "e4m3", "tensorwise", 1),
    "MXFP8, B200": ("b200", "blackwell_native", "e4m3", "mx", 32),
    "NVFP4, B200": ("b200", "blackwell_native", "e2m1", "nvfp4", 16),
    "bf16, H100": ("h100", "hopper", "bf16", "tensorwise", 1),
}


def values_of(data, rng, m, n, k):
    """A [M, K] and B [N, K]."""
    if data == "heavy":
        a, b = rng.standard_t(3, (m, k)), rng.standard_t(5, (n, k))
        a[:, rng.choice(k, max(2, k // 256), replace=False)] *= 20
        return a, b
    a, b = rng.standard_normal((m, k)), rng.standard_normal((n, k))
    return {
        "normal": (a, b),
        "rectified": (np.maximum(a, 0), b),
        "positive": (abs(a), abs(b)),
    }[data]


@dataclasses.dataclass(frozen=True)
class Product:
    setup: str
    a: np.ndarray
    b: np.ndarray
    """[N, K]"""
    scale_a: object
    scale_b: object
    bias: np.ndarray
    out: str

    @classmethod
    def of_values(cls, setup, a, b, bias, out):
        _, _, format, recipe, _ = SETUPS[setup]
        if format == "bf16":
            return cls(setup, a.astype(BF16), b.astype(BF16), None, None, bias, out)
        x = libmmaemu.quantize(a.astype("f4"), format, recipe=recipe)
        w = libmmaemu.quantize(b.astype("f4"), format, recipe=recipe, tiles=recipe == "blockwise")
        return cls(setup, x.codes, w.codes, x.scale, w.scale, bias, out)

    @classmethod
    def seeded(cls, setup, data, out, k, rng, m=96, n=160):
        bias = rng.standard_normal(n).astype(BF16)
        if data != "revealing":
            return cls.of_values(setup, *values_of(data, rng, m, n, k), bias, out)
        _, _, format, recipe, _ = SETUPS[setup]
        seed = int(rng.integers(2**32))
        a, b, *scales = libmmaemu.testing.inputs(m, n, k, format, recipe=recipe, seed=seed)
        return cls(setup, a, b.T, *scales, bias, out)

    @property
    def k(self):
        return self.a.shape[1]

    @property
    def block(self):
        return SETUPS[self.setup][4]

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)

    def at(self, ks):
        """The product over these k, which keep each block together."""

        def scale(given):
            if not isinstance(given, BlockScales):
                return given
            return given._replace(values=given.values[:, ks[:: self.block] // self.block])

        return self.replace(
            a=self.a[:, ks],
            b=self.b[:, ks],
            scale_a=scale(self.scale_a),
            scale_b=scale(self.scale_b),
        )

    def shuffled(self, rng):
        blocks = rng.permutation(self.k // self.block)
        return self.at(
            np.concatenate([b * self.block + rng.permutation(self.block) for b in blocks])
        )

    def run(self, out=None, **mode):
        mode = {"preset": SETUPS[self.setup][1], **mode}
        arguments = self.a, self.b.T, self.scale_a, self.scale_b, self.bias
        return libmmaemu.scaled_mm(*arguments, out_dtype=out or self.out, **mode)

    def accumulated(self, **mode):
        scales = self.block_scales() or (None, None)
        return self.replace(scale_a=scales[0], scale_b=scales[1], bias=None).run("fp32", **mode)

    def block_scales(self):
        scales = self.scale_a, self.scale_b
        return [each._replace(scale=None) for each in scales if isinstance(each, BlockScales)]

    def finish(self, sums):
        scales = (
            each.scale if isinstance(each, BlockScales) else each
            for each in (self.scale_a, self.scale_b)
        )
        alpha = np.prod([each for each in scales if each is not None], dtype="f4")
        return (sums.astype("f4") * alpha + self.bias.astype("f4")).astype(self.dtype)

    @property
    def dtype(self):
        return BF16 if self.out == "bf16" else np.float32

    def dequantized(self):
        """A and B in fp32, with their block scales."""
        operands = [self.a.astype("f4"), self.b.astype("f4")]
        for index, scales in enumerate(self.block_scales()):
            values = scales.values.astype("f4").repeat(self.block, 1)
            rows = len(operands[index])
            operands[index] *= values if len(values) == rows else values.repeat(128, 0)[:rows]
        return operands

    def identify(self, out, **contract):
        arguments = self.scale_a, self.scale_b, self.bias
        contract = {"gpu": SETUPS[self.setup][0], **contract}
        return libmmaemu.identify(self.a, self.b.T, out, *arguments, **contract)


@dataclasses.dataclass(frozen=True)
class Kernel:
    """The GPU's own unit, in some mode and some order of K."""

    mode: dict
    order_seed: int | None = None

    def __call__(self, product, out=None):
        if self.order_seed is not None:
            product = product.shuffled(np.random.default_rng(self.order_seed))
        return product.run(out, **self.mode)


def some_mode(product, rng, kind):
    """Splits and restarts are also those that the search lacks."""
    if product.block == 128:
        return {}
    if kind == "split":
        count = int(rng.choice([2, 3, 4, 8, 40]))
        return {"use_fast_accum": bool(rng.integers(2)), "splitk": (count, "contiguous")}
    if kind == "restarted":
        return {"restart": int(rng.choice([64, 192, 320, 2048]))}
    return {"use_fast_accum": kind == "fast"}


def some_kernel(product, rng):
    kind = rng.choice(["fast", "slow", "fast", "slow", "split", "restarted"])
    order_seed = int(rng.integers(2**32)) if rng.integers(2) else None
    return Kernel(some_mode(product, rng, kind), order_seed)


def right_outputs(product, rng):
    """Pairs of a name and an output."""
    for kind in ("fast", "slow", "split", "restarted"):
        yield f"{kind}, permuted", product.shuffled(rng).run(**some_mode(product, rng, kind))
    backwards = product.at(np.arange(product.k)[::-1])
    yield "fast, backwards", backwards.run(use_fast_accum=True)
    yield "restarted", product.run(**some_mode(product, rng, "restarted"))
    # As in stream-K, some tiles are split and the others are not.
    out = product.run(use_fast_accum=True)
    split = some_mode(product, rng, "split") | {"use_fast_accum": True}
    out[64:, 128:] = product.shuffled(rng).run(**split)[64:, 128:]
    yield "some tiles split", out
    a, b = product.dequantized()
    sums = (a.astype("f8") @ b.T.astype("f8")).astype("f4")
    yield "exact sums", product.finish(sums)
    unbiased = product.replace(bias=np.zeros(1)).finish(sums)
    yield "the bias after the cast", (unbiased.astype("f4") + product.bias).astype(product.dtype)


def truncated(values):
    return (values.view("u4") >> 16).astype("u2").view(BF16)


def in_parts(product, length):
    return [
        product.at(np.arange(k, min(k + length, product.k))) for k in range(0, product.k, length)
    ]


def narrow_accumulator(product, kernel, rng, dtype=BF16):
    step = max(product.block, int(rng.choice([32, 64, 128])))
    step = max(step, 64) if product.block == 16 else step
    total = np.zeros((len(product.a), len(product.b)), dtype)
    # fp16 could not hold the sums of FP8 codes, so that kernel scales each part first.
    alpha = 1 if dtype == BF16 else product.replace(out="fp32", bias=np.zeros(1)).finish(np.ones(1))
    for part in in_parts(product, step):
        total = (total.astype("f4") + part.accumulated(use_fast_accum=True) * alpha).astype(dtype)
    return product.finish(total.astype("f4") / alpha)


def narrow_partial_sums(product, kernel, rng):
    length = -(-product.k // int(rng.choice([2, 4, 8])) // 128) * 128
    fast = kernel.mode.get("use_fast_accum", False)
    parts = [part.accumulated(use_fast_accum=fast) for part in in_parts(product, length)]
    return product.finish(sum(part.astype(BF16).astype("f4") for part in parts))


def lost_k(product, kernel, rng, in_one_row):
    a = product.a.copy()
    rows = int(rng.integers(len(a))) if in_one_row else slice(None)
    a[rows, rng.choice(np.flatnonzero(np.atleast_2d(a[rows]).astype("f4").any(0)))] = 0
    return kernel(product.replace(a=a))


def stale_tile(product, kernel, rng):
    """It has the outputs of the tile that came before."""
    out = kernel(product)
    row, column = 16 * rng.integers(len(out) // 16), 16 * rng.integers(1, out.shape[1] // 16)
    out[row : row + 16, column : column + 16] = out[row : row + 16, column - 16 : column]
    return out


def truncating_cast(product, kernel, rng):
    return truncated(kernel(product, "fp32")) if product.out == "bf16" else None


def no_bias_in_a_column(product, kernel, rng):
    bias = product.bias.copy()
    bias[rng.integers(len(bias))] = 0
    return kernel(product.replace(bias=bias))


# Each with what the fault should say.
BUGS = {
    "bf16 accumulator": (narrow_accumulator, "bf16"),
    "k lost in one row": (functools.partial(lost_k, in_one_row=True), "are missing, in row"),
    "k lost in all": (functools.partial(lost_k, in_one_row=False), "are missing"),
    "stale tile": (stale_tile, "of columns"),
    "truncating cast": (truncating_cast, "cast truncates"),
    "no bias in a column": (no_bias_in_a_column, "the bias is not added, in column"),
}
OTHER_BUGS = {
    "fp16 accumulator": (functools.partial(narrow_accumulator, dtype=np.float16), "fp16"),
    "bf16 partial sums": (narrow_partial_sums, "bf16"),
}


def broken_outputs(product, rng, bugs):
    """The name, the kernel and the output of each bug that changes a bit."""
    for name, (plant, _) in bugs.items():
        kernel = some_kernel(product, rng)
        out = plant(product, kernel, rng)
        if out is not None and out.tobytes() != kernel(product).tobytes():
            yield name, kernel, out
