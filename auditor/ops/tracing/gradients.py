"""The gradient of a traced reference, by the chain rule over its primitives.

One set of rules serves every library. Each gradient has its tensor's format, and is computed from the same stored
results as autograd's is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise, permutations
from typing import Any

from auditor.ops.tracing.builder import BOOL, INDEX, Builder, Refusal, Value
from auditor.ops.tracing.operations import indexing, moves, reductions
from auditor.ops.tracing.operations.elementwise import above, minimum, no_gradient, or_nan, where, widened
from auditor.ops.tracing.operations.products import matmul, transposed

_ROOT_PI = math.sqrt(math.pi)

_SLOPES: dict[str, Callable[[Value, Value], Value]] = {
    "exp": lambda x, y: y,
    "expm1": lambda x, y: y + 1,
    "log": lambda x, y: 1 / x,
    "log2": lambda x, y: 1 / (x * math.log(2)),
    "log10": lambda x, y: 1 / (x * math.log(10)),
    "log1p": lambda x, y: 1 / (x + 1),
    "sqrt": lambda x, y: 1 / (2 * y),
    "rsqrt": lambda x, y: -0.5 * (y * y * y),
    "cbrt": lambda x, y: 1 / (3 * (y * y)),
    "sigmoid": lambda x, y: y * (1 - y),
    "tanh": lambda x, y: 1 - y * y,
    "sinh": lambda x, y: x.apply("cosh"),
    "cosh": lambda x, y: x.apply("sinh"),
    "asinh": lambda x, y: (x * x + 1).apply("rsqrt"),
    "acosh": lambda x, y: (x * x - 1).apply("rsqrt"),
    "atanh": lambda x, y: 1 / (1 - x * x),
    "sin": lambda x, y: x.apply("cos"),
    "cos": lambda x, y: -x.apply("sin"),
    "asin": lambda x, y: (1 - x * x).apply("rsqrt"),
    "acos": lambda x, y: -(1 - x * x).apply("rsqrt"),
    "atan": lambda x, y: 1 / (x * x + 1),
    "erf": lambda x, y: (2 / _ROOT_PI) * (-(x * x)).apply("exp"),
    "erfc": lambda x, y: (-2 / _ROOT_PI) * (-(x * x)).apply("exp"),
    "erfinv": lambda x, y: (_ROOT_PI / 2) * (y * y).apply("exp"),
    "lgamma": lambda x, y: x.apply("digamma"),
}
"""The derivative of each function, from its argument x and its result y."""

_FLAT = ("floor", "truncate", "round_half_even", "round_half_away", "bitcast")
_BLIND_TO_NAN = ("absolute", "maximum", "max", "log", "log2", "log10", "log1p", "atanh")
"""Their formulas can give a slope where their result is NaN. A kernel may give NaN there instead."""


def _split(flags: Value, grad: Value) -> list[Value]:
    """The gradient where the flags are set, and where they are not. A kernel may multiply by 0 for the rest."""
    return [
        flags.apply("select", *pair, fmt=grad.fmt, options=("by multiplying",))
        for pair in permutations([grad, grad.like(0)])
    ]


def _view(grad: Value, y: Value, x: Value, offset: int, *strides: int) -> list[Value]:
    """The gradient of a view. Repeats are added up, and the rest is written back, or added where windows overlap."""
    if repeated := [axis for axis, stride in enumerate(strides) if not stride and y.shape[axis] > 1]:
        grad = reductions.total(grad, repeated, keep=True)
    spans = sorted((abs(stride), size) for stride, size in zip(strides, grad.shape, strict=True) if size > 1)
    reaches = accumulate(((size - 1) * stride for stride, size in spans), initial=0)
    if all(stride > reach for (stride, _), reach in zip(spans, reaches, strict=False)):
        return [moves.overwrite(moves.zeros_like(x), grad, strides, offset)]
    places = moves.view(x.builder.arange(x.size), grad.shape, strides, offset)
    return [indexing.scatter(moves.zeros_like(x).reshape([x.size]), [places], grad, "scatter_add").reshape(x.shape)]


def _overwrite(grad: Value, y: Value, base: Value, part: Value, offset: int, *strides: int) -> list[Value]:
    return [
        moves.overwrite(grad, moves.zeros_like(part), strides, offset),
        moves.view(grad, part.shape, strides, offset),
    ]


def _concatenate(grad: Value, y: Value, *rest: Any) -> list[Value]:
    *parts, axis = rest
    return [moves.sliced(grad, axis, *ends) for ends in pairwise(accumulate((x.shape[axis] for x in parts), initial=0))]


def _from_the_end(x: Value) -> Value:
    return moves.flip(reductions.scan("cumulative_sum", moves.flip(x, [-1]), -1), [-1])


def _cumulative_product(grad: Value, y: Value, x: Value) -> list[Value]:
    """The gradient of a running product. It divides each factor out, but skips the first zero, and gives 0 after it."""
    zero = x.equals(0)
    zeros = reductions.scan("cumulative_sum", zero.to(INDEX), -1)
    first, before = zero & zeros.equals(1), zeros.equals(0)
    without = _from_the_end(grad * reductions.scan("cumulative_product", where(first, 1, x), -1))
    return [where(before, _from_the_end(grad * y) / where(zero, 1, x), _split(first, without)[0])]


def _max(grad: Value, y: Value, x: Value) -> list[Value]:
    chosen = x.builder.arange(x.shape[-1]).equals(reductions.argmax(x, -1, keep=True, first=False))
    return _split(chosen, grad.reshape([*y.shape, 1]))[:1]


def _sort(grad: Value, y: Value, x: Value) -> list[Value]:
    places = indexing.along(reductions.argsort(x, -1), x.shape, -1)
    return [indexing.scatter(moves.zeros_like(x), places, grad, "scatter")]


def _cumulative_max(grad: Value, y: Value, x: Value) -> list[Value]:
    """The gradient of a running maximum, which goes to the last element so far that rose above all before it."""
    rises = above(x, moves.pad(y, [(1, -1)], -math.inf))
    sources = reductions.scan("cumulative_max", where(rises, x.builder.arange(x.shape[-1]), 0), -1)
    return [indexing.scatter(moves.zeros_like(x), indexing.along(sources, x.shape, -1), grad, "scatter_add")]


def _at_updates(grad: Value, *rest: Any) -> Value:
    """The elements at a scatter's indices, with zero for an update that it drops."""
    indices = [each for each in rest if isinstance(each, Value)]
    found, inside = indexing.gather(grad, indices), grad.builder.constant(1, BOOL)
    if "drop" not in rest:
        return found
    for index, size in zip(indices, grad.shape, strict=False):
        inside = inside & (index >= 0) & (index.to(INDEX) < size)
    return where(inside.reshape([*inside.shape, *[1] * (grad.ndim - len(indices))]), found, 0)


