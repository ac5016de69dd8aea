"""Measuring how far a sum's terms are from random, in the two ways that make its rounding errors larger."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arrays import Array, Floats, Ints

_GRIDS = 2.0 ** (np.arange(8) / 8 - 0.4321)
"""Multiples of the sum's own spacing. None is a simple fraction, so that few-bit terms are on none of them."""
_TERMS_AT_ONCE = 1 << 16
_MOST_TERMS = 1 << 20
"""A matrix product with more terms than this is measured on a few entries of each row and column."""


@dataclass(frozen=True)
class Pattern:
    """The defaults are those of random terms."""

    reach: Any = 0.0
    """How large some regular order can make the partial sums, over the root of the sum of the terms' squares."""
    coherence: Any = 1.0
    """How many times larger the roundings add up than independent ones would: √t for t equal terms."""
    rises: Any = 0.0
    """How often a running maximum rises, and so rescales a running sum of exponentials."""


def of_sum(terms: Array, unit: float) -> Pattern:
    """Measure the pattern of sums along the last axis."""
    lines = terms.reshape(-1, terms.shape[-1])
    figures = _measured(lambda chosen: lines[chosen], len(lines), terms.shape[-1], unit)
    reach, coherence = figures.reshape(2, *terms.shape[:-1])
    return Pattern(reach, coherence, rises_of(terms))


def of_scan(terms: Array, unit: float) -> Pattern:
    """Measure running sums by each line's most coherent prefix. Their partial sums are known, so reach is zero."""
    lengths = (terms.shape[-1] >> power for power in range(0, terms.shape[-1].bit_length(), 2))
    coherence = np.maximum.reduce([of_sum(terms[..., :length], unit).coherence for length in lengths])
    return Pattern(0.0, coherence[..., None], rises_of(terms)[..., None])


def of_product(a: Array, b: Array, shares: Array, unit: float) -> Pattern:
    """Measure the pattern of a matrix product. `shares` says how much of each entry's terms fails to cancel."""
    *batch, m, n = shares.shape
    rows, columns = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b.mT))
    rises = np.maximum(rises_of(a)[..., :, None], rises_of(b.mT)[..., None, :])

    def measured(places: Ints) -> Floats:
        def terms(chosen: slice) -> Array:
            *stack, i, j = np.unravel_index(places.ravel()[chosen], shares.shape)
            return rows[(*stack, i)] * columns[(*stack, j)]

        return _measured(terms, places.size, a.shape[-1], unit).reshape(2, *places.shape)

    places = np.arange(shares.size).reshape(shares.shape)
    if shares.size * a.shape[-1] <= _MOST_TERMS or min(m, n) <= 4:
        return Pattern(*measured(places), rises)  # type: ignore[call-arg]
    by_row = measured(_telling_entries(places, shares, columns)).max(axis=-1)
    by_column = measured(_telling_entries(places.mT, shares.mT, rows)).max(axis=-1)
    return Pattern(*np.maximum(by_row[..., :, None], by_column[..., None, :]), rises)  # type: ignore[call-arg]


def _telling_entries(places: Ints, shares: Array, others: Array) -> Ints:
    """In each row: the entry that cancels least, and the one whose other factor is most nearly of one sign."""
    lopsided = np.nan_to_num(np.abs(others.sum(axis=-1)) / np.abs(others).sum(axis=-1)).argmax(axis=-1)
    chosen = np.broadcast_arrays(np.nan_to_num(shares).argmax(axis=-1), lopsided[..., None])
    return np.take_along_axis(places, np.stack(chosen, axis=-1), axis=-1)


def _measured(terms: Callable[[slice], Array], count: int, length: int, unit: float) -> Floats:
    step = max(_TERMS_AT_ONCE // length, 1)
    return np.concatenate([_of_lines(terms(slice(at, at + step)), unit) for at in range(0, count, step)], axis=1)


def _of_lines(terms: Array, unit: float) -> Floats:
    """The reach and the coherence of each line.

    Orders that add runs or lanes of terms build up large partial sums just where the terms have a large Fourier
    coefficient, which for random terms is at most about √(ln t) times their norm.
    """
    length = terms.shape[-1]
    terms = np.nan_to_num(terms / np.sqrt(np.square(terms).sum(axis=-1, keepdims=True))).astype(np.float64)
    peak = np.abs(np.fft.rfft(terms, 2 << (length - 1).bit_length())).max(axis=-1)
    reach = np.maximum(peak - math.sqrt(math.log(length) + 4), 0) / 2
    # Adding a term to a large sum rounds the term to that sum's spacing. Terms that lie alike between its grid
    # points all err the same way, and then their phases on the grid do not cancel.
    steps = np.abs(terms) / (2 * unit * np.maximum(2 * reach, 1))[:, None]
    weights, power = np.minimum(4 * steps, 1).astype(np.float32), np.zeros(len(terms))
    for grid in _GRIDS:
        turns = steps / grid
        phases = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * math.pi)
        power += sum(np.square(np.vecdot(weights, wave(phases)), dtype=np.float64) for wave in (np.cos, np.sin))
    return np.stack([reach, np.maximum(np.sqrt(power / (len(_GRIDS) * length)), 1)])


def drift_of_mean(terms: Array, unit: float) -> Array:
    """The most that a running mean, times its length, errs on any of the grids and in either direction.

    On a ramp, every update is the same small step, and so all are rounded alike although the terms differ.
    """
    counts, drifts = np.arange(1, terms.shape[-1] + 1), []
    for line in (terms, terms[..., ::-1]):
        means = line.cumsum(axis=-1) / counts
        steps, spacing = np.diff(means, axis=-1), np.ldexp(unit, np.frexp(means[..., 1:])[1])
        for pitch in (spacing * grid for grid in _GRIDS):
            drifts.append(np.abs((steps - np.rint(steps / pitch) * pitch) @ counts[1:].astype(steps.dtype)))
    return np.maximum.reduce(drifts)


def rises_of(lines: Array) -> Array:
    """How often each line's running maximum rises, in whichever direction that is more."""
    running = (np.maximum.accumulate(each, axis=-1) for each in (lines, lines[..., ::-1]))
    return np.maximum(*(np.count_nonzero(each[..., 1:] > each[..., :-1], axis=-1) for each in running))
