"""PyTorch's orthogonal polynomials, each by its three-term recurrence. A negative degree gives zero."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.torch.table import RULES, promoted


@dataclass(frozen=True)
class _Family:
    first: Callable[[Value], Value]
    following: Callable[[int, Value, Value, Value], Value]
    """From k, x and the polynomials of degrees k and k − 1, to that of degree k + 1."""
    by_angle: Callable[[Value, Value], Value] | None = None
    """From the degree and acos x: another formula, which PyTorch uses for high degrees inside (−1, 1)."""


def _chebyshev(k: int, x: Value, last: Value, before: Value) -> Value:
    return 2 * x * last - before


def _ratio(function: str, part: float) -> Callable[[Value, Value], Value]:
    return lambda n, angle: ((n + part) * angle).apply(function) / (part * angle).apply(function)


_FAMILIES = {
    "chebyshev_polynomial_t": _Family(lambda x: x, _chebyshev, lambda n, angle: (n * angle).apply("cos")),
    "chebyshev_polynomial_u": _Family(lambda x: 2 * x, _chebyshev, _ratio("sin", 1)),
    "chebyshev_polynomial_v": _Family(lambda x: 2 * x - 1, _chebyshev, _ratio("cos", 0.5)),
    "chebyshev_polynomial_w": _Family(lambda x: 2 * x + 1, _chebyshev, _ratio("sin", 0.5)),
    "hermite_polynomial_h": _Family(lambda x: 2 * x, lambda k, x, p, q: 2 * x * p - 2 * k * q),
    "hermite_polynomial_he": _Family(lambda x: x, lambda k, x, p, q: x * p - k * q),
    "laguerre_polynomial_l": _Family(lambda x: 1 - x, lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1)),
    "legendre_polynomial_p": _Family(lambda x: x, lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)),
}


def _polynomial(family: _Family, shifted: bool, x: Any, degree: Any) -> Value:
    given, degree = promoted(x, degree, floating=True)
    x, degree = 2 * ew.widened(given) - 1 if shifted else ew.widened(given), degree.to(INDEX)
    before, last = x.like(1), family.first(x)
    result = ew.where(degree.equals(1), last, ew.where(degree.equals(0), before, 0))
    for k in range(1, int(x.builder.concrete(degree).max(initial=0))):
        before, last = last, family.following(k, x, last, before)
        result = ew.where(degree.equals(k + 1), last, result)
    if family.by_angle:
        other = family.by_angle(degree.to(x.fmt), ew.clamp(x, -1, 1).apply("acos"))
        result = ew.where((degree > 1) & (abs(x) < 1), ew.either(result, other), result)
    return result.to(given.fmt)


for _name, _family in _FAMILIES.items():
    RULES[f"special_{_name}"] = partial(_polynomial, _family, False)
    if _family.by_angle:
        RULES[f"special_shifted_{_name}"] = partial(_polynomial, _family, True)
