"""Loads a Hugging Face language model, and a quantised one with its own codes and scales."""

from __future__ import annotations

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
    `options`. Their parameters are then placeholders, so the model must not be saved.
    """
    transformers = transformers_module()
    import huggingface_hub

    from ._aten.weights import Checkpoint

    name = os.fspath(name)
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    folder = name
    if not os.path.isdir(name):
        wanted = ["*.safetensors", "*.safetensors.index.json", "*config.json"]
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=wanted, ignore_patterns="*/*"
        )
    checkpoint = Checkpoint(folder)
    if not checkpoint.unused:
        kind = transformers.AutoModelForCausalLM
        return kind.from_pretrained(folder, dtype=dtype, trust_remote_code=False).eval()

    vars(config).pop("quantization_config", None)
    model, found = _without_codes(transformers, config, folder, dtype, checkpoint)
    layers = convert(model, checkpoint=folder, **options)
    converted = tuple(f"{each}." for each in layers.converted)
    if lost := layers.unused + [
        each
        for each in sorted(found["missing_keys"])
        if not each.startswith(converted) or "bias" in each
    ]:
        raise InvalidArgumentError(
            f"{name} does not fit the model {type(model).__name__}, first at {lost[0]}"
        )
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
    finally:
        transformers.logging.set_verbosity(verbosity)
    if os.path.exists(os.path.join(folder, "generation_config.json")):
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model, found
