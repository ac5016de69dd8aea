"""The places at which a kernel may round a program to a narrower format."""

import math
from collections.abc import Container, Iterable, Iterator
from functools import partial
from typing import Any

from auditor.engine.causes.relaxation import Place, Relaxation, Simulation, Steps
from auditor.engine.judge.values import Measurement
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.primitive import PRIMITIVES, Kind
from oracles.programs.program import Origin, Program
from oracles.programs.rounding import lacks
from oracles.programs.uses import uses_of

_MOST_CALLS, _MOST_ARGUMENTS = 40, 6


def of_inputs(program: Program, fmt: Format) -> Iterator[Relaxation]:
    """Roundings of the inputs, and of the operands of products. One field of the contract allows them all."""
    fields, either = {"inputs": fmt.name}, ("nearest", "chop", *["away"] * (not fmt.stored))
    subjects: dict[str, list[Place]] = {"its inputs": [inputs, arguments]}
    names = list(program.inputs)[:_MOST_ARGUMENTS] if len(program.inputs) > 1 else []
    subjects |= {name: [partial(arguments, name=name)] for name in names}
    if program.products:
        subjects["its inputs"] += [around_products, around_calls]
        subjects["the operands of its matrix products"] = [operands]
        subjects |= {
            f"{name} times its scale": [partial(_scaled, name, base) for base in (1, math.log2(math.e))]
            for name in _scaled_operands(program)
        }
    for subject, places in subjects.items():
        if any(lacks(fmt, _held_in(program, at)) or scaled for at, scaled in places[0](program).items()):
            yield Relaxation(fields, f"narrows {subject} to {fmt}", simulation=Simulation(places, fmt, either))


def of_calls(program: Program, fmt: Format, contract: Contract) -> Iterator[Relaxation]:
    """Roundings of what one call of the reference gives, or each call on one of its lines."""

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
        what, line = origin.call.replace("_backward", "'s gradient"), f"at {origin.where}: {origin.text}"
        subjects: dict[str, list[Place]] = {
            "every result" if what == "*" else f"the result of {what}": [partial(_results, origin)]
        }
        first = next(iter(subjects.values()))
        first += [partial(_inside, origin, None, part) for part in (0, 1)]
        subjects.setdefault("every result" if what == "*" else f"every step of {what}", []).append(
            partial(_inside, origin, None, None)
        )
        if what != "*" and "exponential" in calls[origin]:
            subjects[f"the result of {what}"].append(partial(_weights, origin))
        if what != "*" and {"product", "addition"} <= calls[origin]:
            subjects[f"the matrix product in {what}"] = [partial(_inside, origin, "product", None)]
        for subject, places in subjects.items():
            text = f"rounds {subject} to {fmt}, {line}"
            yield Relaxation(field("to", origin), text, simulation=Simulation(places, fmt))
            text, chopping = f"rounds {subject} towards zero to {fmt}, {line}", Simulation(places, fmt, ["chop"])
            yield Relaxation(field("to", origin) | {"rounding": "any"}, text, simulation=chopping, is_biased=True)
        if "sum" in calls.get(origin, ()):
            text = f"errs as if it accumulated {what} in {fmt}, {line}"
            yield Relaxation(field("in", origin), text, resembles=is_slight)
    if products := [origin for origin in named if "product" in calls[origin]]:
        text = f"narrows the operands and the results of its matrix products to {fmt}, as autocast does"
        simulation = Simulation([around_products, around_calls], fmt)
        yield Relaxation({"inputs": fmt.name, **field("to", *products)}, text, simulation=simulation)


def of_skipped_casts(program: Program, accumulator: Format) -> Iterator[Relaxation]:
    """Quantising casts that are left out: those of one line, or all."""
    casts = {program.origins[step.origin]: step.fmt for step in program.steps if "quantiser" in step.kinds}
    texts: dict[tuple[Origin, ...], str] = {
        (x,): f"skips the cast to {casts[x]}, at {x.where}: {x.text}" for x in list(casts)[:_MOST_CALLS]
    }
    if len(casts) > 1:
        texts[tuple(casts)] = f"skips its casts to {' and '.join(dict.fromkeys(casts.values()))}"
    for origins, text in texts.items():
        yield Relaxation({"skip_casts": True}, text, simulation=Simulation([partial(_skipped, origins)], accumulator))


