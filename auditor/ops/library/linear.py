"""What gemm, gemv and gemmi share: their scalars, and cutting a stack of products into blocks."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import itemgetter, mul
from typing import Any, ClassVar

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.gemm_scales import SCALES
from auditor.ops.library.programs import Writer, of_sums
from auditor.ops.op import BLOCK_ELEMENTS, Block, Op, Written
from auditor.ops.tracing.builder import Value
from oracles import libraries
from oracles.arithmetic.factor import Factor
from oracles.arrays import Array, Floats, Ints
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.formats.rounding import decode
from oracles.sums.contraction import Contraction, factor_of
from oracles.sums.floating import FloatingSums
from oracles.sums.integer import IntegerSums
from strategies.signature import Dim, Param

_LEAST_ROWS, _LEAST_COLUMNS = 128, 1024
"""A block needs about this many for a BLAS to run at full speed, and for decoding its operands to cost little."""
_SHORT_ROW = 16
_ALL = slice(None)


FREE, SUMMED = Dim("free", least=0), Dim("reduced", least=0)


class Linear(Op):
    """alpha times a sum of products of two inputs, plus beta times the output."""

    steps = frozenset({"product", "sum"})
    leading = (0, 0)
    product: ClassVar[libraries.Product] = "matrix"

    def specific(self, case: Case, contract: Contract) -> Contract:
        operands = [case.format_of(name) for name in self.signature.inputs]
        return libraries.of_product(contract, self.product, operands, FORMATS[case.out])

    def written(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Written | None:
        return of_sums(writer := Writer(case, got, contract), partial(self.product_of, writer))

    def product_of(self, writer: Writer, a: Value, b: Value) -> Value:
        """The sum of products of two real inputs, in the output's shape."""
        raise NotImplementedError

    def importance(self, case: Case, dim: str, index: Mapping[str, int]) -> Array:
        lines = (tuple(index.get(axis, _ALL) for axis in case.axes(name)) for name in self.signature.inputs)
        return term_sizes(*(case.operands[name][line] for name, line in zip(self.signature.inputs, lines, strict=True)))

    def in_numpy(self, case: Case) -> dict[str, Array] | None:
        wide = self.scalar_format(case).dtype
        a, b = self.factors(case, wide)
        scales = (x.astype(wide).reshape(SCALES[name]) for name, x in case.operands.items() if name in SCALES)
        result, output = reduce(mul, scales, a @ b), self.signature.outputs[0]
        return {output: result.reshape(case.shape(output)).astype(FORMATS[case.out].dtype)}

    def factors(self, case: Case, dtype: Any) -> tuple[Array, Array]:
        """The two inputs as stacks of matrices."""
        a, b = (case.operands[name].astype(dtype) for name in self.signature.inputs)
        return a, b[..., None] if self.product == "vector" else b

    def flops(self, case: Case) -> int:
        return (8 if FORMATS[case.out].part else 2) * self.products(case)

    def products(self, case: Case) -> int:
        return math.prod(case.dims.values())


def scalars(factors: tuple[str, str], output: str) -> dict[str, Param]:
    return {"alpha": Param((1.0,), "scalar", factors), "beta": Param((0.0,), "scalar", (output,))}


def stacked(values: Array, rank: int) -> Array:
    """The array with one batch axis, before its last `rank` axes."""
    return values.reshape(math.prod(values.shape[:-rank]), *values.shape[-rank:])


def block_of(
    case: Case,
    of: Callable[[Array], Array],
    groups: Ints,
    a: Array,
    b: Factor,
    c: Array | None,
    scales: tuple[Array, ...] = (),
) -> Block:
    alpha, beta = case.params.get("alpha", 1.0), case.params.get("beta", 0.0)
    out, addend = FORMATS[case.out], factor_of(c) if c is not None and beta != 0 else None
    sums = Contraction(factor_of(a), b, out, alpha, beta, addend, tuple(map(factor_of, scales)))
    return Block(case.signature.outputs[0], IntegerSums(sums) if out.integer else FloatingSums(sums), of, groups)


def product_blocks(case: Case, a: Array, b: Array, c: Array | None, scales: tuple[Array, ...] = ()) -> Iterator[Block]:
    """Blocks of a (batch, m, k) by (batch, k, n) product. The scales are (1, m, 1) and (1, 1, n)."""
    (batch, m, k), n = a.shape, b.shape[-1]
    if n < _SHORT_ROW and m > _LEAST_ROWS:  # NumPy is slow along short rows, and the rules treat a and b alike
        flipped = None if c is None else c.mT
        for block in product_blocks(case, b.mT, a.mT, flipped, tuple(scale.mT for scale in scales)):
            yield replace(block, of=partial(_transposed, block.of))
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
            groups, addend = np.arange(first, min(first + batches, batch)), None if c is None else c[place]
            yield block_of(case, itemgetter(place), groups, a[stack, down], right, addend, scaled)


def _transposed(of: Callable[[Array], Array], output: Array) -> Array:
    return of(output.mT)


def term_sizes(a: Array, b: Array) -> Floats:
    """The size of each product aᵢbᵢ on a log scale, with any NaN or Inf on top."""
    with np.errstate(all="ignore"):
        sizes = np.log2(np.abs(decode(a)).max(axis=0)) + np.log2(np.abs(decode(b)).max(axis=0))
    return np.where(np.isnan(sizes), np.inf, sizes)
