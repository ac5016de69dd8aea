"""A finding as a short program that needs only the kernel and its array library, and exits with 1 while it stands."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from auditor.engine.judge.measured import witness_of as measured_witness
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import Witness
from auditor.engine.script import kernels, settings
from auditor.engine.script.arrays import Arrays, literal
from auditor.errors import Unavailable
from auditor.model.cause import FATAL, LEAK, REBOUND, SUSPECT, VALUES
from auditor.model.saved import Saved
from auditor.ops.case import Case
from auditor.ops.nesting import is_nested
from auditor.ops.running import GRAD_OUTPUT, OUT
from auditor.ops.traced import Calling
from auditor.targets import switches
from auditor.targets.call import Call, call_of
from auditor.targets.target import ALONGSIDE, Target
from auditor.targets.triton import autotuning
from oracles.formats.rounding import decode
from strategies.buffers import Arena, View
from strategies.layouts import Layout
from strategies.repeating import some_values
from strategies.settings import DIRTY, GRAPH, SIDE_STREAM

_RESERVED = {
    "kernel",
    "memory",
    "device",
    "view",
    "place",
    "outputs",
    "result",
    "got",
    "before",
    "sys",
    "np",
    "torch",
    "jax",
    "jnp",
    "inf",
    "nan",
    *settings.VARIABLES,
}
_CHANCE_OF_LUCK, _MOST_REPEATS = 1e-4, 2000
_OUTSIDE, _CHANGED = "memory:outside", "memory:input"


def script_of(
    saved: Saved, target: Target, source: str, cases: list[Case], witness: Witness | None, other: Case | None
) -> str:
    """`cases` are the calls to make, of which the last fails. `source` is where the script finds the kernel.
    `other` is the second call of the last one's setting.

    Raises Unavailable for a finding that no such program can show.
    """
    symptom, case = saved.cause.symptom, cases[-1]
    if symptom in (LEAK, REBOUND) or symptom.startswith("arguments") or case.params.get(ALONGSIDE):
        raise Unavailable("a script cannot show a leak, a rebound or invalid argument, or a second thread")
    if any(is_nested(name) for name in target.parameters if not name.startswith(autotuning.PREFIX)):
        raise Unavailable("a script cannot build arguments that are nested")
    if patched := [name for name in saved.environment.carried if name not in switches.NAMES]:
        raise Unavailable(f"a script cannot set {patched[0]} as the test did")
    calls = [call_of(each, target) for each in cases]
    separate = len(cases) == 1 and not target.blas and _needs_no_arena(case, symptom, witness)
    arrays = Arrays(
        target.arrays, saved.environment.device, [x for x, _ in calls], target.bfloat16 == "native", separate
    )
    body = [
        line
        for call, arena in calls[:-1]
        for line in (*_made(call, arena, case, arrays), *arrays.around(call, _launch(call, case, target, arrays)), "")
    ]
    own = _lines(*calls[-1], case, target, arrays, symptom, witness)
    second = _lines(*call_of(other, target), other, target, arrays, "", None) if other else None
    body += settings.body(case.setting, symptom, arrays, own, second)
    if rate := saved.cause.rate:
        repeats = min(math.ceil(math.log(_CHANCE_OF_LUCK) / math.log1p(-min(rate, 0.9))), _MOST_REPEATS)
        body = [f"for _ in range({repeats}):  # it fails only now and then", *(f"    {x}".rstrip() for x in body)]
    title = f"{target.name} in {saved.dtype}, {saved.finding.kind}: {saved.finding.cause}"
    head = textwrap.wrap(f"{title if title.isprintable() else repr(title)}.", 110)
    parts = [
        [*(f"# {line}" for line in head), "# This program exits with status 1 for as long as that is so."],
        [*_guards(symptom), *kernels.before_imports(saved.environment, arrays), *arrays.imports],
        list(kernels.switches(saved.environment)),
        [*kernels.definition(target, source), *autotuning.script(case.params)],
        settings.allocator(case.setting, symptom, arrays),
        arrays.setup,
        body,
    ]
    return kernels.with_imports("\n\n".join("\n".join(part) for part in parts if part) + "\n")


def witness_of(trial: Trial, symptom: str) -> Witness | None:
    """The element that a script watches, with the results that are legal there."""
    if symptom == SUSPECT and (found := trial.with_measured_verdict().measured):
        return measured_witness(found, trial.case)
    if trial.in_place:
        return trial.in_place.witness
    return trial.measurement.confirm() if symptom in (VALUES, SUSPECT) and trial.measurement else None


def _needs_no_arena(case: Case, symptom: str, witness: Witness | None) -> bool:
    """Whether neither the operands' layouts nor the NaN around them can play a part."""
    if any(layout != Layout() for layout in case.layouts.values()) or symptom in (_OUTSIDE, _CHANGED, *FATAL):
        return False
    if case.setting in (SIDE_STREAM, GRAPH):  # whose calls must find other values at the same addresses
        return False
    ordinary = all(np.isfinite(decode(some_values(case.operands[name]))).all() for name in case.signature.inputs)
    ordinary &= case.setting != DIRTY
    return not (witness and ordinary and any(math.isnan(part.got) for part in witness.parts))


def _guards(symptom: str) -> Iterator[str]:
    if symptom == "crash":
        yield 'if os.fork():  # the rest runs in a child process\n    sys.exit("it crashed" if os.wait()[1] else 0)\n'
    if symptom == "hang":
        yield "faulthandler.dump_traceback_later(60, exit=True)\n"


