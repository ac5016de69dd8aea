"""Reductions, scans, norms and sorting."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import BOOL, INDEX, Value
from auditor.ops.tracing.numpy.array import cast, lifted, result_of
from auditor.ops.tracing.numpy.probes import probed
from auditor.ops.tracing.numpy.table import RULES, format_of, rule, stand_in
from auditor.ops.tracing.numpy.ufuncs import accumulate, reduce
from auditor.ops.tracing.operations import reductions
from auditor.ops.tracing.refusal import Refusal


def _adding(ufunc: Any) -> Callable[..., Value]:
    return lambda a, axis=None, dtype=None, *, keepdims=False, initial=None, where=True: reduce(
        ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where
    )


def _choosing(ufunc: Any, dtype: Any = None) -> Callable[..., Value]:
    return lambda a, axis=None, *, keepdims=False, initial=None, where=True: reduce(
        ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where
    )


def _running(ufunc: Any, a: Any, axis: int | None = None, dtype: Any = None) -> Value:
    return accumulate(ufunc, np.ravel(a) if axis is None else a, axis or 0, dtype)


def _locating(function: Any, locate: Any, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    probed(function, a, axis)
    return locate(a.value, axis, keepdims)


def _floating(function: Any, a: Any, axis: Any, dtype: Any) -> Value:
    """The operand of a mean or a variance, in the dtype of its result."""
    if format_of(dtype := probed(function, a, axis, dtype)).integer:
        raise Refusal.no_rule(f"{function.__name__} with an integer dtype")
    return cast(a, dtype)


@rule(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Value:
    x = _floating(np.mean, a, axis, dtype)
    if where is True:
        return reductions.mean(x, axis, keepdims)
    wide, count = x.fmt.accumulator, np.sum(np.broadcast_to(lifted(where), x.shape), axis, keepdims=keepdims)
    return (reduce(np.add, result_of(x), axis, wide.dtype, keepdims=keepdims, where=where) / count.value.to(wide)).to(
        x.fmt
    )


def _spread(function: Any, of: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None, dtype=None, *, ddof=0, keepdims=False, correction=0: of(
        _floating(function, a, axis, dtype), axis, keepdims, ddof or correction
    )


_BY_FUNCTION: dict[Any, Callable[..., Any]] = {
    np.sum: _adding(np.add),
    np.prod: _adding(np.multiply),
    **dict.fromkeys([np.max, np.amax], _choosing(np.maximum)),
    **dict.fromkeys([np.min, np.amin], _choosing(np.minimum)),
    np.nanmax: _choosing(np.fmax),
    np.nanmin: _choosing(np.fmin),
    np.any: _choosing(np.logical_or, bool),
    np.all: _choosing(np.logical_and, bool),
    np.cumsum: partial(_running, np.add),
    np.cumprod: partial(_running, np.multiply),
    np.argmax: partial(_locating, np.argmax, reductions.argmax),
    np.argmin: partial(_locating, np.argmin, reductions.argmin),
    np.var: _spread(np.var, reductions.variance),
    np.std: _spread(np.std, reductions.deviation),
    np.ptp: lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims),
    np.trace: lambda a, offset=0, axis1=0, axis2=1, dtype=None: a.diagonal(offset, axis1, axis2).sum(-1, dtype),
}
RULES.update(_BY_FUNCTION)


@rule(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return reductions.total(a.value.to(BOOL).to(INDEX), axis, keepdims)


@rule(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = lifted(a), lifted(weights)
    dtype = probed(np.average, a, axis, weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int):
            raise Refusal.no_rule("average with weights for several axes")
        weights = np.moveaxis(weights.reshape([a.shape[axis], *[1] * (a.ndim - 1)]), 0, axis)
    return np.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / weights.sum(
        axis, dtype, keepdims=keepdims
    )


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    of_matrices = (x.ndim if axis is None else np.size(axis)) == 2
    if of_matrices and ord not in (None, "fro"):
        raise Refusal.no_rule(f"a matrix norm with ord={ord!r}")
    values = cast(x, probed(np.linalg.norm, x, ord, axis))
    return reductions.norm(values, 2 if ord in (None, "fro") else ord, axis, keepdims)


@rule(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    return reductions.norm(cast(x, probed(np.linalg.vector_norm, x, axis=axis)), ord, axis, keepdims)


@rule(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    probed(np.sort, a, axis, kind, stable=stable)
    return reductions.sort(a.value.reshape([a.size] if axis is None else a.shape), axis or 0)


@rule(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    probed(np.argsort, a, axis, kind, stable=stable)
    ordered = bool(stable) or kind in ("stable", "mergesort")
    return reductions.argsort(a.value.reshape([a.size] if axis is None else a.shape), axis or 0, stable=ordered)


RULES[np.ndarray.sort] = lambda a, axis=-1, kind=None, *, stable=None: a.write(sort(a, axis, kind, stable=stable))


@rule(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not n:
        return a
    parts = [lifted(x) for x in (prepend, a, append) if x is not None]
    edge = list(np.shape(a))
    edge[axis] = 1
    lines = np.moveaxis(np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis), axis, 0)
    for _ in range(n):
        lines = lines[1:] != lines[:-1] if lines.dtype == bool else lines[1:] - lines[:-1]
    return np.moveaxis(lines, 0, axis)


@stand_in("scipy.special", "softmax")
def softmax(real: Any, x: Any, axis: Any = None) -> Any:
    """Each step has the operand's dtype, as in SciPy."""
    x = lifted(x)
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@stand_in("scipy.special", "log_softmax")
def log_softmax(real: Any, x: Any, axis: Any = None) -> Any:
    x = lifted(x)
    top = x.max(axis, keepdims=True)
    gaps = x - np.where(np.abs(top) < math.inf, top, 0)
    return gaps - np.log(np.exp(gaps).sum(axis, keepdims=True))


@stand_in("scipy.special", "logsumexp")
def logsumexp(real: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    a = np.atleast_1d(lifted(a))
    return reductions.logsumexp(cast(a, probed(real, a, axis)), axis, keepdims)
