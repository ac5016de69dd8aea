"""An operand as the error bounds see it: sizes, zeros, grains and how far a contract lets each entry move."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from oracles.arithmetic.products import Slices
from oracles.arrays import Bools, Floats, Ints, some
from oracles.formats import Format
from oracles.formats.rounding import grain, narrowing_error

_PLAIN_RANGE = 180
"""Products of five numbers from 2**-180 to 2**180, and their errors, stay well inside float64's range."""


@dataclass
class Perturbed:
    """An operand's entries as a legal kernel may see them. The arrays have the parts axis."""

    size: Floats
    """At least the size of each entry that is finite."""
    slack: Floats | None
    """How far each entry may move before it is used. None if none may."""
    lost: Bools | None
    """Entries that the narrower format may have no room for. None if there are none."""

    def moved(self, slack: Floats, lost: Bools) -> "Perturbed":
        """With this much more slack, and with these entries lost too."""
        slack, gone = np.where(lost, 0.0, slack), np.asarray(lost.any(axis=0) | (self.lost is not None and self.lost))
        whole = slack if self.slack is None else self.slack + slack
        return Perturbed(self.size + slack, whole if some(whole) else None, gone if some(gone) else None)


class Factor:
    """The entries of one operand, with a first axis for their parts. Each derived array is computed once, if at all."""

    def __init__(self, parts: Floats, fmt: Format, axis: int = -1) -> None:
        self.parts, self.fmt = parts, fmt.real
        self.axis = axis
        """The axis that is summed over."""
        self.finite, self.size = parts, np.abs(parts)
        """The entries and their sizes, with zero for each NaN and Inf."""
        self.largest = float(np.maximum.reduce(self.size, None, initial=0.0))
        self.all_finite = math.isfinite(self.largest)
        if not self.all_finite:
            self.finite = np.where(np.isfinite(parts), parts, 0.0)
            self.size = np.abs(self.finite)
            self.largest = float(self.size.max())
        self._least = float(np.minimum.reduce(self.size, None, initial=np.inf))
        self._seen: dict[Any, Perturbed] = {}

    @cached_property
    def nonzero(self) -> Bools:
        return self.finite[0] != 0 if len(self.parts) == 1 else (self.finite[0] != 0) | (self.finite[1] != 0)

    @property
    def dense(self) -> bool:
        return self._least > 0 or (len(self.parts) == 2 and bool(self.nonzero.all()))

    @cached_property
    def smallest(self) -> float:
        """The least non-zero size; Inf if there is none."""
        return self._least or float(np.where(self.size, self.size, np.inf).min())

    @property
    def extreme(self) -> bool:
        """Whether arithmetic on these entries could leave float64's range."""
        if self.fmt.emax < _PLAIN_RANGE:
            return False
        return self.largest > 2.0**_PLAIN_RANGE or self.smallest < 2.0**-_PLAIN_RANGE

    @cached_property
    def grain(self) -> Ints:
        return grain(self.finite[0]) if len(self.parts) == 1 else grain(self.finite).min(axis=0)

    @cached_property
    def finest(self) -> int:
        """Multiplying by an entry makes no grain finer by more than this, which is zero or negative."""
        return int(self.grain.min(initial=0))

    @cached_property
    def slices(self) -> list[Slices]:
        return [Slices.of(part, size, self.axis) for part, size in zip(self.finite, self.size, strict=True)]

    def seen(self, narrowed: tuple[Format, ...], flushes: bool, lifted: bool = False) -> Perturbed:
        """The entries after any flushing, and narrowing to any of these formats in any order.

        With `lifted`, a non-zero subnormal counts as the least normal: tensor cores align products by their operands'
        exponent fields, so that is the scale at which they chop.
        """
        key = (narrowed, flushes, lifted)
        if key not in self._seen:
            self._seen[key] = self._see(*key)
        return self._seen[key]

    def _see(self, narrowed: tuple[Format, ...], flushes: bool, lifted: bool) -> Perturbed:
        size, slack, lost = self.size, None, None
        least_normal = max([fmt.least_normal for fmt in (self.fmt, *narrowed)])
        if coarser := [fmt for fmt in narrowed if not _holds(fmt, self.fmt)]:
            slack = reduce(np.maximum, [narrowing_error(size, fmt) for fmt in coarser])
            overflows = np.isinf(slack)
            for fmt in coarser:
                if not fmt.has_inf:
                    overflows |= np.isinf(self.parts) if fmt.has_nan else ~np.isfinite(self.parts)
            if some(overflows):
                slack, lost = np.where(overflows, 0.0, slack), np.logical_or.reduce(overflows)
            size = size + slack
        if (flushes or lifted) and self.smallest < least_normal:
            subnormal = (self.size < least_normal) & (self.size > 0)
            if flushes:
                slack = np.maximum(self.size * subnormal, 0.0 if slack is None else slack)
            if lifted:
                size = np.maximum(size, least_normal * subnormal)
        return Perturbed(size, slack if slack is not None and some(slack) else None, lost)


def _holds(wide: Format, narrow: Format) -> bool:
    return (
        wide.precision >= narrow.precision
        and wide.grain <= narrow.grain
        and wide.largest >= narrow.largest
        and wide.has_inf >= narrow.has_inf
    )
