"""One pass of the device over every result of a product, tile by tile."""

import math
from dataclasses import dataclass
from itertools import product as pairs

import numpy as np

from auditor.gpu_gemm import kernels
from auditor.gpu_gemm.kernels import NONZEROS, SIZES, VALUES, Rule, Tile
from auditor.gpu_gemm.product import Product
from auditor.gpu_gemm.resident import Resident
from auditor.kernels.device import Array as DeviceArray
from auditor.kernels.device import ceil_div, cuda
from auditor.kernels.gemm import gemm
from auditor.kernels.operands import Matrix
from oracles.arrays import Array, Floats, Ints
from oracles.contract import Contract, accumulation
from oracles.judging.metrics import CONDITION_EDGES, ULP_EDGES, Tally

MOST_SIDE = 4096
MOST_DOUBTFUL = 1024
_MOST_STRIP = 1 << 25
"""Elements of an operand that are widened at once."""
_BLOCKS = _THREADS = 128
_FLOAT64 = dict.fromkeys(("a", "b", "out"), "float64")


@dataclass(frozen=True)
class Survey:
    """What the device saw of one matrix."""

    table: Floats
    """A column for each thread, with the rows that `kernels` names."""
    tally: Tally
    doubtful: Ints | None
    """The flat places of the results that it did not accept. None if they are too many to list."""

    @property
    def strange(self) -> bool:
        """Whether an operand is not finite, or an accumulator might overflow."""
        return bool(self.table[kernels.STRANGE].any())

    @property
    def frobenius(self) -> float | None:
        error, truth = self.table[[kernels.ERROR_SQUARES, kernels.TRUE_SQUARES]].sum(axis=1)
        return math.sqrt(error / truth) if truth else None


def _tile_shape(product: Product) -> tuple[int, int, int]:
    (m, k), n = product.a.shape[-2:], product.b.shape[-1]
    side = min(MOST_SIDE, max(_MOST_STRIP // k, 1))
    return min(m, side), min(n, side), k


def bytes_needed(product: Product) -> int:
    rows, columns, k = _tile_shape(product)
    return 8 * (3 * rows * columns + (rows + columns) * k + 8 * sum(product.got.shape) + (1 << 20))


class Surveyor:
    """Holds the float64 workspace, which the matrices of a batch share."""

    def __init__(self, product: Product, contract: Contract) -> None:
        self._rows, self._columns, self._k = _tile_shape(product)
        self._steps = steps = accumulation(contract, product.a.fmt, product.b.fmt)
        limits = math.log1p(steps.unit), 2.0**steps.fmt.precision, steps.fmt.largest / 4
        self._rule = Rule(float(product.alpha), float(product.beta), *limits)
        self._strips = [cuda.device_array(lines * self._k) for lines in (self._rows, self._columns)]
        self._planes = cuda.device_array((3, self._rows * self._columns))
        self._edges = cuda.to_device(np.array(CONDITION_EDGES)), cuda.to_device(ULP_EDGES)

    def survey(self, one: Product) -> Survey:
        (m, n), sides = one.got.shape, (one.a, one.b.transposed())
        lines = tuple(map(_scanned, sides))
        dense = not any(each[kernels.ZEROS].copy_to_host().any() for each in lines)
        table = cuda.to_device(np.zeros((kernels.ROWS, _BLOCKS * _THREADS)))
        histograms = cuda.to_device(np.zeros((_BLOCKS, kernels.CLASSES, kernels.BINS), np.int64))
        doubtful = cuda.to_device(np.zeros(1 + MOST_DOUBTFUL, np.int64))
        operands = one.a, one.b, one.c or one.got, one.got
        compare = kernels.comparer(*(each.fmt for each in operands))[_BLOCKS, _THREADS]
        matrices = tuple(Matrix(each.address, *each.steps) for each in operands)
        for top, left in pairs(range(0, m, self._rows), range(0, n, self._columns)):
            rows, columns = np.arange(top, min(top + self._rows, m)), np.arange(left, min(left + self._columns, n))
            for kind in (VALUES, SIZES, *[NONZEROS] * (not dense)):
                self._multiply(sides, rows, columns, kind)
            tile = Tile(top, left, len(rows), len(columns), self._k, n, int(dense))
            compare(self._rule, tile, matrices, self._planes, lines, self._edges, table, histograms, doubtful)

        figures, (count, *places) = table.copy_to_host(), doubtful.copy_to_host()
        worst, total, signed = figures[kernels.WORST :].reshape(3, kernels.CLASSES, -1)
        counts = histograms.copy_to_host().sum(axis=0)
        tally = Tally(counts, worst.max(axis=1), total.sum(axis=1), signed.sum(axis=1), m * n)
        return Survey(figures, tally, np.sort(np.array(places[:count], np.int64)) if count <= MOST_DOUBTFUL else None)

    def _multiply(self, sides: tuple[Resident, Resident], rows: Ints, columns: Ints, kind: int) -> None:
        for side, chosen, strip in zip(sides, (rows, columns), self._strips, strict=True):
            # As on the host, a subnormal counts as the least normal where the accumulator chops.
            _widen(side, chosen * side.steps[0], self._k, kind, side.fmt.least_normal * self._steps.chops, strip)
        (a, b), m, n = self._strips, len(rows), len(columns)
        gemm("N", "T", m, n, self._k, 1.0, a, m, 0, b, n, 0, 0.0, self._planes[kind], m, 0, 1, _FLOAT64)


def _scanned(side: Resident) -> DeviceArray:
    lines = cuda.device_array((3, side.shape[0]))
    kernels.scanner(side.fmt)[_BLOCKS, _THREADS](Matrix(side.address, *side.steps), side.shape[1], lines)
    return lines


def _widen(source: Resident, starts: Ints, length: int, kind: int, floor: float, wide: DeviceArray) -> None:
    widen = kernels.widener(source.fmt)[max(_BLOCKS, ceil_div(len(starts) * length, 16 * _THREADS)), _THREADS]
    widen(source.address, cuda.to_device(starts), source.steps[1], length, kind, floor, wide)


def fetch(source: Resident, rows: Ints, columns: Ints | None = None) -> Array:
    """Chosen rows of a matrix, or only where they meet chosen columns, on the host and in the matrix's own format."""
    starts, length = rows * source.steps[0], source.shape[1]
    if columns is not None:
        starts, length = (starts[:, None] + columns * source.steps[1]).ravel(), 1
    wide = cuda.device_array(len(starts) * length)
    _widen(source, starts, length, VALUES, 0.0, wide)
    return wide.copy_to_host().reshape(length, -1).T.reshape(len(rows), -1).astype(source.fmt.dtype)
