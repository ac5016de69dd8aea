"""PyTorch's operators that reduce, scan and sort."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import BOOL, INDEX, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, products, reductions
from auditor.ops.tracing.torch.table import RULES, as_dtype, promoted, rule


def _axes(dim: Any) -> Any:
    return None if isinstance(dim, list | tuple) and not dim else dim


def _accumulated(x: Value, dtype: Any) -> Value:
    return x.to(INDEX) if dtype is None and x.fmt.integer else as_dtype(x, dtype)


def _reduction(reduce: Callable[..., Value], cast: Callable[..., Value] = as_dtype) -> Callable[..., Value]:
    return lambda x, dim=None, keepdim=False, dtype=None: reduce(cast(x, dtype), _axes(dim), keepdim)


def _floating(x: Value, dtype: Any) -> Value:
    if (x := as_dtype(x, dtype)).fmt.integer:
        raise TypeError(f"this reduction needs floating-point numbers, not {x.fmt}")
    return x


def _of_flags(reduce: Callable[..., Value]) -> Callable[..., Value]:
    """An empty list of axes means none here, and uint8 stays uint8."""
    return lambda x, dim=None, keepdim=False: reduce(x, dim, keepdim).to(x.fmt if x.fmt.name == "uint8" else BOOL)


def _spread(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def of(x: Value, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Value:
        return reduce(_floating(x, None), _axes(dim), keepdim, 1 if correction is None else correction)

    return of


def _with_place(reduce: Callable[..., Value], locate: Callable[..., Value]) -> Callable[..., tuple[Value, Value]]:
    return lambda x, dim, keepdim=False: (reduce(x, dim, keepdim), locate(x, dim, keepdim))


RULES.update(
    {
        "sum": _reduction(reductions.total, _accumulated),
        "prod": _reduction(reductions.product, _accumulated),
        "mean": _reduction(reductions.mean, _floating),
        **dict.fromkeys(["amax", "max.default"], _reduction(reductions.greatest)),
        **dict.fromkeys(["amin", "min.default"], _reduction(reductions.least)),
        "argmax": _reduction(reductions.argmax),
        "argmin": _reduction(reductions.argmin),
        "any": _of_flags(reductions.any_of),
        "all": _of_flags(reductions.all_of),
        "logsumexp": _reduction(reductions.logsumexp, lambda x, dtype: promoted(x, floating=True)[0]),
        "logcumsumexp": products.running_logsumexp,
        "max.dim": _with_place(reductions.greatest, reductions.argmax),
        "min.dim": _with_place(reductions.least, reductions.argmin),
        "var.correction": _spread(reductions.variance),
        "std.correction": _spread(reductions.deviation),
        "cumsum": lambda x, dim, dtype=None: reductions.scan("cumulative_sum", _accumulated(x, dtype), dim),
        "cumprod": lambda x, dim, dtype=None: reductions.scan("cumulative_product", _accumulated(x, dtype), dim),
    }
)


@rule("var_mean.correction")
def var_mean(x: Value, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> tuple[Value, Value]:
    return RULES["var.correction"](x, dim, correction, keepdim), RULES["mean"](x, dim, keepdim)


@rule("linalg_vector_norm")
def norm(x: Value, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return reductions.norm(_floating(x, dtype), ord, _axes(dim), keepdim)


@rule("cummax")
def cummax(x: Value, dim: int) -> tuple[Value, Value]:
    values = reductions.scan("cumulative_max", x, dim)
    places = ew.where(x.equals(values), moves.places(x.builder, x.shape or [1], dim), 0)
    return values, reductions.scan("cumulative_max", places, dim).reshape(x.shape)


@rule("cummin")
def cummin(x: Value, dim: int) -> tuple[Value, Value]:
    values, places = cummax(x.apply("negate"), dim)
    return values.apply("negate"), places


@rule("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: bool | None = False) -> tuple[Value, Value]:
    lines = x.reshape(x.shape or [1])
    values, indices = indexing.top(lines, lines.shape[dim], dim, descending, "first" if stable else "any")
    return values.reshape(x.shape), indices.reshape(x.shape)


@rule("topk")
def topk(x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Value, Value]:
    return indexing.top(x, k, dim, largest, "any" if sorted else "unsorted") if x.ndim else sort(x)


@rule("kthvalue")
def kthvalue(x: Value, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Value, ...]:
    shape = reductions.total(x, dim, keepdim).shape
    return tuple(moves.sliced(each, dim, k - 1, k).reshape(shape) for each in sort(x.reshape(x.shape or [1]), dim))


RULES["median.dim"] = lambda x, dim, keepdim=False: kthvalue(x, (reductions.count_of(x, dim) + 1) // 2, dim, keepdim)
RULES["median.default"] = lambda x: kthvalue(x.reshape([x.size]), (x.size + 1) // 2)[0]


@rule("nanmedian.dim")
def nanmedian(x: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
    shape, x = reductions.total(x, dim, keepdim).shape, x.reshape(x.shape or [1])
    count = reductions.total((~ew.isnan(x)).to(INDEX), dim, True)
    middle = ew.floor_divide(ew.maximum(count - 1, 0), 2)
    value, place = (indexing.take_along(each, middle, dim) for each in sort(ew.where(ew.isnan(x), math.inf, x), dim))
    return ew.where(count > 0, value, math.nan).reshape(shape), place.reshape(shape)


RULES["nanmedian.default"] = lambda x: nanmedian(x.reshape([x.size]), 0)[0]


@rule("histc")
@ew.fused
def histc(x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    """With no range it takes that of the data, or 1 to either side of data that are all alike."""
    x, low, high = x.reshape([x.size]), x.like(min), x.like(max)
    if min == max and x.size:
        low, high = reductions.least(x), reductions.greatest(x)
    low, high = ew.where(low.equals(high), low - 1, low), ew.where(low.equals(high), high + 1, high)
    places = ew.clamp(((x - low) * bins / (high - low)).apply("floor"), 0, bins - 1)
    members = places.equals(x.builder.arange(bins).to(x.fmt).reshape([bins, 1])) & (x >= low) & (x <= high)
    return reductions.total(members.to(x.fmt), -1)


@rule("_cdist_forward")
def distances(a: Value, b: Value, order: float, mode: Any = None) -> Value:
    rows, columns = a.reshape([*a.shape[:-1], 1, a.shape[-1]]), b.reshape([*b.shape[:-2], 1, *b.shape[-2:]])
    return reductions.norm(rows - columns, order if a.shape[-1] else 1, -1)


@rule("_pdist_forward")
def pairwise_distances(x: Value, order: float = 2) -> Value:
    pairs = (x.builder.constant(each, INDEX) for each in np.triu_indices(x.shape[0], 1))
    return indexing.subscript(distances(x, x, order), list(pairs))
