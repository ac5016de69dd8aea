"""What the arithmetic of one step may do to its result: rounding, underflow and overflow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oracles.arithmetic.steps import gamma
from oracles.arrays import Array, every, some
from oracles.contract import Arithmetic, Contract
from oracles.formats import Format
from oracles.programs.enclosure import Enclosure, ceiling

MARGIN = 1 + 2.0**-6
"""Every allowance is this much larger, which pays for the oracle's own rounding in 11 or more further bits."""


def on_grid(values: Array, fmt: Format, direction: Callable[[Any], Any] = np.rint) -> Array:
    """Round to the format's spacing, at any working precision and with no upper end."""
    spacing = np.maximum(np.frexp(values)[1], fmt.emin + 1) - fmt.precision
    return np.ldexp(direction(np.ldexp(values, -spacing)), spacing)


def underflow_of(arithmetic: Arithmetic) -> Any:
    """η. Half of float64's least number needs the wider working precision, which float64 steps always have."""
    power = arithmetic.underflow
    return 2.0**power * MARGIN if power > -1000 else np.longdouble(2) ** power * MARGIN


def lacks(fmt: Format, other: Format) -> bool:
    """Whether the other format has numbers that this one has not."""
    return fmt.precision < other.precision or fmt.grain > other.grain or fmt.largest < other.largest


@dataclass(frozen=True)
class Rounding:
    """The arithmetic of one step."""

    contract: Contract
    arithmetic: Arithmetic
    tensor_cores: Arithmetic
    """That of sums and matrix products, which may chop."""
    least_operand: float
    """A tensor core counts a smaller operand as this large."""
    largest: float
    """Past this, a value may overflow while it is being computed."""
    scaled: bool
    """Whether the result is multiplied later. A kernel may then multiply first, so nothing is sure to be exact."""
    exponentials: bool
    """Whether the operands come from exp, so that a running sum of them may be rescaled at every term."""
    weighted: bool
    """Whether the operands come from exponentials that have been divided, as a softmax's weights are."""
    divisor: float
    """The constant by which the result is divided later, or 0."""
    counted: bool = False
    """Whether the result is rounded to a whole number later, so that the least error in a whole one would be gross."""

    @cached_property
    def unit(self) -> float:
        return self.arithmetic.unit * MARGIN

    @cached_property
    def underflow(self) -> Any:
        return underflow_of(self.arithmetic)

    def averages(self, length: int) -> bool:
        """Whether a sum of this length is divided by that later, so that a kernel may keep a running mean."""
        return length > 1 and math.isclose(self.divisor, length, rel_tol=2.0**-7)

    def rounded(
        self, x: Enclosure, error: Any, *, signs: tuple[Any, Any] | None = None, grain: int | None = None
    ) -> Enclosure:
        """The result of a step, from its exact result `x` and a limit on the error that it adds.

        `signs` says where the result cannot be negative, and where not positive. By default that is where `x` is not.
        It counts only where no terms cancel, since another order of those can give either sign.
        `grain` is given if every term is exact, and a multiple of 2**grain.
        """
        inexact = x.size > 0
        if grain is not None and grain >= self.arithmetic.grain:
            inexact = x.size >= np.ldexp(x.size.dtype.type(1), min(grain + self.tensor_cores.fmt.precision, 1023))
            if x.finite and not np.any(inexact) and x.size.max(initial=0) <= self.largest:
                return replace(x, high=x.low, grain=grain)
        error = error * inexact
        positive, negative = signs or (x.low >= 0, x.high <= 0)
        low, high, size = x.low - error, x.high + error, x.size + error
        if some(positive & (low < 0)) or some(negative & (high > 0)):
            alike = ~x.cancels
            positive, negative = positive & alike, negative & alike
            low, high = np.where(positive & (low < 0), 0, low), np.where(negative & (high > 0), 0, high)
        if x.finite and size.max(initial=0) <= self.largest:
            return Enclosure(x.value, low, high, size, terms=x.terms, gain=x.gain)
        # Some order adds up all the positive terms first, and they come to half of the size plus the value.
        alike = ~x.cancels
        up = ~(negative & alike) & ((size + np.clip(high, -size, size)) / 2 > self.largest)
        down = ~(positive & alike) & ((size - np.clip(low, -size, size)) / 2 > self.largest)
        result = _overflowed(Enclosure(x.value, low, high, size, x.nan | (up & down), False, x.terms, x.gain), up, down)
        # The working precision has overflowed, or the kernel's overflow need not leave an Inf to show for it.
        lost = (x.size != 0) & (np.isnan(low) | np.isnan(high) | ~np.isfinite(size))
        return result.voided(lost | ((up | down) & (self.arithmetic.chops or not self.arithmetic.fmt.has_inf)))

    def stored_in_parts(self, x: Enclosure, fmt: Format, count: int) -> Enclosure:
        """A sum whose terms may each pass through this many partial sums that are rounded to the format."""
        steps = Arithmetic(fmt, self.arithmetic.chops, self.contract.flushes)
        narrow = replace(self, arithmetic=steps, tensor_cores=steps, largest=min(self.largest, fmt.largest))
        error = gamma(count, narrow.unit) * x.size + count * x.terms * narrow.underflow
        result = narrow.rounded(x, error, grain=x.finest)
        return result.voided(result.infinite) if self.contract.saturate else result

    def narrowed(self, x: Enclosure, fmt: Format, chops: bool = False, relative: bool | None = None) -> Enclosure:
        """A value that a kernel may round to this format, and need not.

        One that is scaled later may be scaled before it is rounded, which moves it by any amount up to u·|x| + η.
        """
        steps = Arithmetic(fmt, chops or self.contract.rounding == "any" or not fmt.signed, self.contract.flushes)
        if self.scaled if relative is None else relative:
            unit, floor = steps.unit * MARGIN, underflow_of(steps) * (x.size > 0)
            low, high = x.low * (1 - np.copysign(unit, x.low)) - floor, x.high * (1 + np.copysign(unit, x.high)) + floor
            low, high = np.where((x.low >= 0) & (low < 0), 0, low), np.where((x.high <= 0) & (high > 0), 0, high)
            size = x.size * (1 + unit) + floor
        else:
            below, above = (np.floor, np.ceil) if steps.chops else (np.rint, np.rint)
            low, high = np.minimum(x.low, on_grid(x.low, fmt, below)), np.maximum(x.high, on_grid(x.high, fmt, above))
            if steps.flushes:
                low, high = flushed(low, high, fmt)
            if x.exact and x.finite and every(low == high) and x.size.max(initial=0) <= fmt.largest:
                return x
            size = np.fmax(x.size, np.minimum(np.maximum(-low, high), 2 * x.size + fmt.least) * (x.size > 0))
        result = Enclosure(x.value, low, high, size, x.nan, x.finite, x.terms, x.gain)
        if x.finite and fmt.signed and size.max(initial=0) <= fmt.largest:
            return result
        up, down = high > fmt.largest, low < -fmt.largest
        if not fmt.has_inf:  # it overflows to NaN, or to its largest number
            result.nan = result.nan | up | down
        if self.contract.saturate or not fmt.has_inf or steps.chops:
            result.low, result.high = np.minimum(low, fmt.largest), np.maximum(high, -fmt.largest)
            result.size = np.where(up | down, np.maximum(size, fmt.largest), size)
        unheld = (x.nan & (not fmt.has_nan)) | ((x.low < fmt.least) & (not fmt.signed))
        return _overflowed(result, up, down).voided(unheld)


