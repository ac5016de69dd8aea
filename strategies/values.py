"""From a recipe to the values of its operands."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array, Floats, Ints
from oracles.formats import Format
from oracles.formats.rounding import encode, join
from strategies import axes
from strategies.buffers import poisoned
from strategies.domains import discrete_values, off_masks, range_of, spread_over_range, within_range
from strategies.fills import FILLS, Grid
from strategies.repeating import PERIOD, Repeating
from strategies.scales import SCALES, Ends
from strategies.space import Planted, Recipe, Slot, Space
from strategies.sparsity import Sparse
from strategies.specials import EXTREME_SCALARS, SPECIALS, scramble_nans

_FAR = 8.0
"""No standard normal value of a large operand is so large."""


def operands(recipe: Recipe, space: Space, params: Mapping[str, Any], sparse: Sparse | None = None) -> dict[str, Array]:
    """Each operand that is not derived, in its own format. Only a large recipe's values depend on the layout."""
    if recipe.large:
        large = {
            name: x
            for name, x in space.slots.items()
            if name in space.filled or (x.tensor.use == "out" and x.tensor.numeric)
        }
        rest = replace(space, slots={name: x for name, x in space.slots.items() if name not in large})
        plain = replace(recipe, large=False, scale="unit", planted=())
        return {name: _repeating(name, recipe, space) for name in large} | operands(plain, rest, params)
    rng, long = np.random.default_rng(recipe.seed), space.long_dims(recipe.dims, params)
    entries = space.signature.sparse[0] if space.signature.sparse else None
    numeric = {name: slot for name, slot in space.slots.items() if slot.tensor.numeric and slot.tensor.use != "out"}
    grids = {name: _grid(name, recipe, space, long, sparse if name == entries else None) for name in numeric}
    exponents = _exponents(recipe, space, rng) or _making_up_for(params, recipe, space)
    parts = {}
    for name, slot in numeric.items():
        values = np.empty((2 if slot.fmt.part else 1, *grids[name].shape))
        for part in range(len(values)):
            values[part] = _filled(recipe.other_fills.get(name, recipe.fill), grids[name], slot, rng)
        if sparse and name == entries and sparse.values is not None and recipe.seed % 3 < 2:
            values[...] = [sparse.values.real, sparse.values.imag][: len(values)]
        if sparse and name == entries and sparse.zeros:
            values[:, rng.random(values.shape[1]) < 0.4] = 0.0
        if name in exponents:
            values = _moved(values, exponents[name], slot)
        parts[name] = spread_over_range(np.abs(values) if recipe.positive else values, slot.tensor, recipe, rng)
    for planted in (each for each in recipe.planted if each.operand in parts):
        _plant(planted, parts, grids, space, rng)

    built = {}
    for name, slot in space.slots.items():
        if name in parts:
            built[name] = _stored(within_range(parts[name], slot.tensor, slot.fmt), slot.fmt, rng)
        elif slot.tensor.use == "out":
            built[name] = poisoned(slot.fmt, space.signature.shape(name, recipe.dims))
        elif slot.tensor.role != "derived":
            built[name] = discrete_values(slot.tensor, slot.fmt, space.signature.shape(name, recipe.dims), recipe, rng)
            for scores in _scores_picked_by(name, parts, recipe, space):
                built[name] = off_masks(built[name], scores, rng)
    return built


