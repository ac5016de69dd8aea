"""The gradient of a traced reference, by the chain rule over its primitives.

One set of rules serves every library. Each gradient has its tensor's format, and is computed from the same stored
results as autograd's is.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace

from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import elementwise, indexing, moves, products, reductions
from auditor.ops.tracing.operations.elementwise import no_gradient, or_nan, widened
from auditor.ops.tracing.refusal import Refusal
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.primitives.families import flat

_MOST_COPIES = 256
_OPERATIONS = vars(elementwise) | vars(indexing) | vars(moves) | vars(products) | vars(reductions)
"""What the primitives write their derivatives with."""


def gradients(seeds: Sequence[tuple[Value, Value]], inputs: Mapping[str, Value]) -> dict[str, Value | None]:
    """The gradient of each input, given that of some outputs. None for an input that no output depends on."""
    builder, found = seeds[0][0].builder, dict[int, Value]()
    steps, wanted = list(builder.steps), _differentiable(builder, inputs)
    operations = SimpleNamespace(**_OPERATIONS, tie=partial(_tie, inputs))

    def add(value: Value, grad: Value | None) -> None:
        if grad is not None and value.number in wanted:
            grad = _summed_to(grad, value).to(value.fmt)
            found[value.number] = found[value.number] + grad if value.number in found else grad

    for output, seed in seeds:
        add(output, seed)
    for number, step in reversed(list(enumerate(steps))):
        derivative = PRIMITIVES[step.primitive].derivative
        if number not in found or not step.args or derivative is flat:
            continue
        origin, grad, result = builder.origins[step.origin], found[number], builder.values[number]
        builder.at(origin._replace(call=f"{origin.call}_backward"))
        args: Sequence[Value] = [builder.values[arg] for arg in step.args]
        grad = or_nan(result, grad) if "blind to NaN" in step.kinds else grad
        try:
            if number in builder.gradients:
                args, own = builder.gradients[number]
                parts = own(grad)
            elif derivative:
                parts = derivative(operations, grad, result, *args, *step.options)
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


def _tie(inputs: Mapping[str, Value], flags: Value, *operands: Value) -> Value:
    """Mark a maximum's flags, if it only compares elements of the inputs, all with the same sign, and padding.

    Their gradients then get its shares as they are, so that those can be added up.
    """
    builder = flags.builder
    names = {value.number: name for name, value in inputs.items() if name in builder.wanted}
    waiting, seen, signs = [(x.number, 1) for x in operands], set[tuple[int, int]](), dict[int, set[str]]()
    while waiting and len(seen) < _MOST_COPIES:
        seen.add(place := waiting.pop())
        (number, sign), step = place, builder.steps[place[0]]
        if number in names and "input" in step.kinds:
            signs.setdefault(sign, set()).add(names[number])
        elif number not in builder.gradients and step.kinds & {"move", "widening", "maximum", "negation"}:
            waiting += {(arg, -sign if "negation" in step.kinds else sign) for arg in step.args} - seen
        elif (
            step.args or step.shape or builder.varies[number] or math.isfinite(builder.concrete(builder.values[number]))
        ):
            return flags
    if waiting or len(signs) != 1:
        return flags
    entries = (each for name in sorted(*signs.values()) for each in (name, f"grad_{name}", inputs[name].size))
    return flags.apply("tie", *operands, options=("", *entries))


def _summed_to(grad: Value, value: Value) -> Value:
    """The gradient of an operand that was broadcast."""
    shape = (1,) * (grad.ndim - value.ndim) + value.shape
    repeated = [axis for axis, size in enumerate(grad.shape) if size != shape[axis]]
    return (reductions.total(widened(grad), repeated) if repeated else grad).reshape(value.shape)
