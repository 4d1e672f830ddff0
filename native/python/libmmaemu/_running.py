"""Running a call where its arrays are: on the host, or on their GPU."""

from __future__ import annotations

from collections.abc import Sequence

from . import _arrays, _warnings
from ._arrays import OUTPUT_FORMATS, Array, Codes, DType
from ._call import Call
from ._options import backend_in
from .errors import BackendUnavailableError

_SINGLE_SCALES = frozenset({"scale_a", "scale_b", "scale_a.scale", "scale_b.scale", "scale_result"})


def run(call: Call, dtype: DType, warns: bool = True) -> Array:
    """A new array, on the device of A."""
    if not call.is_torch or all(each.is_cpu for each in call.inputs):
        return call.multiply(dtype, None, warns)
    if call.may_run_on_device():
        try:
            return call.multiply(dtype, OnGpu(call), warns)
        except BackendUnavailableError as error:
            if backend_in(call.options) != "auto":
                raise
            cause = f"the GPU cannot be used, so its tensors are copied to the CPU: {error}"
            _warnings.show([("BackendFallbackWarning", cause, False)])
    call.move_to_host()
    return call.library.beside(call.multiply(dtype, None, warns), call.inputs[0])


class OnGpu:
    """Brings a call's tensors to the GPU of A, and serves the extension, which has their addresses.

    Only fetch() and upload() wait for the stream, or cannot be captured in a graph.
    """

    def __init__(self, call: Call) -> None:
        self._library, self.like = call.library, call.inputs[0]
        self.stream: int = _arrays.torch().torch.cuda.current_stream(self.like.device).cuda_stream
        self.allocate = self._library.allocate
        self._on_gpu: list[Array] = []
        self._on_host: list[Array] = []
        for name, each in call.arrays.items():
            if not isinstance(each, float):
                call.arrays[name] = self._placed(name, each)

    def _placed(self, name: str, codes: Codes) -> Codes | float:
        array, format = codes
        if name in _SINGLE_SCALES and array.is_cpu and not array.shape and format in OUTPUT_FORMATS:
            return float(array)
        # They decide the launches.
        if name == "offsets":
            return Codes(self._library.on_host(array), format)
        self.upload(array)
        return Codes(self._on_gpu[-1], format)

    def view_at(
        self, address: int, itemsize: int, shape: Sequence[int], strides: Sequence[int]
    ) -> Array:
        """Of the tensor that has the address."""
        for array in self._on_gpu:
            storage = array.untyped_storage()
            offset = address - storage.data_ptr()
            if 0 <= offset < storage.nbytes() and array.itemsize == itemsize:
                return array.as_strided(shape, strides, offset // itemsize)
        raise AssertionError(f"no tensor of the call is at {address:#x}")

    def fetch(self, view: Array) -> int:
        self._on_host.append(self._library.contiguous(self._library.on_host(view)))
        return self._library.address(self._on_host[-1])

    def upload(self, array: Array) -> int:
        self._on_gpu.append(self._library.beside(array, self.like))
        return self._library.address(self._on_gpu[-1])

    def rearrange(self, view: Array, sizes: Sequence[int], strides: Sequence[int]) -> int:
        library = self._library
        flat = library.contiguous(view.view(library.dtype("bytes")))
        return self.upload(library.contiguous(flat.as_strided(sizes, strides)))
