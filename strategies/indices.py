"""Integers that refer to an axis: indices into it, lengths along it, and the sequences into which it is divided."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oracles.arrays import Array, Ints
from strategies import axes
from strategies.signature import Signature, Tensor

Dims = Mapping[str, int]


class Demand(NamedTuple):
    """Something that the sizes must allow if a tensor is to have any valid values."""

    short: int
    """How many places are lacking, if it is positive."""
    less: tuple[str, ...]
    """The axes that would help by being shorter."""
    more: str = "0"
    """The axis that would help by being longer."""


def demands(signature: Signature, sizes: Dims) -> Iterator[Demand]:
    for name, tensor in signature.tensors.items():
        if tensor.distinct or tensor.shortest or tensor.longest:
            own, places = signature.axes(name, sizes), axes.length(tensor.below, sizes)
            own = own[-1:] if tensor.distinct == "row" else () if tensor.kind == "lengths" else own
            count = math.prod(axes.length(axis, sizes) for axis in own) - (tensor.kind == "offsets")
            if other := signature.tensors.get(tensor.shortest):
                yield Demand(axes.length(other.below, sizes) - places, (other.below,), tensor.below)
            elif each := tensor.shortest or "1" * bool(tensor.distinct):
                yield Demand(count * axes.length(each, sizes) - places, (*own, each), tensor.below)
            if tensor.longest and tensor.divides:
                yield Demand(places - count * tensor.longest, (tensor.below,))


def ends(tensor: Tensor, sizes: Dims) -> tuple[int, int]:
    """The least and the greatest value, apart from those in `also`."""
    places = axes.length(tensor.below, sizes)
    if tensor.kind == "lengths":
        return 1, min(places, tensor.longest or places)
    return 0, places - (tensor.kind == "indices")


def spans(values: Array, tensor: Tensor) -> Ints:
    """The length of each sequence."""
    values = values.astype(np.int64)
    return np.diff(values, prepend=0)[tensor.kind == "offsets" :] if tensor.kind in ("offsets", "ends") else values


def from_spans(lengths: Array, tensor: Tensor) -> Array:
    return np.cumsum([0, *lengths])[tensor.kind == "ends" :] if tensor.kind in ("offsets", "ends") else lengths


def plainest(tensor: Tensor, shape: tuple[int, ...]) -> Array:
    """Zeros, or 0, 1, 2 and so on if they must differ, or sequences of one token. They may need mending."""
    if tensor.divides:
        return from_spans(np.ones(shape[0] - (tensor.kind == "offsets"), int), tensor)
    counting = np.indices(shape)[-1] if tensor.distinct == "row" else np.arange(math.prod(shape)).reshape(shape)
    return counting if tensor.distinct else np.full(shape, tensor.plain)


def fullest(tensor: Tensor, shape: tuple[int, ...], sizes: Dims) -> Array:
    """The greatest lengths, sequences that are all alike, or each index in turn. They may need mending."""
    most = ends(tensor, sizes)[1]
    if tensor.divides:
        count = shape[0] - (tensor.kind == "offsets")
        return from_spans(np.full(count, most // max(count, 1)), tensor)
    if tensor.kind == "lengths":
        return np.full(shape, most)
    return np.arange(math.prod(shape)).reshape(shape) % max(most + 1, 1)


def flaws(operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> Iterator[str]:
    """Yield what is wrong with the indices, lengths and offsets among these operands."""
    for name in _referring(operands, signature):
        if needed := _requirement(name, operands, signature, sizes):
            yield f"{name} must be {needed}"


def mended(operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> dict[str, Array]:
    """The operands, changed as little as it takes to make them valid. At some sizes nothing can."""
    new = dict(operands)
    for name in _referring(operands, signature):
        if signature.tensors[name].role != "derived" and _requirement(name, new, signature, sizes):
            new[name] = np.asarray(_mended(name, new, signature, sizes)).astype(new[name].dtype)
    return new


def renumbered(values: Array, tensor: Tensor, kept: Ints) -> Array:
    """The values once only these places of their axis are kept. An index whose place is gone points at the last."""
    if tensor.kind == "indices":
        moved = np.full(max(values.max(initial=0), kept.max(initial=0)) + 1, max(len(kept) - 1, 0))
        moved[kept] = np.arange(len(kept))
        new = moved[np.maximum(values, 0)]
    elif tensor.kind == "counts":
        new = np.diff(np.searchsorted(np.sort(kept), values.cumsum()), prepend=0)
    else:
        new = np.maximum(np.searchsorted(np.sort(kept), values), min(len(kept), tensor.kind == "lengths"))
    return np.where(np.isin(values, tensor.also), values, new).astype(values.dtype)


def _referring(operands: Mapping[str, Array], signature: Signature) -> list[str]:
    """Those whose values depend on another's come after it."""
    tensors = {name: x for name, x in signature.tensors.items() if x.below and x.use != "out" and name in operands}
    return sorted(tensors, key=lambda name: (tensors[name].kind == "indices", tensors[name].shortest in tensors))


