"""Calling a ufunc, or one of its methods, with NumPy's promotion of dtypes."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import BOOL, Value
from auditor.ops.tracing.numpy import subscripts
from auditor.ops.tracing.numpy.array import cast, lifted, result_of, store, traced_among
from auditor.ops.tracing.numpy.pointwise import UFUNCS, counted
from auditor.ops.tracing.numpy.probes import operand, probed
from auditor.ops.tracing.numpy.table import active, format_of, rule
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, products, reductions
from auditor.ops.tracing.refusal import Refusal

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


def _extreme(choose: Callable[..., Value], worst: float) -> Callable[..., Value]:
    """The greatest or the least of what is not NaN."""

    def reduce(x: Value, axes: Any, keep: bool) -> Value:
        if x.fmt.integer:
            return choose(x, axes, keep)
        found = choose(ew.where(ew.isnan(x), worst, x), axes, keep)
        return ew.where(reductions.all_of(ew.isnan(x), axes, keep), math.nan, found)

    return reduce


_REDUCTIONS: dict[str, Callable[..., Value]] = {
    "add": reductions.total,
    "multiply": reductions.product,
    "maximum": reductions.greatest,
    "minimum": reductions.least,
    "fmax": _extreme(reductions.greatest, -math.inf),
    "fmin": _extreme(reductions.least, math.inf),
    "logical_or": reductions.any_of,
    "logical_and": reductions.all_of,
    "logaddexp": reductions.logsumexp,
}
_SCANS: dict[str, Callable[[Value, int], Value]] = {
    "add": partial(reductions.scan, "cumulative_sum"),
    "multiply": partial(reductions.scan, "cumulative_product"),
    **dict.fromkeys(["maximum", "logical_or"], partial(reductions.scan, "cumulative_max")),
    **dict.fromkeys(
        ["minimum", "logical_and"],
        lambda x, axis: reductions.scan("cumulative_max", x.apply("negate"), axis).apply("negate"),
    ),
    "logaddexp": products.running_logsumexp,
}
_SCATTERS: dict[str, indexing.Combine] = {
    **dict.fromkeys(["add", "subtract"], "scatter_add"),
    "maximum": "scatter_max",
    "minimum": "scatter_min",
}


def _kind(x: Any) -> Any:
    return np.dtype(bool) if type(x) is bool else type(x) if type(x) in (int, float) else x.dtype


def _call(
    ufunc: Any, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    operands, outs = [operand(x) for x in inputs], out or (None,) * ufunc.nout
    kinds = (*map(_kind, operands), *(None if each is None else each.dtype for each in outs))
    fixed = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout}
    loop = ufunc.resolve_dtypes(kinds, casting=casting, **fixed)
    # Integers may be compared with a Python integer that their dtype does not hold.
    free = ufunc.__name__ in _COMPARISONS
    values = [
        active().constant(x, format_of(own)) if free and type(x) is int else cast(x, own)
        for x, own in zip(operands, loop, strict=False)
    ]
    if ufunc is np.power and type(inputs[1]) in (int, float):
        found = UFUNCS["power"](values[0], inputs[1])
    else:
        found = UFUNCS[ufunc.__name__](*values)
    results = []
    for value, own, target in zip(found if ufunc.nout > 1 else [found], loop[ufunc.nin :], outs, strict=True):
        value = value.to(format_of(own))
        if not ufunc.signature:
            value = moves.broadcast(value, np.broadcast_shapes(*(x.shape for x in values)))
        if where is not True:
            if target is None:
                raise Refusal("uses where= without out=, which leaves elements unset: give it an array to fill")
            value = ew.where(cast(where, bool), value.to(format_of(target.dtype)), lifted(target).value)
        if target is None:
            results.append(result_of(value, all(x.in_order for x in traced_among(operands))))
        else:
            results.append(store(target, moves.broadcast(value, target.shape)))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _outer(ufunc: Any, a: Any, b: Any, *, dtype: Any = None) -> Any:
    a, b = lifted(a), lifted(b)
    return _call(ufunc, a[(..., *[None] * b.ndim)], b, dtype=dtype)


def reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    array, name = lifted(array), ufunc.__name__
    if where is not True and initial is None and ufunc.identity is None:
        raise ValueError(f"{name} has no identity, so where= needs initial=")
    dtype = probed(ufunc.reduce, array, axis=axis, dtype=dtype, **({} if initial is None else {"initial": 0}))
    x, start = cast(array, dtype), None if initial is None else cast(initial, dtype)
    if where is not True:
        neutral = cast(initial if ufunc.identity is None else ufunc.identity, dtype)
        x = ew.where(moves.broadcast(cast(where, bool), x.shape), x, neutral)
    if not reductions.count_of(x, axis):
        empty = cast(ufunc.identity, dtype) if start is None else start
        return moves.broadcast(empty, reductions.total(x, axis, keepdims).shape)
    result = _REDUCTIONS[name](counted(x), axis, keepdims).to(x.fmt)
    return result if start is None else UFUNCS[name](result, start)


def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Value:
    array = lifted(array)
    x = cast(array, probed(ufunc.accumulate, array, axis=axis, dtype=dtype))
    return _SCANS[ufunc.__name__](counted(x), axis).to(x.fmt)


def _at(ufunc: Any, array: Any, key: Any, values: Any) -> None:
    """Each update is added in the dtype of the ufunc's loop, and the sum is stored in the array's."""
    target, values = lifted(array), operand(values)
    dtype = ufunc.resolve_dtypes((target.dtype, _kind(values), None))[-1]
    if format_of(target.dtype).integer and not format_of(dtype).integer:
        raise Refusal.no_rule(f"{ufunc.__name__}.at with floats, on an array of integers")
    updates = cast(values, dtype).to(format_of(target.dtype))
    combine = _SCATTERS["maximum" if updates.fmt == BOOL and ufunc is np.add else ufunc.__name__]
    subscripts.update(target, key, -updates if ufunc is np.subtract else updates, combine)
    if target is not array:
        store(array, target.value)


_METHODS: dict[str, tuple[Callable[..., Any], Any]] = {
    "__call__": (_call, UFUNCS),
    "outer": (_outer, UFUNCS),
    "reduce": (reduce, _REDUCTIONS),
    "accumulate": (accumulate, _SCANS),
    "at": (_at, _SCATTERS),
}


@rule(np.ufunc)
@cache
def rule_for(ufunc: Any, method: str) -> Callable[..., Any] | None:
    implementation, known = _METHODS.get(method, (_call, ()))
    return partial(implementation, ufunc) if ufunc.__name__ in known else None
