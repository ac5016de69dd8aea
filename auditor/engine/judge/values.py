"""Judging the values that a kernel gave for a case."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from auditor.model.finding import Kind
from auditor.ops.case import Case
from auditor.ops.op import Block
from oracles.arrays import Array, Floats, every, some
from oracles.contract import Contract
from oracles.formats import Format
from oracles.formats.rounding import decode, join
from oracles.judging.comparison import Comparison
from oracles.judging.confirm import Element, confirm, unconfirmed
from oracles.judging.expectation import Expectation
from oracles.judging.metrics import CONDITION_EDGES, Tally, log_squares, worst_frobenius
from oracles.judging.tiers import assess

_MOST_RATIOS_KEPT = 1 << 16
_MOST_CONFIRMED_PASSING = 1 << 12
_LEAST_MAPPED = 8
_SLIGHT = 2.0**-7


@dataclass(frozen=True)
class Witness:
    """One element of one output, judged in mpmath."""

    output: str
    index: tuple[int, ...]
    parts: list[Element]
    part: str = ""
    """Either ".real" or ".imag", if only that part of a complex element is here."""

    @property
    def passes(self) -> bool:
        return all(part.passes for part in self.parts)


@dataclass
class Measurement:
    case: Case
    got: Mapping[str, Array]
    """Every output, by name."""
    contract: Contract
    kind: Kind | None = None
    max_ratio: float = 0.0
    tally: Tally | None = None
    frobenius: float | None = None
    allowed_ulp: float = 0.0
    """The most that the contract allowed a well-conditioned element."""
    ratios: Floats | None = None
    """Error over bound for each element of the first output, if its last two axes are long enough to draw."""
    wrong_outputs: dict[str, None] = field(default_factory=dict)
    constrained: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each output: its elements, and those of them that are constrained."""
    is_faithful: bool = True
    """Whether every wrong element is less than one ULP from its true value, in a format of 16 bits or more."""
    _dropping_specials: set[str] = field(default_factory=set, repr=False)
    _small_beside_terms: bool = field(default=True, repr=False)
    _small_beside_truths: bool = field(default=True, repr=False)
    _worst: tuple[Block, int, Expectation] | None = field(default=None, repr=False)
    """The worst element's block, its flat place there, and what the fast tier expected of that block."""
    _others: dict[Contract, "Measurement"] = field(default_factory=dict, repr=False)

    def under(self, contract: Contract) -> "Measurement":
        """The same results, judged by another contract."""
        if contract not in self._others:
            self._others[contract] = measure(self.case, self.got, contract)
        return self._others[contract]

    def blocks(self) -> Iterable[Block]:
        return self.case.op.blocks_for(self.case, self.got, self.applied)

    @cached_property
    def applied(self) -> Contract:
        """The contract as the oracles are given it."""
        return self.case.op.specific(self.case, self.contract) if self.contract.library else self.contract

    @cached_property
    def worst(self) -> tuple[str, tuple[int, ...]] | None:
        """The output and the index of the element with the worst error over bound. None if there are no elements."""
        if not self._worst:
            return None
        block, flat, expected = self._worst
        place, shape = _place(flat, expected), self.got[block.output].shape
        axes: tuple[Array, ...] = np.indices(shape, sparse=True)
        return block.output, tuple(int(block.of(np.broadcast_to(axis, shape))[place]) for axis in axes)

    @property
    def separable(self) -> list[str]:
        """The dimensions along which the case and every output may be cut alike."""
        dims = self.case.signature.separable(self.case.dims, self.case.params)
        return [dim for dim in dims if all(dim in self.case.axes(name) for name in self.got)]

    def part(self, places: Mapping[str, Any]) -> "Measurement":
        """The judgement of only these places along some separable dimensions."""
        case, got = self.case, dict(self.got)
        for dim, kept in places.items():
            got = {x: y.take(kept, case.axes(x).index(dim)) if dim in case.axes(x) else y for x, y in got.items()}
            case = case.op.take(case, dim, np.asarray(kept))
        return measure(case, got, self.contract)

    def worst_line(self) -> "Measurement":
        """The worst element alone, with any others that it cannot be parted from."""
        assert self.worst
        output, index = self.worst
        places = zip(self.case.axes(output), index, strict=True)
        return self.part({dim: [at] for dim, at in places if dim in self.separable})

    @property
    def losing_nan_or_inf(self) -> tuple[str, ...]:
        """The outputs in which a NaN or an Inf that the inputs bring has turned into something else."""
        finite = (np.isfinite(decode(self.case.operands[name])).all() for name in self.case.numeric)
        return tuple(sorted(self._dropping_specials)) if self._dropping_specials and not all(finite) else ()

    @cached_property
    def gross(self) -> bool:
        """Whether its wrong values are far off, both beside their own terms and beside the whole result."""
        if self.kind != "inaccurate" or not self.worst or self.case.format_of(self.worst[0]).integer:
            return self.kind is not None
        return not (self._small_beside_terms or self.small_beside_result)

    @cached_property
    def small_beside_result(self) -> bool:
        """Whether the error is below about 1% of each wrong element, or else of the whole result."""
        if self._small_beside_truths:
            return True
        frobenius = self.frobenius if self.tally else measure(self.case, self.got, self.contract, effort=0).frobenius
        return frobenius is not None and frobenius <= _SLIGHT

    def confirm(self) -> Witness | None:
        """Judge the worst element again in mpmath. Raises OracleError if that contradicts the fast tiers."""
        if not (self._worst and self.worst):
            return None
        block, flat, expected = self._worst
        got = decode(block.of(self.got[block.output]))
        return Witness(*self.worst, confirm(block.oracle, got, self.applied, _place(flat, expected), expected))

    def witness(self) -> Witness | None:
        """The worst element. Where it passes, mpmath is asked only if that is quick."""
        if not (self._worst and self.worst):
            return None
        block, flat, expected = self._worst
        program = self.case.program
        if self.kind or (program.elements if program else block.oracle.terms) <= _MOST_CONFIRMED_PASSING:
            return self.confirm()
        got = decode(block.of(self.got[block.output]))
        return Witness(*self.worst, unconfirmed(block.oracle.out, got, self.applied, _place(flat, expected), expected))

    def truth(self, output: str) -> Array:
        """An output's true values, in float64."""

        def true(block: Block) -> Floats:
            expected = block.oracle.expect(self.applied)
            return np.where(expected.special != 0, expected.special, np.ldexp(expected.value, expected.scale))

        return np.asarray(join(self._gathered(output, true)))

    def wrong(self, output: str) -> Array:
        """Which of an output's elements break the contract."""

        def ratios(block: Block) -> Floats:
            return assess(block.oracle, decode(block.of(self.got[output])), self.applied, 0)[1].ratio

        return np.asarray((self._gathered(output, ratios) > 1).any(axis=0))

    @np.errstate(all="ignore")
    def _gathered(self, output: str, of_block: Callable[[Block], Floats]) -> Floats:
        got = self.got[output]
        parts, places = np.zeros((1 + (got.dtype.kind == "c"), got.size)), np.arange(got.size).reshape(got.shape)
        for block in self.blocks():
            if block.output == output:
                parts[:, block.of(places)] = of_block(block)
        return parts.reshape(len(parts), *got.shape)


