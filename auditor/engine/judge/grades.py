"""Telling a result that is only a little past its contract from one that is a bug. docs/grades.md gives the rules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from auditor.engine.judge.excuses import DUST, excused, put_right
from auditor.engine.judge.gates import gates_of
from auditor.engine.judge.patches import on_host, proved
from auditor.engine.judge.values import Measurement
from auditor.model.cause import Excuse
from oracles.arrays import Array
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, STORAGE, format_of
from oracles.formats.rounding import decode
from oracles.measured.verdict import Result, carefully, quickly, truths_of
from oracles.programs.freedom import input_formats
from oracles.programs.noise.variance import in_lines
from oracles.programs.oracle import too_large
from oracles.programs.roles import is_deep, rounded_again
from oracles.programs.saved_results import with_saved_results
from oracles.programs.simulation import loosened

GROSS = 0.1
"""An error of this share of a line of ordinary results is `wrong`, whichever arithmetic makes it."""

_MOST_PROVED_WHOLE, _PATCH, _MOST_PATCHES, _MOST_IN_A_PATCH = 1 << 17, 1 << 14, 3, 1 << 22
_JUST_PAST, _ROUNDINGS_OF_LARGEST = 3.0, 2.0


@dataclass(frozen=True)
class Grade:
    excuse: Excuse | None = None
    """What makes it minor, if anything does."""
    outer_ratio: float = math.inf
    """Error over the outer limit."""
    outputs: tuple[str, ...] = ()
    """Those that were seen to be beyond it, with no excuse."""

    @property
    def is_just_past(self) -> bool:
        return self.outer_ratio <= _JUST_PAST


@np.errstate(all="ignore")
def grade_of(result: Result | None, proof: Measurement | None = None, quick: bool = False) -> Grade:
    """Grade a result that breaks its contract. Each excuse adds to those before, and the first that serves counts.

    A `proof` may be of a patch. If `quick`, it is of the whole result, and errors below one ULP get no survey.
    """
    if proof and (outputs := proof.losing_nan_or_inf):
        return Grade(outputs=outputs)
    if not (result and result.program.inputs) or all(STORAGE[step.fmt].integer for step in result.program.steps):
        return Grade()
    if _is_strict(result):
        return Grade(None, max(quickly(result).ratio, math.nextafter(1, 2)))
    if quick and proof and proof.is_faithful:
        return Grade("rounding", 0.0)
    grade, doubtful = _against_outer(result)
    if grade.excuse:
        return grade
    # Excuses are worked out on the host, so a large result is taken there only if it holds something special.
    outputs, special = grade.outputs, doubtful or gates_of(result.program)
    for excuse, rest in excused(result) if special or result.program.work <= _MOST_IN_A_PATCH else ():
        if (left := _against_outer(rest)[0]).excuse:
            return Grade(excuse, 1.0 if excuse == "rounding" else grade.outer_ratio)
        outputs = left.outputs
    return replace(grade, outputs=outputs)


def _is_strict(result: Result) -> bool:
    """Whether the contract asks for more precision than "ieee" does, or the reference is a deep network in 16 bits.

    That rounds at every step already, and its own limit is all that tells a bug from those roundings.
    """
    contract, usual = result.contract, default_accumulator(*input_formats(result.program))
    wider = contract.accumulate and FORMATS[contract.accumulate].precision > usual.precision
    return bool(wider) or contract.intermediates == "accumulator" or is_deep(result.program, contract)


@np.errstate(all="ignore")
def is_mild(result: Result | None, grade: Grade) -> bool:
    """Whether an error is only just past the outer limit, or is small beside the largest value that it could stem from.

    That is the largest of its output, or of an input of the same shape, such as a state that has been carried.
    """
    if not result or any(STORAGE[result.program.output(name).fmt].integer for name in result.got):
        return False
    if grade.is_just_past:
        return True
    if result.program.work > _MOST_IN_A_PATCH and not result.program.untraced:
        return False
    unit = max(DUST, _ROUNDINGS_OF_LARGEST * max(x.unit * (x.bits > 8) for x in input_formats(result.program)))
    return all(error <= unit * largest for error, largest in _worst_errors(result))


def _worst_errors(result: Result) -> Iterator[tuple[float, float]]:
    for name, true in truths_of(result).items():
        got = decode(np.asarray(result.got[name]))[0]
        errors = np.where((got == true) | (np.isnan(got) & np.isnan(true)), 0, np.abs(got - true))
        alike = [true, *(decode(np.asarray(x))[0] for x in result.inputs.values() if x.shape == true.shape)]
        largest = max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in alike)
        yield errors.max(initial=0), largest


def is_on_edge_values(result: Result) -> bool:
    """Whether a result is wrong only where a NaN, an Inf or a value near the end of the range reaches it."""
    if result.program.work > _MOST_IN_A_PATCH:
        return quickly(result).ratio <= 1  # the measured verdict leaves those elements out
    edges, inputs = dict[str, Array](), on_host(result.inputs)
    for name, stored in inputs.items():
        sizes, fmt = np.abs(values := decode(stored)[0]), format_of(stored.dtype)
        odd = ~(sizes < min(2.0**16, 2.0 ** (fmt.emax - 1))) | ((sizes < max(fmt.least_normal, 2.0**-24)) & (sizes > 0))
        edges |= {name: np.where(odd, np.nan, values)} if odd.any() and not fmt.integer else {}
    if not edges:
        return False
    truths, others = (truths_of(replace(result, inputs=each)) for each in (inputs, inputs | edges))
    rest = put_right(result, truths, {name: x != others[name] for name, x in truths.items()})
    return bool(_against_outer(rest)[0].excuse)


@np.errstate(all="ignore")
def worst_line_error(result: Result) -> float:
    """The norm of a line's error over that of its true values, for the worst line of finite ones."""
    worst = 0.0
    for name, true in truths_of(result).items():
        error = np.nan_to_num(decode(np.asarray(result.got[name]))[0] - true, nan=np.inf, posinf=np.inf, neginf=np.inf)
        errors, truths = (np.linalg.norm(in_lines(x[None])[0], axis=-1) for x in (error, true))
        shares = errors / np.maximum(truths, np.median(truths))
        worst = max(worst, shares.max(initial=0, where=np.isfinite(truths) & ~np.isnan(shares)))
    return worst


