"""What a search measured and covered. Profiles merge in any order."""

from collections import Counter
from itertools import zip_longest

import numpy as np
from msgspec import Struct

from oracles.judging.metrics import CONDITION_EDGES, percentile

MAP_SIDE = 8


class Errors(Struct, frozen=True):
    """The ULP errors of the elements in one class of condition number."""

    histogram: list[int] = []
    """Counts for the bins of `oracles.judging.metrics.ULP_EDGES`, without trailing zeros."""
    worst: float = 0.0
    total: float = 0.0
    signed: float = 0.0

    def __add__(self, other: "Errors") -> "Errors":
        counts = [x + y for x, y in zip_longest(self.histogram, other.histogram, fillvalue=0)]
        return Errors(counts, max(self.worst, other.worst), self.total + other.total, self.signed + other.signed)


class Ulps(Struct, frozen=True):
    """Errors in ULPs of the true value."""

    covers: str
    elements: int
    max: float
    mean: float
    median: float
    p99: float
    correctly_rounded: float
    """The share within half an ULP."""
    bias: float
    """The mean error, positive away from zero."""

    @staticmethod
    def of(errors: Errors, covers: str) -> "Ulps | None":
        counts = np.array(errors.histogram)
        if not (elements := int(counts.sum())):
            return None
        mean, bias = (float(f"{total / elements:.6g}") for total in (errors.total, errors.signed))
        median, p99 = (min(percentile(counts, share), errors.worst) for share in (0.5, 0.99))
        return Ulps(covers, elements, errors.worst, mean, median, p99, int(counts[:13].sum()) / elements, bias)


class Accuracy(Struct, frozen=True):
    """The errors of every finite element of one result. The first three are in ULPs."""

    median: float
    p99: float
    max: float
    correctly_rounded: float
    frobenius: float


class Sample(Struct, frozen=True):
    """Standard normal values at one size. They are the same in every run."""

    dims: dict[str, int]
    elements: int
    kernel: Accuracy
    reference: Accuracy | None
    """Of the reference, as its own library runs it in the same formats. For a built-in op, that is NumPy."""
    checksum: float | None = None
    """Of a reference's true values. It shows a change in what the reference computes, and none in how."""


class Length(Struct, frozen=True):
    """The cases whose reduction length is in one octave."""

    cases: int = 0
    max_ulp: float = 0.0
    allowed_ulp: float = 0.0
    """The most that the contract allowed. Like `max_ulp`, it covers the well-conditioned elements."""
    max_ratio: float = 0.0

    def __add__(self, other: "Length") -> "Length":
        pairs = (self.max_ulp, other.max_ulp), (self.allowed_ulp, other.allowed_ulp), (self.max_ratio, other.max_ratio)
        return Length(self.cases + other.cases, *map(max, pairs))


class Outputs(Struct, frozen=True):
    """The elements of one output, over all cases."""

    elements: int = 0
    constrained: int = 0

    def __add__(self, other: "Outputs") -> "Outputs":
        return Outputs(self.elements + other.elements, self.constrained + other.constrained)


class Profile(Struct, frozen=True, kw_only=True):
    cases: int = 0
    """Cases that ran and were judged."""
    declines: dict[str, int] = {}
    """Cases that did not, by reason."""
    failures: int = 0
    spot_checks: int = 0
    elements: int = 0
    constrained: int = 0
    by_output: dict[str, Outputs] = {}
    max_ratio: float | None = None
    frobenius: float | None = None
    by_condition: list[Errors] = []
    """One for each of `oracles.judging.metrics.CONDITION_EDGES`."""
    by_length: dict[str, Length] = {}
    """By the least power of two that is not below the length."""
    error_map: list[float] = []
    """The worst error over bound in each of 8×8 regions of the output, row by row."""
    largest: dict[str, int] = {}
    coverage: dict[str, dict[str, int]] = {}
    """How many cases had each size class, layout, fill, scale, special, scalar, pattern and option."""

    def __add__(self, other: "Profile") -> "Profile":
        lengths = sorted(self.by_length | other.by_length, key=int)
        return Profile(
            cases=self.cases + other.cases,
            declines=_counted(self.declines, other.declines),
            failures=self.failures + other.failures,
            spot_checks=self.spot_checks + other.spot_checks,
            elements=self.elements + other.elements,
            constrained=self.constrained + other.constrained,
            by_output={
                k: self.by_output.get(k, Outputs()) + other.by_output.get(k, Outputs())
                for k in self.by_output | other.by_output
            },
            max_ratio=greatest(self.max_ratio, other.max_ratio),
            frobenius=greatest(self.frobenius, other.frobenius),
            by_condition=[x + y for x, y in zip_longest(self.by_condition, other.by_condition, fillvalue=Errors())],
            by_length={k: self.by_length.get(k, Length()) + other.by_length.get(k, Length()) for k in lengths},
            error_map=[max(pair) for pair in zip_longest(self.error_map, other.error_map, fillvalue=0.0)],
            largest={k: max(self.largest.get(k, 0), other.largest.get(k, 0)) for k in self.largest | other.largest},
            coverage={
                k: _counted(self.coverage.get(k, {}), other.coverage.get(k, {}))
                for k in sorted(self.coverage | other.coverage)
            },
        )

    @property
    def least_constrained(self) -> float | None:
        """The share that was constrained, of the output with the lowest. Older summaries have only that of all."""
        outputs = self.by_output.values() or [Outputs(self.elements, self.constrained)]
        return min((each.constrained / each.elements for each in outputs if each.elements), default=None)

    @property
    def headline(self) -> Ulps | None:
        """The well-conditioned elements. Cancellation inflates the others' ULPs, whatever the kernel does."""
        covers = f"elements with condition number at most {CONDITION_EDGES[0]:g}"
        return Ulps.of(self.by_condition[0], covers) if self.by_condition else None


def greatest(*figures: float | None) -> float | None:
    return max((figure for figure in figures if figure is not None), default=None)


def _counted(x: dict[str, int], y: dict[str, int]) -> dict[str, int]:
    return dict(sorted((Counter(x) + Counter(y)).items()))
