"""Filters and pooling in NumPy, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.convolution_numpy import fir_filter, moving_average


@auditor.target(fir_filter, dtypes=["float32", "float16", "bfloat16"], limits={"taps": (1, 64)})
@parts.widened_on_overflow
def even_and_odd_taps_apart(x, kernel):
    """Adds shifted copies of the signal into two accumulators by turns."""
    padded, length = parts.pad_last(parts.wide(x), len(kernel) - 1, 0), x.shape[1]
    totals = np.zeros((2, *x.shape), padded.dtype)
    for tap, weight in enumerate(parts.wide(kernel)[::-1]):
        totals[tap % 2] += weight * padded[:, tap : tap + length]
    return totals.sum(0).astype(x.dtype)


@auditor.target(moving_average, dtypes=["float16"])
def average_of_scaled_terms(x, size):
    """Multiplies by 1 / size before the sum. No float16 value is small enough to underflow by it."""
    scaled = parts.pad_last(parts.wide(x) * (1 / size), size - 1, 0)
    return parts.windows(scaled, size).sum(-1).astype(x.dtype)