def _against_outer(result: Result) -> tuple[Grade, bool]:
    """The grade by the outer limit alone, and whether the noisy runs had to leave out some elements.

    The limit has intervals too, which are sharp on a small result, and decide on NaN, Inf and the ends of the range.
    """
    outer = replace(result, program=with_saved_results(result.program), outer=True)
    if (small := result.program.work <= _MOST_PROVED_WHOLE) and not (whole := _by_intervals(result)).excuse:
        return whole, True
    found = carefully(outer, first := quickly(outer))
    ratio = max(found.ratio, math.nextafter(1, 2) * found.rejects)
    sure = (name for name, x in found.surveys.items() if x.sure_ratio > 1)
    beyond = {found.output, *sure} if found.rejects else set()
    places = [(name, at) for name, x in first.surveys.items() for at in x.doubts if not (small or found.rejects)]
    for name, at in places[:_MOST_PATCHES]:
        patch = result.part(name, result.patch(name, at, _PATCH, neighbours=False))
        if patch.program.work <= _MOST_IN_A_PATCH and not (grade := _by_intervals(patch)).excuse:
            ratio, beyond = max(ratio, grade.outer_ratio), {*beyond, name}
    doubtful = any(x.sums.judged < x.sums.elements for x in first.surveys.values())
    return Grade("rounding" if ratio <= 1 else None, ratio, tuple(sorted(beyond))), doubtful


def _by_intervals(result: Result) -> Grade:
    if too_large(program := loosened(result.program, rounded_again(result.program, True))):
        return Grade()
    proof = proved(replace(result, program=program))
    return Grade(None if proof.kind else "rounding", proof.max_ratio, tuple(proof.wrong_outputs))
