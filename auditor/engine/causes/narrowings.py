"""The relaxations that a reference's program offers, above all a narrower format for one of its calls."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from auditor.engine.causes.relaxation import PARTICULAR, Relaxation
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, STORAGE, Format
from oracles.formats.rounding import decode, round_to
from oracles.libraries import PROMOTED
from oracles.programs.evaluate import evaluate, input_formats
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Origin, Program
from oracles.programs.simulation import rounding_after

_FORMATS = [FORMATS[name] for name in ("float32", "float16", "bfloat16")]
_SUMS = ("sum", "cumulative_sum", "matmul", "scatter_add")
_MOST_CALLS = 40
_ANYTHING = -math.inf, math.inf

NEAR_UNDERFLOW = Relaxation(
    {"subnormals": "flush"},
    "loses bits near underflow, by no more than flushing would",
    reproduces=lambda failure: failure.kind == "inaccurate",
)
"""For a kernel that flushing excuses, though nothing is seen to become zero. Splitting float32 into tf32s does that."""


@dataclass(frozen=True)
class Simulation:
    """A kernel that rounds one of these sets of steps to a format, in one of these directions."""

    steps: Sequence[Callable[[Program], set[int]]]
    fmt: Format
    directions: Sequence[str] = ("nearest",)

    def programs(self, program: Program) -> Iterator[Program]:
        for chosen in dict.fromkeys(frozenset(steps(program)) for steps in self.steps):
            yield from (rounding_after(program, chosen, self.fmt, direction) for direction in self.directions)

    def __call__(self, failure: Measurement) -> bool:
        """Whether a failure's results are legal for such a kernel."""
        case = failure.case
        for program in self.programs(_program(case)):
            if not measure(replace(case, op=replace(case.op, program=program)), failure.got, failure.contract).kind:
                ends = _ends(failure, failure.contract, program)
                # A simulation that overflows allows too much to show anything about a finite result.
                return not any(map(math.isinf, ends)) or (failure.kind == "nonfinite" and ends != _ANYTHING)
        return False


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
        directed = Simulation([_outputs], out, ("chop", "away", "up", "down"))
        yield Relaxation(
            {"rounding": "any"}, "does not round to nearest even", out.precision + 0.3, reproduces=directed
        )
        yield Relaxation(
            {"extra_roundings": 1},
            f"errs as if it stored each step in {out}",
            out.precision + 0.2,
            resembles=_is_slight,
        )
    if program.products and accumulator.precision > FORMATS["tf32"].precision:
        what = "its inputs" if _operands(program) <= _inputs(program) else "the operands of its matrix products"
        text = f"narrows {what} to tf32"
        reproduces = Simulation([_operands], FORMATS["tf32"], ("nearest", "chop", "away"))
        yield Relaxation({"inputs": "tf32"}, text, 11.7, reproduces=reproduces)
    if program.products and any(fmt.bits == 8 for fmt in input_formats(program)):
        text = "accumulates with 14 bits, as float8 tensor cores do"
        yield Relaxation(PROMOTED, f"{text}, for {PROMOTED['promote_every']} terms at a time", 14.1)
        yield Relaxation(PROMOTED | {"promote_every": None}, text, 14)
    places = [_inputs, _operands, _around_products, _around_calls] if program.products else [_inputs]
    for fmt in (fmt for fmt in _FORMATS if fmt.precision < accumulator.precision):
        text, reproduces = f"narrows its inputs to {fmt}", Simulation(places, fmt, ("nearest", "chop"))
        yield Relaxation({"inputs": fmt.name}, text, fmt.precision + 0.7, reproduces=reproduces)
        # What cannot be simulated is only offered in a format that the kernel has some reason to use.
        if fmt == out or out.precision > FORMATS["float16"].precision:
            text = f"errs as if it computed in {fmt} throughout"
            yield Relaxation({"accumulate": fmt.name}, text, fmt.precision, resembles=partial(_is_held_by, fmt))
        yield from (each for each in _of_calls(program, fmt, contract) if fmt == out or each.reproduces)


