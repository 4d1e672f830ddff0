"""Seeded dot products against the package mmasim, on each dense unit and format that both have."""

import importlib
import itertools
import zlib

import numpy as np
import pytest

pytestmark = [pytest.mark.full, pytest.mark.unsanitized]

ROWS = 4000
# Exponent bits, fraction bits, the largest finite code, and torch's type.
LAYOUTS = {
    "e2m1": (2, 1, 0x7, "uint8"),
    "e2m3": (2, 3, 0x1F, "uint8"),
    "e3m2": (3, 2, 0x1F, "uint8"),
    "e4m3": (4, 3, 0x7E, "float8_e4m3fn"),
    "e5m2": (5, 2, 0x7B, "float8_e5m2"),
    "e4m3fnuz": (4, 3, 0x7F, "float8_e4m3fnuz"),
    "e5m2fnuz": (5, 2, 0x7F, "float8_e5m2fnuz"),
    "fp16": (5, 10, 0x7BFF, "float16"),
    "bf16": (8, 7, 0x7F7F, "bfloat16"),
    "tf32": (8, 23, 0x7F7FFFFF, "float32"),
    "fp32": (8, 23, 0x7F7FFFFF, "float32"),
}
FP8_PAIRS = list(itertools.product(["e4m3", "e5m2"], repeat=2))
NARROW_PAIRS = list(itertools.product(["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"], repeat=2))


def ptx(name):
    return {"fp16": "f16", "fp32": "f32"}.get(name, name)


def units():
    """Each has our preset, their class, architecture and instruction, K, and the three formats."""
    families = [
        ("volta", "MMA", "Volta", "m8n8k{k}.{d}.{a}.{b}.{d}", {"fp16": 4}, []),
        ("turing", "MMA", "Turing", "m16n8k{k}.{d}.{a}.{b}.{d}", {"fp16": 8}, []),
        ("ampere", "MMA", "Ampere", "m16n8k{k}.{d}.{a}.{b}.{d}", None, []),
        ("ada", "MMA", "Ada Lovelace", "m16n8k{k}.{d}.{a}.{b}.{d}", None, FP8_PAIRS),
        ("hopper", "WGMMA", "Hopper", "m64n8k{k}.{d}.{a}.{b}", None, FP8_PAIRS),
        ("blackwell_native", "MMA", "RTX Blackwell", "m16n8k{k}.{d}.{a}.{b}.{d}", None, FP8_PAIRS),
        (
            "blackwell_native",
            "TCGen05MMA",
            "Blackwell",
            "m64n8k{k}.kind::{kind}.{d}.{a}.{b}",
            None,
            NARROW_PAIRS,
        ),
    ]
    for preset, family, architecture, pattern, wide, narrow in families:
        cases = [(a, a, k) for a, k in (wide or {"fp16": 16, "bf16": 16, "tf32": 8}).items()]
        for a, b, k in cases + [(a, b, 32) for a, b in narrow]:
            kind = {8: "tf32", 16: "f16", 32: "f8f6f4"}.get(k)
            for d in ["fp32"] if a in ("bf16", "tf32") else ["fp32", "fp16"]:
                instruction = pattern.format(k=k, kind=kind, a=ptx(a), b=ptx(b), d=ptx(d))
                case = (preset, (family, architecture, instruction), k, a, b, d)
                yield pytest.param(*case, id=f"{architecture}-{instruction}")


def seeded_codes(random, name, columns):
    """Each row has its own range of magnitudes. A quarter are subnormal, and some not finite."""
    exponent_bits, fraction_bits, largest, _ = LAYOUTS[name]
    binade, width = 1 << fraction_bits, exponent_bits + fraction_bits + 1
    one = ((1 << (exponent_bits - 1)) - 1) * binade
    anywhere = random.integers(0, largest + 1, ROWS)
    highs = np.choose(
        random.integers(0, 4, ROWS), [largest, anywhere, min(one + 2 * binade, largest), binade - 1]
    )
    spans = np.minimum(highs, random.choice([binade, 8 * binade, largest], ROWS))
    codes = highs[:, None] - random.integers(0, spans[:, None] + 1, (ROWS, columns))
    codes[random.random(codes.shape) < random.choice([0, 0.1, 0.9], (ROWS, 1))] = 0
    if width >= 8:
        special = random.random(codes.shape) < 0.04 / columns
        codes[special] = random.choice([largest + 1, (1 << (width - 1)) - 1], special.sum())
    signs = random.integers(0, 2, codes.shape) << (width - 1)
    codes |= signs * (codes != 0) if name.endswith("fnuz") else signs
    return codes.astype(f"u{(width + 7) // 8}")


