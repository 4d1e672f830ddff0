"""One product, from its arguments to the extension and back."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypedDict, cast

from . import _arrays, _native, _platform_rules, _warnings
from ._arrays import OUTPUT_FORMATS, Array, Codes, DType, format_of, size_of
from .errors import BackendUnavailableError, InvalidArgumentError, UnsupportedFeatureError
from .plans import CallPlan, SplitRequest, call_plan, is_integer, options_of_part, split_text
from .platforms import Preset, Profile, target_options
from .scales import BlockScales, Scale


class TargetOptions(TypedDict, total=False):
    """At most one of profile, preset and gpu. With none, MMAEMU_PROFILE, else hopper."""

    profile: str | Profile | None
    preset: str | Preset | None
    gpu: str | None
    splitk: SplitRequest
    strict: bool | None
    backend: str
    threads: int | None
    restart: int | None
    scale_order: str | None
    bias_order: str | None


class Options(TargetOptions, total=False):
    """docs/python.md describes each."""

    plan: CallPlan | None
    recipe: str | None
    fmt: DType | str | tuple[DType | str, DType | str]
    c: Array
    sparse_a: bool
    prune: bool
    lookup_b: bool
    tf32_rounding: str | None


_KEYS = frozenset(Options.__annotations__)
_CHOICES = {
    "recipe": str,
    "restart": int,
    "scale_order": str,
    "bias_order": str,
    "sparse_a": bool,
    "prune": bool,
    "lookup_b": bool,
    "tf32_rounding": str,
}
_SCALARS = {**_CHOICES, "strict": bool, "backend": str, "threads": int, "plan": CallPlan}
_DECIDED_BY_PLAN = frozenset({"profile", "preset", "gpu", "splitk", "strict", *_CHOICES})


def plain_options(given: Options | TargetOptions) -> dict[str, Any]:
    """Checks the keywords, and returns those that planning takes."""
    options = target_options(given.get("profile"), given.get("preset"), given.get("gpu"))
    for key, value in given.items():
        if key not in _KEYS:
            raise TypeError(f"unexpected keyword argument {key!r}")
        kind = _SCALARS.get(key)
        if kind is None or value is None:
            continue
        if not (is_integer(value) if kind is int else isinstance(value, kind)):
            raise TypeError(f"{key} must be {kind.__name__}, not {type(value).__name__}")
        if kind is int and not -(2**31) <= cast(int, value) < 2**31:
            raise InvalidArgumentError(f"{key} = {value} is out of range")
        if key in _CHOICES or key == "strict":
            options[key] = value
    if "splitk" in given:
        options["splitk"] = split_text(given["splitk"])
    return options


class Call:
    """Holds the arrays, whose addresses the extension's plan points to."""

    def __init__(self, a: Array, b: Array, fast: bool, given: Options) -> None:
        """a is [M, K] and b is [K, N]. Then come read_operands() and any scales."""
        self.library = library = _arrays.library_of("input", a)
        _arrays.check_owned(library, mat2=b)
        if type(fast) is not bool:
            raise TypeError(f"use_fast_accum must be True or False, not {fast!r}")
        self.given = given
        self.options = plain_options(given)
        self.whole = given.get("plan")
        if self.whole is not None and (both := _DECIDED_BY_PLAN.intersection(self.options)):
            raise InvalidArgumentError(f"a plan decides {min(both)}, so give only one of the two")
        self.has_platform = not (self.whole or "preset" in self.options or "gpu" in self.options)
        self.options["fast"] = fast
        self.is_torch = isinstance(library, _arrays.Torch)
        if not self.is_torch:
            # Its scales are not swizzled, where they could be plain.
            self.options["is_numpy"] = True
        self.inputs = [a, b]
        self.arrays: dict[str, Any] = {}
        """Each is Codes or a float, under the label that the library's messages give it."""
        self.rows: tuple[int, int] | None = None

    def take(self, name: str, array: Array) -> None:
        """Checks the type of a further tensor, which may be None, and passes it on."""
        if array is None:
            return
        library = self.library
        if not library.owns(array):
            _arrays.check_owned(library, **{name: array})
        self.inputs.append(array)
        if name == "c" and array.ndim > 2:
            raise InvalidArgumentError(f"c is {list(array.shape)}, not [M, N]")
        if name == "bias" or array.ndim > 2:
            array = array.reshape(size_of(array))
        self.arrays[name] = Codes(library.readable(array), format_of(array.dtype))

    def take_epilogue(
        self, scale_a: Scale, scale_b: Scale, bias: Array, scale_result: Scale
    ) -> None:
        for name, scale in (("scale_a", scale_a), ("scale_b", scale_b)):
            if not isinstance(scale, BlockScales):
                self._take_scale(name, scale)
                continue
            self.take(f"{name}.values", scale.values)
            self._take_scale(f"{name}.scale", scale.scale)
            self.options[f"{name}.swizzled"] = bool(scale.swizzled)
            if scale.recipe is not None:
                self.options[f"{name}.recipe"] = scale.recipe
        self._take_scale("scale_result", scale_result)
        self.take("bias", bias)

    def _take_scale(self, name: str, scale: Any) -> None:
        """NumPy's floats keep their type beside its arrays."""
        if scale is None:
            return
        if self.library.owns(scale):
            is_number = not self.is_torch and is_integer(scale)
        else:
            is_number = isinstance(scale, numbers.Real) and not isinstance(scale, bool)
        if is_number:
            self.arrays[name] = float(scale)
        else:
            self.take(name, scale)

    def read_operands(self) -> None:
        library, (a, b) = self.library, self.inputs[:2]
        if len(a.shape) != 2 or len(b.shape) != 2:
            raise InvalidArgumentError(
                f"the operands must be matrices, not {list(a.shape)} and {list(b.shape)}"
            )
        a_format, b_format = _arrays.stated_formats(self.given.get("fmt"))
        a, b = library.codes(a, a_format, 1), library.codes(b, b_format, 0)
        for array, format in (a, b):
            if format not in _INPUT_FORMATS:
                raise TypeError(
                    f"a tensor core takes no {array.dtype}. Convert or quantize() it; float32 "
                    'can run as fmt="tf32", and integers as the codes that fmt names'
                )
        (m, k), (k_of_b, n) = a.array.shape, b.array.shape
        if k != k_of_b:
            raise InvalidArgumentError(f"K differs: the operands have {k} and {k_of_b}")
        self.arrays |= {"input": a, "mat2": b}
        self.problem = (m, n, k, a.format, b.format)
        self.take("c", self.given.get("c"))
        self.is_empty = m == 0 or n == 0 or (k == 0 and "c" not in self.arrays)

    def planned(
        self, with_data: bool = True, fetch: _native.Fetch | None = None
    ) -> _native.Product:
        return _native.Product(self.views(with_data), self.native_options(), fetch)

    def native_options(self) -> dict[str, Any]:
        if self.whole is None:
            return self.options
        return self.options | options_of_part(self.whole, self.problem, self.options)

    def views(self, with_data: bool = True) -> _native.Arrays:
        view = self.library.view if with_data else _outline
        return {
            name: each if isinstance(each, float) else view(each)
            for name, each in self.arrays.items()
        }

    def explain(self) -> CallPlan:
        plan = call_plan(*self.planned(with_data=False).describe(self._backend()))
        plan.details["choices"] = {
            key: self.options[key] for key in _CHOICES if key in self.options
        }
        plan.details["choices"]["recipe"] = plan.details["recipe"]
        if self.is_empty:
            plan.split = None
        elif plan.backend and self._may_run_on_device():
            plan.backend = plan.backend if plan.backend.startswith("cuda") else "cuda"
        return plan

    def check_no_gradient(self) -> None:
        if not self.is_torch or not _arrays.torch().torch.is_grad_enabled():
            return
        if any(each.requires_grad for each in self.inputs):
            raise UnsupportedFeatureError(
                "an input needs a gradient, and this call has none. Use torch.no_grad()"
            )

    def keep_rows(self, rows: slice, plan: CallPlan) -> None:
        """Makes this the call for some rows of the product that `plan` is for."""
        self.whole = plan
        self.options = {
            key: value
            for key, value in self.options.items()
            if key in ("fast", "out_dtype") or key.startswith(("scale_a.", "scale_b."))
        }
        self.rows = rows.start, rows.stop - rows.start
        self.is_empty = self.is_empty or rows.start == rows.stop

    @property
    def shape(self) -> tuple[int, int]:
        """That of the output."""
        return self.rows[1] if self.rows else self.problem[0], self.problem[1]

    def move_to_host(self) -> None:
        if self.is_torch and any(each.is_meta for each in self.inputs):
            raise InvalidArgumentError("a meta tensor has no data; only explain() takes one")
        self._move(self.library.on_host)

    def _move(self, move: Callable[[Array], Array]) -> None:
        for name, each in self.arrays.items():
            if not isinstance(each, float):
                self.arrays[name] = Codes(move(each.array), each.format)

    def run(self, dtype: DType, warns: bool = True) -> Array:
        """A new [M, N] array, on the device of A."""
        library, like = self.library, self.inputs[0]
        if not self.is_torch or all(each.is_cpu for each in self.inputs):
            return self._run_on_host(dtype, warns)
        if self._may_run_on_device():
            try:
                return self._run_on_device(dtype, warns)
            except BackendUnavailableError as error:
                if self._backend() not in ("", "auto"):
                    raise
                cause = f"the GPU cannot be used, so its tensors are copied to the CPU: {error}"
                _warnings.show([("BackendFallbackWarning", cause, False)])
        self.move_to_host()
        return library.beside(self._run_on_host(dtype, warns), like)

    def _backend(self) -> str:
        backend = self.given.get("backend", "auto")
        return os.environ.get("MMAEMU_BACKEND", "") if backend in ("auto", None) else backend

    def _may_run_on_device(self) -> bool:
        if not self.is_torch or not self.inputs[0].is_cuda or _arrays.torch().torch.version.hip:
            return False
        # Compressing is done on the host.
        compresses = any(map(self.options.get, ("sparse_a", "prune", "lookup_b")))
        backend = self._backend().strip().lower()
        return not compresses and (backend in ("", "auto") or backend.startswith("cuda"))

    def check_accepted(self) -> None:
        """Raises the refusal, if there is one. It reads no element, and gives no warning."""
        self._accepted(self.planned(with_data=False), warns=False)

    def _accepted(self, product: _native.Product, warns: bool) -> _native.Product:
        if warns:
            _warnings.show(product.warnings())
            for each in self.whole.details["warnings"] if self.whole else ():
                _warnings.show([(each["name"], each["message"], False)])
        if (refusal := product.refusal) is not None:
            raise refusal
        return product

    def _run_on_host(self, dtype: DType, warns: bool) -> Array:
        library = self.library
        product = self._accepted(self.planned(), warns)
        product.check_fits()
        out = library.empty(self.shape, dtype)
        threads = self.given.get("threads")
        _warnings.show(product.run(library.address(out), self.rows, self._backend(), threads))
        return out

    def _run_on_device(self, dtype: DType, warns: bool) -> Array:
        library, like = self.library, self.inputs[0]
        # A single number is read on the host.
        self._move(lambda array: library.beside(array, like) if array.shape else array)
        copies: list[Array] = []

        def fetch(name: str, shape: tuple[int, int], strides: tuple[int, int]) -> _native.View:
            array, format = self.arrays[name]
            copies.append(library.contiguous(library.on_host(array.as_strided(shape, strides))))
            return library.view(Codes(copies[-1], format))

        def upload(array: Array) -> int:
            copies.append(library.beside(array, like))
            return library.address(copies[-1])

        product = self._accepted(self.planned(fetch=fetch), warns)
        out = library.empty(self.shape, dtype, like)
        stream = _arrays.torch().torch.cuda.current_stream(like.device).cuda_stream
        place = self._backend() or "auto", like.device.index, stream
        _warnings.show(
            product.run_on_device(library.address(out), self.rows, *place, library.allocate, upload)
        )
        return out


def _outline(codes: Codes) -> _native.View:
    """With no address. Only the order of the strides is read."""
    array = codes.array
    strides = (
        array.stride() if hasattr(array, "stride") else [s // array.itemsize for s in array.strides]
    )
    return 0, codes.format, array.shape, strides


_INPUT_FORMATS = frozenset({"e4m3", "e5m2", "fp16", "bf16", "tf32", "e3m2", "e2m3", "e2m1"})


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
        if self.is_empty:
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
        found = self._zeros() if self.is_empty else self.run(self.dtype)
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
