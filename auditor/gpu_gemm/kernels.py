"""The kernels that widen operands and compare results. The float64 products between them are `auditor.kernels.gemm`."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from auditor.kernels.codec import decoder, encoder
from auditor.kernels.device import Array, cuda, device
from auditor.kernels.intrinsics import reinterpreter, split
from auditor.kernels.operands import Matrix, reader
from oracles.arithmetic.products import EPSILON
from oracles.formats import Format
from oracles.judging.metrics import CONDITION_EDGES, ULP_EDGES

VALUES, SIZES, NONZEROS = range(3)
"""What `widen` writes."""
FINEST, PEAK, ZEROS = range(3)
"""The rows of what `scan` writes."""

CLASSES, BINS = len(CONDITION_EDGES), len(ULP_EDGES)
# The rows of the table in which each thread of `compare` has a column. The last three have one row for each class.
RATIO, PLACE, TRUE, RADIUS, ERROR_SQUARES, TRUE_SQUARES, STRANGE, WORST = range(8)
TOTAL, SIGNED, ROWS = WORST + CLASSES, WORST + 2 * CLASSES, WORST + 3 * CLASSES

_MARGIN = 2.0**-16
"""Keeps the device's limit below the host's, however either rounds its own sums."""
_JUST_OUTSIDE = 1 + EPSILON
_as_bits, _as_float = reinterpreter(np.float64, np.int64), reinterpreter(np.int64, np.float64)


class Rule(NamedTuple):
    alpha: float
    beta: float
    log_growth: float
    """log(1 + u) for the accumulator."""
    capacity: float
    """2**p: the accumulator holds every multiple of q below q·2**p."""
    ceiling: float
    """Below this, nothing overflows the accumulator."""


class Tile(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int
    k: int
    n: int
    dense: int
    """Whether all k products are non-zero, so that they were not counted."""


@device
def quantum(x: float) -> float:
    """The greatest power of two that divides x; Inf for zero."""
    size = abs(x)
    bits = _as_bits(size)
    if size == 0:
        return math.inf
    return size - _as_float(bits & (bits - 1)) if bits & ((1 << 52) - 1) else size


@device
def position(edges: Array, x: float) -> int:
    """The first edge that is not below x, or the last."""
    low, high = 0, len(edges) - 1
    while low < high:
        middle = (low + high) >> 1
        if edges[middle] < x:
            low = middle + 1
        else:
            high = middle
    return low


@cache
def widener(fmt: Format) -> Any:
    read = reader(fmt, np.float64)

    @cuda.jit
    def widen(address: int, starts: Array, step: int, length: int, kind: int, floor: float, wide: Array) -> None:
        """Lines that begin at `starts` become the rows of a column-major matrix. No non-zero size is below `floor`."""
        for at in range(cuda.grid(1), len(starts) * length, cuda.gridsize(1)):
            along, line = split(at, len(starts))
            x = read(address, starts[line] + along * step)
            if x != 0 and kind != VALUES:
                x = max(abs(x), floor) if kind == SIZES else 1.0
            wide[at] = x

    return widen


@cache
def scanner(fmt: Format) -> Any:
    read = reader(fmt, np.float64)

    @cuda.jit
    def scan(x: Matrix, length: int, lines: Array) -> None:
        """For each row: its finest quantum, its greatest size (Inf if it has a NaN), and its zeros."""
        for line in range(cuda.grid(1), lines.shape[1], cuda.gridsize(1)):
            finest, peak, zeros = math.inf, 0.0, 0.0
            for along in range(length):
                value = read(x.address, line * x.row_step + along * x.column_step)
                finest, peak = min(finest, quantum(value)), max(peak, abs(value) if value == value else math.inf)
                zeros += value == 0
            lines[FINEST, line], lines[PEAK, line], lines[ZEROS, line] = finest, peak, zeros

    return scan


@cache
def comparer(fmt_a: Format, fmt_b: Format, fmt_c: Format, out: Format) -> Any:
    read_a, read_b, read_c, read_got = (reader(fmt, np.float64) for fmt in (fmt_a, fmt_b, fmt_c, out))
    encode, decode = encoder(out, np.float64), decoder(out, np.float64)
    least_normal, top_binade, unit = out.least_normal, 2.0**out.emax, out.unit

    @device
    def has_product_within(fine: float, a: Matrix, b: Matrix, i: int, j: int, k: int) -> bool:
        """Whether some product's quantum is at most `fine`. With full-mantissa data, the first one's is."""
        for along in range(k):
            left = read_a(a.address, i * a.row_step + along * a.column_step)
            if left != 0:
                right = read_b(b.address, along * b.row_step + j * b.column_step)
                if quantum(left) * quantum(right) <= fine:
                    return True
        return False

    @cuda.jit
    def compare(
        rule: Rule,
        tile: Tile,
        operands: tuple[Matrix, Matrix, Matrix, Matrix],
        planes: Array,
        lines: tuple[Array, Array],
        edges: tuple[Array, Array],
        table: Array,
        histograms: Array,
        doubtful: Array,
    ) -> None:
        """Accept or list each result of a tile, and tally it. `doubtful[0]` counts the places listed after it."""
        (a, b, c, results), (rows, columns), thread = operands, lines, cuda.grid(1)
        for at in range(thread, tile.rows * tile.columns, cuda.gridsize(1)):
            j, i = split(at, tile.rows)
            i, j = i + tile.top, j + tile.left
            got = read_got(results.address, i * results.row_step + j * results.column_step)
            before = read_c(c.address, i * c.row_step + j * c.column_step) if rule.beta != 0 else 0.0
            true = rule.alpha * planes[VALUES, at] + rule.beta * before
            magnitude = abs(rule.alpha) * planes[SIZES, at] + abs(rule.beta * before)
            terms = float(tile.k) if tile.dense else planes[NONZEROS, at]
            growth = math.expm1((terms + 2) * rule.log_growth)
            reach = (planes[SIZES, at] + rows[PEAK, i] + columns[PEAK, j] + 1) * max(abs(rule.alpha), 1.0) + magnitude
            if not reach * (1 + growth) < rule.ceiling:
                table[STRANGE, thread] = 1
                continue

            # The sum may be exact, with no error allowed, until a term is found that is too fine for that.
            scale, addend = quantum(rule.alpha), quantum(rule.beta) * quantum(before)
            finest = min(scale * rows[FINEST, i] * columns[FINEST, j], addend)
            fine = magnitude * (1 - _MARGIN) / rule.capacity
            rounds = finest <= fine and (addend <= fine or has_product_within(fine / scale, a, b, i, j, tile.k))
            limit = growth * magnitude if rounds else 0.0
            radius = 0.0 if magnitude < finest * 2.0**52 else magnitude * (terms + 8) * (EPSILON / 1.99)
            room = limit * (1 - _MARGIN) - radius
            accepted = decode(encode(true - room)) <= got <= decode(encode(true + room))

            error = got - true
            spacing = min(max(_as_float(_as_bits(true) & (0x7FF << 52)), least_normal), top_binade) * (2 * unit)
            ratio = abs(error) / (limit + spacing / 2) if math.isfinite(got) else 0.0 if accepted else math.inf
            ratio = min(ratio, 1.0) if accepted else max(ratio, _JUST_OUTSIDE)
            if not accepted and doubtful[0] < len(doubtful):
                slot = cuda.atomic.add(doubtful, 0, 1) + 1
                if slot < len(doubtful):
                    doubtful[slot] = i * tile.n + j
            if ratio >= table[RATIO, thread]:
                table[RATIO, thread], table[PLACE, thread] = ratio, i * tile.n + j
                table[TRUE, thread], table[RADIUS, thread] = true, radius
            if not math.isfinite(got):
                continue
            table[ERROR_SQUARES, thread] += error * error
            table[TRUE_SQUARES, thread] += true * true
            if radius * 100 <= max(abs(error), spacing):
                ulps, group = (
                    error / math.copysign(spacing, true),
                    position(edges[0], magnitude / max(abs(true), least_normal)),
                )
                table[WORST + group, thread] = max(table[WORST + group, thread], abs(ulps))
                table[TOTAL + group, thread] += abs(ulps)
                table[SIGNED + group, thread] += ulps
                cuda.atomic.add(histograms, (cuda.blockIdx.x, group, position(edges[1], abs(ulps))), 1)

    return compare
