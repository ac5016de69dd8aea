"""Which library and device an array is of, and so which backend computes for it."""

import importlib
import importlib.util
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from oracles.backends.devices import backend_named
from oracles.backends.host import HOST, Backend
from oracles.resident import Resident

_DLPACK_GPUS = (2, 13)
"""kDLCUDA and kDLCUDAManaged."""
_SHARED = re.compile(r"b?float(16|32|64)|float8_(e4m3fn|e5m2)|u?int8|int(16|32|64)|bool")
"""The types that both JAX and PyTorch pass by DLPack."""


def library_of(value: Any) -> str | None:
    """The library that an array is of. Another library's counts as NumPy's. None for anything else, even a scalar."""
    if hasattr(value, "detach"):
        return "torch"
    if hasattr(value, "copy_to_host"):
        return "numba"
    home = type(value).__module__.partition(".")[0].removesuffix("lib")
    if home in ("jax", "cupy"):
        return home
    exported = hasattr(value, "__array_interface__") or hasattr(value, "__dlpack__")
    return "numpy" if exported and not isinstance(value, np.generic | type) else None


def on_gpu(value: Any) -> bool:
    """Whether this is an array in a GPU's memory. Numba's arrays say so by their interface, and the rest by DLPack."""
    if library_of(value) == "torch":  # DLPack has no name for some of its devices
        return bool(value.is_cuda)
    if hasattr(value, "__dlpack_device__"):
        return bool(value.__dlpack_device__()[0] in _DLPACK_GPUS)
    return hasattr(value, "__cuda_array_interface__")


def computed_on(array: Any) -> Any:
    """JAX compiles each operation afresh for each shape, so on a GPU PyTorch views its arrays, if it is installed."""
    if library_of(array) == "jax" and on_gpu(array) and len(array.devices()) == 1 and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available() and _SHARED.fullmatch(array.dtype.name):
            return torch.from_dlpack(array)
    return array


def backend_for(array: Any) -> Backend:
    """An array's own library, on its own device. On a CPU that is worth it only for PyTorch, which has threads."""
    library = library_of(array := computed_on(array))
    if library == "torch" and (array.device.type == "cpu" or on_gpu(array)):
        return backend_named(library, array.device)
    if library in (None, "numpy") or not on_gpu(array):
        return HOST
    if library == "jax":
        return backend_named(library, array.device) if len(array.devices()) == 1 else HOST
    if not importlib.util.find_spec("cupy"):
        return HOST
    return backend_named("cupy", importlib.import_module("cupy").asarray(array).device.id)


def backend_among(arrays: Mapping[str, Any]) -> Backend:
    """That of the first `Resident`, or else the host's."""
    return next((backend_for(x.array) for x in arrays.values() if isinstance(x, Resident)), HOST)
