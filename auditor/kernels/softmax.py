"""Softmax along the rows of a matrix."""

import math
from functools import cache
from typing import Any

from auditor.errors import InvalidArgument
from auditor.kernels.checks import REAL, Formats, require_present, resolve_formats
from auditor.kernels.codec import item_type
from auditor.kernels.device import Array, ceil_div, cuda, power_of_two
from auditor.kernels.intrinsics import split
from auditor.kernels.launch import Kernel, kernel
from auditor.kernels.operands import Rows, rows_of, run_length
from auditor.kernels.teams import LARGEST_TEAM, WARPS, chunk_reader, chunk_writer, grid, reducer
from oracles.formats import Format

NARROW = 64
"""Rows up to this wide would leave most of a wide kernel's registers empty."""
NARROW_RUNS, WIDE_RUNS = 2, 8
"""Runs that a thread holds. With more, a row needs fewer threads, and they spend less time on reductions."""


@cache
def softmax_kernel(fmt: Format, fmt_out: Format, number: Any, runs: int) -> Kernel:
    """A team of threads for each row, whose members hold `runs` runs of it at a time.

    The maximum and the sum are kept online. The last chunk is written from registers, so a row of one chunk is read
    only once; earlier chunks are read again.
    """
    read, write = chunk_reader(fmt, number, runs, -math.inf), chunk_writer(fmt_out, number, runs)
    team_max, team_sum = reducer(number, maximum=True), reducer(number, maximum=False)
    run, zero, one, masked = run_length(number), number(0), number(1), number("-inf")
    count = runs * run

    @kernel(number, LARGEST_TEAM, resident=3 if runs == WIDE_RUNS else 6)
    def softmax_teams(m: int, n: int, team: int, x: Rows, out: Rows) -> None:
        scratch, held = cuda.shared.array(WARPS, number), cuda.local.array(count, number)
        row, member = split(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, team)
        width = n if row < m else 0  # threads past the last row still take part in reductions
        chunk = team * count

        peak, total, start = masked, zero, 0
        while True:
            column = start + member * run
            read(held, x, row * x.row_step + column * x.column_step, team, width - column, x.aligned)
            previous = peak
            for each in range(count):
                peak = held[each] if held[each] > peak else peak  # a NaN is passed over here, and spoils the sum
            peak = team_max(peak, team, scratch)
            shift = zero if peak == masked else peak  # −inf − (−inf) would turn a masked prefix into NaN
            total *= math.exp(previous - shift)
            for each in range(count):
                held[each] = math.exp(held[each] - shift)
                total += held[each]
            if start + chunk >= n:
                break
            start += chunk

        scale = one / team_sum(total, team, scratch)
        while True:
            write(held, scale, out, row * out.row_step + column * out.column_step, team, width - column, out.aligned)
            column -= chunk
            if column < 0:
                break
            read(held, x, row * x.row_step + column * x.column_step, team, width - column, x.aligned)
            for each in range(count):
                held[each] = math.exp(held[each] - shift)

    return softmax_teams


def softmax(x: Array, out: Array, formats: Formats) -> None:
    """Write the softmax of each row of `x` to `out`. Both are 2-D, with any strides."""
    fmt, fmt_out, accumulator = resolve_formats("softmax", REAL, formats["x"], formats["out"])
    require_present(x=x, out=out)
    if len(x.shape) != 2 or x.shape != out.shape:
        raise InvalidArgument(f"x has shape {x.shape} and out {out.shape}; they must be the same, and 2-D")
    m, n = x.shape
    if m == 0 or n == 0:
        return

    number = item_type(accumulator)
    run, runs = run_length(number), NARROW_RUNS if n <= NARROW else WIDE_RUNS
    team = min(LARGEST_TEAM, power_of_two(ceil_div(n, runs * run)))
    softmax_kernel(fmt, fmt_out, number, runs).launch(
        *grid(m, team), m, n, team, rows_of("x", x, fmt, run), rows_of("out", out, fmt_out, run)
    )
