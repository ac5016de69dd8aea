"""Integer quantisers, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.quantisers_numpy import dequantise_int4, dynamic_int8, static_int8


@auditor.target(dynamic_int8, dtypes=["float32", "float16", "bfloat16"])
def multiplies_by_the_reciprocal_scale(x):
    """Multiplies by 1 / scale, so a quotient within rounding of a tie may go to either side."""
    h = parts.wide(x)
    scales = parts.int8_scales(np.maximum(h.max(-1, keepdims=True), -h.min(-1, keepdims=True)))
    return parts.to_int8(np.rint(h * (1 / scales))), scales


@auditor.target(static_int8, dtypes=["float32", "float16"])
def rounds_by_a_magic_number(x, scale, zero_point):
    """Clamps first, then adds and subtracts 1.5 · 2²³, which rounds to even."""
    magic = np.float32(1.5 * 2**23)
    steps = np.clip(parts.wide(x) / scale, -128 - zero_point, 127 - zero_point)
    return (steps + magic - magic + zero_point).astype(np.int8)


@auditor.target(dequantise_int4, dtypes=["float32", "float16", "bfloat16"])
def codes_placed_in_a_mantissa(packed, scales):
    """Writes each code into the low bits of 2²³, and subtracts 2²³ + 8."""
    levels = (parts.nibbles(packed).astype(np.uint32) | 0x4B000000).view(np.float32) - (2**23 + 8)
    return (levels * parts.wide(scales)[..., None]).astype(scales.dtype)
