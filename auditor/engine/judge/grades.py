"""Telling a result that is only a little past its contract from one that is a bug. docs/grades.md gives the rules."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from auditor.engine.judge.patches import on_host
from auditor.engine.judge.values import Measurement, measure
from auditor.model.cause import Excuse
from auditor.ops.traced import fixed_case
from oracles.arrays import Array, Bools, Floats
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, STORAGE, Format, format_of
from oracles.formats.rounding import decode, encode, round_to
from oracles.libraries import TRANSFORM_BITS
from oracles.measured.evaluation import true_values
from oracles.measured.verdict import Result, carefully, quickly
from oracles.programs.freedom import input_formats
from oracles.programs.noise.variance import in_lines
from oracles.programs.oracle import too_large
from oracles.programs.roles import is_deep, roles_of, rounded_again
from oracles.programs.simulation import loosened

EXTREME = 2.0**32
GROSS = 0.1
"""An error of this share of a line of ordinary results is `wrong`, whichever arithmetic makes it."""

_MOST_PROVED_WHOLE, _PATCH, _MOST_PATCHES, _MOST_IN_A_PATCH = 1 << 17, 1 << 14, 3, 1 << 22
_JUST_PAST, _ROUNDINGS_OF_LARGEST, _SMALL = 3.0, 2.0, 2.0**-14
_LEAST_NORMAL = FORMATS["float32"].least_normal


@dataclass(frozen=True)
class Grade:
    excuse: Excuse | None = None
    """What makes it minor, if anything does."""
    outer_ratio: float = math.inf
    """Error over the outer limit."""

    @property
    def is_just_past(self) -> bool:
        return self.outer_ratio <= _JUST_PAST


@np.errstate(all="ignore")
def grade_of(result: Result | None, proof: Measurement | None = None) -> Grade:
    """Grade a result that breaks its contract. Each excuse adds to those before, and the first that serves counts.

    A `proof` of the whole result saves time: errors below one ULP need no survey, and large ones no quick one.
    """
    if not result:
        return Grade()
    if _is_strict(result):
        return Grade(None, max(quickly(result).ratio, math.nextafter(1, 2)))
    if proof and proof.is_faithful:
        return Grade("rounding", 0.0)
    ratio = _outer_ratio(result, doubtful=bool(proof and proof.kind == "inaccurate" and proof.is_far_off))
    if ratio <= 1:
        return Grade("rounding", ratio)
    excuse = next((excuse for excuse, rest in _excused(result) if _outer_ratio(rest) <= 1), None)
    return Grade(excuse, 1.0 if excuse == "rounding" else ratio)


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
    if not result or grade.is_just_past:
        return bool(result)
    if result.program.work > _MOST_IN_A_PATCH:
        return False
    unit = max(_SMALL, _ROUNDINGS_OF_LARGEST * max(x.unit * (x.bits > 8) for x in input_formats(result.program)))
    return all(error <= unit * largest for error, largest in _worst_errors(result))


def _worst_errors(result: Result) -> Iterator[tuple[float, float]]:
    for name, true in true_values(result.backend, result.program, result.inputs).items():
        got = decode(np.asarray(result.got[name]))[0]
        errors = np.where((got == true) | (np.isnan(got) & np.isnan(true)), 0, np.abs(got - true))
        alike = [true, *(decode(np.asarray(x))[0] for x in result.inputs.values() if x.shape == true.shape)]
        largest = max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in alike)
        yield errors.max(initial=0), largest * (not STORAGE[result.program.output(name).fmt].integer)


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
    truths, others = (true_values(result.backend, result.program, each) for each in (inputs, inputs | edges))
    return _outer_ratio(_put_right(result, truths, {name: x != others[name] for name, x in truths.items()})) <= 1


@np.errstate(all="ignore")
def worst_line_error(result: Result) -> float:
    """The norm of a line's error over that of its true values, for the worst line of finite ones."""
    worst = 0.0
    for name, true in true_values(result.backend, result.program, result.inputs).items():
        error = np.nan_to_num(decode(np.asarray(result.got[name]))[0] - true, nan=np.inf, posinf=np.inf, neginf=np.inf)
        errors, truths = (np.linalg.norm(in_lines(x[None])[0], axis=-1) for x in (error, true))
        shares = errors / np.maximum(truths, np.median(truths))
        worst = max(worst, shares.max(initial=0, where=np.isfinite(truths) & ~np.isnan(shares)))
    return worst


def _outer_ratio(result: Result, doubtful: bool = False) -> float:
    """Intervals decide on NaN, Inf and the ends of the range, which the noisy runs leave out."""
    outer, small = replace(result, outer=True), result.program.work <= _MOST_PROVED_WHOLE
    found = carefully(outer, None if doubtful else quickly(outer))
    places = [(name, at) for name, survey in found.surveys.items() for at in survey.doubts if not found.rejects]
    patches = (result.part(x, result.patch(x, at, _PATCH, neighbours=False)) for x, at in places[:_MOST_PATCHES])
    ratios = (
        _proved_ratio(x) for x in ([result] if small and places else patches) if x.program.work <= _MOST_IN_A_PATCH
    )
    return max([max(found.ratio, math.nextafter(1, 2) * found.rejects), *(each for each in ratios if each > 1)])


