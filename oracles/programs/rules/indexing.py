"""Gathering and scattering, by indices that are values of the program. They index a tensor's leading axes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, Ints
from oracles.programs.enclosure import Enclosure, rearranged
from oracles.programs.exact import ExactValues
from oracles.programs.primitive import primitive
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding
from oracles.programs.rules.sums import summed


def _rows(indices: Sequence[Array], shape: tuple[int, ...]) -> tuple[Ints, Array]:
    """The nearest place that each set of indices has among the leading axes, as one number, and which are outside."""
    rows, outside = np.zeros((), np.intp), np.zeros((), bool)
    for index, size in zip(indices, shape, strict=False):
        inside = np.fmin(np.fmax(index, 0), size - 1)
        rows, outside = rows * size + inside.astype(np.intp), outside | (inside != index)
    return rows, outside


def _exact_row(values: ExactValues, indices: Sequence[int], shape: tuple[int, ...], place: int) -> int | None:
    row, common = 0, np.broadcast_shapes(*map(values.shape, indices))
    for number, size in zip(indices, shape, strict=False):
        if not 0 <= (index := values.facing(number, common, place)) < size:
            return None
        row = row * size + int(index)
    return row


def _exact_gather(values: ExactValues, step: Step, place: int) -> Exact:
    source, *indices = step.args
    shape = values.shape(source)
    entry, at = divmod(place, width := math.prod(shape[len(indices) :]))
    row = _exact_row(values, indices, shape, entry)
    return mp.nan if row is None else values.at(source, row * width + at)


@primitive(_exact_gather, "passes")
def gather(rounding: Rounding, step: Step, source: Enclosure, *indices: Enclosure) -> Enclosure:
    """Enclose source[indices]. Anything is legal where an index is unsure or out of range."""
    shape, count = source.low.shape, len(indices)
    if not math.prod(shape[:count]):
        return Enclosure.exactly(np.zeros(step.shape, source.low.dtype)).voided(True)
    (rows, outside), (last, beyond) = (_rows([getattr(x, end) for x in indices], shape) for end in ("low", "high"))
    by_rows = (math.prod(shape[:count]), *shape[count:])
    result = rearranged(lambda array: array.reshape(by_rows)[rows], [source])
    result.terms = 1
    if not all(x.exact for x in indices):
        result.value = source.value.reshape(by_rows)[_rows([x.value for x in indices], shape)[0]]
    unknown = outside | beyond | (rows != last)
    return result.voided(unknown.reshape(unknown.shape + (1,) * (len(shape) - count)))


def _exact_scatter(values: ExactValues, step: Step, place: int) -> Exact:
    base, updates, *indices = step.args

    def entries_by_row() -> dict[int | None, list[int]]:
        found = defaultdict(list)
        for entry in range(math.prod(np.broadcast_shapes(*map(values.shape, indices)))):
            values.spend(1)
            found[_exact_row(values, indices, step.shape, entry)].append(entry)
        return found

    row, at = divmod(place, width := math.prod(step.shape[len(indices) :]))
    entries = values.once(step, entries_by_row)[row]
    terms = [values.at(base, place), *(values.at(updates, entry * width + at) for entry in entries)]
    return {"scatter": terms[-1], "scatter_add": mp.fsum(terms), "scatter_max": max(terms)}[step.primitive]


def _scatter(
    combine: Any, rounding: Rounding, step: Step, base: Enclosure, updates: Enclosure, *indices: Enclosure
) -> Enclosure:
    """The base, with the updates combined into it. With the option "drop", those that are out of range are left out."""
    if not base.low.size:
        return base
    (rows, outside), (last, beyond) = (_rows([getattr(x, end) for x in indices], step.shape) for end in ("low", "high"))
    count, width = math.prod(step.shape[: len(indices)]), math.prod(step.shape[len(indices) :])
    unsure = np.logical_or.reduce([np.broadcast_to(x.low != x.high, rows.shape) for x in indices]).ravel()
    kept = ~outside.ravel() & ~unsure
    terms = rearranged(
        lambda x, y: np.concatenate([x.ravel(), y.reshape(rows.size, width)[kept].ravel()]), [base, updates]
    )
    places = (np.concatenate([np.arange(count), rows.ravel()[kept]])[:, None] * width + np.arange(width)).ravel()

    def together(operation: Any, start: float, array: Array) -> Array:
        result = np.full(count * width, start, array.dtype)
        operation.at(result, places, array)
        return result.reshape(step.shape)

    result = combine(rounding, terms, together, np.arange(len(places)) < count * width, places)
    # An unsure index could spoil any row from its first to its last.
    starts, ends = (np.bincount(each.ravel()[unsure], minlength=count + 1) for each in (rows, last + 1))
    spoiled = (np.cumsum(starts - ends)[:count] > 0) | (step.options != ("drop",) and (outside | beyond).any())
    return result.voided(np.repeat(spoiled, width).reshape(step.shape))


def _added(rounding: Rounding, terms: Enclosure, together: Any, in_base: Array, places: Ints) -> Enclosure:
    return summed(rounding, terms, partial(together, np.add, 0))


def _replaced(rounding: Rounding, terms: Enclosure, together: Any, in_base: Array, places: Ints) -> Enclosure:
    """Combine by overwriting. Of several updates to one place, any may win."""
    last = together(np.maximum, 0, np.arange(len(places)))
    result = rearranged(lambda array: array[last], [terms])
    if np.bincount(places).max(initial=0) <= 2:
        return result
    rival = ~in_base | (last.ravel()[places] == np.arange(len(places)))
    low, high = (
        together(way, np.nan, np.where(rival, end, np.nan))
        for way, end in ((np.fmin, terms.low), (np.fmax, terms.high))
    )
    return Enclosure.between(
        result.value, low, high, not terms.finite and together(np.logical_or, False, rival & terms.nan)
    )


def _greatest(rounding: Rounding, terms: Enclosure, together: Any, in_base: Array, places: Ints) -> Enclosure:
    value, low, high = (together(np.maximum, -np.inf, field) for field in (terms.value, terms.low, terms.high))
    result = Enclosure.between(value, low, low if terms.exact else high)
    return result if terms.finite else result.voided(together(np.logical_or, False, terms.nan))


primitive(_exact_scatter, "passes", name="scatter")(partial(_scatter, _replaced))
primitive(_exact_scatter, "passes", name="scatter_add", rounds=True)(partial(_scatter, _added))
primitive(_exact_scatter, "passes", name="scatter_max")(partial(_scatter, _greatest))
