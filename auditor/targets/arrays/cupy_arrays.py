"""CuPy's arrays, which live on a GPU. A format that CuPy lacks travels as unsigned bits."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
from oracles.arrays import Array
from oracles.formats import STORAGE, Format
from strategies.buffers import View, bits_dtype


@cache
def carrier(fmt: Format) -> np.dtype[Any]:
    try:
        return cupy.empty(0, fmt.dtype).dtype
    except (TypeError, ValueError):
        return bits_dtype(fmt.dtype)


class CupyArrays(HostArrays):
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

    def to_host(self, result: Any, fmt: Format) -> Array:
        values = super().to_host(result, fmt)
        return values.view(fmt.dtype) if values.dtype == carrier(fmt) else values


def adapter(gpu: bool) -> HostArrays:
    if not gpu:
        raise Unavailable("CuPy needs an NVIDIA GPU")
    return CupyArrays()
