"""One product's arrays and options, as the extension plans them."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

from . import _arrays, _native, _warnings
from ._arrays import Array, Codes, DType, format_of, size_of
from ._options import DECIDED_BY_PLAN, Options, backend_in, plain_options
from .errors import InvalidArgumentError
from .plans import CallPlan, call_plan, is_integer
from .scales import BlockScales, Scale

if TYPE_CHECKING:
    from ._running import OnGpu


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
        self.options["fast"] = fast
        self.whole: CallPlan | None = None
        if (plan := given.get("plan")) is not None:
            if both := DECIDED_BY_PLAN.intersection(self.options):
                raise InvalidArgumentError(
                    f"a plan decides {min(both)}, so give only one of the two"
                )
            self._become_part(plan)
        self.has_platform = not (self.whole or "preset" in self.options or "gpu" in self.options)
        self.is_torch = isinstance(library, _arrays.Torch)
        if not self.is_torch:
            # Its scales are not swizzled, where they could be plain.
            self.options["is_numpy"] = True
        elif a.is_cuda:
            self.options["device"] = a.device.index
        self.inputs = [a, b]
        self.arrays: dict[str, Any] = {}
        """Each is Codes or a float, under the label that the library's messages give it."""
        self.rows: tuple[int, int] | None = None

    def _become_part(self, plan: CallPlan) -> None:
        """The whole's keywords are kept for how they have its operands read."""
        if plan.validation != "ok":
            raise InvalidArgumentError(
                f"this plan is of a call that is refused: {plan.validation[1]}"
            )
        if not plan.sealed:
            raise InvalidArgumentError("this plan is not from explain() of this version")
        if (planned := plan.details["fast"]) != self.options["fast"]:
            raise InvalidArgumentError(f"the plan has fast = {planned}, and the call {not planned}")
        self.whole = plan
        self.options |= plan.keywords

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

    def input_codes(self, matrix: Array, stated: str | None, k_axis: int) -> Codes:
        codes = self.library.codes(matrix, stated, k_axis)
        if codes.format not in _INPUT_FORMATS:
            raise TypeError(
                f"a tensor core takes no {codes.array.dtype}. Convert or quantize() it; float32 "
                'can run as fmt="tf32", and integers as the codes that fmt names'
            )
        return codes

    def read_operands(self) -> None:
        a, b = self.inputs[:2]
        if len(a.shape) != 2 or len(b.shape) != 2:
            raise InvalidArgumentError(
                f"the operands must be matrices, not {list(a.shape)} and {list(b.shape)}"
            )
        a_format, b_format = _arrays.stated_formats(self.given.get("fmt"))
        a, b = self.input_codes(a, a_format, 1), self.input_codes(b, b_format, 0)
        (m, k), (k_of_b, n) = a.array.shape, b.array.shape
        if k != k_of_b:
            raise InvalidArgumentError(f"K differs: the operands have {k} and {k_of_b}")
        self.arrays |= {"input": a, "mat2": b}
        self.problem = (m, n, k, a.format, b.format)
        self.take("c", self.given.get("c"))
        self.is_empty = m == 0 or n == 0 or (k == 0 and "c" not in self.arrays)

    def planned(
        self, with_data: bool = True, gpu: OnGpu | None = None, with_hints: bool = False
    ) -> _native.Product:
        whole = self.whole.sealed if self.whole else None
        return _native.Product(self.views(with_data), self.options, gpu, whole, with_hints)

    def multiply(self, dtype: DType, gpu: OnGpu | None, warns: bool) -> Array:
        """All the arrays are on that GPU, or else on the host. So is the output."""
        product = self.accepted(self.planned(gpu=gpu), warns)
        product.check_fits()
        out = self.library.empty(self.shape, dtype, gpu.like if gpu else None)
        _warnings.show(product.run(self.library.address(out), self.rows))
        return out

    def views(self, with_data: bool = True) -> _native.Arrays:
        view = self.library.view if with_data else _outline
        return {
            name: each if isinstance(each, float) else view(each)
            for name, each in self.arrays.items()
        }

    def explain(self) -> CallPlan:
        details, refusal, sealed = self.planned(with_data=False, with_hints=True).describe()
        if self.whole:
            details = self.whole.details | {key: details[key] for key in ("M", "N", "backend")}
        plan = call_plan(details, refusal)
        plan.sealed = sealed
        plan.keywords = {key: self.options[key] for key in DECIDED_BY_PLAN & self.options.keys()}
        # A part may have too few rows for its scales to show the recipe.
        plan.keywords["recipe"] = details["recipe"]
        if self.is_empty:
            plan.split = None
        elif plan.backend and self.may_run_on_device():
            plan.backend = plan.backend if plan.backend.startswith("cuda") else "cuda"
        return plan

    def check_no_gradient(self) -> None:
        _arrays.check_no_gradient(self.library, self.inputs)

    def keep_rows(self, rows: slice, plan: CallPlan) -> None:
        """Makes this the call for some rows of the product that `plan` is for."""
        self._become_part(plan)
        self.rows = rows.start, rows.stop - rows.start
        self.is_empty = self.is_empty or rows.start == rows.stop

    @property
    def shape(self) -> tuple[int, int]:
        """That of the output."""
        return self.rows[1] if self.rows else self.problem[0], self.problem[1]

    def move_to_host(self) -> None:
        if self.is_torch and any(each.is_meta for each in self.inputs):
            raise InvalidArgumentError("a meta tensor has no data; only explain() takes one")
        for name, each in self.arrays.items():
            if not isinstance(each, float):
                self.arrays[name] = Codes(self.library.on_host(each.array), each.format)

    def may_run_on_device(self) -> bool:
        if not self.is_torch or not self.inputs[0].is_cuda or _arrays.torch().torch.version.hip:
            return False
        # Compressing is done on the host.
        compresses = any(map(self.options.get, ("sparse_a", "prune", "lookup_b")))
        backend = backend_in(self.options)
        return not compresses and (backend == "auto" or backend.startswith("cuda"))

    def check_accepted(self) -> None:
        """Raises the refusal, if there is one. It reads no element, and gives no warning."""
        self.accepted(self.planned(with_data=False), warns=False)

    def accepted(self, product: _native.Product, warns: bool) -> _native.Product:
        if warns:
            _warnings.show(product.warnings())
            for each in self.whole.details["warnings"] if self.whole else ():
                _warnings.show([(each["name"], each["message"], False)])
        if (refusal := product.refusal) is not None:
            raise refusal
        return product


def _outline(codes: Codes) -> _native.View:
    """With no address. Only the order of the strides is read."""
    array = codes.array
    strides = (
        array.stride() if hasattr(array, "stride") else [s // array.itemsize for s in array.strides]
    )
    return 0, codes.format, array.shape, strides


_INPUT_FORMATS = frozenset(
    {"e4m3", "e5m2", "fp16", "bf16", "tf32", "e3m2", "e2m3", "e2m1", *_arrays.FNUZ_FORMATS}
)
