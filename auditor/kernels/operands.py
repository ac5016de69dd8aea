"""Operands as kernels see them: an address and steps.

A Numba array's type includes its layout, so each layout would be compiled apart, and indexing one pays to wrap negative
indices around. Plain integers do neither, and are quicker to launch with.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from auditor.errors import InvalidArgument
from auditor.kernels.codec import decoder, item_type
from auditor.kernels.device import Array, Number, device
from auditor.kernels.intrinsics import loader
from oracles.formats import Format


class Matrix(NamedTuple):
    """Element (i, j) of batch b is `address[i·row_step + j·column_step + b·batch_step]`."""

    address: int
    row_step: int
    column_step: int = 0
    batch_step: int = 0
    conjugate: int = 0

    def transposed(self) -> "Matrix":
        return Matrix(self.address, self.column_step, self.row_step, self.batch_step, self.conjugate)

    def has_aligned_runs(self, length: int, fmt: Format) -> bool:
        """Whether, cutting each column into runs of `length`, every run can be moved in one access."""
        starts_aligned = self.address % (length * fmt.dtype.itemsize) == 0
        return self.row_step == 1 and starts_aligned and self.column_step % length == self.batch_step % length == 0


class Rows(NamedTuple):
    """An array of rows. Row i of head h of batch b starts at `address[b·batch_step + h·head_step + i·row_step]`."""

    address: int = 0
    aligned: int = 0
    """Whether each row consists of whole runs, each of which can be moved in one access."""
    batch_step: int = 0
    head_step: int = 0
    row_step: int = 0
    column_step: int = 0


def run_length(number: Any) -> int:
    """How many numbers make 128 bits, the most that a thread can move in one access."""
    return 16 // np.dtype(number).itemsize


def address_of(name: str, array: Array | None, fmt: Format) -> int:
    """Where the array's first element is; 0 for None."""
    if array is None:
        return 0
    if array.dtype.itemsize != fmt.dtype.itemsize:
        raise InvalidArgument(f"{name} is an array of {array.dtype}, which cannot hold {fmt}")
    return array.device_ctypes_pointer.value or 0


def rows_of(name: str, array: Array | None, fmt: Format, run: int) -> Rows:
    """An array of up to four axes, repeated along any that it lacks or that has length 1. None has address 0."""
    if array is None:
        return Rows()
    address, size = address_of(name, array, fmt), fmt.dtype.itemsize
    steps = [stride // size if length > 1 else 0 for length, stride in zip(array.shape, array.strides, strict=True)]
    whole_runs = steps[-1] == 1 and math.gcd(array.shape[-1], *steps[:-1]) % run == 0
    return Rows(address, int(whole_runs and address % (run * size) == 0), *[0] * (4 - len(steps)), *steps)


def blas_matrix(name: str, array: Array | None, fmt: Format, trans: str, ld: int, stride: int = 0) -> Matrix:
    """op(array), for a column-major buffer."""
    address = address_of(name, array, fmt)
    return Matrix(address, 1, ld, stride) if trans == "N" else Matrix(address, ld, 1, stride, int(trans == "C"))


def blas_vector(name: str, array: Array | None, fmt: Format, length: int, increment: int, stride: int) -> Matrix:
    """A vector as one row. With a negative increment, its first element is the last in the buffer."""
    first = max(0, (1 - length) * increment)
    return Matrix(address_of(name, array, fmt) + first * fmt.dtype.itemsize, 0, increment, stride)


@cache
def reader(fmt: Format, number: Any) -> Any:
    """`read(address, index)`: one element, as a `number`."""
    load, decode = loader(item_type(fmt)), decoder(fmt, number)
    if item_type(fmt) is number:
        return load

    @device
    def read(address: int, index: int) -> Number:
        return decode(load(address, index))

    return read
