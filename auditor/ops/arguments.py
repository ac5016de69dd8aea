"""The entries of `@auditor.op`: what each argument of a reference is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

import numpy as np

from auditor.errors import UsageError
from auditor.ops.functions import required_names
from oracles.formats import STORAGE, format_named
from strategies import axes, signature
from strategies.signature import LEADING

GENERATORS = ("rng", "generator")
"""The names by which a `make` function may take its random generator."""
_REFERRING = ("below", "lengths", "offsets", "ends", "counts")


@dataclass(frozen=True)
class Tensor:
    """An argument that is not simply any float tensor in the audit's format."""

    axes: str
    """Such as "batch seq 2*half". "" is rank 0, and a first "..." stands for any leading axes."""
    dtype: Any = None
    """A format of its own."""
    _: KW_ONLY
    below: str | int | None = None
    """For indices, which are int64 unless told: the dimension that they point into."""
    lengths: str | int | None = None
    """For lengths: the axis that they reach at most. They start at 1, or at 0 if the target's `limits` let it be 0."""
    offsets: str | int | None = None
    """For offsets such as `cu_seqlens`: the axis to whose length they rise from 0."""
    ends: str | int | None = None
    """For offsets that lack the first 0: the axis to whose length they rise."""
    counts: str | int | None = None
    """For the sizes of groups: the axis to whose length they add up."""
    shortest: str | int | None = None
    """The least length of a sequence: a number, an axis, or a tensor whose sequences go with these one by one."""
    longest: int | None = None
    """The greatest length of a sequence."""
    distinct: bool | Literal["row"] = False
    """No index comes twice, or with "row", twice along the last axis."""
    also: Iterable[int] = ()
    """Further legal indices or lengths, such as a label to ignore, or a table's padding."""
    between: tuple[float, float] | None = None
    """A closed range that holds every value."""
    make: Callable[..., Any] | None = None
    """Gives the values. It may take any other argument or dimension by name, and `rng`, a NumPy generator."""
    optional: bool = False
    """A kernel need not take it, and the reference is then given None."""
    requires_grad: bool = True
    """False for a table, such as a mask, whose gradient is audited only if it is asked for by name."""

    def declared(self) -> signature.Tensor:
        """Turn it into a tensor of a signature. Raises ValueError for a declaration that makes no sense."""
        if not isinstance(self.axes, str):
            raise ValueError(f'its axes must be text such as "rows hidden", not {self.axes!r}')
        if len(self.referred) + (self.between is not None) + (self.make is not None) > 1:
            raise ValueError("give only one of below=, lengths=, offsets=, ends=, counts=, between= and make=")
        key, referred = next(iter(self.referred.items()), ("below", ""))
        names, below, kind = axis_names(self.axes), axis_names(str(referred)), key.replace("below", "indices")
        dtype = storage_name(self.dtype) if self.dtype is not None else "int64" * bool(below)
        also = tuple(self.also) if isinstance(self.also, Iterable) else (self.also,)
        if LEADING in names[1:]:
            raise ValueError('"..." may only come first')
        if self.referred and (len(below) != 1 or LEADING in below):
            raise ValueError(f'{key}= must be one axis, such as "seq" or "pages*page", not {referred!r}')
        if below and (not STORAGE[dtype].integer or dtype == "bool"):
            raise ValueError(f"{kind} must be integers, not {dtype}")
        if also and not (below and kind in ("indices", "lengths") and all(isinstance(each, int) for each in also)):
            raise ValueError("also= lists further integers, and goes with below= or lengths=")
        if kind not in ("indices", "lengths") and (len(names) != 1 or names[0] in (LEADING, "0")):
            raise ValueError(f'{kind} have one axis, such as "batch{"+1" * (kind == "offsets")}"')
        if self.distinct is not False and not (repr(self.distinct) in ("True", "'row'") and self.below is not None):
            raise ValueError('distinct= is True or "row", and goes with below=')
        if self.distinct == "row" and names in ((), (LEADING,)):
            raise ValueError('distinct="row" goes with indices that have a last axis')
        if kind == "indices" and (self.shortest, self.longest) != (None, None):
            raise ValueError("shortest= and longest= go with lengths=, offsets=, ends= or counts=")
        if self.longest is not None and not (type(self.longest) is int and self.longest > 0):
            raise ValueError(f"longest= must be a positive integer, not {self.longest!r}")
        if self.make is not None and not callable(self.make):
            raise ValueError(f"make= must be a function, not {self.make!r}")
        domain: dict[str, Any] = {"below": "".join(below), "kind": kind, "also": also, "between": self._range()}
        domain |= {"distinct": self.distinct, "made": bool(self.make)}
        domain |= {"shortest": str(self.shortest or "").replace(" ", ""), "longest": self.longest or 0}
        domain["also"] += (0,) * (kind == "lengths" and self.shortest == 0)
        return signature.Tensor(names, dtype=dtype, optional=self.optional, **domain)

    @property
    def referred(self) -> dict[str, str | int]:
        """The axis that its values refer to, if any, under its keyword."""
        return {key: axis for key in _REFERRING if (axis := getattr(self, key)) is not None}

    def _range(self) -> tuple[float, float] | None:
        if self.between is None:
            return None
        ends = list(self.between) if isinstance(self.between, Iterable) else []
        if not (
            len(ends) == 2 and all(isinstance(end, int | float | np.number) for end in ends) and ends[0] <= ends[1]
        ):
            raise ValueError(f"between= must be (low, high), not {self.between!r}")
        return float(ends[0]), float(ends[1])

    def __repr__(self) -> str:
        given = {x.name: value for x in fields(self)[1:] if (value := getattr(self, x.name)) != x.default}
        listed = "".join(f", {name}={value!r}" for name, value in given.items()).replace("'", '"')
        return f'auditor.Tensor("{self.axes}"{listed})' if given else f'"{self.axes}"'


