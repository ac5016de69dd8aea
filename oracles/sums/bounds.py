"""How far a legal kernel's sum of products can be from the truth. docs/bounds.md proves each rule."""

from dataclasses import dataclass
from typing import Any

from oracles.arithmetic.steps import gamma
from oracles.arrays import some
from oracles.contract import Arithmetic, output_rounding
from oracles.sums.exactness import exact_in_every_order
from oracles.sums.ranges import early_underflows, overflows, underflows
from oracles.sums.sizes import Parts, SumSizes, plus, total

_HEADROOM = 2.0**16
"""Covers the rounding and underflow terms of the rule for overflow, while γ is at most one."""


@dataclass
class SumBound:
    error: Parts
    """e."""
    exact: Any
    """Where the accumulator makes no error in any order."""
    overflows: Any
    """Where some legal order overflows."""
    void: Any
    """Where nothing can be proved, because an overflow need not leave a NaN or an Inf behind."""
    fragile: Any = False
    """Where a value can underflow, and a large operand or multiplier then magnify the loss."""


def sum_bound(sizes: SumSizes) -> SumBound:
    """e = γ(t+2)·S + U, plus what narrowing moves, plus any extra roundings to the output format."""
    sums, contract = sizes.sums, sizes.contract
    # A complex product is two real ones, and a scale is one more rounding.
    steps = sizes.accumulation
    roundings = sums.parts * (steps.additions(sizes.terms) + 2) + len(sums.scales)
    bound = _rounded(sizes, steps, sizes.magnitude, roundings, steps.pieces)
    bound.void = bound.void | sizes.lost()
    if (drift := sizes.drift()) is not None:
        bound.error = plus(bound.error, drift)
    if count := contract.extra_roundings:
        extra = _rounded(sizes, output_rounding(contract, sums.out), plus(sizes.magnitude, bound.error), count, count)
        bound.error = plus(bound.error, extra.error)
        bound.overflows = bound.overflows | extra.overflows
        bound.void = bound.void | (extra.overflows if contract.saturate else extra.void)
    return bound


def _rounded(sizes: SumSizes, steps: Arithmetic, magnitude: Parts, roundings: Any, repeats: int) -> SumBound:
    """What one format can do to terms that each pass through this many of its roundings.

    Each place at which a value can underflow is passed `repeats` times.
    """
    sums, contract = sizes.sums, sizes.contract
    plain = magnitude is sizes.magnitude
    whole = total(magnitude)
    if contract.complex_3m and sums.parts == 2:
        whole = whole * 2.0
        magnitude, roundings = [whole, whole], roundings + 4
    growth = gamma(roundings, steps.unit) * sizes.margin

    count, exact = underflows(sizes), exact_in_every_order(sizes, steps, whole)
    fragile: Any = False
    if (early := early_underflows(sizes, steps)) is not None:
        fragile = early > 0.0
        count, exact = count + early, exact & ~fragile
    underflow = count * (sizes.power(steps.underflow) * ((1 + growth) * (repeats * sums.parts**3)))
    if any(factor.largest > 2 for factor in sums.multipliers):
        fragile = fragile | (underflow > whole * growth)

    error = [part * growth + underflow for part in magnitude]
    if not some(exact):
        exact = False
    else:
        error = [part * ~exact for part in error]
    if plain and sums.ceiling * _HEADROOM < steps.fmt.largest and not some(growth > 1):
        return SumBound(error, exact, False, False, fragile)
    overflow = overflows(sizes, steps, whole, growth, underflow)
    hidden = contract.rounding == "any" or not (steps.fmt.has_inf or steps.fmt.has_nan)
    return SumBound(error, exact, overflow, overflow if hidden else False, fragile)
