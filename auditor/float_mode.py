"""The processor's floating-point mode, which a library built with -Ofast changes for the whole thread as it loads."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_DEFAULT = ctypes.c_void_p(-1)
"""FE_DFL_ENV, in glibc and in musl."""
_ROOM = 256
"""More bytes than any platform's fenv_t."""


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Round to nearest and keep subnormals in this thread for a while, as every oracle assumes."""
    libc, saved = ctypes.CDLL(None), ctypes.create_string_buffer(_ROOM)
    libc.fegetenv(saved)
    libc.fesetenv(_DEFAULT)
    try:
        yield
    finally:
        libc.fesetenv(saved)
