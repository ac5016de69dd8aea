"""Reading the parameters of a user's function, and calling it with its arguments by name."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from auditor.errors import UsageError
from auditor.ops.nesting import is_nested, root_of, with_leaves

F = TypeVar("F", bound=Callable[..., Any])


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a function, or of a module's `forward`. A built-in that does not say may take anything."""
    try:
        return inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None).parameters


def required_names(function: Callable[..., Any]) -> list[str]:
    named = (x for x in parameters_of(function).values() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD))
    return [parameter.name for parameter in named if parameter.default is parameter.empty]


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "_orig_mod", function)  # a module under torch.compile
    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", None)
    return (name or type(function).__name__).strip("<>")


def by_name(function: Callable[..., Any], positional: Iterable[str] | None = None) -> Callable[..., Any]:
    """The function, taking all its arguments by name. `positional` are those that it is then given by position."""
    only = [name for name, x in parameters_of(function).items() if x.kind is x.POSITIONAL_ONLY]
    leading = list(only if positional is None else positional)

    @functools.wraps(function, updated=())
    def call(**given: Any) -> Any:
        return function(*[given.pop(name) for name in leading if name in given], **given)

    return call


def require_arguments(function: Callable[..., Any], names: list[str]) -> None:
    parameters = parameters_of(function)
    anything = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    if unknown := [name for name in names if name not in parameters and not anything]:
        raise UsageError(f"it has no argument {unknown[0]}; it takes {', '.join(parameters) or 'none'}")
    if missing := [name for name in required_names(function) if name not in names]:
        raise UsageError(
            f'its argument {missing[0]} is not declared: give it axes such as "rows hidden", or a list of choices'
        )


def with_fixed(function: Callable[..., Any], positional: Sequence[str], fixed: Mapping[str, Any]) -> Callable[..., Any]:
    """The function, taking its arguments by name, and with these ones filled in. It takes what they hold by path."""
    call = by_name(function, positional)

    def filled(**given: Any) -> Any:
        leaves = {path: given.pop(path) for path in list(given) if is_nested(path)}
        return call(**given, **{name: with_leaves(value, name, leaves) for name, value in fixed.items()})

    filled.__wrapped__ = function  # type: ignore[attr-defined]
    return filled


class _ByPath(inspect.Parameter):
    """A parameter whose name need not be an identifier. Python passes any such name through `**`."""

    def __init__(self, name: str, kind: Any) -> None:
        super().__init__(root_of(name), kind)
        self._name = name


def taking(name: str, parameters: Iterable[str], function: F, positional: bool = False) -> F:
    """Give a function of any arguments a name and a signature, so that it can be declared."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if positional else inspect.Parameter.KEYWORD_ONLY
    signature = inspect.Signature([_ByPath(parameter, kind) for parameter in parameters])
    function.__signature__, function.__name__ = signature, name  # type: ignore[attr-defined]
    return function
