"""Each primitive's allowance. It lies within what the host allows, so zero is always sound, and only slow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from oracles.device import sums
from oracles.device.estimate import Context, Estimate
from oracles.device.library import Tensor
from oracles.device.roundings import narrowed
from oracles.formats import STORAGE
from oracles.programs.rounding import lacks
from oracles.programs.rules.casts import held_format
from oracles.programs.rules.functions import FUNCTIONS

_DIVISION_ROUNDINGS = 3
_ARGUMENT_ROUNDINGS = 2
_EXP_UNDERFLOWS = 4
_DEVIATIONS = 8
"""A radius whose variance is not followed counts as this many standard deviations."""


def _decided(at: Context, *args: Estimate) -> Estimate:
    """A comparison, an index or an integer's bits: only the true one is taken to be legal."""
    return Estimate.exactly(at.form(*(x.value for x in args)))


def _moved(first: int, count: int | None, at: Context, *args: Estimate) -> Estimate:
    """A step that copies the elements of some of its operands, to places that the others decide."""
    last = len(args) if count is None else first + count
    before, moved, after = [x.value for x in args[:first]], args[first:last], [x.value for x in args[last:]]
    xp = at.lib.xp

    def move(*arrays: Tensor) -> Tensor:
        return at.form(*before, *arrays, *after)

    def field(name: str, default: Callable[[Estimate], Tensor] = lambda x: xp.zeros_like(x.value)) -> Tensor | None:
        pairs = [(x, getattr(x, name)) for x in moved]
        if all(own is None for _, own in pairs):
            return None
        return move(*(default(x) if own is None else xp.broadcast_to(own, x.value.shape) for x, own in pairs))

    variance = field("variance") if at.before_sum else None
    size = field("size", lambda x: x.magnitude) if at.sized else None
    return replace(at.computed(moved, move), radius=field("radius"), variance=variance, size=size)


def _negate(at: Context, x: Estimate) -> Estimate:
    return replace(at.computed([x]), radius=x.radius, variance=x.variance, size=x.size)


def _absolute(at: Context, x: Estimate) -> Estimate:
    if x.radius is None:
        return at.computed([x])
    low, high = at.ends(replace(x, centre=x.magnitude))
    return at.between(replace(x, value=abs(x.value), size=None), low.clip(min=0), high)


def _rising(at: Context, *args: Estimate) -> Estimate:
    """A step that never falls as an operand rises takes ends to ends."""
    if all(x.radius is None for x in args):
        return at.computed(args)
    lib, result = at.lib, _decided(at, *args)
    low, high = (at.form(*ends) for ends in zip(*map(at.ends, args), strict=True))
    if at.step.primitive == "max":  # an allowance that is even about the true value spares later steps half their work
        radius = lib.xp.minimum(result.value - low, high - result.value).clip(min=0)
        result = result if at.settings.built_in else replace(result, radius=radius)
    else:
        result = at.between(result, low, high)
    if not at.before_sum or result.radius is None:
        return result
    if at.step.primitive == "maximum":
        a, b = (lib.xp.zeros_like(x.value) if x.variance is None else x.variance for x in args)
        return replace(result, variance=lib.xp.where(args[0].value >= args[1].value, a, b))
    return replace(result, variance=(result.radius / _DEVIATIONS) ** 2)


def _own_rounding(at: Context, x: Estimate, count: float, of: Tensor | None = None) -> Estimate:
    """Allow for a step's own rounding, but not where its operands are exact and the accumulator holds its result."""
    rounding = at.freedom.rounding
    if STORAGE[at.step.fmt].integer:
        return x
    of = x.magnitude if of is None else of
    if at.may_be_exact:
        inexact = at.inexact(rounding.arithmetic.fmt, of, x.centre)
        of = of * (inexact if x.radius is None else inexact | (x.radius > 0))
    return at.rounded(x, count * rounding.arithmetic.unit, of)


def _add(at: Context, a: Estimate, b: Estimate) -> Estimate:
    radius, variance = (_sum_of(at, [getattr(x, name) for x in (a, b)]) for name in ("radius", "variance"))
    size = a.terms_size + b.terms_size if at.sized else None
    result = replace(at.computed([a, b]), radius=radius, variance=variance if at.before_sum else None, size=size)
    return (
        _own_rounding(at, result, 1)
        if at.settings.built_in
        else _own_rounding(at, result, 2, a.magnitude + b.magnitude)
    )


def _sum_of(at: Context, fields: Sequence[Tensor | None]) -> Tensor | None:
    first, second = fields
    return first if second is None else at.lib.plus(first, second)


