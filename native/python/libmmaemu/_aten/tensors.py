"""Small things that are done to torch's tensors in several places."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._arrays import PACKED_FP4, Array, format_of

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_number(value: object) -> bool:
    """A Python number reaches a kernel as one, also where the schema has a tensor."""
    return isinstance(value, (int, float, complex))


def tensors_in(value: Any) -> Iterator[Array]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list, Mapping)):
        items = value.values() if isinstance(value, Mapping) else value
        yield from itertools.chain.from_iterable(map(tensors_in, items))


def bits_of(tensor: Array) -> Array:
    """As integers, which torch can copy and compare whatever the type."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    return plain.view(_INTEGERS.get(tensor.itemsize, tensor.dtype))


def codes_per_element(tensor: Array) -> int:
    return 2 if format_of(tensor.dtype) == PACKED_FP4 else 1


def without_repeats(tensor: Array) -> Array:
    """The view that has one element along each broadcast dimension."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def common_part(first: Array, second: Array) -> tuple[Array, Array]:
    common = tuple(map(slice, map(min, first.shape, second.shape)))
    return first[common], second[common]


def count_differing(first: Array, second: Array) -> int:
    """In their bits, for tensors of one type and shape. Any NaN equals any other."""
    differs = bits_of(first) != bits_of(second)
    if first.is_floating_point() and differs.any():
        differs &= ~(first.isnan() & second.isnan())
    return int(differs.count_nonzero())


def floats_of(tensor: Array) -> tuple[int, int]:
    """For the extension. The tensor is fp32, dense and on the host."""
    return tensor.data_ptr(), tensor.numel()