def _scatter(grad: Value, y: Value, base: Value, updates: Value, *rest: Any) -> list[Value]:
    """The gradient of a scatter. Updates that share a place may all get it, as in PyTorch, or one, as in JAX."""
    indices, drop = [each for each in rest if isinstance(each, Value)], "drop" in rest
    kept = indexing.scatter(grad, indices, moves.zeros_like(updates), "scatter", drop)
    none = moves.full(y.builder, [*y.shape[: len(indices)], *[1] * (y.ndim - len(indices))], 0, INDEX)
    rivals = _at_updates(indexing.scatter(none, indices, none.like(1), "scatter_add", drop), *rest)
    return [kept, where(above(minimum(rivals, 2), 2), 0, _at_updates(grad, *rest))]


_RULES: dict[str, Callable[..., Sequence[Value | None]]] = {
    "negate": lambda grad, y, x: [-grad],
    "add": lambda grad, y, a, b: [grad, grad],
    "multiply": lambda grad, y, a, b: [grad * b * 2] if a is b else [grad * b, grad * a],
    "divide": lambda grad, y, a, b: [grad / b, -grad * (y / b)],
    "exp2": lambda grad, y, x: [grad * y * math.log(2)],  # in PyTorch's order, which is the first to overflow
    "allow": lambda grad, y, *rest: [grad],
    "widen": lambda grad, y, x: [grad],
    "narrow": lambda grad, y, *rest: [grad],
    "absolute": lambda grad, y, x: [
        above(x, 0).apply("select", grad, -grad, fmt=grad.fmt, options=("by multiplying",))
    ],
    "maximum": lambda grad, y, a, b: _split(above(a, b), grad),
    "select": lambda grad, y, flags, a, b: [None, *_split(flags, grad)],
    "sum": lambda grad, y, x: [moves.broadcast(grad.reshape([*y.shape, 1]), x.shape)],
    "cumulative_sum": lambda grad, y, x: [_from_the_end(grad)],
    "cumulative_product": _cumulative_product,
    "cumulative_max": _cumulative_max,
    "max": _max,
    "sort": _sort,
    "matmul": lambda grad, y, a, b: [matmul(grad, transposed(b)), matmul(transposed(a), grad, grad.fmt)],
    "reshape": lambda grad, y, x: [grad.reshape(x.shape)],
    "view": _view,
    "overwrite": _overwrite,
    "concatenate": _concatenate,
    "gather": lambda grad, y, x, *indices: [indexing.scatter(moves.zeros_like(x), indices, grad, "scatter_add")],
    "scatter": _scatter,
    "scatter_add": lambda grad, y, base, updates, *rest: [grad, _at_updates(grad, *rest)],
}
"""From the gradient of the result, the result, the operands and the options, to the gradients of the operands."""


