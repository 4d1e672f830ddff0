"""What torch 2.7.1 asks of its tensors themselves. The library has those on sizes and formats."""

from __future__ import annotations

from typing import Any, NoReturn

from ._arrays import OUTPUT_FORMATS, Array, format_of
from .errors import ReferenceRejectsError

_SCALES = ("scale_a", "scale_b")


def reject(cause: str) -> NoReturn:
    raise ReferenceRejectsError(
        f"the profile's platform rejects this call: {cause}. "
        "Use a preset or a gpu for the arithmetic alone"
    )


def check_operands(a: Array, b: Array) -> None:
    for name, operand in (("input", a), ("mat2", b)):
        if len(operand.shape) != 2:
            reject(f"{name} is {list(operand.shape)}, not a matrix")
        if format_of(operand.dtype) not in ("e4m3", "e5m2"):
            reject(f"{name} is {operand.dtype}, not float8_e4m3fn or float8_e5m2")
    if a.shape[1] != b.shape[0]:
        reject(f"input is {list(a.shape)} and mat2 is {list(b.shape)}, so their K differ")


def check_tensors(arrays: dict[str, Any], m: int, n: int) -> None:
    """For torch's scales and bias, by their names. The library would convert or reshape these."""
    sizes = dict.fromkeys((*_SCALES, "scale_result"), 1)
    for name in arrays.keys() & {*sizes, "bias"}:
        if not isinstance(arrays[name], float):
            tensor, format = arrays[name]
            sizes[name] = tensor.numel()
            if format not in OUTPUT_FORMATS:
                reject(f"{name} is {tensor.dtype}")
    if sizes["scale_a"] != 1 or sizes["scale_b"] != 1:
        scales = [getattr(arrays.get(name), "array", None) for name in _SCALES]
        shapes = [() if each is None else tuple(each.shape) for each in scales]
        if shapes != [(m, 1), (1, n)]:
            reject(
                f"the scales are {list(shapes[0])} and {list(shapes[1])}, neither one element "
                f"each nor [{m}, 1] and [1, {n}]"
            )
        if not all(arrays[name].array.is_contiguous() for name in _SCALES):
            reject("row-wise scales are not contiguous")
    if sizes["scale_result"] != 1:
        reject("scale_result is not one float32")


def layout_of(matrix: Array) -> tuple[str, int]:
    """As torch hands it to cuBLAS: "row", "column" or "copied"; and its leading dimension."""
    (rows, columns), (down, across) = matrix.shape, matrix.stride()
    if matrix.is_contiguous():
        return "row", columns
    if down == 1 and across >= max(rows, 1):
        return "column", across
    if across == 1 and down >= max(columns, 1):
        return "row", down
    return "copied", columns


def has_padding(a: Array, b: Array, rejects: bool) -> bool:
    """For torch's tensors. A layout that cuBLASLt has no kernel for is rejected, or else copied."""
    (a_order, a_step), (b_order, b_step) = layout_of(a), layout_of(b)
    cause = None
    if a_order == "column" or b_order != "column":
        cause = "input must be row-major and mat2 column-major, as weight.t() is"
    elif a_step % 16 or b_step % 16:
        cause = "a leading dimension is not a multiple of 16 bytes"
    elif (a_order == "row" and a.storage_offset() % 16) or b.storage_offset() % 16:
        cause = "an operand does not start at a multiple of 16 bytes"
    if cause and rejects:
        reject(cause)
    k: int = a.shape[1]
    return not cause and (a_step != k or b_step != k)
