"""PyTorch's operators that make, join, index, reduce and sort tensors."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import INDEX, Builder, Refusal, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, reductions
from auditor.ops.tracing.torch.table import RULES, as_dtype, format_of, format_of_number, promoted, rule

_COMBINE: dict[str | None, indexing.Combine] = {
    None: "scatter",
    "add": "scatter_add",
    "sum": "scatter_add",
    "amax": "scatter_max",
    "amin": "scatter_min",
}


@rule("full", factory=True)
def full(builder: Builder, shape: Sequence[int], number: Any, dtype: Any = None) -> Value:
    return moves.full(builder, shape, number, format_of_number(number) if dtype is None else format_of(dtype))


def _full_like(x: Value, shape: Sequence[int] | None, number: Any, dtype: Any = None) -> Value:
    return moves.full(x.builder, x.shape if shape is None else shape, number, as_dtype(x, dtype).fmt)


for _name, _number in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    rule(_name, factory=True)(lambda builder, shape, dtype=None, number=_number: full(builder, shape, number, dtype))
    RULES[f"new_{_name}"] = partial(_full_like, number=_number)
    RULES[f"{_name}_like"] = partial(_full_like, shape=None, number=_number)
rule("scalar_tensor", factory=True)(lambda builder, number, dtype=None: full(builder, (), float(number), dtype))
RULES.update(new_full=_full_like, zero=moves.zeros_like)
RULES["full_like"] = lambda x, number, dtype=None: _full_like(x, None, number, dtype)


@rule("arange", factory=True)
def arange(builder: Builder, *ends: Any, dtype: Any = None) -> Value:
    start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
    fmt = format_of_number(start + stop + step) if dtype is None else format_of(dtype)
    places = builder.arange(math.ceil((stop - start) / step))
    places = places if start % 1 == step % 1 == 0 else ew.widened(places.to(format_of_number(0.0)))
    return (places if (start, step) == (0, 1) else places * step + start).to(fmt)


@rule("cat")
def cat(parts: Sequence[Value], dim: int = 0) -> Value:
    return moves.concatenate([x for x in promoted(*parts) if x.shape != (0,)] or parts[:1], dim)


@rule("stack")
def stack(parts: Sequence[Value], dim: int = 0) -> Value:
    return moves.stack(promoted(*parts), dim)


@rule("repeat")
def repeat(x: Value, counts: Sequence[int]) -> Value:
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = x.reshape([each for _, size in pairs for each in (1, size)])
    return moves.broadcast(spread, [each for pair in pairs for each in pair]).reshape(list(map(math.prod, pairs)))


@rule("roll")
def roll(x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        return moves.roll(x.reshape([x.size]), shifts[0], 0).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = moves.roll(x, shift, dim)
    return x


@rule("constant_pad_nd")
def pad(x: Value, widths: Sequence[int], value: float = 0) -> Value:
    return moves.pad(x, list(zip(widths[::2], widths[1::2], strict=True))[::-1], value)


def _above_diagonal(x: Value) -> Value:
    return moves.places(x.builder, x.shape, -1) - moves.places(x.builder, x.shape, -2)


RULES["flip"] = RULES["rev"] = moves.flip
RULES["tril"] = lambda x, diagonal=0: ew.where(_above_diagonal(x) <= diagonal, x, 0)
RULES["triu"] = lambda x, diagonal=0: ew.where(_above_diagonal(x) >= diagonal, x, 0)
RULES["gather"] = lambda x, dim, index, sparse_grad=False: indexing.take_along(x, index, dim)
RULES["index_select"] = lambda x, dim, index: indexing.take(x, index.reshape([index.size]), dim)


def _as_indices(indices: Sequence[Value | None]) -> list[Value | None]:
    """A mask that depends on no input stands for the places where it is set."""
    found: list[Value | None] = []
    for index in indices:
        if index is not None and index.is_bool:
            found += [index.builder.constant(each, INDEX) for each in np.nonzero(index.builder.concrete(index))]
        else:
            found.append(index)
    return found


@rule("index", "_unsafe_index")
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    return indexing.subscript(x, _as_indices(indices))


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(x: Value, indices: Sequence[Any], values: Value, accumulate: bool = False, unsafe: bool = False) -> Value:
    *whole, mask = indices
    if mask is not None and mask.is_bool and values.size == 1 and all(each is None for each in whole):
        mask, values = mask.reshape([*mask.shape, *[1] * (x.ndim - len(whole) - mask.ndim)]), values.reshape([])
        return ew.where(mask, x + values.to(x.fmt) if accumulate else values.to(x.fmt), x)
    return indexing.assign(x, _as_indices(indices), values.to(x.fmt), "scatter_add" if accumulate else "scatter")


@rule("scatter", "scatter_reduce")
def scatter(
    x: Value, dim: int, index: Value, source: Any, reduce: str | None = None, include_self: bool = True
) -> Value:
    if reduce not in _COMBINE:
        raise Refusal.no_rule(f'a scatter with reduce="{reduce}"')
    updates, places = x.like(source), indexing.along(index, index.shape, dim)
    for axis in range(updates.ndim):
        updates = moves.sliced(updates, axis, 0, index.shape[axis])
    if not include_self:
        x = indexing.scatter(x, places, x.like({"amax": -math.inf, "amin": math.inf}.get(str(reduce), 0)), "scatter")
    return indexing.scatter(x, places, updates, _COMBINE[reduce])


RULES["scatter_add"] = partial(scatter, reduce="add")


@rule("index_add")
def index_add(x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    indices = [*[None] * moves.axis_of(x, dim), index.reshape([index.size])]
    return indexing.assign(x, indices, source if alpha == 1 else source * alpha, "scatter_add", wrap=False)


@rule("one_hot")
def one_hot(labels: Value, classes: int = -1) -> Value:
    count = int(labels.builder.concrete(labels).max()) + 1 if classes < 0 else classes
    return labels.reshape([*labels.shape, 1]).equals(labels.builder.arange(count)).to(INDEX)


def _axes(dim: Any) -> Any:
    return None if isinstance(dim, list | tuple) and not dim else dim


def _accumulated(x: Value, dtype: Any) -> Value:
    return x.to(INDEX) if dtype is None and x.fmt.integer else as_dtype(x, dtype)


def _reduction(reduce: Callable[..., Value], cast: Callable[..., Value] = as_dtype) -> Callable[..., Value]:
    return lambda x, dim=None, keepdim=False, dtype=None: reduce(cast(x, dtype), _axes(dim), keepdim)


def _spread(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def of(x: Value, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Value:
        return reduce(x, _axes(dim), keepdim, 1 if correction is None else correction)

    return of


def _with_place(reduce: Callable[..., Value], locate: Callable[..., Value]) -> Callable[..., tuple[Value, Value]]:
    return lambda x, dim, keepdim=False: (reduce(x, dim, keepdim), locate(x, dim, keepdim))


RULES.update(
    {
        "sum": _reduction(reductions.total, _accumulated),
        "prod": _reduction(reductions.product, _accumulated),
        "mean": _reduction(reductions.mean),
        **dict.fromkeys(["amax", "max.default"], _reduction(reductions.greatest)),
        **dict.fromkeys(["amin", "min.default"], _reduction(reductions.least)),
        "argmax": _reduction(reductions.argmax),
        "argmin": _reduction(reductions.argmin),
        "any": _reduction(reductions.any_of),
        "all": _reduction(reductions.all_of),
        "logsumexp": _reduction(reductions.logsumexp),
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
    return reductions.norm(as_dtype(x, dtype), ord, _axes(dim), keepdim)


@rule("cummax")
def cummax(x: Value, dim: int) -> tuple[Value, Value]:
    values = reductions.scan("cumulative_max", x, dim)
    places = ew.where(x.equals(values), moves.places(x.builder, x.shape, dim), 0)
    return values, reductions.scan("cumulative_max", places, dim)


@rule("cummin")
def cummin(x: Value, dim: int) -> tuple[Value, Value]:
    values, places = cummax(-x, dim)
    return -values, places


@rule("logcumsumexp")
def logcumsumexp(x: Value, dim: int) -> Value:
    lines = moves.move_axis(x, dim, -1)
    square = moves.broadcast(lines.reshape([*lines.shape[:-1], 1, -1]), [*lines.shape, lines.shape[-1]])
    return moves.move_axis(reductions.logsumexp(ew.where(_above_diagonal(square) <= 0, square, -math.inf), -1), -1, dim)


@rule("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: bool | None = False) -> tuple[Value, Value]:
    return reductions.sort(x, dim, descending), reductions.argsort(x, dim, descending, bool(stable))


@rule("topk")
def topk(x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Value, Value]:
    if not sorted:
        raise Refusal("uses topk with sorted=False, whose order is not defined: sort both its result and the kernel's")
    return reductions.top(x, k, dim, largest)
