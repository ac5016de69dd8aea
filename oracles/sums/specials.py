"""Which sums of products are truly NaN or infinite."""

from typing import Any

import numpy as np

from oracles.arithmetic.factor import Factor, Perturbed
from oracles.arithmetic.products import product
from oracles.arrays import Bools, Floats, varies
from oracles.sums.sizes import SumSizes


def predict(sizes: SumSizes) -> tuple[Any, Any]:
    """The true NaN or ±Inf of each output (zero where it is finite), and where any NaN or Inf is allowed."""
    sums, contract = sizes.sums, sizes.contract
    if sums.a.all_finite and sums.b.all_finite and (sums.c is None or sums.c.all_finite):
        return 0.0, False
    special: Any = 0.0
    free: Any = False
    if not (sums.a.all_finite and sums.b.all_finite):
        if contract.skip_zeros:
            special, free = _product_specials(_vanished(sums.a, sizes.a), _vanished(sums.b, sizes.b))
        else:
            special, by_zero = _product_specials(sums.a.parts, sums.b.parts)
            special = np.where(by_zero, np.nan, special)
        for factor in sums.multipliers:
            special = special * (np.sign(factor.finite[0]) if sums.parts == 1 else 1.0)
    if sums.c is not None and not sums.c.all_finite:
        held = np.where(np.isfinite(sums.c.parts), 0.0, sums.c.parts).sum(axis=0)
        special = special + held * (np.sign(sums.beta.real) if sums.parts == 1 else 1.0)
    # A complex product mixes the parts, and chopping a NaN's payload off leaves an Inf.
    if sums.parts == 2 or contract.inputs:
        free = free | (special != 0 if sums.parts == 2 else np.isnan(special))
    return special, free


def _vanished(factor: Factor, seen: Perturbed) -> Floats:
    """The entries, with zero for each that narrowing or flushing may turn into one."""
    if seen.slack is None:
        return factor.parts
    return np.where((seen.slack >= factor.size) & (factor.size > 0), 0.0, factor.parts)


def _product_specials(a: Floats, b: Floats) -> tuple[Floats, Bools]:
    """The NaN or ±Inf of a @ b from terms without a zero factor, and where a zero meets a NaN or an Inf."""
    involved = ~(np.isfinite(a).all(axis=(0, 1, 2)) & np.isfinite(b).all(axis=(0, 1, 3)))
    a, b = a[..., involved], b[..., involved, :]
    x, y = (a[0], b[0]) if len(a) == 1 else (_merged(a), _merged(b))

    def both_ways(special: Any, partner: Any) -> Floats:
        """Σ special(aᵢ)·partner(bᵢ) + partner(aᵢ)·special(bᵢ)."""
        return product(special(x) * 1.0, partner(y) * 1.0) + product(partner(x) * 1.0, special(y) * 1.0)

    def sign(z: Floats) -> Floats:
        return np.sign(np.nan_to_num(z))

    infinite = both_ways(np.isinf, lambda z: sign(z) != 0)
    balance = both_ways(lambda z: sign(z) * np.isinf(z), sign)
    nan = (both_ways(np.isnan, lambda z: z != 0) > 0) | (np.abs(balance) < infinite)
    special = np.where(nan, np.nan, np.where(infinite > 0, balance * np.inf, 0.0))
    return special, both_ways(lambda z: ~np.isfinite(z), lambda z: z == 0) > 0


def _merged(parts: Floats) -> Floats:
    """One number for each complex entry: NaN if a part is not finite, else zero or one."""
    return np.where(np.isfinite(parts).all(axis=0), parts.any(axis=0), np.nan)


def absorbed(sizes: SumSizes, special: Any) -> Any:
    """Where a step can make a true NaN or Inf finite, after which the result may be anything."""
    sums, contract, fmt = sizes.sums, sizes.contract, sizes.accumulation.fmt
    if not varies(special):
        return False
    if not (fmt.has_inf or fmt.has_nan):
        return special != 0
    if not (contract.saturate and contract.extra_roundings):
        return False
    infinite: Any = False
    for factor, summed in ((sums.a, (-1,)), (sums.b, (-2,)), (sums.c, ())):
        if factor:
            infinite = infinite | np.logical_or.reduce(np.isinf(factor.parts), axis=(0, *summed), keepdims=True)[0]
    return infinite


def odd_scalars(sizes: SumSizes, special: Any) -> Any:
    """Where the result hangs on how a kernel treats an odd scalar: one not finite, or one that narrows to zero."""
    sums = sizes.sums
    odd: Any = False
    for factor, seen in zip(
        (*sums.multipliers, *sums.addend[:1]), (*sizes.multipliers, *sizes.addend[:1]), strict=True
    ):
        if not factor.all_finite:
            odd = odd | ~np.isfinite(factor.parts).all(axis=0)
        if seen.slack is not None and varies(special):
            odd = odd | ((seen.slack >= factor.size).all(axis=0) & (special != 0))
    return odd
