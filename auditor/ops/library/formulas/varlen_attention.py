"""Attention over sequences that are packed end to end, with the arguments of `flash_attn_varlen_func`."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from auditor.ops.arguments import Entry, Tensor
from auditor.ops.library.formulas import ready_made
from auditor.ops.library.formulas.attention import attention


def _implied(entries: Mapping[str, Entry], takes: Collection[str]) -> dict[str, Any]:
    return {} if "cu_seqlens_k" in takes else {"kv_tokens": "tokens"}


@ready_made(
    _implied,
    q="tokens kv_heads*group d",
    k="kv_tokens kv_heads d",
    v="kv_tokens kv_heads d",
    cu_seqlens_q=Tensor("batch+1", "int32", offsets="tokens"),
    cu_seqlens_k=Tensor("batch+1", "int32", offsets="kv_tokens", optional=True),
    causal=[False, True],
    scale=[None, 1.0, 0.3],
    window=[None, 1, 3, 32],
    softcap=[None, 2.0, 50.0],
)
def varlen_attention(
    q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any, causal: bool, scale: Any, window: Any, softcap: Any
) -> Any:
    """Attention within each of the sequences that the offsets divide the tokens into.

    A sequence's last query is level with its last key, and a query that sees no key gives zeros.
    """
    spans = (pairwise(x.tolist()) for x in (cu_seqlens_q, cu_seqlens_q if cu_seqlens_k is None else cu_seqlens_k))
    results = []
    for (start, end), (first, last) in zip(*spans, strict=True):
        if start == end or first == last:
            results.append(np.zeros((end - start, q.shape[1], v.shape[2]), q.dtype))
            continue
        own = (x.swapaxes(0, 1) for x in (q[start:end], k[first:last], v[first:last]))
        ahead = np.arange(first - last, 0) - np.arange(start - end, 0)[:, None]
        seen = (ahead <= 0 if causal else True) & (abs(ahead) < (window or np.inf))
        out = attention(*own, False, None if seen.all() else seen, scale, None, None, softcap, False)
        results.append(out.swapaxes(0, 1))
    return np.concatenate(results)
