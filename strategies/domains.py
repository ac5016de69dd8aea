"""Tensors that may not hold just any number: indices, flags, and values in a range."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array, Floats
from oracles.formats import Format
from oracles.formats.rounding import round_to
from strategies import axes
from strategies.signature import Tensor
from strategies.space import Slot


def discrete_values(slot: Slot, shape: tuple[int, ...], dims: Mapping[str, int], rng: Generator) -> Array:
    """Flags that are all, mostly or hardly ever set. Or indices: anywhere, at the ends, all alike, or special."""
    tensor = slot.tensor
    if tensor.made:
        return np.zeros(shape, slot.fmt.dtype)
    if not tensor.below and slot.fmt.name != "bool":
        return _whole_numbers(slot, shape, rng)
    if not tensor.below:
        return np.asarray(rng.random(shape) < rng.choice([0.5, 0.5, 0.9, 0.1, 1.0, 0.0]))
    count = axes.length(tensor.below, dims)
    anywhere, ends = rng.integers(0, count, shape), rng.choice([0, count - 1], shape)
    values = [anywhere, anywhere, ends, np.full(shape, rng.choice([0, count - 1]))][rng.integers(4)]
    if tensor.also:
        values = np.where(rng.random(shape) < rng.choice([0.0, 0.3, 0.3, 1.0]), rng.choice(tensor.also, shape), values)
    return np.asarray(values).astype(slot.fmt.dtype)


def _whole_numbers(slot: Slot, shape: tuple[int, ...], rng: Generator) -> Array:
    """Integers from all over their range, small ones, or the range's ends. A wide format stays within ±2**31."""
    low, high = slot.tensor.between or (-np.inf, np.inf)
    low, high = int(np.ceil(max(low, slot.fmt.lowest, -(2**31)))), int(min(high, slot.fmt.largest, 2**31 - 1))
    anywhere = rng.integers(low, high + 1, shape)
    small, ends = np.clip(rng.integers(-3, 4, shape), low, high), rng.choice([low, high], shape)
    return np.asarray([anywhere, anywhere, small, ends][rng.integers(4)]).astype(slot.fmt.dtype)


def spread_over_range(values: Floats, tensor: Tensor, rng: Generator) -> Floats:
    """Draw most of the values outside a tensor's range anew, since clamping them would leave only its ends."""
    if not tensor.between or not np.isfinite(tensor.between).all():
        return values
    low, high = tensor.between
    inside = (low <= values) & (values <= high) | (rng.random(values.shape) < rng.choice([0.0, 0.2, 0.2, 1.0]))
    return np.where(inside, values, rng.uniform(low, high, values.shape))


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
