"""Integers that refer to an axis: indices into it, lengths along it, and the offsets that divide it."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from oracles.arrays import Array, Ints
from strategies import axes
from strategies.signature import Signature, Tensor

Sizes = Mapping[str, int]


def ends(tensor: Tensor, sizes: Sizes) -> tuple[int, int]:
    """The least and the greatest value, apart from those in `also`."""
    return int(tensor.kind == "lengths"), axes.length(tensor.below, sizes) - (tensor.kind == "indices")


def places_needed(tensor: Tensor, shape: tuple[int, ...]) -> int:
    """How long the axis must be for the values to be distinct."""
    count = shape[-1] if tensor.distinct == "row" else math.prod(shape)
    return count - (tensor.kind == "offsets") if tensor.distinct else 0


def plainest(tensor: Tensor, shape: tuple[int, ...], sizes: Sizes) -> Ints:
    """Zeros, or 0, 1, 2 and so on if they must differ. Sequences have one token, but for the last of some offsets."""
    counting = tensor.distinct or tensor.kind == "offsets"
    values = np.indices(shape)[-1] if tensor.distinct == "row" else np.arange(math.prod(shape)).reshape(shape)
    return mended(values if counting else np.full(shape, tensor.plain), tensor, sizes)


def requirement(values: Array, tensor: Tensor, sizes: Sizes) -> str | None:
    """What the values must be, if they are not."""
    low, high = ends(tensor, sizes)
    counted = ~np.isin(values, tensor.also)
    if (((values < low) | (values > high)) & counted).any():
        return f"from {low} to {high}" + "".join(f", or {value}" for value in tensor.also)
    if tensor.kind == "offsets" and (
        not values.size or values[0] or values[-1] != high or (values[1:] < values[:-1]).any()
    ):
        return f"offsets that rise from 0 to {high}"
    if tensor.distinct and (_repeats(values, tensor) & counted).any():
        return "distinct" + " in each row" * (tensor.distinct == "row")
    return None


def mended(values: Array, tensor: Tensor, sizes: Sizes) -> Array:
    """The values, changed as little as it takes to make them valid. At some sizes nothing can."""
    (low, high), special = ends(tensor, sizes), np.isin(values, tensor.also)
    new = np.where(special, values, np.clip(values.astype(np.int64), min(low, high), high))
    if tensor.kind == "offsets":
        new = np.sort(new)
        new[:1], new[-1:] = 0, high
        if tensor.distinct and 0 < len(new) <= high + 1:
            ramp = np.arange(len(new))
            new = np.minimum(np.maximum.accumulate(new - ramp), high - ramp[-1]) + ramp
    elif tensor.distinct and new.size:
        lines, again = _lines(new, tensor), _lines(_repeats(new, tensor) & ~special, tensor)
        for at in np.flatnonzero(again.any(axis=1)):
            free = np.setdiff1d(np.arange(min(high + 1, lines.shape[1])), lines[at])[: again[at].sum()]
            lines[at, np.flatnonzero(again[at])[: len(free)]] = free
        new = lines.reshape(values.shape)
    return np.asarray(new).astype(values.dtype)


def renumbered(values: Array, tensor: Tensor, kept: Ints) -> Array:
    """The values once only these places of their axis are kept. An index whose place is gone points at the last."""
    if tensor.kind == "indices":
        moved = np.full(max(values.max(initial=0), kept.max(initial=0)) + 1, max(len(kept) - 1, 0))
        moved[kept] = np.arange(len(kept))
        new = moved[np.maximum(values, 0)]
    else:
        new = np.searchsorted(np.sort(kept), values)
        new = np.maximum(new, min(len(kept), tensor.kind == "lengths"))
    return np.where(np.isin(values, tensor.also), values, new).astype(values.dtype)


def in_use(name: str, operands: Mapping[str, Array], signature: Signature, sizes: Sizes) -> Array | None:
    """For a padded table with a row for each of some lengths, such as a page table: the entries that those reach."""
    table = signature.tensors[name]
    for other, tensor in signature.tensors.items() if table.also and table.kind == "indices" and table.axes else ():
        own, theirs = axes.terms(table.axes[-1]), axes.terms(tensor.below) if tensor.kind == "lengths" else ()
        if other in operands and tensor.axes == table.axes[:-1] and len(own) == len(theirs) == 1:
            width, first = operands[name].shape[-1], own[0][0]
            if isinstance(first, axes.Blocks) and axes.names(table.axes[-1]) == axes.names(tensor.below) == first[:1]:
                span = first.size * axes.length(tensor.below, sizes) // max(axes.length(first.dim, sizes), 1)
            elif set(own[0]) <= set(theirs[0]):
                span = axes.length(tensor.below, sizes) // max(width, 1)
            else:
                continue
            return np.asarray(np.arange(width) * span < operands[other][..., None])
    return None


def flaws(operands: Mapping[str, Array], signature: Signature, sizes: Sizes) -> Iterator[str]:
    """Yield what is wrong with the indices, lengths and offsets among these operands."""
    for name, tensor in _referring(operands, signature).items():
        if needed := requirement(operands[name], tensor, sizes):
            yield f"{name} must be {needed}"
        used = in_use(name, operands, signature, sizes)
        if used is not None and (used & np.isin(operands[name], tensor.also)).any():
            yield f"{name} may be padded only past the length of each row"


def all_mended(operands: Mapping[str, Array], signature: Signature, sizes: Sizes) -> dict[str, Array]:
    """The operands with valid indices, lengths and offsets, as far as these sizes allow."""
    new, tensors = dict(operands), _referring(operands, signature)
    for name in sorted(
        (x for x in tensors if tensors[x].role != "derived"), key=lambda x: tensors[x].kind == "indices"
    ):
        if (used := in_use(name, new, signature, sizes)) is not None:
            new[name] = np.where(used & np.isin(new[name], tensors[name].also), 0, new[name])
        if requirement(new[name], tensors[name], sizes):
            new[name] = mended(new[name], tensors[name], sizes)
    return new


def _referring(operands: Mapping[str, Array], signature: Signature) -> dict[str, Tensor]:
    return {name: x for name, x in signature.tensors.items() if x.below and x.use != "out" and name in operands}


def _lines(values: Array, tensor: Tensor) -> Array:
    """One row for each set of values that must be distinct."""
    return values.reshape(-1, values.shape[-1]) if tensor.distinct == "row" and values.size else values.reshape(1, -1)


def _repeats(values: Array, tensor: Tensor) -> Array:
    """Where a value has come before."""
    lines = _lines(values, tensor)
    order, again = np.argsort(lines, kind="stable"), np.zeros(lines.shape, bool)
    np.put_along_axis(again, order[:, 1:], np.diff(np.take_along_axis(lines, order, 1)) == 0, 1)
    return again.reshape(values.shape)
