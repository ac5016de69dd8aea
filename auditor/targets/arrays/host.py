"""NumPy arrays, and the arena in host memory that the other adapters fall back on."""

import ctypes
import math
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from auditor.targets.arrays.reading import to_host
from oracles.arrays import Array
from oracles.formats import Format
from strategies.buffers import PAGE, View

SLACK = 1 << 24
"""Unused bytes on either side of an arena, so that a kernel that runs past the guards still hits only our memory."""

_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_MOST_KEPT = 1 << 30


class HostArrays:
    """One arena, reused from call to call. Addresses count from its start, which is on a 256-byte boundary."""

    device = "CPU"
    native_bfloat16 = False
    """For Numba, whose arrays otherwise hold it as bits."""
    capacity = 0
    memory: Any

    def reserve(self, size: int) -> None:
        # A huge arena is let go at the next small case, so that it does not crowd out other workers.
        if size > self.capacity or (size < _MOST_KEPT < self.capacity):
            self.memory, self.capacity = None, 0
            capacity = size if size > _MOST_KEPT // 2 else max(2 * size, 1 << 22)
            self.memory, self.capacity = self.allocate(capacity + 2 * SLACK)[SLACK:], capacity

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
