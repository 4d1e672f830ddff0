"""Tensors that pose as CUDA's, in the doubles' device memory, which is the host's.

Importing this patches torch and the package, so it is only for a test's own process.
"""

import ctypes
import math
import os
import types

import torch
from libmmaemu import _arrays

driver, context = ctypes.CDLL(os.environ["MMAEMU_LIBCUDA_PATH"]), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxPushCurrent_v2(context)


class OnDevice(torch.Tensor):
    is_cuda, is_cpu, device = True, False, torch.device("cuda", 0)


def allocate(shape, dtype):
    size, address = math.prod(shape) * dtype.itemsize, ctypes.c_uint64()
    driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    memory = (ctypes.c_char * size).from_address(address.value)
    return torch.frombuffer(memory, dtype=dtype).view(shape).as_subclass(OnDevice)


def on_device(tensor):
    """With the same strides."""
    if isinstance(tensor, OnDevice):
        return tensor
    copy = allocate(tensor.shape, tensor.dtype).as_strided(tensor.shape, tensor.stride())
    return copy.copy_(tensor)


def empty(shape, dtype, like=None):
    return allocate(shape, dtype) if isinstance(like, OnDevice) else torch.empty(shape, dtype=dtype)


library = _arrays.torch()
library.empty = empty
library.beside = lambda array, like: on_device(array) if isinstance(like, OnDevice) else array
library.on_host = lambda array: array.as_subclass(torch.Tensor).clone()
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=77)
