"""What an oracle says of a block of outputs, and what every oracle offers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from oracles.arithmetic.exact import Exact
from oracles.arrays import Floats, Index, in_every_part, varies
from oracles.contract import Contract
from oracles.formats import Format

_LEAST_NEIGHBOURS = 8


@dataclass
class Expectation:
    """The true value r of each output, and what the contract allows around it.

    Every field broadcasts to `value`, whose first axis is the parts of a complex number. The first five are in units of
    2**scale, so that they stay in range where float64 would not.
    """

    value: Floats
    radius: Any
    """r is proved to lie within this of value + low."""
    limit: Any
    """e: the proved limit on a legal kernel's error before its last rounding. Inf where nothing can be proved."""
    magnitude: Any = None
    """S: the sum of the terms' sizes, so that S/|r| is the condition number. None where nothing can cancel."""
    low: Any = 0.0
    scale: Any = 0
    special: Any = 0.0
    """NaN or ±Inf where that is the true result, and zero elsewhere."""
    conventional: Any = False
    """Where the formula gives NaN, and a convention says which numbers are legal in its place."""
    open: Any = False
    """Where any NaN or Inf is allowed."""
    fragile: Any = False
    """Where a legal underflow can cost any number of ULPs. These count as the worst conditioned."""
    lowest: Any = None
    highest: Any = None
    """The least and the greatest legal result, from an oracle that has them already. Then they alone decide."""
    amplification: Any = None
    """How many times its steps magnify their errors, where that can be more than the condition number S/|r|."""
    neighbours: Any = None
    """The `neighbours_size` of each output, from an oracle whose blocks do not keep their output's shape."""

    def map(self, change: Callable[[Any], Any]) -> "Expectation":
        """Apply an indexing function to every field that is an array."""
        shape, fields = self.value.shape, dict(vars(self))
        for name, held in fields.items():
            if varies(held):
                fields[name] = change(held if held.shape == shape else np.broadcast_to(held, shape))
        return Expectation(**fields)

    def pick(self, index: Index) -> "Expectation":
        return self.map(lambda array: array[in_every_part(index)])


def neighbours_size(values: Floats) -> Floats:
    """The mean size along each element's last axis, or along the last few if that one is short."""
    first = first_neighbouring_axis(values.shape)
    return np.abs(values).sum(axis=tuple(range(first, values.ndim)), keepdims=True) / math.prod(values.shape[first:])


def first_neighbouring_axis(shape: Sequence[int]) -> int:
    return next((at for at in reversed(range(len(shape))) if math.prod(shape[at:]) >= _LEAST_NEIGHBOURS), 0)


class Oracle(Protocol):
    """The truth about one block of outputs, in three tiers of rising cost.

    Overflow and NaN are part of the tiers' ordinary work, so their callers turn NumPy's warnings off.
    """

    @property
    def out(self) -> Format: ...

    @property
    def terms(self) -> int:
        """How many terms each output has: the cost of taking it up a tier."""

    @property
    def refined_at_once(self) -> int:
        """How many outputs one call of `refine` should be given."""

    def expect(self, contract: Contract) -> Expectation:
        """Every output, fast."""

    def refine(self, contract: Contract, index: Index) -> Expectation:
        """Chosen outputs in double-double, with no help from a BLAS."""

    def exact(self, contract: Contract, index: tuple[int, ...]) -> Exact | None:
        """One finite output in mpmath, unless that is too much work."""


class OracleError(Exception):
    """mpmath contradicts a faster tier. That is the auditor's error, or its BLAS's, and never the kernel's."""
