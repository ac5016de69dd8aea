"""Calling cuBLAS and cuSPARSE through ctypes, on Numba's device arrays."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from auditor.errors import Unavailable, Unsupported
from auditor.targets.machine import gpus, note_library

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
"""cudaDataType_t, from library_types.h."""

_SPELLINGS = {"cublas": ("cuBLAS", "_v2", "GetStatusName"), "cusparse": ("cuSPARSE", "", "GetErrorName")}


class Library:
    """A library with one handle. `call("Sgemm_v2", ...)` calls cublasSgemm_v2, and raises unless it succeeds."""

    def __init__(self, name: str) -> None:
        from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

        title, self._suffix, status_name = _SPELLINGS[name]
        if not gpus():
            raise Unavailable(f"{title} needs an NVIDIA GPU")
        try:
            self._name, self._library = name, ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
        except DynamicLibNotFoundError:
            raise Unavailable(f"{title} is not installed: pip install nvidia-{name}") from None
        self._status_name = getattr(self._library, name + status_name)
        self._status_name.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        self.call(f"Create{self._suffix}", ctypes.byref(self.handle))
        version = [ctypes.c_int() for _ in ("major", "minor", "patch")]
        for index, part in enumerate(version):
            self.call("GetProperty", index, ctypes.byref(part))
        note_library(f"{title} {'.'.join(str(part.value) for part in version)}")

    def call(self, routine: str, *arguments: Any) -> None:
        """A Python int is passed as a C int, and an array or a NumPy scalar by its address."""
        if status := getattr(self._library, self._name + routine)(*map(_argument, arguments)):
            message = f"{self._name}{routine} returned {self._status_name(status).decode()}"
            raise Unsupported(message) if message.endswith("NOT_SUPPORTED") else RuntimeError(message)

    def expect_scalars_like(self, alpha: Any) -> None:
        """Set the pointer mode: 0 for scalars on the host, 1 for scalars on the device."""
        self.call(f"SetPointerMode{self._suffix}", self.handle, int(not isinstance(alpha, np.generic)))


@cache
def library(name: str) -> Library:
    return Library(name)


def _argument(value: Any) -> Any:
    if isinstance(value, np.generic):
        return ctypes.create_string_buffer(value.tobytes())
    if hasattr(value, "__cuda_array_interface__"):
        return ctypes.c_void_p(value.__cuda_array_interface__["data"][0])
    if isinstance(value, int) and abs(value) >= 1 << 31:
        raise Unsupported("a size or a stride does not fit a 32-bit integer")
    return value