class Axis(list[Any]):
    """A parameter that picks an axis of the first tensor named. The others are vectors that lie along that axis.

    The search tries every axis, the last one first.
    """

    def __init__(self, *tensors: str) -> None:
        super().__init__([-1])
        self.tensors = tensors

    def among(self, choices: list[int]) -> "Axis":
        narrowed = Axis(*self.tensors)
        narrowed[:] = choices
        return narrowed

    def declared(self, tensors: Mapping[str, signature.Tensor]) -> signature.Param:
        return signature.Param(tuple(self), "axis", tuple(name for name in self.tensors if name in tensors))

    def __repr__(self) -> str:
        return f"auditor.Axis({', '.join(map(repr, self.tensors))})".replace("'", '"')


Entry = Tensor | list[Any]


def axis_names(text: str) -> tuple[str, ...]:
    """Split text into axes. They may also have commas between them, and spaces around their operators."""
    names = tuple(re.sub(r"\s*([*+-])\s*", r"\1", text).replace(",", " ").split())
    for name in set(names) - {LEADING}:
        axes.terms(name)
    return names


def storage_name(dtype: Any) -> str:
    text = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    fmt = STORAGE.get(text) or format_named(dtype)
    if fmt.part or not fmt.stored:
        raise ValueError(f"a reference cannot take {fmt}")
    return fmt.name


def is_choice(value: Any) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def entries_of(given: Mapping[str, Any]) -> dict[str, Entry]:
    """Text is a tensor's axes, a list is a parameter's choices, and a lone number is its only choice."""
    entries: dict[str, Entry] = {}
    for name, entry in given.items():
        if isinstance(entry, str | Tensor | Axis):
            entries[name] = Tensor(entry) if isinstance(entry, str) else entry
            continue
        listed = list(entry) if isinstance(entry, list | tuple | range) else [entry]
        entries[name] = choices = [each.item() if isinstance(each, np.generic) else each for each in listed]
        if not choices or not all(map(is_choice, choices)):
            raise UsageError(
                f'{name} must be axes such as "rows hidden", an auditor.Tensor, or a list of choices that are numbers, '
                f"booleans, strings or None, not {entry!r}"
            )
    return entries