def gradients(seeds: Sequence[tuple[Value, Value]], inputs: Mapping[str, Value]) -> dict[str, Value | None]:
    """The gradient of each input, given that of some outputs. None for an input that no output depends on."""
    builder, found = seeds[0][0].builder, dict[int, Value]()
    steps, wanted = list(builder.steps), _differentiable(builder, inputs)

    def add(value: Value, grad: Value | None) -> None:
        if grad is not None and value.number in wanted:
            grad = _summed_to(grad, value).to(value.fmt)
            found[value.number] = found[value.number] + grad if value.number in found else grad

    for output, seed in seeds:
        add(output, seed)
    for number, step in reversed(list(enumerate(steps))):
        if number not in found or not step.args or step.primitive in _FLAT:
            continue
        origin, grad, result = builder.origins[step.origin], found[number], builder.values[number]
        builder.at(origin._replace(call=f"{origin.call}_backward"))
        args: Sequence[Value] = [builder.values[arg] for arg in step.args]
        grad = or_nan(result, grad) if step.primitive in _BLIND_TO_NAN else grad
        try:
            if number in builder.gradients:
                args, own = builder.gradients[number]
                parts = own(grad)
            elif slope := _SLOPES.get(step.primitive):
                parts = [grad * slope(args[0], result)]
            elif step.primitive in _RULES:
                parts = _RULES[step.primitive](grad, result, *args, *step.options)
            else:
                raise Refusal.no_rule(f"the gradient of {origin.call}")
        except Refusal as refusal:
            refusal.origin = origin
            raise
        for arg, part in zip(args, parts, strict=False):
            add(arg, part)
    return {name: found.get(value.number) for name, value in inputs.items()}


def _differentiable(builder: Builder, inputs: Mapping[str, Value]) -> set[int]:
    """The steps from which a gradient can reach an input. One that names no operands for its own may reach any."""
    found = {value.number for value in inputs.values()}
    for number, step in enumerate(builder.steps):
        if number in builder.gradients:
            args, own = builder.gradients[number]
            reaches = (
                any(x.number in found for x in args) if args else own is not no_gradient and builder.varies[number]
            )
        else:
            reaches = not found.isdisjoint(step.args)
        if reaches and not builder.values[number].fmt.integer:
            found.add(number)
    return found


def _summed_to(grad: Value, value: Value) -> Value:
    """The gradient of an operand that was broadcast."""
    shape = (1,) * (grad.ndim - value.ndim) + value.shape
    repeated = [axis for axis, size in enumerate(grad.shape) if size != shape[axis]]
    return (reductions.total(widened(grad), repeated) if repeated else grad).reshape(value.shape)
