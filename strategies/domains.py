"""Tensors that may not hold just any number: indices, flags, and values in a range."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array, Floats
from oracles.formats import Format
from oracles.formats.rounding import round_to
from strategies import axes
from strategies.signature import Tensor
from strategies.space import Recipe, Slot

T = TypeVar("T")


def discrete_values(slot: Slot, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Draw flags, indices or other integers.

    Flags are all, mostly or hardly ever set. Indices are anywhere, at the ends, all alike, or special.
    """
    tensor = slot.tensor
    if tensor.made:
        return np.zeros(shape, slot.fmt.dtype)
    if not tensor.below and slot.fmt.name != "bool":
        return _whole_numbers(slot, shape, recipe, rng)
    if not tensor.below:
        return np.asarray(rng.random(shape) < _one_of([0.5, 0.5, 0.9, 0.1, 1.0, 0.0], recipe, rng))
    count = axes.length(tensor.below, recipe.dims)
    anywhere, ends = rng.integers(0, count, shape), rng.choice([0, count - 1], shape)
    values = _one_of([anywhere, anywhere, ends, np.full(shape, rng.choice([0, count - 1]))], recipe, rng)
    if tensor.also:
        special = rng.random(shape) < _one_of([0.0, 0.3, 0.3, 1.0], recipe, rng)
        values = np.where(special, rng.choice(tensor.also, shape), values)
    return np.asarray(values).astype(slot.fmt.dtype)


def _one_of(options: Sequence[T], recipe: Recipe, rng: Generator) -> T:
    """Choose at random. A sample gets the first option, which is the ordinary one."""
    return options[0 if recipe.sample else int(rng.integers(len(options)))]


def _whole_numbers(slot: Slot, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Integers from all over their range, small ones, or the range's ends. A wide format stays within ±2**31."""
    low, high = slot.tensor.between or (-np.inf, np.inf)
    low, high = int(np.ceil(max(low, slot.fmt.lowest, -(2**31)))), int(min(high, slot.fmt.largest, 2**31 - 1))
    anywhere = rng.integers(low, high + 1, shape)
    small, ends = np.clip(rng.integers(-3, 4, shape), low, high), rng.choice([low, high], shape)
    return np.asarray(_one_of([anywhere, anywhere, small, ends], recipe, rng)).astype(slot.fmt.dtype)


def off_masks(indices: Array, scores: Floats, rng: Generator) -> Array:
    """Move most of the indices that pick a −Inf along the scores' last axis to the largest score of their line.

    A label on a masked score makes the loss infinite, and an infinite result shows little of how it was computed.
    """
    picked = np.take_along_axis(scores, indices.clip(0, scores.shape[-1] - 1)[..., None].astype(np.intp), -1)[..., 0]
    masked = (picked == -np.inf) & (indices >= 0) & (indices < scores.shape[-1])
    if not masked.any():
        return indices
    return np.where(masked & (rng.random(indices.shape) < 0.8), scores.argmax(-1), indices).astype(indices.dtype)


def spread_over_range(values: Floats, tensor: Tensor, recipe: Recipe, rng: Generator) -> Floats:
    """Draw most of the values outside a tensor's range anew, since clamping them would leave only its ends."""
    if not tensor.between or not np.isfinite(tensor.between).all():
        return values
    low, high = tensor.between
    kept = (low <= values) & (values <= high) | (rng.random(values.shape) < _one_of([0.0, 0.2, 0.2, 1.0], recipe, rng))
    return np.where(kept, values, rng.uniform(low, high, values.shape))


def range_of(between: tuple[float, float], fmt: Format) -> tuple[Floats, Floats]:
    """The format's least and greatest numbers in a closed range."""
    low, high = (np.array(end, float) for end in between)
    return round_to(low, fmt.real, np.ceil), round_to(high, fmt.real, np.floor)


def within_range(values: Floats, tensor: Tensor, fmt: Format) -> Floats:
    """The values, moved into the tensor's range if it has one."""
    if not tensor.between:
        return values
    low, high = range_of(tensor.between, fmt)
    return np.fmin(np.fmax(np.abs(values) if low >= 0 else values, low), high)


def outside_domain(values: Array, tensor: Tensor, sizes: Mapping[str, int]) -> str | None:
    """What the values must be, if some are not."""
    if tensor.below and tensor.use != "out":
        count = axes.length(tensor.below, sizes)
        if (((values < 0) | (values >= count)) & ~np.isin(values, tensor.also)).any():
            return f"from 0 to {count - 1}" + "".join(f", or {value}" for value in tensor.also)
    if tensor.between and not ((values >= tensor.between[0]) & (values <= tensor.between[1])).all():
        return f"from {tensor.between[0]:g} to {tensor.between[1]:g}"
    return None
