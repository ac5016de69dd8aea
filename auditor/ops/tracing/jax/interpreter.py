"""Running a jaxpr on traced values. Calls are opened, loops are unrolled, and branches become choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from auditor.ops.tracing.builder import MOST_STEPS, Builder, Value
from auditor.ops.tracing.jax import arrays, composites, indexing, pointwise, products  # noqa: F401  (they fill the table)
from auditor.ops.tracing.jax.jaxprs import frames_of, opened
from auditor.ops.tracing.jax.table import RULES, format_of, options_for, values_of
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.operations.elementwise import detach, where
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import origin_among
from oracles.programs.program import Origin

_RANDOM = ("random_", "rng_", "threefry", "philox")


@dataclass(frozen=True)
class Interpreter:
    builder: Builder
    caller: Origin
    """What the equations that have no line in the user's code are credited to."""

    def run(self, jaxpr: Any, *args: Value) -> list[Value]:
        body = opened(jaxpr)
        held = dict(zip(body.constvars, getattr(jaxpr, "consts", ()), strict=True))
        held.update(zip(body.invars, args, strict=True))
        recognised = composites.recognised(body.eqns)

        def read(var: Any) -> Value:
            if hasattr(var, "val"):
                return self._constant(var.val, var.aval)
            if not isinstance(held[var], Value):
                held[var] = self._constant(held[var], var.aval)
            return held[var]

        for at, equation in enumerate(body.eqns):
            self.builder.at(origin := self._origin_of(equation))
            try:
                results = Interpreter(self.builder, origin).apply(equation, [read(var) for var in equation.invars])
                if at in recognised:
                    composite, var = recognised[at]
                    results = [composite(read(var)).reshape(results[0].shape)]
            except Refusal as refusal:
                refusal.origin = refusal.origin or origin
                raise
            held.update(zip(equation.outvars, results, strict=True))
        return [read(var) for var in body.outvars]

    def apply(self, equation: Any, args: Sequence[Value]) -> list[Value]:
        name, outs = equation.primitive.name, [var.aval for var in equation.outvars]
        if name.startswith(_RANDOM):
            raise Refusal.random(name)
        if name in _CONTROL:
            results = _CONTROL[name](self, equation, *args)
        elif name in RULES:
            results = RULES[name](*args, **options_for(name, equation.params, builder=self.builder, out=outs[0]))
        else:
            raise Refusal.no_rule(name)
        results = [results] if isinstance(results, Value) else results
        if [x.shape for x in results] != [out.shape for out in outs]:
            raise Refusal.no_rule(f"this form of {name}")
        return [x.to(format_of(out.dtype)) for x, out in zip(results, outs, strict=True)]

    def _origin_of(self, equation: Any) -> Origin:
        origin = origin_among(str(equation.params.get("name") or equation.primitive.name), frames_of(equation))
        return origin if origin.file or not self.caller.call else self.caller

    def _constant(self, values: Any, aval: Any) -> Value:
        fmt = format_of(aval.dtype)
        held: Any = values_of(values) if aval.shape else float(values)
        return self.builder.constant(held.astype(fmt.dtype) if aval.shape and held.dtype != fmt.dtype else held, fmt)


def _call(interpreter: Interpreter, equation: Any, *args: Value) -> list[Value]:
    return interpreter.run(equation.params.get("jaxpr") or equation.params["call_jaxpr"], *args)


def _custom(interpreter: Interpreter, equation: Any, *args: Value) -> list[Value]:
    results = _call(interpreter, equation, *args)
    interpreter.builder.at(interpreter.caller)
    return [x if x.fmt.integer else composites.with_custom_gradient(equation, x, args) for x in results]


def _scan(interpreter: Interpreter, equation: Any, *args: Value) -> list[Value]:
    body, length, backwards = (equation.params[name] for name in ("jaxpr", "length", "reverse"))
    # What is scanned over, or stacked, has one more axis outside the body than inside it.
    fixed = sum(x.shape == var.aval.shape for x, var in zip(args, opened(body).invars, strict=True))
    carried = sum(a.aval.shape == b.aval.shape for a, b in zip(equation.outvars, opened(body).outvars, strict=True))
    constants, carry, rows = args[: fixed - carried], list(args[fixed - carried : fixed]), []
    for at in range(length)[:: -1 if backwards else 1]:
        slices = [moves.sliced(x, 0, at, at + 1).reshape(x.shape[1:]) for x in args[fixed:]]
        results = interpreter.run(body, *constants, *carry, *slices)
        carry = results[:carried]
        rows.append(results[carried:])
    if not length:
        empty = [var.aval for var in equation.outvars[carried:]]
        return carry + [moves.full(interpreter.builder, out.shape, 0, format_of(out.dtype)) for out in empty]
    return carry + [moves.stack(column, 0) for column in zip(*rows[:: -1 if backwards else 1], strict=True)]


def _while(interpreter: Interpreter, equation: Any, *args: Value) -> list[Value]:
    """Unroll a loop. Its condition must depend on no input."""
    parameters = equation.params
    first, second = parameters["cond_nconsts"], parameters["cond_nconsts"] + parameters["body_nconsts"]
    carry = list(args[second:])
    for _ in range(MOST_STEPS):
        (again,) = interpreter.run(parameters["cond_jaxpr"], *args[:first], *carry)
        if again.shape:
            raise Refusal.no_rule("a while_loop under vmap")
        if not interpreter.builder.concrete(again):
            return carry
        carry = interpreter.run(parameters["body_jaxpr"], *args[first:second], *carry)
    raise MemoryError(f"it loops more than {MOST_STEPS:,} times")


def _cond(interpreter: Interpreter, equation: Any, index: Value, *args: Value) -> list[Value]:
    """Run every branch, and choose among the results. One that is not taken passes on no gradient, not even a NaN."""
    branches = equation.params["branches"]
    if not interpreter.builder.varies[index.number]:
        return interpreter.run(branches[int(interpreter.builder.concrete(index))], *args)
    outcomes = [
        interpreter.run(branch, *(x if x.fmt.integer else where(index.equals(at), x, detach(x)) for x in args))
        for at, branch in enumerate(branches)
    ]
    return [pointwise.select(index, *choices) for choices in zip(*outcomes, strict=True)]


_CONTROL: dict[str, Callable[..., list[Value]]] = {
    **dict.fromkeys(["jit", "pjit", "call", "closed_call", "eval_jaxpr", "remat", "remat2", "checkpoint"], _call),
    **dict.fromkeys(["custom_jvp_call", "custom_vjp_call"], _custom),
    **dict.fromkeys(["debug_print", "debug_callback"], lambda *_: []),
    "scan": _scan,
    "while": _while,
    "cond": _cond,
}
