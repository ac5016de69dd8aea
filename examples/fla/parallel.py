"""flash-linear-attention's kernels that keep no state, against its own references."""

from fla.ops import attn, based, forgetting_attn, hc, rebased, stickbreaking_attn
from fla.ops.attn.naive import naive_parallel_attn
from fla.ops.based.naive import naive_parallel_based
from fla.ops.forgetting_attn.naive import naive_forgetting_attn
from fla.ops.hc.naive import naive_hc_post, naive_hc_pre
from fla.ops.rebased.naive import naive_parallel_rebased
from fla.ops.stickbreaking_attn.naive import naive_stickbreaking_attn
from fla_common import HEAD_GATE, OFFSETS, TOKENS, by_sequence, heads_first, target

import auditor

GROUPED = {"q": TOKENS, "k": "1 seq 1 32", "v": "1 seq 1 32", "cu_seqlens": OFFSETS}
FEATURES = {"q": "2 seq 2 16", "k": "2 seq 2 16", "v": "2 seq 2 32"}
STREAMS = "seq 4 96"


@auditor.op(**GROUPED)
def attn_reference(q, k, v, cu_seqlens):
    return by_sequence(naive_parallel_attn, cu_seqlens, q.float(), k.float(), v.float()).to(q.dtype)


@target(attn_reference)
def parallel_attn(q, k, v, cu_seqlens):
    return attn.parallel_attn(q, k, v, cu_seqlens=cu_seqlens)


@auditor.op(**GROUPED, g=HEAD_GATE)
def forgetting_attn_reference(q, k, v, g, cu_seqlens):
    return by_sequence(naive_forgetting_attn, cu_seqlens, q, k, v, g)


@target(forgetting_attn_reference)
def parallel_forgetting_attn(q, k, v, g, cu_seqlens):
    return forgetting_attn.parallel_forgetting_attn(q, k, v, g, cu_seqlens=cu_seqlens)


@auditor.op(**GROUPED)
def stickbreaking_attn_reference(q, k, v, cu_seqlens):
    return by_sequence(naive_stickbreaking_attn, cu_seqlens, q, k, v)


@target(stickbreaking_attn_reference)
def parallel_stickbreaking_attn(q, k, v, cu_seqlens):
    return stickbreaking_attn.parallel_stickbreaking_attn(q, k, v, cu_seqlens=cu_seqlens)[0]


@auditor.op(**FEATURES)
def based_reference(q, k, v):
    return heads_first(naive_parallel_based)(q.float(), k.float(), v.float()).to(q.dtype)


@target(based_reference)
def parallel_based(q, k, v):
    return based.parallel_based(q, k, v)


@auditor.op(**FEATURES)
def rebased_reference(q, k, v):
    return heads_first(naive_parallel_rebased)(q.float(), k.float(), v.float()).to(q.dtype)


@target(rebased_reference)
def parallel_rebased(q, k, v):
    return rebased.parallel_rebased(q, k, v, eps=1e-6)  # the reference's, which is not its default


@target(auditor.op(x=STREAMS, pre=auditor.Tensor("seq 4", "float32"))(naive_hc_pre))
def fused_hc_pre(x, pre):
    return hc.fused_hc_pre(x, pre)


MIXES = {"post": auditor.Tensor("seq 4", "float32"), "mixing": auditor.Tensor("seq 4 4", "float32")}


@target(auditor.op(x=STREAMS, branch="seq 96", **MIXES)(naive_hc_post))
def fused_hc_post(x, branch, post, mixing):
    return hc.fused_hc_post(x, branch, post, mixing)
