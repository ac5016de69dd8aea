"""Where PyTorch, CuPy and JAX differ from NumPy. Each is imported only once one of its arrays has been seen."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Literal

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor
from oracles.formats import STORAGE, Format, format_of
from oracles.resident import Resident

_GPU_TILE, _GPU_KEPT = 1 << 25, 1 << 27
"""A tile of this size takes about 5 GB."""


class _Device(Backend):
    tile, kept, is_gpu = _GPU_TILE, _GPU_KEPT, True

    def __init__(self, device: Any, xp: str, special: str) -> None:
        super().__init__(importlib.import_module(xp), special)
        self.device = device

    def load(self, array: Any) -> Tensor:
        own = self._own(array.array) if isinstance(array, Resident) and format_of(array.dtype).bits % 8 == 0 else None
        if own is None:
            return super().load(array)
        return self.xp.broadcast_to(self._widened(own, format_of(array.dtype)), array.shape)

    def _own(self, array: Any) -> Tensor | None:
        """A caller's array, if it is of this library and on this device."""
        raise NotImplementedError

    def _widened(self, array: Tensor, fmt: Format) -> Tensor:
        """Small numbers go by their bits, since the library's own cast may flush them."""
        if fmt.integer or fmt.bits == 64:
            return self.cast(array, "float64")
        if fmt.bits < 32:
            return _every_value(self, fmt)[array.view(f"uint{fmt.bits}")]
        bits = array.view("int32")
        fraction = self.cast(bits & 0x7FFFFFFF, "float64") * fmt.least
        subnormal = self.xp.where(bits < 0, -fraction, fraction)
        return self.xp.where(fraction < fmt.least_normal, subnormal, self.cast(array, "float64"))


@cache
def _every_value(backend: Backend, fmt: Format) -> Tensor:
    codes = np.arange(1 << fmt.bits).astype(STORAGE[f"uint{fmt.bits}"].dtype)
    return backend.upload(codes.view(fmt.dtype).astype(np.float64))


class Torch(_Device):
    def __init__(self, device: Any) -> None:
        super().__init__(device, "torch", "torch.special")
        self.out_of_memory = (self.xp.cuda.OutOfMemoryError,)
        if device.type == "cpu":
            self.tile, self.kept = Backend.tile * min(self.xp.get_num_threads(), 16), Backend.kept
            self.is_gpu = False

    def scope(self) -> AbstractContextManager[Any]:
        return self.xp.inference_mode()

    def upload(self, values: Array) -> Tensor:
        return self.xp.from_numpy(np.require(values, requirements=["C", "W"])).to(self.device)

    def fetch(self, x: Tensor) -> Array:
        return x.cpu().numpy()

    def _own(self, array: Any) -> Tensor | None:
        return array if isinstance(array, self.xp.Tensor) and array.device == self.device else None

    def _widened(self, array: Tensor, fmt: Format) -> Tensor:
        return array.detach().to(self.xp.float64, memory_format=self.xp.contiguous_format)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(self.xp, dtype))

    def arange(self, count: int) -> Tensor:
        return self.xp.arange(count, device=self.device)

    def full(self, shape: Sequence[int], number: float) -> Tensor:
        return self.xp.full(shape, number, dtype=self.xp.float64, device=self.device)

    def combined_at(self, how: Literal["add", "maximum"], x: Tensor, places: Tensor, terms: Tensor) -> Tensor:
        return x.index_add_(0, places, terms) if how == "add" else x.scatter_reduce_(0, places, terms, "amax")

    def fma(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return self.xp.addcmul(z, x, y)

    def dots(self, x: Tensor, y: Tensor) -> Tensor:
        return self.xp.linalg.vector_norm(x, dim=-1).square() if x is y else (x * y).sum(-1)

    def window(self, x: Tensor, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        (offset, *strides), flat = options, x.reshape(len(x), -1)
        if min(strides, default=0) < 0:
            return flat[:, self.places(shape, options)]
        flat = flat.contiguous()
        return flat.as_strided((len(x), *shape), (flat.shape[1], *strides), flat.storage_offset() + offset)

    def sort(self, x: Tensor) -> Tensor:
        return x.sort().values

    def argsort(self, x: Tensor) -> Tensor:
        return x.argsort(stable=True, dim=-1)

    def rsqrt(self, x: Tensor) -> Tensor:
        return x.rsqrt()

    def extent(self, x: Tensor) -> float:
        least, greatest = self.xp.aminmax(x)
        return float(self.xp.maximum(greatest, -least))

    def finite(self, x: Tensor) -> Tensor:
        return x.nan_to_num(0.0, 0.0, 0.0)


class CuPy(_Device):
    """It also computes for Numba's arrays, which have no operations of their own."""

    def __init__(self, device: int) -> None:
        super().__init__(device, "cupy", "cupyx.scipy.special")
        self.out_of_memory = (self.xp.cuda.memory.OutOfMemoryError,)

    def scope(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.device)

    def fetch(self, x: Tensor) -> Array:
        return x.get()

    def _own(self, array: Any) -> Tensor | None:
        known = isinstance(array, self.xp.ndarray) or hasattr(array, "copy_to_host")
        return self.xp.asarray(array) if known else None

    def dots(self, x: Tensor, y: Tensor) -> Tensor:
        return (x * y).sum(axis=-1)


class Jax(_Device):
    def __init__(self, device: Any) -> None:
        super().__init__(device, "jax.numpy", "jax.scipy.special")
        self._jax = importlib.import_module("jax")
        self.out_of_memory = (self._jax.errors.JaxRuntimeError,)

    @contextmanager
    def scope(self) -> Iterator[None]:
        jax = self._jax
        with (
            jax.enable_x64(True),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.default_device(self.device),
        ):
            yield

    def _own(self, array: Any) -> Tensor | None:
        return array if isinstance(array, self._jax.Array) and array.devices() == {self.device} else None

    def put(self, x: Tensor, index: Any, values: Tensor) -> Tensor:
        return x.at[index].set(values)

    def combined_at(self, how: Literal["add", "maximum"], x: Tensor, places: Tensor, terms: Tensor) -> Tensor:
        return x.at[places].add(terms) if how == "add" else x.at[places].max(terms)

    def window(self, x: Tensor, shape: Sequence[int], options: Sequence[int]) -> Tensor:
        return x.reshape(len(x), -1)[:, self.places(shape, options)]

    def argsort(self, x: Tensor) -> Tensor:
        return self.xp.argsort(x, stable=True)


@cache
def backend_named(library: str, device: Any) -> Backend:
    """There is one for each device, so that what it has uploaded serves later calls too."""
    return {"torch": Torch, "cupy": CuPy, "jax": Jax}[library](device)
