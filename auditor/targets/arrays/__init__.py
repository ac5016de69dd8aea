"""One adapter for each array library. None is imported until a target asks for it."""

import importlib
from typing import Any

import numpy as np

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
from oracles.arrays import Array

LIBRARIES = {"numpy": "numpy", "numba": "numba-cuda", "torch": "torch", "cupy": "cupy-cuda13x", "jax": "jax"}
"""With the package that provides each."""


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
    if not hasattr(array, "__array__"):
        raise TypeError(f"a {type(array).__name__} is not an array")
    return np.asarray(array)


def library_of(value: Any) -> str | None:
    """The library that an array is of. None for anything else, a NumPy scalar included."""
    if hasattr(value, "detach"):
        return "torch"
    if hasattr(value, "copy_to_host"):
        return "numba"
    home = type(value).__module__.partition(".")[0].removesuffix("lib")
    return "numpy" if isinstance(value, np.ndarray) else home if home in ("jax", "cupy") else None
