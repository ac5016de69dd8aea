"""Finding where a GPU array's elements are, by DLPack or the CUDA array interface, with no copy."""

import ctypes
import math
from dataclasses import dataclass, replace
from typing import Any

from oracles.formats import Format, format_named

_DLPACK_CUDA = 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Resident:
    address: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    """In elements."""
    fmt: Format
    owner: Any
    """Keeps the memory alive."""
    gpu: int | None = None
    """None for a Numba array, which is on Numba's current one."""

    def matrix(self, batch: int) -> "Resident":
        """One matrix of a stack. A lone matrix is shared by all batches."""
        offset = batch * self.steps[0] * self.fmt.dtype.itemsize if len(self.shape) == 3 else 0
        return replace(self, address=self.address + offset, shape=self.shape[-2:], steps=self.steps[-2:])

    def transposed(self) -> "Resident":
        return replace(self, shape=self.shape[::-1], steps=self.steps[::-1])


def resident(array: Any) -> Resident | None:
    """None for anything but a plain strided array in one GPU's memory."""
    try:
        if hasattr(array, "copy_to_host"):
            return from_interface(array, format_named(array.dtype))
        kind, gpu = array.__dlpack_device__()
        if kind != _DLPACK_CUDA:
            return None
        # A tensor's negation may be a mere flag, and one that records gradients refuses to be exported.
        return replace(from_dlpack(array.detach().resolve_neg() if hasattr(array, "detach") else array), gpu=gpu)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return None


def from_interface(array: Any, fmt: Format) -> Resident:
    """`fmt` is given apart, since Numba holds the formats that it lacks as unsigned bits."""
    interface, size = array.__cuda_array_interface__, fmt.dtype.itemsize
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    if any(stride % size for stride in strides or ()):
        raise ValueError("the strides are not whole elements")
    steps = tuple(stride // size for stride in strides) if strides else _packed(shape)
    return Resident(interface["data"][0], shape, steps, fmt, array)


def from_dlpack(array: Any) -> Resident:
    capsule = array.__dlpack__()
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else _packed(shape)
    return Resident((tensor.data or 0) + tensor.byte_offset, shape, steps, format_named(array.dtype), capsule)


def _packed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
