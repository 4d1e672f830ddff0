"""What torch 2.7.1 asks of its tensors themselves. The library has the rules on sizes."""

from __future__ import annotations

from typing import Any, NoReturn

from ._arrays import OUTPUT_FORMATS, Array, format_of, size_of
from .errors import ReferenceRejectsError
from .scales import BlockScales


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


def check_scales(scale_a: Any, scale_b: Any, scale_result: Array, m: int, n: int) -> None:
    if isinstance(scale_a, BlockScales) or isinstance(scale_b, BlockScales):
        reject("torch 2.7.1 has no block scales")
    if format_of(scale_a.dtype) != "fp32" or format_of(scale_b.dtype) != "fp32":
        reject(f"the scales are {scale_a.dtype} and {scale_b.dtype}, not float32")
    if size_of(scale_a) != 1 or size_of(scale_b) != 1:
        if (scale_a.shape, scale_b.shape) != ((m, 1), (1, n)):
            reject(
                f"the scales are {list(scale_a.shape)} and {list(scale_b.shape)}, neither one "
                f"element each nor [{m}, 1] and [1, {n}]"
            )
        if hasattr(scale_a, "is_contiguous") and not (
            scale_a.is_contiguous() and scale_b.is_contiguous()
        ):
            reject("row-wise scales are not contiguous")
    if scale_result is not None and (
        format_of(scale_result.dtype) != "fp32" or size_of(scale_result) != 1
    ):
        reject("scale_result is not one float32")


def check_types(bias: Array, out_format: str, is_empty: bool) -> None:
    if bias is not None and format_of(bias.dtype) not in ("bf16", "fp16"):
        reject(f"the bias is {bias.dtype}, not bfloat16 or float16")
    if out_format not in OUTPUT_FORMATS and not is_empty:
        reject(f"cuBLASLt has no output of {out_format}")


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


def has_padding(a: Array, b: Array) -> bool:
    """For torch's tensors. Rejects the layouts that cuBLASLt has no kernel for."""
    (a_order, a_step), (b_order, b_step) = layout_of(a), layout_of(b)
    if a_order == "column" or b_order != "column":
        reject("input must be row-major and mat2 column-major, as weight.t() is")
    if a_step % 16 or b_step % 16:
        reject("a leading dimension is not a multiple of 16 bytes")
    if (a_order == "row" and a.storage_offset() % 16) or b.storage_offset() % 16:
        reject("an operand does not start at a multiple of 16 bytes")
    k: int = a.shape[1]
    return a_step != k or b_step != k
