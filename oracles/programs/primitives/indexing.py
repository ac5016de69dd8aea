"""Gathering and scattering, by indices that are values of the program. They index a tensor's leading axes."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, Ints
from oracles.backends.host import HOST, Backend, Tensor
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure, rearranged
from oracles.programs.exact import ExactValues
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import Site, aligned, carried
from oracles.programs.noise.sums import of_scattered
from oracles.programs.primitive import primitive
from oracles.programs.primitives.sums import summed
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding


def _rows(
    indices: Sequence[Tensor], shape: Sequence[int], starts: Sequence[int] = (), backend: Backend = HOST
) -> tuple[Tensor, Tensor]:
    """The nearest place that each set of indices has among the leading axes, as one number, and which are outside.

    A step that is only a part of a larger one `starts` at some row of that.
    """
    rows, outside = 0, False
    for index, size, start in zip(indices, shape, starts or [0] * len(indices), strict=False):
        inside = backend.xp.where(index > start, index.clip(max=start + size - 1), start)
        rows, outside = rows * size + backend.cast(inside - start, "int64"), (inside != index) | outside
    return rows, outside


def _exact_row(
    values: ExactValues, indices: Sequence[int], shape: tuple[int, ...], place: int, starts: Sequence[int] = ()
) -> int | None:
    row, common = 0, np.broadcast_shapes(*map(values.shape, indices))
    for number, size, start in zip(indices, shape, starts or [0] * len(indices), strict=False):
        if not 0 <= (index := values.facing(number, common, place) - start) < size:
            return None
        row = row * size + int(index)
    return row


def _exact_gather(values: ExactValues, step: Step, place: int) -> Exact:
    source, *indices = step.args
    shape = values.shape(source)
    entry, at = divmod(place, width := math.prod(shape[len(indices) :]))
    row = _exact_row(values, indices, shape, entry)
    return mp.nan if row is None else values.at(source, row * width + at)


def _gathered(backend: Backend, step: Step, source: Tensor, *indices: Tensor) -> Tensor:
    """NaN where an index is out of range. A part of the source gives zero for the rows that other parts have."""
    xp, shape, (first, *rest) = backend.xp, source.shape[1:], aligned(*indices)
    start, length = step.options or (0, shape[0])
    rows, outside = _rows([first - start, *rest], shape, backend=backend)
    table = source.reshape(len(source), -1, *shape[len(indices) :])
    found = table[backend.arange(len(table)).reshape(-1, *[1] * (rows.ndim - 1)), rows]
    trailing = (..., *[None] * (found.ndim - rows.ndim))
    elsewhere = (first >= 0) & (first < length) & ((first < start) | (first >= start + shape[0]))
    return xp.where(elsewhere[trailing], 0.0, xp.where(outside[trailing], math.nan, found))


@primitive(
    "gather",
    "lookup",
    exact=_exact_gather,
    value=_gathered,
    noise=carried,
    needs=needs.any_row,
    derivative=lambda ops, grad, y, x, *indices: [ops.scatter(ops.zeros_like(x), indices, grad, "scatter_add")],
    effect="passes",
)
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


def _exact_scatter(combine: Callable[[list[Exact]], Exact], values: ExactValues, step: Step, place: int) -> Exact:
    base, updates, *indices = step.args

    def entries_by_row() -> dict[int | None, list[int]]:
        found = defaultdict(list)
        for entry in range(math.prod(np.broadcast_shapes(*map(values.shape, indices)))):
            values.spend(1)
            found[_exact_row(values, indices, step.shape, entry, step.options[1:])].append(entry)
        return found

    row, at = divmod(place, width := math.prod(step.shape[len(indices) :]))
    entries = values.once(step, entries_by_row)[row]
    terms = [values.at(base, place), *(values.at(updates, entry * width + at) for entry in entries)]
    return combine(terms)


def _scatter(
    combine: Any, rounding: Rounding, step: Step, base: Enclosure, updates: Enclosure, *indices: Enclosure
) -> Enclosure:
    """The base, with the updates combined into it. With the option "drop", those that are out of range are left out."""
    if not base.low.size:
        return base
    (rows, outside), (last, beyond) = (
        _rows([getattr(x, end) for x in indices], step.shape, step.options[1:]) for end in ("low", "high")
    )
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
    spoiled = (np.cumsum(starts - ends)[:count] > 0) | (not step.options and (outside | beyond).any())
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


def _targets(backend: Backend, step: Step, indices: Sequence[Tensor]) -> Tensor:
    """For each run, the flat place that each element of the updates goes to. What is out of range goes past the end."""
    rows, outside = _rows(aligned(*indices), step.shape, step.options[1:], backend)
    width = math.prod(step.shape[len(indices) :])
    places = rows.reshape(len(rows), -1, 1) * width + backend.arange(width)
    return backend.xp.where(outside.reshape(len(rows), -1, 1), step.size, places).reshape(len(rows), -1)


def _scattered(how: Any, backend: Backend, step: Step, base: Tensor, updates: Tensor, *indices: Tensor) -> Tensor:
    """Combine by "add" or "maximum". With None, the last update to each place wins."""
    xp, places = backend.xp, _targets(backend, step, indices)
    runs = max(len(base), len(updates), len(places))
    places = (places + backend.arange(runs)[:, None] * (step.size + 1)).reshape(-1)
    base, updates = (xp.broadcast_to(x.reshape(len(x), -1), (runs, math.prod(x.shape[1:]))) for x in (base, updates))
    flat, updates = xp.concatenate([base, base[:, :1]], axis=1).reshape(-1), updates.reshape(-1)
    if how:
        flat = backend.combined_at(how, flat, places, updates)
    else:
        order = backend.cast(backend.arange(len(places)), "float64")
        last = backend.combined_at("maximum", backend.full(flat.shape, -1.0), places, order)
        flat = xp.where(last < 0, flat, updates[backend.cast(last.clip(min=0), "int64")])
    return flat.reshape(runs, -1)[:, :-1].reshape(runs, *step.shape)


def _noisy_scatter(at: Site, base: Noisy, updates: Noisy, *indices: Noisy) -> Noisy:
    """Nothing is known of the result if an index is unknown, or is out of range and not dropped."""
    places = _targets(at.backend, at.step, [x.true for x in indices])[0]
    result = (
        of_scattered(at, places, base, updates, *indices)
        if "sum" in at.step.kinds
        else carried(at, base, updates, *indices)
    )
    unknown = any(math.isnan(at.backend.extent(x.rows)) for x in indices if not x.exact)
    if unknown or (not at.step.options and (places == at.step.size).any()):
        result.rows = at.runs.voided(result.rows, True)
    return result


def _noisy_overwriting(at: Site, base: Noisy, updates: Noisy, *indices: Noisy) -> Noisy:
    """Of several updates to one place, any may win."""
    result, places = _noisy_scatter(at, base, updates, *indices), [x.true for x in indices]
    least = at.backend.full(base.true.shape, -math.inf)
    high, low = (_scattered("maximum", at.backend, at.step, least, x, *places) for x in (updates.true, -updates.true))
    if (rivals := high > -low).any():
        result.rows = at.runs.voided(result.rows, rivals)
    return result


def _at_updates(ops: Any, grad: Any, *rest: Any) -> Any:
    """The elements at a scatter's indices, with zero for an update that it drops."""
    indices = [each for each in rest if not isinstance(each, str)]
    found, inside = ops.gather(grad, indices), grad.builder.constant(1, ops.BOOL)
    if len(indices) == len(rest):
        return found
    for index, size in zip(indices, grad.shape, strict=False):
        inside = inside & (index >= 0) & (index.to(ops.INDEX) < size)
    return ops.where(inside.reshape([*inside.shape, *[1] * (grad.ndim - len(indices))]), found, 0)


