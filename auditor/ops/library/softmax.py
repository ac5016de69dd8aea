"""Softmax along the last axis, or along the axis that a kernel is given."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.programs import Writer, of_softmax
from auditor.ops.op import BLOCK_ELEMENTS, Block, Op, Trait, Written
from oracles import libraries
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import decode
from oracles.softmax.oracle import SoftmaxOracle
from strategies.signature import Dim, Param, Signature, Tensor


def _under_a_vast_mask(case: Case) -> Array:
    """Finite entries that come before any larger one of their row, and whose product with log₂e errs by 128 or more."""
    axis, (x,) = case.params.get("axis", -1), decode(case.operands["x"])
    vast = -(2.0 ** (case.op.scalar_format(case).precision + 6))
    rises = x.max(axis=axis, keepdims=True, initial=-np.inf) > vast
    return (np.maximum.accumulate(x, axis=axis) < vast) & np.isfinite(x) & rises


class Softmax(Op):
    formula = "exp(x) / Σ exp(x), along the last axis"
    steps = frozenset({"exp", "sum"})
    leading = (0, 0)
    may_lack_an_axis = True
    traits: ClassVar = {
        "vast-mask": Trait(
            "a row starts with a finite mask value so large that its rounding error overflows exp",
            lambda case: bool(_under_a_vast_mask(case).any()),
            lambda case, space: case.with_values("x", -1e4, _under_a_vast_mask(case)[None]),
            "that mask value is -10,000",
        )
    }

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        if odd := next((fmt for fmt in formats.values() if fmt.integer or fmt.part), None):
            return f"a softmax needs real floating-point formats, not {odd}"
        return super().refusal(formats)

    def specific(self, case: Case, contract: Contract) -> Contract:
        return libraries.of_softmax(contract, case.format_of("x"))

    def blocks(self, case: Case) -> Iterator[Block]:
        return self.blocks_for(case, {}, Contract())

    def blocks_for(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Iterator[Block]:
        axis = case.params.get("axis", -1)
        *outer, n = np.moveaxis(case.operands["x"], axis, -1).shape
        rows, step = math.prod(outer), max(1, BLOCK_ELEMENTS // max(n, 1))
        for start in range(0, rows if n else 0, step):
            numbers = np.arange(start, min(start + step, rows))
            chosen = np.unravel_index(numbers, outer) if len(outer) > 1 else slice(start, start + step)

            def of(array: Array, chosen: Any = chosen) -> Array:
                return np.atleast_2d(array if axis == -1 else np.moveaxis(array, axis, -1))[chosen]

            oracle = SoftmaxOracle(of(case.operands["x"]), FORMATS[case.out], of(got["out"]) if got else None)
            yield Block("out", oracle, of, numbers // (outer[-1] if outer else 1))

    def written(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Written | None:
        """`accumulate_bits` covers every step of a softmax, which no program can say."""
        return None if contract.accumulate_bits else of_softmax(Writer(case, got, contract))

    def in_numpy(self, case: Case) -> dict[str, Array] | None:
        x = case.operands["x"].astype(self.scalar_format(case).dtype)
        weights = np.exp(x - x.max(axis=-1, keepdims=True))
        return {"out": (weights / weights.sum(axis=-1, keepdims=True)).astype(FORMATS[case.out].dtype)}

    def importance(self, case: Case, dim: str, index: Mapping[str, int]) -> Array:
        (line,) = decode(case.operands["x"][tuple(slice(None) if x == dim else index[x] for x in case.axes("x"))])
        return np.where(np.isnan(line) | (np.arange(len(line)) == index[dim]), np.inf, line)

    def flops(self, case: Case) -> int:
        """A comparison, a subtraction, an exponential, an addition and a division for each element."""
        return 5 * case.operands["x"].size


SOFTMAX = Softmax(
    Signature(
        "softmax",
        {"m": Dim("free", least=0), "n": Dim("reduced", least=0)},
        {"x": Tensor(("...", "m", "n"), role="logits"), "out": Tensor(("...", "m", "n"), "out", optional=True)},
        {"axis": Param((-1,), "axis", ("x",))},
    )
)
