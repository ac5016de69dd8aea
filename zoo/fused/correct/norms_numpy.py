"""Means, variances and lengths, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.norms_numpy import batch_statistics, l2_normalise, standard_norm


@auditor.target(standard_norm, dtypes=["float32", "float16", "bfloat16"], limits={"hidden": (1, 4096)})
@parts.widened_on_overflow
def welford_variance(x, weight, bias, eps):
    """Updates the mean and the squared deviations one element at a time."""
    h = parts.wide(x)
    mean, squares = h[:, 0].copy(), np.zeros(len(h), h.dtype)
    for count, column in enumerate(h.T, 1):
        step = column - mean
        mean += step / count
        squares += step * (column - mean)
    return parts.standardise(x, mean[:, None], squares[:, None] / h.shape[1], weight, bias, eps)


@auditor.target(batch_statistics, dtypes=["float32", "float16", "bfloat16"])
@parts.widened_on_overflow
def variance_merged_from_tiles(x):
    """Adds the squared deviations within tiles of 64 to those between the tiles' means."""
    counts, means, squares = parts.tile_moments(parts.wide(x.T), 64)
    mean = (means * counts).sum(-1) / len(x)
    return mean, (squares + counts * np.square(means - mean[:, None])).sum(-1) / len(x)


@auditor.target(l2_normalise, dtypes=["float32", "bfloat16"])
def length_scaled_by_the_peak(x, eps):
    """Divides by the largest magnitude before squaring, as nrm2 does, so no square overflows."""
    h = parts.wide(x)
    peak = np.clip(np.abs(h).max(-1, keepdims=True), eps, np.finfo(np.float32).max)
    scaled = h / peak
    length = np.sqrt(np.square(scaled).sum(-1, keepdims=True))
    return (scaled / np.maximum(length, eps / peak)).astype(x.dtype)
