"""The proved rules, with each long sum held to its typical error in place of its worst."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from oracles.arrays import Array, every
from oracles.contract import Contract
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import Freedom, evaluate
from oracles.programs.oracle import Evaluation
from oracles.programs.program import Program
from oracles.programs.rounding import underflow_of
from oracles.typical.runs import Tolerances

_QUICK_RUNS, _CAREFUL_RUNS = 4, 32
_MOST_TERMS, _MOST_GAIN = 256, 2.0**32
"""What a sum passes on. Both would grow with every layer of a network, though no kernel multiplies its layers out."""


class TypicalEvaluation(Evaluation):
    """A program with its sums held to their typical errors. Only a `careful` one may reject a result."""

    def __init__(self, program: Program, inputs: Mapping[str, Array], careful: bool) -> None:
        super().__init__(program, inputs)
        self._careful = careful

    @np.errstate(all="ignore")
    def _evaluate(self, contract: Contract) -> dict[str, list[Enclosure]]:
        tolerances = Tolerances(self.program, self.inputs, contract, self._careful)
        tolerances.run(_CAREFUL_RUNS if self._careful else _QUICK_RUNS)
        return evaluate(self.program, self.inputs, contract, partial(_tightened, tolerances))


def _tightened(
    tolerances: Tolerances, number: int, freedom: Freedom, args: Sequence[Enclosure], x: Enclosure
) -> Enclosure:
    if number not in tolerances.spreads or x.exact:
        return x
    rounding, fmt = freedom.rounding, freedom.in_parts
    underflow = underflow_of(rounding.tensor_cores) * (x.terms + 2 + (0 if x.gain is None else x.gain))
    if fmt:
        underflow += (fmt.least_normal if rounding.contract.flushes else fmt.least) * x.terms
    tolerance = tolerances.of(number) + underflow
    size = tolerances.spreads[number].size + tolerance
    # The proved rule lets a long sum overflow as soon as its limit does. Only its terms' sizes count here.
    largest = size if x.gain is None or not rounding.weighted else np.maximum(size, x.gain)
    in_range = all(each.finite for each in args) & (largest < min(rounding.largest, fmt.largest if fmt else np.inf))
    held = np.isfinite(x.value + tolerance) & (in_range | np.logical_not(x.nan | x.infinite))
    low = np.where(held, np.fmax(x.low, x.value - tolerance), x.low)
    high = np.where(held, np.fmin(x.high, x.value + tolerance), x.high)
    nan = x.nan & ~held
    finite = x.finite or every(np.isfinite(low) & np.isfinite(high) & ~nan)
    size = np.where(held, np.fmin(x.size, np.maximum(size, np.maximum(-low, high))), x.size)
    gain = None if x.gain is None else np.where(held, np.fmin(x.gain, _MOST_GAIN * np.maximum(size, 1)), x.gain)
    return Enclosure(x.value, low, high, size, not finite and nan, finite, min(x.terms, _MOST_TERMS), gain)
