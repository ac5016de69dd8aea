"""The oracle of one output of a program."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from oracles.arithmetic.exact import Exact
from oracles.arrays import Array, Index
from oracles.contract import Contract, default_accumulator
from oracles.formats import STORAGE, Format
from oracles.judging.expectation import Expectation, neighbours_size
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import evaluate
from oracles.programs.exact import exact_element
from oracles.programs.freedom import input_formats, working_dtype
from oracles.programs.program import Program
from oracles.programs.rounding import on_grid
from oracles.programs.shares import adding_up

MOST_ELEMENTS = 1 << 31
MOST_FLOAT64_ELEMENTS = 1 << 26
"""The most numbers that a program may compute in all its steps, and the most where it is judged in long double."""
MOST_FLOAT64_SPECIAL = 1 << 14
"""The most values of special functions in long double, each of which comes from mpmath."""

_LEAST_WIDE_BITS = 63
_ROUNDINGS_A_STEP = 4


def too_large(program: Program) -> str | None:
    """Why a program is past the size that is judged, if it is."""
    wide = working_dtype(program) is np.longdouble
    if wide and np.finfo(np.longdouble).nmant < _LEAST_WIDE_BITS:
        return "the reference is in float64, and this platform has no wider format to judge that in"
    if wide and sum(step.size for step in program.steps if "special" in step.kinds) > MOST_FLOAT64_SPECIAL:
        return f"the reference takes erfc or the like of more than {MOST_FLOAT64_SPECIAL:,} numbers in float64"
    work, most = (
        program.elements + program.products // (4 if wide else 256),
        MOST_FLOAT64_ELEMENTS if wide else MOST_ELEMENTS,
    )
    return f"the reference computes more than {most:,} numbers{' in float64' * wide}" if work > most else None


class Evaluation:
    """A program on one set of inputs. Its outputs share one run under each contract."""

    def __init__(self, program: Program, inputs: Mapping[str, Array], got: Mapping[str, Array] | None = None) -> None:
        self.program, self.inputs, self._got = program, inputs, got or {}
        self.unbalanced: dict[str, list[Enclosure]] = {}
        """The outputs that are held to more, since the shares of a gradient in `got` do not add up."""
        self._latest: tuple[Contract, dict[str, list[Enclosure]]] | None = None

    def under(self, contract: Contract) -> dict[str, list[Enclosure]]:
        if not self._latest or self._latest[0] != contract:
            found = evaluate(self.program, self.inputs, contract)
            self.unbalanced = adding_up(self.program, self.inputs, self._got, contract, found)
            self._latest = contract, found | self.unbalanced
        return self._latest[1]


class ProgramOracle:
    """The oracle of one output of a program. Its block is the whole output, as one row."""

    terms = 1 << 62
    """There is no better tier to spend anything on."""
    refined_at_once = 1 << 62

    def __init__(self, evaluation: Evaluation, output: str) -> None:
        self._evaluation, self._output = evaluation, output
        self.out = STORAGE[evaluation.program.output(output).fmt]

    def expect(self, contract: Contract) -> Expectation:
        formulas, out = self._evaluation.under(contract)[self._output], self.out
        first = formulas[0]
        low, high = reduce(np.fmin, (x.low for x in formulas)), reduce(np.fmax, (x.high for x in formulas))
        truth = first.value if first.finite else np.where(np.isfinite(first.value), first.value, 0)
        value = np.clip(truth, -np.finfo(float).max, np.finfo(float).max).astype(np.float64)
        limit = np.maximum(high - truth, truth - low)
        expected = Expectation(_row(value), _row(self._doubt(high - low)), _row(limit), _row(first.size))
        expected.lowest, expected.highest = (_row(end) for end in _legal_ends(low, high, out, contract))
        expected.amplification = _row(limit / (np.maximum(np.abs(truth), out.least_normal) * self._plain_error()))
        expected.neighbours = _row(np.broadcast_to(neighbours_size(value), value.shape))
        if truth.dtype != np.float64:
            expected.low = _row(truth - value)
        if not all(x.finite for x in formulas):
            special = np.where(np.isnan(low) | (np.isinf(low) & (low == high)), low, 0)
            nan = reduce(np.logical_or, (x.nan for x in formulas))
            expected.special = _row(special)
            expected.open = _row(nan & (special == 0), bool)
            unmeasured = ~np.isfinite(first.value) | np.isnan(limit)
            expected.limit = _row(np.where(special != 0, 0, np.where(unmeasured, np.inf, limit)))
        return expected

    def refine(self, contract: Contract, index: Index) -> Expectation:
        return self.expect(contract).pick(index)

    def exact(self, contract: Contract, index: tuple[int, ...]) -> Exact | None:
        program = self._evaluation.program
        if self._output in self._evaluation.unbalanced:  # mpmath would break the ties in its own way
            return None
        return exact_element(program, self._evaluation.inputs, program.outputs[self._output][0], index[-1])

    def _doubt(self, width: Array) -> Array:
        """Estimate the true value's own error from the interval's width. Only ULP figures depend on this."""
        accumulator = default_accumulator(*input_formats(self._evaluation.program))
        return np.nan_to_num(width * (np.finfo(width.dtype).eps / accumulator.unit / 16))

    def _plain_error(self) -> float:
        """The relative limit that the program would have if nothing in it cancelled or magnified an error."""
        program, errors = self._evaluation.program, []  # type: ignore[var-annotated]
        accumulator = default_accumulator(*input_formats(program))
        for step in program.steps:
            own = _ROUNDINGS_A_STEP * max(
                accumulator.unit, 0.0 if STORAGE[step.fmt].integer else STORAGE[step.fmt].unit / 4
            )
            if {"sum", "reduction"} <= step.kinds:
                own += program.steps[step.args[0]].shape[-1] * accumulator.unit
            errors.append(own * ("view" not in step.kinds) + max((errors[x] for x in step.args), default=0.0))
        return errors[program.outputs[self._output][0]]


def _row(values: Array, dtype: type = np.float64) -> Array:
    return np.asarray(values, dtype).reshape(1, 1, -1)


def _legal_ends(low: Array, high: Array, out: Format, contract: Contract) -> list[Array]:
    """The ends after the last rounding, which are ±Inf past the format's range."""
    if out.integer:
        return [low, high]
    directions = (np.floor, np.ceil) if contract.rounding == "any" or not out.signed else (np.rint, np.rint)
    ends = (on_grid(end, out, direction) for end, direction in zip((low, high), directions, strict=True))
    return [np.where(np.abs(end) > out.largest, np.copysign(math.inf, end), end) for end in ends]
