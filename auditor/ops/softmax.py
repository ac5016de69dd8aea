"""Softmax along the last axis of a matrix, or along the axis that a kernel is given."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from auditor.errors import UsageError
from auditor.model.case import Case
from auditor.ops.op import BLOCK_ELEMENTS, Arranged, Block, Op, Operand, with_batch
from oracles.arrays import Array
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import decode, encode
from oracles.softmax.oracle import SoftmaxOracle


class Softmax(Op):
    name = "softmax"
    formula = "exp(x) / Σ exp(x), along the last axis"
    dims = ("m", "n")
    reduction = "n"
    operands: ClassVar = {"x": Operand(("m", "n"), "logits"), "out": Operand(("m", "n"), "output")}
    inputs = required = ("x",)
    output = "out"
    optional = ("out", "axis", "m", "n")
    options: ClassVar = {"axis": (-1, -1, 1, 0, -2)}

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        if odd := next((fmt for fmt in formats.values() if fmt.integer or fmt.part), None):
            return f"a softmax needs real floating-point formats, not {odd}"
        return super().refusal(formats)

    def arrange(self, given: dict[str, Array], got: Array, options: dict[str, Any]) -> Arranged:
        """x may have any number of axes, and the softmax may be along any of them."""
        x, axis = given["x"], options.get("axis", -1)
        if x.shape != got.shape or not (isinstance(axis, int) and -x.ndim <= axis < x.ndim):
            raise UsageError(
                f"x has shape {x.shape}, which does not suit axis {axis} and a result of shape {got.shape}"
            )
        if x.ndim >= 2 and axis % x.ndim >= x.ndim - 2:
            return given, got, {"axis": axis % x.ndim - x.ndim}
        x, got = (np.atleast_2d(np.moveaxis(each, axis, -1)) for each in (x, got))
        return {"x": x}, got, {}

    def reduction_of(self, options: Mapping[str, Any]) -> str:
        return self.dims[options.get("axis", -1)]

    def renormalised(self, case: Case, got: Array) -> Array | None:
        (values,) = decode(got)
        with np.errstate(all="ignore"):
            total = values.sum(axis=self.dims.index(self.reduction_of(case.options)) - 2, keepdims=True)
            return encode(values / total, FORMATS[case.out])

    def arguments(self, case: Case) -> dict[str, Any]:
        axis = case.options.get("axis", -1)
        return super().arguments(case) | {"axis": axis + (case.batched and axis >= 0)}

    def blocks(self, case: Case) -> Iterator[Block]:
        def lines(array: Array) -> Array:
            return array if self.reduction_of(case.options) == "n" else array.swapaxes(1, 2)

        x = lines(with_batch(case.operands["x"], case))
        batch, rows, n = x.shape
        step = max(1, BLOCK_ELEMENTS // max(n, 1))
        for start in range(0, batch * rows if n else 0, step):
            batches, places = np.divmod(np.arange(start, min(start + step, batch * rows)), rows)
            chosen = (0, slice(start, start + step)) if batch == 1 else (batches, places)

            def of(output: Array, chosen: Any = chosen) -> Array:
                return lines(output)[chosen]

            yield Block(SoftmaxOracle(x[chosen], FORMATS[case.out]), of, batches)

    def importance(self, case: Case, index: Mapping[str, int]) -> Array:
        x, along = with_batch(case.operands["x"], case)[index.get("batch", 0)], self.reduction_of(case.options)
        line = decode(x[index["m"]] if along == "n" else x[:, index["n"]])[0]
        return np.where(np.isnan(line) | (np.arange(len(line)) == index[along]), np.inf, line)

    def flops(self, case: Case) -> int:
        """A comparison, a subtraction, an exponential, an addition and a division for each element."""
        return 5 * case.operands["x"].size
