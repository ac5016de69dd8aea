"""Attention in one pass over the keys, with an online softmax, so that the scores are never stored."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from auditor.kernels.device import WARP, Array, Number, cuda, device
from auditor.kernels.intrinsics import fma, loader, split
from auditor.kernels.launch import Kernel, kernel
from auditor.kernels.operands import Rows, run_length
from auditor.kernels.teams import chunk_reader, chunk_writer, reducer
from oracles.formats import Format

THREADS = 128
RUNS = 8
"""Runs of a query that a thread holds, and as many of its output."""
RESIDENT = 4


class Sizes(NamedTuple):
    kv_heads: int
    group: int
    """How many heads of the queries share one head of the keys."""
    queries: int
    keys: int
    d: int


class Band(NamedTuple):
    """Query i sees key j only if `low ≤ j − i ≤ high`. Causal masks and windows are both of this form."""

    low: int
    high: int


@cache
def _tile_steps(number: Any) -> tuple[Any, Any, Any]:
    """What a thread does with a tile, in which each thread of the block has put `RUNS` runs of a key or of a value.

    The threads' first runs lie side by side, then their second runs, and so on, so that no two meet in a bank.
    """
    run, zero = run_length(number), number(0)
    count = RUNS * run

    @device
    def place(thread: int, each: int) -> Any:
        return np.uint64((each // run * THREADS + thread) * run + each % run)

    @device
    def publish(tile: Array, share: Array) -> None:
        for each in range(count):
            tile[place(cuda.threadIdx.x, each)] = share[each]

    @device
    def dot(query: Array, tile: Array, thread: int) -> Number:
        even, odd = zero, zero  # two chains, so that a product need not wait for the last
        for each in range(0, count, 2):
            even = fma(query[each], tile[place(thread, each)], even)
            odd = fma(query[each + 1], tile[place(thread, each + 1)], odd)
        return even + odd

    @device
    def accumulate(sums: Array, weight: Number, tile: Array, thread: int) -> None:
        for each in range(count):
            sums[each] = fma(weight, tile[place(thread, each)], sums[each])

    return publish, dot, accumulate


@cache
def attention_kernel(fmt: Format, fmt_out: Format, number: Any) -> Kernel:
    """A team of threads for each query. A block's queries share a head of the keys, which they take in tiles.

    Each team copies one key and its value to shared memory, and then every team reads all of them.
    """
    read, write = chunk_reader(fmt, number, RUNS, 0), chunk_writer(fmt_out, number, RUNS)
    team_sum, load_flag = reducer(number, maximum=False), loader(np.uint8)
    publish, dot, accumulate = _tile_steps(number)
    run, zero, one, hidden = run_length(number), number(0), number(1), number("-inf")
    count = RUNS * run
    tile_size, warps = THREADS * count, THREADS // WARP

    @device
    def index(array: Rows, batch: int, head: int, row: int, column: int) -> int:
        return batch * array.batch_step + head * array.head_step + row * array.row_step + column * array.column_step

    @kernel(number, THREADS, resident=RESIDENT)
    def attention_tiled(
        sizes: Sizes,
        band: Band,
        team: int,
        scale: Number,
        softcap: Number,
        q: Rows,
        k: Rows,
        v: Rows,
        mask: Rows,
        out: Rows,
    ) -> None:
        keys, values = cuda.shared.array(tile_size, number, 16), cuda.shared.array(tile_size, number, 16)
        scratch = cuda.shared.array(warps, number)
        own, sums = cuda.local.array(count, number), cuda.local.array(count, number)
        share = cuda.local.array(count, number)

        # The rows that share a head of the keys are numbered by query, and then by head within the group.
        teams, rows = split(cuda.blockDim.x, team)[0], sizes.queries * sizes.group
        rest, block = split(cuda.blockIdx.x, split(rows + teams - 1, teams)[0])
        batch, kv_head = split(rest, sizes.kv_heads)
        slot, member = split(cuda.threadIdx.x, team)
        query, head = split(block * teams + slot, sizes.group)
        head += kv_head * sizes.group
        column = member * run
        left = sizes.d - column if query < sizes.queries else 0  # a team with no query still copies keys
        read(own, q, index(q, batch, head, query, column), team, left, q.aligned)

        # Keys that no query of the block sees are never read.
        start = max(split(block * teams, sizes.group)[0] + band.low, 0)
        end = min(split(min((block + 1) * teams, rows) - 1, sizes.group)[0] + band.high + 1, sizes.keys)
        peak, total = hidden, zero
        for each in range(count):
            sums[each] = zero
        while start < end:
            length = np.int32(min(end - start, teams))
            copied = sizes.d - column if slot < length else 0
            read(share, k, index(k, batch, kv_head, start + slot, column), team, copied, k.aligned)
            publish(keys, share)
            read(share, v, index(v, batch, kv_head, start + slot, column), team, copied, v.aligned)
            publish(values, share)
            cuda.syncthreads()

            first = np.int32(min(max(query + band.low - start, 0), length))
            last = np.int32(max(min(query + band.high - start, length), -1) if query < sizes.queries else -1)
            flags = index(mask, batch, head, query, start)
            for key in range(length):
                thread = key * team + member
                score = team_sum(dot(own, keys, thread), team, scratch) * scale
                if key < first or key > last:
                    continue
                if mask.address and not load_flag(mask.address, flags + key * mask.column_step):
                    continue
                if softcap:
                    score = softcap * math.tanh(score / softcap)
                if score > peak:  # a NaN is passed over here, and spoils the sums
                    shrink = math.exp(peak - score)
                    peak, total = score, total * shrink
                    for each in range(count):
                        sums[each] *= shrink
                if score != hidden:  # −inf − (−inf) would be NaN
                    weight = math.exp(score - peak)
                    total += weight
                    accumulate(sums, weight, values, thread)
            cuda.syncthreads()
            start += teams

        write(
            sums, one / total if total else zero, out, index(out, batch, head, query, column), team, left, out.aligned
        )

    return attention_tiled
