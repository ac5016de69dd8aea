"""PyTorch's products, convolutions, pools, norms, losses and attention."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import INDEX, Refusal, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, products, reductions
from auditor.ops.tracing.operations.attention import attention, with_shared_heads
from auditor.ops.tracing.torch.table import RULES, as_dtype, format_of, rule
from oracles.formats import FORMATS

_NONE, _MEAN = 0, 1
"""PyTorch's codes for a loss's reduction. The third is the sum."""


@rule("matmul", "mm", "bmm", "mv", "dot")
def matmul(a: Value, b: Value, out_dtype: Any = None) -> Value:
    if a.fmt != b.fmt:
        raise TypeError(f"a matrix product needs operands of one dtype, not {a.fmt} and {b.fmt}")
    return products.matmul(a, b, None if out_dtype is None else format_of(out_dtype))


@rule("addmm", "baddbmm", "addmv")
@ew.fused
def addmm(addend: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    product = matmul(a, b) if alpha == 1 else matmul(a, b) * alpha
    return product + (addend if beta == 1 else addend * beta) if beta else product


@rule("linear")
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    weight = products.transposed(weight) if weight.ndim > 1 else weight
    plain = matmul(x, weight)
    return plain if bias is None else addmm(bias, x, weight)


RULES["_int_mm"] = lambda a, b: products.matmul(a, b, FORMATS["int32"])
RULES["einsum"] = lambda equation, operands, path=None: products.einsum(equation, *operands)
RULES["softmax"] = lambda x, dim, dtype=None: reductions.softmax(as_dtype(x, dtype), dim)
RULES["log_softmax"] = lambda x, dim, dtype=None: reductions.log_softmax(as_dtype(x, dtype), dim)
RULES["_softmax"] = lambda x, dim, widen: reductions.softmax(ew.widened(x) if widen else x, dim)
RULES["_log_softmax"] = lambda x, dim, widen: reductions.log_softmax(ew.widened(x) if widen else x, dim)


def _each(values: Sequence[int] | int, rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


@rule("convolution")
def convolution(x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    transposed, groups, rank = options[3], options[5], x.ndim - 2
    steps, padding, dilations, extra = (_each(options[at] or 0, rank) for at in (0, 1, 2, 4))
    if not transposed:
        return products.convolution(x, weight, bias, steps, [(each, each) for each in padding], dilations, groups)
    inputs, outputs, *window = weight.shape
    weight = moves.move_axis(weight.reshape([groups, inputs // groups, outputs, *window]), 1, 2)
    weight = moves.flip(weight.reshape([groups * outputs, inputs // groups, *window]), range(2, x.ndim))
    edges = [dilation * (size - 1) - pad for size, dilation, pad in zip(window, dilations, padding, strict=True)]
    spread = [(edge, edge + more, step - 1) for edge, more, step in zip(edges, extra, steps, strict=True)]
    return products.convolution(x, weight, bias, [1] * rank, spread, dilations, groups)


def _windows(
    rank: int, x: Value, window: Any, steps: Any, padding: Any, dilations: Any, ceil: bool, fill: float
) -> Value:
    """With `ceil`, a last window may hang over the end, as long as it begins inside x or its leading padding."""
    window, steps, padding, dilations = (_each(each, rank) for each in (window, steps or window, padding, dilations))
    widths = []
    for length, size, step, pad, dilation in zip(x.shape[-rank:], window, steps, padding, dilations, strict=True):
        room = length + 2 * pad - (size - 1) * dilation - 1
        if 2 * pad > size:
            raise ValueError("the padding should be at most half of the window")
        widths.append((pad, pad + (-room % step if ceil and room + -room % step < length + pad else 0)))
    return products.pooling_windows(x, window, steps, widths, dilations, fill)


def _max_pool(
    rank: int, x: Value, window: Any, steps: Any = (), padding: Any = 0, dilations: Any = 1, ceil: bool = False
) -> Any:
    lowest = x.fmt.lowest if x.fmt.integer else -math.inf
    values = _windows(rank, x, window, steps, padding, dilations, ceil, lowest)
    space = x.builder.arange(math.prod(x.shape[-rank:])).reshape(x.shape[-rank:])
    places = moves.broadcast(_windows(rank, space, window, steps, padding, dilations, ceil, 2.0**60), values.shape)
    chosen = indexing.take_along(places, reductions.argmax(values, -1, keep=True, first=False), -1)
    return reductions.greatest(values, -1), chosen.reshape(values.shape[:-1])


def _average_pool(
    rank: int,
    x: Value,
    window: Any,
    steps: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    padded: bool = True,
    divisor: Any = None,
) -> Value:
    sums = reductions.total(_windows(rank, ew.widened(x), window, steps, padding, 1, ceil, 0), -1)
    counted = moves.full(x.builder, x.shape[-rank:], 1, INDEX)
    counts = reductions.total(_windows(rank, counted, window, steps, padding, 1, ceil, 0), -1)
    if padded:  # the padding counts, but not what hangs over its end
        counted = moves.pad(counted, [(each, each) for each in _each(padding, rank)], 1)
        counts = reductions.total(_windows(rank, counted, window, steps, 0, 1, ceil, 0), -1)
        for axis in range(-rank, 0):
            counts = moves.sliced(counts, axis, 0, sums.shape[axis])
    return (sums / (divisor or counts.to(sums.fmt))).to(x.fmt)


@ew.fused
def _adaptive_average_pool(x: Value, sizes: Sequence[int]) -> Value:
    for axis, count in zip(range(-len(sizes), 0), sizes, strict=True):
        ends = [(at * x.shape[axis] // count, -(-(at + 1) * x.shape[axis] // count)) for at in range(count)]
        x = moves.concatenate([reductions.mean(moves.sliced(x, axis, *each), axis, True) for each in ends], axis)
    return x


for _rank in (1, 2, 3):
    RULES[f"max_pool{_rank}d_with_indices"] = partial(_max_pool, _rank)
    RULES[f"max_pool{_rank}d"] = lambda *args, rank=_rank: _max_pool(rank, *args)[0]
    RULES[f"avg_pool{_rank}d"] = partial(_average_pool, _rank)
    RULES[f"adaptive_avg_pool{_rank}d"] = _adaptive_average_pool


@ew.fused
def _standardised(x: Value, axes: Sequence[int], eps: float) -> Value:
    return (x - reductions.mean(x, axes, True)) * (reductions.variance(x, axes, True) + eps).apply("rsqrt")


def _affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    """`trailing` is how many axes follow the ones that the weight and the bias have."""
    weight, bias = (
        None if each is None else each.to(x.fmt).reshape([*each.shape, *[1] * trailing]) for each in (weight, bias)
    )
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _last_axes(x: Value, shape: Sequence[int]) -> list[int]:
    if x.shape[-len(shape) :] != tuple(shape):
        raise ValueError(f"an input of shape {x.shape} does not end in {tuple(shape)}")
    return list(range(-len(shape), 0))


@rule("layer_norm")
@ew.fused
def layer_norm(
    x: Value, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Value:
    return _affine(_standardised(x, _last_axes(x, shape), eps), weight, bias)


@rule("rms_norm")
@ew.fused
def rms_norm(x: Value, shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Value:
    squares = reductions.mean(x * x, _last_axes(x, shape), True)
    return _affine(x * (squares + (2 * x.fmt.unit if eps is None else eps)).apply("rsqrt"), weight, None)


@rule("group_norm")
@ew.fused
def group_norm(x: Value, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any) -> Value:
    if x.shape[1] % groups:
        raise ValueError(f"{groups} groups do not divide {x.shape[1]} channels")
    return _affine(
        _standardised(x.reshape([x.shape[0], groups, -1]), [2], eps).reshape(x.shape), weight, bias, x.ndim - 2
    )


def _channel_norm(
    first_axes: list[int], x: Value, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any
) -> Value:
    own_statistics, _, eps, *_ = options
    if own_statistics and mean is not None and x.builder.varies[mean.number]:
        raise Refusal.no_rule("the update of running statistics that are its own arguments")
    wide, trailing = ew.widened(x), x.ndim - 2
    if own_statistics:
        wide = _standardised(wide, [*first_axes, *range(2, x.ndim)], eps)
    else:
        wide = _affine(
            _affine(wide, None, -mean, trailing), (ew.widened(variance) + eps).apply("rsqrt"), None, trailing
        )
    return _affine(wide, weight, bias, trailing).to(x.fmt)


RULES.update(batch_norm=partial(_channel_norm, [0]), instance_norm=partial(_channel_norm, []))


@rule("embedding")
def embedding(
    table: Value, indices: Value, padding: int = -1, by_frequency: bool = False, sparse: bool = False
) -> Value:
    if by_frequency:
        raise Refusal.no_rule("an embedding with scale_grad_by_freq")
    rows = indexing.take(table, indices, 0)
    return (
        rows if padding < 0 else ew.where(indices.reshape([*indices.shape, 1]).equals(padding), ew.detach(rows), rows)
    )


@rule("nll_loss_nd", "nll_loss")
@ew.fused
def nll_loss(
    x: Value, labels: Value, weight: Value | None = None, reduction: int = _MEAN, ignored: int = -100
) -> Value:
    counted, axis = ~labels.equals(ignored), min(x.ndim - 1, 1)
    if labels.shape != x.shape[:axis] + x.shape[axis + 1 :]:
        raise ValueError(f"labels of shape {labels.shape} do not suit an input of shape {x.shape}")
    labels = ew.where(counted, labels, 0)
    picked = -indexing.take_along(moves.move_axis(x, axis, -1), labels.reshape([*labels.shape, 1]), -1).reshape(
        labels.shape
    )
    weights = counted.to(x.fmt) if weight is None else ew.where(counted, indexing.take(weight, labels, 0), 0)
    losses = ew.where(counted, picked if weight is None else picked * weights, 0)
    if reduction == _NONE:
        return losses
    return (
        reductions.total(losses) / ew.detach(reductions.total(weights))
        if reduction == _MEAN
        else reductions.total(losses)
    )


@rule("cross_entropy_loss")
def cross_entropy(
    logits: Value,
    labels: Value,
    weight: Any = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Value:
    axis = min(logits.ndim - 1, 1)
    logs, classes = reductions.log_softmax(logits, axis), logits.shape[axis]
    weighted = _affine(logs, weight, None, logits.ndim - 1 - axis)
    if not labels.fmt.integer:
        shares = labels * (1 - smoothing) + smoothing / classes if smoothing else labels
        losses = -reductions.total(weighted * shares.to(logs.fmt), axis)
        return losses if reduction == _NONE else (reductions.mean if reduction == _MEAN else reductions.total)(losses)
    loss = nll_loss(logs, labels, weight, reduction, ignored)
    if not smoothing:
        return loss
    uniform = ew.where(labels.equals(ignored), 0, -reductions.total(weighted, axis))
    uniform = uniform if reduction == _NONE else reductions.total(uniform)
    if reduction == _MEAN:
        uniform = uniform / nll_loss(moves.full(logs.builder, logs.shape, -1, logs.fmt), labels, weight, 2, ignored)
    return loss * (1 - smoothing) + uniform * (smoothing / classes)


@rule("dropout", "feature_dropout", "alpha_dropout")
def dropout(x: Value, share: float, training: bool) -> Value:
    if training and share:
        raise Refusal.random("dropout")
    return x


@rule("scaled_dot_product_attention")
def scaled_dot_product_attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    dropped: float = 0.0,
    causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    dropout(q, dropped, True)
    if enable_gqa:
        k, v = (with_shared_heads(x, q.shape[-3]) for x in (k, v))
    if causal:
        if mask is not None:
            raise ValueError("attn_mask cannot be given with is_causal=True")
        mask = q.builder.arange(k.shape[-2]) <= moves.places(q.builder, q.shape, -2)
    bias = ew.where(mask, q.like(0), -math.inf) if mask is not None and mask.is_bool else mask
    return attention(q, k, v, bias, q.shape[-1] ** -0.5 if scale is None else scale)
