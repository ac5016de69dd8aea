"""Telling a result that is only a little past its contract from one that is a bug. docs/grades.md gives the rules."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from auditor.engine.judge.patches import on_host
from auditor.engine.judge.values import measure
from auditor.model.cause import Excuse
from auditor.ops.traced import fixed_case
from oracles.arrays import Array, Bools, Floats
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, STORAGE, format_of
from oracles.formats.rounding import decode, encode
from oracles.measured.evaluation import true_values
from oracles.measured.verdict import Result, carefully, quickly
from oracles.programs.freedom import input_formats
from oracles.programs.oracle import too_large
from oracles.programs.roles import roles_of, rounded_again
from oracles.programs.simulation import loosened

EXTREME = 2.0**32

_MOST_PROVED_WHOLE, _PATCH, _MOST_PATCHES, _MOST_IN_A_PATCH = 1 << 17, 1 << 14, 3, 1 << 22
_LEAST_NORMAL = FORMATS["float32"].least_normal


@dataclass(frozen=True)
class Grade:
    excuse: Excuse | None = None
    """What makes it minor, if anything does."""
    outer_ratio: float = math.inf
    """Error over the outer limit."""


def grade_of(result: Result | None) -> Grade:
    """Grade a result that breaks its contract. Each excuse adds to those before, and the first that serves counts."""
    if not result or _is_strict(result):
        return Grade()
    ratio = _outer_ratio(result)
    if ratio <= 1:
        return Grade("rounding", ratio)
    return Grade(next((excuse for excuse, rest in _excused(result) if _outer_ratio(rest) <= 1), None), ratio)


def _is_strict(result: Result) -> bool:
    """Whether the contract asks for more precision than "ieee" does."""
    contract, usual = result.contract, default_accumulator(*input_formats(result.program))
    wider = contract.accumulate and FORMATS[contract.accumulate].precision > usual.precision
    return bool(wider) or contract.intermediates == "accumulator"


def _outer_ratio(result: Result) -> float:
    """Intervals decide on NaN, Inf and the ends of the range, which the noisy runs leave out."""
    whole = result.program.work <= _MOST_PROVED_WHOLE
    if whole and (ratio := _proved_ratio(result)) > 1:
        return ratio
    found = carefully(outer := replace(result, outer=True), quickly(outer))
    places = [(name, at) for name, survey in found.surveys.items() for at in survey.doubts if not whole]
    patches = (
        result.part(name, result.patch(name, at, _PATCH, neighbours=False)) for name, at in places[:_MOST_PATCHES]
    )
    ratios = () if found.rejects else (_proved_ratio(x) for x in patches if x.program.work <= _MOST_IN_A_PATCH)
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
    if not result.contract.flushes and all(fmt.integer or fmt.least_normal <= _LEAST_NORMAL for fmt in formats):
        result = replace(result, contract=replace(result.contract, subnormals="flush"))
        yield "flush", result
    special, extreme = not all(np.isfinite(x).all() for x in inputs.values()), _without_extremes(result, inputs)
    if not (special or extreme):
        return
    truths = true_values(result.backend, program, result.inputs)
    if special and any(map(np.any, (spread := _spread(on_host(result.got), truths)).values())):
        yield "spread", (result := _put_right(result, truths, spread))
    if extreme:
        others = true_values(result.backend, program, {**result.inputs, **extreme})
        # A NaN that is lost stays wrong, unless it is the extreme values that make it.
        moved = {name: (x != others[name]) & (np.isfinite(x) | (not special)) for name, x in truths.items()}
        yield "range", _put_right(result, truths, moved)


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


def _spread(got: Mapping[str, Array], truths: Mapping[str, Floats]) -> dict[str, Bools]:
    """The NaNs and Infs that lie at an index of the first axis where some true value is one."""
    spread = {}
    for name, x in got.items():
        alike = [y for other, y in truths.items() if other == name or (min(x.ndim, y.ndim) > 1 and len(y) == len(x))]
        rows = np.logical_or.reduce([(~np.isfinite(y)).any(axis=tuple(range(1, y.ndim))) for y in alike])
        spread[name] = ~np.isfinite(decode(x)[0]) & np.reshape(rows, np.shape(rows) + (1,) * (x.ndim - 1))
    return spread


def _put_right(result: Result, truths: Mapping[str, Floats], where: Mapping[str, Bools]) -> Result:
    got = on_host(result.got)
    right = {name: np.where(where[name], encode(truths[name], format_of(x.dtype)), x) for name, x in got.items()}
    return replace(result, got=right)
