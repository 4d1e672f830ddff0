"""Records layers of SmolLM2's architecture with random weights, and replays them.

Usage: record_model.py FILE [LAYERS [DEVICE]]. It needs only torch and the package.
"""

import sys

import libmmaemu
import torch
import torch.nn.functional as F
from torch import nn

WIDTH, INNER, HEADS, KV_HEADS, SIZE, VOCABULARY = 576, 1536, 9, 3, 64, 512


def normalized(x):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def rotated(x):
    steps = torch.arange(0, SIZE, 2, device=x.device) / SIZE
    angles = torch.arange(x.shape[2], device=x.device)[:, None] / 100000.0**steps
    angles = torch.cat([angles, angles], -1)
    turned = torch.cat([-x[..., SIZE // 2 :], x[..., : SIZE // 2]], -1)
    return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"q": HEADS * SIZE, "k": KV_HEADS * SIZE, "v": KV_HEADS * SIZE, "o": WIDTH}
        for name, size in (sizes | {"gate": INNER, "up": INNER}).items():
            self.add_module(name, nn.Linear(WIDTH, size, bias=False))
        self.down = nn.Linear(INNER, WIDTH, bias=False)

    def forward(self, x):
        y = normalized(x)
        q, k, v = (
            part(y).unflatten(-1, (-1, SIZE)).transpose(1, 2) for part in (self.q, self.k, self.v)
        )
        y = F.scaled_dot_product_attention(
            rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.o(y.transpose(1, 2).flatten(2))
        y = normalized(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


def main(path, layers="1", device="cuda"):
    torch.manual_seed(0)
    stack = [Layer() for _ in range(int(layers))]
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *stack, nn.Linear(WIDTH, VOCABULARY))
    model = model.to(device, torch.bfloat16)
    prompts = [torch.randint(VOCABULARY, (1, length)).to(device) for length in (1, 8, 160)]
    with torch.no_grad(), libmmaemu.record(path):
        logits = [model(each).cpu() for each in prompts]
    report = libmmaemu.replay(path)
    print(report)
    model.cpu()
    with torch.no_grad(), libmmaemu.emulate(like=report):
        for prompt, own in zip(prompts, logits, strict=True):
            same = int((model(prompt.cpu()) == own).sum())
            print(f"{prompt.shape[1]} tokens: {same} of {own.numel()} logits are exact")


if __name__ == "__main__":
    main(*sys.argv[1:])