def _overwriting_gradient(ops: Any, grad: Any, y: Any, base: Any, updates: Any, *rest: Any) -> list[Any]:
    """Updates that share a place may all get the gradient, as in PyTorch, or one, as in JAX."""
    indices = [each for each in rest if not isinstance(each, str)]
    drop = len(indices) < len(rest)
    kept = ops.scatter(grad, indices, ops.zeros_like(updates), "scatter", drop)
    none = ops.full(y.builder, [*y.shape[: len(indices)], *[1] * (y.ndim - len(indices))], 0, ops.INDEX)
    rivals = _at_updates(ops, ops.scatter(none, indices, none.like(1), "scatter_add", drop), *rest)
    return [kept, ops.where(ops.above(ops.minimum(rivals, 2), 2), 0, _at_updates(ops, grad, *rest))]


def _adding_gradient(ops: Any, grad: Any, y: Any, base: Any, updates: Any, *rest: Any) -> list[Any]:
    return [grad, _at_updates(ops, grad, *rest)]


def _register(name: str, rule: Any, exact: Any, how: str | None, *kinds: Any, **facts: Any) -> None:
    forms = {"exact": partial(_exact_scatter, exact), "value": partial(_scattered, how), "noise": _noisy_scatter}
    primitive(name, "scatter", *kinds, needs=needs.any_update, effect="passes", **forms | facts)(
        partial(_scatter, rule)
    )


_register(
    "scatter", _replaced, lambda terms: terms[-1], None, noise=_noisy_overwriting, derivative=_overwriting_gradient
)
for _name, _kinds in (("scatter_add", ()), ("scatter_add_in_place", ("stores each sum",))):
    _register(_name, _added, mp.fsum, "add", "sum", *_kinds, derivative=_adding_gradient, rounds=True)
_register("scatter_max", _greatest, max, "maximum", derivative=None)
