"""Any BLAS shared library as targets: `blas:PATH`, or `blas:PATH:ROUTINE` for one of its routines."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.ops.functions import taking
from auditor.targets.declare import Declaration, declaration_of, target
from auditor.targets.machine import note_library

SCHEME = "blas:"

_PARAMETERS = {
    "gemm": ("transa", "transb", "m", "n", "k", "alpha", "a", "lda", "b", "ldb", "beta", "c", "ldc"),
    "gemv": ("transa", "m", "n", "alpha", "a", "lda", "x", "incx", "beta", "y", "incy"),
}
_FORMATS = {"d": "float64", "s": "float32", "c": "complex64", "z": "complex128"}
_ROUTINES = ("gemm", "gemv", "cblas_gemm", "cblas_gemv")
_ROUTINE = re.compile(r"(\w*?)(cblas_)?([sdcz]?)(gemm|gemv)(\w*)")
_PREFIXES = ("", "scipy_")
_SUFFIXES = ("_", "", "_64_", "64_", "_64")
_ROW_MAJOR, _TRANSPOSES = 101, {"N": 111, "T": 112, "C": 113}
"""From cblas.h."""


class _DlInfo(ctypes.Structure):
    """glibc's Dl_info, whose first field is the file that holds an address."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


@dataclass(frozen=True)
class Interface:
    """One family of a library's symbols, such as `scipy_cblas_*64_`."""

    library: ctypes.CDLL
    prefix: str
    cblas: bool
    suffix: str

    def symbol(self, routine: str) -> str:
        return f"{self.prefix}{'cblas_' * self.cblas}{routine}{self.suffix}"

    def has(self, routine: str) -> bool:
        return hasattr(self.library, self.symbol(routine))

    def lender(self, routine: str) -> str | None:
        """The other file that has this routine, if the library only links to it. dlsym finds those too."""
        address, info = ctypes.cast(getattr(self.library, self.symbol(routine)), ctypes.c_void_p), _DlInfo()
        ctypes.CDLL(None).dladdr(address, ctypes.byref(info))
        home = os.fsdecode(info.file)
        return None if ctypes.CDLL(home)._handle == self.library._handle else home

    def call(self, routine: str, integer: type[Any], *arguments: Any) -> None:
        """Fortran takes everything by address, and then the length of each string."""
        lengths = [ctypes.c_size_t(1) for value in arguments if isinstance(value, str) and not self.cblas]
        getattr(self.library, self.symbol(routine))(*(self._argument(x, integer) for x in arguments), *lengths)

    def _argument(self, value: Any, integer: type[Any]) -> Any:
        if isinstance(value, str):
            return _TRANSPOSES[value] if self.cblas else value.encode()
        if isinstance(value, int):
            return integer(value) if self.cblas else ctypes.byref(integer(value))
        if isinstance(value, np.floating) and self.cblas:
            return np.ctypeslib.as_ctypes_type(value.dtype)(float(value))
        return np.asarray(value).ctypes.data_as(ctypes.c_void_p)


@cache
def integer_bits(interface: Interface) -> int | None:
    """The width of the library's integers, by experiment, or None if it has no scopy to ask.

    The length 1 − 2³² is 1 to a library that reads 32 bits of it, and negative, so no work, to one that reads all 64.
    """
    if not interface.has("scopy"):
        return None
    one, copy = np.ones(1, np.float32), np.zeros(1, np.float32)
    interface.call("scopy", ctypes.c_int64, 1 - (1 << 32), one, 1, copy, 1)
    return 32 if copy[0] else 64


def load(source: str) -> list[Declaration]:
    """The targets that a source names. Each is named so that a saved case can load it again."""
    place, _, routine = source.removeprefix(SCHEME).replace("::", ":").partition(":")
    path = _find(place)
    library = _open(path)
    shown = os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
    found = [
        each.named(f"{SCHEME}{shown}:{name}", f"{SCHEME}{path}:{name}")
        for name in ([routine] if routine else _ROUTINES)
        if (each := _declaration(library, name))
    ]
    if not found:
        hint = "" if routine else ", under any usual spelling"
        raise UsageError(
            f"{place} has no {routine or 'gemm or gemv'}{hint}: "
            f"see `nm -D` for its symbols, and name one as in {SCHEME}{place}:my_sgemm_"
        )
    return found


def _find(place: str) -> str:
    """A file, from the working folder or one above it. A bare name that is no file is left to the dynamic loader."""
    if not place:
        raise UsageError(f"name a shared library, as in {SCHEME}/usr/lib/libopenblas.so")
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (path := folder / Path(place).expanduser()).is_file():
            return os.path.normpath(path)
    if "/" in place:
        raise UsageError(f"there is no file {place}: give the path of a BLAS shared library")
    return place


def _open(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise UsageError(f"cannot load {path} as a shared library: {str(error).removeprefix(f'{path}: ')}") from None


def _interfaces(library: ctypes.CDLL, prefix: str, cblas: bool, suffix: str) -> Iterator[Interface]:
    for before, after in product([prefix] if prefix else _PREFIXES, [suffix] if suffix else _SUFFIXES):
        yield Interface(library, before, cblas, after)


def _declaration(library: ctypes.CDLL, routine: str) -> Declaration | None:
    """`routine` may leave out the letter of the format, and any usual prefix and suffix."""
    if not (parts := _ROUTINE.fullmatch(routine)):
        raise UsageError(f"unknown routine {routine!r}: give {', '.join(_ROUTINES)}, or a symbol such as dgemm_")
    prefix, cblas, letter, op, suffix = parts.groups("")

    def borrows_all(interface: Interface) -> bool:
        return all(interface.lender(x + op) for x in letter or _FORMATS if interface.has(x + op))

    for interface in sorted(_interfaces(library, prefix, bool(cblas), suffix), key=borrows_all):
        if routines := {_FORMATS[x]: x + op for x in letter or _FORMATS if interface.has(x + op)}:
            real = [name for name in routines if name.startswith("float")]
            # CBLAS in column order only forwards to the Fortran routine. Row order is where it has work of its own.
            order = "row" if cblas else "column"
            declare = target(op, dtypes=real or [*routines], other_dtypes=[*routines], order=order)
            return declaration_of(declare(taking(routine, _PARAMETERS[op], _kernel(interface, op, routines))))
    return None


def _kernel(interface: Interface, op: str, routines: dict[str, str]) -> Callable[..., None]:
    lenders = {name: interface.lender(routine) for name, routine in routines.items()}

    def kernel(**given: Any) -> None:
        dtype, bits = given["a"].dtype, integer_bits(interface)
        if lender := lenders[dtype.name]:
            symbol = interface.symbol(routines[dtype.name])
            raise Unavailable(f"it has no {symbol} of its own, and only links to the one in {lender}")
        note_library(f"{Path(interface.library._name).resolve().name}{f', {bits}-bit integers' if bits else ''}")
        if bits != 64 and any(isinstance(value, int) and abs(value) >= 1 << 31 for value in given.values()):
            raise Unsupported("a size or a stride does not fit a 32-bit integer")
        given |= {name: dtype.type(given[name]) for name in ("alpha", "beta")}
        arguments = [_ROW_MAJOR] * interface.cblas + [given[name] for name in _PARAMETERS[op]]
        # Where the width is unknown, 64 bits suit either: on a little-endian machine the low half comes first.
        interface.call(routines[dtype.name], ctypes.c_int32 if bits == 32 else ctypes.c_int64, *arguments)

    return kernel
