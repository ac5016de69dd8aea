"""PyTorch's pools, and its resampling."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, products, reductions
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.table import (
    RULES,
    for_each_axis,
)


def _windows(
    rank: int, x: Value, window: Any, steps: Any, padding: Any, dilations: Any, ceil: bool, fill: float
) -> Value:
    """With `ceil`, a last window may hang over the end, as long as it begins inside x or its leading padding."""
    window, steps, padding, dilations = (
        for_each_axis(each, rank) for each in (window, steps or window, padding, dilations)
    )
    widths = []
    for length, size, step, pad, dilation in zip(x.shape[-rank:], window, steps, padding, dilations, strict=True):
        room = length + 2 * pad - (size - 1) * dilation - 1
        if 2 * pad > size:
            raise ValueError("the padding should be at most half of the window")
        widths.append((pad, pad + (-room % step if ceil and room + -room % step < length + pad else 0)))
    return products.pooling_windows(x, window, steps, widths, dilations, fill)


def _max_pool(
    rank: int, x: Value, window: Any, steps: Any = (), padding: Any = 0, dilations: Any = 1, ceil: bool = False
) -> Any:
    lowest = x.fmt.lowest if x.fmt.integer else -math.inf
    values = _windows(rank, x, window, steps, padding, dilations, ceil, lowest)
    space = x.builder.arange(math.prod(x.shape[-rank:])).reshape(x.shape[-rank:])
    return _greatest_and_place(values, _windows(rank, space, window, steps, padding, dilations, ceil, 2.0**52))


def _greatest_and_place(values: Value, places: Value) -> tuple[Value, Value]:
    chosen = indexing.take_along(
        moves.broadcast(places, values.shape), reductions.argmax(values, -1, keep=True, first=False), -1
    )
    return reductions.greatest(values, -1), chosen.reshape(values.shape[:-1])


def _average_pool(
    rank: int,
    x: Value,
    window: Any,
    steps: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    padded: bool = True,
    divisor: Any = None,
) -> Value:
    sums = reductions.total(_windows(rank, ew.widened(x), window, steps, padding, 1, ceil, 0), -1)
    counted = moves.full(x.builder, x.shape[-rank:], 1, INDEX)
    counts = reductions.total(_windows(rank, counted, window, steps, padding, 1, ceil, 0), -1)
    if padded:  # the padding counts, but not what hangs over its end
        counted = moves.pad(counted, [(each, each) for each in for_each_axis(padding, rank)], 1)
        counts = reductions.total(_windows(rank, counted, window, steps, 0, 1, ceil, 0), -1)
        for axis in range(-rank, 0):
            counts = moves.sliced(counts, axis, 0, sums.shape[axis])
    return (sums / (divisor or counts.to(sums.fmt))).to(x.fmt)


@ew.fused
def _adaptive_average_pool(x: Value, sizes: Sequence[int]) -> Value:
    for axis, count in zip(range(-len(sizes), 0), sizes, strict=True):
        ends = [(at * x.shape[axis] // count, -(-(at + 1) * x.shape[axis] // count)) for at in range(count)]
        x = moves.concatenate([reductions.mean(moves.sliced(x, axis, *each), axis, True) for each in ends], axis)
    return x


def _adaptive_max_pool(x: Value, sizes: Sequence[int]) -> tuple[Value, Value]:
    """Every window is padded to the longest, with a place past the end that holds −Inf."""
    lengths, places, rank = x.shape[-len(sizes) :], np.zeros((), np.int64), len(sizes)
    for axis, (length, count) in enumerate(zip(lengths, sizes, strict=True)):
        starts, ends = np.arange(count) * length // count, -(-np.arange(1, count + 1) * length // count)
        own = starts[:, None] + np.arange((ends - starts).max())
        own = np.where(own < ends[:, None], own * math.prod(lengths[axis + 1 :]), math.prod(lengths))
        places = places + np.expand_dims(own, [at for at in range(2 * rank) if at not in (axis, rank + axis)])
    windows = x.builder.constant(np.minimum(places, math.prod(lengths)).reshape(*sizes, -1), INDEX)
    values = indexing.take(moves.pad(x.reshape([*x.shape[:-rank], -1]), [(0, 1)], -math.inf), windows, x.ndim - rank)
    return _greatest_and_place(values, windows)


for _rank in (1, 2, 3):
    RULES[f"adaptive_max_pool{_rank}d"] = _adaptive_max_pool
    RULES[f"max_pool{_rank}d_with_indices"] = partial(_max_pool, _rank)
    RULES[f"max_pool{_rank}d"] = lambda *args, rank=_rank: _max_pool(rank, *args)[0]
    RULES[f"avg_pool{_rank}d"] = partial(_average_pool, _rank)
    RULES[f"adaptive_avg_pool{_rank}d"] = _adaptive_average_pool


def _nearest(x: Value, axis: int, count: int, scale: float | None, centre: float) -> Value:
    """The places are rounded as PyTorch rounds them, in float32."""
    ratio = np.float32(1 / scale) if scale else np.float32(x.shape[axis]) / np.float32(count)
    places = np.minimum(np.floor((np.arange(count, dtype=np.float32) + np.float32(centre)) * ratio), x.shape[axis] - 1)
    return indexing.take(x, x.builder.constant(places.astype(np.int64), INDEX), axis)


def _linear(x: Value, axis: int, count: int, scale: float | None, corners: bool) -> Value:
    """Each element has a weight, which is zero but for two, so that a place near a whole number decides nothing."""
    length, places = x.shape[axis], x.builder.arange(count).to(x.fmt)
    if corners:
        places = places * ((length - 1) / max(count - 1, 1))
    else:
        places = ew.clamp((places + 0.5) * (1 / scale if scale else length / count) - 0.5, 0, length - 1)
    weights = ew.maximum(1 - abs(x.builder.arange(length).to(x.fmt).reshape([length, 1]) - places), 0)
    return moves.move_axis(products.matmul(moves.move_axis(x, axis, -1), weights), -1, axis)


@ew.fused
def _resampled(x: Value, along: Callable[..., Value], sizes: Any, scales: Any, option: Any) -> Value:
    for axis, scale in enumerate(scales or [None] * (x.ndim - 2), 2):
        count = sizes[axis - 2] if sizes else int(x.shape[axis] * scale)
        if count == x.shape[axis] and scale not in (None, 1):
            raise Refusal.no_rule("a scale_factor that leaves the size as it is")
        x = along(x, axis, count, scale, option)
    return x


for _rank, _name in enumerate(("linear", "bilinear", "trilinear"), 1):
    RULES[f"upsample_nearest{_rank}d.vec"] = lambda x, sizes, scales: _resampled(x, _nearest, sizes, scales, 0)
    RULES[f"_upsample_nearest_exact{_rank}d.vec"] = lambda x, sizes, scales: _resampled(x, _nearest, sizes, scales, 0.5)
    RULES[f"upsample_{_name}{_rank}d.vec"] = lambda x, sizes, corners, scales: _resampled(
        x, _linear, sizes, scales, corners
    )
