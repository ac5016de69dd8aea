"""Correct steps that the NumPy kernels share."""

import numpy as np

from zoo.fused.parts import retrying

widened_on_overflow = retrying(
    widen=lambda x: x.astype(np.float64) if isinstance(x, np.ndarray) else x,
    is_finite=lambda x: np.isfinite(x).all(),
    mend=lambda first, second: np.where(np.isfinite(first), first, second.astype(first.dtype)),
)


def wide(x):
    """A packed copy in the accumulator's format: float32, or float64 for float64."""
    return x.astype(np.promote_types(x.dtype, np.float32), order="C")


def pad_last(x, before, after, fill=0):
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], constant_values=fill)


def split(x, size, fill=0):
    """The last axis as (tiles, size), with `fill` in the lanes past its end. A short axis is one short tile."""
    size = min(size, x.shape[-1])
    return pad_last(x, 0, -x.shape[-1] % size, fill).reshape(*x.shape[:-1], -1, size)


def join(tiled, length):
    """The inverse of `split`."""
    return tiled.reshape(*tiled.shape[:-2], -1)[..., :length]


def safe_shift(peak):
    """A maximum that can be subtracted: 0 where everything was masked, since −Inf − −Inf is NaN."""
    return np.where(peak == -np.inf, 0, peak)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def tile_moments(x, size):
    """The count, mean and sum of squared deviations of each tile of the last axis."""
    live = split(np.ones(x.shape[-1], bool), size)
    counts, tiled = live.sum(-1).astype(x.dtype), split(x, size)
    means = tiled.sum(-1) / counts
    return counts, means, np.square(np.where(live, tiled - means[..., None], 0)).sum(-1)


def standardise(x, mean, variance, weight, bias, eps):
    return ((wide(x) - mean) / np.sqrt(variance + eps) * wide(weight) + wide(bias)).astype(x.dtype)


def scaled_scores(q, k):
    return wide(q) @ wide(k).swapaxes(-1, -2) * q.shape[-1] ** -0.5


def attend(scores, visible, v):
    return (softmax(np.where(visible, scores, -np.inf)) @ wide(v)).astype(v.dtype)


def distances(length):
    """How far each key lies behind each query."""
    return np.arange(length)[:, None] - np.arange(length)


def rotate_pairs(x, cos, sin):
    """Turns each pair of neighbours on the last axis."""
    turned = wide(x)
    even, odd = turned[..., ::2], turned[..., 1::2]
    turned[..., ::2], turned[..., 1::2] = even * cos - odd * sin, odd * cos + even * sin
    return turned.astype(x.dtype)


def int8_scales(peak):
    return np.maximum(peak, 1e-10) / 127


def to_int8(rounded):
    return np.clip(rounded, -127, 127).astype(np.int8)


def nibbles(packed):
    """The two codes of each byte, the low one first."""
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def exclusive_sums(totals):
    return pad_last(np.cumsum(totals[..., :-1], -1), 1, 0)


def scan_affine(decay, x):
    """The products of `decay`, and the states h = decay·h + x from 0, along the last axis by doubling."""
    decay, state, step = decay.copy(), x.copy(), 1
    while step < x.shape[-1]:
        state[..., step:] += decay[..., step:] * state[..., :-step]
        decay[..., step:] = decay[..., step:] * decay[..., :-step]
        step *= 2
    return decay, state


def scan_segments(x, starts):
    """Running sums along the last axis that begin again at each start, by doubling."""
    total, closed, step = x.copy(), starts.copy(), 1
    while step < x.shape[-1]:
        total[..., step:] += np.where(closed[..., step:], 0, total[..., :-step])
        closed[..., step:] = closed[..., step:] | closed[..., :-step]
        step *= 2
    return total


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, size, axis=-1)


def best_first(scores, count):
    """Indices of the highest scores; the lower index wins a tie."""
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]
