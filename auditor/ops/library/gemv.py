"""Matrix times vector. A case's m is the length of y and its n the length of x, whichever way a is stored."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.fused_gemm import matrix_product
from auditor.ops.library.linear import FREE, SUMMED, Linear, product_blocks, scalars, stacked
from auditor.ops.library.programs import Writer
from auditor.ops.op import Block
from auditor.ops.tracing.builder import Value
from oracles.arrays import Array
from strategies.signature import Signature, Tensor


class Gemv(Linear):
    formula = "alpha·a@x + beta·y"
    product = "vector"

    def excused(self, case: Case, got: Mapping[str, Array]) -> bool:
        """BLAS returns at once when a dimension is zero, leaving y unscaled."""
        before = case.operands.get("y") if case.dims["n"] == 0 else None
        return before is not None and np.asarray(got["y"]).tobytes() == np.asarray(before).tobytes()

    def product_of(self, writer: Writer, a: Value, b: Value) -> Value:
        product = matrix_product(a, b.reshape([*b.shape, 1]))
        return product.reshape(product.shape[:-1])

    def blocks(self, case: Case) -> Iterator[Block]:
        a, x = stacked(case.operands["a"], 2), stacked(case.operands["x"], 1)[..., None]
        y = stacked(case.operands["y"], 1)[..., None] if "y" in case.operands else None
        shape = (*a.shape[:2], 1)
        for block in product_blocks(case, a, x, y):
            yield replace(block, of=lambda output, pick=block.of: pick(output.reshape(shape)))  # type: ignore[misc]


GEMV = Gemv(
    Signature(
        "gemv",
        {"m": FREE, "n": SUMMED},
        {
            "a": Tensor(("...", "m", "n"), role="left"),
            "x": Tensor(("...", "n"), role="right"),
            "y": Tensor(("...", "m"), "inout", "addend", "out", optional=True),
        },
        scalars(("a", "x"), "y"),
    )
)
