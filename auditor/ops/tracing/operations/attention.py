"""Scaled dot-product attention and its gradient, with the roundings that fused kernels make."""

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import moves, reductions
from auditor.ops.tracing.operations.elementwise import allowing, where, widened
from auditor.ops.tracing.operations.products import matmul, transposed

_SPARE_ROUNDINGS = 2.0**-7


def attention(q: Value, k: Value, v: Value, bias: Value | None, scale: float) -> Value:
    """softmax(scale·q@kᵀ + bias)@v. A mask is a bias of −Inf, and a row with nothing else has no value."""
    return attention_and_scores(q, k, v, bias, scale)[0]


def attention_and_scores(
    q: Value, k: Value, v: Value, bias: Value | None, scale: float, cap: float | None = None, empty: Value | None = None
) -> tuple[Value, Value]:
    """Attention, and what its softmax is taken of. A `cap` makes the scores cap·tanh(scores/cap) before the bias.

    The rows that `empty` flags are multiplied by zero.

    The weights are rounded to the operands' format before they meet v, and their sum may be taken before that or after.
    The gradient may use those rounded weights. It takes each row's Σ dP·P from the stored output, as Σ dO·O, and
    rounds dS before or after scaling it.
    """
    fmt, (wide_q, wide_k, wide_v) = q.fmt, map(widened, (q, k, v))
    narrow = fmt != wide_q.fmt
    scores = matmul(wide_q, transposed(wide_k)) * scale
    squashed = (scores / cap).apply("tanh") if cap else None
    scores = squashed * cap if squashed is not None and cap else scores
    scores = scores if bias is None else scores + bias.to(scores.fmt)
    stored = reductions.softmax(scores).to(fmt).to(scores.fmt)
    result = matmul(stored, wide_v)
    # The rounded weights add up to 1 within a rounding and an underflow for each key. The margin pays for a few.
    roundings = 1 + max(k.shape[-2] * fmt.least_normal - _SPARE_ROUNDINGS, 0)
    result = _emptied(allowing(result, result, roundings, fmt) if narrow else result, empty).to(fmt)

    def gradient(grad: Value) -> list[Value]:
        wide = _emptied(widened(grad), empty)
        along_v = matmul(wide, transposed(wide_v))
        along_scores = stored * (along_v - reductions.total(wide * widened(result), -1, True))
        uncapped = along_scores if squashed is None else widened(along_scores.to(fmt)) * (1 - squashed * squashed)
        scaled = widened((widened(uncapped.to(fmt)) * scale).to(fmt))
        gradients = [matmul(scaled, wide_k), matmul(transposed(scaled), wide_q), matmul(transposed(stored), wide)]
        return [each.to(fmt) for each in (*gradients, along_scores)]

    operands = [q, k, v] if bias is None else [q, k, v, bias]
    return q.builder.with_gradient(result, operands, gradient), scores


def _emptied(x: Value, empty: Value | None) -> Value:
    """A kernel may skip such a row or give it weights of zero, so a NaN in it may survive and need not."""
    return x if empty is None else where(empty, x * 0, x)


def with_shared_heads(x: Value, heads: int) -> Value:
    """Keys or values of shape (..., kv_heads, seq, d), with each head repeated for its group of query heads."""
    *batch, own, length, width = x.shape
    if heads % own:
        raise ValueError(f"{own} heads do not divide {heads}")
    repeated = moves.broadcast(x.reshape([*batch, own, 1, length, width]), [*batch, own, heads // own, length, width])
    return repeated.reshape([*batch, heads, length, width])
