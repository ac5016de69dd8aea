"""One adapter for each array library. None is imported until a target asks for it."""

import importlib
from typing import Any

import numpy as np

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
from oracles.arrays import Array

LIBRARIES = {
    "numpy": "numpy",
    "numba": "numba-cuda",
    "numba_cuda_mlir": "numba-cuda-mlir",
    "torch": "torch",
    "cupy": "cupy-cuda13x",
    "jax": "jax",
}
"""With the package that provides each."""
_DLPACK_GPUS = (2, 13)
"""kDLCUDA and kDLCUDAManaged."""


def library_named(name: str, gpu: bool) -> HostArrays:
    """The adapter of a library, with its memory on the GPU if there is one and the library can use it."""
    if name == "numpy":
        return HostArrays()
    try:
        return importlib.import_module(f"auditor.targets.arrays.{name}_arrays").adapter(gpu)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed: pip install {LIBRARIES[name]}") from None


def to_host(array: Any) -> Array:
    """The values of any library's array, in their own format. Raises TypeError for anything else."""
    if hasattr(array, "detach"):
        return importlib.import_module("auditor.targets.arrays.torch_arrays").tensor_to_host(array)
    if hasattr(array, "copy_to_host"):
        return importlib.import_module("auditor.targets.arrays.numba_arrays").device_to_host(array)
    if hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        return array.get()
    if hasattr(array, "__array__") or hasattr(array, "__array_interface__"):
        return np.asarray(array)
    if hasattr(array, "__dlpack__"):
        return np.from_dlpack(array, device="cpu")
    raise TypeError(f"a {type(array).__name__} is not an array")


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
    if hasattr(value, "__dlpack_device__"):
        return bool(value.__dlpack_device__()[0] in _DLPACK_GPUS)
    return hasattr(value, "__cuda_array_interface__")
