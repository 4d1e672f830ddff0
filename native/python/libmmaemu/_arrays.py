"""torch's tensors and NumPy's arrays, behind one interface. Neither is imported until it is met."""

from __future__ import annotations

import functools
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .errors import InvalidArgumentError, UnknownNameError, UnsupportedFeatureError

if TYPE_CHECKING:
    from . import _native

Array: TypeAlias = Any
"""A torch.Tensor or a numpy.ndarray."""
DType: TypeAlias = Any
"""A torch.dtype, or one of NumPy or ml_dtypes."""

PACKED_FP4 = "e2m1x2"
DTYPE_NAMES = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "e3m2": "float6_e3m2fn",
    "e2m3": "float6_e2m3fn",
    "e2m1": "float4_e2m1fn",
    "ue8m0": "float8_e8m0fnu",
    PACKED_FP4: "float4_e2m1fn_x2",
    "bytes": "uint8",
}
_FORMATS = {dtype: format for format, dtype in DTYPE_NAMES.items()}
_NARROW_BITS = {"e3m2": 6, "e2m3": 6, "e2m1": 4}
INTEGERS = frozenset({"bytes", "int8", "uint16", "int16", "uint32", "int32"})
_BYTES = {"fp16": 2, "bf16": 2, "tf32": 4, "fp32": 4, "fp64": 8}
FNUZ_FORMATS = ("e4m3fnuz", "e5m2fnuz")
OUTPUT_FORMATS = ("fp32", "bf16", "fp16", "e4m3", "e5m2", *FNUZ_FORMATS)


class Codes(NamedTuple):
    """An array of up to two dimensions, and the format or type that its elements are in."""

    array: Array
    format: str


@functools.cache
def format_of(dtype: DType) -> str:
    """Our name for the type of either library; its own, if we have none."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return _FORMATS.get(name, name)


def bytes_of(format: str) -> int:
    return _BYTES.get(format, 1)


class Library(ABC):
    name: str

    @abstractmethod
    def owns(self, value: object) -> bool: ...

    @abstractmethod
    def is_dtype(self, value: object) -> bool: ...

    @abstractmethod
    def dtype(self, format: str) -> DType:
        """The type that holds one code of the format in each element."""

    @abstractmethod
    def view(self, codes: Codes) -> _native.View:
        """For an array that has been through readable()."""

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def empty(self, shape: Sequence[int], dtype: DType, like: Array = None) -> Array:
        """On the device of `like`, else on the host."""

    @abstractmethod
    def readable(self, array: Array) -> Array:
        """The array, or a copy if its strides are not whole elements or run backward."""

    @abstractmethod
    def on_host(self, array: Array) -> Array: ...

    @abstractmethod
    def beside(self, array: Array, like: Array) -> Array:
        """On the device of `like`."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array: ...

    @abstractmethod
    def to_numpy(self, array: Array) -> Array: ...

    def allocate(self, format: str, rows: int, columns: int) -> tuple[Array, int]:
        array = self.empty((rows, columns), self.dtype("fp32" if format == "tf32" else format))
        return array, self.address(array)

    def host_matrix(self, array: Array, columns: int) -> Codes:
        """Row-major, with its leading dimensions folded."""
        rows = size_of(array) // columns if columns else math.prod(array.shape[:-1])
        matrix = self.contiguous(self.on_host(array)).reshape(rows, columns)
        return Codes(matrix, format_of(array.dtype))

    def codes(self, array: Array, stated: str | None, k_axis: int) -> Codes:
        """A matrix with one code in each element. `stated` is for formats that have no dtype."""
        own = format_of(array.dtype)
        if own == PACKED_FP4 and stated in (None, "e2m1"):
            return Codes(self._unpacked(array, k_axis), "e2m1")
        if stated is None or stated == own:
            return Codes(self.readable(array), own)
        if (own, stated) == ("fp32", "tf32"):
            return Codes(self.readable(array), stated)
        if own not in INTEGERS or array.dtype.itemsize != bytes_of(stated):
            raise TypeError(f"fmt says {stated}, but an operand is {array.dtype}")
        if stated in _NARROW_BITS and size_of(array):
            largest = int(array.view(self.dtype("bytes")).max())
            if largest >> _NARROW_BITS[stated]:
                raise InvalidArgumentError(f"the byte {largest} is no code of {stated}")
        if stated == "tf32":
            # Codes are not rounded, and a unit ignores these bits.
            array = array.view(self.dtype("int32")) & -(1 << 13)
        return Codes(self.readable(array), stated)

    def _unpacked(self, packed: Array, k_axis: int) -> Array:
        pairs = packed.view(self.dtype("bytes"))
        pairs = pairs if k_axis == 1 else pairs.T
        codes = self.empty((pairs.shape[0], 2 * pairs.shape[1]), pairs.dtype, packed)
        codes[:, 0::2] = pairs & 15
        codes[:, 1::2] = pairs >> 4
        return codes if k_axis == 1 else codes.T