def _proved_ratio(result: Result) -> float:
    program = loosened(result.program, rounded_again(result.program, True))
    if too_large(program):
        return math.inf
    program, got = replace(program, constants=tuple(map(np.asarray, program.constants))), on_host(result.got)
    out = next(iter(got.values())).dtype.name
    return measure(fixed_case("outer", program, on_host(result.inputs), out), got, result.contract).max_ratio


def _excused(result: Result) -> Iterator[tuple[Excuse, Result]]:
    """The result as each excuse leaves it: under a looser contract, or with some elements put right."""
    program, inputs = result.program, {name: decode(x)[0] for name, x in on_host(result.inputs).items()}
    formats = [*input_formats(program), *(STORAGE[program.output(name).fmt] for name in result.got)]
    narrow, truths = (
        any(fmt.bits == 16 for fmt in input_formats(program)),
        cache(partial(true_values, result.backend, program, result.inputs)),
    )
    if narrow and any("conv" in origin.call for origin in program.origins) and not result.contract.transform_bits:
        yield "rounding", (result := replace(result, contract=replace(result.contract, transform_bits=TRANSFORM_BITS)))
    if (
        narrow
        and program.work <= _MOST_IN_A_PATCH
        and any(map(np.any, (dust := _dust(on_host(result.got), truths())).values()))
    ):
        yield "rounding", (result := _put_right(result, truths(), dust))
    if not result.contract.flushes and all(fmt.integer or fmt.least_normal <= _LEAST_NORMAL for fmt in formats):
        result = replace(result, contract=replace(result.contract, subnormals="flush"))
        yield "flush", result
    special, extreme = not all(np.isfinite(x).all() for x in inputs.values()), _without_extremes(result, inputs)
    if special and any(map(np.any, (spread := _spread(on_host(result.got), truths())).values())):
        yield "spread", (result := _put_right(result, truths(), spread))
    if extreme:
        others = true_values(result.backend, program, {**result.inputs, **extreme})
        # A NaN that is lost stays wrong, unless it is the extreme values that make it.
        moved = {name: (x != others[name]) & (np.isfinite(x) | (not special)) for name, x in truths().items()}
        yield "range", _put_right(result, truths(), moved)


def has_extremes(result: Result) -> bool:
    return bool(_without_extremes(result, {name: decode(x)[0] for name, x in on_host(result.inputs).items()}))


def _without_extremes(result: Result, inputs: Mapping[str, Floats]) -> dict[str, Array]:
    """Those inputs that have extreme values, changed so that whatever depends on one changes too.

    A negative one that leads to an exponential is a mask, unless it is a factor and −Inf would give another result.
    """
    program, changed = result.program, {}
    exponentials = any("exponential" in step.kinds for step in program.steps)
    for step, role in zip(program.steps, roles_of(program), strict=True):
        if "input" in step.kinds and not (fmt := STORAGE[step.fmt]).integer:
            x = inputs[name := step.options[0]]
            extreme = np.isfinite(x) & (np.abs(x) > EXTREME) & ((x > 0) | role.factor | (not exponentials))
            if extreme.any():
                changed[name] = encode(np.where(extreme, np.where(x > 0, np.nan, -np.inf), x), fmt)
    return changed


def _dust(got: Mapping[str, Array], truths: Mapping[str, Floats]) -> dict[str, Bools]:
    """Where a true zero is a few float32 roundings of the largest output, as when a kernel lets two terms cancel."""
    largest = max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in truths.values())
    sizes = {name: np.abs(decode(x)[0]) for name, x in got.items() if not format_of(x.dtype).integer}
    return {
        name: (x == 0) & (sizes.get(name, x) > 0) & (sizes.get(name, x) <= _SMALL * largest)
        for name, x in truths.items()
    }


def _spread(got: Mapping[str, Array], truths: Mapping[str, Floats]) -> dict[str, Bools]:
    """The NaNs and Infs that lie at an index of the first axis where some true value is one."""
    spread = {}
    for name, x in got.items():
        alike = [y for other, y in truths.items() if other == name or (min(x.ndim, y.ndim) > 1 and len(y) == len(x))]
        rows = np.logical_or.reduce([(~np.isfinite(y)).any(axis=tuple(range(1, y.ndim))) for y in alike])
        spread[name] = ~np.isfinite(decode(x)[0]) & np.reshape(rows, np.shape(rows) + (1,) * (x.ndim - 1))
    return spread


def _stored(values: Floats, fmt: Format) -> Array:
    return encode(values if fmt.integer else round_to(values, fmt), fmt)


def _put_right(result: Result, truths: Mapping[str, Floats], where: Mapping[str, Bools]) -> Result:
    got = on_host(result.got)
    right = {name: np.where(where[name], _stored(truths[name], format_of(x.dtype)), x) for name, x in got.items()}
    return replace(result, got=right)
