"""Naming the cause of one large failed result, by simulating kernels until one makes the same errors."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from auditor.engine.causes.accumulators import accumulations
from auditor.engine.causes.narrowings import Simulation, program_relaxations
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.judge.typical import Typical
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.traced import fixed_case
from oracles.arrays import Array, Floats
from oracles.contract import Contract
from oracles.formats.rounding import decode, round_to
from oracles.programs.slicing import index_of, sliced
from oracles.programs.values import true_values

_MOST_SIMULATED = 1 << 29
"""The numbers that all the simulations of one failure may compute."""
_MOST_LEFT = 0.5
"""A simulation reproduces an error if it leaves no more than this share of it."""
_CHANCE = 1e-3
"""With only n different wrong results, it must also leave no more than the n-th root of this."""
_MOST_JUDGED_AGAIN = 1 << 22
_MOST_TERMS, _PATCH = 1 << 23, (4, 16)

Simulated = tuple[Relaxation, dict[str, Array]]


def reproduced(failure: Measurement, typical: Typical | None, passes: Callable[[Contract], bool]) -> Relaxation | None:
    """Find a relaxation whose arithmetic reproduces the error, and under which the whole result `passes`."""
    sample = failure if failure.case.program and failure.kind else typical and typical.measurement
    found = *_for_particular_values(failure), *(_by_simulation(sample) if sample and sample.kind else ())
    return next((each for each in found if passes(each.of(failure.contract))), None)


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


def _by_simulation(sample: Measurement) -> list[Relaxation]:
    """Find the three relaxations whose simulations come closest to the error."""
    found = _reproducing(sample, _narrowings(sample))
    if patch := _for_accumulators(sample):
        found += _reproducing(patch, accumulations(patch.case, patch.contract))
    closest = {each.text: each for _, each in sorted(found, key=lambda pair: pair[0])}
    return list(closest.values())[:3]


def _for_accumulators(sample: Measurement) -> Measurement | None:
    """A failure with so few terms that each can be simulated: this one, or the outputs around its worst."""
    case, program = sample.case, sample.case.program
    assert program and sample.worst
    if program.products <= _MOST_TERMS:
        return sample
    output, index = sample.worst
    sides = ((1,) * len(index) + _PATCH)[len(_PATCH) :]
    ends = zip(index, sides, sample.got[output].shape, strict=True)
    box = tuple(range(at - at % side, min(at - at % side + side, size)) for at, side, size in ends)
    if (piece := sliced(program, output, box)).program.products > _MOST_TERMS:
        return None
    arrays = {x: y[index_of(piece.inputs[x])] if x in piece.inputs else y.ravel()[:0] for x, y in case.operands.items()}
    got = {x: np.asarray(y[index_of(box)]) if x == output else y.ravel()[:0] for x, y in sample.got.items()}
    return Measurement(fixed_case(case.op.name, piece.program, arrays, case.out), got, sample.contract)


def _reproducing(sample: Measurement, simulations: Iterable[Simulated]) -> list[tuple[float, Relaxation]]:
    """The relaxations whose arithmetic gives the errors of a program's case, each with the share that it leaves."""
    case, program = sample.case, sample.case.program
    assert program
    names = [name for name in sample.got if not case.format_of(name).integer]

    def stored(values: Mapping[str, Array]) -> Floats:
        return np.concatenate([[], *(round_to(values[x].astype(float), case.format_of(x)).ravel() for x in names)])

    got = np.concatenate([[], *(decode(sample.got[name]).ravel() for name in names)])
    with np.errstate(all="ignore"):
        error = got - stored(true_values(program, case.operands))
        if not (scale := np.abs(error[finite := np.isfinite(error)]).max(initial=0)):
            return []
        squares = np.square(error[finite] / scale)
        distinct = np.unique(np.abs(got[finite]) + 1j * squares).imag  # a result that is repeated counts once
        most = min(_MOST_LEFT, _CHANCE ** (np.square(distinct).sum() / distinct.sum() ** 2))
        # Results that differ by a few ULPs agree exactly by chance, so half of one is always counted as left.
        coarsest = max(case.format_of(name).unit for name in names) * np.abs(got[finite][squares.argmax()])
        found: list[tuple[float, Relaxation]] = []
        for relaxation, values in simulations:
            rest = np.square((got - stored(values))[finite] / scale).sum() + np.square(coarsest / scale)
            if (left := np.sqrt(rest / squares.sum())) <= most:
                found.append((round(float(left), 2), relaxation))
    return found


def _narrowings(sample: Measurement) -> Iterator[Simulated]:
    case, program, spent = sample.case, sample.case.program, 0
    assert program
    for relaxation in program_relaxations(case, sample.contract):
        for simulated in each.programs(program) if isinstance(each := relaxation.reproduces, Simulation) else ():
            if (spent := spent + simulated.elements + simulated.products // 64) <= _MOST_SIMULATED:
                yield relaxation, true_values(simulated, case.operands)
