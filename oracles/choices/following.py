"""Judging indices by the values that they point at.

Where a kernel's indices are a legal choice, the program takes them for its own, and so does all that it computes from
them. In any other line it takes the true ones, which the kernel's then fail to match.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from oracles.arrays import Array
from oracles.backends.choice import backend_among
from oracles.backends.host import HOST
from oracles.choices.spans import span_of
from oracles.choices.ways import Taken, ends_of, ways_of
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.formats.rounding import decode
from oracles.measured.verdict import Result, carefully, quickly, truths_of
from oracles.programs.noise.steps import value_of
from oracles.programs.program import Program, Step, cached_by_form

_MOST_FOLLOWED, _LONG_LINE, _MOST_WAYS = 1 << 24, 64, 8
_UNCLAIMED = -0.5


@np.errstate(all="ignore")
def following(program: Program, inputs: Mapping[str, Array], got: Mapping[str, Array], contract: Contract) -> Program:
    for number, shown in _choices_shown(program).items():
        step = program.steps[number]
        if not shown and not any(x.shape == (*step.shape[:-1], Taken.of(step).used) for x in got.values()):
            continue  # nothing says which way the kernel's ties went
        x = span_of(program, step.args[0], inputs, contract)
        (low, high), value, taken = ends_of(x), x.value, Taken.of(step)
        claims = np.full(step.size, _UNCLAIMED)
        for name, moves in shown.items():
            claims[_places(step, moves)] = np.asarray(got[name])
        claims = claims.reshape(*value.shape[:-1], -1)
        if "order" not in step.kinds:  # the greatest comes first among the negatives
            low, high, value = -high, -low, -value
        order = np.argsort(value, axis=-1, kind="stable")
        if not shown:
            claims[..., : taken.used] = _by_values(order[..., : taken.used], program, inputs, got)
        chosen = _completed(claims, order)
        legal = _is_legal(chosen, value, low, high, taken)
        for other in () if legal.all() else _with_earlier_ties(program, number, inputs, contract):
            ends = ends_of(span_of(other, step.args[0], inputs, contract))
            ends = ends if "order" in step.kinds else (-ends[1], -ends[0])
            low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
            legal = _is_legal(chosen, value, low, high, taken)
        program = _fixed(program, number, np.where(legal[..., None], chosen, order)[..., : claims.shape[-1]])
    for number, name in _orders_undone(program):
        program = _with_ties_as_shown(Result(program, inputs, got, contract, backend_among(inputs)), number, name)
    return program


def _with_earlier_ties(
    program: Program, last: int, inputs: Mapping[str, Array], contract: Contract
) -> Iterator[Program]:
    """The program with the latest order before a step gone its other ways, as a router's choice of groups may."""
    for number in [at for at, step in enumerate(program.steps[:last]) if "order" in step.kinds][-1:]:
        ways = ways_of(program, number, inputs, contract)
        yield from (_fixed(program, number, ways.by(way + 1)) for way in range(min(ways.others, _MOST_WAYS)))


def _fixed(program: Program, number: int, places: Array) -> Program:
    step = program.steps[number]._replace(primitive="constant", args=(), options=(len(program.constants),))
    steps = (*program.steps[:number], step, *program.steps[number + 1 :])
    return replace(program, steps=steps, constants=(*program.constants, places.reshape(step.shape)))


@cached_by_form
def _orders_undone(program: Program) -> list[tuple[int, str]]:
    """The orders of floats that may be scattered back into an output of their shape, as by top-p."""
    return [
        (number, name)
        for number, step in enumerate(program.steps)
        if "order" in step.kinds and 0 < step.size <= _MOST_FOLLOWED
        if not (Taken.of(step).stable or STORAGE[program.steps[step.args[0]].fmt].integer)
        for name in [name for name in program.outputs if program.output(name).shape == step.shape][:1]
    ]


