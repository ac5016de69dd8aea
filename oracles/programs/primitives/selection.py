"""Steps that round nothing: comparisons, choices, maxima, sorting, and rounding to integers."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, every
from oracles.backends.host import Backend, Tensor
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure, rearranged
from oracles.programs.exact import ExactValues, along_line, of_line
from oracles.programs.noise import decisions
from oracles.programs.noise.steps import carried
from oracles.programs.primitive import primitive
from oracles.programs.primitives.families import flat, pointwise, split
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding


def whole_numbers(value: Any, low: Any, high: Any, like: Enclosure) -> Enclosure:
    """Flags or indices. Where the ends differ, any whole number between them is legal."""
    value, low, high = (np.asarray(each, like.size.dtype) for each in (value, low, high))
    return Enclosure.exactly(low) if every(low == high) else Enclosure.between(value, low, high)


def _comparison(
    name: str,
    relation: Any,
    surely: Callable[..., Any],
    perhaps: Callable[..., Any],
    *kinds: Any,
    noise: Any = decisions.of_comparison,
) -> None:
    """Register a comparison. One with NaN may go either way, since a kernel may test the opposite."""

    @pointwise(
        name,
        lambda a, b: mp.mpf(int(relation(a, b))),
        lambda backend, a, b: backend.cast(relation(a, b), "float64"),
        *kinds,
        noise=noise,
        derivative=flat,
        effect="decides",
    )
    def rule(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
        nan = a.nan | b.nan
        return whole_numbers(relation(a.value, b.value), surely(a, b) & np.logical_not(nan), perhaps(a, b) | nan, a)


_comparison("less", operator.lt, lambda a, b: a.high < b.low, lambda a, b: a.low < b.high)
_comparison("less_or_equal", operator.le, lambda a, b: a.high <= b.low, lambda a, b: a.low <= b.high)
_comparison(
    "less_or_tie",
    operator.lt,
    lambda a, b: a.high < b.low,
    lambda a, b: a.low <= b.high,
    noise=decisions.of_comparison_or_tie,
)
_comparison(
    "equal",
    operator.eq,
    lambda a, b: (a.low == b.high) & (a.high == b.low),
    lambda a, b: (a.low <= b.high) & (b.low <= a.high),
    "equality",
)


@pointwise(
    "isnan",
    lambda x: mp.mpf(int(mp.isnan(x))),
    lambda backend, x: backend.cast(x != x, "float64"),
    noise=decisions.of_test,
    derivative=flat,
    effect="decides",
)
def isnan(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    return whole_numbers(np.isnan(x.value), x.only_nan, x.only_nan | x.nan, x)


def _exact_choice(values: ExactValues, step: Step, place: int) -> Exact:
    return values.facing(step.args[1 if values.facing(step.args[0], step.shape, place) else 2], step.shape, place)


@primitive(
    "select",
    "selection",
    "pointwise",
    "carries",
    exact=_exact_choice,
    value=lambda backend, step, flags, a, b: backend.xp.where(flags != 0, a, b),
    noise=decisions.of_selection,
    needs=needs.facing,
    derivative=lambda ops, grad, y, flags, a, b: [None, *split(flags, grad)],
    effect="passes",
)
def select(rounding: Rounding, step: Step, flags: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose where(flags, a, b). With the option "by multiplying", a NaN or Inf that is not chosen may give NaN."""
    result = _selected(rounding, flags, a, b)
    if not step.options or (a.finite and b.finite):
        return result
    nan = result.nan | ((flags.low == 0) & (a.nan | a.infinite)) | ((flags.high != 0) & (b.nan | b.infinite))
    return replace(result, nan=np.broadcast_to(nan, step.shape), finite=False)


