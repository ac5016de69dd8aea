"""The oracle of a softmax along rows."""

from typing import Any

import numpy as np

from oracles.arithmetic import exact
from oracles.arithmetic.double_double import DoubleDouble, two_sum
from oracles.arithmetic.exponential import EXP_ERROR, double_double_exp
from oracles.arithmetic.products import EPSILON
from oracles.arrays import Array, Floats, Index, Ints, some
from oracles.contract import Contract
from oracles.formats import Format, format_of
from oracles.formats.rounding import decode
from oracles.judging.expectation import Expectation
from oracles.softmax.bounds import softmax_bound
from oracles.softmax.logits import Logits

_FAR = 2048.0
"""exp(−2048) is under 2**-2900, so further below the maximum nothing changes that any format can show."""
_FAR_FOR_FLOAT32 = 512.0
"""The same for outputs up to float32. It keeps float64 clear of its own subnormals."""
_RUN = 1024
"""A long row is added up in runs, so that no term passes through many roundings."""


class SoftmaxOracle:
    def __init__(self, stored: Array, out: Format, results: Array | None = None) -> None:
        """The logits are (rows, n), in their own format. The results show which convention a masked row follows."""
        self.stored, self.out, self._results = stored, out, results
        self.terms, self.refined_at_once = stored.shape[1], stored.size

    def expect(self, contract: Contract) -> Expectation:
        precise = max(format_of(self.stored.dtype).precision, self.out.precision) > 24
        return self._expect(slice(None), contract, precise)

    def refine(self, contract: Contract, index: Index) -> Expectation:
        rows, places = np.unique(index[0], return_inverse=True)
        return self._expect(rows, contract, precise=True).pick((places, index[1]))

    def exact(self, contract: Contract, index: tuple[int, ...]) -> exact.Exact:
        return exact.softmax(Logits(self.stored[index[0], None]).x[0].tolist(), [index[1]])[0]

    def _expect(self, rows: Ints | slice, contract: Contract, precise: bool) -> Expectation:
        logits = Logits(self.stored[rows])
        gap, far = logits.top - logits.x, _FAR if precise else _FAR_FOR_FLOAT32
        if some(beyond := gap >= far):
            gap[beyond] = far
        expected = self._in_double_double(logits, beyond) if precise else _in_float64(logits, gap, beyond)
        weights = np.ldexp(expected.value[0], expected.scale) if precise else expected.value[0]

        bound = softmax_bound(logits, gap, weights, self.out, contract)
        limit = np.multiply(bound.relative, expected.value[0], out=bound.relative)
        limit += np.ldexp(bound.underflows, bound.grain - expected.scale, out=bound.underflows)
        if some(logits.masked) and not contract.flushes:  # an exponential that flushes may also clamp its argument
            limit[logits.masked] = 0.0
        # A row with +Inf is a matter of convention. A row with a NaN is all NaN.
        if some(void := bound.void | logits.unbounded | self._excused(rows, logits)):
            expected.open = void & np.logical_not(logits.nan)
            limit = np.where(expected.open, np.inf, limit)
        if some(logits.nan):
            expected.special = np.where(logits.nan, np.nan, 0.0)
        expected.limit, expected.conventional = limit, logits.empty
        return expected

    def _excused(self, rows: Ints | slice, logits: Logits) -> Any:
        """Find the rows of only −Inf whose results are all zero or all NaN. Any other such row must be uniform."""
        if not some(logits.empty) or self._results is None:
            return logits.empty
        (got,) = decode(self._results[rows])
        blank = (got == 0).all(axis=1, keepdims=True) | np.isnan(got).all(axis=1, keepdims=True)
        return logits.empty & (blank | (not self.out.has_nan))

    def _in_double_double(self, logits: Logits, beyond: Array) -> Expectation:
        if some(beyond):
            weights = double_double_exp(*two_sum(np.where(beyond, logits.top, logits.x), -logits.top))
            weights = DoubleDouble.of(weights.high * ~beyond, weights.low * ~beyond, weights.exponent)
        else:
            weights = double_double_exp(*two_sum(logits.x, -logits.top))
        softmax = weights * weights.sum().reciprocal()[:, None]
        scale = np.maximum(softmax.exponent, self.out.emin)
        value, low = softmax.at(scale)
        radius = value * (4 * EXP_ERROR) + 2.0**-1000 * np.logical_not(logits.masked)
        return Expectation(value[None], radius, 0.0, low=low, scale=scale)


def _in_float64(logits: Logits, gap: Floats, beyond: Array) -> Expectation:
    value, n = np.negative(gap), gap.shape[1]
    np.exp(value, out=value)
    if some(logits.masked):
        value[logits.masked] = 0.0
    runs = value if n <= _RUN else np.add.reduceat(value, np.arange(0, n, _RUN), axis=1)
    value *= 1 / runs.sum(axis=1, keepdims=True)
    # The gap's rounding moves an exponential by gap·u, and NumPy's exp is allowed 4 ULP.
    radius = value * ((_FAR_FOR_FLOAT32 + min(n, _RUN) + n // _RUN + 16) * EPSILON)
    if some(beyond):
        radius += value * beyond
    return Expectation(value[None], radius, 0.0)
