"""Kinds of data on which rounding errors add up in different ways. Each runs along the last axis."""

import numpy as np


def ordinary(shape, rng):
    return rng.standard_normal(shape)


def one_signed(shape, rng):
    return rng.random(shape)


def constant(shape, rng):
    return np.full(shape, rng.uniform(0.05, 1))


def constant_lines(shape, rng):
    return np.broadcast_to(rng.uniform(0.05, 1, (*shape[:-1], 1)), shape)


def rising(shape, rng):
    return np.sort(rng.standard_normal(shape))


def falling_sizes(shape, rng):
    return np.sort(np.exp(2 * rng.standard_normal(shape) - 4))[..., ::-1]


def ramp(shape, rng):
    return np.broadcast_to(np.linspace(-1, 1, shape[-1]), shape) * rng.uniform(0.5, 2, (*shape[:-1], 1))


def _signs(half_period):
    def signed(shape, rng):
        return rng.random(shape) * (-1.0) ** (np.arange(shape[-1]) // (half_period or -(-shape[-1] // 2)))

    return signed


def offset(shape, rng):
    return 30 + rng.standard_normal(shape)


def rising_offset(shape, rng):
    return 30 + rising(shape, rng) / 8


def spike(shape, rng):
    values = np.full(shape, 2.0**-7)
    values[..., 0] = 16
    return values


def few_values(shape, rng):
    return rng.choice(rng.random(5), shape)


def outliers(shape, rng):
    return rng.standard_normal(shape) * np.where(rng.random(shape[-1]) < 0.01, 30, 0.3)


KINDS = {
    "ordinary": (ordinary, ordinary),
    "one-signed": (one_signed, one_signed),
    "constant": (constant, constant),
    "constant lines": (constant_lines, constant_lines),
    "sorted": (rising, one_signed),
    "both sorted": (rising, rising),
    "falling sizes": (falling_sizes, one_signed),
    "ramp": (ramp, constant),
    "alternating signs": (_signs(1), one_signed),
    "signs in runs of 16": (_signs(16), one_signed),
    "positive and then negative": (_signs(0), one_signed),
    "offset": (offset, ordinary),
    "sorted offset": (rising_offset, ordinary),
    "one spike": (spike, spike),
    "few values": (few_values, constant),
    "outlier channels": (outliers, ordinary),
}
"""How to draw a problem's data, and its weights."""
