"""Integer division and bit operations, and the wrapping that every integer step is subject to."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import every
from oracles.backends.host import Backend, Tensor
from oracles.formats import STORAGE, Format
from oracles.programs.enclosure import Enclosure
from oracles.programs.noise.decisions import of_test
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import Site, aligned
from oracles.programs.primitives.families import flat, pointwise
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding
from oracles.programs.words import MOST_EXACT


def wrapped(x: Enclosure, fmt: Format) -> Enclosure:
    """Whole numbers as an integer format holds them. Nothing is known of one that float64 could not carry exactly."""
    if x.finite and every((x.low >= fmt.lowest) & (x.high <= fmt.largest) & (x.size < MOST_EXACT)):
        return x
    value, low, high = (
        np.where((end < fmt.lowest) | (end > fmt.largest), np.mod(end, 2.0**fmt.bits), end)
        for end in (x.value, x.low, x.high)
    )
    value, low, high = (np.where(end > fmt.largest, end - 2.0**fmt.bits, end) for end in (value, low, high))
    unknown = ~(x.size < MOST_EXACT) | ~(np.abs(low) < MOST_EXACT) | x.nan | (high - low != x.high - x.low)
    return Enclosure.between(value, low, low if x.exact else high).voided(unknown)


def _of_integers(name: str, operation: Callable[[Any, Any], Any], defined: Callable[[Any, Format], Any]) -> None:
    """An operation that is known only where both operands are sure, and the second is one that it is defined for."""

    def exact(a: Exact, b: Exact) -> Exact:
        known = mp.isfinite(a) and mp.isfinite(b) and defined(int(b), STORAGE["int64"])
        return mp.mpf(operation(int(a), int(b))) if known else mp.nan

    def value(backend: Backend, a: Tensor, b: Tensor) -> Tensor:
        if operation is operator.lshift:
            return a * 2.0**b
        left, right = (backend.cast(backend.finite(x), "int64") for x in (a, b))
        return backend.cast(operation(left, backend.xp.where(defined(right, STORAGE["int64"]), right, 1)), "float64")

    def noise(at: Site, a: Noisy, b: Noisy) -> Noisy:
        rows, undefined = of_test(at, a, b).rows, ~defined(b.rows, STORAGE[at.step.fmt])
        if at.runs.careful:  # a step of one in an operand may change the result beyond anything that the runs show
            unsure = aligned(*((x.rows != x.true).any(axis=0, keepdims=True) for x in (a, b)), undefined)
            undefined = unsure[0] | unsure[1] | unsure[2]
        return Noisy(at.runs.voided(rows, aligned(undefined, rows)[0]) if undefined.any() else rows)

    def in_integers(fmt: Format, a: Any, b: Any) -> tuple[Any, Any]:
        return operation(a, b), defined(b, fmt)

    @pointwise(name, exact, value, noise=noise, derivative=flat, effect="decides", rounds=True, in_integers=in_integers)
    def rule(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
        known = (a.low == a.high) & (b.low == b.high) & defined(b.low, STORAGE[step.fmt])
        left, right = (np.where(known, x.low, 1).astype(np.int64) for x in (a, b))
        if operation is operator.lshift:  # int64 would lose the upper bits unnoticed
            return Enclosure.exactly(np.ldexp(left.astype(a.low.dtype), right.astype(np.int32))).voided(~known)
        return Enclosure.exactly(np.asarray(operation(left, right), a.low.dtype)).voided(~known)


_of_integers("floor_divide", operator.floordiv, lambda b, fmt: b != 0)
_of_integers("shift_left", operator.lshift, lambda b, fmt: (b >= 0) & (b < fmt.bits))
_of_integers("shift_right", operator.rshift, lambda b, fmt: (b >= 0) & (b < fmt.bits))
_of_integers("bit_and", operator.and_, lambda b, fmt: b == b)
_of_integers("bit_or", operator.or_, lambda b, fmt: b == b)
_of_integers("bit_xor", operator.xor, lambda b, fmt: b == b)