def _selected(rounding: Rounding, flags: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    chosen = rearranged(partial(np.where, flags.value != 0), (a, b))
    if flags.exact:
        if not chosen.finite and every(np.isfinite(chosen.low) & np.isfinite(chosen.high) & ~chosen.nan):
            chosen.nan, chosen.finite = False, True
        return chosen
    either = flags.low != flags.high
    sure = rearranged(partial(np.where, flags.low != 0), (a, b))
    low, high = np.where(either, np.fmin(a.low, b.low), sure.low), np.where(either, np.fmax(a.high, b.high), sure.high)
    size = np.where(either, np.maximum(np.maximum(a.size, b.size), rounding.underflow * (low < high)), sure.size)
    nan = not sure.finite and np.where(either, a.nan | b.nan, sure.nan)
    gain = None if sure.gain is None else np.where(either, np.maximum(a.gains, b.gains), sure.gain)
    return Enclosure(chosen.value, low, high, size, nan, sure.finite, sure.terms, gain)


def _greatest(line: list[Exact]) -> Exact:
    return mp.nan if any(map(mp.isnan, line)) else max(line)


@pointwise(
    "maximum",
    lambda *pair: _greatest(list(pair)),
    lambda backend, a, b: backend.xp.maximum(a, b),
    "maximum",
    "blind to NaN",
    noise=carried,
    derivative=lambda ops, grad, y, a, b: split(ops.tie(ops.above(a, b), a, b), grad),
    effect="passes",
)
def maximum(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose max(a, b). It may keep a NaN or drop it, since IEEE 754 has a maximum of each kind."""
    value, low = np.maximum(a.value, b.value), np.fmax(a.low, b.low)
    if a.finite and b.finite:
        return Enclosure.between(value, low, low if a.exact and b.exact else np.maximum(a.high, b.high))
    low = np.fmin(np.where(a.nan, b.low, low), np.where(b.nan, a.low, low))
    result = Enclosure.between(value, np.fmin(low, np.fmax(a.low, b.low)), np.fmax(a.high, b.high), a.nan | b.nan)
    return keeping_nan(rounding, result, a.only_nan | b.only_nan)


def keeping_nan(rounding: Rounding, x: Enclosure, met: Array) -> Enclosure:
    """A maximum that must be NaN where it has met one, if the contract says so."""
    if rounding.contract.max_of_nan == "either" or not np.any(met):
        return x
    return Enclosure.between(x.value, np.where(met, np.nan, x.low), np.where(met, np.nan, x.high), x.nan)


def _running_maximum(along: str, rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose a line's maximum. Beside a NaN it may be any element, since a comparison loses what came before."""

    def over(operation: Any, values: Any) -> Array:
        return getattr(operation, along)(values, axis=-1)

    value, low = over(np.maximum, x.value), over(np.maximum, x.low)
    if x.finite:
        return Enclosure.between(value, low, low if x.exact else over(np.maximum, x.high))
    nan, high = over(np.logical_or, np.broadcast_to(x.nan, x.low.shape)), over(np.fmax, x.high)
    result = Enclosure.between(value, np.where(nan, over(np.fmin, x.low), low), high, nan)
    result = result.voided(over(np.logical_and, np.broadcast_to(x.nan, x.low.shape)))
    return keeping_nan(rounding, result, over(np.logical_or, x.only_nan))


def _max_gradient(ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    chosen = x.builder.arange(x.shape[-1]).equals(ops.argmax(x, -1, keep=True, first=False))
    return split(ops.tie(chosen, x), grad.reshape([*y.shape, 1]))[:1]


def _maxima_so_far(backend: Backend, step: Step, x: Tensor) -> Tensor:
    """Each pass doubles the stretch that an element has seen."""
    for shift in (1 << power for power in range(max(x.shape[-1] - 1, 0).bit_length())):
        x = backend.xp.concatenate([x[..., :shift], backend.xp.maximum(x[..., shift:], x[..., :-shift])], axis=-1)
    return x


def _maxima_gradient(ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    """It goes to the last element so far that rose above all before it."""
    rises = ops.above(x, ops.pad(y, [(1, -1)], -math.inf))
    sources = ops.scan("cumulative_max", ops.where(rises, x.builder.arange(x.shape[-1]), 0), -1)
    return [ops.scatter(ops.zeros_like(x), ops.along(sources, x.shape, -1), grad, "scatter_add")]


primitive(
    "max",
    "reduction",
    "maximum",
    "blind to NaN",
    exact=of_line(_greatest),
    value=lambda backend, step, x: backend.xp.amax(x, axis=-1),
    noise=carried,
    needs=needs.line,
    derivative=_max_gradient,
    effect="passes",
)(partial(_running_maximum, "reduce"))
primitive(
    "cumulative_max",
    "reduction",
    exact=along_line(lambda line: list(accumulate(line, lambda *pair: _greatest(list(pair))))),
    value=_maxima_so_far,
    noise=carried,
    needs=needs.whole_lines,
    derivative=_maxima_gradient,
    effect="passes",
)(partial(_running_maximum, "accumulate"))


def _order(line: list[Exact], *options: Any) -> list[Exact]:
    places = sorted(range(len(line)), key=lambda at: (True, 0) if mp.isnan(line[at]) else (False, line[at]))
    return list(map(mp.mpf, places))


@primitive(
    "argmax",
    "reduction",
    "picks",
    exact=of_line(lambda line, ties: mp.mpf(max(range(len(line)), key=line.__getitem__))),
    value=lambda backend, step, x: backend.cast(x.argmax(axis=-1), "float64"),
    noise=decisions.of_choice,
    needs=needs.line,
    derivative=flat,
    effect="decides",
)
def argmax(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Any place that can hold the maximum. With the option "first", not one that can only equal an earlier place."""
    possible, length = x.high >= x.low.max(axis=-1, keepdims=True), x.low.shape[-1]
    if step.options == ("first",):
        possible[..., 1:] &= x.high[..., 1:] > np.maximum.accumulate(x.low, axis=-1)[..., :-1]
    possible |= _has_nan(x)
    first, last = possible.argmax(axis=-1), length - 1 - possible[..., ::-1].argmax(axis=-1)
    return whole_numbers(x.value.argmax(axis=-1), first, last, x)


def _sort_gradient(ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    return [ops.scatter(ops.zeros_like(x), ops.along(ops.argsort(x, -1), x.shape, -1), grad, "scatter")]


@primitive(
    "sort",
    "reduction",
    exact=along_line(lambda line: [line[int(at)] for at in _order(line)]),
    value=lambda backend, step, x: backend.sort(x),
    noise=decisions.of_sorting,
    needs=needs.whole_lines,
    derivative=_sort_gradient,
    effect="passes",
)
def sort(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose a sorted line by sorting each end, since the k-th least value rises with each element."""
    low = np.sort(x.low, axis=-1)
    result = Enclosure.between(np.sort(x.value, axis=-1), low, low if x.exact else np.sort(x.high, axis=-1))
    return result.voided(_has_nan(x))


@primitive(
    "argsort",
    "reduction",
    "picks",
    "order",
    exact=along_line(_order),
    value=lambda backend, step, x: backend.cast(backend.argsort(x), "float64"),
    noise=decisions.of_choice,
    needs=needs.whole_lines,
    derivative=flat,
    effect="decides",
)
def argsort(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose the order. A place is sure if its element overlaps no other. With "first", ties keep their order."""
    order = np.argsort(x.low, axis=-1, kind="stable")
    low, high = (np.take_along_axis(end, order, axis=-1) for end in (x.low, x.high))
    reach = np.maximum.accumulate(high, axis=-1)[..., :-1]
    apart = reach < low[..., 1:]
    if step.options == ("first",):
        apart |= (reach == low[..., 1:]) & (low == high).all(axis=-1, keepdims=True)
    edge = np.ones((*order.shape[:-1], 1), bool)
    sure = np.concatenate([edge, apart], axis=-1) & np.concatenate([apart, edge], axis=-1) & ~_has_nan(x)
    value = np.argsort(x.value, axis=-1, kind="stable")
    return whole_numbers(value, np.where(sure, order, 0), np.where(sure, order, order.shape[-1] - 1), x)


def _has_nan(x: Enclosure) -> Any:
    return np.broadcast_to(x.nan, x.low.shape).any(axis=-1, keepdims=True)


def _absolute_gradient(ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    return [ops.above(x, 0).apply("select", grad, -grad, fmt=grad.fmt, options=("by multiplying",))]


@pointwise(
    "absolute",
    abs,
    lambda backend, x: abs(x),
    "blind to NaN",
    noise=carried,
    derivative=_absolute_gradient,
    effect="passes",
)
def absolute(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    high = np.maximum(-x.low, x.high)
    low = high if x.exact else np.maximum(np.maximum(x.low, -x.high), 0)
    return Enclosure(np.abs(x.value), low, high, x.extent, x.nan, x.finite, gain=x.gain)


def _staircase(name: str, fast: Callable[[Any, Tensor], Tensor], exact: Callable[[Exact], Exact]) -> None:
    """Register a rounding to whole numbers. Both neighbours are legal only where its argument may be on each side."""

    @pointwise(
        name,
        lambda x: exact(x) if mp.isfinite(x) else x,
        lambda backend, x: fast(backend.xp, x),
        "staircase",
        noise=decisions.of_staircase,
        derivative=flat,
        effect="decides",
    )
    def rule(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
        low, high = fast(np, x.low), fast(np, x.high)
        return Enclosure.between(fast(np, x.value), low, low if every(low == high) else high, x.nan)


_staircase("floor", lambda xp, x: xp.floor(x), mp.floor)
_staircase("truncate", lambda xp, x: xp.trunc(x), lambda x: mp.sign(x) * mp.floor(abs(x)))
_staircase("round_half_even", lambda xp, x: xp.round(x), mp.nint)
_staircase(
    "round_half_away",
    lambda xp, x: xp.where(abs(x - xp.trunc(x)) == 0.5, xp.trunc(x) + xp.sign(x), xp.round(x)),
    lambda x: mp.sign(x) * mp.floor(abs(x) + 0.5),
)
