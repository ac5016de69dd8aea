"""The ways in which one step that decides may go. Way 0 is the true one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from oracles.arrays import Array
from oracles.choices.spans import span_of
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import apply
from oracles.programs.freedom import freedoms_of
from oracles.programs.program import Program, Step


class Ways(NamedTuple):
    by: Callable[[int], Array]
    """The step's values in each way."""
    others: int
    """How many other ways it takes for each element to have been wherever it may be."""
    is_fork: bool = False
    """Whether just one flag is in doubt, so that there are two ways in all."""


class Taken(NamedTuple):
    """What the options of a step that orders a line say of it."""

    stable: bool
    used: int
    """How many of the first places are used."""
    is_free: bool
    """Whether those may come in any order."""

    @staticmethod
    def of(step: Step) -> "Taken":
        ties, *rest = step.options
        return Taken(ties == "first", rest[0] if rest else max(step.shape[-1:], default=1), ties == "unsorted")


@np.errstate(all="ignore")
def ways_of(program: Program, number: int, inputs: Mapping[str, Array], contract: Contract) -> Ways:
    step = program.steps[number]
    operands = [span_of(program, arg, inputs, contract) for arg in step.args]
    if "order" in step.kinds:
        ways = _of_order(operands[0], Taken.of(step))
        # Equal integers are alike in all but their place, so one other order shows what depends on that.
        return ways._replace(others=min(ways.others, 1)) if STORAGE[program.steps[step.args[0]].fmt].integer else ways
    result = apply(freedoms_of(program, contract)[number], step, operands)
    true = np.nan_to_num(np.broadcast_to(result.value, step.shape))
    low, high = (np.where(np.isfinite(end), end, true + side) for end, side in ((result.low, -1), (result.high, 1)))
    ends = np.where(true == low, high, low), np.where(true == high, low, high)
    others = int(np.any(low != high)) + int(np.any(ends[0] != ends[1]))
    return Ways(lambda way: ends[way % 2] if way else true, others, np.sum(high - low) == 1)


def ends_of(x: Enclosure) -> tuple[Array, Array]:
    """For ordering. Beside a NaN, anything may come anywhere."""
    unknown = np.broadcast_to(x.nan, x.low.shape).any(axis=-1, keepdims=True)
    return np.where(unknown, -np.inf, x.low), np.where(unknown, np.inf, x.high)


def _of_order(x: Enclosure, taken: Taken) -> Ways:
    """Elements that may pass each other form a group. Each way rotates every group by one more place."""
    order, places = np.argsort(x.value, axis=-1, kind="stable"), np.arange(x.low.shape[-1])
    low, high = (np.take_along_axis(end, order, -1) for end in ends_of(x))
    reach = np.maximum.accumulate(high, -1)[..., :-1]
    floor = np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1][..., 1:]
    apart = (reach < floor) | (taken.stable & (low == high).all(axis=-1, keepdims=True))
    edge = np.ones((*order.shape[:-1], min(len(places), 1)), bool)
    first = np.maximum.accumulate(np.where(np.concatenate([edge, apart], -1), places, 0), -1)
    last = np.minimum.accumulate(np.where(np.concatenate([apart, edge], -1), places, len(places))[..., ::-1], -1)
    sizes = np.where(first < taken.used, last[..., ::-1] - first + 1, 1)

    def by(way: int) -> Array:
        if not way:
            return order
        sources = first + (places - first + 1 + (way - 1) % np.maximum(sizes - 1, 1)) % sizes
        found = np.take_along_axis(order, np.where(sizes > 1, sources, places), -1)
        if taken.is_free:
            found[..., : taken.used] = np.roll(found[..., : taken.used], 1, -1)
        return found

    return Ways(by, max(int(sizes.max(initial=1)) - 1, taken.is_free and taken.used > 1))
