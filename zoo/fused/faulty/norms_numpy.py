"""Faults of means, variances and lengths."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.norms_numpy import batch_statistics, l2_normalise, standard_norm


@auditor.target(standard_norm, dtypes=["float32"])
def variance_in_one_pass(x, weight, bias, eps):
    """Takes the variance as E[x²] − E[x]², which cancels when the mean is large."""
    h = parts.wide(x)
    mean = h.mean(-1, keepdims=True)
    return parts.standardise(x, mean, np.maximum((h * h).mean(-1, keepdims=True) - mean * mean, 0), weight, bias, eps)


@auditor.target(batch_statistics, dtypes=["float16"])
def merge_ignores_the_spread_of_means(x):
    """Adds up the squared deviations of tiles of 1024, without the term for how their means differ."""
    counts, means, squares = parts.tile_moments(parts.wide(x.T), 1024)
    return (means * (counts / len(x))).sum(-1), squares.sum(-1) / len(x)


@auditor.target(l2_normalise, dtypes=["float32"])
def floor_applied_to_the_square(x, eps):
    """Holds the squared length above eps, not the length."""
    return x / np.sqrt(np.maximum(np.square(parts.wide(x)).sum(-1, keepdims=True), eps))
