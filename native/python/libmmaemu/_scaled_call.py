"""A product with the arguments of torch._scaled_mm, and its rules for them."""

from __future__ import annotations

from typing import NoReturn

from . import _arrays, _platform_rules, _running, _warnings
from ._arrays import OUTPUT_FORMATS, Array, DType, format_of, size_of
from ._call import Call
from ._options import Options
from .errors import InvalidArgumentError
from .plans import split_text
from .scales import Scale


def _no_output(dtype: DType) -> NoReturn:
    raise InvalidArgumentError(
        f"no product has an output of {dtype}; give out_dtype as float32, bfloat16, float16 or a "
        "float8"
    )


class ScaledCall(Call):
    """With the arguments of torch._scaled_mm."""

    def __init__(
        self,
        input: Array,
        mat2: Array,
        scale_a: Scale,
        scale_b: Scale,
        bias: Array,
        scale_result: Scale,
        out_dtype: DType,
        fast: bool,
        out: Array,
        given: Options,
    ) -> None:
        bad_split = None
        try:
            split_text(given.get("splitk", "auto"))
        except (InvalidArgumentError, TypeError) as error:
            # As in mmaemu, the platform's rejections come first, and an empty call needs no split.
            bad_split, given = error, given | Options(splitk=1)
        super().__init__(input, mat2, fast, given)
        self.take_epilogue(scale_a, scale_b, bias, scale_result)
        if out is not None:
            _arrays.check_owned(self.library, out=out)
            self.inputs.append(out)
        self.out = out
        self.dtype = self._output_type(out_dtype)
        out_format = format_of(self.dtype)
        if self.has_platform:
            _platform_rules.check_operands(input, mat2)
        self.read_operands()
        if self.has_platform:
            self._check_platform(out_format)
        if self.is_torch and not self.is_empty and not self.whole:
            self._tell_strides()
        if self.is_empty and not self.whole:
            self.options["splitk"] = "1"
        if out_format not in OUTPUT_FORMATS:
            if not self.is_empty:
                _no_output(self.dtype)
            out_format = "e4m3"
        self.options["out_dtype"] = out_format
        if bad_split and not self.is_empty:
            self.check_accepted()
            raise bad_split

    def _output_type(self, out_dtype: DType) -> DType:
        if isinstance(out_dtype, str) and not self.is_torch:
            format = _arrays.named_format(out_dtype)
            out_dtype = self.library.dtype(format) if format != "tf32" else _no_output(format)
        if out_dtype is not None and not self.library.is_dtype(out_dtype):
            raise TypeError(f"out_dtype must be a dtype of input's library, not {out_dtype!r}")
        if self.out is None:
            return self.inputs[0].dtype if out_dtype is None else out_dtype
        if out_dtype is not None and out_dtype != self.out.dtype:
            cause = f"out is {self.out.dtype}, and out_dtype is {out_dtype}"
            if self.has_platform:
                _platform_rules.reject(cause)
            raise InvalidArgumentError(cause)
        return self.out.dtype

    def _check_platform(self, out_format: str) -> None:
        if out_format not in OUTPUT_FORMATS and not self.is_empty:
            _platform_rules.reject(f"cuBLASLt has no output of {out_format}")
        if not self.is_torch:
            return
        _platform_rules.check_tensors(self.arrays, *self.shape)
        device = self.inputs[0].device
        if any(each.device != device for each in self.inputs):
            _platform_rules.reject("the tensors are not all on one device")

    def _tell_strides(self) -> None:
        """They change what cuBLASLt is asked, and so its split."""
        if "preset" in self.options:
            return
        if _platform_rules.has_padding(self.inputs[0], self.inputs[1], self.has_platform):
            self.options["padded_operands"] = True
        if self.out is not None and self.out.shape == self.shape:
            self.options["column_major_output"] = _platform_rules.layout_of(self.out)[0] == "column"

    def result(self) -> Array:
        out, shape = self.out, self.shape
        if out is not None and not self.is_torch and out.shape != shape:
            raise InvalidArgumentError(f"out is {list(out.shape)}, and the product {list(shape)}")
        if self.is_empty:
            self.check_accepted()
        # Through a new array, so that an interrupted call leaves `out` as it was.
        found = self._zeros() if self.is_empty else _running.run(self, self.dtype)
        if out is None:
            return found
        if out.shape != shape:
            if size_of(out):
                _warnings.warn(
                    f"out is resized from {list(out.shape)} to {list(shape)}", UserWarning
                )
            out.resize_(shape)
        out[...] = found
        return out

    def _zeros(self) -> Array:
        zeros = self.library.empty(self.shape, self.dtype, self.inputs[0])
        zeros[...] = 0
        return zeros