def says_nothing(failure: Measurement, contract: Contract) -> bool:
    """Whether anything at all is legal for the worst element, as it may be after an overflow in a narrow format."""
    return _ends(failure, contract, _program(failure.case)) == _ANYTHING


def _ends(failure: Measurement, contract: Contract, program: Program) -> tuple[float, float]:
    assert failure.worst
    output, index = failure.worst
    x = evaluate(program, failure.case.operands, contract)[output][0]
    return x.low[index], x.high[index]


def _of_calls(program: Program, fmt: Format, contract: Contract) -> Iterator[Relaxation]:
    def field(how: str, *origins: Origin) -> dict[str, Any]:
        added = [f"{origin.place} {origin.call} {how} {fmt}" for origin in origins]
        return {"narrowed": ", ".join(filter(None, [contract.narrowed, *added]))}

    calls: dict[Origin, set[str]] = {}
    for step in program.steps:
        if PRIMITIVES[step.primitive].rounds and STORAGE[step.fmt].precision > fmt.precision and step.args:
            calls.setdefault(program.origins[step.origin], set()).add(step.primitive)
    named = [origin for origin in calls if origin.place and calls[origin] != {"widen"}][:_MOST_CALLS]
    for origin in (*named, *dict.fromkeys(each._replace(call="*") for each in named)):
        what = origin.call.replace("_backward", "'s gradient")
        line = f"{origin.where}: {origin.text}"
        text = f"rounds {'every result' if what == '*' else f'the result of {what}'} to {fmt}, at {line}"
        reproduces = Simulation([partial(_results, origin)], fmt)
        yield Relaxation(field("to", origin), text, fmt.precision + 0.6 - 0.05 * (what == "*"), reproduces=reproduces)
        if calls.get(origin, set()).intersection(_SUMS):
            text = f"errs as if it accumulated {what} in {fmt}, at {line}"
            yield Relaxation(field("in", origin), text, fmt.precision + 0.1, resembles=_is_slight)
    if products := [origin for origin in named if "matmul" in calls[origin]]:
        text = f"narrows the operands and the results of its matrix products to {fmt}, as autocast does"
        reproduces = Simulation([_around_products, _around_calls], fmt)
        yield Relaxation(
            {"inputs": fmt.name, **field("to", *products)}, text, fmt.precision + 0.4, reproduces=reproduces
        )


def _is_slight(failure: Measurement) -> bool:
    """Whether the error is small. On a long case, a narrow format's bound would allow a lost term too."""
    return not failure.gross


def _is_held_by(fmt: Format, failure: Measurement) -> bool:
    """Whether the error is slight, and the wrong outputs hold only numbers of this format."""
    results = (decode(failure.got[name]) for name in failure.wrong_outputs)
    return _is_slight(failure) and all(np.array_equal(round_to(x, fmt), x, equal_nan=True) for x in results)


def _program(case: Case) -> Program:
    assert case.program
    return case.program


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


def _around_products(program: Program) -> set[int]:
    """The operands and results of the matrix products, which are what autocast narrows."""
    return _operands(program) | {at for at, step in enumerate(program.steps) if step.primitive == "matmul"}


def _around_calls(program: Program) -> set[int]:
    """What enters and leaves each call that has a matrix product, as when a linear layer and its bias are narrowed."""
    calls = {step.origin for step in program.steps if step.primitive == "matmul"}
    inside = [step.origin in calls and bool(step.args) for step in program.steps]
    crossing = {arg for at, step in enumerate(program.steps) for arg in step.args if inside[arg] != inside[at]}
    chosen = crossing | {at for at in _outputs(program) if inside[at]}
    return {at for at in chosen if not STORAGE[program.steps[at].fmt].integer}


def _inputs(program: Program) -> set[int]:
    """The arguments, and the arrays that the reference holds, such as a module's weights."""
    return {
        at
        for at, step in enumerate(program.steps)
        if (step.primitive == "input" or (step.primitive == "constant" and step.shape))
        and not STORAGE[step.fmt].integer
    }


def _outputs(program: Program) -> set[int]:
    return {
        at for formulas in program.outputs.values() for at in formulas if not STORAGE[program.steps[at].fmt].integer
    }
