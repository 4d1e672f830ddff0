"""Checkpoints in each writer's layout, made with NumPy alone, and the values they stand for."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

E4M3, UE8M0, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu, ml_dtypes.bfloat16
FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# Neither fills its last tile.
N, K = 160, 320
WHOLE, STATIC = np.array(2.8e-4, "f4"), np.array(0.0123, "f4")


@dataclass
class Checkpoint:
    """The first tensor has the codes."""

    tensors: dict
    values: np.ndarray
    recipe: str
    input_scale: np.ndarray | None = None
    metadata: dict = field(default_factory=dict)

    @property
    def name(self):
        return next(iter(self.tensors))

    def save(self, path):
        save(path, self.tensors, self.metadata)
        return f"{path}:{self.name}"

    def save_sharded(self, folder, with_index=True):
        """With the codes in one shard, and all else in another."""
        Path(folder).mkdir()
        shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
        homes = {name: shards[name != self.name] for name in self.tensors}
        for shard in shards:
            own = {name: self.tensors[name] for name in homes if homes[name] == shard}
            save(Path(folder, shard), own, self.metadata)
        if with_index:
            index = Path(folder, "model.safetensors.index.json")
            index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": homes}))


def save(path, tensors, metadata=None):
    save_file({name: np.asarray(each, order="C") for name, each in tensors.items()}, path, metadata)


def spread(scales, height, width, shape):
    """One for each element."""
    return scales.astype("f8").repeat(height, -2).repeat(width, -1)[..., : shape[-2], : shape[-1]]


def swizzled(scales):
    rows, columns = -(-len(scales) // 128) * 128, -(-scales.shape[1] // 4) * 4
    padded = np.zeros((rows, columns), "u1")
    padded[: len(scales), : scales.shape[1]] = scales.view("u1")
    tiles = padded.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4)
    return tiles.reshape(rows, columns).view(scales.dtype)


def marker(format):
    return np.frombuffer(json.dumps({"format": format}).encode(), "u1")


def torchao_header(kind, **fields):
    return {"l.weight": json.dumps({"_type": kind, "_data": fields})}


def all_checkpoints():
    random = np.random.default_rng(15)

    def floats(*shape):
        return random.uniform(1e-3, 2e-3, shape).astype("f4")

    def powers(*shape):
        return random.integers(115, 122, shape).astype("u1").view(UE8M0)

    def fp8(names, scales, height, width, recipe, *, stored=None, shape=(N, K), **rest):
        codes = (random.normal(size=shape) * 100).clip(-448, 448).astype(E4M3)
        matrix = scales.reshape(*shape[:-2], -(-shape[-2] // height), -(-shape[-1] // width))
        tensors = {names[0]: codes, names[1]: scales if stored is None else stored}
        tensors |= dict.fromkeys(names[2:], STATIC) | rest.pop("more", {})
        values = codes.astype("f8") * spread(matrix, height, width, shape)
        return Checkpoint(tensors, values, recipe, STATIC if names[2:] else None, **rest)

    def fp4(names, scales, whole=1, *, stored=None, high_first=False, view=lambda x: x, **rest):
        width = 16 if scales.dtype == E4M3 else 32
        codes = random.integers(0, 16, (*scales.shape[:-1], K)).astype("u1")
        low, high = (codes[..., first::2] for first in ((1, 0) if high_first else (0, 1)))
        tensors = {names[0]: view(low | high << 4), names[1]: scales if stored is None else stored}
        values = FP4_VALUES[codes] * spread(scales, 1, width, codes.shape) * np.float64(whole)
        recipe = "nvfp4" if width == 16 else "mxf4"
        return Checkpoint(tensors | rest.pop("more", {}), values, recipe, **rest)

    one, rows, tiles = floats(), floats(N, 1), floats(2, 3)
    mx, nv = powers(N, K // 32), random.uniform(20, 448, (N, K // 16)).astype(E4M3)
    power_tiles, experts = powers(2, 3), floats(3)
    usual, inverse = ("l.weight", "l.weight_scale"), ("l.weight", "l.weight_scale_inv")
    packed, ao = ("l.weight_packed", "l.weight_scale"), ("l._weight_qdata", "l._weight_scale")
    v4, mistral = ("l.weight", "l.scale"), ("l.weight", "l.qscale_weight")
    comfy = {"l.weight_scale_2": WHOLE}
    header = {"_quantization_metadata": json.dumps({"layers": {"l": {"format": "nvfp4"}}})}
    divisors = {
        "l.weight_global_scale": np.float32([3000]),
        "l.input_global_scale": np.float32([70]),
    }
    oss, stack = powers(3, N, K // 32), (3, N, K)
    return {
        "static": fp8(
            (*usual, "l.input_scale"), one, N, K, "tensorwise", more={"l.bias": rows[:, 0]}
        ),
        "cache-scales": fp8(usual, floats(1), N, K, "tensorwise", more={"l.k_scale": one}),
        "channels": fp8(usual, rows[:, 0], 1, K, "rowwise"),
        "channels-bf16": fp8(usual, rows.astype(BF16), 1, K, "rowwise"),
        "channels-static": fp8((*usual, "l.input_scale"), rows, 1, K, "rowwise"),
        "tiles": fp8(usual, tiles, 128, 128, "blockwise"),
        "modelopt-tiles": fp8(usual, tiles, 128, 128, "blockwise", stored=tiles[:, None, :, None]),
        "mxfp8": fp8(usual, mx, 1, 32, "mx", stored=mx.view("u1")),
        "mxfp4": fp4(packed, mx, stored=mx.view("u1")),
        "deepseek-v3": fp8(inverse, tiles, 128, 128, "blockwise"),
        "deepseek-v3-square": fp8(inverse, floats(3, 3), 128, 128, "blockwise", shape=(K, K)),
        "deepseek-v3-bytes": fp8(
            inverse, power_tiles, 128, 128, "blockwise", stored=power_tiles.view("u1")
        ),
        "deepseek-v4": fp8(v4, power_tiles, 128, 128, "blockwise"),
        "deepseek-v4-mx": fp8(v4, powers(5, 10), 32, 32, "mx"),
        "deepseek-v4-fp4": fp4(v4, mx, view=lambda pairs: pairs.view("i1")),
        "modelopt-nvfp4": fp4(
            usual, nv, WHOLE, more=comfy | {"l.input_scale": STATIC}, input_scale=STATIC
        ),
        "compressed-nvfp4": fp4(
            packed, nv, np.float32(1 / 3000), more=divisors, input_scale=np.float32(1 / 70)
        ),
        "mistral": fp8((*mistral, "l.qscale_act"), one.astype(BF16), N, K, "tensorwise"),
        "mistral-rows": fp8(mistral, rows, 1, K, "rowwise"),
        "mistral-tiles": fp8(mistral, tiles.astype(BF16), 128, 128, "blockwise"),
        "comfy": fp8(("l.weight", "l.scale_weight", "l.scale_input"), one, N, K, "tensorwise"),
        "comfy-marked": fp8(
            usual, one, N, K, "tensorwise", more={"l.comfy_quant": marker("float8_e4m3fn")}
        ),
        "comfy-nvfp4": fp4(
            usual,
            nv,
            WHOLE,
            stored=swizzled(nv),
            high_first=True,
            more=comfy | {"l.comfy_quant": marker("nvfp4")},
        ),
        "comfy-nvfp4-header": fp4(
            usual, nv, WHOLE, stored=swizzled(nv), high_first=True, more=comfy, metadata=header
        ),
        "comfy-mxfp8": fp8(
            usual,
            mx,
            1,
            32,
            "mx",
            stored=swizzled(mx).view("u1"),
            more={"l.comfy_quant": marker("mxfp8")},
        ),
        "torchao": fp8(ao, rows, 1, K, "rowwise", metadata=torchao_header("Float8Tensor")),
        "torchao-mx": fp8(
            ao,
            mx,
            1,
            32,
            "mx",
            stored=swizzled(mx).reshape(64, -1),
            metadata=torchao_header("MXTensor", is_swizzled_scales=True),
        ),
        "torchao-nvfp4": fp4(
            ao, nv, metadata=torchao_header("NVFP4Tensor", is_swizzled_scales=False)
        ),
        "gpt-oss": fp4(
            ("e.down_blocks", "e.down_scales"),
            oss,
            stored=oss.view("u1"),
            view=lambda pairs: pairs.reshape(3, N, -1, 16),
            more={"e.down_bias": floats(3, N)},
        ),
        "experts": fp8(("e.down", "e.down_scale"), experts, N, K, "tensorwise", shape=stack),
        "experts-rows": fp8(("e.down", "e.down_scale"), floats(3, N), 1, K, "rowwise", shape=stack),
        "experts-tiles": fp8(
            ("e.down", "e.down_scale_inv"), floats(3, 2, 3), 128, 128, "blockwise", shape=stack
        ),
        "experts-nvfp4": fp4(
            usual,
            np.stack([nv, nv[::-1], nv[:, ::-1]]),
            experts[:, None, None],
            more={"l.weight_scale_2": experts},
        ),
    }


CHECKPOINTS = all_checkpoints()
