"""Narrowing an op to what one kernel, or one call, has of it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from auditor.errors import UsageError
from auditor.ops.arguments import Axis, Entry, Tensor, axis_names, declared_parts, entries_of
from auditor.ops.reference import Reference
from auditor.ops.running import GRAD_OUTPUT
from oracles.arrays import Array


def for_kernel(reference: Reference, takes: Collection[str], options: Mapping[str, Any]) -> Reference:
    """The op of a kernel that takes these arguments.

    An option gives a parameter other choices, a tensor another entry, or a dimension a fixed size or another's name.
    """
    entries, dims = dict(reference.entries), declared_parts(reference.entries)[0]
    if unknown := next((name for name in options if name not in (*entries, *dims)), None):
        raise UsageError(f"options has {unknown!r}, and {reference.name} has only {', '.join([*entries, *dims])}")
    entries |= {name: _chosen(name, entries[name], x) for name, x in options.items() if name in entries}
    implied = reference.implied(entries, {*takes, *options}) if reference.implied else {}
    entries |= entries_of({name: x for name, x in implied.items() if name in entries and name not in options})
    for dim, size in {**implied, **options}.items():
        entries = _with_size(entries, dim, size, dims) if dim in dims else entries
    entries = _without_absent(entries, takes)
    for name, entry in list(entries.items()):
        if isinstance(entry, Axis) and name in options:
            entries |= _with_axes(entries, name, entry, name in takes)
    declared_parts(entries)
    return _with_entries(reference, entries, takes)


def for_call(
    reference: Reference, arrays: dict[str, Array], arguments: dict[str, Any]
) -> tuple[Reference, dict[str, Array], dict[str, Any]]:
    """The op of one call, with the call's arrays and arguments. Its sizes may be passed, as they may be to a kernel."""
    if "dim" in arguments and "axis" in reference.entries and "dim" not in reference.entries:  # as PyTorch calls it
        arguments = {"axis" if name == "dim" else name: value for name, value in arguments.items()}
    for name, tensor in reference.tensors.items():
        if name not in arrays and not (tensor.optional and arguments.get(name) is None):
            raise UsageError(f"{reference.name} needs the array {name}")
    if unknown := arguments.keys() - {*reference.entries, *declared_parts(reference.entries)[0], GRAD_OUTPUT}:
        raise UsageError(f"{reference.name} has no argument {min(unknown)}; it takes {', '.join(reference.entries)}")
    return _with_entries(reference, _without_absent(reference.entries, arrays), arguments), arrays, arguments


def _chosen(name: str, entry: Entry, option: Any) -> Entry:
    """Text is a tensor's axes, and a parameter's one choice."""
    if isinstance(entry, Tensor):
        if not isinstance(option, str | Tensor):
            raise UsageError(f'{name} is a tensor, so its option is axes such as "rows n" or an auditor.Tensor')
        return replace(entry, axes=option) if isinstance(option, str) else replace(option, optional=entry.optional)
    choices = entries_of({name: [option] if isinstance(option, str | Tensor) else option})[name]
    assert isinstance(choices, list)
    return entry.among(choices) if isinstance(entry, Axis) else choices


def _with_size(entries: dict[str, Entry], dim: str, size: Any, dims: Collection[str]) -> dict[str, Entry]:
    if not (size in dims if isinstance(size, str) else type(size) is int and size > 0):
        raise UsageError(f"{dim} is a dimension, so its option is a size or another dimension's name, not {size!r}")

    def axis(text: Any) -> Any:
        text = re.sub(rf"\b{dim}\b", str(size), str(text))
        return re.sub(r"(?<![\w/])1\*|\*1\b", "", text)

    def tensor(x: Tensor) -> Tensor:
        named = x.referred | ({"shortest": x.shortest} if x.shortest else {})
        return replace(x, axes=axis(x.axes), **{key: axis(value) for key, value in named.items()})

    return {name: tensor(entry) if isinstance(entry, Tensor) else entry for name, entry in entries.items()}


def _without_absent(entries: Mapping[str, Entry], present: Collection[str]) -> dict[str, Entry]:
    """An optional tensor that is not there becomes a parameter whose only choice is None."""
    return {
        name: [None] if isinstance(x, Tensor) and x.optional and name not in present else x
        for name, x in entries.items()
    }


def _with_axes(entries: Mapping[str, Entry], name: str, axis: Axis, taken: bool) -> dict[str, Entry]:
    """The entries that change if an axis parameter has only one choice, or one that is not a single axis."""
    whole, first = all(type(each) is int for each in axis), entries[axis.tensors[0]]
    if whole and len(axis) > 1 and taken:
        return {}
    vectors = {x: entry for x in axis.tensors[1:] if isinstance(entry := entries[x], Tensor)}
    assert isinstance(first, Tensor)
    named = axis_names(first.axes.removeprefix("..."))
    if vectors and not (whole and -len(named) <= axis[0] < len(named)):
        raise UsageError(f"{min(vectors)} lies along {name}, which must then be from {-len(named)} to {len(named) - 1}")
    return {name: list(axis)} | {x: replace(entry, axes=named[axis[0]]) for x, entry in vectors.items()}


def _with_entries(reference: Reference, entries: dict[str, Entry], given: Collection[str]) -> Reference:
    if not reference.forward:
        return replace(reference, entries=entries)
    forward = replace(reference.forward, entries=entries)
    gradient = forward.gradient([name for name in reference.wanted if name in forward.tensors])
    return replace(gradient, formulas=reference.formulas, seeded=GRAD_OUTPUT in given)
