"""Tensors that may not hold just any number: indices, flags, and values in a range."""

import math
import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array, Floats
from oracles.formats import Format
from oracles.formats.rounding import round_to
from strategies import axes
from strategies.indices import from_spans
from strategies.signature import Tensor
from strategies.space import Recipe

T = TypeVar("T")

_TILES = (4, 8, 16, 32, 64, 128, 256)


def discrete_values(tensor: Tensor, fmt: Format, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Draw flags, indices, lengths, offsets or other integers. Flags are all, mostly or hardly ever set.

    What holds between tensors, or between the entries of one, is left to `strategies.indices.mended`.
    """
    if tensor.made:
        return np.zeros(shape, fmt.dtype)
    if not tensor.below and fmt.name != "bool":
        return _whole_numbers(tensor, fmt, shape, recipe, rng)
    if not tensor.below:
        return np.asarray(rng.random(shape) < _one_of([0.5, 0.5, 0.9, 0.1, 1.0, 0.0], recipe, rng))
    draw = {"indices": _distinct if tensor.distinct else _indices, "lengths": _lengths}.get(tensor.kind, _sequences)
    values = draw(tensor, shape, recipe, rng)
    if tensor.also:
        special = rng.random(shape) < _one_of([0.0, 0.3, 0.3, 1.0], recipe, rng)
        values = np.where(special, rng.choice(tensor.also, shape), values)
    return np.asarray(values).astype(fmt.dtype)


def _indices(tensor: Tensor, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Anywhere, at the ends, or all alike."""
    count = max(axes.length(tensor.below, recipe.dims), 1)
    anywhere, ends = rng.integers(0, count, shape), rng.choice([0, count - 1], shape)
    return _one_of([anywhere, anywhere, ends, np.full(shape, rng.choice([0, count - 1]))], recipe, rng)


def _distinct(tensor: Tensor, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Anywhere, or a run from either end. Rows that may share values then all have the same ones."""
    count = max(axes.length(tensor.below, recipe.dims), 1)
    width = shape[-1] if tensor.distinct == "row" else math.prod(shape)
    rows, run = math.prod(shape) // max(width, 1), np.arange(width) % count
    anywhere = (rng.choice(count, width, replace=width > count) + rng.integers(count, size=(rows, 1))) % count
    lines = _one_of([rng.permuted(anywhere, axis=1)] * 3 + [run, count - 1 - run], recipe, rng)
    return np.broadcast_to(lines, (rows, width)).reshape(shape)


def _lengths(tensor: Tensor, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Any, on either side of the edge of a page or a tile, the least and the greatest, or all full."""
    most = axes.length(tensor.below, recipe.dims)
    anywhere, edges = rng.integers(1, max(most, 1) + 1, shape), _near_edges(tensor, most, shape, recipe, rng)
    options = [anywhere, anywhere, edges, edges, rng.choice([1, most], shape), np.full(shape, most)]
    return np.asarray(np.clip(_one_of(options, recipe, rng), 1, most))


def _sequences(tensor: Tensor, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Ragged ones, many that are empty, ones near the edges of tiles, all alike, or all empty but one."""
    total, count = axes.length(tensor.below, recipe.dims), shape[0] - (tensor.kind == "offsets")
    if count < 1:
        return np.zeros(shape, int)
    least = int(total >= count)
    ragged = least + rng.multinomial(total - least * count, rng.dirichlet(np.ones(count)))
    gaps = np.diff(np.sort(rng.choice([0, *ragged.cumsum()[::2], total], count)), prepend=0)
    edges = _near_edges(tensor, 2 * total // (count + 1), (count,), recipe, rng)
    alike, one = np.full(count, total // count), total * (np.arange(count) == rng.integers(count))
    return from_spans(_one_of([ragged, ragged, gaps, edges, edges, alike, one], recipe, rng), tensor)


def _near_edges(tensor: Tensor, most: int, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Lengths within one of a whole number of tiles. A factor of their axis, such as a page, is the likeliest tile."""
    factors = [axes.length(factor, recipe.dims) for factor in re.findall(r"\w+", tensor.below)[1:]]
    tiles = rng.choice([x for x in (*factors * len(_TILES), *_TILES) if 0 < x < most] or [1], shape)
    return np.asarray(tiles * rng.integers(1, np.maximum(most // tiles, 1) + 1) + rng.choice([1, 1, 0, -1], shape))


def _one_of(options: Sequence[T], recipe: Recipe, rng: Generator) -> T:
    """Choose at random. A sample gets the first option, which is the ordinary one."""
    return options[0 if recipe.sample else int(rng.integers(len(options)))]


def _whole_numbers(tensor: Tensor, fmt: Format, shape: tuple[int, ...], recipe: Recipe, rng: Generator) -> Array:
    """Integers from all over their range, small ones, or the range's ends. 64 bits stay within ±2**31."""
    low, high = tensor.between or (-np.inf, np.inf)
    low, high = int(np.ceil(max(low, fmt.lowest, -(2**31)))), int(min(high, fmt.largest))
    high = min(high, 2**31 - 1) if fmt.bits > 32 else high
    anywhere = rng.integers(low, high + 1, shape)
    small, ends = np.clip(rng.integers(-3, 4, shape), low, high), rng.choice([low, high], shape)
    return np.asarray(_one_of([anywhere, anywhere, small, ends], recipe, rng)).astype(fmt.dtype)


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


def outside_range(values: Array, tensor: Tensor) -> str | None:
    """What the values must be, if some are not."""
    if tensor.between and not ((values >= tensor.between[0]) & (values <= tensor.between[1])).all():
        return f"from {tensor.between[0]:g} to {tensor.between[1]:g}"
    return None
