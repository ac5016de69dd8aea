"""Argument checks, and the choice of accumulator."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from auditor.errors import InvalidArgument, UsageError
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, Format, format_named

Formats = Mapping[str, str]
"""The name of each operand's format, and of the output's under "out"."""

REAL = ("float64", "float32", "float16", "bfloat16")
REAL_OR_COMPLEX = (*REAL, "complex64", "complex128")


def require_trans(**operations: str) -> None:
    for name, trans in operations.items():
        if trans not in ("N", "T", "C"):
            raise InvalidArgument(f'{name} is {trans!r}; it must be "N", "T" or "C"')


def require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        require_at_least(name, size, 0)


def require_at_least(name: str, value: int, least: int) -> None:
    if value < least:
        raise InvalidArgument(f"{name} is {value}; it must be at least {least}")


def require_increments(**increments: int) -> None:
    for name, increment in increments.items():
        if increment == 0:
            raise InvalidArgument(f"{name} must not be 0")


def require_present(**arguments: object) -> None:
    for name, argument in arguments.items():
        if argument is None:
            raise InvalidArgument(f"{name} is None, but this call needs it")


def require_rank(name: str, array: Any, *axes: str) -> None:
    require_present(**{name: array})
    if len(array.shape) != len(axes):
        raise InvalidArgument(f"{name} has shape {array.shape}; its axes must be ({', '.join(axes)})")


def require_shape(shape: tuple[int, ...], **arrays: Any) -> None:
    """Each array that is not None has this shape."""
    for name, array in arrays.items():
        if array is not None and tuple(array.shape) != shape:
            raise InvalidArgument(f"{name} has shape {array.shape}; it must be {shape}")


def _kind(fmt: Format) -> str:
    return "integer" if fmt.integer else "complex" if fmt.part else "real"


@cache
def resolve_formats(op: str, supported: tuple[str, ...], *names: str) -> tuple[Format, ...]:
    """The formats of the inputs and, last, of the output, followed by the accumulator's."""
    formats = [format_named(name) for name in names]
    *inputs, out = formats
    for fmt in formats:
        if fmt.name not in supported:
            raise UsageError(f"{op} does not take {fmt}; it takes {', '.join(supported)}")
        if _kind(fmt) not in (_kind(out), "integer" * (_kind(out) == "real")):
            raise UsageError(f"{op} cannot mix {_kind(fmt)} {fmt} with {_kind(out)} {out}")
    if not (out.signed and out.has_zero):
        raise UsageError(f"{op} cannot write {out}, which has no sign and no zero")
    floats = [fmt for fmt in inputs if not fmt.integer] or [FORMATS["float32"]]
    return *formats, default_accumulator(*inputs if out.integer else floats)
