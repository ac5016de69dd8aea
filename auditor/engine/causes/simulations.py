"""Naming the cause of one large failed result, by simulating kernels until one makes the same errors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from auditor.engine.causes.accumulators import accumulations
from auditor.engine.causes.narrowings import Simulation
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.causes.table import relaxations
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from auditor.ops.traced import fixed_case
from oracles.arrays import Array, Floats
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.formats.rounding import decode, round_to
from oracles.measured.evaluation import true_values
from oracles.measured.verdict import Measured, Result
from oracles.programs.slicing import patch_at

_MOST_SIMULATED, _LEAST_SIMULATIONS, _WORK_OF_A_STEP = 1 << 27, 3, 1 << 13
"""The numbers that all the simulations of one failure may compute on the host. A few are run whatever they take."""
_GPU_SPEED = 48
_MOST_LEFT = 0.5
"""A simulation reproduces an error if it leaves no more than this share of it."""
_CHANCE = 1e-3
"""With only n different wrong results, it must also leave no more than the n-th root of this."""
_MOST_JUDGED_AGAIN = 1 << 20
_SAMPLE, _MOST_TERMS, _PATCH = 1 << 19, 1 << 21, (4, 16)

Simulated = tuple[Relaxation, dict[str, Array]]


def reproduced(
    case: Case,
    contract: Contract,
    proved: Measurement | None,
    result: Result | None,
    measured: Measured | None,
    passes: Callable[[Contract], bool],
) -> Relaxation | None:
    """Find a relaxation whose arithmetic reproduces the error, and under which the whole result `passes`."""
    found = _for_particular_values(proved) if proved else []
    found += _by_simulation(case, contract, result, measured) if result and measured else []
    return next((each for each in found if passes(each.of(contract))), None)


def _for_particular_values(failure: Measurement) -> list[Relaxation]:
    """Try the relaxations that allow something for a NaN, a subnormal or an overflow, and widen no other bound."""
    if not failure.kind or ((program := failure.case.program) and program.elements > _MOST_JUDGED_AGAIN):
        return []
    line = failure if program else failure.worst_line()
    excuses = (x for x in excusing(line, line.contract, loose=False) if "subnormals" not in x.fields or _flushed(line))
    found = best_explanation(list(excuses), Evidence([line]), line.contract)
    return [found] if found else []


def _flushed(failure: Measurement) -> bool:
    """Whether it is right for inputs whose subnormals are zero, but for results that are zero themselves.

    In 16 and 8 bits, ordinary data has so many subnormals that the bound of flushing would cover a dropped term.
    """
    case = failure.case
    for name in case.numeric:
        case = case.with_values(name, 0.0, np.abs(decode(case.operands[name])) < case.format_of(name).least_normal)
    again = measure(case, failure.got, failure.contract)
    return not any(decode(again.got[name])[:, again.wrong(name)].any() for name in again.wrong_outputs)


def _by_simulation(case: Case, contract: Contract, result: Result, measured: Measured) -> list[Relaxation]:
    """Find the three relaxations whose simulations come closest to the error, around its worst place."""
    output, place = measured.output, measured.worst.place
    sample = result if result.program.work <= _SAMPLE else result.part(output, result.patch(output, place, _SAMPLE))
    sample = replace(sample, backend=HOST) if sample.program.work <= 4 * _SAMPLE else sample
    found = _reproducing(sample, _narrowings(sample, case.out, contract))
    # Each term of an accumulator is simulated, so that takes only a few outputs.
    shape = result.program.output(output).shape
    sides = map(min, ((1,) * len(shape) + _PATCH)[len(_PATCH) :], shape)
    few = (
        sample if sample.program.products <= _MOST_TERMS else result.part(output, patch_at(place, tuple(sides), shape))
    )
    if few.program.products <= _MOST_TERMS and few.program.work <= _MOST_SIMULATED // 256 + 2 * few.program.products:
        few = replace(few, backend=HOST)
        found += _reproducing(few, accumulations(few, case.out))
    closest = {each.text: each for _, each in sorted(found, key=lambda pair: pair[0])}
    return list(closest.values())[:3]


def _reproducing(sample: Result, simulations: Iterable[Simulated]) -> list[tuple[float, Relaxation]]:
    """The relaxations whose arithmetic gives a result's errors, each with the share that it leaves."""
    formats = {name: fmt for name in sample.got if not (fmt := STORAGE[sample.program.output(name).fmt]).integer}

    def stored(values: Mapping[str, Array]) -> Floats:
        return np.concatenate([[], *(round_to(values[name], fmt).ravel() for name, fmt in formats.items())])

    got = np.concatenate([[], *(decode(np.asarray(sample.got[name])).ravel() for name in formats)])
    with np.errstate(all="ignore"):
        error = got - stored(true_values(sample.backend, sample.program, sample.inputs))
        if not (scale := np.abs(error[finite := np.isfinite(error)]).max(initial=0)):
            return []
        squares = np.square(error[finite] / scale)
        distinct = np.unique(np.abs(got[finite]) + 1j * squares).imag  # a result that is repeated counts once
        most = min(_MOST_LEFT, _CHANCE ** (np.square(distinct).sum() / distinct.sum() ** 2))
        # Results that differ by a few ULPs agree exactly by chance, so half of one is always counted as left.
        coarsest = max(fmt.unit for fmt in formats.values()) * np.abs(got[finite][squares.argmax()])
        found: list[tuple[float, Relaxation]] = []
        for relaxation, values in simulations:
            rest = np.square((got - stored(values))[finite] / scale).sum() + np.square(coarsest / scale)
            if (left := np.sqrt(rest / squares.sum())) <= most:
                found.append((round(float(left), 2), relaxation))
    return found


def _narrowings(sample: Result, out: str, contract: Contract) -> Iterator[Simulated]:
    program, backend = sample.program, sample.backend
    cost = (program.work + program.products // 128) // (_GPU_SPEED if backend.is_gpu else 1) + _WORK_OF_A_STEP * len(
        program.steps
    )
    simulated = (
        (relaxation, each)
        for relaxation in relaxations(fixed_case("sample", program, sample.inputs, out), contract)
        if isinstance(relaxation.reproduces, Simulation)
        for each in relaxation.reproduces.programs(program)
    )
    for relaxation, each in islice(simulated, max(_MOST_SIMULATED // cost, _LEAST_SIMULATIONS)):
        yield relaxation, true_values(backend, each, sample.inputs)
