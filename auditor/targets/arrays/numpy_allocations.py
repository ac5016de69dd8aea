"""Filling what `np.empty` gives, through the handler of NumPy's C API (NEP 49). NumPy checks bounds, so no guards."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_size_t, c_void_p, py_object
from functools import cache
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from auditor.targets.arrays.allocations import Allocations

_SET_HANDLER, _GET_HANDLER, _NAME = 304, 305, b"mem_handler"
_MOST_FILLED = 1 << 30
"""Pages that are never touched cost nothing, and a kernel may count on that."""
_MALLOC = PYFUNCTYPE(c_void_p, c_void_p, c_size_t)


class _Handler(ctypes.Structure):
    _fields_ = (
        ("name_and_version", ctypes.c_uint8 * 128),
        ("context", c_void_p),
        ("malloc", _MALLOC),
        ("calloc_realloc_free", c_void_p * 3),
    )


_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_capsule_of = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_API = ctypes.cast(_pointer_in(_multiarray_umath._ARRAY_API, None), POINTER(c_void_p))
_set_handler = PYFUNCTYPE(py_object, py_object)(_API[_SET_HANDLER])


@cache
def _filling(byte: int) -> tuple[Any, _Handler]:
    """A capsule, and the handler in it. That must outlive every array, even as Python exits."""
    usual = _Handler.from_address(_pointer_in(PYFUNCTYPE(py_object)(_API[_GET_HANDLER])(), _NAME))
    handler, malloc = _Handler.from_buffer_copy(usual), usual.malloc

    def filled(context: int, size: int) -> int | None:
        return (address := malloc(context, size)) and ctypes.memset(address, byte, min(size, _MOST_FILLED))

    handler.malloc = _MALLOC(filled)
    ctypes.pythonapi.Py_IncRef(py_object(handler))
    return _capsule_of(ctypes.addressof(handler), _NAME, None), handler


class NumpyAllocations(Allocations):
    @contextmanager
    def watched(self, byte: int) -> Iterator[None]:
        usual = _set_handler(_filling(byte)[0])
        try:
            yield
        finally:
            _set_handler(usual)
