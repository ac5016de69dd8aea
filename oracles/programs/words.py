"""Integers of 2⁵³ and more, as hashes and random generators compute them.

float64 holds only their upper bits. So such a tensor also has its *low words*: each element modulo 2³², or NaN where
that is not known. Elementwise arithmetic and moves keep them, and any other step loses them.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import HOST
from oracles.formats import STORAGE
from oracles.programs.enclosure import Enclosure
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Step

MOST_EXACT, WORD = 2.0**53, 2.0**32


def stored_words(values: Array) -> Array | None:
    """The low words of an array of integers, if it needs them."""
    is_wide = values.dtype.kind in "iu" and max(-int(values.min(initial=0)), int(values.max(initial=0))) >= MOST_EXACT
    return np.asarray(values.astype(np.uint32), float) if is_wide else None


def low_words(xp: Any, values: Any, sure: Any) -> Any:
    """Those of a tensor that has none with it."""
    return xp.where(sure & (abs(values) < MOST_EXACT), values % WORD, np.nan)


def in_words(step: Step, values: Sequence[Array], words: Sequence[Array]) -> tuple[Array, Array]:
    """An elementwise step in 64-bit integers: its values as nearly as float64 has them, and its low words."""
    primitive, fmt = PRIMITIVES[step.primitive], STORAGE[step.fmt]
    assert primitive.in_integers
    lows = [np.nan_to_num(x) for x in words]
    highs = (np.nan_to_num(np.rint((x - low) / WORD)).astype(np.int64) for x, low in zip(values, lows, strict=True))
    dtype = np.int64 if fmt.signed else np.uint64
    operands = (
        np.asarray((high << 32) + low.astype(np.int64)).astype(dtype) for high, low in zip(highs, lows, strict=True)
    )
    result, defined = primitive.in_integers(fmt, *operands)
    result = np.asarray(result).astype(fmt.dtype if primitive.rounds else dtype).astype(dtype)
    known = reduce(np.logical_and, (~np.isnan(x) for x in words), defined)
    return result.astype(float), np.where(known, result.astype(np.uint32), np.nan)


def enclosed(
    step: Step, result: Enclosure, args: Sequence[Enclosure], words: Sequence[Array | None]
) -> tuple[Enclosure, Array | None]:
    """An integer step's result with what its low words add to it, and those words if it needs them."""
    primitive = PRIMITIVES[step.primitive]
    if all(x is None for x in words) and (not primitive.in_integers or result.size.max(initial=0) < MOST_EXACT):
        return result, None
    given = [low_words(np, x.low, x.low == x.high) if own is None else own for x, own in zip(args, words, strict=True)]
    if "move" in step.kinds and primitive.value:
        return result, primitive.value(HOST, step, *(x[None] for x in given))[0] if step.size else None
    if not primitive.in_integers:
        return result, None
    values, lows = in_words(step, [x.low for x in args], given)
    known, exact = ~np.isnan(lows), around(values.astype(result.low.dtype))
    if primitive.rounds:  # and otherwise it does not wrap, so its own enclosure stands
        fields = ((exact.value, result.value), (exact.low, result.low), (exact.high, result.high))
        value, low, high = (np.where(known, *pair) for pair in fields)
        nan = result.nan & ~known
        result = Enclosure.between(value, low, low if np.array_equal(low, high) else high, nan.any() and nan)
    return result, lows if result.size.max(initial=0) >= MOST_EXACT else None


def around(values: Array) -> Enclosure:
    """Integers. Those from 2⁵³ up take in their neighbours, since float64 may not hold them."""
    x = Enclosure.exactly(values)
    if x.size.max(initial=0) < MOST_EXACT:
        return x
    doubt = x.size * (x.size >= MOST_EXACT) * 2.0**-52
    return Enclosure.between(x.value, x.low - doubt, x.high + doubt)
