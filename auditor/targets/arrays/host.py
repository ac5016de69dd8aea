"""NumPy arrays, and the arena in host memory that the other adapters fall back on."""

import ctypes
import math
import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from auditor.targets.arrays.allocations import Allocations
from auditor.targets.arrays.numpy_allocations import NumpyAllocations
from auditor.targets.arrays.reading import to_host
from oracles.arrays import Array
from oracles.backends.choice import computed_on, on_gpu
from oracles.formats import Format
from oracles.resident import Resident
from strategies.buffers import PAGE, View

SLACK = 1 << 24
"""Unused bytes on either side of an arena, so that a kernel that runs past the guards still hits only our memory."""

DELAY = 'extern "C" __global__ void delay(long long n) { for (long long t = clock64(); clock64() - t < n;) {} }'
"""A kernel in CUDA C++ that waits for so many cycles."""

_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_MOST_KEPT = 1 << 30


class HostArrays:
    """One arena, reused from call to call. Addresses count from its start, which is on a 256-byte boundary."""

    device = "CPU"
    native_bfloat16 = False
    """For Numba, whose arrays otherwise hold it as bits."""
    is_broken = False
    """A capture could not be ended, so the process is of no more use."""
    capacity = 0
    memory: Any

    @cached_property
    def allocations(self) -> Allocations:
        return NumpyAllocations() if type(self) is HostArrays else Allocations()

    def reserve(self, size: int) -> None:
        # A huge arena is let go at the next small case, so that it does not crowd out other workers.
        if size > self.capacity or (size < _MOST_KEPT < self.capacity):
            self.memory, self.capacity = None, 0
            capacity = size if size > _MOST_KEPT // 2 else max(2 * size, 1 << 22)
            self.memory, self.capacity = self.allocate(capacity + 2 * SLACK)[SLACK:], capacity

    def release(self) -> None:
        """Let the arena go. Allocating also empties a library's own pool."""
        self.capacity = 0
        self.reserve(1)

    def allocate(self, size: int) -> Any:
        """Pages that are never touched cost nothing, which is what makes offsets past 2**31 affordable."""
        try:
            return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)
        except OSError:
            raise MemoryError from None

    @contextmanager
    def fenced(self, addresses: tuple[int, ...]) -> Iterator[None]:
        """Make these pages of the arena unreadable for a while. Only host memory can have that done to it."""
        pages = addresses if isinstance(self.memory, np.ndarray) else ()
        try:
            self._protect(pages, 0)
            yield
        finally:
            self._protect(pages, mmap.PROT_READ | mmap.PROT_WRITE)

    def _protect(self, pages: tuple[int, ...], access: int) -> None:
        for address in pages:
            if ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(self.memory.ctypes.data + address), ctypes.c_size_t(PAGE), access
            ):
                raise MemoryError

    def write(self, address: int, content: Array) -> None:
        self.memory[address : address + len(content)] = content

    def read(self, address: int, length: int) -> Array:
        return self.memory[address : address + length].copy()

    def repeat(self, address: int, period: int, length: int) -> None:
        """Fill so many bytes with copies of their first period."""
        while period < length:
            self.move(address, address + period, count := min(period, length - period))
            period += count

    def move(self, source: int, address: int, length: int) -> None:
        self.memory[address : address + length] = self.memory[source : source + length]

    def view(self, view: View) -> Any:
        return view.of(self.memory)

    def copy_of(self, values: Array) -> Any:
        """An array of this library, in memory of its own. The arena is let go."""
        self.memory, self.capacity = self.allocate(max(values.nbytes, 1)), 0
        self.write(0, np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        strides = tuple(math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim))
        array = self.view(View(0, values.shape, strides, values.dtype.name))
        self.synchronize()
        return array

    def synchronize(self) -> None:
        """Wait for the device, and raise any error that a kernel left there."""

    def to_host(self, result: Any, fmt: Format) -> Array:
        return np.array(to_host(result))

    def held(self, result: Any, fmt: Format, copy: bool) -> Any:
        """As `to_host`, but an array on a GPU stays there as a `Resident`."""
        if not on_gpu(result):
            return self.to_host(result, fmt)
        dtype = self.to_host(result[(slice(0),) * len(result.shape)] if result.shape else result, fmt).dtype
        return Resident(computed_on(self.copied(result) if copy else result), dtype, lambda x: self.to_host(x, fmt))

    def copied(self, array: Any) -> Any:
        return array.copy()


class StreamedArrays(HostArrays):
    """An arena on a GPU, of a library that has a current stream."""

    def side_stream(self) -> AbstractContextManager[Any]:
        """Make a stream current that does not wait for the default one."""
        raise NotImplementedError

    def delay(self, cycles: int) -> None:
        """Keep the current stream busy."""
        raise NotImplementedError

    def captured(self, launch: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        """Capture a launch on the current stream. Gives what it returned, and a function that replays it."""
        raise NotImplementedError
