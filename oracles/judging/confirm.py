"""Judging one result in mpmath. This is the last word, and it checks the faster tiers on the way."""

import math
from dataclasses import dataclass, replace

import numpy as np

from oracles.arithmetic import exact
from oracles.arithmetic.exact import Direction, Exact, mp
from oracles.arrays import Floats, in_every_part
from oracles.contract import Contract
from oracles.formats import Format
from oracles.judging.expectation import Expectation, Oracle, OracleError
from oracles.judging.interval import allowed


@dataclass(frozen=True)
class Element:
    """One real result, or one part of a complex one, judged in mpmath."""

    got: float
    true: float
    """The nearest float64; `digits` has more."""
    digits: str
    low: float
    high: float
    ulps: float
    allowed_ulps: float
    passes: bool
    confirmed: bool = True
    """False if it was too much work for mpmath, so that `true` is the fast oracle's."""


@np.errstate(all="ignore")
def confirm(
    oracle: Oracle, got: Floats, contract: Contract, place: tuple[int, ...], fast: Expectation | None = None
) -> list[Element]:
    """Judge the parts of the result at one place. Raises OracleError if a faster tier's radius misses the truth."""
    index = tuple(np.array([i]) for i in place)
    out, results = oracle.out.real, got[in_every_part(index)]
    expected = fast.pick(index) if fast and fast.lowest is not None else oracle.refine(contract, index)
    special = float(np.ravel(expected.special)[0])
    if special == 0 and expected.lowest is not None:
        return [_between_given_ends(oracle, results, expected, contract, place)]
    true = None if expected.lowest is None else oracle.exact(contract, place)
    if true is not None and not (mp.isnan(true) or true == special):  # a true Inf may come out as NaN
        raise OracleError(f"mpmath gives {mp.nstr(true, 20)} where the fast oracle allows only {special}")
    if special != 0 or not np.isfinite(expected.limit).all():
        return _without_a_finite_truth(results, special, expected, out, contract)

    whole = oracle.exact(contract, place)
    assert whole is not None  # only a program, which gives its own ends, may be past mpmath's reach
    truths = [whole.real, whole.imag][: len(got)]
    for tier in [expected] if fast is None else [expected, fast.pick(index)]:
        _check_radius(tier, truths)

    return _within_limit(truths, results, expected, out, contract)


@np.errstate(all="ignore")
def unconfirmed(
    out: Format, got: Floats, contract: Contract, place: tuple[int, ...], fast: Expectation
) -> list[Element]:
    """The parts of a result that passes, as the fast tier has them."""
    index = tuple(np.array([i]) for i in place)
    expected, results = fast.pick(index), got[in_every_part(index)]
    special = float(np.ravel(expected.special)[0])
    truths = list(map(mp.fadd, _unscaled(expected, expected.value), _unscaled(expected, expected.low)))
    if special != 0 or not np.isfinite(expected.limit).all():
        return _without_a_finite_truth(results, special, expected, out.real, contract)
    if expected.lowest is None:
        elements = _within_limit(truths, results, expected, out.real, contract)
    else:
        elements = [_element(results.item(), truths[0], (expected.lowest.item(), expected.highest.item()), True, out)]
    return [replace(element, passes=True, confirmed=False) for element in elements]


def estimated(got: float, true: float, allowance: float, out: Format, passes: bool) -> Element:
    """A result as the measured verdict has it."""
    if not math.isfinite(true):
        return Element(got, true, str(true), true, true, math.nan, math.nan, passes, confirmed=False)
    low, high = (exact.round_to(mp.mpf(true) + side * allowance, out) for side in (-1, 1))
    ends = (min(low, got), max(high, got)) if passes and math.isfinite(got) else (low, high)
    return replace(_element(got, mp.mpf(true), ends, passes, out), confirmed=False)


def _within_limit(
    truths: list[Exact], results: Floats, expected: Expectation, out: Format, contract: Contract
) -> list[Element]:
    down: Direction = "floor" if contract.rounding == "any" else "nint"
    up: Direction = "ceil" if contract.rounding == "any" else "nint"
    ends = [
        (exact.round_to(true - limit, out, down), exact.round_to(true + limit, out, up))
        for true, limit in zip(truths, _unscaled(expected, expected.limit), strict=True)
    ]
    low, high = np.array(ends).T[..., None]
    passes = allowed(results, low, high, expected, out, contract)
    return [_element(results[i].item(), true, ends[i], passes[i].item(), out) for i, true in enumerate(truths)]


def _between_given_ends(
    oracle: Oracle, results: Floats, expected: Expectation, contract: Contract, place: tuple[int, ...]
) -> Element:
    """Judge a result by a program's own ends. Raises OracleError unless mpmath's value is legal too."""
    out, ends = oracle.out, (expected.lowest.item(), expected.highest.item())
    passes = allowed(results, expected.lowest, expected.highest, expected, out, contract).item()
    true = mp.nan if ends == (-math.inf, math.inf) and np.all(expected.open) else oracle.exact(contract, place)
    if true is None:
        fast = mp.mpf(expected.value.item()) + np.ravel(expected.low).item()
        return replace(_element(results.item(), fast, ends, passes, out), confirmed=False)
    rounded = exact.round_to(true, out) if mp.isfinite(true) else float(true)
    if not (ends[0] <= rounded <= ends[1] or (math.isnan(rounded) and np.all(expected.open))):
        raise OracleError(f"mpmath gives {mp.nstr(true, 20)} where the fast oracle allows {ends[0]} to {ends[1]}")
    if not mp.isfinite(true):
        return Element(results.item(), rounded, str(rounded), *ends, math.nan, math.nan, passes)
    return _element(results.item(), true, ends, passes, out)


def _without_a_finite_truth(
    results: Floats, special: float, expected: Expectation, out: Format, contract: Contract
) -> list[Element]:
    """Judge a result whose true value is a NaN or an Inf, or of which nothing can be proved."""
    true, low, high = (special, special, special) if special != 0 else (math.nan, -math.inf, math.inf)
    passes = allowed(results, np.array(low), np.array(high), expected, out, contract)
    pairs = zip(results.ravel().tolist(), passes.ravel().tolist(), strict=True)
    return [Element(result, true, str(true), low, high, math.nan, math.nan, legal) for result, legal in pairs]


def _element(result: float, true: Exact, ends: tuple[float, float], passes: bool, out: Format) -> Element:
    spacing = exact.ulp(true, out)
    ulps = float((result - true) / spacing * (-1 if true < 0 else 1)) if math.isfinite(result) else math.nan
    room = float(max(abs(end - true) for end in ends) / spacing)
    digits = mp.nstr(true, math.ceil(out.precision * math.log10(2)) + 3)
    return Element(result, float(true), digits, *ends, ulps, room, passes)


def _check_radius(tier: Expectation, truths: list[Exact]) -> None:
    # The scaled halves themselves may have underflowed.
    fields = (_unscaled(tier, field) for field in (tier.value, tier.low, tier.radius + 2.0**-1070))
    for true, high, low, radius in zip(truths, *fields, strict=True):
        if not abs(true - (high + low)) <= radius:
            raise OracleError(f"mpmath gives {mp.nstr(true, 20)} where the fast oracle gave {mp.nstr(high + low, 20)}")


def _unscaled(tier: Expectation, field: Floats) -> list[Exact]:
    """A field of a one-element expectation, by part."""
    numbers, scales = (np.broadcast_to(x, tier.value.shape).ravel().tolist() for x in (field, tier.scale))
    return [mp.ldexp(number, scale) for number, scale in zip(numbers, scales, strict=True)]
