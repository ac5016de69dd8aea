"""Each primitive's true value, in any array library."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from oracles.device.library import Library, Tensor
from oracles.programs.program import Step
from oracles.programs.rules.functions import FUNCTIONS

Form: TypeAlias = Callable[..., Tensor]
"""Takes the `Library`, the `Step`, and the value of each argument."""


def _plain(operation: Callable[..., Tensor]) -> Form:
    return lambda lib, step, *args: operation(*args)


def _named(name: str, **options: int) -> Form:
    return lambda lib, step, *args: getattr(lib.xp, name)(*args, **options)


def _as_number(form: Form) -> Form:
    return lambda lib, step, *args: lib.cast(form(lib, step, *args), "float64")


def _of_integers(operation: Callable[..., Tensor]) -> Form:
    return _as_number(lambda lib, step, *args: operation(*(lib.cast(x, "int64") for x in args)))


def _running_maximum(lib: Library, step: Step, x: Tensor) -> Tensor:
    for shift in (1 << power for power in range(max(x.shape[-1] - 1, 0).bit_length())):
        x = lib.xp.concatenate([x[..., :shift], lib.xp.maximum(x[..., shift:], x[..., :-shift])], axis=-1)
    return x


def _half_away(lib: Library, step: Step, x: Tensor) -> Tensor:
    whole = lib.xp.trunc(x)
    return lib.xp.where(abs(x - whole) == 0.5, whole + lib.xp.sign(x), lib.xp.round(x))


def _rows(lib: Library, indices: Sequence[Tensor], shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The nearest place that each set of indices has among the leading axes, and which of them are inside."""
    rows, inside = 0, True
    for index, size in zip(indices, shape, strict=False):
        nearest = lib.finite(index).clip(min=0, max=size - 1)
        rows, inside = rows * size + lib.cast(nearest, "int64"), (nearest == index) & inside
    return rows, inside


def _gather(lib: Library, step: Step, source: Tensor, *indices: Tensor) -> Tensor:
    shape, count = source.shape, len(indices)
    return source.reshape(math.prod(shape[:count]), *shape[count:])[_rows(lib, indices, shape)[0]]


def _targets(lib: Library, step: Step, indices: Sequence[Tensor]) -> Tensor:
    """The flat place that each element of a scatter's updates goes to. What is out of range goes past the end."""
    (rows, inside), width = _rows(lib, indices, step.shape), math.prod(step.shape[len(indices) :])
    places = rows.reshape(-1, 1) * width + lib.arange(width)
    return lib.xp.where(inside.reshape(-1, 1), places, math.prod(step.shape)).reshape(-1)


def _written(lib: Library, base: Tensor, updates: Tensor, places: Tensor) -> Tensor:
    """The last update to each place wins."""
    order, every = lib.argsort(places), lib.arange(math.prod(base.shape))
    last = order[(lib.xp.searchsorted(places[order], every, side="right") - 1).clip(min=0)]
    return lib.xp.where(places[last] == every, updates.reshape(-1)[last], base.reshape(-1)).reshape(base.shape)


def _scatter_add(lib: Library, step: Step, base: Tensor, updates: Tensor, *indices: Tensor) -> Tensor:
    sums = lib.added_at(_targets(lib, step, indices), updates.reshape(-1), math.prod(step.shape) + 1)
    return base + sums[:-1].reshape(step.shape)


def _scatter_max(lib: Library, step: Step, base: Tensor, updates: Tensor, *indices: Tensor) -> Tensor:
    rising = lib.argsort(updates := updates.reshape(-1))
    return lib.xp.maximum(base, _written(lib, base, updates[rising], _targets(lib, step, indices)[rising]))


def _exponent(lib: Library, step: Step, x: Tensor) -> Tensor:
    return lib.cast(lib.xp.frexp(x)[1], "float64")


def _function(name: str, lib: Library, step: Step, x: Tensor) -> Tensor:
    return lib.function(name)(x)


VALUES: dict[str, Form] = {
    "negate": _plain(operator.neg),
    "add": _plain(operator.add),
    "multiply": _plain(operator.mul),
    "divide": _plain(operator.truediv),
    "matmul": _plain(operator.matmul),
    "absolute": _plain(abs),
    **dict.fromkeys(("widen", "narrow", "to_integer", "allow"), _plain(lambda x, *size: x)),
    **{name: partial(_function, name) for name in FUNCTIONS},
    "sum": _named("sum", axis=-1),
    "cumulative_sum": _named("cumsum", axis=-1),
    "cumulative_product": _named("cumprod", axis=-1),
    "maximum": _named("maximum"),
    "max": _named("amax", axis=-1),
    "cumulative_max": _running_maximum,
    "sort": lambda lib, step, x: lib.sort(x),
    "argmax": _as_number(_named("argmax", axis=-1)),
    "argsort": _as_number(lambda lib, step, x: lib.argsort(x)),
    "less": _as_number(_plain(operator.lt)),
    "less_or_tie": _as_number(_plain(operator.lt)),
    "less_or_equal": _as_number(_plain(operator.le)),
    "equal": _as_number(_plain(operator.eq)),
    "isnan": _as_number(_named("isnan")),
    "select": lambda lib, step, flags, a, b: lib.xp.where(flags != 0, a, b),
    "floor": _named("floor"),
    "truncate": _named("trunc"),
    "round_half_even": _named("round"),
    "round_half_away": _half_away,
    "exponent": _exponent,
    "floor_divide": _of_integers(lambda a, b: a // (b + (b == 0))),
    "shift_left": _plain(lambda a, b: a * 2.0**b),
    "shift_right": _of_integers(operator.rshift),
    "bit_and": _of_integers(operator.and_),
    "bit_or": _of_integers(operator.or_),
    "bit_xor": _of_integers(operator.xor),
    "reshape": lambda lib, step, x: x.reshape(step.shape),
    "view": lambda lib, step, x: lib.window(x, step.shape, step.options),
    "concatenate": lambda lib, step, *parts: lib.xp.concatenate(parts, axis=step.options[0]),
    "overwrite": lambda lib, step, base, x: _written(lib, base, x, lib.places(x.shape, step.options).reshape(-1)),
    "gather": _gather,
    "scatter": lambda lib, step, base, x, *indices: _written(lib, base, x, _targets(lib, step, indices)),
    "scatter_add": _scatter_add,
    "scatter_max": _scatter_max,
}
"""Every primitive that takes operands, but for `bitcast`."""
