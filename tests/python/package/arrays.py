"""Operands for the tests of the Python package."""

import hashlib

import libmmaemu
import numpy as np
import torch

ONE = torch.tensor(1.0)


def to_torch(array):
    raw = torch.tensor(np.ascontiguousarray(array).reshape(-1).view("u1")).clone(
        memory_format=torch.contiguous_format
    )
    return raw.view(getattr(torch, array.dtype.name)).reshape(array.shape)


def seeded(m, n, k, dtype="e4m3"):
    """The command's seeded A [M, K] and B [K, N], with scales of one."""
    a, b = (
        to_torch(libmmaemu.random((rows, k), dtype, stream=stream))
        for stream, rows in enumerate((m, n))
    )
    return a, b.T, ONE, ONE


def sha256(array):
    if isinstance(array, torch.Tensor):
        array = array.new_empty(array.numel()).copy_(array.flatten()).view(torch.uint8).numpy()
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()