def _repeating(name: str, recipe: Recipe, space: Space) -> Any:
    """Normal or positive values. A matrix that lacks the first input's first axis is a weight, and as small as one."""
    slot, signature = space.slots[name], space.signature
    shape, first = signature.shape(name, recipe.dims), signature.axes(space.filled[0], recipe.dims)[:1]
    start = int(np.random.default_rng([recipe.seed, list(space.slots).index(name)]).integers(PERIOD))
    values = Repeating(shape, slot.fmt.name, start)
    if slot.tensor.use == "out":
        return replace(values, scale=math.inf)
    if slot.tensor.between:
        low, high = (float(end) for end in range_of(slot.tensor.between, slot.fmt))
        if low > -_FAR or high < _FAR:
            low = low if low > -_FAR else min(high, 0) - 2
            return replace(values, between=(low, high if high < _FAR else max(low, 0) + 2))
    is_weight = len(shape) > 1 and slot.fmt.bits > 8 and not set(first) <= set(signature.axes(name, recipe.dims))
    if is_weight:
        return replace(values, scale=2.0 ** -(shape[-1].bit_length() // 2))
    return replace(values, between=(0.0, 1.0)) if recipe.positive or not slot.fmt.signed else values


def _scores_picked_by(name: str, parts: Mapping[str, Floats], recipe: Recipe, space: Space) -> Iterator[Floats]:
    """Yield each operand that has one line for each of these indices, with that line's axis last."""
    tensor, signature = space.slots[name].tensor, space.signature
    for other, values in parts.items() if tensor.below and tensor.kind == "indices" and not tensor.distinct else ():
        names = signature.axes(other, recipe.dims)
        for at in (at for at, axis in enumerate(names) if axis == tensor.below and values.size):
            if (*names[:at], *names[at + 1 :]) == tuple(signature.axes(name, recipe.dims)):
                yield np.moveaxis(values[0], at, -1)


def _stored(parts: Floats, fmt: Format, rng: Generator) -> Array:
    peak = max(parts.max(initial=0.0), -parts.min(initial=0.0))
    if peak <= fmt.largest and fmt.dtype.kind in "fc" and fmt.dtype.isbuiltin == 1:
        return np.asarray(join(parts)).astype(fmt.dtype)  # NumPy's own casts round once, and are far quicker
    stored = np.array(encode(join(parts), fmt))
    if math.isnan(peak):
        scramble_nans(stored, fmt, rng)
    return stored


def _grid(name: str, recipe: Recipe, space: Space, long: tuple[str, ...], sparse: Sparse | None) -> Grid:
    """Of the axes that are not batches, the matrix has the one that is summed along and the last of the others."""
    signature, origin = space.signature, np.zeros((), np.int64)
    role, shared = signature.tensors[name].role, (space.out.real, space.accumulator.real, recipe.seed)
    if sparse and signature.sparse:
        rows, columns = (recipe.dims[dim] for dim in signature.sparse[1:])
        return Grid(sparse.rows.shape, role, sparse.rows, sparse.columns, origin, rows, columns, -2, *shared)
    names, shape = signature.axes(name, recipe.dims), signature.shape(name, recipe.dims)
    summed = [at for at, axis in enumerate(names) if set(axes.names(axis)) & set(long)]
    summed = [summed[-1 - recipe.seed // 2 % len(summed) * (recipe.seed % 2)]] if summed else []
    others = [at for at, axis in enumerate(names) if at not in summed and axis not in signature.batch_dims]
    matrix = sorted([*summed, *others[::-1]][:2])

    def indices(*places: int) -> tuple[Ints, int]:
        """The flat index over these axes, and its count."""
        sizes = [size if at in places else 1 for at, size in enumerate(shape)]
        return np.arange(math.prod(sizes)).reshape(sizes), math.prod(sizes)

    (i, rows), (j, columns) = indices(*matrix[:1]), indices(*matrix[1:])
    batch, _ = indices(*(at for at in range(len(shape)) if at not in matrix))
    first = matrix[:1] == summed or (role == "values" and len(matrix) == 1)
    return Grid(shape, role, i, j, batch, rows, columns, -2 if first else -1, *shared)


def _filled(name: str, grid: Grid, slot: Slot, rng: Generator) -> Floats | float:
    if not math.prod(grid.shape):
        return 0.0
    if grid.role == "scale":  # powers of two keep exact sums exact, and the rest have every bit set
        return np.ldexp(rng.uniform(1, 2, grid.shape) if rng.integers(2) else 1.0, rng.integers(-4, 3, grid.shape))
    return FILLS[name](grid, slot.fmt.real, rng)


def _exponents(recipe: Recipe, space: Space, rng: Generator) -> dict[str, int]:
    """Where the recipe's scale puts the largest entry of each operand."""
    if recipe.scale == "unit":
        return {}
    roles = {name: space.slots[name].tensor.role for name in space.filled}
    left = space.slots[space.signature.inputs[0]].fmt
    right = next((space.slots[name].fmt for name, role in roles.items() if role == "right"), left)
    first, second = SCALES[recipe.scale](Ends(left, right, space.out, space.accumulator), rng)
    if space.signature.traced and roles and rng.integers(3):  # one tensor at a time, or most results overflow
        return {list(roles)[rng.integers(len(roles)) * rng.integers(2)]: first}
    return {name: {"right": second, "addend": first + second}.get(role, first) for name, role in roles.items()}


def _making_up_for(params: Mapping[str, Any], recipe: Recipe, space: Space) -> dict[str, int]:
    """Choose exponents by which operands make up for a tiny or huge scalar, which would otherwise hide a term."""
    extreme = [name for name, kind in recipe.scalars.items() if kind in EXTREME_SCALARS and name in space.scalars]
    chosen = extreme if recipe.seed % 4 and not space.fills else []
    return {x: -math.frexp(abs(params[name]))[1] for name in chosen for x in space.scalars[name].tensors[:1]}


def _moved(values: Floats, exponent: int, slot: Slot) -> Floats:
    """Scale by a power of two, so that the largest finite entry has this exponent."""
    largest = np.abs(values).max(initial=0.0, where=np.isfinite(values))
    exponent = min(max(exponent, slot.fmt.grain), slot.fmt.emax - slot.fmt.integer)
    return np.ldexp(values, exponent + 1 - math.frexp(largest)[1])


def _plant(planted: Planted, parts: dict[str, Floats], grids: Mapping[str, Grid], space: Space, rng: Generator) -> None:
    values, grid = parts[planted.operand], grids[planted.operand]
    if not values.size:
        return
    places = {
        "first": lambda size: 0,
        "last": lambda size: size - 1,
        "tail": lambda size: size - 1 - rng.integers(min(size, 8)),
        "anywhere": rng.integers,
    }
    at = tuple(int(places[planted.place](size)) for size in grid.shape)  # type: ignore[operator]
    values[(int(rng.integers(len(values))), *at)] = SPECIALS[planted.value](space.slots[planted.operand].fmt.real)
    if planted.facing_zero:
        along = np.broadcast_to(grid.along, grid.shape)[at]
        for name, other in grids.items():
            if {grid.role, other.role} == {"left", "right"}:
                parts[name][:, np.broadcast_to(other.along == along, other.shape)] = 0.0
