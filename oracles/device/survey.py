"""Comparing a box of results with its estimates, and taking its statistics."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from oracles.arrays import Floats, Ints
from oracles.contract import Contract
from oracles.device.estimate import Estimate
from oracles.device.library import Library, Tensor
from oracles.formats import Format
from oracles.judging.comparison import CONSTRAINING, JUST_FAILING
from oracles.judging.expectation import mean_of_neighbours
from oracles.judging.metrics import CONDITION_EDGES, ULP_EDGES, Tally, bins_of

MOST_LISTED = 1 << 12
_HOST_OVER_DEVICE = 2
"""About how much more the host allows, which decides what counts as constrained."""
_SAMPLING, _LEAST_SAMPLED = 17, 64
"""That share is taken from every so many lines, and from at least so many."""


@dataclass(frozen=True)
class Worst:
    """The element with the greatest error over allowance. That ratio is above 1 just where it is doubtful."""

    ratio: float
    place: tuple[int, ...]
    got: float
    true: float
    allowance: float


@dataclass(frozen=True)
class Survey:
    tally: Tally
    squares: Floats
    """The sums of the squared errors and of the squared true values, along a first axis, for each matrix."""
    worst: Worst
    count: int
    """Of the elements that were not accepted."""
    doubtful: Ints | None
    """Their places, one to a row. None if they are too many to list."""
    extent: Ints
    """Their least and their greatest place along each axis."""


def survey(
    lib: Library, formulas: Sequence[Estimate], got: Tensor, out: Format, contract: Contract, matrix_rank: int
) -> Survey:
    xp, shape, true = lib.xp, tuple(got.shape), formulas[0].value
    got, true = got.reshape(shape or (1,)), true.reshape(shape or (1,))
    accepted = within_allowance(lib, formulas, got, out, contract)
    difference, allowance = got - true, xp.broadcast_to(_allowance(lib, formulas[0]), got.shape)
    measured = None
    if not math.isfinite(difference.sum()):
        measured, accepted = xp.isfinite(difference), accepted | same_special(lib, true, got, out)
        difference, true = lib.finite(difference), xp.where(measured, true, 0.0)
    spacing = lib.spacing(true, out)
    ulps = difference / xp.copysign(spacing, true)
    errors = abs(ulps)
    ratio = errors / (allowance / spacing + (1.0 if contract.rounding == "any" else 0.5))
    ratio = ratio if measured is None else xp.where(measured | accepted, ratio, math.inf)
    doubtful, extent = None, np.zeros((2, len(shape)), np.int64)
    if count := 0 if accepted.all() else int((~accepted).sum()):
        ratio, places = xp.where(accepted, 0.0, ratio.clip(min=JUST_FAILING)), xp.argwhere(~accepted)[:, : len(shape)]
        doubtful = lib.fetch(places) if count <= MOST_LISTED else None
        extent = lib.fetch(xp.stack([xp.amin(places, axis=0), xp.amax(places, axis=0)]))
    place = tuple(map(int, np.unravel_index(int(ratio.reshape(-1).argmax()), got.shape)))
    fields = ratio, got, formulas[0].value.reshape(got.shape), allowance
    most, *figures = lib.fetch(xp.stack([x[place] for x in fields])).tolist()
    worst = Worst(most if count else min(most, 1.0), place[: len(shape)], *figures)

    rows = [x.reshape(*shape[: len(shape) - matrix_rank], -1) for x in (difference, true)]
    squares = np.square(lib.fetch(xp.stack([xp.linalg.norm(x, axis=-1) for x in rows])))
    terms = formulas[0].size
    tally = _tally(lib, ulps, errors, None if terms is None else terms / abs(true).clip(min=out.least_normal), measured)
    rows = [x.reshape(-1, x.shape[-1]) for x in (true, allowance)]
    some, allowed = (x[:: max(min(len(x) // _LEAST_SAMPLED, _SAMPLING), 1)] for x in rows)
    around = mean_of_neighbours(abs(some))
    slack = allowed * (_HOST_OVER_DEVICE / xp.where(around > 0, around, out.least_normal / CONSTRAINING))
    share, tally.least_slack = lib.fetch(xp.stack([lib.cast(slack < CONSTRAINING, "float64").mean(), slack.min()]))
    tally.elements, tally.constrained = math.prod(shape), round(share * math.prod(shape))
    return Survey(tally, squares, worst, count, doubtful, extent)


def within_allowance(
    lib: Library, formulas: Sequence[Estimate], got: Tensor, out: Format, contract: Contract
) -> Tensor:
    """Where a finite result is accepted by some formula."""
    return reduce(operator.or_, (_accepted(lib, x, got, out, contract) for x in formulas))


def same_special(lib: Library, true: Tensor, got: Tensor, out: Format) -> Tensor:
    """Where a result is its true value, be that NaN or Inf, or is the Inf that its true value overflows to."""
    overflows = (abs(lib.on_grid(true, out)) > out.largest) & (got == true * math.inf)
    return (got == true) | overflows | (lib.xp.isnan(got) & lib.xp.isnan(true))


def _allowance(lib: Library, x: Estimate) -> Tensor:
    return lib.upload(np.zeros(())) if x.radius is None else lib.finite(x.radius)


def _accepted(lib: Library, x: Estimate, got: Tensor, out: Format, contract: Contract) -> Tensor:
    """Whether the legal value that is nearest to each result rounds to it."""
    allowance = _allowance(lib, x)
    nearest = lib.xp.minimum(lib.xp.maximum(got, x.centre - allowance), x.centre + allowance)
    if out.integer:
        return nearest == got
    if contract.rounding == "any":
        accepted = (lib.on_grid(nearest, out, "floor") == got) | (lib.on_grid(nearest, out, "ceil") == got)
    else:
        accepted = lib.on_grid(nearest, out) == got
    return accepted | ((got == 0) & (abs(nearest) < out.accumulator.least_normal)) if contract.flushes else accepted


def _tally(lib: Library, ulps: Tensor, errors: Tensor, condition: Tensor | None, measured: Tensor | None) -> Tally:
    """What is not `measured` has an error of zero, and is not counted."""
    xp, tally = lib.xp, Tally()
    keys, classes = bins_of(errors.view(xp.int64)), [None]
    if condition is not None:
        above = [condition > edge for edge in CONDITION_EDGES[:-1]]
        keys = keys + sum(lib.cast(each, "int8") for each in above) * lib.upload(np.array([len(ULP_EDGES)]))
        classes = [~above[0], *(x & ~y for x, y in pairwise(above)), above[-1]]
    if measured is not None:
        keys = xp.where(measured, keys, tally.counts.size)
    counts = lib.fetch(xp.bincount(keys.reshape(-1), minlength=tally.counts.size + 1))
    tally.counts += counts[:-1].reshape(tally.counts.shape)
    for number, members in enumerate(classes):
        if tally.counts[number].any():
            own = ulps if members is None else ulps * members
            sizes = errors if members is None else abs(own)
            figures = lib.fetch(xp.stack([sizes.max(), sizes.sum(), own.sum()]))
            tally.worst[number], tally.total[number], tally.signed[number] = figures
    return tally
