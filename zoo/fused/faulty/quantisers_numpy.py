"""Faults of integer quantisers."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.quantisers_numpy import dequantise_int4, dynamic_int8, static_int8


@auditor.target(static_int8, dtypes=["float32"])
def ties_round_away_from_zero(x, scale, zero_point):
    """Rounds as roundf does, with ties away from 0 and not to even."""
    steps = (x / scale).astype(np.float64)
    return np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero_point, -128, 127).astype(np.int8)


@auditor.target(static_int8, dtypes=["float16"])
def saturates_before_the_zero_point(x, scale, zero_point):
    """Saturates before adding the zero point, so the sum can wrap around."""
    steps = np.clip(np.rint(parts.wide(x) / scale), -128, 127).astype(np.int32)
    return (steps + zero_point).astype(np.int8)


@auditor.target(dynamic_int8, dtypes=["bfloat16"])
def peak_misses_the_scalar_tail(x):
    """Finds the largest magnitude with vectors of 16, and skips what is left after them."""
    h = parts.wide(x)
    scales = parts.int8_scales(np.abs(h[:, : h.shape[1] // 16 * 16 or None]).max(-1, keepdims=True))
    return parts.to_int8(np.rint(h / scales)), scales


@auditor.target(dynamic_int8, dtypes=["float32"])
def scale_has_no_floor(x):
    """Leaves out the floor on the scale, so a row of zeros or tiny values gets the wrong one."""
    scales = np.abs(x).max(-1, keepdims=True) / 127
    return parts.to_int8(np.rint(x / scales)), scales


@auditor.target(dequantise_int4, dtypes=["float16"])
def offset_folded_in_half(packed, scales):
    """Folds the offset into a term −8 · scale held in float16, which overflows for large scales."""
    offsets = parts.wide(scales * scales.dtype.type(-8))[..., None]
    return (parts.nibbles(packed) * parts.wide(scales)[..., None] + offsets).astype(scales.dtype)
