"""Reaching a verdict on a block of results, by taking up a tier whatever a radius leaves undecided."""

import numpy as np

from oracles.arrays import Floats, Ints, every, in_every_part, some
from oracles.contract import Contract
from oracles.judging.comparison import JUST_FAILING, Comparison, compare
from oracles.judging.confirm import confirm
from oracles.judging.expectation import Expectation, Oracle

_OVERHEAD = 16
"""What one output costs in double-double besides its terms, in terms."""
_MPMATH_COST = 320
"""How many times more than that an output costs in mpmath."""


@np.errstate(all="ignore")
def assess(oracle: Oracle, got: Floats, contract: Contract, effort: float) -> tuple[Expectation, Comparison]:
    """The fast tier's expectation, and the comparison of every result with the first tier that decides it.

    Every verdict is settled until one result fails. `effort`, in terms, caps what is spent on ULP figures alone;
    those that stay vague are not counted.
    """
    expected = oracle.expect(contract)
    comparison = compare(expected, got, oracle.out, contract)
    affordable = effort / (oracle.terms + _OVERHEAD)

    places = _pending(comparison, affordable)
    for start in range(0, len(places), oracle.refined_at_once):
        index = tuple(places[start : start + oracle.refined_at_once].T)
        better = compare(oracle.refine(contract, index), got[in_every_part(index)], oracle.out, contract)
        comparison.update(index, better)

    for place in _pending(comparison, affordable / _MPMATH_COST).tolist() if len(places) else ():
        elements = confirm(oracle, got, contract, tuple(place))
        for part, element in enumerate(elements):
            at = (part, *place)
            comparison.passes[at], comparison.ulps[at], comparison.vague[at] = element.passes, element.ulps, False
            if not element.passes:
                finite = np.isfinite(element.got)
                comparison.ratio[at] = max(comparison.ratio[at], JUST_FAILING) if finite else np.inf
        if not all(element.passes for element in elements):
            break
    return expected, comparison


def _pending(comparison: Comparison, affordable: float) -> Ints:
    """The places whose verdict is undecided, unless another has failed, and then some whose ULP figure is vague."""
    deciding = not every(comparison.passes) and not some(comparison.ratio > 1)
    if not deciding and not (affordable >= 1 and some(comparison.vague)):
        return np.empty((0, 0), np.intp)
    undecided = ~comparison.passes.all(axis=0) & deciding
    vague = np.flatnonzero(comparison.vague.any(axis=0) & ~undecided)
    flat = np.concatenate([np.flatnonzero(undecided), vague[: int(min(len(vague), affordable))]])
    return np.transpose(np.unravel_index(flat, undecided.shape))
