"""The two kernels of layer norm. RMS norm is the same with a mean of zero.

In both, a team of threads takes a row, and its members take runs of the row in turn. Both pass over it three times: for
the mean, for the variance and for the output. They add in the same order, so they give the same bits.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from auditor.kernels.codec import item_type
from auditor.kernels.device import WARP, Array, Number, cuda, device
from auditor.kernels.halves import decoder, encoder
from auditor.kernels.intrinsics import fma, loader, run_copier, split, store
from auditor.kernels.launch import Kernel, kernel
from auditor.kernels.operands import Rows, run_length
from auditor.kernels.teams import reducer
from oracles.formats import Format

THREADS = 1024
RESIDENT = 1
HELD_BYTES = 128
"""The registers that a thread gives to its share of a row."""

_int32: Any = np.int32


def share(fmt: Format, number: Any) -> tuple[int, int]:
    """The elements in a run, which is 128 bits of x as it is stored, and the runs that a thread can hold."""
    run = run_length(item_type(fmt))
    return run, HELD_BYTES // np.dtype(number).itemsize // run


@cache
def _run_movers(fmt: Format, number: Any, run: int) -> tuple[Any, Any]:
    """`read(values, start, array, row, column)` and `write`: move an aligned run to or from `values[start:]`."""
    decode, encode, size = decoder(fmt, number), encoder(fmt, number), fmt.dtype.itemsize
    # PTX's vectors have at most four members, so 16-bit elements move in pairs.
    paired = int(size == 2)
    word, length = (np.uint32, run // 2) if paired else (item_type(fmt), run)
    load_run, store_run = run_copier(length, outward=False), run_copier(length, outward=True)

    @device
    def read(values: Array, start: int, array: Rows, row: int, column: int) -> None:
        words = cuda.local.array(length, word)
        load_run(array.address + row * array.row_step * size, column >> paired, words, 0)
        for i in range(length):
            if paired:
                values[start + 2 * i] = decode(np.uint16(words[i]))
                values[start + 2 * i + 1] = decode(np.uint16(words[i] >> 16))
            else:
                values[start + i] = decode(words[i])

    @device
    def write(values: Array, start: int, array: Rows, row: int, column: int) -> None:
        words = cuda.local.array(length, word)
        for i in range(length):
            if paired:
                words[i] = encode(values[start + 2 * i]) | encode(values[start + 2 * i + 1]) << 16
            else:
                words[i] = encode(values[start + i])
        store_run(array.address + row * array.row_step * size, column >> paired, words, 0)

    return read, write


@cache
def held_kernel(fmt: Format, fmt_weight: Format, fmt_out: Format, number: Any) -> Kernel:
    """For aligned arrays whose rows fit a team's registers. It reads each element once, and moves whole runs."""
    run, runs = share(fmt, number)
    (read, write_sum), (read_weight, _) = _run_movers(fmt, number, run), _run_movers(fmt_weight, number, run)
    (_, write), team_sum = _run_movers(fmt_out, number, run), reducer(number, maximum=False)
    count, zero, one, minus_zero = runs * run, number(0), number(1), number(-0.0)

    @kernel(number, THREADS, resident=RESIDENT)
    def norm_held(
        m: int,
        n: int,
        team: int,
        centred: int,
        eps: Number,
        x: Rows,
        residual: Rows,
        weight: Rows,
        bias: Rows,
        out: Rows,
        summed: Rows,
    ) -> None:
        scratch = cuda.shared.array(WARP, number)
        held, values = cuda.local.array(count, number), cuda.local.array(run, number)
        gains, offsets = cuda.local.array(run, number), cuda.local.array(run, number)
        row, member = split(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, team)
        first, gap, width = _int32(member * run), _int32(team * run), _int32(n if row < m else 0)
        row = min(row, m - 1)  # threads past the last row still take part in reductions

        # A run past the end is read from the row's start and never used. With no branch, the loads overlap.
        for each in range(runs):
            column = _int32(first + each * gap)
            read(held, each * run, x, row, column if column < width else 0)
        if residual.address:
            for each in range(runs):
                column = _int32(first + each * gap)
                read(values, 0, residual, row, column if column < width else 0)
                for i in range(run):
                    held[each * run + i] += values[i]

        mean = total = squares = zero
        if centred:
            for each in range(runs):
                if _int32(first + each * gap) < width:
                    for i in range(run):
                        total += held[each * run + i]
            mean = team_sum(total, team, scratch) / number(n)
        for each in range(runs):
            if _int32(first + each * gap) < width:
                for i in range(run):
                    deviation = held[each * run + i] - mean
                    squares = fma(deviation, deviation, squares)
        scale = one / math.sqrt(team_sum(squares, team, scratch) / number(n) + eps)

        if summed.address:
            for each in range(runs):
                column = _int32(first + each * gap)
                if column < width:
                    write_sum(held, each * run, summed, row, column)
        for i in range(run):
            gains[i], offsets[i] = one, minus_zero  # these change no number, not even the sign of a zero
        for each in range(runs):
            column = _int32(first + each * gap)
            if column < width:
                if weight.address:
                    read_weight(gains, 0, weight, 0, column)
                if bias.address:
                    read_weight(offsets, 0, bias, 0, column)
                for i in range(run):
                    values[i] = fma((held[each * run + i] - mean) * scale, gains[i], offsets[i])
                write(values, 0, out, row, column)

    return norm_held


