"""Hugging Face models with their inputs: tiny random ones, and two from the hub."""

import functools

import torch
import transformers as hf

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
PROMPT = "The ferry left the harbour at six, and"
DECODER = {
    "vocab_size": 300,
    "hidden_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def tokens(batch=1, length=24):
    return {"input_ids": torch.randint(3, 300, (batch, length))}


def llama():
    config = hf.LlamaConfig(**DECODER, intermediate_size=1152, eos_token_id=None)
    return hf.LlamaForCausalLM(config).bfloat16(), tokens()


def padded_llama():
    mask = torch.ones(2, 24, dtype=torch.int64)
    mask[0, :5] = 0
    return llama()[0].half(), tokens(2) | {"attention_mask": mask}


def moe(experts="grouped_mm"):
    config = hf.Qwen3MoeConfig(
        **DECODER, moe_intermediate_size=128, num_experts=4, num_experts_per_tok=2
    )
    model = hf.Qwen3MoeForCausalLM(config).bfloat16()
    model.set_experts_implementation(experts)
    return model, tokens(2, 9)


def gpt2():
    config = hf.GPT2Config(
        vocab_size=300, n_embd=128, n_layer=2, n_head=2, bos_token_id=1, eos_token_id=2
    )
    return hf.GPT2LMHeadModel(config), tokens()


def whisper():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 256}
    config = hf.WhisperConfig(
        d_model=128,
        max_source_positions=50,
        vocab_size=300,
        **{f"{side}_{key}": each for side in ("encoder", "decoder") for key, each in sizes.items()},
        **{f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")},
    )
    inputs = {"input_features": torch.randn(1, 80, 100).half()}
    model = hf.WhisperForConditionalGeneration(config).half()
    return model, inputs | {"decoder_input_ids": tokens(1, 6)["input_ids"]}


def resnet(dtype=torch.float32):
    config = hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1], num_labels=10)
    pixels = torch.randn(2, 3, 48, 48).to(dtype)
    return hf.ResNetForImageClassification(config).to(dtype), {"pixel_values": pixels}


def from_hub(name, dtype):
    inputs = hf.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    return hf.AutoModelForCausalLM.from_pretrained(name, dtype=dtype), dict(inputs)


TINY = {
    "llama": llama,
    "padded llama": padded_llama,
    "gpt2": gpt2,
    "whisper": whisper,
    "resnet": resnet,
    "resnet in bf16": functools.partial(resnet, torch.bfloat16),
} | {f"moe by {way}": functools.partial(moe, way) for way in ("grouped_mm", "batched_mm", "eager")}
REAL = {
    "SmolLM2": functools.partial(from_hub, SMOL, torch.bfloat16),
    "GPT-2": functools.partial(from_hub, GPT2, torch.float32),
}


def build(name):
    torch.manual_seed(0)
    model, inputs = (TINY | REAL)[name]()
    return model.eval().requires_grad_(False), inputs
