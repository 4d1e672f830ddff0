"""One product, from its arguments to the extension and back."""

from __future__ import annotations

import os
from typing import Any, NoReturn, TypedDict

from . import _arrays, _native, _platform_rules, _warnings
from ._arrays import OUTPUT_FORMATS, Array, Codes, DType, format_of, size_of
from .errors import BackendUnavailableError, InvalidArgumentError, UnsupportedFeatureError
from .plans import CallPlan, SplitRequest, call_plan, options_of_part, split_text
from .platforms import Preset, Profile, target_options
from .scales import BlockScales, floats, read_scales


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


_KEYS = frozenset(Options.__annotations__)
_CHOICES = {
    "recipe": str,
    "restart": int,
    "scale_order": str,
    "bias_order": str,
    "sparse_a": bool,
    "prune": bool,
    "lookup_b": bool,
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
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise TypeError(f"{key} must be {kind.__name__}, not {type(value).__name__}")
        if isinstance(value, int) and not -(2**31) <= value < 2**31:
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
            raise TypeError(f"use_fast_accum must be bool, not {type(fast).__name__}")
        self.given = given
        self.options = plain_options(given)
        self.whole = given.get("plan")
        if self.whole is not None and (both := _DECIDED_BY_PLAN.intersection(self.options)):
            raise InvalidArgumentError(f"a plan decides {min(both)}, so give only one of the two")
        self.has_platform = not (self.whole or "preset" in self.options or "gpu" in self.options)
        self.options["fast"] = fast
        self.is_torch = isinstance(library, _arrays.Torch)
        self.inputs = [a, b]
        self.singles: dict[str, Array] = {}
        self.extras: dict[str, Codes] = {}

    def take(self, **arguments: Array) -> None:
        """Checks the types of further tensors, which may be None."""
        for name, value in arguments.items():
            for part in value[:2] if isinstance(value, BlockScales) else (value,):
                if part is not None:
                    _arrays.check_owned(self.library, **{name: part})
                    self.inputs.append(part)

    def read_operands(self) -> None:
        library, (a, b) = self.library, self.inputs[:2]
        if len(a.shape) != 2 or len(b.shape) != 2:
            raise InvalidArgumentError(
                f"the operands must be matrices, not {list(a.shape)} and {list(b.shape)}"
            )
        a_format, b_format = _arrays.stated_formats(self.given.get("fmt"))
        self.a, self.b = library.codes(a, a_format, 1), library.codes(b, b_format, 0)
        for array, format in (self.a, self.b):
            if format not in _INPUT_FORMATS:
                raise TypeError(
                    f"a tensor core takes no {array.dtype}. Convert or quantize() it; float32 "
                    'can run as fmt="tf32", and uint8 as the codes that fmt names'
                )
        (m, k), (k_of_b, n) = self.a.array.shape, self.b.array.shape
        if k != k_of_b:
            raise InvalidArgumentError(f"K differs: the operands have {k} and {k_of_b}")
        self.problem = (m, n, k, self.a.format, self.b.format)
        if (start := self.given.get("c")) is not None:
            self.take(c=start)
            self.extras["c"] = floats(library, "c", start)
        self.is_empty = m == 0 or n == 0 or (k == 0 and start is None)

    def read_epilogue(self, scale_a: Any, scale_b: Any, bias: Array, scale_result: Array) -> None:
        recipe = self.whole.details["recipe"] if self.whole else self.options.get("recipe")
        self.singles, matrices, recipe = read_scales(
            self.library, (scale_a, scale_b), self.problem[:3], recipe
        )
        self.extras |= matrices
        if recipe is not None:
            self.options["recipe"] = recipe
        if bias is not None:
            self.extras["bias"] = floats(self.library, "bias", bias.reshape(1, size_of(bias)))
        if scale_result is not None:
            self.singles["scale_result"] = scale_result
        for name, scale in self.singles.items():
            if size_of(scale) != 1 or format_of(scale.dtype) not in _SCALE_FORMATS:
                raise InvalidArgumentError(
                    f"{name} must be one float, not {scale.dtype} {list(scale.shape)}"
                )

    def planned(self, with_data: bool = True) -> _native.Product:
        return _native.Product(self.problem, self.native_options(with_data))

    def native_options(self, with_data: bool = True) -> dict[str, Any]:
        options = self.options.copy()
        if self.whole is not None:
            options |= options_of_part(self.whole, self.problem, options)
        for name, scale in self.singles.items() if with_data else ():
            options[name] = self.library.float_bits(scale)
        for name, codes in self.extras.items():
            options[name] = self.view(codes, with_data)
        return options

    def view(self, codes: Codes, with_data: bool = True) -> _native.View:
        if with_data:
            return self.library.view(codes)
        rows, columns = codes.array.shape
        return 0, codes.format, rows, columns, columns, 1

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
        m = self.problem[0]
        self.whole = plan
        self.options = {key: self.options[key] for key in ("fast", "out_dtype")}
        self.a = Codes(self.a.array[rows], self.a.format)
        for name in self.extras.keys() & {"row_scales", "block_scales_a", "c"}:
            array, format = self.extras[name]
            whole = array if len(array) == m else array.repeat_interleave(128, 0)[:m]
            self.extras[name] = Codes(whole[rows], format)
        self.problem = (len(self.a.array), *self.problem[1:])
        self.is_empty = self.is_empty or len(self.a.array) == 0

    def move_to_host(self) -> None:
        host = self.library.on_host
        if self.is_torch and any(each.is_meta for each in self.inputs):
            raise InvalidArgumentError("a meta tensor has no data; only explain() takes one")
        self.a, self.b = (Codes(host(array), format) for array, format in (self.a, self.b))
        self.extras = {
            name: Codes(host(array), format) for name, (array, format) in self.extras.items()
        }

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

    def accepted(self, warns: bool) -> _native.Product:
        product = self.planned()
        if warns:
            _warnings.show(product.warnings())
            for each in self.whole.details["warnings"] if self.whole else ():
                _warnings.show([(each["name"], each["message"], False)])
        if (refusal := product.refusal) is not None:
            raise refusal
        return product

    def _run_on_host(self, dtype: DType, warns: bool) -> Array:
        library = self.library
        product = self.accepted(warns)
        product.check_fits()
        out = library.empty(self.problem[:2], dtype)
        a, b = library.view(self.a), library.view(self.b)
        threads = self.given.get("threads")
        _warnings.show(product.run(a, b, library.address(out), self._backend(), threads))
        return out

    def _run_on_device(self, dtype: DType, warns: bool) -> Array:
        library, like = self.library, self.inputs[0]
        self.b = Codes(library.beside(self.b.array, like), self.b.format)
        for name, (array, format) in self.extras.items():
            self.extras[name] = Codes(library.beside(array, like), format)
        product = self.accepted(warns)
        out = library.empty(self.problem[:2], dtype, like)
        stream = _arrays.torch().torch.cuda.current_stream(like.device).cuda_stream
        a, b, backend = library.view(self.a), library.view(self.b), self._backend() or "auto"
        _warnings.show(
            product.run_on_device(a, b, library.address(out), backend, like.device.index, stream)
        )
        return out


_INPUT_FORMATS = frozenset({"e4m3", "e5m2", "fp16", "bf16", "tf32", "e3m2", "e2m3", "e2m1"})
_SCALE_FORMATS = frozenset({"fp64", "fp32", "bf16", "fp16"})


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
        scale_a: Any,
        scale_b: Any,
        bias: Array,
        scale_result: Array,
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
        if scale_a is None or scale_b is None:
            _arrays.check_owned(self.library, scale_a=scale_a, scale_b=scale_b)
        self.take(scale_a=scale_a, scale_b=scale_b, bias=bias, scale_result=scale_result, out=out)
        self.out = out
        self.dtype = self._output_type(out_dtype)
        out_format = format_of(self.dtype)
        if self.has_platform:
            _platform_rules.check_operands(input, mat2)
        self.read_operands()
        self.leaves_out = False
        if self.has_platform:
            self._follow_platform(scale_a, scale_b, bias, scale_result, out_format)
        self.read_epilogue(scale_a, scale_b, bias, scale_result)
        if self.is_empty:
            self.options["splitk"] = "1"
        if out_format not in OUTPUT_FORMATS:
            if not self.is_empty:
                _no_output(self.dtype)
            out_format = "e4m3"
        self.options["out_dtype"] = out_format
        if bad_split and not (self.is_empty or self.leaves_out):
            self.accepted(warns=False)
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

    def _follow_platform(
        self, scale_a: Any, scale_b: Any, bias: Array, scale_result: Array, out_format: str
    ) -> None:
        m, n = self.problem[:2]
        _platform_rules.check_scales(scale_a, scale_b, scale_result, m, n)
        _platform_rules.check_types(bias, out_format, self.is_empty)
        if not self.is_torch:
            return
        device = self.inputs[0].device
        if any(each.device != device for each in self.inputs):
            _platform_rules.reject("the tensors are not all on one device")
        if self.is_empty:
            return
        if _platform_rules.has_padding(*self.inputs[:2]):
            self.options["padded_operands"] = True
        if self.out is not None and self.out.shape == (m, n):
            order, _ = _platform_rules.layout_of(self.out)
            self.options["column_major_output"] = order == "column"
            if order == "copied":
                self.leaves_out = True
                self.options["splitk"] = "1"

    def result(self) -> Array:
        out, shape = self.out, self.problem[:2]
        if out is not None and not self.is_torch and out.shape != shape:
            raise InvalidArgumentError(f"out is {list(out.shape)}, and the product {list(shape)}")
        if self.is_empty or self.leaves_out:
            self.accepted(warns=False)
        if self.leaves_out:
            _warnings.warn(_OUT_IS_LEFT, UserWarning)
            return out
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
        zeros = self.library.empty(self.problem[:2], self.dtype, self.inputs[0])
        zeros[...] = 0
        return zeros

    def explain(self) -> CallPlan:
        plan = super().explain()
        if self.leaves_out and plan.validation == "ok":
            plan.split, plan.warnings = None, [_OUT_IS_LEFT]
        return plan


_OUT_IS_LEFT = (
    "out is neither row-major nor column-major. The profile's torch 2.7.1 then returns it "
    "unwritten, and so does this call"
)
