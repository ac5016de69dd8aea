"""The noise of steps that compare or count.

A few runs would seldom cross an edge that a kernel's own roundings may cross. So the runs are pushed to either side by
as much as rounding could move the operand, and a choice that can really go either way does so in some run.
"""

import math
from dataclasses import replace

from oracles.backends.host import Tensor
from oracles.formats import Format
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import Site, aligned, carried, of_function
from oracles.programs.noise.variance import TINY, in_lines, pooled_variance

_DEVIATIONS = 12
"""A push is from a half to the whole of this many standard deviations."""
_CROSSING, _HEAVY = 1 / 16, 1 / 4
"""The share of a quantiser's step by which a term of a long sum is pushed, unless it has that share of the squares."""
_MASKED = -2048.0
"""Below this, an exponential's argument is a mask, whose errors say nothing of its neighbours'."""
_TIE_BREAK, _GOLDEN = 2.0**-45, (5**0.5 - 1) / 2


def of_test(at: Site, *args: Noisy) -> Noisy:
    """For a step that only an edge which no rounding crosses can change."""
    return Noisy(_unless_nan(at, at.value(*(x.rows for x in args)), *args))


def of_comparison(at: Site, a: Noisy, b: Noisy) -> Noisy:
    """A value that is compared with itself, as with its line's maximum, stays equal to it."""
    (left, right), xp = aligned(a.rows, b.rows), at.backend.xp
    if at.formats[0].integer or (a.exact and b.exact):
        return of_test(at, a, b)
    gap = xp.where(left == right, 0.0, left - right)
    reach = _reach(at, gap) + 2 * at.backend.finite(a.drift * abs(left[:1]) + b.drift * abs(right[:1]))
    reach = xp.where(abs(gap).sum(axis=0, keepdims=True) == 0, 0.0, reach) if a.drift == b.drift else reach
    if "equality" in at.step.kinds:
        moved = xp.where((abs(gap[:1]) <= reach) & at.runs.chosen(gap.ndim, "other"), (gap[:1] == 0) * reach, gap)
    else:
        moved = at.backend.fma(at.runs.pushes(gap[:1], at.key()), reach, gap)
    return Noisy(_unless_nan(at, at.value(moved, at.backend.full((1,), 0.0)), a, b))


def of_comparison_or_tie(at: Site, a: Noisy, b: Noisy) -> Noisy:
    rows, (left, right) = of_comparison(at, a, b).rows, aligned(a.true, b.true)
    ties = left == right
    return Noisy(at.backend.xp.where(ties & at.runs.chosen(rows.ndim, "other"), 1.0, rows) if ties.any() else rows)


def of_staircase(at: Site, x: Noisy, most: float = 0.5) -> Noisy:
    """For a rounding to whole numbers. The runs keep their own noise, so half a step more reaches the next one."""
    return Noisy(_unless_nan(at, at.value(_pushed(at, x, most)), x))


def before_quantising(at: Site, x: Noisy, fmt: Format) -> Tensor:
    """The stack that a quantising cast rounds.

    Where long sums mix its results, some of them that cross an edge stand for any one that might, and all together
    would hide an error of several percent. So only an element that outweighs the rest of its line is pushed in full.
    """
    most = at.backend.spacing(x.true, fmt) / 2
    if at.role.averaged and not x.exact:
        squares = in_lines(x.true * x.true)
        heavy = (squares > _HEAVY * squares.sum(axis=-1, keepdims=True)).reshape(x.true.shape)
        most = at.backend.xp.where(heavy & (abs(x.true) + most / 2 < fmt.largest), most, most * _CROSSING)
    return _pushed(at, x, most)


