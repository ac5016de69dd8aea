"""JAX's gathers, scatters and dynamic slices. Each moves windows whose starts are values of the program."""

from collections.abc import Callable, Sequence
from typing import Any

from auditor.ops.tracing.builder import BOOL, INDEX, Shape, Value
from auditor.ops.tracing.jax.table import RULES, rule
from auditor.ops.tracing.operations import indexing, moves
from auditor.ops.tracing.operations.elementwise import clamp, where
from auditor.ops.tracing.refusal import Refusal

_MODES = ("CLIP", "FILL_OR_DROP", "PROMISE_IN_BOUNDS")


def _places(x: Value, starts: Value, numbers: Any, shape: Shape, mode: str) -> tuple[list[Value], Value]:
    """For each element of the windows, which together have this shape: its indices in x, and whether its window fits.

    `numbers` are the dimension numbers of a gather or a scatter, which have the same five fields under other names.
    Unless the mode clips it, a window that does not fit lies wholly outside x.
    """
    if mode not in _MODES or not x.ndim or not x.size:
        raise Refusal.no_rule(f"indexing an array of shape {x.shape} in mode {mode}")
    (window_axes, collapsed, indexed, batched, batched_starts), builder = numbers, x.builder
    batch_axes = [axis for axis in range(len(shape)) if axis not in window_axes]
    whole = [axis for axis in range(x.ndim) if axis not in (*collapsed, *batched)]
    spans = dict(zip(whole, window_axes, strict=True))
    sources = spans | {axis: batch_axes[at] for axis, at in zip(batched, batched_starts, strict=True)}
    places = {axis: moves.places(builder, shape, source) for axis, source in sources.items()}
    fits = builder.constant(1, BOOL)
    for at, axis in enumerate(indexed):
        start = moves.sliced(starts, -1, at, at + 1).to(INDEX)
        start = start.reshape([size if each in batch_axes else 1 for each, size in enumerate(shape)])
        last = x.shape[axis] - (shape[spans[axis]] if axis in spans else 1)
        inside = (start >= 0) & (start <= last)
        fits = fits & inside
        if mode == "CLIP":
            start = clamp(start, 0, last)
        elif axis in spans:
            start = where(inside, start, x.shape[axis])
        places[axis] = start + places[axis] if axis in spans else start
    first, *others = (places.get(axis, builder.constant(0, INDEX)) for axis in range(x.ndim))
    return [moves.broadcast(first, shape), *others], fits


@rule("gather")
def gather(
    x: Value, starts: Value, dimension_numbers: Any, slice_sizes: Any, mode: Any, fill_value: Any, out: Any
) -> Value:
    """Read windows of x. Nothing is known of an element whose index breaks a promise to be in bounds."""
    places, fits = _places(x, starts, dimension_numbers, out.shape, mode.name)
    if mode.name != "FILL_OR_DROP":
        return indexing.gather(x, places)
    clipped, _ = _places(x, starts, dimension_numbers, out.shape, "CLIP")
    return where(fits, indexing.gather(x, clipped), float(fill_value))


def _scatter(combine: indexing.Combine, negated: bool = False) -> Callable[..., Value]:
    def scatter(x: Value, starts: Value, updates: Value, dimension_numbers: Any, mode: Any, update_jaxpr: Any) -> Value:
        if combine == "scatter" and update_jaxpr is not None:
            raise Refusal.no_rule("a scatter that applies a function")
        places, _ = _places(x, starts, dimension_numbers, updates.shape, mode.name)
        way: indexing.Combine = "scatter_max" if x.is_bool and combine == "scatter_add" else combine
        return indexing.scatter(x, places, -updates if negated else updates, way, drop=mode.name == "FILL_OR_DROP")

    return scatter


RULES["scatter"] = _scatter("scatter")
RULES["scatter-add"] = RULES["scatter_add"] = _scatter("scatter_add")
RULES["scatter-sub"] = RULES["scatter_sub"] = _scatter("scatter_add", negated=True)
RULES["scatter-max"] = RULES["scatter_max"] = _scatter("scatter_max")
RULES["scatter-min"] = RULES["scatter_min"] = _scatter("scatter_min")


def _window(x: Value, starts: Sequence[Value], shape: Shape) -> list[Value]:
    """The indices of one window, moved as far as it takes to fit."""
    return [
        clamp(start.to(INDEX), 0, x.shape[axis] - shape[axis]) + moves.places(x.builder, shape, axis)
        for axis, start in enumerate(starts)
    ]


@rule("dynamic_slice")
def dynamic_slice(x: Value, *starts: Value, slice_sizes: Shape) -> Value:
    return x if slice_sizes == x.shape else indexing.gather(x, _window(x, starts, slice_sizes))


@rule("dynamic_update_slice")
def dynamic_update_slice(x: Value, part: Value, *starts: Value) -> Value:
    return part if part.shape == x.shape else indexing.scatter(x, _window(x, starts, part.shape), part, "scatter")
