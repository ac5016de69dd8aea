"""The allowance of a sum: the lesser of its worst case and its typical error, each a little less than the host's."""

from collections.abc import Callable, Sequence
from typing import Any

from oracles.device.estimate import Context, Estimate
from oracles.device.library import Tensor
from oracles.device.roundings import narrowed
from oracles.formats import FORMATS, STORAGE
from oracles.typical import spread
from oracles.typical.patterns import Pattern

_OWN_SHARE = 0.75
"""Of the typical verdict's tolerance for a sum's own roundings."""
_INHERITED_DEVIATIONS = 6.5
"""The typical verdict's noisy runs allow about 10."""


def total(at: Context, x: Estimate) -> Estimate:
    length, running = x.value.shape[-1], at.step.primitive == "cumulative_sum"
    count = at.lib.cast(at.lib.arange(length) + 1, "float64") if running else length
    return _added_up(at, [x], at.form, count)


def scatter_add(at: Context, base: Estimate, updates: Estimate, *indices: Estimate) -> Estimate:
    return _added_up(at, [base, updates], lambda *terms: at.form(*terms, *(x.value for x in indices)), None)


def matmul(at: Context, a: Estimate, b: Estimate) -> Estimate:
    lib, rounding, length = at.lib, at.freedom.rounding, a.value.shape[-1]
    if name := rounding.contract.inputs:
        a, b = (narrowed(at, x, FORMATS[name], chops=True) for x in (a, b))
    inherited = variance = None
    if a.radius is not None:
        surely = b.magnitude if b.radius is None else (b.magnitude - b.radius).clip(min=0)
        inherited = _full(at, a, a.radius) @ surely
    if b.radius is not None:
        inherited = lib.plus(inherited, a.magnitude @ _full(at, b, b.radius))
    if a.variance is not None:
        variance = _full(at, a, a.variance) @ b.square
    if b.variance is not None:
        variance = lib.plus(variance, a.square @ _full(at, b, b.variance))
    result, size, squares = at.computed([a, b]), a.magnitude @ b.magnitude, a.square @ b.square
    # Counting the non-zero terms would take another product, so two lower limits stand in for the count.
    rows, columns = ((x.centre != 0).sum(axis=axis, keepdims=True) for x, axis in ((a, -1), (b, -2)))
    count = lib.xp.fmax(size * size / squares, lib.cast(rows - length, "float64") + lib.cast(columns, "float64"))
    worst = _worst(at, result, size, rounding.tensor_cores.additions(count) * rounding.tensor_cores.unit, inherited)
    return _typical(at, Estimate(result.value, result.centre, worst, variance, size), squares, length)


def _full(at: Context, x: Estimate, field: Tensor) -> Tensor:
    return at.lib.xp.broadcast_to(field, x.value.shape)


def _added_up(at: Context, args: Sequence[Estimate], add_up: Callable[..., Tensor], length: Any) -> Estimate:
    """With no `length`, the sum keeps its worst case."""

    def total_of(field: Callable[[Estimate], Tensor | None]) -> Tensor | None:
        if all(field(x) is None for x in args):
            return None
        return add_up(*(at.lib.xp.zeros_like(x.value) if field(x) is None else _full(at, x, field(x)) for x in args))

    result, size = at.computed(args, add_up), add_up(*(x.magnitude for x in args))
    count = add_up(*(at.lib.xp.sign(x.magnitude) for x in args))
    unit = at.freedom.rounding.arithmetic.unit
    worst = _worst(at, result, size, (count - 1).clip(min=0) * unit, total_of(lambda x: x.radius))
    result = Estimate(result.value, result.centre, worst, total_of(lambda x: x.variance), size)
    return result if length is None else _typical(at, result, total_of(lambda x: x.square), length)


def _worst(at: Context, x: Estimate, size: Tensor, growth: Tensor, inherited: Tensor | None) -> Tensor | None:
    """The proved rule to first order. A sum that may be exact in every order gets nothing for its own roundings."""
    if STORAGE[at.step.fmt].integer:
        return inherited
    rounding, worst = at.freedom.rounding, inherited
    parts = [(rounding.tensor_cores.fmt, growth.clip(max=0.5))]
    if fmt := at.freedom.in_parts:
        parts.append((fmt, at.lib.xp.ones_like(size) * min(rounding.contract.extra_roundings * fmt.unit, 0.25)))
    for fmt, share in parts:
        if at.may_be_exact:
            inexact = at.inexact(fmt, size, x.centre, size)
            share = share * (inexact if inherited is None else inexact | (inherited > 0))
        worst = at.lib.plus(worst, size, share)
    return worst


def _typical(at: Context, x: Estimate, squares: Tensor, length: Any) -> Estimate:
    """Cut the worst case down to what the typical verdict would allow random terms."""
    size = x.size if at.sized else None
    if STORAGE[at.step.fmt].integer or not at.settings.statistical:
        return Estimate(x.value, x.centre, x.radius, None, size)
    lib, own = at.lib, spread.of_terms(at.freedom, x.value, squares, length, Pattern())
    tolerance = own.tolerance * _OWN_SHARE
    if x.variance is not None:
        tolerance = lib.plus(tolerance, x.variance**0.5, factor=_INHERITED_DEVIATIONS)
    worst = x.radius if x.centre is x.value else (x.radius - abs(x.centre - x.value)).clip(min=0)
    variance = lib.plus(x.variance, own.deviation, own.deviation) if at.before_sum else None
    return Estimate(x.value, x.value, lib.xp.minimum(worst, tolerance), variance, size)
