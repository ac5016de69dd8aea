"""Judging the values that a kernel gave for a case."""

import math
from dataclasses import dataclass, field

import numpy as np

from auditor.model.case import Case
from auditor.model.finding import Kind
from auditor.ops import OPS
from auditor.ops.op import Block, with_batch
from oracles.arrays import Array, Floats, every
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.formats.rounding import decode
from oracles.judging.comparison import Comparison
from oracles.judging.confirm import Element, confirm
from oracles.judging.expectation import Expectation
from oracles.judging.metrics import CONDITION_EDGES, Tally, log_squares, worst_frobenius
from oracles.judging.tiers import assess

_MOST_RATIOS_KEPT = 1 << 16


@dataclass(frozen=True)
class Witness:
    """One output, judged in mpmath."""

    index: tuple[int, ...]
    parts: list[Element]

    @property
    def passes(self) -> bool:
        return all(part.passes for part in self.parts)


@dataclass
class Measurement:
    case: Case
    got: Array
    contract: Contract
    kind: Kind | None = None
    max_ratio: float = 0.0
    slight: bool = True
    """Whether every error that fails is small beside its terms."""
    tally: Tally | None = None
    frobenius: float | None = None
    allowed_ulp: float = 0.0
    """The most that the contract allowed a well-conditioned element."""
    ratios: Floats | None = None
    """Error over bound for each output, if there are not too many."""
    _worst: tuple[Block, int, Expectation] | None = field(default=None, repr=False)
    """The worst output's block, its flat place there, and what the fast tier expected of that block."""

    @property
    def index(self) -> tuple[int, ...] | None:
        """The output with the worst error over bound; None if there are no outputs."""
        if not self._worst:
            return None
        block, flat, expected = self._worst
        place, shape = _place(flat, expected), with_batch(self.got, self.case).shape
        axes: tuple[Array, ...] = np.indices(shape, sparse=True)
        index = [int(block.of(np.broadcast_to(axis, shape))[place]) for axis in axes]
        return tuple(index[not self.case.batched :])

    def confirm(self) -> Witness | None:
        """Judge the worst output again in mpmath. Raises OracleError if that contradicts the fast tiers."""
        if not self._worst or (index := self.index) is None:
            return None
        block, flat, expected = self._worst
        got = decode(block.of(with_batch(self.got, self.case)))
        return Witness(index, confirm(block.oracle, got, self.contract, _place(flat, expected), expected))


@np.errstate(all="ignore")
def measure(case: Case, got: Array, contract: Contract, effort: float | None = None) -> Measurement:
    """Judge every output. Statistics are gathered only given an `effort`: the terms to spend on sharpening them."""
    op, result = OPS[case.op], Measurement(case, got, contract, tally=None if effort is None else Tally())
    if op.excused(case, got):
        return result
    stacked = with_batch(got, case)
    squares = np.full((len(stacked), 2), -np.inf)
    detailed = effort is not None and got.size <= _MOST_RATIOS_KEPT
    result.ratios = np.zeros(stacked.shape) if detailed and min(stacked.shape[1:]) >= 8 else None
    for block in op.blocks(case):
        values = decode(block.of(stacked))
        share = values.size / (len(values) * got.size)
        expected, comparison = assess(block.oracle, values, contract, (effort or 0) * share)
        worst = int(comparison.ratio.argmax())
        ratio = comparison.ratio.item(worst)
        if result._worst is None or ratio > result.max_ratio:
            result.max_ratio, result._worst = ratio, (block, worst, expected)
        if ratio > 1:
            result.slight &= _slight(comparison, FORMATS[case.out].unit)
        if result.tally:
            result.tally.add(comparison)
            np.logaddexp2.at(squares, block.batches, log_squares(expected, comparison))
        if detailed:
            result.allowed_ulp = max(result.allowed_ulp, _allowed_ulp(comparison))
        if result.ratios is not None:
            result.ratios.put(block.of(np.arange(got.size).reshape(stacked.shape)), comparison.ratio.max(axis=0))
    if result.max_ratio > 1:
        result.kind = "nonfinite" if math.isinf(result.max_ratio) else "inaccurate"
    result.frobenius = worst_frobenius(squares) if result.tally else None
    return result


def _place(flat: int, expected: Expectation) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, expected.value.shape)[1:]))


def _slight(comparison: Comparison, unit: float) -> bool:
    relative = np.abs(comparison.ulps) * unit / np.maximum(comparison.condition, 1.0)
    return every((relative < max(2.0**-7, 4 * unit))[comparison.ratio > 1])


def _allowed_ulp(comparison: Comparison) -> float:
    counted = (comparison.condition <= CONDITION_EDGES[0]) & (comparison.ratio > 0) & comparison.constrained
    return float(np.fmax.reduce(np.abs(comparison.ulps / comparison.ratio)[counted], initial=0.0))
