"""Naming the cause of a failed result, by simulating kernels until one makes the same errors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from auditor.engine.causes.accumulators import accumulations
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.causes.table import relaxations
from auditor.engine.judge.patches import proved
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from auditor.ops.traced import fixed_case
from oracles.arrays import Array, Floats
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.formats import FORMATS, STORAGE, format_of
from oracles.formats.rounding import decode, encode, round_to
from oracles.measured.evaluation import true_values
from oracles.measured.verdict import Measured, Result, carefully, quickly, truths_of
from oracles.programs.simulation import Rounded, rounding_after
from oracles.programs.slicing import patch_at

_MOST_SIMULATED, _LEAST_SIMULATIONS, _WORK_OF_A_STEP = 1 << 27, 3, 1 << 13
"""The numbers that all the simulations of one failure may compute on the host. A few are run whatever they take."""
_GPU_SPEED = 48
_MOST_LEFT, _CLOSE = 0.5, 0.1
"""A simulation reproduces an error if it leaves no more than the first of these shares of it."""
_GAIN, _MOST_PLACES, _RETRIED = 0.95, 4, 12
"""A rounding counts if it leaves less than this share of the error. So many may count, and so many that came close are
tried again beside them."""
_SMALL_ERROR = 1.02
_CHANCE = 1e-3
"""With only n different wrong results, it must also leave no more than the n-th root of this."""
_MOST_JUDGED_AGAIN = 1 << 20
_SAMPLE, _MOST_TERMS, _PATCH = 1 << 19, 1 << 21, (4, 16)


def reproduced(
    case: Case,
    contract: Contract,
    proof: Measurement | None,
    result: Result | None,
    measured: Measured | None,
    passes: Callable[[Contract], bool],
) -> Relaxation | None:
    """Find a relaxation whose arithmetic reproduces the error, and under which the whole result `passes`."""
    found = _for_particular_values(proof) if proof else []
    found += simulated(result, case.out, measured.output, measured.worst.place) if result and measured else []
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


def hides_errors(result: Result, contract: Contract) -> bool:
    """Whether an output that is 2% too large passes under this contract, although it does not under its own.

    The inputs are cut to 8 bits, as many of a search's are, so that narrowing them hides nothing. What
    `skip_casts` hides does not count, since that is no more than the reference's own casts change.
    """
    contract = replace(contract, skip_casts=result.contract.skip_casts)
    for name, got in result.got.items() if result.program.inputs else ():
        if STORAGE[result.program.output(name).fmt].integer or not got.size:
            continue
        part = _sample(result, name, (0,) * got.ndim)
        if part.program.work <= _SAMPLE:
            part = replace(part, inputs={x: _shortened(np.asarray(values)) for x, values in part.inputs.items()})
        off = replace(
            part,
            got={
                x: encode(true * (_SMALL_ERROR if x == name else 1), STORAGE[part.program.output(x).fmt])
                for x, true in truths_of(part).items()
            },
        )
        if not _rejects(replace(off, contract=contract), name) and _rejects(off, name):
            return True
    return False


def _shortened(values: Array) -> Array:
    fmt = format_of(values.dtype)
    return (
        values if fmt.integer or fmt.precision <= 8 else encode(round_to(decode(values)[0], FORMATS["bfloat16"]), fmt)
    )


def _rejects(result: Result, output: str) -> bool:
    """Whether it is rejected as a whole, or most of an output is proved wrong."""
    if carefully(result, quickly(result)).rejects:
        return True
    return result.program.work <= _SAMPLE and proved(result).wrong(output).mean() > 0.5


def _sample(result: Result, output: str, place: tuple[int, ...]) -> Result:
    sample = result if result.program.work <= _SAMPLE else result.part(output, result.patch(output, place, _SAMPLE))
    return replace(sample, backend=HOST) if sample.program.work <= 4 * _SAMPLE else sample


def simulated(result: Result, out: str, output: str, place: tuple[int, ...]) -> list[Relaxation]:
    """Find the three relaxations whose simulations come closest to the error, around a place in one output."""
    if not result.program.inputs:
        return []
    found = _roundings(_sample(result, output, place), out)
    # Each term of an accumulator is simulated, so that takes only a few outputs.
    shape = result.program.output(output).shape
    sides = map(min, ((1,) * len(shape) + _PATCH)[len(_PATCH) :], shape)
    few = (
        result if result.program.products <= _MOST_TERMS else result.part(output, patch_at(place, tuple(sides), shape))
    )
    if few.program.products <= _MOST_TERMS and few.program.work <= _MOST_SIMULATED // 256 + 2 * few.program.products:
        error = _Error(few := replace(few, backend=HOST))
        lefts = ((error.left_by(values), relaxation) for relaxation, values in accumulations(few, out))
        found += [pair for pair in lefts if pair[0] <= error.most_left]
    closest = {each.text: each for _, each in sorted(found, key=lambda pair: round(pair[0], 2))}
    return list(closest.values())[:3]


class _Error:
    """The error of a result, against which simulations are held."""

    @np.errstate(all="ignore")
    def __init__(self, sample: Result) -> None:
        formats = {name: STORAGE[sample.program.output(name).fmt] for name in sample.got}
        self._formats = {name: fmt for name, fmt in formats.items() if not fmt.integer}
        self._got = np.concatenate([[], *(decode(np.asarray(sample.got[name])).ravel() for name in self._formats)])
        error = self._got - self._stored(truths_of(sample))
        self._finite = np.isfinite(error)
        self._scale, self.most_left = np.abs(error[self._finite]).max(initial=0), 0.0
        if self._scale:
            squares, sizes = np.square(error[self._finite] / self._scale), np.abs(self._got[self._finite])
            distinct = np.unique(sizes + 1j * squares).imag  # a result that is repeated counts once
            self.most_left = min(_MOST_LEFT, _CHANCE ** (np.square(distinct).sum() / distinct.sum() ** 2))
            # Results that differ by a few ULPs agree exactly by chance, so half of one is always counted as left.
            unit = max(fmt.unit for fmt in self._formats.values())
            self._total, self._floor = squares.sum(), np.square(unit * sizes[squares.argmax()] / self._scale)
            self._varying = self._beside_a_factor(error[self._finite] / self._scale)

    @np.errstate(all="ignore")
    def left_by(self, values: Mapping[str, Array]) -> float:
        """The share of its norm that is left if these are the kernel's own values, before their last rounding.

        Chopping and a lost term both scale every result, so all but a close match must explain the rest of it too.
        """
        if not self._scale:
            return math.inf
        rest = (self._got - self._stored(values))[self._finite] / self._scale
        left = (np.square(rest).sum() + self._floor) / self._total
        if left > _CLOSE**2:
            left = np.fmax(left, self._beside_a_factor(rest) / self._varying)
        return float(np.nan_to_num(np.sqrt(left), nan=np.inf))

    def _beside_a_factor(self, errors: Floats) -> Floats:
        """The sum of their squares, without the part that one factor on all results would make."""
        results = self._got[self._finite] / np.abs(self._got[self._finite]).max()
        return np.asarray(np.square(errors - results * (errors @ results) / (results @ results)).sum())

    def _stored(self, values: Mapping[str, Array]) -> Floats:
        return np.concatenate([[], *(round_to(values[name], fmt).ravel() for name, fmt in self._formats.items())])


def _roundings(sample: Result, out: str) -> list[tuple[float, Relaxation]]:
    """Put roundings into the program, each time the one that explains most of what is left of the error."""
    program, backend, error = sample.program, sample.backend, _Error(sample)
    work = (program.work + program.products // 128) // (_GPU_SPEED if backend.is_gpu else 1)
    most = max(_MOST_SIMULATED // (work + _WORK_OF_A_STEP * len(program.steps)), _LEAST_SIMULATIONS)
    table = relaxations(fixed_case("sample", program, sample.inputs, out), sample.contract)
    variants = [(each, steps) for each in table if each.simulation for steps in each.simulation.variants(program)]
    # Where time allows only some, those that round to the output's format and to nearest come first.
    likely = sorted(variants, key=lambda pair: all((x.fmt, x.direction) != (out, "nearest") for x in pair[1].values()))
    trying = (variants if len(variants) <= most else likely[:most]) if error.most_left else []
    left, made = 1.0, dict[int, Rounded]()
    found: Relaxation | None = None
    for _ in range(min(_MOST_PLACES, most // _RETRIED + 1)):
        runs = (true_values(backend, rounding_after(program, made | steps), sample.inputs) for _, steps in trying)
        scored = sorted(zip(map(error.left_by, runs), trying, strict=True), key=lambda pair: round(pair[0], 2))
        if not scored or scored[0][0] > _GAIN * left:
            break
        (left, (best, steps)), trying = scored[0], [pair for _, pair in scored[1 : 1 + _RETRIED]]
        found, made = found.together_with(best) if found else best, made | steps
    return [(left, found)] if found and left <= error.most_left else []
