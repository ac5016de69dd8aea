"""An op with no declaration: a reference, and one example of its arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from auditor.errors import Unsupported, UsageError
from auditor.ops.arguments import Entry, Tensor, is_choice
from auditor.ops.functions import name_of, parameters_of, with_fixed
from auditor.ops.nesting import leaves_of, root_of
from auditor.ops.reference import Casts, Reference, Shapes
from auditor.ops.running import OUT
from auditor.ops.tracing.builder import Call
from auditor.ops.vetting import vetted_program
from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.programs.program import Program


def named_arguments(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments, under the function's names for them as far as it has any."""
    names = [
        name for name, x in parameters_of(function).items() if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
    ]
    names = [*names, *(f"arg{at}" for at in range(len(names), len(args)))][: len(args)]
    if twice := [name for name in kwargs if name in names]:
        raise UsageError(f"{twice[0]} is given both by position and by name")
    return dict(zip((f"{name}_" if name == OUT else name for name in names), args, strict=True)) | dict(kwargs)


def flattened(arguments: Mapping[str, Any], modules: bool = False) -> dict[str, Any]:
    """The arguments, with the leaves of any that holds arrays in its place, by path."""
    return {path: leaf for name, x in arguments.items() for path, leaf in leaves_of(x, name, modules).items()}


def at_fixed_sizes(
    function: Callable[..., Any],
    library: str,
    arguments: Mapping[str, Any],
    arrays: Mapping[str, Array],
    positional: int,
    modules: bool = False,
) -> Reference:
    """The op of just these arguments. `arrays` has those that are arrays, by path."""
    entries: dict[str, Entry] = {
        name: Tensor(" ".join(map(str, arrays[name].shape))) if name in arrays else [value]
        for name, value in flattened(arguments, modules).items()
        if name in arrays or is_choice(value)
    }
    for name, values in arrays.items():
        if (fmt := STORAGE.get(values.dtype.name)) is None or fmt.part:
            raise UsageError(f"{name} is {values.dtype.name}, a format that references cannot have")
        entries[name] = replace(entries[name], dtype=fmt.name) if fmt.integer else entries[name]  # type: ignore[type-var]
    fixed = {name: value for name, value in arguments.items() if name not in entries}
    leading = list(arguments)[:positional]
    call = with_fixed(function, leading, fixed)
    count = sum(root_of(path) in leading for path in entries)
    return Reference(name_of(function), library, call, entries, positional=count)


def shapes_of(arrays: Mapping[str, Array]) -> Shapes:
    return {name: (values.shape, values.dtype.name) for name, values in arrays.items()}


def program_of(
    reference: Reference,
    arrays: Mapping[str, Array],
    params: Mapping[str, Any] = {},
    casts: Casts = None,
    call: Call | None = None,
) -> Program:
    try:
        return vetted_program(reference, shapes_of(arrays), params, casts, call)
    except Unsupported as error:
        raise UsageError(
            str(error).replace("the reference", f"on these arguments, the reference {reference.name}", 1)
        ) from None


def usual_format(arrays: Mapping[str, Array]) -> str:
    """The format of the audit: that of the first float tensor."""
    return next((x.dtype.name for x in arrays.values() if not STORAGE[x.dtype.name].integer), "float32")