def _product(at: Context, result: Estimate, a: Estimate, b: Estimate) -> Estimate:
    """The errors that a product inherits, as far as they reach on the side that is nearer to zero."""
    plus, radius, variance, size = at.lib.plus, None, None, None
    if b.radius is not None:
        radius = plus(None, a.magnitude, b.radius)
    if a.radius is not None:
        radius = plus(radius, a.radius, b.magnitude if b.radius is None else (b.magnitude - b.radius).clip(min=0))
    for x, other in ((a, b), (b, a)):
        if at.before_sum and x.variance is not None:
            variance = plus(variance, x.variance, other.square, 1 + (a is b))
    if a is b and radius is not None:
        radius = at.lib.xp.minimum(radius, result.centre)
    elif at.sized and (a.size is not None or b.size is not None):
        size = a.terms_size * b.terms_size
    return replace(result, radius=radius, variance=variance, size=size)


def _multiply(at: Context, a: Estimate, b: Estimate) -> Estimate:
    return _own_rounding(at, _product(at, at.computed([a, b]), a, b), 1)


def _divide(at: Context, a: Estimate, b: Estimate) -> Estimate:
    inverse = Estimate.exactly(1 / b.centre)
    if b.radius is not None:
        variance = None if b.variance is None else at.lib.finite(b.variance * inverse.square**2)
        inverse = inverse.widened(at.lib.finite(b.radius / (b.magnitude * (b.magnitude + b.radius))), variance)
    return _own_rounding(at, _product(at, at.computed([a, b]), a, inverse), _DIVISION_ROUNDINGS)


def _function(at: Context, x: Estimate) -> Estimate:
    """Allow for a function's error, and for the lesser of what its argument's error does on either side."""
    lib, rounding, result = at.lib, at.freedom.rounding, at.computed([x])
    unit, centre = rounding.arithmetic.unit, result.centre
    x = at.rounded(x, _ARGUMENT_ROUNDINGS * unit, x.magnitude)
    assert x.radius is not None
    if at.step.primitive == "exp":
        underflow = (centre / 2).clip(max=_EXP_UNDERFLOWS * 2.0**rounding.arithmetic.underflow)
        size, slope, radius = centre, centre, lib.plus(underflow, centre, x.radius / (x.radius + 1))
    else:
        up, down = at.form(x.centre + x.radius) - centre, centre - at.form(x.centre - x.radius)
        size, radius = result.magnitude, lib.xp.minimum(abs(up), abs(down)) * (up * down > 0)
        slope = radius / x.radius if at.before_sum else None
    variance = lib.finite(x.variance * slope * slope) if at.before_sum else None
    size = size * (x.centre != 0) if at.settings.built_in else size
    error = 2 * rounding.contract.exp_ulps * FUNCTIONS[at.step.primitive].errors * unit
    return at.rounded(result.widened(lib.finite(radius), variance), min(error, 0.25), size)


def _running_product(at: Context, x: Estimate) -> Estimate:
    result, unit = at.computed([x]), at.freedom.rounding.arithmetic.unit
    if STORAGE[at.step.fmt].integer:
        return Estimate.exactly(result.value)
    shares = at.lib.xp.ones_like(x.value) * unit
    shares = shares if x.radius is None else shares + at.lib.finite(x.radius / x.magnitude)
    share = at.lib.xp.cumsum(shares, axis=-1)
    radius = result.magnitude * share / (share + 1)
    return result.widened(radius, (radius / _DEVIATIONS) ** 2 if at.before_sum else None)


def _allow(at: Context, x: Estimate, size: Estimate) -> Estimate:
    """Allow for another algorithm's error, but not past zero, since the host keeps a value's sign."""
    (count, name), steps, xp = at.step.options, at.freedom.rounding.arithmetic, at.lib.xp
    if not (error := count * (STORAGE[name].unit if lacks(STORAGE[name], steps.fmt) else steps.unit)):
        return x
    room, of = (x.magnitude if x.radius is None else x.magnitude - x.radius) / error, at.lib.finite(size.magnitude)
    return at.rounded(x, error, xp.where(room < 0, of, xp.minimum(of, room)))


def _narrow(at: Context, x: Estimate) -> Estimate:
    return narrowed(at, x, held_format(at.freedom.rounding, at.step), relative=at.step.options != ("integers",))


RULES: dict[str, Callable[..., Estimate]] = {
    "negate": _negate,
    "absolute": _absolute,
    "add": _add,
    "multiply": _multiply,
    "divide": _divide,
    "allow": _allow,
    "narrow": _narrow,
    "sum": sums.total,
    "cumulative_sum": sums.total,
    "scatter_add": sums.scatter_add,
    "matmul": sums.matmul,
    "cumulative_product": _running_product,
    "select": partial(_moved, 1, 2),
    "gather": partial(_moved, 0, 1),
    "scatter": partial(_moved, 0, 2),
    **dict.fromkeys(("reshape", "view", "concatenate", "overwrite"), partial(_moved, 0, None)),
    **dict.fromkeys(("widen", "to_integer"), lambda at, x: x),
    **dict.fromkeys(FUNCTIONS, _function),
    **dict.fromkeys(("maximum", "max", "cumulative_max", "sort"), _rising),
    **dict.fromkeys(("floor", "truncate", "round_half_even", "round_half_away"), _rising),
}


def apply(at: Context, args: Sequence[Estimate]) -> Estimate:
    return RULES.get(at.step.primitive, _decided)(at, *args)
