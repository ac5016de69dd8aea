"""Judging a block of results against one tier's expectation, whose radius may leave some undecided."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arrays import Bools, Floats, Index, clamp, every, in_every_part, some, varies
from oracles.contract import Contract
from oracles.formats import Format
from oracles.formats.rounding import binade, round_to
from oracles.judging.expectation import Expectation, neighbours_size
from oracles.judging.interval import allowed

JUST_FAILING = float(np.nextafter(1, 2))
CONSTRAINING = 0.1
"""An output is constrained if an error of this share of its neighbours' size would be rejected."""

_DOUBT = 2.0**-20
"""The tiers' limits agree to within this share, and so does the float64 arithmetic that compares errors with them."""


@dataclass
class Comparison:
    """Results beside their expectation. Every array has the results' shape."""

    passes: Bools
    """Where the result is legal wherever in the radius the truth lies."""
    ratio: Floats
    """Error over bound. It is above 1 just where the result is proved illegal, and Inf for a wrong NaN or Inf."""
    ulps: Floats
    """The error in ULPs of the true value, positive away from zero. NaN where there is nothing to measure."""
    vague: Bools
    """Where the radius leaves `ulps` in doubt by more than 0.01 and 1%."""
    condition: Any
    """S/|r|; the number 1 if nothing can cancel."""
    slack: Floats
    """The error that would pass, over the size of the element's neighbours. Inf where any NaN would."""
    difference: Floats
    """got − r, in the units of the expectation that was first compared."""
    measured: bool
    """Whether no element of `ulps` is NaN."""

    @property
    def constrained(self) -> Bools:
        return self.slack < CONSTRAINING

    def update(self, index: Index, better: "Comparison") -> None:
        for name in ("passes", "ratio", "ulps", "vague", "condition"):
            if varies(array := getattr(self, name)):
                array[in_every_part(index)] = getattr(better, name)
        self.measured &= better.measured


def compare(expected: Expectation, got: Floats, out: Format, contract: Contract) -> Comparison:
    """Judge a block of results against its expectation, and measure their errors.

    A result passes if it is legal for every true value within the radius, and has a ratio above 1 if it is legal for
    none. One that is neither is left for a better tier.
    """
    out, value, radius, limit, scale = out.real, expected.value, expected.radius, expected.limit, expected.scale
    if varies(scale):
        result, least_normal, top = (np.ldexp(x, -scale) for x in (got, 2.0**out.emin, 2.0**out.emax))
    else:
        result, least_normal, top = got, 2.0**out.emin, 2.0**out.emax
    difference, size = result - value, np.abs(value)
    if varies(expected.low):
        difference -= expected.low
        if some(on_edge := size == binade(size)):  # just below a power of two, the ULP is smaller
            size[on_edge & (expected.low * np.sign(value) < 0)] *= 1 - 2.0**-53
    error = np.abs(difference)
    spacing = _spacing(size, least_normal, top, out)

    bound = spacing * (1.0 if contract.rounding == "any" else 0.5)
    bound += limit
    if out.precision > 24:  # half of float64's least spacing is zero
        clamp(bound, 5e-324, np.inf)
    if expected.lowest is None:
        passes = _plainly_passes(error, radius, limit, result, spacing, least_normal, out)
    else:
        passes = (expected.lowest <= got) & (got <= expected.highest) & np.isfinite(got)
    vague = _vague(radius, error, spacing)
    around = size if varies(scale) else neighbours_size(value) if expected.neighbours is None else expected.neighbours
    slack = np.divide(limit, np.where(around > 0, around, least_normal / CONSTRAINING), out=np.empty(got.shape))

    # Each of these takes over an array that is no longer needed, which keeps a block's work in cache.
    ratio = np.divide(error, bound, out=bound)
    ulps = np.divide(difference, np.copysign(spacing, value, out=spacing), out=spacing)
    condition: Any = 1.0
    if expected.magnitude is not None:
        condition = np.divide(expected.magnitude, size.clip(least_normal, np.inf, out=size), out=size)
        if some(expected.fragile):
            np.copyto(condition, np.inf, where=expected.fragile)
        if expected.amplification is not None:
            np.fmax(condition, expected.amplification, out=condition)

    comparison = Comparison(passes, ratio, ulps, vague, condition, slack, difference, measured=True)
    if some(expected.open):
        np.copyto(slack, np.inf, where=expected.open)
    if varies(expected.special):
        comparison.passes &= expected.special == 0
        np.copyto(slack, 0.0 if out.has_nan else np.inf, where=expected.special != 0)
    if not every(comparison.passes):
        _judge_the_rest(comparison, expected, got, out, contract)
    if some(void := np.isinf(limit)):
        np.copyto(comparison.ulps, np.nan, where=void)
        comparison.vague &= ~void
        comparison.measured = False
    return comparison


