"""One run of a program with noise in place of each rounding that a legal kernel may make."""

import math

import numpy as np

from oracles.arrays import Array, some
from oracles.contract import Arithmetic
from oracles.formats import FORMATS, STORAGE, Format
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import Freedom, apply
from oracles.programs.program import Step
from oracles.programs.rounding import lacks, on_grid, underflow_of
from oracles.programs.rules.arithmetic import DIVISION_ROUNDINGS
from oracles.programs.rules.casts import held_format
from oracles.programs.rules.functions import FUNCTIONS
from oracles.programs.values import ARITHMETIC, is_arithmetic
from oracles.typical.spread import DEVIATION, Spread

LOUDNESS = 3.0
"""How many times larger the noise is than real roundings."""
_COMMON = 0.3
"""The share of a rounding by which a whole tensor may err in one direction."""
_UNIFORM = math.sqrt(3)
"""The half width of a uniform distribution, over its standard deviation."""


class Run:
    """One noisy run. Run 0 has no more noise than a real kernel, and really rounds to each narrow format."""

    def __init__(self, number: int) -> None:
        self._number, self._rng = number, np.random.default_rng(number)
        self.loudness = LOUDNESS if number else 1.0

    def step(self, freedom: Freedom, step: Step, args: list[Array]) -> Array:
        """The result of any step but an input or a long sum, before it is stored.

        A step with no noise of its own takes one end of what its proved rule allows.
        """
        rounding, name = freedom.rounding, step.primitive
        if not is_arithmetic(step):
            return self.either_end(apply(freedom, step, [Enclosure.exactly(x) for x in args]))
        x, steps = ARITHMETIC[name](*args), rounding.arithmetic
        if name == "narrow":
            return self.stored(x, held_format(rounding, step), freedom)
        if name == "allow":
            count, fmt = step.options[0], STORAGE[step.options[1]]
            own = Arithmetic(fmt, steps.chops, steps.flushes) if lacks(fmt, steps.fmt) else steps
            return self._rounded(x, own, count, np.copysign(args[1], x))
        if name in FUNCTIONS:
            function, flushing = FUNCTIONS[name], Arithmetic(steps.fmt, steps.chops, True)
            x = function(self._rounded(args[0], steps, min(rounding.contract.exp_ulps, 8) - 1))
            x = self._rounded(x, flushing, 2 * rounding.contract.exp_ulps * function.errors)
        elif name == "add":  # a common factor may be multiplied into each operand first
            x = self._rounded(x, steps, 2, np.copysign(np.abs(args[0]) + np.abs(args[1]), x))
        else:
            x = self._rounded(x, steps, DIVISION_ROUNDINGS if name == "divide" else 1)
        return self._overflowed(x, rounding.largest)

    def given(self, freedom: Freedom, x: Array, fmt: Format) -> Array:
        """An input, which the contract may let a kernel flush or narrow."""
        contract = freedom.rounding.contract
        if contract.flushes and some(tiny := np.abs(x) < fmt.least_normal):
            x = x * (1 + tiny * self.loudness * self._rng.choice([-1, 1]))
        return self.operand(freedom, x, fmt) if contract.inputs and FORMATS[contract.inputs].stored else x

    def operand(self, freedom: Freedom, x: Array, fmt: Format) -> Array:
        """A value of this format, narrowed as the contract allows a product's operand to be."""
        for narrow in freedom.rounding.contract.operand_formats:
            x = self.stored(x, narrow, freedom, chops=True) if lacks(narrow, fmt) else x
        return x

    def stored(self, x: Array, fmt: Format, freedom: Freedom, chops: bool = False) -> Array:
        contract = freedom.rounding.contract
        steps = Arithmetic(fmt, chops or contract.rounding == "any" or not fmt.signed, contract.flushes)
        if contract.rounding == "any":  # what is far too small for the format may still be rounded up
            x = np.where((x != 0) & (np.abs(x) < fmt.least) & bool(self._number & 1), np.copysign(fmt.least, x), x)
        x = self._rounded(x, steps) if self._number else on_grid(x, fmt, np.trunc if steps.chops else np.rint)
        return self._overflowed(x, fmt.largest)

    def summed(self, x: Array, true: Array, spread: Spread) -> Array:
        """A sum with the noise of its own roundings."""
        random = self._sawtooth(true, 20) * spread.deviation * _UNIFORM
        return x + (random + np.copysign(spread.bias, true) * self._rng.uniform(-_COMMON, _COMMON)) * self.loudness

    def reversed(self, x: Array, true: Array) -> Array:
        """A value, or else in half of the runs the one that errs as much the other way."""
        if not self._number or self._rng.random() < 0.5:
            return x
        return np.where(np.isfinite(error := x - true), true - error, x)

    def either_end(self, x: Enclosure) -> Array:
        """The same end for every element in some runs, and a random one for each in the others."""
        if x.exact:
            return x.low
        upper = self._rng.random(x.low.shape) < 0.5 if self._number & 2 else self._number & 1
        return np.where(x.nan, np.nan, np.where(upper, x.high, x.low))

    def _rounded(self, x: Array, steps: Arithmetic, count: float = 1, size: Array | None = None) -> Array:
        """With the noise of so many roundings of `size`, which has the sign of x."""
        size = x if size is None else size
        error, magnitude, floor = size * steps.unit, np.abs(size), underflow_of(steps)
        if some(tiny := magnitude < floor / steps.unit):
            error = np.where(tiny, np.copysign(np.minimum(magnitude, floor), size), error)
        noise = self._sawtooth(x, steps.fmt.precision) * (DEVIATION * _UNIFORM) + self._rng.uniform(-_COMMON, _COMMON)
        noise *= error * (count * self.loudness)
        return x + np.where(np.isfinite(noise), noise, 0)

    def _sawtooth(self, x: Array, bits: int) -> Array:
        """The error of rounding to a grid of random pitch, from −1 to 1. Equal values err alike, as they really do."""
        turns = np.abs(np.frexp(x)[0]) * (2.0 ** min(bits, 40) * self._rng.uniform(1, 2)) + self._rng.random()
        return (turns - np.rint(turns)) * 2

    def _overflowed(self, x: Array, largest: float) -> Array:
        """Past the range, some runs overflow and others saturate."""
        if not some(past := np.abs(x) > largest):
            return x
        return np.where(past & np.isfinite(x), np.copysign(largest if self._number & 1 else np.inf, x), x)
