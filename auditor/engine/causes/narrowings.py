"""The places at which a kernel may round a program to a narrower format, and simulating one that does."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.evaluate import evaluate
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Origin, Program
from oracles.programs.simulation import rounding_after

_MOST_CALLS = 40
_ANYTHING = -math.inf, math.inf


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


def says_nothing(failure: Measurement, contract: Contract) -> bool:
    """Whether anything at all is legal for the worst element, as it may be after an overflow in a narrow format."""
    return _ends(failure, contract, _program(failure.case)) == _ANYTHING


def _ends(failure: Measurement, contract: Contract, program: Program) -> tuple[float, float]:
    assert failure.worst
    output, index = failure.worst
    x = evaluate(program, failure.case.operands, contract)[output][0]
    return x.low[index], x.high[index]


def of_calls(program: Program, fmt: Format, contract: Contract) -> Iterator[Relaxation]:
    def field(how: str, *origins: Origin) -> dict[str, Any]:
        added = [f"{origin.place} {origin.call} {how} {fmt}" for origin in origins]
        return {"narrowed": ", ".join(filter(None, [contract.narrowed, *added]))}

    calls: dict[Origin, set[str]] = {}
    for step in program.steps:
        rounds = PRIMITIVES[step.primitive].rounds and step.args and "widening" not in step.kinds
        if rounds and STORAGE[step.fmt].precision > fmt.precision:
            calls.setdefault(program.origins[step.origin], set()).update(step.kinds)
    named = [origin for origin in calls if origin.place][:_MOST_CALLS]
    for origin in (*named, *dict.fromkeys(each._replace(call="*") for each in named)):
        what = origin.call.replace("_backward", "'s gradient")
        line = f"{origin.where}: {origin.text}"
        text = f"rounds {'every result' if what == '*' else f'the result of {what}'} to {fmt}, at {line}"
        reproduces = Simulation([partial(_results, origin)], fmt)
        yield Relaxation(field("to", origin), text, fmt.precision + 0.6 - 0.05 * (what == "*"), reproduces=reproduces)
        if "sum" in calls.get(origin, ()):
            text = f"errs as if it accumulated {what} in {fmt}, at {line}"
            yield Relaxation(field("in", origin), text, fmt.precision + 0.1, resembles=is_slight)
    if products := [origin for origin in named if "product" in calls[origin]]:
        text = f"narrows the operands and the results of its matrix products to {fmt}, as autocast does"
        reproduces = Simulation([around_products, around_calls], fmt)
        yield Relaxation(
            {"inputs": fmt.name, **field("to", *products)}, text, fmt.precision + 0.4, reproduces=reproduces
        )


def is_slight(failure: Measurement) -> bool:
    """Whether the error is small. On a long case, a narrow format's bound would allow a lost term too."""
    return not failure.gross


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


def operands(program: Program) -> set[int]:
    return {arg for step in program.steps if "product" in step.kinds for arg in step.args}


def around_products(program: Program) -> set[int]:
    """The operands and results of the matrix products, which are what autocast narrows."""
    return operands(program) | {at for at, step in enumerate(program.steps) if "product" in step.kinds}


def around_calls(program: Program) -> set[int]:
    """What enters and leaves each call that has a matrix product, as when a linear layer and its bias are narrowed."""
    calls = {step.origin for step in program.steps if "product" in step.kinds}
    inside = [step.origin in calls and bool(step.args) for step in program.steps]
    crossing = {arg for at, step in enumerate(program.steps) for arg in step.args if inside[arg] != inside[at]}
    chosen = crossing | {at for at in outputs(program) if inside[at]}
    return {at for at in chosen if not STORAGE[program.steps[at].fmt].integer}


def inputs(program: Program) -> set[int]:
    """The arguments, and the arrays that the reference holds, such as a module's weights."""
    return {
        at
        for at, step in enumerate(program.steps)
        if ("input" in step.kinds or ("constant" in step.kinds and step.shape)) and not STORAGE[step.fmt].integer
    }


def outputs(program: Program) -> set[int]:
    return {
        at for formulas in program.outputs.values() for at in formulas if not STORAGE[program.steps[at].fmt].integer
    }
