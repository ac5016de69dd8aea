"""The allowance for a rounding to a narrower format, which a kernel may make and need not."""

from oracles.contract import Arithmetic
from oracles.device.estimate import Context, Estimate
from oracles.formats import Format
from oracles.typical.spread import DEVIATION

_WIDE_RANGE = -100
"""A format whose least exponent is below this seldom underflows, and sparing it the allowance for that saves passes."""


def narrowed(at: Context, x: Estimate, fmt: Format, chops: bool = False, relative: bool = True) -> Estimate:
    """Allow for a rounding to a format. With `relative`, a value that is scaled later may move either way."""
    lib, rounding = at.lib, at.freedom.rounding
    steps = Arithmetic(fmt, chops or rounding.contract.rounding == "any", False)
    relative = relative and rounding.scaled
    if relative or at.before_sum:
        size = x.magnitude
        if fmt.emin > _WIDE_RANGE:
            size = lib.xp.minimum(size.clip(min=fmt.least_normal), size / steps.unit)
    if relative:
        return at.rounded(x, steps.unit, size)
    (low, high), (down, up) = at.ends(x), ("floor", "ceil") if steps.chops else ("round", "round")
    low, high = lib.xp.minimum(low, lib.on_grid(low, fmt, down)), lib.xp.maximum(high, lib.on_grid(high, fmt, up))
    result = at.between(x, low, high)
    if not at.before_sum:
        return result
    return result.widened(result.radius, lib.plus(x.variance, size, size, (DEVIATION * steps.unit) ** 2))
