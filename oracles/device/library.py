"""The array operations that screening needs, for any library that follows NumPy."""

import importlib
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from oracles.arrays import Array
from oracles.formats import STORAGE, Format

Tensor: TypeAlias = Any
"""An array of the library. All that hold numbers are float64, and none is ever changed in place."""

_EXPONENT = 0x7FF << 52
SPECIAL = {"lgamma": "gammaln"} | {name: name for name in ("erf", "erfc", "erfinv", "i0", "digamma")}


class Library:
    """Whatever has the same name and meaning in NumPy, CuPy, JAX and PyTorch is taken straight from `xp`."""

    out_of_memory: tuple[type[Exception], ...] = (MemoryError,)

    def __init__(self, xp: Any = np, special: str = "scipy.special") -> None:
        self.xp, self._special = xp, special

    def scope(self) -> AbstractContextManager[Any]:
        """Everything else is called within this."""
        return np.errstate(all="ignore")

    def holds(self, array: Any) -> bool:
        """Whether a caller's array is of this library, and on its device."""
        return isinstance(array, np.ndarray)

    def upload(self, values: Array) -> Tensor:
        return self.xp.asarray(values)

    def fetch(self, x: Tensor) -> Array:
        return np.asarray(x)

    def load(self, array: Any, fmt: Format) -> Tensor:
        """A caller's array in float64. Small numbers go by their bits, since a library's own cast may flush them."""
        if fmt.integer:
            return self.cast(array, "float64")
        if fmt.bits < 32:
            return self.upload(_every_value(fmt))[array.view(f"uint{fmt.bits}")]
        bits = array.view("int32")
        fraction = self.cast(bits & 0x7FFFFFFF, "float64") * fmt.least
        subnormal = self.xp.where(bits < 0, -fraction, fraction)
        return self.xp.where(fraction < fmt.least_normal, subnormal, self.cast(array, "float64"))

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.astype(dtype)

    def arange(self, count: int) -> Tensor:
        return self.xp.arange(count)

    def plus(self, total: Tensor | None, x: Tensor, y: Tensor | None = None, factor: float = 1.0) -> Tensor:
        """total + factor·x·y, where None leaves out a total or a y. A library may do that in one pass."""
        term = x if y is None else x * y
        term = term if factor == 1 else term * factor
        return term if total is None else total + term

    def window(self, x: Tensor, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        """The view with this offset and these strides."""
        return x.reshape(-1)[self.places(shape, options)]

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

    def added_at(self, places: Tensor, terms: Tensor, count: int) -> Tensor:
        return self.xp.bincount(places, weights=terms, minlength=count)

    def function(self, name: str) -> Callable[[Tensor], Tensor]:
        xp = self.xp
        if name in SPECIAL:
            return getattr(importlib.import_module(self._special), SPECIAL[name])
        composed = {
            "rsqrt": lambda x: 1 / xp.sqrt(x),
            "sigmoid": lambda x: 1 / (1 + xp.exp(-x)),
            "cbrt": lambda x: xp.sign(x) * abs(x) ** (1 / 3),
        }
        return composed.get(name) or getattr(xp, f"arc{name[1:]}" if name.startswith("a") else name)

    def finite(self, x: Tensor) -> Tensor:
        """Zero in place of each NaN and Inf."""
        return self.xp.nan_to_num(x, nan=0.0, posinf=0.0, neginf=0.0)

    def spacing(self, x: Tensor, fmt: Format) -> Tensor:
        """The format's ULP at each number, with no upper end."""
        power = (x.view(self.xp.int64) & _EXPONENT).view(self.xp.float64)
        return power.clip(min=math.ldexp(1.0, fmt.emin), max=2.0**1000) * (2 * fmt.unit)

    def on_grid(self, x: Tensor, fmt: Format, direction: str = "round") -> Tensor:
        spacing = self.spacing(x, fmt)
        return getattr(self.xp, direction)(x / spacing) * spacing


@cache
def _every_value(fmt: Format) -> Array:
    return np.arange(1 << fmt.bits).astype(STORAGE[f"uint{fmt.bits}"].dtype).view(fmt.dtype).astype(np.float64)
