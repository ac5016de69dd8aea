"""NumPy functions that are traced as one of the shared operations, for the freedoms that it gives a kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from auditor.ops.tracing.numpy.array import call, lifted, traced_among
from auditor.ops.tracing.operations import elementwise

F = TypeVar("F", bound=Callable[..., Any])


def traced_as(operation: Callable[..., Any]) -> Callable[[F], F]:
    """Make a function, whose arguments go by position, stand for this operation when it is given traced arrays."""

    def rule(*args: Any) -> Any:
        return operation(*(lifted(x).value if isinstance(x, np.ndarray | np.generic) else x for x in args))

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def composite(*args: Any) -> Any:
            name = function.__name__.lstrip("_")
            return call(name, function, rule, args, {}) if traced_among(args) else function(*args)

        return cast(F, composite)

    return decorate


@traced_as(elementwise.saved)
def saved(x: Any) -> Any:
    """An output that has no gradient and is given none, such as a saved statistic."""
    return x


@traced_as(elementwise.either)
def either(a: Any, b: Any) -> Any:
    """a, where a kernel may also give b."""
    return a


@traced_as(elementwise.unspecified)
def unspecified(flags: Any, x: Any) -> Any:
    """x, where a kernel may give anything in the places that are flagged."""
    return x
