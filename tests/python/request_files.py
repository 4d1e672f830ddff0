"""Writes the files that tests/support/requests.json names into the current folder."""

from pathlib import Path

import ml_dtypes
import numpy as np
from checkpoints import BF16, CHECKPOINTS, E4M3, UE8M0, K, marker, save, swizzled

TEXTS = {
    "plain": "5,6\n7,8\n",
    "heading": "0,1\n1,2\n3,4\n",
    "index": "0,1.5,2\n1,3,4\n",
    "named": "id,0,1\n7,1,2\n9,3,4\n",
    "trailing": "1,2,\n3,4,\n,,\n",
}


def arrays():
    random = np.random.default_rng(3)

    def floats(*shape):
        return random.uniform(0.5, 2, shape).astype("f4")

    def codes(*shape):
        return random.integers(-8, 9, shape).astype("f4")

    small = np.int8([[1, -2], [3, 4]])
    fp4 = random.integers(0, 16, (16, 64)).astype("u1")
    powers = random.integers(124, 130, (16, 2)).astype("u1")
    return {
        "x": random.normal(size=(5, K)).astype("f4"),
        "wide": random.normal(size=(128, K)).astype("f4"),
        "int8": small,
        "int16": small.astype("i2"),
        "uint8": small.astype(E4M3).view("u1"),
        "uint16": small.astype(BF16).view("u2"),
        "uint32": small.astype("f4").view("u4"),
        "fnuz": small.astype(ml_dtypes.float8_e4m3fnuz),
        "int8-scale": np.int8([2]),
        "int16-bias": np.int16([100, -200]),
        "uint32-scale": np.uint32([2]),
        "uint16-bias": np.uint16([100, 200]),
        "bf16-scale": np.array([0.3], BF16),
        "fp64-scale": np.array([0.1]),
        "a128": codes(16, 128),
        "b128": codes(128, 256),
        "b16": codes(128, 16),
        "a256": codes(16, 256),
        "b256": codes(256, 256),
        "rows": floats(16, 1),
        "columns": floats(1, 256),
        "two-tiles": floats(1, 2),
        "one-tile": floats(1, 1),
        "blocks": floats(16, 2),
        "square-tiles": floats(2, 2),
        "turned-tiles": floats(2, 2).T,
        "fp4": fp4.view(ml_dtypes.float4_e2m1fn),
        "powers": powers,
        "ties": np.float32([[1024.5, 1025.5], [2049, 3.14]]),
        "identity": np.eye(2, dtype="f4"),
        "cut": np.float32([[1024, 1025], [2048, 3.138671875]]),
        "start": np.float32([1, 2]).view("u4"),
        "ones-a": np.ones((1, 8648), "f2"),
        "ones-b": np.ones((8648, 8), "f2"),
        "short-sums": np.full((1, 8), 8640, "f4"),
        "nudged-sums": np.full((1, 8), 8648.001, "f4"),
    }


def write_all():
    found = arrays()
    for name, array in found.items():
        np.save(name, array)
    for name, text in TEXTS.items():
        Path(f"{name}.csv").write_text(text)
    for name, checkpoint in CHECKPOINTS.items():
        checkpoint.save(f"{name}.safetensors")
    CHECKPOINTS["deepseek-v3"].save_sharded("model")
    CHECKPOINTS["static"].save_sharded("partial")
    Path("partial/model-00002-of-00002.safetensors").unlink()
    static = CHECKPOINTS["static"].tensors
    save("unread.safetensors", static | {"l.weight_zero_point": np.float32([0])})
    save("unknown.safetensors", static | {"l.comfy_quant": marker("svdquant")})

    powers = found["powers"].view(UE8M0)
    pairs = found["fp4"].view("u1")[:, ::2] | found["fp4"].view("u1")[:, 1::2] << 4
    save("scales.safetensors", {"plain": powers, "swizzled": swizzled(powers).reshape(-1)})
    for name, metadata in (("bare-fp4", None), ("recorded-mx", {"weight.recipe": "mx"})):
        save(f"{name}.safetensors", {"weight": pairs, "weight_scale": powers}, metadata)
    saved = {"a": found["a128"].astype(E4M3), "b": found["b128"].T.astype(E4M3)}
    saved |= {"scale_a": found["rows"], "scale_b": found["columns"], "scale_result": np.float32(1)}
    saved["bias"] = found["columns"][0].astype(BF16)
    save("saved.safetensors", saved, {"a.recipe": "rowwise", "b.recipe": "rowwise"})


if __name__ == "__main__":
    write_all()
