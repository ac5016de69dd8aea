"""One step of decoding from a paged cache, with the arguments of vLLM and of `flash_attn_with_kvcache`."""

from typing import Any

import numpy as np

from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made
from auditor.ops.library.formulas.attention import attention
from auditor.ops.tracing.numpy.composites import saved

_CACHE = "pages page_size kv_heads d"


@ready_made(
    q="batch kv_heads*group d",
    k_cache=_CACHE,
    v_cache=_CACHE,
    block_table=Tensor("batch max_pages", "int32", below="pages"),
    seq_lens=Tensor("batch", "int32", lengths="max_pages*page_size"),
    scale=[None, 1.0, 0.3],
    window=[None, 1, 3, 32],
    softcap=[None, 2.0, 50.0],
    lse=[False],
)
def paged_attention(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    block_table: Any,
    seq_lens: Any,
    scale: Any,
    window: Any,
    softcap: Any,
    lse: bool,
) -> Any:
    """Attention of each sequence's one query to its keys and values, which lie in the pages that its table lists."""
    results, page_size = [], k_cache.shape[1]
    for at, length in enumerate(seq_lens.tolist()):
        tokens = np.arange(max(length - window, 0) if window else 0, length)
        pages, slots = block_table[at][tokens // page_size], tokens % page_size
        k, v = (cache[pages, slots].swapaxes(0, 1) for cache in (k_cache, v_cache))
        result = attention(q[at][:, None], k, v, False, None, scale, None, None, softcap, lse)
        results.append([each[:, 0] for each in (result if lse else [result])])
    out, *sums = (np.stack(each) for each in zip(*results, strict=True))
    return (out, saved(sums[0])) if lse else out
