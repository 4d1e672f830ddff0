"""Running a call where its arrays are: on the host, or on their GPU."""

from __future__ import annotations

from . import _arrays, _native, _warnings
from ._arrays import Array, Codes, DType
from ._call import Call
from ._options import backend_in
from .errors import BackendUnavailableError


def run(call: Call, dtype: DType, warns: bool = True) -> Array:
    """A new [M, N] array, on the device of A."""
    if not call.is_torch or all(each.is_cpu for each in call.inputs):
        return _on_host(call, dtype, warns)
    if call.may_run_on_device():
        try:
            return _on_device(call, dtype, warns)
        except BackendUnavailableError as error:
            if backend_in(call.options) != "auto":
                raise
            cause = f"the GPU cannot be used, so its tensors are copied to the CPU: {error}"
            _warnings.show([("BackendFallbackWarning", cause, False)])
    call.move_to_host()
    return call.library.beside(_on_host(call, dtype, warns), call.inputs[0])


def _on_host(call: Call, dtype: DType, warns: bool) -> Array:
    product = call.accepted(call.planned(), warns)
    product.check_fits()
    out = call.library.empty(call.shape, dtype)
    _warnings.show(product.run(call.library.address(out), call.rows))
    return out


def _on_device(call: Call, dtype: DType, warns: bool) -> Array:
    library, like = call.library, call.inputs[0]
    # A single number is read on the host.
    call.move(lambda array: library.beside(array, like) if array.shape else array)
    copies: list[Array] = []

    def fetch(name: str, shape: tuple[int, int], strides: tuple[int, int]) -> _native.View:
        array, format = call.arrays[name]
        copies.append(library.contiguous(library.on_host(array.as_strided(shape, strides))))
        return library.view(Codes(copies[-1], format))

    def upload(array: Array) -> int:
        copies.append(library.beside(array, like))
        return library.address(copies[-1])

    product = call.accepted(call.planned(fetch=fetch), warns)
    out = library.empty(call.shape, dtype, like)
    place = like.device.index, _arrays.torch().torch.cuda.current_stream(like.device).cuda_stream
    _warnings.show(
        product.run_on_device(library.address(out), call.rows, *place, library.allocate, upload)
    )
    return out
