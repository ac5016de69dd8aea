"""JAX's own functions that mean more than their primitives do: those that kernels fuse, and custom derivatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.jax.jaxprs import equations_within, frames_of, is_jaxs, name_in_jax
from auditor.ops.tracing.operations import reductions
from auditor.ops.tracing.refusal import Refusal

_FORMULAS: dict[str, tuple[Callable[..., Value], str]] = {
    "softmax": (reductions.softmax, "reduce_max max sub exp reduce_sum div"),
    "log_softmax": (reductions.log_softmax, "reduce_max max sub exp reduce_sum log sub"),
    "logsumexp": (reductions.logsumexp, "reduce_max max is_finite select_n sub exp reduce_sum abs log add"),
}
"""The shared operation for each function, and the primitives that the function is when it has no mask or weights."""
_UNCOUNTED = ("broadcast_in_dim", "reshape", "squeeze", "stop_gradient", "sign")

_PLAIN = ("relu", "relu6", "logit", "_softmax")
"""JAX's functions whose custom derivative is that of their steps, away from kinks."""
_SLOPES: dict[str, Callable[[Value, Value, Value], list[Value]]] = {
    "logaddexp": lambda y, a, b: [(a - y).apply("exp"), (b - y).apply("exp")],
    "logaddexp2": lambda y, a, b: [(a - y).apply("exp2"), (b - y).apply("exp2")],
    "xlogy": lambda y, a, b: [b.apply("log"), a / b],
    "xlog1py": lambda y, a, b: [b.apply("log1p"), a / (b + 1)],
}
"""The derivatives that JAX gives its functions of two arguments, from the result and those."""


def recognised(equations: Sequence[Any]) -> dict[int, tuple[Callable[[Value], Value], Any]]:
    """For the last equation of each softmax and the like: the shared operation, and the variable that it takes.

    In 16 bits JAX rounds after every step, where the shared operations round once, so those keep their own steps.
    """
    found: dict[int, tuple[Callable[[Value], Value], Any]] = {}
    for start, first in enumerate(equations):
        if first.primitive.name != "reduce_max" or str(first.invars[0].aval.dtype) not in ("float32", "float64"):
            continue
        for name in _FORMULAS.keys() & _callers_in_jax(first):
            operation, formula = _FORMULAS[name]
            counted = [at for at in range(start, len(equations)) if equations[at].primitive.name not in _UNCOUNTED]
            own = counted[: len(formula.split())]
            same = " ".join(equations[at].primitive.name for at in own) == formula
            if same and all(name in _callers_in_jax(equations[at]) for at in own):
                found[own[-1]] = partial(operation, axes=list(first.params["axes"])), first.invars[0]
    return found


def _callers_in_jax(equation: Any) -> set[str]:
    return {code.co_name for code, _ in frames_of(equation) if is_jaxs(code.co_filename)}


def with_custom_gradient(equation: Any, result: Value, args: Sequence[Value]) -> Value:
    """A result of a custom_jvp or a custom_vjp. Unless its derivative is known here, taking that is refused."""
    name = _own_name(equation)
    if name in _PLAIN:
        return result
    if name in _SLOPES:
        slopes = _SLOPES[name]
        return result.builder.with_gradient(result, args, lambda grad: [grad * x for x in slopes(result, *args)])

    def refuse(grad: Value) -> Any:
        raise Refusal.no_rule(f"the gradient of {name}") if name else Refusal.own_gradient()

    return result.builder.with_gradient(result, [], refuse)


def _own_name(equation: Any) -> str | None:
    """The function's name, if both it and its derivative are JAX's. A user may give one of JAX's a new derivative."""
    body = equation.params["call_jaxpr"]
    name = name_in_jax(body) if name_in_jax(equation.params.get("jvp_jaxpr_fun")) else None
    inner = (each for each in equations_within(body) if each.primitive.name == "custom_jvp_call")
    return None if any(name_in_jax(each.params["call_jaxpr"]) == name for each in inner) else name
