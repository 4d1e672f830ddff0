"""Has each writer's own package store a layer. NAME.npy gets the values that it reads back."""

import json
import sys

import numpy as np
import torch
from safetensors.torch import save_file

torch.manual_seed(15)
WEIGHT = torch.randn(256, 384) / 50
# NVFP4's scale for the tensor. With a power of two, no order of the multiplications rounds.
WHOLE = torch.tensor(2.0**-14)


def save(name, tensors, values, metadata=None):
    tensors = {key: each.contiguous() for key, each in tensors.items()}
    save_file(tensors, f"{name}.safetensors", metadata)
    np.save(name, values.detach().float().numpy())


def torchao():
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import Float8Tensor, PerBlock, PerRow, PerTensor

    weights = {
        name: Float8Tensor.from_hp(WEIGHT, granularity=granularity)
        for name, granularity in (
            ("one", PerTensor()),
            ("rows", PerRow()),
            ("tiles", PerBlock([128, 128])),
        )
    }
    for swizzled in (False, True):
        how = {"is_swizzled_scales": swizzled}
        weights[f"mxfp8-{swizzled}"] = MXTensor.to_mx(WEIGHT, torch.float8_e4m3fn, **how)
        weights[f"mxfp4-{swizzled}"] = MXTensor.to_mx(WEIGHT, torch.float4_e2m1fn_x2, **how)
        weights[f"nvfp4-{swizzled}"] = NVFP4Tensor.to_nvfp4(WEIGHT, per_tensor_scale=WHOLE, **how)
    for name, weight in weights.items():
        tensors, metadata = flatten_tensor_state_dict({"l.weight": weight})
        save(name, tensors, weight.dequantize(torch.float32), metadata)


def compressed_tensors():
    from compressed_tensors.compressors import compress_module
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.lifecycle import initialize_module_for_quantization
    from compressed_tensors.quantization.lifecycle.forward import fake_quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    shapes = {
        "FP8": (1, 256, 1, 384),
        "FP8_DYNAMIC": (256, 1, 1, 384),
        "FP8_BLOCK": (2, 128, 3, 128),
    }
    shapes |= {"NVFP4": (256, 1, 24, 16), "MXFP4": (256, 1, 12, 32), "MXFP8": (256, 1, 12, 32)}
    for name, shape in shapes.items():
        layer, scheme = torch.nn.Linear(384, 256), preset_name_to_scheme(name, ["Linear"])
        layer.weight.data = WEIGHT.clone()
        initialize_module_for_quantization(layer, scheme, force_zero_point=False)
        for key, each in layer.named_parameters():
            if key.startswith("input"):
                each.data.fill_(0.5)
        whole = 1 / WHOLE.reshape(1) if name == "NVFP4" else None
        if whole is not None:
            layer.weight_global_scale.data = whole
        blocks = WEIGHT.reshape(shape)
        scale, zero = calculate_qparams(
            blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights, whole
        )
        layer.weight_scale.data = scale = scale.reshape(layer.weight_scale.shape).float()
        values = fake_quantize(
            WEIGHT, scale, zero.reshape(scale.shape), scheme.weights, global_scale=whole
        )
        compress_module(layer)
        save(name, {f"l.{key}": each for key, each in layer.state_dict().items()}, values)


def comfy_kitchen():
    from comfy_kitchen import tensor

    layouts = {"nvfp4": tensor.TensorCoreNVFP4Layout, "mxfp8": tensor.TensorCoreMXFP8Layout}
    for name, layout in (layouts | {"float8_e4m3fn": tensor.TensorCoreFP8Layout}).items():
        codes, facts = layout.quantize(
            WEIGHT[:160, :320].contiguous(), **({"scale": WHOLE} if name == "nvfp4" else {})
        )
        tensors = {
            f"l.weight{ending}": each
            for ending, each in layout.state_dict_tensors(codes, facts).items()
        }
        tensors["l.comfy_quant"] = torch.tensor(
            list(json.dumps({"format": name}).encode()), dtype=torch.uint8
        )
        save(name, tensors, layout.dequantize(codes, facts))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
