"""JAX, which compiles afresh for each shape."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import auditor

target = partial(auditor.target, dtypes=["float32"], arrays="jax")
index = partial(auditor.Tensor, "", "int32")


def corner(grid):
    return 3 * grid[tuple(slice(size // 2) for size in grid.shape)] - 1


@auditor.op(
    "numpy",
    x="depth height width",
    i=index(below="depth"),
    j=index(below="height"),
    k=index(below="width"),
    shift=index(below="height"),
)
def paste_and_roll(x, i, j, k, shift):
    grid = np.pad(np.cumsum(x[..., ::-1], 2)[..., ::-1][3:-1, :, 2:-3], [(0, 0), (1, 2), (0, 0)])
    patch = corner(grid)
    starts = [min(int(at), whole - part) for at, whole, part in zip((i, j, k), grid.shape, patch.shape, strict=True)]
    grid[tuple(slice(at, at + size) for at, size in zip(starts, patch.shape, strict=True))] = patch
    return np.roll(grid, int(shift), 1)


@jax.jit
def _paste_and_roll(x, i, j, k, shift):
    sums = jnp.cumsum(x[..., ::-1], 2)[..., ::-1]
    grid = jax.lax.pad(sums, jnp.zeros((), x.dtype), [(-3, -1, 0), (1, 2, 0), (-2, -3, 0)])
    return jnp.roll(jax.lax.dynamic_update_slice(grid, corner(grid), (i, j, k)), shift, 1)


@target(paste_and_roll, limits={"depth": (6, None), "width": (7, None)})
def update_then_roll(x, i, j, k, shift):
    """openxla/xla#49119"""
    return _paste_and_roll(x, i, j, k, shift)
