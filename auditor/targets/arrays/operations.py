"""Where PyTorch, CuPy and JAX differ from NumPy. Each is imported only once one of its arrays has been seen."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from auditor.targets.arrays import library_of, on_gpu, to_host
from oracles.arrays import Array
from oracles.device.library import SPECIAL, Library, Tensor
from oracles.formats import Format


class _Resident(Library):
    """The library and the device of one array."""

    def __init__(self, array: Any, xp: str, special: str) -> None:
        super().__init__(importlib.import_module(xp), special)
        self._name, self._device = library_of(array), array.device

    def holds(self, array: Any) -> bool:
        return library_of(array) == self._name and array.device == self._device

    def fetch(self, x: Tensor) -> Array:
        return to_host(x)


class Torch(_Resident):
    def __init__(self, array: Any) -> None:
        super().__init__(array, "torch", "torch.special")
        self.out_of_memory = (self.xp.cuda.OutOfMemoryError,)

    def scope(self) -> AbstractContextManager[Any]:
        return self.xp.no_grad()

    def upload(self, values: Array) -> Tensor:
        """Copying even one number would wait for the device."""
        if values.ndim:
            return self.xp.tensor(values.copy(), device=self._device)
        return self.xp.full((), values.item(), dtype=getattr(self.xp, values.dtype.name), device=self._device)

    def load(self, array: Any, fmt: Format) -> Tensor:
        return array.to(self.xp.float64, memory_format=self.xp.contiguous_format)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(self.xp, dtype))

    def arange(self, count: int) -> Tensor:
        return self.xp.arange(count, device=self._device)

    def plus(self, total: Tensor | None, x: Tensor, y: Tensor | None = None, factor: float = 1.0) -> Tensor:
        if total is None and (y is None or factor == 1):
            return super().plus(total, x, y, factor)
        total = x.new_zeros(()) if total is None else total
        return self.xp.add(total, x, alpha=factor) if y is None else self.xp.addcmul(total, x, y, value=factor)

    def window(self, x: Tensor, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        (offset, *strides), x = options, x.contiguous()
        if min(strides, default=0) < 0:
            return super().window(x, shape, options)
        return x.as_strided(shape, strides, x.storage_offset() + offset)

    def sort(self, x: Tensor) -> Tensor:
        return x.sort().values

    def argsort(self, x: Tensor) -> Tensor:
        return x.argsort(stable=True, dim=-1)

    def added_at(self, places: Tensor, terms: Tensor, count: int) -> Tensor:
        return terms.new_zeros(count).index_add(0, places, terms)

    def function(self, name: str) -> Callable[[Tensor], Tensor]:
        own = name not in SPECIAL and getattr(self.xp, name, None)
        return own or super().function(name)


class CuPy(_Resident):
    """It also takes Numba's arrays, which have no operations of their own."""

    def __init__(self, array: Any) -> None:
        super().__init__(importlib.import_module("cupy").asarray(array), "cupy", "cupyx.scipy.special")

    def holds(self, array: Any) -> bool:
        return super().holds(self.xp.asarray(array) if library_of(array) == "numba" else array)

    def scope(self) -> AbstractContextManager[Any]:
        return self._device

    def load(self, array: Any, fmt: Format) -> Tensor:
        return super().load(self.xp.asarray(array), fmt)


class Jax(_Resident):
    def __init__(self, array: Any) -> None:
        super().__init__(array, "jax.numpy", "jax.scipy.special")
        self._jax = importlib.import_module("jax")
        self.out_of_memory = (self._jax.errors.JaxRuntimeError,)

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self._jax.enable_x64(True), self._jax.debug_nans(False), self._jax.default_device(self._device):
            yield

    def argsort(self, x: Tensor) -> Tensor:
        return self.xp.argsort(x, stable=True)


_LIBRARIES: dict[str | None, Callable[[Any], Library]] = {"torch": Torch, "cupy": CuPy, "numba": CuPy, "jax": Jax}


def library_holding(array: Any) -> Library | None:
    """None unless the array is on one GPU."""
    if (name := library_of(array)) not in _LIBRARIES or not on_gpu(array):
        return None
    if (name == "jax" and len(array.devices()) > 1) or (name == "numba" and not importlib.util.find_spec("cupy")):
        return None
    return _LIBRARIES[name](array)