def _with_ties_as_shown(result: Result, number: int, name: str) -> Program:
    """The program with equal values in the order of an output's own, if that is legal and the result then passes.

    A few runs try too few of the orders of many equal values.
    """
    program, step = result.program, result.program.steps[number]
    x = span_of(program, step.args[0], result.inputs, result.contract)
    if (np.diff(np.sort(x.value)) == 0).any():
        shown = decode(np.asarray(result.got[name]))[0]
        for order in (np.lexsort((x.value, side * shown)) for side in (1, -1)):
            if _is_legal(order, x.value, *ends_of(x), Taken.of(step)).all():
                other = replace(result, program=_fixed(program, number, order))
                found = carefully(other, quickly(other))
                # A short line may be legal in that order by chance, so there nothing may be left to the proof.
                judged = all(each.sums.judged == each.sums.elements for each in found.surveys.values())
                if (judged or step.shape[-1] >= _LONG_LINE) and not found.rejects:
                    return other.program
    return program


@cached_by_form
def _choices_shown(program: Program) -> dict[int, dict[str, list[Step]]]:
    """The steps that pick places, with the outputs that are views of each, and the steps that lead there."""
    steps = program.steps
    found: dict[int, dict[str, list[Step]]] = {
        number: {} for number, step in enumerate(steps) if "order" in step.kinds and Taken.of(step).is_free
    }
    for name, (number, *_) in program.outputs.items():
        moves: list[Step] = []
        while (step := steps[number]).kinds & {"view", "widening"}:
            moves, number = [step, *moves], step.args[0]
        if number in found or ("picks" in step.kinds and steps[step.args[0]].size <= _MOST_FOLLOWED):
            found.setdefault(number, {})[name] = moves
    return {number: found[number] for number in sorted(found) if steps[number].size}


def _places(step: Step, moves: list[Step]) -> Array:
    places = np.arange(step.size, dtype=float).reshape(1, *step.shape)
    for move in moves:
        places = value_of(HOST, move, [places])
    return np.asarray(places[0], np.intp)


def _by_values(top: Array, program: Program, inputs: Mapping[str, Array], got: Mapping[str, Array]) -> Array:
    """The order of an unsorted choice whose indices are no output, by the ranks of an output that has its shape."""
    if not (name := next((name for name, x in got.items() if x.shape == top.shape), None)):
        return top
    true = truths_of(Result(program, inputs, got, Contract(), backend_among(inputs)))[name]
    ranks = np.argsort(np.argsort(decode(np.asarray(got[name]))[0], -1), -1)
    return np.take_along_axis(np.take_along_axis(top, np.argsort(true, -1), -1), ranks, -1)


def _completed(claims: Array, order: Array) -> Array:
    """The claimed places, with the others filled by what is left, in its true order."""
    length = order.shape[-1]
    claims = np.concatenate([claims, np.full((*claims.shape[:-1], length - claims.shape[-1]), _UNCLAIMED)], -1)
    used, unclaimed = np.zeros((*order.shape[:-1], length + 1), bool), claims == _UNCLAIMED
    np.put_along_axis(used, np.where((claims >= 0) & (claims < length), claims, length).astype(np.intp), True, -1)
    rest = np.take_along_axis(order, np.argsort(np.take_along_axis(used, order, -1), axis=-1, kind="stable"), -1)
    filled = np.take_along_axis(rest, np.maximum(unclaimed.cumsum(-1) - 1, 0), -1)
    return np.where(unclaimed, filled, claims.clip(-1, length)).astype(np.int64)


def _is_legal(chosen: Array, value: Array, low: Array, high: Array, taken: Taken) -> Array:
    """For each line: whether every place comes once, and none before another that is surely less."""
    length = chosen.shape[-1]
    distinct, chosen = (np.sort(chosen, -1) == np.arange(length)).all(-1), chosen.clip(0, length - 1)
    if taken.is_free:
        top = chosen[..., : taken.used]
        top[...] = np.take_along_axis(top, np.argsort(np.take_along_axis(value, top, -1), -1), -1)
    low, high = (np.take_along_axis(end, chosen, -1) for end in (low, high))
    rising = (np.maximum.accumulate(low, -1) <= high).all(-1)
    swapped = (low[..., :-1] == high[..., 1:]) & (chosen[..., :-1] > chosen[..., 1:])
    return np.asarray(distinct & rising & ~(taken.stable & swapped.any(-1)))
