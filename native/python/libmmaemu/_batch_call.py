"""A product of stacks of matrices. The library broadcasts them, and finds each one's scales."""

from __future__ import annotations

import math

from . import _arrays, _native, _warnings
from ._arrays import Array, Codes, DType, format_of
from ._call import Call
from ._running import OnGpu
from .errors import InvalidArgumentError


class BatchCall(Call):
    """The extension takes an array whose leading dimensions fold into its rows."""

    def take(self, name: str, array: Array) -> None:
        if array is None:
            return
        _arrays.check_owned(self.library, **{name: array})
        self.inputs.append(array)
        self.arrays[name] = Codes(self._foldable(array), format_of(array.dtype))

    def _foldable(self, array: Array) -> Array:
        library = self.library
        return library.contiguous(array) if array.ndim > 2 else library.readable(array)

    def _codes(self, array: Array, stated: str | None, k_axis: int) -> Codes:
        if array.ndim == 0:
            raise InvalidArgumentError("an operand is a single number; it needs a dimension for K")
        leading = array.shape[:-1]
        folded = self._foldable(array).reshape(math.prod(leading), array.shape[-1])
        codes, format = self.input_codes(folded, stated, k_axis)
        if array.ndim == 2:
            return Codes(codes, format)
        return Codes(codes.reshape(*leading, codes.shape[1]), format)

    def read_operands(self) -> None:
        if self.whole:
            raise InvalidArgumentError("a plan is of one product of two matrices")
        a, b = self.inputs[:2]
        a_format, b_format = _arrays.stated_formats(self.given.get("fmt"))
        # A stack of weights is read where it lies, and packed FP4 is unpacked along its rows.
        is_packed = format_of(b.dtype) == _arrays.PACKED_FP4
        if b.ndim > 2 and (is_packed or self._has_k_last(b)):
            b = b.swapaxes(-1, -2)
            self.options["transpose_b"] = True
        k_axis = 1 if b.ndim == 1 or "transpose_b" in self.options else 0
        self.arrays |= {"a": self._codes(a, a_format, 1), "b": self._codes(b, b_format, k_axis)}
        self.take("c", self.given.get("c"))

    def _has_k_last(self, b: Array) -> bool:
        strides = b.stride() if self.is_torch else b.strides
        return bool(abs(strides[-2]) < abs(strides[-1]))

    def multiply(self, dtype: DType, gpu: OnGpu | None, warns: bool) -> Array:
        made: list[Array] = []

        def allocate(shape: list[int]) -> int:
            made.append(self.library.empty(shape, dtype, gpu.like if gpu else None))
            return self.library.address(made[0])

        _native.multiply(self.views(), self.options, gpu, _warnings.show, allocate)
        return made[0]
