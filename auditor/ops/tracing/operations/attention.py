"""Scaled dot-product attention and its gradient, with the roundings that fused kernels make."""

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import moves, reductions
from auditor.ops.tracing.operations.elementwise import allowing, widened
from auditor.ops.tracing.operations.products import matmul, transposed

_SPARE_ROUNDINGS = 2.0**-7


def attention(q: Value, k: Value, v: Value, bias: Value | None, scale: float) -> Value:
    """softmax(scale·q@kᵀ + bias)@v. A mask is a bias of −Inf, and a row with nothing else has no value.

    The weights are rounded to the operands' format before they meet v, and their sum may be taken before that or after.
    The gradient may use those rounded weights. It takes each row's Σ dP·P from the stored output, as Σ dO·O, and
    rounds dS before or after scaling it.
    """
    fmt, (wide_q, wide_k, wide_v) = q.fmt, map(widened, (q, k, v))
    narrow = fmt != wide_q.fmt
    scores = matmul(wide_q, transposed(wide_k)) * scale
    weights = reductions.softmax(scores if bias is None else scores + bias.to(scores.fmt))
    stored = weights.to(fmt).to(scores.fmt)
    result = matmul(stored, wide_v)
    # The rounded weights add up to 1 within a rounding and an underflow for each key. The margin pays for a few.
    roundings = 1 + max(k.shape[-2] * fmt.least_normal - _SPARE_ROUNDINGS, 0)
    result = (allowing(result, result, roundings, fmt) if narrow else result).to(fmt)

    def gradient(grad: Value) -> list[Value]:
        wide = widened(grad)
        along_v = matmul(wide, transposed(wide_v))
        along_scores = stored * (along_v - reductions.total(wide * widened(result), -1, True))
        scaled = widened((widened(along_scores.to(fmt)) * scale).to(fmt))
        gradients = [matmul(scaled, wide_k), matmul(transposed(scaled), wide_q), matmul(transposed(stored), wide)]
        return [each.to(fmt) for each in (*gradients, along_scores)]

    return q.builder.with_gradient(result, [q, k, v, *[bias] * (bias is not None)], gradient)  # type: ignore[list-item]


def with_shared_heads(x: Value, heads: int) -> Value:
    """Keys or values of shape (..., kv_heads, seq, d), with each head repeated for its group of query heads."""
    *batch, own, length, width = x.shape
    if heads % own:
        raise ValueError(f"{own} heads do not divide {heads}")
    repeated = moves.broadcast(x.reshape([*batch, own, 1, length, width]), [*batch, own, heads // own, length, width])
    return repeated.reshape([*batch, heads, length, width])
