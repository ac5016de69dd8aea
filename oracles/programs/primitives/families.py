"""What the primitives of one family have in common."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

from oracles.programs import needs
from oracles.programs.exact import elementwise
from oracles.programs.primitive import Kind, primitive


def pointwise(name: str, exact: Callable[..., Any], value: Callable[..., Any], /, *kinds: Kind, **facts: Any) -> Any:
    """Register a function of one element of each operand. `value` takes the backend, and then the operands."""
    form = {"exact": elementwise(exact), "value": lambda backend, step, *args: value(backend, *args)}
    return primitive(name, "pointwise", *kinds, needs=needs.facing, **form | facts)


def wrapping(operation: Callable[..., Any]) -> Callable[..., Any]:
    """The `in_integers` of an operation that is defined everywhere."""
    return lambda fmt, *args: (operation(*args), True)


def same(backend: Any, x: Any, *others: Any) -> Any:
    return x


def passed_on(ops: Any, grad: Any, *rest: Any) -> list[Any]:
    return [grad]


def flat(ops: Any, grad: Any, *rest: Any) -> list[Any]:
    """The derivative of a step that is constant between its jumps, or gives integers."""
    return []


def split(flags: Any, grad: Any) -> list[Any]:
    """The gradient where the flags are set, and where they are not. A kernel may multiply by 0 for the rest."""
    pairs = permutations([grad, grad.like(0)])
    return [flags.apply("select", *pair, fmt=grad.fmt, options=("by multiplying",)) for pair in pairs]
