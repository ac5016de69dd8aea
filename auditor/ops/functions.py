"""Reading the parameters of a user's function, and calling it with its arguments by name."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from auditor.errors import UsageError
from auditor.ops.nesting import is_nested, root_of, with_leaves

F = TypeVar("F", bound=Callable[..., Any])


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Also of a module, a PyTorch operator or a function that pybind11 made. Raises ValueError if there is none."""
    operator: Any = getattr(function, "_opoverload", function)  # what `torch.library.custom_op` gives
    if type(operator).__name__ == "OpOverloadPacket":
        names = operator.overloads()
        operator = getattr(operator, "default" if "default" in names else names[0])
    if schema := getattr(operator, "_schema", None):
        return inspect.Signature([_parameter(x.name, x.kwarg_only, x.has_default_value()) for x in schema.arguments])
    if inspect.isbuiltin(function) and (
        line := re.match(rf"{function.__name__}\((\w+: .*)\) -> ", function.__doc__ or "")
    ):
        parts = re.findall(r"(\w+): (.*?)(?=, \w+: |$)", line[1])
        return inspect.Signature([_parameter(name, False, " = " in kind) for name, kind in parts])
    return inspect.signature(getattr(function, "forward", function))


def _parameter(name: str, by_name_only: bool, has_default: bool) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if by_name_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(name, kind, default=... if has_default else inspect.Parameter.empty)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters of a function, or of a module's `forward`. A built-in that does not say may take anything."""
    try:
        return signature_of(function).parameters
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None).parameters


def required_names(function: Callable[..., Any]) -> list[str]:
    named = (x for x in parameters_of(function).values() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD))
    return [parameter.name for parameter in named if parameter.default is parameter.empty]


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "_orig_mod", function)  # a module under torch.compile
    function = getattr(function, "_init_fn", function)  # what `torch.library.custom_op` was given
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


def in_order(function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """A compiled function whose arguments have none of these names, such as `arg0`, as one that takes them in order."""
    is_compiled = inspect.isbuiltin(function) or type(function).__module__.startswith(("torch._ops", "torch._library"))
    own = required_names(function) if is_compiled else []
    if not own or len(own) > len(names) or set(own) & set(names):
        return function
    return taking(
        name_of(function), names[: len(own)], lambda **given: function(*(given[x] for x in names[: len(own)]))
    )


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
