"""Device functions for a team: adjacent threads, a power of two in number, that share one row of a matrix.

A team takes its row in chunks. Within a chunk its members take runs in turn, so that their accesses coalesce.
"""

import operator
from functools import cache
from typing import Any

import numpy as np

from auditor.kernels.codec import item_type
from auditor.kernels.device import ALL_LANES, WARP, Array, Number, ceil_div, cuda, device
from auditor.kernels.halves import decoder, encoder
from auditor.kernels.intrinsics import loader, run_copier, store
from auditor.kernels.operands import Matrix, run_length
from oracles.formats import Format

LARGEST_TEAM = 256
WARPS = LARGEST_TEAM // WARP
"""The length of the shared array that a reduction needs."""
_BLOCK = 128

_int32: Any = np.int32  # inside a kernel it mixes freely with other integers


def grid(rows: int, team: int) -> tuple[int, int]:
    """Blocks, and threads a block. A block is whole warps, since shuffles name every lane."""
    threads = max(team, min(_BLOCK, ceil_div(rows * team, WARP) * WARP))
    return ceil_div(rows * team, threads), threads


def is_aligned(matrix: Matrix, fmt: Format, width: int, number: Any) -> int:
    """Whether each row consists of whole runs, each of which can be moved in one access."""
    run = run_length(number)
    return int(width % run == 0 and matrix.transposed().has_aligned_runs(run, fmt))


@cache
def shuffler(number: Any) -> Any:
    """`shuffle(value, lane)`: the value that a lane of this warp holds. The whole warp must call it."""
    if not issubclass(number, np.complexfloating):

        @device
        def shuffle(value: Number, lane: int) -> Number:
            return cuda.shfl_sync(ALL_LANES, value, lane)

        return shuffle

    @device
    def shuffle_parts(value: Number, lane: int) -> Number:
        return number(complex(cuda.shfl_sync(ALL_LANES, value.real, lane), cuda.shfl_sync(ALL_LANES, value.imag, lane)))

    return shuffle_parts


@device
def _larger(a: Number, b: Number) -> Number:
    return b if b > a else a


@cache
def reducer(number: Any, *, maximum: bool) -> Any:
    """`reduce(value, team, scratch)`: the team's sum or maximum, for every member. The whole block must call it."""
    shuffle, combine = shuffler(number), _larger if maximum else operator.add

    @device
    def reduce(value: Number, team: int, scratch: Array) -> Number:
        lane, distance = cuda.threadIdx.x % WARP, 1
        while distance < min(team, WARP):
            value = combine(value, shuffle(value, lane ^ distance))
            distance *= 2
        if team > WARP:
            warp, warps = cuda.threadIdx.x // WARP, team // WARP
            if lane == 0:
                scratch[warp] = value
            cuda.syncthreads()
            first = warp & -warps
            value = scratch[first]
            for each in range(first + 1, first + warps):
                value = combine(value, scratch[np.uint64(each)])
            cuda.syncthreads()
        return value

    return reduce


@device
def _clamped(left: int) -> int:
    """A count as far as one chunk can tell, in 32 bits: 64 would double the registers and instructions of each test."""
    return _int32(min(max(left, 0), 2**30))


@cache
def chunk_reader(fmt: Format, number: Any, runs: int, filler: float) -> Any:
    """`read(held, matrix, first, team, left, aligned)`: a member's share of a chunk, from the index `first`.

    The row has `left` elements from there on, and `filler` stands for those past its end.
    """
    item, run = item_type(fmt), run_length(number)
    load, load_run, decode = loader(item), run_copier(run, outward=False), decoder(fmt, number)
    count, blank = runs * run, np.array(filler, fmt.dtype).view(item)[()]

    @device
    def read(held: Array, matrix: Matrix, first: int, team: int, left: int, aligned: int) -> None:
        items = cuda.local.array(count, item)
        for each in range(count):
            items[each] = blank
        gap, inside = _int32(team * run), _clamped(left)
        if aligned:
            for each in range(runs):
                if _int32(each * gap) < inside:
                    load_run(matrix.address, first, items, each * run)
                first += gap
        else:
            for each in range(runs):
                index = first
                for i in range(run):
                    if i < inside:
                        items[each * run + i] = load(matrix.address, index)
                    index += matrix.column_step
                first, inside = first + gap * matrix.column_step, _int32(inside - gap)
        for each in range(count):  # only now, so that all the loads are in flight together
            held[each] = decode(items[each])

    return read


@cache
def chunk_writer(fmt: Format, number: Any, runs: int) -> Any:
    """`write(held, scale, matrix, first, team, left, aligned)`: the reverse of reading, for `held` times `scale`."""
    item, run = item_type(fmt), run_length(number)
    store_run, encode = run_copier(run, outward=True), encoder(fmt, number)

    @device
    def write(held: Array, scale: Number, matrix: Matrix, first: int, team: int, left: int, aligned: int) -> None:
        items = cuda.local.array(run, item)
        gap, inside = _int32(team * run), _clamped(left)
        for each in range(runs):
            if inside > 0:
                for i in range(run):
                    items[i] = encode(held[each * run + i] * scale)
                if aligned:
                    store_run(matrix.address, first, items, 0)
                else:
                    for i in range(run):
                        if i < inside:
                            store(matrix.address, first + i * matrix.column_step, items[i])
            first, inside = first + gap * matrix.column_step, _int32(inside - gap)

    return write
