"""Running a program on estimates."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from oracles.device import rules
from oracles.device.estimate import Context, Estimate, Settings
from oracles.device.library import Library, Tensor
from oracles.device.roundings import narrowed
from oracles.device.values import VALUES
from oracles.formats import FORMATS, STORAGE
from oracles.programs import evaluate
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program
from oracles.programs.rules.functions import FUNCTIONS
from oracles.programs.rules.integers import MOST_EXACT
from oracles.programs.uses import uses_of

_SUMS = ("sum", "cumulative_sum", "matmul")
_SCALING = ("multiply", "divide", "allow")


class Unsure(Exception):
    """An integer wraps around, or is too large for float64. Only the host follows that."""


def can_screen(program: Program) -> bool:
    """Whether a GPU can take the first pass over a program. It cannot in float64, having no wider format."""
    known = all(step.primitive in VALUES or not step.args for step in program.steps)
    whole_bytes = all(STORAGE[program.output(name).fmt].bits % 8 == 0 for name in program.outputs)
    filled = all(math.prod(step.shape) for step in program.steps)
    return known and whole_bytes and filled and evaluate.working_dtype(program) is np.float64


def estimates(
    lib: Library, program: Program, output: str, load: Callable[[str], Tensor], settings: Settings
) -> list[Estimate]:
    """One output by each of its formulas, before its last rounding. `load` gives an input in float64."""
    held, last, out = dict[int, Estimate](), uses_of(program).last, STORAGE[program.output(output).fmt]
    final = _last_roundings(program, output)
    for number, at in enumerate(_contexts(lib, program, settings)):
        step, fmt = at.step, STORAGE[at.step.fmt]
        if not math.prod(step.shape):
            continue
        if not step.args:
            result = _input(at, load(step.options[0])) if step.primitive == "input" else _source(at, program)
        elif step.primitive == "narrow" and number in final and fmt == out:
            result = held[step.args[0]]
        else:
            result = rules.apply(at, [held[arg] for arg in step.args])
        for narrow in at.freedom.narrowings:
            result = result if number in final and narrow == out else narrowed(at, result, narrow)
        if fmt.integer and fmt.name != "bool" and PRIMITIVES[step.primitive].rounds:
            low, high = at.ends(result)
            if not (max(fmt.lowest, 1 - MOST_EXACT) <= low.min() and high.max() <= min(fmt.largest, MOST_EXACT - 1)):
                raise Unsure
        held[number] = result
        for arg in (arg for arg in set(step.args) if last[arg] == number):
            del held[arg]
    return [held[number] for number in program.outputs[output]]


def _contexts(lib: Library, program: Program, settings: Settings) -> Iterator[Context]:
    """Work out what is wanted of each step. A built-in op rounds nothing on the way, and keeps exact sums exact."""
    before_sum, sized = set[int](), {formulas[0] for formulas in program.outputs.values()}
    for number, step in reversed(list(enumerate(program.steps))):
        effect = PRIMITIVES[step.primitive].effect
        if step.primitive in _SUMS or (number in before_sum and effect != "decides"):
            before_sum.update(step.args)
        if number in sized and step.primitive not in _SUMS and (effect == "passes" or step.primitive in _SCALING):
            sized.update(step.args[: 1 if step.primitive in ("divide", "allow") else None])
    freedoms, inexact = evaluate.freedoms_of(program, settings.contract), set[int]()
    for number, (step, freedom) in enumerate(zip(program.steps, freedoms, strict=True)):
        if settings.built_in:
            freedom = replace(freedom, rounding=replace(freedom.rounding, scaled=False), narrowings=())
        inherits = PRIMITIVES[step.primitive].effect != "decides" and not inexact.isdisjoint(step.args)
        rounds = step.primitive in (*_SUMS, "add", "multiply") and freedom.rounding.scaled
        if (inherits or rounds or step.primitive in FUNCTIONS) and not STORAGE[step.fmt].integer:
            inexact.add(number)
        yield Context(
            lib,
            step,
            freedom,
            settings,
            settings.statistical and number in before_sum,
            number in sized,
            number not in inexact and not freedom.rounding.scaled,
        )


def _last_roundings(program: Program, output: str) -> set[int]:
    """The steps whose results are only moved on their way out, so that the comparison does their rounding."""
    found = set(program.outputs[output])
    for number in range(max(found), -1, -1):
        if number in found and program.steps[number].primitive in ("reshape", "view"):
            found.update(program.steps[number].args)
    return found


def _input(at: Context, values: Tensor) -> Estimate:
    x, name = Estimate.exactly(values), at.freedom.rounding.contract.inputs
    if name and FORMATS[name].stored and not (STORAGE[at.step.fmt].integer or at.settings.built_in):
        return narrowed(at, x, FORMATS[name], chops=True, relative=False)
    return x


def _source(at: Context, program: Program) -> Estimate:
    """A constant or a range. A lone number has the allowance that the host gives it."""
    if at.step.primitive == "arange":
        return Estimate.exactly(at.lib.cast(at.lib.arange(at.step.shape[0]), "float64"))
    values = np.asarray(program.constants[at.step.options[0]], np.float64)
    if values.ndim:
        return _input(at, at.lib.upload(values))
    x = Estimate.exactly(at.lib.upload(values))
    if (legal := evaluate.apply(at.freedom, at.step, [values])).exact:
        return x
    radius = min(values - legal.low, legal.high - values)
    return x.widened(at.lib.upload(np.array(radius)), None) if 0 < radius < math.inf else x
