"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made, special, stored, wide
from auditor.ops.library.formulas.reductions import logsumexp
from auditor.ops.tracing.numpy.composites import saved, traced_as, unspecified
from auditor.ops.tracing.operations.attention import attention_and_scores

_SCORES = "batch kv_heads*group seq kv_seq"


@ready_made(
    q="batch kv_heads*group seq d",
    k="batch kv_heads kv_seq d",
    v="batch kv_heads kv_seq d",
    causal=[False, True],
    mask=Tensor(_SCORES, "bool", optional=True),
    scale=[None, 1.0, 0.3],
    bias=Tensor(_SCORES, optional=True, requires_grad=False),
    window=[None, 1, 3, 32],
    softcap=[None, 2.0, 50.0],
    lse=[False],
)
def attention(
    q: Any, k: Any, v: Any, causal: Any, mask: Any, scale: Any, bias: Any, window: Any, softcap: Any, lse: bool
) -> Any:
    """softmax(scale · q@kᵀ + bias) @ v, over the keys that each query may see.

    A query that sees no key gives zeros, and its logsumexp may be anything.
    """
    if causal not in (False, True, "top-left", "bottom-right"):
        raise ValueError(f'causal must be False, True, "top-left" or "bottom-right", not {causal!r}')
    if q.ndim > 2 and k.shape[-3] not in (1, q.shape[-3]):
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    added = _added_to_scores(q, k, causal, window, [each for each in (mask, bias) if each is not None])
    sees_a_key = mask is None and bias is None and (k.shape[-2] >= q.shape[-2] or (causal is True and window is None))
    empty = None if added is None or sees_a_key else (added == -np.inf).all(-1, keepdims=True)
    added = added if empty is None else np.where(empty, 0, added)
    out, scores = _attention(q, k, v, added, q.shape[-1] ** -0.5 if scale is None else scale, softcap, empty)
    if not lse:
        return out
    return out, saved(logsumexp(scores) if empty is None else unspecified(empty[..., 0], logsumexp(scores)))


def _added_to_scores(q: Any, k: Any, causal: Any, window: Any, masks: list[Any]) -> Any:
    """The sum of the additive masks, with −Inf for each key that is hidden. None if there is neither."""
    (seq, kv_seq), zero = (q.shape[-2], k.shape[-2]), np.zeros((), wide(q).dtype)
    own, keys = np.arange(seq)[:, None] + (kv_seq - seq) * (causal == "bottom-right"), np.arange(kv_seq)
    visible = [each for each in masks if each.dtype == bool] + ([keys <= own] if causal else [])
    visible += [] if window is None else [own - window < keys, keys < own + window]
    additive = [wide(each) for each in masks if each.dtype != bool]
    added = sum(additive[1:], additive[0]) if additive else zero
    for flags in visible:
        added = np.where(flags, added, zero - np.inf)
    return added if masks or visible else None


@traced_as(attention_and_scores)
def _attention(q: Any, k: Any, v: Any, added: Any, scale: float, softcap: Any, empty: Any) -> Any:
    scores = wide(q) @ wide(k).swapaxes(-1, -2) * scale
    scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + (0 if added is None else added)
    out = special().softmax(scores, -1) @ wide(v)
    return stored(out if empty is None else np.where(empty, 0, out), q), scores
