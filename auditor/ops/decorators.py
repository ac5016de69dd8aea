"""`auditor.op` and `auditor.grad`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from auditor.errors import UsageError
from auditor.ops.arguments import declared_parts, entries_of
from auditor.ops.functions import by_name, name_of, parameters_of, require_arguments, taking
from auditor.ops.library import reference_named, resolved
from auditor.ops.reference import Reference, as_function, reference_of
from auditor.ops.running import GRAD_OUTPUT
from auditor.ops.tracing.source import origin_of_function
from auditor.ops.tracing.trace import LIBRARIES

F = TypeVar("F", bound=Callable[..., Any])


def op(library: str = "torch", /, **arguments: Any) -> Callable[[F], F]:
    """Declare a reference function as an op, so that the search knows what its arguments may be.

    The function stays callable. It gains `.also`, a decorator that adds another legal formula for the same values.

    Args:
        library: The library that the reference is written in: "torch", "numpy" or "jax".
        **arguments: An entry for each of the reference's arguments. Text such as "rows hidden" gives the axes of a
            floating-point tensor, and a list gives a parameter's choices, the most ordinary first. `auditor.Tensor`
            and `auditor.Axis` describe anything else.
    """
    if callable(library):
        raise UsageError('say what its arguments are, as in @auditor.op(x="rows hidden", eps=[1e-6])')
    if library not in LIBRARIES:
        raise UsageError(f"a reference's library must be one of {', '.join(LIBRARIES)}, not {library!r}")

    def declare(function: F) -> F:
        try:
            entries = entries_of(arguments)
            declared_parts(entries)
            require_arguments(function, list(entries))
        except UsageError as error:
            origin = origin_of_function(function)
            raise UsageError(f"{name_of(function)}: {error}" + f" ({origin.where})" * bool(origin.file)) from None
        order = [*parameters_of(function), *entries]
        entries = {name: entries[name] for name in sorted(entries, key=order.index)}
        return as_function(Reference(name_of(function), library, by_name(function), entries), function)  # type: ignore[return-value]

    return declare


def grad(op: str | Callable[..., Any], of: Iterable[str] | str | None = None) -> Callable[..., Any]:
    """Make the op that gives another's gradients. It takes the same arguments, and then `grad_output`.

    Args:
        op: A built-in op's name, or a reference that `auditor.op` has declared. If it has several floating-point
            outputs, `grad_output` is a tuple.
        of: The tensors whose gradients are returned. The default is every floating-point one, in order.
    """
    reference = (reference_of(resolved(op)) or reference_named(op)).gradient(of)
    names = [*reference.entries, GRAD_OUTPUT]

    def gradient(*args: Any, **kwargs: Any) -> Any:
        return reference.function(**dict(zip(names, args, strict=False)), **kwargs)

    return as_function(reference, taking(reference.name, names, gradient, positional=True))
