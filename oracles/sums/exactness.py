"""Where a sum of products is exact in every order, so that no error at all is allowed."""

from typing import Any

import numpy as np

from oracles.arithmetic.factor import Factor
from oracles.arithmetic.products import TERMS_AT_ONCE
from oracles.arrays import Bools, Ints, some
from oracles.contract import Arithmetic
from oracles.formats.rounding import NO_GRAIN, grain
from oracles.sums.sizes import SumSizes, total

_FEW_TERMS = 1 << 11


def exact_in_every_order(sizes: SumSizes, steps: Arithmetic, whole: Any) -> Any:
    """Where all terms are multiples of some 2**g that does not underflow, and their sizes add up to below 2**(g+p).

    `whole` is that sum of sizes. An operand that may move before it is used spoils the outputs that depend on it.
    """
    sums = sizes.sums
    least = (whole.exponent if sizes.wide else np.frexp(whole)[1]) - steps.fmt.precision
    possible: Any = True
    if sums.addend:
        possible = total(factor.grain for factor in sums.addend) >= np.maximum(least, steps.grain)
    for seen in (*sizes.multipliers, *sizes.addend):
        if seen.slack is not None:
            possible = possible & ~seen.slack.any(axis=0)
    if sizes.input_drift is not None:
        possible = possible & ~(total(sizes.input_drift) > 0.0)
    if not some(possible):
        return False
    # The products must be coarse enough after all of the multipliers, and must not underflow after any few of them.
    floor: Any = steps.grain
    for factor in sums.multipliers:
        least, floor = least - factor.grain, floor - np.minimum(factor.grain, 0)
    return _products_are_multiples(sums.a, sums.b, least.clip(floor, NO_GRAIN), possible)


def _products_are_multiples(a: Factor, b: Factor, needed: Ints, asked: Any) -> Bools:
    """For the outputs asked about, whether every product aᵢbᵢ is a multiple of 2**needed."""
    k = a.parts.shape[-1]
    if needed.size * k <= _FEW_TERMS:
        grains = a.grain[..., None] + b.grain[:, None]
        return asked & (np.minimum.reduce(grains, axis=-2, initial=NO_GRAIN) >= needed)

    # Most outputs are settled by their first product, and most others by the finest entries of their row and column.
    holds = asked & (total(grain(x).min(axis=0) for x in (a.finite[..., :1], b.finite[..., :1, :])) >= needed)
    if not some(holds):
        return holds
    rows, columns = a.grain, b.grain.swapaxes(-1, -2)
    doubtful = holds & (rows.min(axis=-1)[:, :, None] + columns.min(axis=-1)[:, None, :] < needed)
    batch, i, j = np.nonzero(doubtful)
    start = 1
    while len(i) and start < k:
        terms = slice(start, start + max(8, TERMS_AT_ONCE // len(i)))
        still = (rows[batch, i, terms] + columns[batch, j, terms]).min(axis=-1) >= needed[batch, i, j]
        holds[batch, i, j] = still
        batch, i, j, start = batch[still], i[still], j[still], terms.stop
    return holds
