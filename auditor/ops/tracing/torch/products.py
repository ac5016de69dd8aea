"""PyTorch's products, convolutions and attention."""

import math
from itertools import pairwise
from typing import Any

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import moves, products, reductions
from auditor.ops.tracing.operations.attention import attention, with_shared_heads
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.table import (
    RULES,
    as_dtype,
    for_each_axis,
    format_of,
    promoted,
    rule,
)
from oracles.formats import FORMATS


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


@rule("addbmm")
def addbmm(addend: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    """PyTorch adds one product at a time, and so rounds the result after each."""
    result = moves.broadcast(addend * beta if beta else addend.like(0), (a.shape[1], b.shape[2]))
    for at in range(a.shape[0]):
        left, right = (moves.sliced(x, 0, at, at + 1).reshape(x.shape[1:]) for x in (a, b))
        result = addmm(result, left, right, 1, alpha)
    return result


@rule("bilinear")
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None = None) -> Value:
    result = products.einsum("...i,oij,...j->...o", a, weight, b)
    return result if bias is None else result + bias


@rule("linear")
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """Unless x is a matrix, PyTorch may round the product before it adds the bias."""
    weight = products.transposed(weight) if weight.ndim > 1 else weight
    plain = matmul(x, weight)
    if bias is None:
        return plain
    return addmm(bias, x, weight).to(x.fmt) if x.ndim == 2 else plain + bias.to(x.fmt)


@rule("_scaled_mm")
def scaled_mm(
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Value:
    whole = scale_a.size == scale_b.size == 1
    by_lines = (scale_a.shape, scale_b.shape) == ((a.shape[0], 1), (1, b.shape[1]))
    if scale_result is not None or scale_a.fmt.name != "float32" or not (whole or by_lines):
        raise Refusal.no_rule("_scaled_mm with scales by blocks, or of its result")
    result = products.matmul(a, b, scale_a.fmt) * scale_a * scale_b
    return (result if bias is None else result + bias.to(result.fmt)).to(as_dtype(a, out_dtype).fmt)


@rule("_grouped_mm")
def grouped_mm(a: Value, b: Value, offs: Value | None = None, bias: Any = None, out_dtype: Any = None) -> Value:
    """`offs` has each group's end: among a's rows, b's columns, or their common axis if both are matrices."""
    if bias is not None:
        raise Refusal.no_rule("_grouped_mm with a bias")
    if offs is None:
        return matmul(a, b, out_dtype)
    axes = {(2, 3): (0, None), (3, 2): (None, 1), (2, 2): (1, 0)}[a.ndim, b.ndim]
    ends, parts = a.builder.concrete(offs).tolist(), []
    for at, span in enumerate(pairwise([0, *ends])):
        own = (
            moves.sliced(x, 0, at, at + 1).reshape(x.shape[1:]) if axis is None else moves.sliced(x, axis, *span)
            for x, axis in zip((a, b), axes, strict=True)
        )
        parts.append(matmul(*own, out_dtype))  # type: ignore[call-arg]
    if None not in axes:
        return moves.stack(parts, 0)
    if ends[-1] != (a.shape[0], b.shape[-1])[a.ndim == 3]:
        raise Refusal.no_rule("_grouped_mm with a part that is in no group")
    return moves.concatenate(parts, int(a.ndim == 3))


RULES["_int_mm"] = lambda a, b: products.matmul(a, b, FORMATS["int32"])
RULES["einsum"] = lambda equation, operands, path=None: products.einsum(equation, *promoted(*operands))
RULES["softmax"] = lambda x, dim, dtype=None: reductions.softmax(as_dtype(x, dtype), dim)
RULES["log_softmax"] = lambda x, dim, dtype=None: reductions.log_softmax(as_dtype(x, dtype), dim)
RULES["_softmax"] = lambda x, dim, widen: reductions.softmax(ew.widened(x) if widen else x, dim)
RULES["_log_softmax"] = lambda x, dim, widen: reductions.log_softmax(ew.widened(x) if widen else x, dim)


@rule("convolution")
def convolution(x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    """On a GPU, PyTorch rounds the convolution before it adds the bias."""
    if x.fmt != weight.fmt:
        raise TypeError(f"a convolution needs operands of one dtype, not {x.fmt} and {weight.fmt}")
    result = _convolved(x, weight, *options)
    return result if bias is None else result + bias.reshape([bias.size, *[1] * (x.ndim - 2)])


def _convolved(x: Value, weight: Value, *options: Any) -> Value:
    transposed, groups, rank = options[3], options[5], x.ndim - 2
    steps, padding, dilations, extra = (for_each_axis(options[at] or 0, rank) for at in (0, 1, 2, 4))
    if not transposed:
        return products.convolution(x, weight, None, steps, [(each, each) for each in padding], dilations, groups)
    inputs, outputs, *window = weight.shape
    weight = moves.move_axis(weight.reshape([groups, inputs // groups, outputs, *window]), 1, 2)
    weight = moves.flip(weight.reshape([groups * outputs, inputs // groups, *window]), range(2, x.ndim))
    edges = [dilation * (size - 1) for size, dilation in zip(window, dilations, strict=True)]
    spread = [(edge, edge + more, step - 1) for edge, more, step in zip(edges, extra, steps, strict=True)]
    # The padding is cut off last, since a gradient multiplies its zeros by the weights, and those may be infinite.
    result = products.convolution(x, weight, None, [1] * rank, spread, dilations, groups)
    for axis, pad in enumerate(padding, 2):
        result = moves.sliced(result, axis, pad, -pad or None)
    return result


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
