"""What gemm, gemv and gemmi share: cutting a stack of products into blocks."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from auditor.model.case import Case
from auditor.ops.op import BLOCK_ELEMENTS, Block
from oracles.arithmetic.factor import Factor
from oracles.arrays import Array, Floats
from oracles.formats import FORMATS
from oracles.formats.rounding import decode
from oracles.judging.expectation import Oracle
from oracles.sums.contraction import Contraction, factor_of
from oracles.sums.floating import Linear
from oracles.sums.integer import Integer

_LEAST_ROWS, _LEAST_COLUMNS = 128, 1024
"""A block needs about this many for a BLAS to run at full speed, and for decoding its operands to cost little."""
_SHORT_ROW = 16
_ALL = slice(None)


def oracle_of(case: Case, a: Array, b: Factor, c: Array | None, scales: tuple[Array, ...] = ()) -> Oracle:
    out, addend = FORMATS[case.out], factor_of(c) if c is not None and case.beta != 0 else None
    sums = Contraction(factor_of(a), b, out, case.alpha, case.beta, addend, tuple(map(factor_of, scales)))
    return Integer(sums) if out.integer else Linear(sums)


def product_blocks(case: Case, a: Array, b: Array, c: Array | None, scales: tuple[Array, ...] = ()) -> Iterator[Block]:
    """Blocks of a (batch, m, k) by (batch, k, n) product. The scales are (1, m, 1) and (1, 1, n)."""
    (batch, m, k), n = a.shape, b.shape[-1]
    if n < _SHORT_ROW and m > _LEAST_ROWS:  # NumPy is slow along short rows, and the rules treat a and b alike
        flipped = None if c is None else c.mT
        for block in product_blocks(case, b.mT, a.mT, flipped, tuple(scale.mT for scale in scales)):
            yield Block(block.oracle, partial(_transposed, block.of), block.batches)
        return
    columns = max(1, min(n, max(BLOCK_ELEMENTS // max(m, k, 1), min(_LEAST_COLUMNS, 8 * m))))
    taller = 2 if a.itemsize >= 8 else 1  # float64 and complex take more products, so the BLAS outweighs the cache
    rows = max(BLOCK_ELEMENTS // max(columns, k), min(taller * _LEAST_ROWS, columns))
    batches = max(1, BLOCK_ELEMENTS // max(m * n, m * k, k * n, 1))
    for first, left in itertools.product(range(0, batch if m else 0, batches), range(0, n, columns)):
        stack, across = slice(first, first + batches), slice(left, left + columns)
        right = factor_of(b[stack, :, across], axis=-2)
        for top in range(0, m, rows):
            down = slice(top, top + rows)
            place = (stack, down, across)
            scaled = tuple(x[:, down if x.shape[1] > 1 else _ALL, across if x.shape[2] > 1 else _ALL] for x in scales)
            oracle = oracle_of(case, a[stack, down], right, None if c is None else c[place], scaled)
            yield Block(oracle, itemgetter(place), np.arange(first, min(first + batches, batch)))


def _transposed(of: Callable[[Array], Array], output: Array) -> Array:
    return of(output.mT)


def term_sizes(a: Array, b: Array) -> Floats:
    """The size of each product aᵢbᵢ on a log scale, with any NaN or Inf on top."""
    with np.errstate(all="ignore"):
        sizes = np.log2(np.abs(decode(a)).max(axis=0)) + np.log2(np.abs(decode(b)).max(axis=0))
    return np.where(np.isnan(sizes), np.inf, sizes)


def linear_flops(case: Case, products: int) -> int:
    return (8 if FORMATS[case.out].part else 2) * products * case.dims.get("batch", 1)