def flushed(low: Array, high: Array, fmt: Format, exponential: bool = False) -> tuple[Array, Array]:
    """The ends, once any subnormal between them may also be zero.

    An exponential may be zero up to twice the least normal number, since some build 2ⁿ as 2·2ⁿ⁻¹ to reach the top.
    """
    least = fmt.least_normal * (1 + exponential)
    return np.where((low > 0) & (low < least), 0, low), np.where((high < 0) & (high > -least), 0, high)


def _overflowed(x: Enclosure, up: Any, down: Any) -> Enclosure:
    """Add Inf to the legal values. The finite ones stay, since a kernel may have a wider range than the reference."""
    top, ordinary = ceiling(x.size), x.size > 0
    up, down = up | (x.high > top), down | (x.low < -top)
    low = np.where(down & ordinary, -np.inf, np.where(ordinary, np.minimum(x.low, top), x.low))
    high = np.where(up & ordinary, np.inf, np.where(ordinary, np.maximum(x.high, -top), x.high))
    nan = np.asarray(x.nan | np.isnan(low))
    finite = every(np.isfinite(low) & np.isfinite(high) & ~nan)
    gain = None if x.gain is None else np.fmin(x.gain, top)
    return Enclosure(x.value, low, high, np.fmin(x.size, top), not finite and nan, finite, x.terms, gain)
