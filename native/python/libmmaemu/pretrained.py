"""Loads a Hugging Face language model, and a quantised one with its own codes and scales."""

from __future__ import annotations

import math
import os
from typing import Any

from ._arrays import DType
from .errors import InvalidArgumentError, UnsupportedFeatureError
from .layers import convert


def transformers_module() -> Any:
    try:
        import transformers
    except ImportError:
        raise UnsupportedFeatureError(
            "this needs Hugging Face's library: pip install transformers"
        ) from None
    return transformers


def load_model(name: str | os.PathLike[str], *, dtype: DType | str = "auto", **options: Any) -> Any:
    """A causal language model from a folder or the hub, on the CPU.

    The layers that an FP8, MX or NVFP4 checkpoint quantises are converted, with convert()'s
    `options`. Their parameters are then NaN, so that nothing uses them unnoticed.
    """
    transformers = transformers_module()
    import huggingface_hub

    from ._aten.checkpoint import Checkpoint

    name = os.fspath(name)
    if name.startswith((".", os.sep)) and not os.path.isdir(name):
        raise InvalidArgumentError(f"there is no folder {name}")
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InvalidArgumentError(
            f"{name} is a {config.model_type}, which is no causal language model"
        )
    folder = name
    if not os.path.isdir(name):
        wanted = ["*.safetensors", "*.safetensors.index.json", "*config.json"]
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=wanted, ignore_patterns="*/*"
        )
    checkpoint = Checkpoint(folder)
    if not checkpoint.unused:
        if options:
            raise InvalidArgumentError(
                f"{name} is not quantised, so {min(options)} has no use; see convert()"
            )
        kind = transformers.AutoModelForCausalLM
        return kind.from_pretrained(folder, dtype=dtype, trust_remote_code=False).eval()

    vars(config).pop("quantization_config", None)
    model, found = _without_codes(transformers, config, folder, dtype, checkpoint)
    layers = convert(model, checkpoint=folder, **options)
    if layers.unused:
        tensor = layers.unused[0]
        why = layers.skipped.get(tensor.rpartition(".")[0], "no layer has that name")
        raise InvalidArgumentError(
            f"{name} does not fit {type(model).__name__}, at {tensor}: {why}"
        )
    for key in sorted(found["missing_keys"]):
        if key.rpartition(".")[0] not in layers.converted or "bias" in key:
            raise InvalidArgumentError(f"{name} lacks the tensor {key}")
        model.get_parameter(key).detach().fill_(math.nan)
    return model.eval()


def _without_codes(transformers: Any, config: Any, folder: str, dtype: Any, checkpoint: Any) -> Any:
    """Loads the tensors that are not quantised. Returns Transformers' account of them too."""
    import torch

    kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    dtype = (config.dtype or torch.bfloat16) if dtype == "auto" else dtype
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, found = kind.from_pretrained(
            None,
            config=config,
            state_dict=checkpoint.plain_tensors(),
            dtype=dtype,
            output_loading_info=True,
        )
    except RuntimeError as error:
        raise InvalidArgumentError(
            f"the unquantised tensors of {folder} do not fit {kind.__name__}. A layer's "
            "experts must be all quantised, or none"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if os.path.exists(os.path.join(folder, "generation_config.json")):
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model, found
