"""Faults of filters and pooling in NumPy."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.convolution_numpy import fir_filter, max_pool_2x2, moving_average


@auditor.target(fir_filter, dtypes=["float16"], limits={"taps": (1, 64)})
def products_rounded_to_half(x, kernel):
    """Multiplies in float16, and widens only for the sum."""
    history = parts.windows(parts.pad_last(x, len(kernel) - 1, 0), len(kernel))
    return (history * kernel[::-1]).sum(-1, dtype=np.float32).astype(x.dtype)


@auditor.target(moving_average, dtypes=["float32"])
def window_slides_by_subtraction(x, size):
    """Adds the new element and subtracts the old, so a large one spoils windows that it has left."""
    h = parts.wide(x)
    return np.cumsum(h - parts.pad_last(h, size, 0)[:, :-size], -1) / size


@auditor.target(max_pool_2x2, dtypes=["float32"], contract=auditor.Contract(max_of_nan="nan"))
def pooling_drops_nan(x):
    """Pools with fmax, which prefers any number to NaN."""
    return np.fmax(np.fmax(x[:, ::2, ::2], x[:, ::2, 1::2]), np.fmax(x[:, 1::2, ::2], x[:, 1::2, 1::2]))
