"""An array that stays on its device until the host needs its values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oracles.arrays import Array


@dataclass(frozen=True, eq=False)
class Resident:
    """It stands for a NumPy array among a case's operands or a program's constants. `np.asarray` fetches it."""

    array: Any
    """The caller's own or a view of it, of PyTorch, CuPy, JAX or Numba."""
    dtype: np.dtype[Any]
    fetch: Callable[[Any], Array]
    repeated_to: tuple[int, ...] | None = None
    """The shape that it is broadcast to."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape) if self.repeated_to is None else self.repeated_to

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, index: tuple[slice, ...]) -> "Resident":
        """A box, given by one slice for each axis."""
        shape = tuple(len(range(size)[part]) for size, part in zip(self.shape, index, strict=True))
        if shape == self.shape:
            return self
        sizes = tuple(self.array.shape)
        own = (slice(None) if size == 1 else part for size, part in zip(sizes[::-1], index[::-1], strict=False))
        return replace(self, array=self.array[tuple(own)[::-1]] if sizes else self.array, repeated_to=shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(np.broadcast_to(self.fetch(self.array), self.shape), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


def broadcast(values: Any, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to`, which leaves a Resident where it is."""
    if not isinstance(values, Resident):
        return np.broadcast_to(values, shape)
    return replace(values, repeated_to=np.broadcast_to(np.broadcast_to(0, values.shape), shape).shape)


def unrepeated(values: Any) -> Any:
    """The array with one place left along each axis that it is broadcast along."""
    if isinstance(values, Resident):
        return replace(values, repeated_to=(1,) * (values.ndim - len(values.array.shape)) + tuple(values.array.shape))
    return values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