def both_results(mmaemu, instruction, operands, formats, options, scales=()):
    """Ours as floats, and theirs as codes."""
    import torch

    sim = importlib.import_module(f"mmasim.{'amd' if instruction[0] == 'MFMA' else 'nv_ptx'}.sim")

    def theirs(codes, name, dtype=None):
        if name == "e2m1":
            codes = codes << 2 if codes.shape[1] == 32 else codes[:, ::2] | codes[:, 1::2] << 4
        signed = np.ascontiguousarray(codes).view(f"i{codes.itemsize}")
        return torch.from_numpy(signed).view(dtype or getattr(torch, LAYOUTS[name][3]))

    unit = getattr(sim, instruction[0])(*instruction[1:])
    arguments = [*map(theirs, operands, formats), *(theirs(s, "", unit.s_type) for s in scales)]
    expected = unit.dpa(*arguments).view(torch.uint8).numpy().view(operands[2].dtype)

    for file, codes, name in zip("abc", operands, formats, strict=True):
        np.save(file, codes[:, ::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes)
    for side, codes in zip("ab", scales, strict=False):
        np.save(f"scales_{side}", codes)
        options = [*options, f"--block-scale-{side}", f"scales_{side}.npy"]
    formats = ["--a", formats[0], "--b", formats[1], "--accumulator", formats[2]]
    mmaemu("dot", "a.npy", "b.npy", "c.npy", "-o", "d.npy", *formats, *options)
    return np.load("d.npy"), expected


def compare(*arguments):
    found, expected = both_results(*arguments)
    np.testing.assert_array_equal(found.view(expected.dtype), expected)
    assert np.isnan(found).any()
    assert np.isinf(found).any()
    assert len(np.unique(found)) > ROWS / 10


def seeded_operands(instruction, k, a, b, d):
    random = np.random.default_rng(zlib.crc32(repr(instruction).encode()))
    c = seeded_codes(random, d, 1)[:, 0]
    return random, (seeded_codes(random, a, k), seeded_codes(random, b, k), c)


@pytest.mark.parametrize(("preset", "instruction", "k", "a", "b", "d"), list(units()))
def test_plain_units(mmaemu, peers, preset, instruction, k, a, b, d):
    _, operands = seeded_operands(instruction, k, a, b, d)
    compare(mmaemu, instruction, operands, (a, b, d), ["--preset", preset])


@pytest.mark.parametrize(
    ("recipe", "name", "a", "b"),
    [
        *[("mx", f"k32.kind::mxf8f6f4.block32.f32.{a}.{b}.ue8m0", a, b) for a, b in NARROW_PAIRS],
        ("mxf4", "k64.kind::mxf4.block32.f32.e2m1.e2m1.ue8m0", "e2m1", "e2m1"),
        ("nvfp4", "k64.kind::mxf4nvf4.block16.f32.e2m1.e2m1.ue4m3", "e2m1", "e2m1"),
    ],
)
def test_block_scaled_units(mmaemu, peers, recipe, name, a, b):
    instruction = ("TCGen05MMABlockScale", "Blackwell", f"m128n8{name}")
    random, operands = seeded_operands(instruction, int(name[1:3]), a, b, "fp32")
    shape = (2, ROWS, {"mx": 1, "mxf4": 2, "nvfp4": 4}[recipe])
    near_one = (0x38 if recipe == "nvfp4" else 127) + random.integers(-12, 13, shape)
    scales = np.where(random.random((ROWS, 1)) < 0.6, near_one, random.integers(0, 256, shape))
    options = ["--preset", "blackwell_native", "--recipe", recipe]
    compare(mmaemu, instruction, operands, (a, b, "fp32"), options, scales.astype("u1"))


@pytest.mark.parametrize(
    ("preset", "name", "k", "a", "b"),
    [
        ("cdna1", "16f16", 16, "fp16", "fp16"),
        ("cdna1", "8bf16", 8, "bf16", "bf16"),
        ("cdna2", "16f16", 16, "fp16", "fp16"),
        ("cdna2", "16bf16_1k", 16, "bf16", "bf16"),
        ("cdna2_legacy_bf16", "8bf16", 8, "bf16", "bf16"),
        ("cdna3", "16_f16", 16, "fp16", "fp16"),
        ("cdna3", "16_bf16", 16, "bf16", "bf16"),
        ("cdna3", "8_xf32", 8, "tf32", "tf32"),
        ("cdna3", "32_fp8_fp8", 32, "e4m3fnuz", "e4m3fnuz"),
        ("cdna3", "32_fp8_bf8", 32, "e4m3fnuz", "e5m2fnuz"),
        ("cdna3", "32_bf8_fp8", 32, "e5m2fnuz", "e4m3fnuz"),
        ("cdna3", "32_bf8_bf8", 32, "e5m2fnuz", "e5m2fnuz"),
    ],
)
def test_cdna_units(mmaemu, peers, preset, name, k, a, b):
    """Only the disagreements that docs/amd.md lists are let pass."""
    instruction = ("MFMA", preset[:5].upper(), f"f32_16x16x{name}")
    _, operands = seeded_operands(instruction, k, a, b, "fp32")
    ours, theirs = both_results(mmaemu, instruction, operands, (a, b, "fp32"), ["--preset", preset])
    assert np.isnan(ours).any()
    assert np.isinf(ours).any()
    ours = ours.view("u4")
    theirs = np.where(np.isnan(theirs.view("f4")), 0xFFC00000, theirs)
    is_known = np.zeros(ROWS, bool)
    if preset.startswith("cdna2"):
        is_known = (ours == 0) & (theirs == 0x80000000)
    if a.endswith("fnuz"):
        # A NaN operand of the first block is the second block's c.
        first_block = np.hstack([codes[:, :16] for codes in operands[:2]])
        is_known = ~np.isfinite(operands[2].view("f4")) | (first_block == 0x80).any(1)
    np.testing.assert_array_equal(ours[~is_known], theirs[~is_known])
    assert is_known.sum() < ROWS / 10