def _spacing(size: Floats, least_normal: Any, top: Any, out: Format) -> Floats:
    """The format's ULP at each size. Where the sizes are scaled, the clamps are arrays and may have underflowed."""
    power = binade(size)
    if varies(top):
        power = np.maximum(np.minimum(np.maximum(power, 2.0**-960), top), least_normal)
    else:
        clamp(power, least_normal, max(top, least_normal))
    power *= 2 * out.unit
    return power


def _plainly_passes(
    error: Floats, radius: Any, limit: Any, result: Floats, spacing: Floats, least_normal: Any, out: Format
) -> Bools:
    """Where some value within the limit of the truth certainly rounds to the result.

    Whatever is within half a spacing of the result rounds to it, but just below a power of two the spacing is halved.
    So the smaller of the result's and the value's spacings is taken, and the radius counts twice.
    """
    reach = error + radius
    reach += radius
    reach *= 1 + _DOUBT
    if every(passes := reach < limit):
        return passes
    room = binade(result).clip(least_normal, np.inf)
    room *= out.unit
    np.minimum(room, spacing * 0.5, out=room)
    room += limit
    return reach < room


def _vague(radius: Any, error: Floats, spacing: Floats) -> Bools:
    doubt = radius * 100
    vague = doubt > spacing
    return vague & (doubt > error) if some(vague) else vague


def _judge_the_rest(
    comparison: Comparison, expected: Expectation, got: Floats, out: Format, contract: Contract
) -> None:
    """Apply the whole rule to the results that did not plainly pass."""
    index = np.nonzero(~comparison.passes.all(axis=0))
    at = in_every_part(index)
    expected, got = expected.pick(index), got[at]
    passes = comparison.passes[at] | _within(expected, got, -1, out, contract)
    fails = ~passes if every(passes) else ~(passes | _within(expected, got, 1, out, contract))

    measurable = np.isfinite(got) & (expected.special == 0)
    ratio = np.where(measurable, _finite(comparison.ratio[at]), np.where(passes, 0.0, np.inf))
    comparison.passes[at] = passes
    comparison.ratio[at] = np.where(fails, np.maximum(ratio, JUST_FAILING), np.minimum(ratio, 1.0))
    comparison.ulps[at] = np.where(measurable, _finite(comparison.ulps[at]), np.nan)
    comparison.vague[at] &= measurable
    comparison.measured = every(measurable)


def _finite(figures: Floats) -> Floats:
    return np.fmax(np.fmin(figures, 1e308), -1e308)


def _within(expected: Expectation, got: Floats, side: int, out: Format, contract: Contract) -> Bools:
    """Whether results are legal for every true value within the radius (side −1), or for some (side +1)."""
    if expected.lowest is not None:
        return allowed(got, expected.lowest, expected.highest, expected, out, contract)
    reach = expected.limit * (1 + side * _DOUBT) + side * expected.radius
    directed, float64 = contract.rounding == "any", out.precision > 24
    if directed or not float64 or varies(expected.scale):
        # Here float64's own rounding of an end is not the rounding that is wanted, so it is one more uncertainty.
        inexact = (expected.limit + expected.radius > 0) | (expected.low != 0)
        reach = reach + side * 2.0**-52 * np.abs(expected.value) * inexact
    down, up = (np.floor, np.ceil) if directed else (np.rint, np.rint)
    low, high = (np.ldexp(expected.value + (expected.low + end), expected.scale) for end in (-reach, reach))
    if directed:  # an end among float64's subnormals was just rounded to nearest
        nudge = side * 5e-324 * (reach != 0)
        low, high = low - nudge, high + nudge
    return allowed(got, round_to(low, out, down), round_to(high, out, up), expected, out, contract)