def _skipped(origins: Container[Origin], program: Program) -> Steps:
    own = (at for at, x in enumerate(program.steps) if "quantiser" in x.kinds and program.origins[x.origin] in origins)
    return dict.fromkeys(own, (1.0, False, True))


def is_slight(failure: Measurement) -> bool:
    """Whether the error is small. On a long case, a narrow format's bound would allow a lost term too."""
    return not failure.gross


def _floats(program: Program, numbers: Iterable[int]) -> Steps:
    return {at: () for at in numbers if not STORAGE[program.steps[at].fmt].integer}


def _held_in(program: Program, number: int) -> Format:
    """The narrowest format that is known to hold a step's values."""
    while (step := program.steps[number]).kinds & {"move", "widening"}:
        number = step.args[0]
    return STORAGE[step.fmt]


def _results(origin: Origin, program: Program) -> Steps:
    """The steps of a call, or of every call on a line, whose results leave that call."""
    origins = [each._replace(call="*") if origin.call == "*" else each for each in program.origins]
    used = {arg for step in program.steps for arg in step.args if program.steps[arg].origin != step.origin}
    used.update(number for formulas in program.outputs.values() for number in formulas)
    return _floats(program, (at for at in used if origins[program.steps[at].origin] == origin))


def _inside(origin: Origin, kind: Kind | None, which: int | None, program: Program) -> Steps:
    """The steps of a call or a line that are of some kind, or else round. A line may make one call several times."""
    origins = [each._replace(call="*") if origin.call == "*" else each for each in program.origins]
    own = ((at, step) for at, step in enumerate(program.steps) if origins[step.origin] == origin and step.args)
    steps = [at for at, step in own if (kind in step.kinds if kind else PRIMITIVES[step.primitive].rounds)]
    return _floats(program, steps if which is None else steps[which : which + 1] * (origin.call != "*"))


def _weights(origin: Origin, program: Program) -> Steps:
    return dict.fromkeys(_inside(origin, "exponential", None, program), (1.0, True))


def _scaled_operands(program: Program) -> dict[str, int]:
    """The products whose result is then multiplied by a constant, by the argument that is their first operand."""
    found, divisors = dict[str, int](), uses_of(program).divisor
    for number, step in enumerate(program.steps):
        if "product" in step.kinds and 0 < divisors[number] < math.inf:
            while (step := program.steps[step.args[0]]).kinds & {"move", "widening"}:
                pass
            found |= {step.options[0]: number} if "input" in step.kinds else {}
    return found


def _scaled(name: str, base: float, program: Program) -> Steps:
    """Such an operand, times that constant."""
    if (product := _scaled_operands(program).get(name)) is None:
        return {}
    return {program.steps[product].args[0]: (base / uses_of(program).divisor[product],)}


def operands(program: Program) -> Steps:
    return _floats(program, (arg for step in program.steps if "product" in step.kinds for arg in step.args))


def around_products(program: Program) -> Steps:
    """The operands and results of the matrix products, which are what autocast narrows."""
    return operands(program) | _floats(program, (at for at, x in enumerate(program.steps) if "product" in x.kinds))


def around_calls(program: Program) -> Steps:
    """What enters and leaves each call that has a matrix product, as when a linear layer and its bias are narrowed."""
    calls = {step.origin for step in program.steps if "product" in step.kinds}
    inside = [step.origin in calls and bool(step.args) for step in program.steps]
    crossing = {arg for at, step in enumerate(program.steps) for arg in step.args if inside[arg] != inside[at]}
    return _floats(program, crossing | {at for at in outputs(program) if inside[at]})


def arguments(program: Program, name: str | None = None) -> Steps:
    steps = enumerate(program.steps)
    return _floats(program, (at for at, step in steps if "input" in step.kinds and name in (None, step.options[0])))


def inputs(program: Program) -> Steps:
    """The arguments, and the arrays that the reference holds, such as a module's weights."""
    held = (at for at, step in enumerate(program.steps) if "constant" in step.kinds and step.shape)
    return arguments(program) | _floats(program, held)


def outputs(program: Program) -> Steps:
    return _floats(program, (at for formulas in program.outputs.values() for at in formulas))
