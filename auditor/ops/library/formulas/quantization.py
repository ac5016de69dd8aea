"""Quantisation to narrow values with shared scales."""

import math
from typing import Any

import numpy as np

from auditor.ops.library.formulas import MATRIX, ready_made, wide
from auditor.ops.tracing.numpy.composites import either, saved, unspecified
from oracles.formats import FORMATS, Format, format_named

_MX = {
    "mxfp8_e4m3": "float8_e4m3fn",
    "mxfp8_e5m2": "float8_e5m2",
    "mxfp6_e2m3": "float6_e2m3fn",
    "mxfp6_e3m2": "float6_e3m2fn",
    "mxfp4": "float4_e2m1fn",
    "mxint8": "int8",
}
"""The element format of each format in the OCP Microscaling specification, version 1.0."""
_MX_BLOCK, _MXINT8_UNIT, _E8M0_RANGE = 32, 2.0**-6, 127


@ready_made(
    x=MATRIX,
    to=["int8", "float8_e4m3fn", "float8_e5m2"],
    per=["row", "tensor", 128],
    eps=[0.0],
    scale_rounding=["floor"],
)
def quantize(x: Any, to: str, per: Any, eps: float, scale_rounding: str) -> Any:
    """Narrow values, and the scales by which they give x again.

    A block of zeros may have any scale, and one with a NaN or an Inf may have any values too.
    """
    fmt, per = format_named(_MX.get(to, to)), _MX_BLOCK if to in _MX else per
    rows, columns = _block_shape(per, x.shape)
    blocks = _in_blocks(wide(x), rows, columns)
    peaks = np.abs(blocks).max((1, 3), keepdims=True)
    peaks = np.maximum(peaks, eps) if eps else peaks
    lost, zero = ~np.isfinite(blocks).all((1, 3), keepdims=True), peaks == 0
    peaks = np.where(lost | zero, 1, peaks)
    kept = _power_of_two(peaks, fmt, scale_rounding) if to in _MX else peaks / fmt.largest
    scales = kept.astype(peaks.dtype)
    values = unspecified(lost, _rounded(blocks / (scales * _MXINT8_UNIT if to == "mxint8" else scales), fmt))
    values = values.reshape(len(blocks) * rows, -1)[: math.prod(x.shape[:-1]), : x.shape[-1]].reshape(x.shape)
    scales = unspecified(lost | zero, kept)
    by_block = (*x.shape[:-1], -1) if rows == 1 else (len(blocks), -1)
    return saved(values), saved(scales.reshape({"tensor": (), "row": x.shape[:-1]}.get(per, by_block)))


def _block_shape(per: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    """How many rows and columns share a scale."""
    if per in ("tensor", "row"):
        return math.prod(shape[:-1]) if per == "tensor" else 1, shape[-1]
    rows, _, columns = str(per).rpartition("x")
    if not (columns.isdigit() and (rows or "1").isdigit() and int(rows or 1) * int(columns)):
        raise ValueError(
            f'per must be "tensor", "row", a block length such as 128 or a tile such as "128x128", not {per!r}'
        )
    return int(rows or 1), int(columns)


def _in_blocks(x: Any, rows: int, columns: int) -> Any:
    """x, padded with zeros, as (row blocks, rows, column blocks, columns)."""
    x = x.reshape(-1, x.shape[-1])
    return np.pad(x, [(0, -len(x) % rows), (0, -x.shape[1] % columns)]).reshape(-(-len(x) // rows), rows, -1, columns)


def _power_of_two(peaks: Any, fmt: Format, rounding: str) -> Any:
    """The scale of an MX block. "floor" is the specification's, and may clip the peak. "ceil" never does."""
    if rounding not in ("floor", "ceil"):
        raise ValueError(f'scale_rounding must be "floor" or "ceil", not {rounding!r}')
    top, top_exponent = math.frexp(fmt.largest * (_MXINT8_UNIT if fmt.integer else 1))
    fractions, exponents = np.frexp(peaks)
    exponents = exponents - top_exponent + (fractions > top if rounding == "ceil" else 0)
    codes = np.clip(exponents, -_E8M0_RANGE, _E8M0_RANGE) + _E8M0_RANGE
    return codes.astype(np.uint8).view(FORMATS["float8_e8m0fnu"].dtype)


def _rounded(x: Any, fmt: Format) -> Any:
    """To the nearest value of the format, saturating. An integer format's most negative value need not be used."""
    if not fmt.integer:
        return np.clip(x, -fmt.largest, fmt.largest).astype(fmt.dtype)
    whole = np.rint(np.clip(x, fmt.lowest, fmt.largest))
    return either(whole, np.maximum(whole, -fmt.largest)).astype(fmt.dtype)
