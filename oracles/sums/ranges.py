"""What the ends of a format's range can do to a sum of products."""

import math
from functools import reduce
from typing import Any

import numpy as np

from oracles.arithmetic.factor import Factor, Perturbed
from oracles.arithmetic.products import EPSILON
from oracles.arrays import Floats
from oracles.contract import PIECES_EXCESS, Arithmetic, output_rounding
from oracles.sums.sizes import Parts, SumSizes, total


def underflows(sizes: SumSizes) -> Any:
    """How many η the steps can lose, each weighted by what later magnifies it: products, their scaling, and beta·c."""
    scalings = sizes.amplification * 3.0 if sizes.sums.scales else 1.0
    return (sizes.amplification + scalings) * sizes.terms + 1.0


def early_underflows(sizes: SumSizes, steps: Arithmetic) -> Any:
    """Σwᵢ: a kernel that scales one operand first may underflow there, and the other operand magnifies the loss.

    None if that cannot happen.
    """
    sums = sizes.sums
    multipliers = (sums.picked_from or sums).multipliers
    finer = sum([factor.finest for factor in multipliers])
    if steps.flushes:
        shrink = _shrink_before_a_flush(sizes, steps, multipliers)
    else:
        shrink = math.prod([min(1.0, factor.smallest) for factor in multipliers])
    threshold = steps.fmt.least_normal / shrink * (1 + 8 * EPSILON) if shrink else math.inf

    def at_risk(x: Factor, seen: Perturbed) -> Floats | None:
        slack = seen.slack if steps.flushes else None
        if x.fmt.grain + finer >= steps.grain or _least(x, slack) >= threshold:
            return None
        tiny = (((x.size if slack is None else x.size - slack) < threshold) & (x.size > 0)).any(axis=0)
        return (tiny & (x.grain + finer < steps.grain)).astype(np.float64)[None]

    found: Parts = []
    if (risky := at_risk(sums.a, sizes.a)) is not None:
        found += sizes.dot(risky, sizes.b.size)
    if (risky := at_risk(sums.b, sizes.b)) is not None:
        found += sizes.dot(sizes.a.size, risky)
    if sums.scales and finer < steps.grain:  # the multipliers' own product
        found += sizes.products
    if not found:
        return None
    return total(found) * sizes.amplification * float(len(multipliers)) if sums.scales else total(found)


def _shrink_before_a_flush(sizes: SumSizes, steps: Arithmetic, multipliers: tuple[Factor, ...]) -> float:
    """The least that the multipliers can make of an operand of 1.

    A flush loses all of a value that is only just subnormal, so whatever can lower it on the way counts.
    """
    sums, contract = sizes.sums, sizes.contract
    shrink = math.prod([min(1.0, _least(x, x.seen(sizes.scalar_formats, True).slack)) for x in multipliers])
    shrink *= (1 - sizes.accumulation.unit) ** len(multipliers[1:])
    shrink *= (1 - output_rounding(contract, sums.out).unit) ** contract.extra_roundings
    return shrink * steps.unit if sums.parts == 2 else shrink  # normal parts can cancel to a subnormal


def _least(x: Factor, slack: Floats | None) -> float:
    """The least non-zero size that an entry has or may move to."""
    return x.smallest if slack is None else float((x.size - slack).min(initial=x.smallest, where=x.size > slack))


def overflows(sizes: SumSizes, steps: Arithmetic, whole: Any, growth: Any, underflow: Any) -> Any:
    """Where a partial sum, or an operand that is scaled first, can pass the largest number Ω."""
    excess = 1 + PIECES_EXCESS if steps.pieces > 1 else 1.0
    sums, reached = sizes.sums, [whole * excess]
    scaling: Any = 1.0
    if sizes.multipliers:
        scaling = sizes.amplification if sums.scales else total(map(sizes.number, sizes.multipliers[0].size))
        reached.append(total(sizes.products) * (scaling if sums.scales else 1.0) * excess)
    adds_parts = sizes.contract.complex_3m and sums.parts == 2
    if sizes.multipliers or adds_parts or max(sums.a.fmt.largest, sums.b.fmt.largest) > steps.fmt.largest:
        for seen, axis in ((sizes.a, -1), (sizes.b, -2)):
            peak = total(sizes.number(part.max(axis=axis, keepdims=True, initial=1.0)) for part in seen.size)
            reached.append(peak * (sizes.amplification if adds_parts else scaling))
    return reduce(np.logical_or, (size * (1 + growth) + underflow > steps.fmt.largest for size in reached))
