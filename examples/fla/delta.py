"""flash-linear-attention's delta rules, against its own references. The kernels normalise the queries and keys."""

from fla.ops import comba, delta_rule, gated_delta_rule, gdn2, kda
from fla.ops.comba.naive import naive_recurrent_comba
from fla.ops.delta_rule.naive import delta_rule_recurrence
from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule
from fla.ops.gdn2.naive import naive_recurrent_gdn2
from fla.ops.kda.naive import naive_recurrent_kda
from fla_common import (
    GATED_BACKWARD,
    HEAD_GATE,
    KEY_GATE,
    OFFSETS,
    RATE,
    STATE,
    TOKENS,
    by_sequence,
    carrying,
    heads_first,
    target,
)

import auditor

PACKED = {"q": TOKENS, "k": TOKENS, "v": TOKENS, "initial_state": STATE, "cu_seqlens": OFFSETS}
SHARE = auditor.Tensor(TOKENS, between=(0, 1))


def unit(x):
    wide = x.float()
    return (wide * (wide.square().sum(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def normalising(initial_state, cu_seqlens):
    return {"use_qk_l2norm_in_kernel": True, **carrying(initial_state, cu_seqlens)}


@auditor.op(**PACKED, beta=RATE)
def delta_rule_reference(q, k, v, beta, initial_state, cu_seqlens):
    naive = heads_first(delta_rule_recurrence)
    return by_sequence(naive, cu_seqlens, unit(q), unit(k), v, beta, initial_state=initial_state)


@target(delta_rule_reference)
def chunk_delta_rule(q, k, v, beta, initial_state, cu_seqlens):
    return delta_rule.chunk_delta_rule(q, k, v, beta, **normalising(initial_state, cu_seqlens))


@target(delta_rule_reference)
def fused_recurrent_delta_rule(q, k, v, beta, initial_state, cu_seqlens):
    return delta_rule.fused_recurrent_delta_rule(q, k, v, beta, **normalising(initial_state, cu_seqlens))


@auditor.op(**PACKED, g=HEAD_GATE, beta=RATE)
def gated_delta_rule_reference(q, k, v, g, beta, initial_state, cu_seqlens):
    naive = naive_recurrent_gated_delta_rule
    return by_sequence(naive, cu_seqlens, unit(q), unit(k), v, beta, g, initial_state=initial_state)


@target(gated_delta_rule_reference)
def chunk_gated_delta_rule(q, k, v, g, beta, initial_state, cu_seqlens):
    return gated_delta_rule.chunk_gated_delta_rule(q, k, v, g, beta, **normalising(initial_state, cu_seqlens))


@auditor.op(**PACKED, g=KEY_GATE, beta=RATE)
def kda_reference(q, k, v, g, beta, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_kda, cu_seqlens, unit(q), unit(k), v, g, beta, initial_state=initial_state)


@target(kda_reference)
def chunk_kda(q, k, v, g, beta, initial_state, cu_seqlens):
    return kda.chunk_kda(q, k, v, g, beta, **normalising(initial_state, cu_seqlens))


@auditor.op(**PACKED, g=KEY_GATE, b=SHARE, w=SHARE)
def gdn2_reference(q, k, v, g, b, w, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_gdn2, cu_seqlens, unit(q), unit(k), v, g, b, w, initial_state=initial_state)


@target(gdn2_reference)
def chunk_gdn2(q, k, v, g, b, w, initial_state, cu_seqlens):
    return gdn2.chunk_gdn2(q, k, v, g, b, w, **normalising(initial_state, cu_seqlens))


@auditor.op(**PACKED, p=TOKENS, g=HEAD_GATE, beta=RATE)
def comba_reference(q, k, v, p, g, beta, initial_state, cu_seqlens):
    tensors = unit(q), unit(k), v, unit(p), beta, g
    return by_sequence(naive_recurrent_comba, cu_seqlens, *tensors, initial_state=initial_state)


@target(comba_reference, backward=GATED_BACKWARD)
def chunk_comba(q, k, v, p, g, beta, initial_state, cu_seqlens):
    return comba.chunk_comba(q, k, v, p, g, beta, **normalising(initial_state, cu_seqlens))
