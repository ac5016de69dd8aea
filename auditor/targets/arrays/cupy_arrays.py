"""CuPy's arrays, which live on a GPU. A format that CuPy lacks travels as unsigned bits."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any

import cupy
import numpy as np

from auditor.errors import Unavailable
from auditor.targets.arrays.allocations import Allocations
from auditor.targets.arrays.host import DELAY, HostArrays, StreamedArrays
from oracles.arrays import Array
from oracles.formats import STORAGE, Format
from strategies.buffers import View, bits_dtype


@cache
def carrier(fmt: Format) -> np.dtype[Any]:
    try:
        return cupy.empty(0, fmt.dtype).dtype
    except (TypeError, ValueError):
        return bits_dtype(fmt.dtype)


class _CupyAllocations(Allocations):
    def hooked(self) -> AbstractContextManager[Any]:
        usual = cupy.cuda.get_allocator()

        def malloc(size: int) -> Any:
            if not size or cupy.cuda.get_current_stream().is_capturing():
                return usual(size)
            block, start = self.allocate(size, usual)
            return block + start

        return cupy.cuda.using_allocator(malloc)

    def fill(self, block: Any, start: int, stop: int, byte: int) -> None:
        (block + start).memset_async(byte, stop - start)

    def read(self, parts: Sequence[tuple[Any, int, int]]) -> Array:
        return cupy.concatenate([cupy.ndarray(stop - start, np.uint8, x + start) for x, start, stop in parts]).get()


class CupyArrays(StreamedArrays):
    allocations = _CupyAllocations()

    def __init__(self) -> None:
        try:
            self.device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
        except RuntimeError as error:
            raise Unavailable(f"CuPy cannot use this GPU ({error}): install the build for your CUDA") from None

    def allocate(self, size: int) -> Any:
        cupy.get_default_memory_pool().free_all_blocks()  # other workers share the GPU
        return cupy.empty(size, np.uint8)

    def write(self, address: int, content: Array) -> None:
        self.memory[address : address + len(content)].set(content)

    def read(self, address: int, length: int) -> Array:
        return self.memory[address : address + length].get()

    def view(self, view: View) -> Any:
        """A negative stride comes from reversing an axis, as it would in a user's program."""
        lowest, strides = self.memory.data + view.flat().start, tuple(map(abs, view.byte_strides))
        forward = cupy.ndarray(view.shape, carrier(STORAGE[view.dtype]), lowest, strides)
        return forward[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides)]

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    @cached_property
    def _stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def side_stream(self) -> AbstractContextManager[Any]:
        return self._stream

    def delay(self, cycles: int) -> None:
        cupy.RawKernel(DELAY, "delay")((1,), (1,), (np.int64(cycles),))

    def captured(self, launch: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        self._stream.begin_capture()
        try:
            returned = launch()
        finally:
            self.is_broken = True
            graph = self._stream.end_capture()
            self.is_broken = False
        return returned, graph.launch

    def to_host(self, result: Any, fmt: Format) -> Array:
        values = super().to_host(result, fmt)
        return values.view(fmt.dtype) if values.dtype == carrier(fmt) else values


def adapter(gpu: bool) -> HostArrays:
    if not gpu:
        raise Unavailable("CuPy needs an NVIDIA GPU")
    return CupyArrays()
