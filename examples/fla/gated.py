"""flash-linear-attention's recurrences whose state only decays and grows, against its own references."""

from fla.ops import gla, gsa, hgrn, linear_attn, retention, simple_gla
from fla.ops.gla.naive import naive_recurrent_gla
from fla.ops.gsa.naive import naive_recurrent_gsa
from fla.ops.hgrn.naive import naive_recurrent_hgrn
from fla.ops.linear_attn.naive import naive_recurrent_linear_attn
from fla.ops.retention.naive import naive_retention
from fla.ops.simple_gla.naive import naive_recurrent_simple_gla
from fla_common import (
    GATED_BACKWARD,
    HEAD_GATE,
    KEY_GATE,
    OFFSETS,
    STATE,
    TOKENS,
    by_sequence,
    carrying,
    heads_first,
    target,
)

import auditor

PACKED = {"q": TOKENS, "k": TOKENS, "v": TOKENS, "cu_seqlens": OFFSETS}


@auditor.op(**PACKED, initial_state=STATE)
def linear_attn_reference(q, k, v, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_linear_attn, cu_seqlens, q, k, v, initial_state=initial_state)


@target(linear_attn_reference)
def chunk_linear_attn(q, k, v, initial_state, cu_seqlens):
    return linear_attn.chunk_linear_attn(q, k, v, normalize=False, **carrying(initial_state, cu_seqlens))


@auditor.op(**PACKED, g=HEAD_GATE, initial_state=STATE)
def simple_gla_reference(q, k, v, g, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_simple_gla, cu_seqlens, q, k, v, g, initial_state=initial_state)


@target(simple_gla_reference, backward=GATED_BACKWARD)
def chunk_simple_gla(q, k, v, g, initial_state, cu_seqlens):
    return simple_gla.chunk_simple_gla(q, k, v, g, **carrying(initial_state, cu_seqlens))


@target(simple_gla_reference)
def fused_recurrent_simple_gla(q, k, v, g, initial_state, cu_seqlens):
    return simple_gla.fused_recurrent_simple_gla(q, k, v, g, **carrying(initial_state, cu_seqlens))


@auditor.op(**PACKED, g=KEY_GATE, initial_state=STATE)
def gla_reference(q, k, v, g, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_gla, cu_seqlens, q, k, v, g, initial_state=initial_state)


@target(gla_reference)
def chunk_gla(q, k, v, g, initial_state, cu_seqlens):
    return gla.chunk_gla(q, k, v, g, **carrying(initial_state, cu_seqlens))


@auditor.op(**PACKED)
def retention_reference(q, k, v, cu_seqlens):
    return by_sequence(heads_first(naive_retention), cu_seqlens, q, k, v)


@target(retention_reference)
def chunk_retention(q, k, v, cu_seqlens):
    return retention.chunk_retention(q, k, v, cu_seqlens=cu_seqlens)[0]


@auditor.op(**PACKED, s=TOKENS, g=KEY_GATE)
def gsa_reference(q, k, v, s, g, cu_seqlens):
    return by_sequence(naive_recurrent_gsa, cu_seqlens, q, k, v, s, g)


@target(gsa_reference)
def chunk_gsa(q, k, v, s, g, cu_seqlens):
    return gsa.chunk_gsa(q, k, v, s, g, cu_seqlens=cu_seqlens)[0]


@auditor.op(
    x="1 seq 48",
    g=auditor.Tensor("1 seq 48", between=(-4, 0)),
    initial_state=auditor.Tensor("sequences 48", "float32"),
    cu_seqlens=OFFSETS,
)
def hgrn_reference(x, g, initial_state, cu_seqlens):
    return by_sequence(naive_recurrent_hgrn, cu_seqlens, x, g, initial_state=initial_state)


@target(hgrn_reference)
def fused_recurrent_hgrn(x, g, initial_state, cu_seqlens):
    return hgrn.fused_recurrent_hgrn(x, g, **carrying(initial_state, cu_seqlens))
