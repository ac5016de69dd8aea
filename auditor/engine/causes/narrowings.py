"""The relaxations that a reference's program offers, above all a narrower format for one of its calls."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from auditor.engine.causes.relaxation import PARTICULAR, Relaxation
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, STORAGE, Format
from oracles.programs.evaluate import evaluate, input_formats
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Origin, Program
from oracles.programs.simulation import DIRECTIONS, rounding_after

_FORMATS = [FORMATS[name] for name in ("float32", "float16", "bfloat16")]
_SUMS = ("sum", "cumulative_sum", "matmul", "scatter_add")
_MOST_CALLS = 40


def program_relaxations(case: Case, contract: Contract) -> Iterator[Relaxation]:
    program = _program(case)
    accumulator, out = accumulation(contract, *input_formats(program)).fmt, FORMATS[case.out]
    yield Relaxation({"saturate": True}, "saturates instead of overflowing")
    yield Relaxation({"subnormals": "flush"}, "flushes subnormals to zero")
    if contract.intermediates == "accumulator":
        yield Relaxation({"intermediates": "reference"}, "rounds where its reference does", PARTICULAR - 1)
    if contract.max_of_nan == "nan":
        yield Relaxation({"max_of_nan": "either"}, "drops a NaN in a maximum")
    if any(STORAGE[step.fmt].largest > accumulator.largest for step in program.steps):
        yield Relaxation({"accumulate": accumulator.name}, f"overflows {accumulator} where its reference is wider")
    if out.precision < accumulator.precision and not out.integer:
        yield Relaxation({"rounding": "any"}, "does not round to nearest even", out.precision + 0.3)
        yield Relaxation({"extra_roundings": 1}, f"keeps intermediate results in {out}", out.precision + 0.2)
    if program.products and accumulator.precision > FORMATS["tf32"].precision:
        text = "narrows the operands of its matrix products to tf32"
        yield Relaxation({"inputs": "tf32"}, text, 11.7, reproduces=partial(_reproduces, _operands, FORMATS["tf32"]))
    for fmt in (fmt for fmt in _FORMATS if fmt.precision < accumulator.precision):
        text, reproduces = f"narrows its inputs to {fmt}", partial(_reproduces, _inputs, fmt)
        yield Relaxation({"inputs": fmt.name}, text, fmt.precision + 0.7, reproduces=reproduces)
        yield Relaxation({"accumulate": fmt.name}, f"computes in {fmt} throughout", fmt.precision)
        yield from _of_calls(program, fmt, contract)


def _of_calls(program: Program, fmt: Format, contract: Contract) -> Iterator[Relaxation]:
    def field(origin: Origin, how: str) -> dict[str, Any]:
        return {"narrowed": ", ".join(filter(None, [contract.narrowed, f"{origin.place} {origin.call} {how} {fmt}"]))}

    calls: dict[Origin, set[str]] = {}
    for step in program.steps:
        if PRIMITIVES[step.primitive].rounds and STORAGE[step.fmt].precision > fmt.precision and step.args:
            calls.setdefault(program.origins[step.origin], set()).add(step.primitive)
    named = [origin for origin in calls if origin.place and calls[origin] != {"widen"}][:_MOST_CALLS]
    for origin in (*named, *dict.fromkeys(each._replace(call="*") for each in named)):
        what = origin.call.replace("_backward", "'s gradient")
        line = f"{origin.where}: {origin.text}"
        text = f"rounds {'every result' if what == '*' else f'the result of {what}'} to {fmt}, at {line}"
        reproduces = partial(_reproduces, partial(_results, origin), fmt)
        yield Relaxation(field(origin, "to"), text, fmt.precision + 0.6 - 0.05 * (what == "*"), reproduces=reproduces)
        if calls.get(origin, set()).intersection(_SUMS):
            yield Relaxation(field(origin, "in"), f"accumulates {what} in {fmt}, at {line}", fmt.precision + 0.1)


def _program(case: Case) -> Program:
    assert case.op.program
    return case.op.program


def _results(origin: Origin, program: Program) -> set[int]:
    """The steps of a call, or of every call on a line, whose results leave that call."""
    origins = [each._replace(call="*") if origin.call == "*" else each for each in program.origins]
    used = {arg for step in program.steps for arg in step.args if program.steps[arg].origin != step.origin}
    used.update(number for formulas in program.outputs.values() for number in formulas)
    return {
        at for at in used if origins[program.steps[at].origin] == origin and not STORAGE[program.steps[at].fmt].integer
    }


def _operands(program: Program) -> set[int]:
    return {arg for step in program.steps if step.primitive == "matmul" for arg in step.args}


def _inputs(program: Program) -> set[int]:
    return {at for at, step in enumerate(program.steps) if step.primitive == "input" and not STORAGE[step.fmt].integer}


def _reproduces(steps: Callable[[Program], set[int]], fmt: Format, failure: Measurement) -> bool:
    """Whether the kernel's results are legal for a reference that rounds these steps. tf32 is reached in three ways.

    An overflow in that format may leave the worst element with no value, and then anything at all would fit.
    """
    assert failure.worst
    case, program, (output, index) = failure.case, _program(failure.case), failure.worst
    for direction in ["nearest"] if fmt.stored else DIRECTIONS:
        simulated = rounding_after(program, steps(program), fmt, direction)
        if not measure(replace(case, op=replace(case.op, program=simulated)), failure.got, failure.contract).kind:
            (x, *_) = evaluate(simulated, case.operands, failure.contract)[output]
            return not (x.low[index] == -math.inf and x.high[index] == math.inf)
    return False