def of_choice(at: Site, x: Noisy) -> Noisy:
    """For a step that picks places in a line. Unless the first is due, each run breaks exact ties its own way."""
    backend, rows = at.backend, x.rows if at.formats[0].integer else _pushed(at, x, math.inf)
    if at.step.options != ("first",):
        places, runs = (backend.cast(backend.arange(size), "float64") for size in (rows.shape[-1], at.runs.count + 1))
        runs = runs.reshape(-1, *[1] * (rows.ndim - 1))
        order = backend.xp.where(runs <= 2, places * (2 * runs - 3) / len(places), (places + 1) * runs * _GOLDEN % 1)
        rows = rows + order * (runs > 0) * (backend.finite(abs(rows)) * _TIE_BREAK + 2.0**-900)
    return Noisy(_unless_nan_in_line(at, at.value(rows), x))


def of_sorting(at: Site, x: Noisy) -> Noisy:
    return replace(x, rows=_unless_nan_in_line(at, at.value(x.rows), x))


def of_selection(at: Site, flags: Noisy, a: Noisy, b: Noisy) -> Noisy:
    """A kernel that selects by multiplying turns a NaN or Inf that is not chosen into NaN."""
    result = carried(at, flags, a, b)
    unknown = [*[flags.rows] * (len(flags.rows) > 1), *[a.rows, b.rows] * bool(at.step.options)]
    for rows in unknown:
        if not math.isfinite(at.backend.extent(rows)):
            result.rows = at.runs.voided(result.rows, ~at.backend.xp.isfinite(aligned(rows, result.rows)[0]))
    return result


def _pushed(at: Site, x: Noisy, most: Tensor) -> Tensor:
    """The stack with its runs moved to either side, by as much as rounding could, and by at most twice `most`."""
    if x.exact:
        return x.rows
    reach = (_reach(at, x.rows) + 2 * x.drift * at.backend.finite(abs(x.true))).clip(max=2 * most)
    return at.backend.fma(at.runs.pushes(x.true, at.key()), reach, x.rows)


def of_exponential(errors: int, at: Site, x: Noisy) -> Noisy:
    """Where rounding moves its argument by more than 1, its errors have a tail that no few runs would show.

    A softmax's own total bounds that tail. But the outer limit says nothing where another logit may then win or tie.
    """
    if at.runs.careful and len(x.rows) > 1 and (at.outer or not at.role.summed):
        reach = _reach(at, x.rows.clip(min=_MASKED))
        reach = at.backend.xp.where(reach > _DEVIATIONS, reach / 2, 0.0)
        if at.role.summed:
            x = replace(x, rows=at.runs.voided(x.rows, (x.true < 0) & (x.true + reach > 0)))
        else:
            x = replace(x, rows=at.backend.fma(at.runs.pushes(x.true, at.key()), reach, x.rows))
    return of_function(errors, at, x)


def _reach(at: Site, rows: Tensor) -> Tensor:
    """How far rounding could move each element, by its runs. A zero that is zero in every run stays there."""
    if len(rows) == 1:
        return 0.0
    backend, lines = at.backend, in_lines(rows)
    true, gaps = backend.finite(lines[0]), backend.finite(at.runs.deviations(lines))
    own, squares = (gaps * gaps).mean(axis=0), true * true
    variance = backend.xp.where(own + squares > 0, backend.finite(pooled_variance(backend, squares + TINY, own)), 0.0)
    return (backend.xp.sqrt(variance) * _DEVIATIONS).reshape(1, *rows.shape[1:])


def _unless_nan(at: Site, result: Tensor, *operands: Noisy) -> Tensor:
    """A decision about a NaN may go any way."""
    for x, fmt in zip(operands, at.formats, strict=True):
        if not (fmt.integer and x.exact) and math.isnan(at.backend.extent(x.rows)):
            result = at.runs.voided(result, at.backend.xp.isnan(aligned(x.rows, result)[0]))
    return result


def _unless_nan_in_line(at: Site, result: Tensor, x: Noisy) -> Tensor:
    if not math.isnan(at.backend.extent(x.rows)):
        return result
    return at.runs.voided(result, at.backend.xp.isnan(x.rows).any(axis=-1, keepdims=result.ndim == x.rows.ndim))
