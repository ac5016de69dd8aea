"""Measuring how far a sum's terms are from random, in the ways that make its rounding errors larger."""

import math
from typing import NamedTuple

import numpy as np

from oracles.arrays import Floats

_GRIDS = 2.0 ** (np.arange(8) / 8 - 0.4321)
"""Multiples of the sum's own spacing. None is a simple fraction, so that few-bit terms are on none of them."""
_CHANCE = 2.5
"""Random terms seem to have a squared coherence or reach of up to this much more than usual."""
_WANDERS = 1.7
"""Four deviations of a serial sum, in units of u·√t. A running mean that errs less needs no more than that noise."""


class Pattern(NamedTuple):
    """The greatest figures of any line that was examined. The defaults are those of random terms."""

    reach: float = 0.0
    """How much larger than usual some regular order makes the partial sums, over the terms' norm."""
    coherence: float = 1.0
    """How many times larger the roundings add up than independent ones would: √t for t equal terms."""
    rises: float = 0.0
    """How often a running maximum rises, and so rescales a running sum of exponentials."""
    wander: float = 0.0
    """How much further than a sum a running mean errs, times its length, over the terms' norm."""

    def __or__(self, other: "Pattern") -> "Pattern":
        return Pattern(*map(max, self, other))


@np.errstate(all="ignore")
def pattern_of(lines: Floats, unit: float, averaged: bool = False) -> Pattern:
    """Examine the terms of some sums, one to a row. If they are `averaged`, a kernel may keep a running mean.

    Orders that add runs or lanes of terms build up large partial sums just where the terms have a large Fourier
    coefficient, which for random terms is at most about √(ln t) times their norm.
    """
    length, lines = lines.shape[-1], np.nan_to_num(lines, posinf=0, neginf=0)
    norms = np.sqrt(np.square(lines).sum(axis=-1))
    terms = np.nan_to_num(lines / norms[:, None], posinf=0, neginf=0)
    usual = 1 + np.square(terms.sum(axis=-1)) / 3  # the mean square of the partial sums of random terms, or more
    centred = terms - terms.mean(axis=-1, keepdims=True)
    peak = np.abs(np.fft.rfft(centred, 2 << (length - 1).bit_length())).max(axis=-1)
    serial = np.maximum(*(np.square(x.cumsum(axis=-1)).mean(axis=-1) for x in (terms, terms[:, ::-1])))
    reach = np.maximum((peak - math.sqrt(math.log(length) + 4)) / 2, np.sqrt(np.maximum(serial - usual - _CHANCE, 0)))
    # Adding a term to a large sum rounds the term to that sum's spacing. Terms that lie alike between its grid
    # points all err the same way, and then their phases on the grid do not cancel.
    steps = np.abs(terms) / (2 * unit * np.sqrt(usual + 4 * reach**2))[:, None]
    weights, power = np.minimum(4 * steps, 1).astype(np.float32), np.zeros(len(terms))
    for grid in _GRIDS:
        turns = steps / grid
        phases = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * math.pi)
        power += sum(np.square(np.vecdot(weights, wave(phases)), dtype=np.float64) for wave in (np.cos, np.sin))
    coherence = math.sqrt(max(power.max() / (len(_GRIDS) * length) - _CHANCE, 1))
    wander = (
        _drift_of_mean(lines, unit) / norms - _WANDERS * unit * np.sqrt(length * usual) if averaged else np.zeros(1)
    )
    return Pattern(
        float(reach.max()), coherence, float(rises_of(lines).max()), np.nan_to_num(wander, posinf=0).max(initial=0)
    )


def _drift_of_mean(terms: Floats, unit: float) -> Floats:
    """The most that a running mean, times its length, errs on any of the grids and in either direction.

    On a ramp, every update is the same small step, and so all are rounded alike although the terms differ.
    """
    counts, drifts = np.arange(1.0, terms.shape[-1] + 1), []
    for line in (terms, terms[..., ::-1]):
        means = line.cumsum(axis=-1) / counts
        steps, spacing = np.diff(means, axis=-1), np.ldexp(unit, np.frexp(means[..., 1:])[1])
        for pitch in (spacing * grid for grid in _GRIDS):
            drifts.append(np.abs((steps - np.rint(steps / pitch) * pitch) @ counts[1:]))
    return np.maximum.reduce(drifts)


def rises_of(lines: Floats) -> Floats:
    """How often each line's running maximum rises, in whichever direction that is more."""
    running = (np.maximum.accumulate(each, axis=-1) for each in (lines, lines[..., ::-1]))
    return np.maximum(*(np.count_nonzero(each[..., 1:] > each[..., :-1], axis=-1) for each in running))
