"""Flash attention in Triton, with its backward pass: `auditor run examples/flash_attention.py`. It needs a GPU."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

import auditor

WIDEST_HEAD = 64
SIZES = ["queries", "keys", "d", "causal"]
"""Triton would otherwise compile again for each mix of these that are 1 or a multiple of 16."""


@auditor.op(q="batch heads queries d", k="batch heads keys d", v="batch heads keys d", causal=[False, True])
def attention(q, k, v, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


@triton.jit
def places(head, rows, length, d, D: tl.constexpr):
    """The offsets of some rows of one head, and which of them exist."""
    columns = tl.arange(0, D)[None, :]
    return (head * length + rows[:, None]) * d + columns, (rows[:, None] < length) & (columns < d)


@triton.jit
def tile(x, head, rows, length, d, D: tl.constexpr):
    offsets, inside = places(head, rows, length, d, D)
    return tl.load(x + offsets, inside, other=0.0)


@triton.jit
def visible(rows, columns, queries, keys, causal):
    inside = (rows[:, None] < queries) & (columns[None, :] < keys)
    return inside & ((causal == 0) | (columns[None, :] <= rows[:, None]))


@triton.jit(do_not_specialize=SIZES)
def forward(q, k, v, out, tops, totals, scale, queries, keys, d, causal, BLOCK: tl.constexpr, D: tl.constexpr):
    head, block = tl.program_id(0) // tl.cdiv(queries, BLOCK), tl.program_id(0) % tl.cdiv(queries, BLOCK)
    rows = block * BLOCK + tl.arange(0, BLOCK)
    q_tile = tile(q, head, rows, queries, d, D)
    top, total = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    weighted = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, keys, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        scores = tl.dot(q_tile, tl.trans(tile(k, head, columns, keys, d, D))) * scale
        scores = tl.where(visible(rows, columns, queries, keys, causal), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        shift = tl.where(new_top == -float("inf"), 0.0, new_top)
        weights, shrink = tl.exp(scores - shift[:, None]), tl.exp(top - shift)
        total = total * shrink + tl.sum(weights, 1)
        weighted = tl.dot(weights.to(q_tile.dtype), tile(v, head, columns, keys, d, D), weighted * shrink[:, None])
        top = new_top
    offsets, inside = places(head, rows, queries, d, D)
    tl.store(out + offsets, weighted / total[:, None], inside)
    tl.store(tops + head * queries + rows, top, rows < queries)
    tl.store(totals + head * queries + rows, total, rows < queries)


@triton.jit
def slopes(q_tile, k_tile, v_tile, out_tile, grad_tile, top, total, seen, scale):
    """One tile of the attention weights, and of the gradient of the scaled scores."""
    weights = tl.where(seen, tl.exp(tl.dot(q_tile, tl.trans(k_tile)) * scale - top[:, None]) / total[:, None], 0.0)
    mean = tl.sum(out_tile.to(tl.float32) * grad_tile.to(tl.float32), 1)
    grad_scores = tl.where(seen, weights * (tl.dot(grad_tile, tl.trans(v_tile)) - mean[:, None]), 0.0)
    return weights.to(q_tile.dtype), grad_scores.to(q_tile.dtype)


@triton.jit(do_not_specialize=SIZES)
def backward(
    q, k, v, out, grad, tops, totals, first, second, scale, queries, keys, d, causal,
    OF_KEYS: tl.constexpr, BLOCK: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """Writes one block of the gradient of q to `first`, or with OF_KEYS those of k and v to `first` and `second`."""
    own, other = (keys, queries) if OF_KEYS else (queries, keys)
    head, block = tl.program_id(0) // tl.cdiv(own, BLOCK), tl.program_id(0) % tl.cdiv(own, BLOCK)
    held = block * BLOCK + tl.arange(0, BLOCK)
    grad_first, grad_second = tl.zeros((BLOCK, D), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, other, BLOCK):
        rows = start + tl.arange(0, BLOCK) if OF_KEYS else held
        columns = held if OF_KEYS else start + tl.arange(0, BLOCK)
        q_tile, grad_tile = tile(q, head, rows, queries, d, D), tile(grad, head, rows, queries, d, D)
        k_tile, v_tile = tile(k, head, columns, keys, d, D), tile(v, head, columns, keys, d, D)
        top = tl.load(tops + head * queries + rows, rows < queries, other=0.0)
        total = tl.load(totals + head * queries + rows, rows < queries, other=1.0)
        out_tile, seen = tile(out, head, rows, queries, d, D), visible(rows, columns, queries, keys, causal)
        weights, grad_scores = slopes(q_tile, k_tile, v_tile, out_tile, grad_tile, top, total, seen, scale)
        if OF_KEYS:
            grad_first = tl.dot(tl.trans(grad_scores), q_tile, grad_first)
            grad_second = tl.dot(tl.trans(weights), grad_tile, grad_second)
        else:
            grad_first = tl.dot(grad_scores, k_tile, grad_first)
    offsets, inside = places(head, held, own, d, D)
    tl.store(first + offsets, grad_first * scale, inside)
    if OF_KEYS:
        tl.store(second + offsets, grad_second, inside)


class FlashAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, causal, block):
        (batch, heads, queries, d), keys = q.shape, k.shape[2]
        out = torch.empty_like(q)
        tops, totals = q.new_empty((2, batch, heads, queries), dtype=torch.float32)
        ctx.sizes, ctx.block = (d**-0.5, queries, keys, d, int(causal)), block
        forward[(batch * heads * triton.cdiv(queries, block),)](
            q, k, v, out, tops, totals, *ctx.sizes, block, WIDEST_HEAD
        )
        ctx.save_for_backward(q, k, v, out, tops, totals)
        return out

    @staticmethod
    def backward(ctx, grad):
        q, k, v, out, tops, totals = ctx.saved_tensors
        grad_q, grad_k, grad_v = map(torch.empty_like, (q, k, v))
        given = (q, k, v, out, grad.contiguous(), tops, totals)
        for of_keys, first in ((False, grad_q), (True, grad_k)):
            blocks = first.shape[0] * first.shape[1] * triton.cdiv(first.shape[2], ctx.block)
            backward[(blocks,)](*given, first, grad_v, *ctx.sizes, of_keys, ctx.block, WIDEST_HEAD)
        return grad_q, grad_k, grad_v, None, None


@auditor.target(
    attention,
    dtypes=["float16", "bfloat16"],
    backward=True,
    layouts=dict.fromkeys("qkv", "contiguous"),
    limits={"d": (1, WIDEST_HEAD)},
    shapes=[{"batch": 1, "heads": 2, "queries": 300, "keys": 300, "d": 64}],
    configs={"block": [32, 64]},
)
def flash_attention(q, k, v, causal, block):
    return FlashAttention.apply(q, k, v, causal, block)
