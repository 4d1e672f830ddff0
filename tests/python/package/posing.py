"""Tensors that pose as CUDA's, in the doubles' device memory, which is the host's.

Importing this patches torch and the package, so it is only for a test's own process. They are all
on the GPU that POSING_GPU names.
"""

import ctypes
import math
import os
import types

import torch
from libmmaemu import _arrays

GPU = int(os.environ.get("POSING_GPU", "0"))
driver, context = ctypes.CDLL(os.environ["MMAEMU_LIBCUDA_PATH"]), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), GPU)
driver.cuCtxPushCurrent_v2(context)
allocations, settings = set(), {"sync": "default"}


class OnDevice(torch.Tensor):
    is_cuda, is_cpu, device = True, False, torch.device("cuda", GPU)

    def cpu(self):
        wait()
        return self.as_subclass(torch.Tensor).clone()

    def item(self):
        return self.cpu().item()

    __float__ = item


def wait():
    assert settings["sync"] != "error", "this waits for the stream"


def allocate(shape, dtype):
    size, address = math.prod(shape) * dtype.itemsize, ctypes.c_uint64()
    driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    allocations.add(address.value)
    memory = (ctypes.c_char * size).from_address(address.value)
    return torch.frombuffer(memory, dtype=dtype).view(shape).as_subclass(OnDevice)


def on_device(tensor, device=None):
    """With the same strides. What torch computes from such tensors is not yet in that memory."""
    if tensor.untyped_storage().data_ptr() in allocations:
        return tensor
    if not isinstance(tensor, OnDevice):
        wait()
    copy = allocate(tensor.shape, tensor.dtype).as_strided(tensor.shape, tensor.stride())
    return copy.copy_(tensor)


def empty(shape, dtype, like=None):
    return allocate(shape, dtype) if isinstance(like, OnDevice) else torch.empty(shape, dtype=dtype)


library = _arrays.torch()
library.empty = empty
library.beside = lambda array, like: on_device(array) if isinstance(like, OnDevice) else array
torch.Tensor.cuda = on_device
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=77)
torch.cuda.set_sync_debug_mode = lambda mode: settings.update(sync=mode)
