"""bf16 products of a GB10, whose outputs are recorded as hashes."""

import hashlib
import json

import numpy as np
import pytest

SPLITS = {1: "1", 2: "1", 4: "1", 16: "16,contiguous,narrow", 32: "10,contiguous"}


def operand(rows, columns, seed):
    x = np.arange(rows * columns, dtype=np.uint32) + np.uint32(seed * 0x9E3779B9 % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    x ^= x >> 16
    codes = (x & 1) << 15 | (124 + (x >> 1) % 5) << 7 | x >> 8 & 127
    return codes.astype(np.uint16).reshape(rows, columns)


def sha256(codes):
    return hashlib.sha256(codes.tobytes()).hexdigest()


@pytest.mark.parametrize("m", SPLITS)
def test_the_gb10_is_reproduced_and_identified(mmaemu, recordings, m):
    linear = json.loads((recordings / "gemm16/gb10_linear.json").read_text())
    (case,) = (each for each in linear["cases"] if each["m"] == m)
    x = operand(m, linear["k"], linear["input_seed"])
    w = operand(linear["n"], linear["k"], linear["weight_seed"])
    assert (sha256(x), sha256(w)) == (case["input_sha256"], linear["weight_sha256"])
    np.save("x.npy", x)
    np.save("w.npy", w)
    product = [
        "x.npy",
        "w.npy",
        "--transpose-b",
        "--a",
        "bf16",
        "--b",
        "bf16",
        "--out-dtype",
        "bf16",
    ]
    call = ["gemm", *product, "--preset", "hopper", "--splitk", SPLITS[m]]
    for backend in ("reference", "auto"):
        report = mmaemu.json(*call, "--backend", backend, "-o", f"{backend}.npy")
        assert report["sha256"] == case["output_sha256"]
    if m != 16:
        return
    found = mmaemu.json("identify", *product[:2], "auto.npy", *product[2:])
    assert found["verdict"] == "exact"
    assert ("hopper", 16, "narrow") in {
        (each["preset"], each["S"], each["merge"]) for each in found["matches"]
    }
    assert {each["merge"] for each in found["matches"]} == {"narrow"}
