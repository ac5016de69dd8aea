"""From a recipe to the values of its operands."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array, Floats
from oracles.formats import Format
from oracles.formats.rounding import encode, join
from strategies.fills import FILLS, Grid
from strategies.scales import SCALES, Ends
from strategies.space import Planted, Recipe, Slot, Space
from strategies.sparsity import Sparse
from strategies.specials import EXTREME_SCALARS, SPECIALS, scramble_nans


def operands(
    recipe: Recipe, space: Space, reduction: str, scalars: Mapping[str, complex], sparse: Sparse | None = None
) -> dict[str, Array]:
    """Each operand in its own format. The layouts play no part, so a recipe gives the same values in any of them."""
    rng = np.random.default_rng(recipe.seed)
    grids = {name: _grid(slot, recipe, space, reduction, sparse) for name, slot in space.slots.items()}
    exponents = _exponents(recipe, space, rng) or _making_up_for(scalars, recipe, space)
    parts = {}
    for name, slot in space.slots.items():
        values = np.empty((2 if slot.fmt.part else 1, *grids[name].shape))
        for part in values:
            part[...] = _filled(recipe.other_fills.get(name, recipe.fill), grids[name], slot, rng)
        if sparse and sparse.values is not None and slot.role == "right" and recipe.seed % 3 < 2:
            values[...] = [sparse.values.real, sparse.values.imag][: len(values)]
        if sparse and sparse.zeros and slot.role == "right":
            values[:, rng.random(values.shape[1]) < 0.4] = 0.0
        if slot.role in exponents:
            values = _moved(values, exponents[slot.role], slot)
        parts[name] = np.abs(values) if recipe.positive else values
    for planted in recipe.planted:
        _plant(planted, parts, grids, space, rng)

    return {name: _stored(parts[name], slot.fmt, rng) for name, slot in space.slots.items()}


def _stored(parts: Floats, fmt: Format, rng: Generator) -> Array:
    peak = max(parts.max(initial=0.0), -parts.min(initial=0.0))
    if peak <= fmt.largest and fmt.dtype.kind in "fc" and fmt.dtype.isbuiltin == 1:
        return join(parts).astype(fmt.dtype)  # NumPy's own casts round once, and are far quicker
    stored = encode(join(parts), fmt)
    if math.isnan(peak):
        scramble_nans(stored, fmt, rng)
    return stored


def _grid(slot: Slot, recipe: Recipe, space: Space, reduction: str, sparse: Sparse | None) -> Grid:
    dims, origin = recipe.dims, np.zeros((), np.int64)
    shared = (space.out.real, space.accumulator.real, recipe.seed)
    if sparse and slot.role == "right":
        return Grid(sparse.rows.shape, "right", sparse.rows, sparse.columns, origin, dims["k"], dims["n"], -2, *shared)
    shape = tuple(dims.get(axis, 1) for axis in slot.axes)
    indices = {
        axis: np.arange(shape[at]).reshape(-1, *[1] * (len(shape) - 1 - at)) for at, axis in enumerate(slot.axes)
    }
    batch = indices.pop("batch", origin)
    (first, i), (second, j) = [*indices.items(), ("", origin)][:2]
    axis = -2 if first == reduction else -1
    return Grid(shape, slot.role, i, j, batch, dims.get(first, 1), dims.get(second, 1), axis, *shared)


def _filled(name: str, grid: Grid, slot: Slot, rng: Generator) -> Floats | float:
    if not math.prod(grid.shape) or slot.role == "output":
        return 0.0
    if slot.role == "scale":  # powers of two keep exact sums exact, and the rest have every bit set
        return np.ldexp(rng.uniform(1, 2, grid.shape) if rng.integers(2) else 1.0, rng.integers(-4, 3, grid.shape))
    return FILLS[name](grid, slot.fmt.real, rng)


def _exponents(recipe: Recipe, space: Space, rng: Generator) -> dict[str, int]:
    if recipe.scale == "unit":
        return {}
    formats = {slot.role: slot.fmt for slot in space.slots.values()}
    left = formats.get("left") or formats["logits"]
    ends = Ends(left, formats.get("right", left), space.out, space.accumulator)
    first, second = SCALES[recipe.scale](ends, rng)
    return {"left": first, "logits": first, "right": second, "addend": first + second}


def _making_up_for(scalars: Mapping[str, complex], recipe: Recipe, space: Space) -> dict[str, int]:
    """A tiny or huge scalar hides one of the two terms, unless its operand makes up for it, which it mostly does."""
    roles = {"alpha": "left", "beta": "addend"}
    extreme = [
        name for name in scalars if getattr(recipe, name) in EXTREME_SCALARS and recipe.seed % 4 and not space.fills
    ]
    return {roles[name]: -math.frexp(abs(scalars[name]))[1] for name in extreme}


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
    values[rng.integers(len(values))][at] = SPECIALS[planted.value](space.slots[planted.operand].fmt.real)
    if planted.facing_zero:
        along = np.broadcast_to(grid.along, grid.shape)[at]
        for name, other in grids.items():
            if {grid.role, other.role} == {"left", "right"}:
                parts[name][:, np.broadcast_to(other.along == along, other.shape)] = 0.0
