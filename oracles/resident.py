"""An array that stays on its device until the host needs its values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arrays import Array


@dataclass(frozen=True, eq=False)
class Resident:
    """It stands for a NumPy array among a case's operands or a program's constants. `np.asarray` fetches it."""

    array: Any
    """The caller's own, of PyTorch, CuPy, JAX or Numba."""
    dtype: np.dtype[Any]
    fetch: Callable[[Any], Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, index: Any) -> "Resident":
        return Resident(self.array[index], self.dtype, self.fetch)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.fetch(self.array), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)
