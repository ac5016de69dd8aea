"""Numba's device arrays, on a GPU or on the CPU runner. A format that Numba lacks travels as unsigned bits."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from auditor import hostcuda, numba_support
from auditor.errors import Unavailable
from auditor.targets.arrays.allocations import Allocations
from auditor.targets.arrays.host import HostArrays
from oracles.arrays import Array
from oracles.backends.choice import backend_for, on_gpu
from oracles.backends.host import HOST
from oracles.formats import STORAGE, Format
from strategies.buffers import View, bits_dtype


def carrier(fmt: Format) -> np.dtype[Any]:
    return fmt.dtype if fmt.dtype.isbuiltin == 1 else bits_dtype(fmt.dtype)


def device_to_host(array: Any) -> Array:
    """Copy an array to the host. Numba copies only contiguous ones, so any other is cut from all that it spans."""
    plain = (array.is_c_contiguous() or array.is_f_contiguous()) and array.dtype.isbuiltin == 1
    if plain or hostcuda.installed() or not array.size:
        return array.copy_to_host()
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    below, length = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.dtype.itemsize
    cuda = importlib.import_module(f"{type(array).__module__.partition('.')[0]}.cuda")  # Numba's, or its successor's
    span = _over(cuda, array.__cuda_array_interface__["data"][0] - below, (length,), (1,), np.dtype(np.uint8), array)
    return np.ndarray(array.shape, array.dtype, span.copy_to_host(), below, array.strides)


def _over(cuda: Any, address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, owner: Any) -> Any:
    interface = {"shape": shape, "strides": strides, "typestr": dtype, "data": (address, False), "version": 3}
    return cuda.from_cuda_array_interface(interface, owner=owner, sync=False)


class _NumbaAllocations(Allocations):
    """Every device array takes its memory from the context, on a GPU and on the CPU runner."""

    @contextmanager
    def hooked(self) -> Iterator[None]:
        cuda = importlib.import_module("numba.cuda")
        self._driver, context = cuda.cudadrv.driver, cuda.current_context()
        usual = context.memalloc

        def memalloc(size: int) -> Any:
            block, start = self.allocate(size, usual)
            return block.view(start, start + size) if start else block

        context.memalloc = memalloc
        try:
            yield
        finally:
            del context.memalloc

    def fill(self, block: Any, start: int, stop: int, byte: int) -> None:
        self._driver.device_memset(block.view(start, stop), byte, stop - start)

    def read(self, parts: Sequence[tuple[Any, int, int]]) -> Array:
        contents = [np.empty(stop - start, np.uint8) for _, start, stop in parts]
        for content, (block, start, stop) in zip(contents, parts, strict=True):
            self._driver.device_to_host(content, block.view(start, stop), stop - start)
        return np.concatenate(contents)


class RunnerArrays(HostArrays):
    device = "CPU, running CUDA kernels compiled for it"
    allocations: Allocations = _NumbaAllocations()

    def view(self, view: View) -> Any:
        if self.native_bfloat16 and view.dtype == "bfloat16":
            raise Unavailable("Numba's own bfloat16 needs a GPU")
        return hostcuda.device_view(view.of(self.memory, carrier(STORAGE[view.dtype])))

    def to_host(self, result: Any, fmt: Format) -> Array:
        values = super().to_host(result, fmt)
        return values.view(fmt.dtype) if values.dtype == carrier(fmt) else values


class DeviceArrays(RunnerArrays):
    def __init__(self, cuda: Any, package: str) -> None:
        if not cuda.is_available():
            raise Unavailable(f'there is a GPU, but Numba finds no CUDA toolkit: pip install "{package}[cu13]"')
        self.cuda = cuda
        self.allocations = self.allocations if package == "numba-cuda" else Allocations()
        name = cuda.get_current_device().name
        self.device = name.decode() if isinstance(name, bytes) else name

    def allocate(self, size: int) -> Any:
        self.cuda.current_context().deallocations.clear()
        return self.cuda.device_array(size, np.uint8)

    def write(self, address: int, content: Array) -> None:
        self._bytes(address, len(content)).copy_to_device(content)

    def read(self, address: int, length: int) -> Array:
        return self._bytes(address, length).copy_to_host()

    def view(self, view: View) -> Any:
        start = self.memory.__cuda_array_interface__["data"][0] + view.start
        fmt, native = STORAGE[view.dtype], self.native_bfloat16 and view.dtype == "bfloat16"
        return _over(
            self.cuda, start, view.shape, view.byte_strides, fmt.dtype if native else carrier(fmt), self.memory
        )

    def move(self, source: int, address: int, length: int) -> None:
        self._bytes(address, length).copy_to_device(self._bytes(source, length))

    def held(self, result: Any, fmt: Format, copy: bool) -> Any:
        """CuPy computes for Numba's arrays."""
        if not on_gpu(result) or backend_for(result) is HOST:
            return self.to_host(result, fmt)
        return super().held(importlib.import_module("cupy").asarray(result), fmt, copy)

    def synchronize(self) -> None:
        self.cuda.synchronize()

    def _bytes(self, address: int, length: int) -> Any:
        return self.view(View(address, (length,), (1,), "float8_e5m2"))


def adapter(gpu: bool) -> HostArrays:
    if not numba_support.installed():
        raise Unavailable("numba-cuda is not installed: pip install numba-cuda")
    if gpu and not hostcuda.installed():
        return DeviceArrays(importlib.import_module("numba.cuda"), "numba-cuda")
    hostcuda.install()
    return RunnerArrays()