@cache
def _element_movers(fmt: Format, number: Any) -> tuple[Any, Any]:
    """`read(array, row, column, absent)` and `write(array, row, column, value)`, for an array that may be None."""
    load, decode, encode = loader(item_type(fmt)), decoder(fmt, number), encoder(fmt, number)

    @device
    def read(array: Rows, row: int, column: int, absent: Number) -> Number:
        return (
            decode(load(array.address, row * array.row_step + column * array.column_step)) if array.address else absent
        )

    @device
    def write(array: Rows, row: int, column: int, value: Number) -> None:
        if array.address:
            store(array.address, row * array.row_step + column * array.column_step, encode(value))

    return read, write


@cache
def strided_kernel(fmt: Format, fmt_weight: Format, fmt_out: Format, number: Any) -> Kernel:
    """For any strides and any length. It reads the row again in each pass."""
    run, _ = share(fmt, number)
    (read, write_sum), (read_weight, _) = _element_movers(fmt, number), _element_movers(fmt_weight, number)
    (_, write), team_sum = _element_movers(fmt_out, number), reducer(number, maximum=False)
    zero, one, minus_zero = number(0), number(1), number(-0.0)

    @kernel(number, THREADS, resident=1)
    def norm_strided(
        m: int,
        n: int,
        team: int,
        centred: int,
        eps: Number,
        x: Rows,
        residual: Rows,
        weight: Rows,
        bias: Rows,
        out: Rows,
        summed: Rows,
    ) -> None:
        scratch = cuda.shared.array(WARP, number)
        row, member = split(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, team)
        width = n if row < m else 0  # threads past the last row still take part in reductions

        mean = total = squares = zero
        if centred:
            for start in range(member * run, width, team * run):
                for column in range(start, min(start + run, width)):
                    total += read(x, row, column, zero) + read(residual, row, column, minus_zero)
            mean = team_sum(total, team, scratch) / number(n)
        for start in range(member * run, width, team * run):
            for column in range(start, min(start + run, width)):
                deviation = read(x, row, column, zero) + read(residual, row, column, minus_zero) - mean
                squares = fma(deviation, deviation, squares)
        scale = one / math.sqrt(team_sum(squares, team, scratch) / number(n) + eps)

        for column in range(member, width, team):
            value = read(x, row, column, zero) + read(residual, row, column, minus_zero)
            gain, offset = read_weight(weight, 0, column, one), read_weight(bias, 0, column, minus_zero)
            write_sum(summed, row, column, value)
            write(out, row, column, fma((value - mean) * scale, gain, offset))

    return norm_strided
