"""Values of four bits, two to a byte. The first of a pair is in the low half, as PyTorch stores them."""

import numpy as np

from oracles.arrays import Array
from oracles.formats import Format, format_of

PACKED_AXIS = {"left": -1, "right": -2}
"""The factors of a product are packed along the axis that is summed."""


def packed(values: Array, axis: int) -> Array:
    """As uint8. The axis has an even length."""
    codes = np.moveaxis(values.view(np.uint8), axis, -1) & 15
    return np.moveaxis(codes[..., 0::2] | codes[..., 1::2] << 4, -1, axis)


def unpacked(pairs: Array, fmt: Format, axis: int = -1) -> Array:
    codes = np.moveaxis(pairs.view(np.uint8), axis, -1)
    codes = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], 2 * codes.shape[-1])
    return np.moveaxis(codes, -1, axis).view(fmt.dtype)


def widened(values: Array) -> Array:
    """Integers of four bits as int8 or uint8, which every library has. Anything else is left as it is."""
    fmt = format_of(values.dtype)
    return values.astype(np.int8 if fmt.signed else np.uint8) if fmt.integer and fmt.bits == 4 else values