class Torch(Library):
    name = "torch.Tensor"

    def __init__(self) -> None:
        import torch

        self.torch = torch

    def owns(self, value: object) -> bool:
        return isinstance(value, self.torch.Tensor)

    def is_dtype(self, value: object) -> bool:
        return isinstance(value, self.torch.dtype)

    def dtype(self, format: str) -> DType:
        return getattr(
            self.torch, "uint8" if format in _NARROW_BITS else DTYPE_NAMES.get(format, format)
        )

    def view(self, codes: Codes) -> _native.View:
        array = codes.array
        address = array.data_ptr() if array.layout is self.torch.strided else 0
        # A view of no storage has its offset as its address.
        if (not address or address == array.storage_offset() * array.itemsize) and array.numel():
            raise InvalidArgumentError(
                f"a {type(array).__name__} {list(array.shape)} has no elements of its own in "
                "memory. Give a plain, dense tensor"
            )
        return (address, codes.format, array.shape, array.stride())

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def empty(self, shape: Sequence[int], dtype: DType, like: Array = None) -> Array:
        return self.torch.empty(shape, dtype=dtype, device="cpu" if like is None else like.device)

    def readable(self, array: Array) -> Array:
        return array.resolve_neg()

    def on_host(self, array: Array) -> Array:
        return array.detach().cpu()

    def beside(self, array: Array, like: Array) -> Array:
        return array.to(like.device)

    def contiguous(self, array: Array) -> Array:
        return array.resolve_neg().contiguous()

    def to_numpy(self, array: Array) -> Array:
        flat = self.contiguous(self.on_host(array)).reshape(-1).view(self.torch.uint8).numpy()
        name = str(array.dtype).removeprefix("torch.")
        return flat.view(numpy().named_dtype(name)).reshape(tuple(array.shape))


class NumPy(Library):
    name = "numpy.ndarray"

    def __init__(self) -> None:
        import ml_dtypes
        import numpy

        self.numpy = numpy
        self.ml_dtypes = ml_dtypes

    def owns(self, value: object) -> bool:
        return isinstance(value, (self.numpy.ndarray, self.numpy.generic))

    def is_dtype(self, value: object) -> bool:
        if isinstance(value, type):
            return issubclass(value, self.numpy.generic)
        return isinstance(value, self.numpy.dtype)

    def named_dtype(self, name: str) -> DType:
        name = "uint8" if name == DTYPE_NAMES[PACKED_FP4] else name
        return self.numpy.dtype(getattr(self.ml_dtypes, name, name))

    def dtype(self, format: str) -> DType:
        return self.named_dtype(DTYPE_NAMES.get(format, format))

    def view(self, codes: Codes) -> _native.View:
        array, size = codes.array, codes.array.itemsize
        return (
            array.ctypes.data,
            codes.format,
            array.shape,
            [each // size for each in array.strides],
        )

    def address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def empty(self, shape: Sequence[int], dtype: DType, like: Array = None) -> Array:
        return self.numpy.empty(shape, dtype)

    def readable(self, array: Array) -> Array:
        array = self.numpy.asarray(array)
        is_plain = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
        return array if is_plain else array.copy()

    def on_host(self, array: Array) -> Array:
        return self.numpy.asarray(array)

    def beside(self, array: Array, like: Array) -> Array:
        return array

    def contiguous(self, array: Array) -> Array:
        return self.numpy.asarray(array, order="C")

    def to_numpy(self, array: Array) -> Array:
        return self.contiguous(array)


torch = functools.cache(Torch)
numpy = functools.cache(NumPy)


def library_of(name: str, value: object) -> Library:
    if sys.modules.get("torch") and torch().owns(value):
        return torch()
    if sys.modules.get("numpy") and numpy().owns(value):
        return numpy()
    raise TypeError(f"{name} must be a torch.Tensor or a numpy.ndarray, not {type(value).__name__}")


def library_of_dtype(dtype: DType | str) -> Library:
    """NumPy, unless it is one of torch's."""
    return torch() if sys.modules.get("torch") and torch().is_dtype(dtype) else numpy()


def check_owned(library: Library, **arguments: object) -> None:
    for name, value in arguments.items():
        if not library.owns(value):
            raise TypeError(f"{name} must be a {library.name}, not {type(value).__name__}")


def check_no_gradient(library: Library, inputs: Sequence[Array]) -> None:
    if not isinstance(library, Torch) or not library.torch.is_grad_enabled():
        return
    if any(each.requires_grad for each in inputs):
        raise UnsupportedFeatureError(
            "an input needs a gradient, and this call has none. Use torch.no_grad()"
        )


def size_of(array: Array) -> int:
    count: int = math.prod(array.shape)
    return count


def named_format(dtype: DType | str) -> str:
    """For an argument that may also be a format's name."""
    format = format_of(dtype)
    format = "e2m1" if format == PACKED_FP4 else format
    if format not in DTYPE_NAMES and format != "tf32":
        raise UnknownNameError(f"{dtype!r} is not a format of a tensor core")
    return format


def stated_formats(fmt: DType | str | tuple[DType | str, DType | str]) -> tuple[str | None, ...]:
    if fmt is None:
        return None, None
    a, b = fmt if isinstance(fmt, tuple) else (fmt, fmt)
    return named_format(a), named_format(b)