@np.errstate(all="ignore")
def measure(
    case: Case,
    got: Mapping[str, Array],
    contract: Contract,
    effort: float | None = None,
    watch: Callable[[Comparison], None] | None = None,
) -> Measurement:
    """Judge every output. Statistics are gathered only given an `effort`: the terms to spend on sharpening them.

    `watch` sees each block's judgement.
    """
    result = Measurement(case, got, contract, tally=None if effort is None else Tally())
    if case.op.excused(case, got):
        return result
    elements, first = sum(values.size for values in got.values()), case.signature.outputs[0]
    squares: dict[str, list[tuple[Any, Floats]]] = defaultdict(list)
    detailed, shape = effort is not None and elements <= _MOST_RATIOS_KEPT, got[first].shape
    sides = shape[sum(axis in case.signature.batch_dims for axis in case.axes(first)) :]
    result.ratios = np.zeros(shape) if detailed and min(sides[-2:], default=0) >= _LEAST_MAPPED else None
    for block in result.blocks():
        values = decode(block.of(got[block.output]))
        share = values.size / (len(values) * elements)
        expected, comparison = assess(block.oracle, values, result.applied, (effort or 0) * share)
        if watch:
            watch(comparison)
        worst = int(comparison.ratio.argmax())
        ratio = comparison.ratio.item(worst)
        if result._worst is None or ratio > result.max_ratio:
            result.max_ratio, result._worst = ratio, (block, worst, expected)
        if ratio > 1:
            result.wrong_outputs[block.output] = None
            out = block.oracle.out.real
            result.is_faithful &= (
                out.bits > 8 and not out.integer and every(abs(comparison.ulps[comparison.ratio > 1]) < 1)
            )
            special = (expected.special != 0) | expected.conventional
            if some((comparison.ratio > 1) & special & ~np.isnan(values)):
                result._dropping_specials.add(block.output)
            result._small_beside_terms &= _small(comparison, block.oracle.out, comparison.condition)
            result._small_beside_truths &= _small(comparison, block.oracle.out, 1.0)
        if result.tally:
            before, (count, constrained) = result.tally.constrained, result.constrained.get(block.output, (0, 0))
            result.tally.add(comparison)
            result.constrained[block.output] = count + values.size, constrained + result.tally.constrained - before
            squares[block.output].append((block.groups, log_squares(expected, comparison)))
        if detailed:
            result.allowed_ulp = max(result.allowed_ulp, _allowed_ulp(comparison))
        if result.ratios is not None and block.output == first:
            result.ratios.put(block.of(np.arange(result.ratios.size).reshape(shape)), comparison.ratio.max(axis=0))
    if result.max_ratio > 1:
        result.kind = "nonfinite" if math.isinf(result.max_ratio) else "inaccurate"
    result.frobenius = worst_frobenius(np.concatenate(list(map(_by_group, squares.values())))) if squares else None
    return result


def _by_group(pieces: list[tuple[Any, Floats]]) -> Floats:
    totals = np.full((max(int(groups.max()) for groups, _ in pieces) + 1, 2), -np.inf)
    for groups, logs in pieces:
        np.logaddexp2.at(totals, groups, logs)
    return totals


def _place(flat: int, expected: Expectation) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, expected.value.shape)[1:]))


def _small(comparison: Comparison, out: Format, condition: Any) -> bool:
    """Whether every wrong element's relative error, divided by this condition number, is slight."""
    relative = np.abs(comparison.ulps) * out.unit / np.maximum(condition, 1.0)
    return every((relative < max(_SLIGHT, 4 * out.unit))[comparison.ratio > 1])


def _allowed_ulp(comparison: Comparison) -> float:
    counted = (comparison.condition <= CONDITION_EDGES[0]) & (comparison.ratio > 0) & comparison.constrained
    return float(np.fmax.reduce(np.abs(comparison.ulps / comparison.ratio)[counted], initial=0.0))
