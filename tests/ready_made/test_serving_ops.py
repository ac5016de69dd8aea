"""Searching kernels of the ready-made ops that read lengths, tables and routes. Each is right unless given a fault."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, softmax

import auditor


def attend(q, k, v, seen=True):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5
    return np.einsum("hqk,khd->qhd", softmax(np.where(seen, scores, -np.inf), -1), v)


def paged_attention(q, k_cache, v_cache, block_table, seq_lens, fault):
    """The fault reads the whole of a last page."""
    lengths = seq_lens + fault * (-seq_lens % k_cache.shape[1])
    caches = [
        [np.concatenate(x[pages])[:n] for x in (k_cache, v_cache)]
        for pages, n in zip(block_table, lengths, strict=True)
    ]
    return np.concatenate([attend(x[None], *own) for x, own in zip(q, caches, strict=True)])


def varlen_attention(q, k, v, cu_seqlens_q, causal, fault):
    """The fault lets a sequence see the last token of the one before."""
    places, starts = np.arange(len(q)), np.repeat(cu_seqlens_q[:-1], np.diff(cu_seqlens_q))
    ends = places + 1 if causal else np.repeat(cu_seqlens_q[1:], np.diff(cu_seqlens_q))
    return attend(q, k, v, (starts[:, None] - fault <= places) & (places < ends[:, None]))


def moe(hidden_states, w1, w2, topk_weights, topk_ids, fault):
    """The fault drops an expert's tokens past its second."""
    out = np.zeros_like(hidden_states)
    for expert in range(len(w1)):
        rows, slots = (x[: 2 if fault else None] for x in np.nonzero(topk_ids == expert))
        gate, up = np.split(hidden_states[rows] @ w1[expert].T, 2, -1)
        out[rows] += (gate * expit(gate) * up) @ w2[expert].T * topk_weights[rows, slots, None]
    return out


def gated(q, k, v, g, cu_seqlens, fault):
    """The fault carries the state into the next sequence."""
    out, state = np.empty_like(v), 0
    for span in pairwise(cu_seqlens):
        state = state if fault else 0
        for t in range(*span):
            state = state * np.exp(g[0, t, :, None, None]) + k[0, t, :, :, None] * v[0, t, :, None]
            out[0, t] = np.einsum("hk,hkv->hv", q[0, t], state) * q.shape[-1] ** -0.5
    return out


def gated_delta(q, k, v, g, beta, initial_state, fault):
    """The fault reads the state before the gate has acted."""
    out, state = np.empty_like(v), initial_state
    for t in range(q.shape[1]):
        decayed = state * np.exp(g[:, t, :, None, None])
        missing = v[:, t] - np.einsum("bhk,bhkv->bhv", k[:, t], state if fault else decayed)
        state = decayed + k[:, t, :, :, None] * (missing * beta[:, t, :, None])[:, :, None]
        out[:, t] = np.einsum("bhk,bhkv->bhv", q[:, t] * q.shape[-1] ** -0.5, state)
    return out


SIZES = {"kv_heads": 2, "group": 2, "d": 4, "batch": 3}
STEPS = {"seq": 7, "heads": 2, "d_k": 4, "d_v": 3, "g": True}
KERNELS = {
    paged_attention: ("paged_attention", SIZES | {"pages": 5, "page_size": 4, "max_pages": 3}),
    varlen_attention: ("varlen_attention", SIZES | {"tokens": 9, "causal": True}),
    moe: ("moe", {"tokens": 7, "hidden": 4, "experts": 3, "intermediate": 5, "top_k": 2}),
    gated: ("linear_attention", STEPS | {"sequences": 3, "cu_seqlens": True}),
    gated_delta: ("linear_attention", STEPS | {"batch": 2, "beta": True, "initial_state": True}),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_right_kernel_passes_a_search(kernel):
    declare = auditor.target(KERNELS[kernel][0], without=["nan", "inf"], magnitudes=(0, 256))
    result = auditor.audit(declare(partial(kernel, fault=False)), cases=40, seed=0, isolate=False, device="cpu")
    assert result.audits[0].status == "pass"


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_faulty_one_is_told_from_it(kernel):
    op, sizes = KERNELS[kernel]
    calls = list(auditor.inputs(op, **sizes))
    assert all(auditor.check(op, kernel(**call, fault=False), **call).ok for call in calls)
    assert any(auditor.check(op, kernel(**call, fault=True), **call).severity == "wrong" for call in calls)