def _variable(name: str) -> str:
    return name.replace("[", "_").replace("]", "") + "_" * (name in _RESERVED)


def _views(arguments: Mapping[str, Any]) -> dict[str, View]:
    """By variable."""
    found: dict[str, View] = {}
    for name, value in arguments.items():
        parts = {f"{name}[{at}]": each for at, each in enumerate(value)} if isinstance(value, tuple) else {name: value}
        found |= {_variable(key): each for key, each in parts.items() if isinstance(each, View)}
    return found


def _lines(
    call: Call, arena: Arena, case: Case, target: Target, arrays: Arrays, symptom: str, witness: Witness | None
) -> settings.Lines:
    made = [
        *_made(call, arena, case, arrays),
        *[f"before = {arrays.copy('memory')}"] * (symptom in (_OUTSIDE, _CHANGED)),
    ]
    outputs = [_output(name, call, arena, case, target, arrays) for name in case.signature.outputs]
    launch, checks = _launch(call, case, target, arrays), _judged(call, arena, case, target, arrays, symptom, witness)
    return settings.Lines(made, launch, list(arrays.around(call, launch)), outputs, list(checks))


def _made(call: Call, arena: Arena, case: Case, arrays: Arrays) -> Iterator[str]:
    large = {arena.views[name]: values for name, values in case.repeating.items()}
    for name, view in _views(call.arguments).items():
        yield f"{name} = {arrays.made(view, call, large.get(view))}"


def _launch(call: Call, case: Case, target: Target, arrays: Arrays) -> list[str]:
    names = {id(view): name for name, view in _views(call.arguments).items()}

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(text, value))},)"
        return arrays.passed(names[id(value)], value) if isinstance(value, View) else literal(value)

    given = {name: text(value) for name, value in call.arguments.items() if not name.startswith(autotuning.PREFIX)}
    calling: Calling = getattr(target.op, "calling", Calling())
    seeds = given.pop(GRAD_OUTPUT) if calling.by_autograd else ""
    leading = dict.fromkeys([*target.positional, *calling.arguments[: calling.positional]])
    listed = [*(given.pop(name) for name in leading if name in given), *(f"{x}={y}" for x, y in given.items())]
    launch = f"kernel({', '.join(listed)})"
    wanted = [_variable(name.removeprefix("grad_")) for name in case.signature.outputs]
    if seeds:
        return arrays.gradients(launch, wanted, seeds)
    is_lone_gradient = len(call.returns) == 1 and next(iter(call.returns)).startswith("grad_")
    return [f"result = {launch}", *["result = result[0] if isinstance(result, tuple) else result"] * is_lone_gradient]


def _returned(call: Call, target: Target) -> dict[str, str]:
    if any(name.startswith((f"{OUT}[", f"{OUT}.")) for name in call.returns):
        return {name: name.replace(OUT, "result", 1) for name in call.returns}
    if len(call.returns) == 1 and not getattr(target.op, "calling", Calling()).by_autograd:
        return dict.fromkeys(call.returns, "result")
    return {name: f"result[{at}]" for at, name in enumerate(call.returns)}


def _output(name: str, call: Call, arena: Arena, case: Case, target: Target, arrays: Arrays) -> str:
    """An expression for an output, after the call."""
    if name in call.returns or arrays.separate:
        return arrays.fetched(
            _returned(call, target).get(name) or _holder(name, call, arena), case.format_of(name).name
        )
    return arrays.view("memory", arena.views[name])


def _judged(
    call: Call, arena: Arena, case: Case, target: Target, arrays: Arrays, symptom: str, witness: Witness | None
) -> Iterator[str]:
    returned = _returned(call, target)
    if symptom == "malformed":
        for name, (shape, dtype) in call.returns.items():
            yield f"assert tuple({returned[name]}.shape) == {shape} and {dtype!r} in str({returned[name]}.dtype)"
    elif symptom in (_OUTSIDE, _CHANGED):
        for name in (x for x in arena.views if x in (*case.signature.outputs, *target.overwrites)):
            yield from (f"{arrays.view(memory, arena.views[name])}[...] = 0" for memory in ("memory", "before"))
        yield "if (memory != before).any():"
        yield '    sys.exit("it wrote to memory that is not its output")'
    elif witness:
        name, index = witness.output, f"[{', '.join(map(str, witness.index)) or '()'}]"
        array = _output(name, call, arena, case, target, arrays)
        which = max(range(len(witness.parts)), key=lambda at: not witness.parts[at].passes)
        part, suffix = witness.parts[which], (".real", ".imag")[which] if len(witness.parts) == 2 else witness.part
        yield f"got = {'complex' if suffix else 'float'}({array}{index}){suffix}"
        low, high = literal(part.low), literal(part.high)
        if math.isnan(part.low):
            wrong, legal = "got == got", "nan"
        elif part.low == part.high:
            wrong, legal = f"got != {low}", low
        else:
            wrong, legal = f"not {low} <= got <= {high}", f"from {low} to {high}"
        wrong += " and got == got" * (math.isinf(part.true) and not math.isnan(part.got))
        yield f"if {wrong}:"
        yield f'    sys.exit(f"{name}{index * bool(witness.index)}{suffix} is {{got}}, and should be {legal}")'


def _holder(output: str, call: Call, arena: Arena) -> str:
    """The variable of an output that the kernel writes into."""
    return next(name for name, view in _views(call.arguments).items() if view == arena.views[output])