def _requirement(name: str, operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> str | None:
    """What a tensor's values must be, if they are not."""
    values, tensor = operands[name], signature.tensors[name]
    (low, high), counted = ends(tensor, sizes), ~np.isin(values, tensor.also)
    if (((values < low) | (values > high)) & counted).any():
        return f"from {low} to {high}" + "".join(f", or {value}" for value in tensor.also)
    if tensor.kind == "indices":
        if tensor.distinct and (_repeats(values, tensor) & counted).any():
            return "distinct" + " in each row" * (tensor.distinct == "row")
        used = _in_use(name, operands, signature, sizes)
        return "padded only past the length of each row" if (used & ~counted).any() else None
    lengths = spans(values, tensor)
    if tensor.divides and (lengths.sum() != high or (lengths < 0).any()):
        return f"the {tensor.kind} of sequences that add up to {high}"
    if tensor.shortest and (lengths < _shortest(tensor, operands, signature, sizes)).any():
        return f"of sequences that are no shorter than {tensor.shortest}"
    if tensor.divides and (lengths > (tensor.longest or high)).any():
        return f"of sequences that are no longer than {tensor.longest}"
    return None


def _mended(name: str, operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> Array:
    values, tensor = operands[name].astype(np.int64), signature.tensors[name]
    (low, high), least = ends(tensor, sizes), _shortest(tensor, operands, signature, sizes)
    if tensor.divides:
        most = tensor.longest or high
        lengths = np.clip(spans(values, tensor), least, most)[::-1]
        # The last sequences give up the tokens that are too many, or take those that are left over.
        lack = high - lengths.sum()
        slack = most - lengths if lack > 0 else np.maximum(lengths - np.flip(least), 0)
        lengths = lengths + np.sign(lack) * np.diff(np.minimum(slack.cumsum(), abs(lack)), prepend=0)
        return from_spans(lengths[::-1], tensor)
    special = np.isin(values, tensor.also) & ~_in_use(name, operands, signature, sizes)
    values = np.where(special & np.equal(least, 0), values, np.clip(values, np.maximum(low, least), high))
    if tensor.distinct and values.size:
        lines, again = _lines(values, tensor), _lines(_repeats(values, tensor) & ~special, tensor)
        for at in np.flatnonzero(again.any(axis=1)):
            free = np.setdiff1d(np.arange(min(high + 1, lines.shape[1])), lines[at])[: again[at].sum()]
            lines[at, np.flatnonzero(again[at])[: len(free)]] = free
        return lines.reshape(values.shape)
    return values


def _shortest(tensor: Tensor, operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> Array | int:
    if other := signature.tensors.get(tensor.shortest):
        return spans(operands[tensor.shortest], other)
    return axes.length(tensor.shortest or "0", sizes)


def _in_use(name: str, operands: Mapping[str, Array], signature: Signature, sizes: Dims) -> Array:
    """For a padded table with a row for each of some lengths, such as a page table: the entries that those reach."""
    table = signature.tensors[name]
    for other, tensor in signature.tensors.items() if table.also and table.kind == "indices" and table.axes else ():
        by_row = tensor.kind == "lengths" and tensor.axes == table.axes[:-1] and other in operands
        if by_row and (span := axes.places_for_each(table.axes[-1], tensor.below, sizes)):
            return np.asarray(np.arange(operands[name].shape[-1]) * span < operands[other][..., None])
    return np.zeros((), bool)


def _lines(values: Array, tensor: Tensor) -> Array:
    """One row for each set of values that must be distinct."""
    return values.reshape(-1, values.shape[-1]) if tensor.distinct == "row" and values.size else values.reshape(1, -1)


def _repeats(values: Array, tensor: Tensor) -> Array:
    """Where a value has come before."""
    lines = _lines(values, tensor)
    order, again = np.argsort(lines, kind="stable"), np.zeros(lines.shape, bool)
    np.put_along_axis(again, order[:, 1:], np.diff(np.take_along_axis(lines, order, 1)) == 0, 1)
    return again.reshape(values.shape)
