"""The array operations that the measured verdict needs, as NumPy and the libraries that follow it spell them."""

import importlib
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from oracles.arrays import Array
from oracles.formats import Format

Tensor: TypeAlias = Any
"""An array of a backend's library. All that hold numbers are float64, and only `put` changes one in place."""

_EXPONENT = 0x7FF << 52


class Backend:
    """Whatever has the same name and meaning in NumPy, CuPy, JAX and PyTorch is taken straight from `xp`."""

    tile = 1 << 16
    """The elements in one step of a tile. On a CPU that keeps the work in cache."""
    kept = 1 << 22
    """The elements in an operand that many tiles share."""
    is_gpu = False
    out_of_memory: tuple[type[Exception], ...] = ()

    def __init__(self, xp: Any = np, special: str = "scipy.special") -> None:
        self.xp, self._special = xp, special

    @cached_property
    def frugal(self) -> "Backend":
        """The same with smaller tiles."""
        other = copy(self)
        other.tile, other.kept = self.tile // 16, self.kept // 16
        return other

    def scope(self) -> AbstractContextManager[Any]:
        """Everything else is called within this."""
        return np.errstate(all="ignore")

    def upload(self, values: Array) -> Tensor:
        return self.xp.asarray(values)

    def fetch(self, x: Tensor) -> Array:
        return np.asarray(x)

    def load(self, array: Any) -> Tensor:
        """A NumPy array or a `Resident`, in float64."""
        return self.upload(np.asarray(array).astype(np.float64, order="C", copy=False))

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.astype(dtype)

    def arange(self, count: int) -> Tensor:
        return self.xp.arange(count)

    def full(self, shape: Sequence[int], number: float) -> Tensor:
        return self.xp.full(shape, number, self.xp.float64)

    def put(self, x: Tensor, index: Any, values: Tensor) -> Tensor:
        """x with these values at the index. x itself is not to be used again."""
        x[index] = values
        return x

    def combined_at(self, how: Literal["add", "maximum"], x: Tensor, places: Tensor, terms: Tensor) -> Tensor:
        """A vector with each term combined into its place. x itself is not to be used again."""
        getattr(self.xp, how).at(x, places, terms)
        return x

    def fma(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        """x·y + z, which a library may do in one pass. Integers wrap around."""
        return x * y + z

    def dots(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum of x·y along the last axis."""
        return self.xp.einsum("...i,...i->...", x, y)

    def window(self, x: Tensor, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        """The view with this offset and these strides, of each tensor in a stack."""
        (offset, *strides), flat = options, self.xp.ascontiguousarray(x).reshape(len(x), -1)
        steps = (flat.strides[0], *(8 * stride for stride in strides))
        return self.xp.lib.stride_tricks.as_strided(flat[:, offset:], (len(x), *shape), steps)

    def places(self, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        """The flat place in its source of each element of a view."""
        offset, *strides = options
        places = self.upload(np.array(offset))
        for size, stride in zip(shape, strides, strict=True):
            places = places[..., None] + self.arange(size) * stride
        return places

    def sort(self, x: Tensor) -> Tensor:
        return self.xp.sort(x)

    def argsort(self, x: Tensor) -> Tensor:
        return self.xp.argsort(x, kind="stable")

    def special(self, name: str) -> Callable[[Tensor], Tensor]:
        """The function that has this name in SciPy."""
        return getattr(importlib.import_module(self._special), name)

    def rsqrt(self, x: Tensor) -> Tensor:
        return 1 / self.xp.sqrt(x)

    def extent(self, x: Tensor) -> float:
        """The greatest size of any element, or NaN if one is NaN."""
        return float(self.xp.maximum(x.max(), -x.min()))

    def finite(self, x: Tensor) -> Tensor:
        """Zero in place of each NaN and Inf."""
        return self.xp.where(self.xp.isfinite(x), x, 0.0)

    def spacing(self, x: Tensor, fmt: Format) -> Tensor:
        """The format's ULP at each number, with no upper end."""
        power = (x.view(self.xp.int64) & _EXPONENT).view(self.xp.float64)
        return power.clip(min=math.ldexp(1.0, fmt.emin), max=2.0**1023) * (2 * fmt.unit)

    def on_grid(self, x: Tensor, fmt: Format, direction: str = "round") -> Tensor:
        spacing = self.spacing(x, fmt)
        return getattr(self.xp, direction)(x / spacing) * spacing


HOST = Backend()