def declared_parts(
    entries: Mapping[str, Entry],
) -> tuple[dict[str, signature.Dim], dict[str, signature.Tensor], dict[str, signature.Param]]:
    tensors: dict[str, signature.Tensor] = {}
    for name, entry in entries.items():
        try:
            tensors |= {name: entry.declared()} if isinstance(entry, Tensor) else {}
        except ValueError as error:
            raise UsageError(f"{name}: {error}") from None
    used = [axis for tensor in tensors.values() for axis in (*tensor.axes, tensor.below) if axis]
    dims = {dim: signature.Dim() for axis in used if axis != LEADING for dim in axes.names(axis)}
    if not tensors:
        raise UsageError('it declares no tensor: give one its axes as one string, as in x="rows hidden"')
    if LEADING in used and "batch" in dims:
        raise UsageError('"..." calls its axes batch, batch2 and so on, so name the other dimension differently')
    sized = {dim for tensor in tensors.values() for axis in tensor.axes if axis != LEADING for dim in axes.names(axis)}
    if loose := dims.keys() - sized:
        given = (each for entry in entries.values() if isinstance(entry, Tensor) for each in entry.referred.items())
        key = next(key for key, axis in given if min(loose) in re.findall(r"\w+", str(axis)))
        raise UsageError(f"{key}= names {min(loose)}, which is no tensor's axis: name an axis, or give a number")
    for name, tensor in tensors.items():
        _check_shortest(name, tensor, tensors, dims)
    for name, entry in entries.items():
        known = [*entries, *dims, *GENERATORS]
        if isinstance(entry, Tensor) and entry.make and (odd := set(required_names(entry.make)) - set(known)):
            raise UsageError(f"the make= of {name} takes {min(odd)}, and it may take only {', '.join(known)}")
    params = {name: signature.Param(tuple(entry)) for name, entry in entries.items() if isinstance(entry, list)}
    pickers = {name: entry for name, entry in entries.items() if isinstance(entry, Axis)}
    for name, entry in pickers.items():
        if len(pickers) > 1:
            raise UsageError("only one argument may be an auditor.Axis")
        if not (entry.tensors and entry.tensors[0] in tensors and all(x in entries for x in entry.tensors)):
            raise UsageError(f'{name} must name tensors, as in auditor.Axis("x", "weight"), not {entry!r}')
        if not set(tensors[entry.tensors[0]].axes) <= {LEADING, *dims} or not tensors[entry.tensors[0]].axes:
            raise UsageError(f"{name} picks an axis of {entry.tensors[0]}, so each of those must be a plain name")
        params[name] = entry.declared(tensors)
    return dims, tensors, params


def _check_shortest(
    name: str, tensor: signature.Tensor, tensors: Mapping[str, signature.Tensor], dims: Iterable[str]
) -> None:
    def sequences(x: signature.Tensor) -> list[int]:
        """How many it has, at sizes that differ."""
        sizes = {dim: 1000**at + 1 for at, dim in enumerate(dims)}
        return [axes.length(axis, sizes) - (x.kind == "offsets") for axis in x.axes if axis != LEADING]

    if other := tensors.get(tensor.shortest):
        legal = other.kind != "indices" and other.shortest not in tensors and not other.optional
        legal &= sequences(other) == sequences(tensor) and (LEADING in other.axes) == (LEADING in tensor.axes)
    else:
        legal = not tensor.shortest or all(x.isdigit() or x in dims for x in re.split("[*+]", tensor.shortest))
    if not legal:
        raise UsageError(
            f"{name}: shortest= must be a number, an axis, or other lengths or offsets with as many sequences, "
            f"not {tensor.shortest!r}"
        )
