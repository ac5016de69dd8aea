"""Attention over pages, packed sequences and padded batches, and the merging of partial results."""

import math

import torch

from zoo.as_written.parts import F16, F32, INF, Problem, ceil_div, int32, offsets, online_attention, randn


def ref_paged_decode(query, key_cache, value_cache, block_tables, seq_lens, scale):
    num_seqs, num_heads, _ = query.shape
    block_size, num_kv_heads = key_cache.shape[1:3]
    output = torch.empty_like(query)
    tables = block_tables.cpu().tolist()
    for i in range(num_seqs):
        keys, values = [], []
        for pos in range(int(seq_lens[i].item())):
            block, offset = tables[i][pos // block_size], pos % block_size
            keys.append(key_cache[block, offset])
            values.append(value_cache[block, offset])
        k = torch.stack(keys).repeat_interleave(num_heads // num_kv_heads, dim=1)
        v = torch.stack(values).repeat_interleave(num_heads // num_kv_heads, dim=1)
        logits = scale * torch.einsum("hd,nhd->hn", query[i], k).float()
        probs = torch.softmax(logits, dim=-1).to(v.dtype)
        output[i].copy_(torch.einsum("hn,nhd->hd", probs, v), non_blocking=True)
    return output


def paged_decode_arguments(lens=(13, 1, 24), heads=4, kv_heads=2, d=16, page=8):
    width = ceil_div(max(lens), page) + 2
    pages = len(lens) * width + 2
    table = torch.randperm(pages)[: len(lens) * width].view(-1, width).int()
    caches = [randn(pages, page, kv_heads, d, dtype=F16) for _ in "kv"]
    return randn(len(lens), heads, d, dtype=F16), *caches, table, int32(lens), d**-0.5


def paged_decode_kernel(faulty):
    """Online softmax over whole pages. The bug: the unused end of the last page is not masked."""

    def kernel(query, key_cache, value_cache, block_tables, seq_lens, scale):
        out = torch.empty_like(query)
        for i, length in enumerate(seq_lens.tolist()):
            pages = block_tables[i, : ceil_div(length, key_cache.shape[1])].long()
            k, v = (cache[pages].flatten(0, 1)[: None if faulty else length] for cache in (key_cache, value_cache))
            out[i : i + 1] = online_attention(query[i : i + 1], k, v, lambda s, *_: s * scale)[0]
        return out

    return kernel


def ref_paged_prefill(
    query: torch.Tensor,
    kv_cache: torch.Tensor,
    query_lens: list[int],
    context_lens: list[int],
    block_tables: torch.Tensor,
    window: int | None = None,
    logit_cap: float | None = None,
) -> torch.Tensor:
    tables = block_tables.cpu().numpy()
    _, _, block_size, num_kv_heads, head_dim = kv_cache.shape
    results = []
    for table, q, n_ctx in zip(tables, query.split(query_lens), context_lens, strict=True):
        n_new = q.size(0)
        n_all = n_ctx + n_new
        used = table[: math.ceil(n_all / block_size)]
        k, v = kv_cache[:, used].reshape(2, -1, num_kv_heads, head_dim)[:, :n_all].unbind(0)
        if q.size(1) > num_kv_heads:
            k, v = (torch.repeat_interleave(t, q.size(1) // num_kv_heads, 1) for t in (k, v))
        logits = torch.einsum("mhd,nhd->hmn", q * head_dim**-0.5, k).float()
        if logit_cap is not None:
            logits = torch.tanh(logits / logit_cap) * logit_cap
        visible = torch.ones(n_new, n_all, dtype=torch.bool).tril(n_ctx)
        if window is not None:
            visible &= torch.ones_like(visible).triu(n_ctx - window + 1)
        logits.masked_fill_(~visible, float("-inf"))
        results.append(torch.einsum("hmn,nhd->mhd", logits.softmax(-1).to(v.dtype), v))
    return torch.cat(results)


def paged_prefill_arguments(new=(5, 1, 7), old=(11, 20, 0), heads=6, kv_heads=2, d=32, page=4):
    width = ceil_div(max(new) + max(old), page)
    table = torch.randint(19, (len(new), width), dtype=torch.int32)
    return randn(sum(new), heads, d), randn(2, 19, page, kv_heads, d), list(new), list(old), table, 9, 30.0


def paged_prefill_kernel(faulty):
    """Online softmax, with each key found by its slot. The bug: the window is one key too wide."""

    def kernel(query, kv_cache, query_lens, context_lens, block_tables, window=None, logit_cap=None):
        out, start, page = torch.empty_like(query), 0, kv_cache.shape[2]
        for table, new, old in zip(block_tables.long(), query_lens, context_lens, strict=True):

            def score(s, i, j, old=old):
                s = s / math.sqrt(query.shape[-1])
                s = s if logit_cap is None else logit_cap * torch.tanh(s / logit_cap)
                age = i + old - j
                return s.masked_fill((age < 0) | (age >= (INF if window is None else window + faulty)), -INF)

            at = torch.arange(old + new)
            k, v = kv_cache[:, table[at // page], at % page]
            out[start : start + new] = online_attention(query[start : start + new], k, v, score)[0]
            start += new
        return out

    return kernel


def varlen_attention_ref(q, k, v, cu_seqlens, softmax_scale=None, causal=True):
    if softmax_scale is None:
        softmax_scale = 1.0 / math.sqrt(q.shape[-1])
    out = torch.zeros_like(q)
    lse = torch.zeros(q.shape[1], q.shape[0], dtype=torch.float32, device=q.device)
    for b in range(len(cu_seqlens) - 1):
        bos, eos = cu_seqlens[b], cu_seqlens[b + 1]
        if bos == eos:
            continue
        qb, kb, vb = (t[bos:eos].transpose(0, 1).float() for t in (q, k, v))
        scores = qb @ kb.transpose(-1, -2) * softmax_scale
        if causal:
            idx = torch.arange(eos - bos, device=q.device)
            scores = scores.masked_fill(idx[None, :] > idx[:, None], -torch.inf)
        lse[:, bos:eos] = torch.logsumexp(scores, dim=-1)
        out[bos:eos] = (torch.softmax(scores, dim=-1) @ vb).transpose(0, 1).to(q.dtype)
    return out, lse


def varlen_attention_arguments(lens=(7, 0, 19, 3), heads=3, d=16):
    return *(randn(sum(lens), heads, d) for _ in "qkv"), offsets(lens)


def varlen_attention_kernel(faulty):
    """Online softmax. The bug: a sequence's keys start at its offset rounded down to a tile."""

    def kernel(q, k, v, cu_seqlens, softmax_scale=None, causal=True):
        scale = q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
        out, lse = torch.zeros_like(q), torch.zeros(q.shape[:2])
        for start, end in zip(cu_seqlens[:-1].tolist(), cu_seqlens[1:].tolist(), strict=True):
            early = start % 8 if faulty else 0
            out[start:end], lse[start:end] = online_attention(
                q[start:end],
                k[start - early : end],
                v[start - early : end],
                lambda s, i, j, early=early: (s * scale).masked_fill((j - early > i) & causal, -INF),
            )
        return out, lse.T.contiguous()

    return kernel


def padded_attention_ref(
    q, k, v, key_padding_mask=None, alibi_slopes=None, dropout_mask=None, dropout_p=0.0, window_size=(-1, -1)
):
    orig_dtype = q.dtype
    q, k, v = (t.float() for t in (q, k, v))
    batch, len_q, len_k = q.shape[0], q.shape[1], k.shape[1]
    scores = torch.einsum("bmhd,bnhd->bhmn", q / math.sqrt(q.shape[-1]), k)
    used_k = len_k if key_padding_mask is None else key_padding_mask.sum(-1).view(batch, 1, 1, 1)
    distance = torch.arange(len_k) - (torch.arange(len_q).unsqueeze(1) + used_k - len_q)
    if alibi_slopes is not None:
        scores = scores - alibi_slopes.view(1, -1, 1, 1) * distance.abs()
    hidden = torch.zeros(batch, 1, len_q, len_k, dtype=torch.bool)
    if key_padding_mask is not None:
        hidden |= ~key_padding_mask[:, None, None, :]
    left, right = window_size
    if left >= 0:
        hidden |= distance < -left
    if right >= 0:
        hidden |= distance > right
    probs = scores.masked_fill_(hidden, float("-inf")).softmax(dim=-1)
    probs = probs.masked_fill(hidden.all(dim=-1, keepdim=True), 0.0)
    if dropout_mask is not None:
        probs = probs.masked_fill(~dropout_mask, 0.0) / (1 - dropout_p)
    return torch.einsum("bhmn,bnhd->bmhd", probs, v).to(orig_dtype)


def padded_attention_arguments(lens=(21, 6), rows=9, heads=3, d=16):
    batch, keys = len(lens), max(lens)
    qkv = (randn(batch, n, heads, d, dtype=F16) for n in (rows, keys, keys))
    slopes, keep = 0.5 ** torch.arange(1.0, heads + 1), torch.rand(batch, heads, rows, keys) > 0.17
    return *qkv, torch.arange(keys) < torch.tensor(lens)[:, None], slopes, keep, 0.17, (11, 0)


def padded_attention_kernel(faulty):
    """Online softmax, with the dropout's scale applied last. The bug: the diagonal is aligned to the padded length."""

    def kernel(
        q, k, v, key_padding_mask=None, alibi_slopes=None, dropout_mask=None, dropout_p=0.0, window_size=(-1, -1)
    ):
        out, rows, keys = torch.empty_like(q), q.shape[1], k.shape[1]
        left, right = (INF if side < 0 else side for side in window_size)
        slopes = 0 if alibi_slopes is None else alibi_slopes.float()[:, None, None]
        for b in range(len(q)):
            real = torch.ones(keys, dtype=torch.bool) if key_padding_mask is None else key_padding_mask[b]
            ahead = torch.arange(keys) - torch.arange(rows)[:, None] + rows - (keys if faulty else int(real.sum()))
            seen = real & (ahead >= -left) & (ahead <= right)

            def score(s, i, j, ahead=ahead, seen=seen):
                return (s * q.shape[-1] ** -0.5 - slopes * ahead[i, j].abs()).where(seen[i, j], -INF)

            keep = None if dropout_mask is None else dropout_mask[b]
            total = online_attention(q[b], k[b], v[b], score, keep)[0].where(seen.any(-1)[:, None, None], 0)
            if keep is not None:  # a row whose keys are all dropped is 0, even if its scores are NaN
                total = total.where(keep.any(-1).T[..., None], 0) * (1 / (1 - dropout_p))
            out[b] = total
        return out

    return kernel


@torch.no_grad()
def mla_decode_ref(q_nope, q_pe, ckv_cache, kpe_cache, kv_indptr, kv_indices, sm_scale):
    batch_size, num_heads, _ = q_nope.shape
    assert kv_indptr.shape[0] == batch_size + 1
    assert kv_indptr[-1].item() == kv_indices.shape[0]
    latents, ropes = ckv_cache.squeeze(1).to(torch.float32), kpe_cache.squeeze(1).to(torch.float32)
    output = torch.zeros_like(q_nope)
    lse = torch.full((batch_size, num_heads), -float("inf"), dtype=torch.float32)
    for b in range(batch_size):
        rows = kv_indices[int(kv_indptr[b].item()) : int(kv_indptr[b + 1].item())].to(torch.long)
        if rows.numel() == 0:
            continue
        logits = (q_nope[b].float() @ latents[rows].T + q_pe[b].float() @ ropes[rows].T) * sm_scale
        lse[b] = torch.logsumexp(logits, dim=-1) / math.log(2.0)
        output[b] = (torch.softmax(logits, dim=-1) @ latents[rows]).to(output.dtype)
    return {"output": output, "lse": lse}


def mla_decode_arguments(lens=(12, 2, 9), heads=5, latent=32, rope=8):
    pages = sum(lens) + 14
    queries, caches = ([randn(*lead, d) for d in (latent, rope)] for lead in ((len(lens), heads), (pages, 1)))
    return *queries, *caches, offsets(lens), torch.randperm(pages)[: sum(lens)].int(), (latent + rope) ** -0.5


def mla_decode_kernel(faulty):
    """One product over the joined parts, with online softmax. The bug: the lse is left in base e."""

    def kernel(q_nope, q_pe, ckv_cache, kpe_cache, kv_indptr, kv_indices, sm_scale):
        q, k = torch.cat([q_nope, q_pe], -1), torch.cat([ckv_cache, kpe_cache], -1)
        out, lse = torch.empty_like(q_nope), torch.empty(q.shape[:2])
        for b in range(len(q)):
            at = kv_indices[kv_indptr[b] : kv_indptr[b + 1]].long()
            out[b, None], lse[b, None] = online_attention(q[b, None], k[at], ckv_cache[at], lambda s, *_: s * sm_scale)
        return {"output": out, "lse": lse if faulty else lse * math.log2(math.e)}

    return kernel


def merge_states_torch(v_a, lse_a, v_b, lse_b):
    lse_a, lse_b = lse_a.clone(), lse_b.clone()
    # Some backends mark an empty split with +inf.
    lse_a[torch.isposinf(lse_a)] = -torch.inf
    lse_b[torch.isposinf(lse_b)] = -torch.inf
    m = torch.maximum(lse_a, lse_b)
    w_a, w_b = torch.exp(lse_a - m), torch.exp(lse_b - m)
    denom = w_a + w_b
    merged = v_a * (w_a / denom).unsqueeze(-1) + v_b * (w_b / denom).unsqueeze(-1)
    return merged.to(v_a.dtype), m + torch.log(denom)


def merge_states_arguments(tokens=11, heads=3, d=32):
    lse_a, lse_b = (randn(tokens, heads, dtype=F32, scale=2) for _ in "ab")
    lse_a[::4, 0], lse_b[1::4, -1] = INF, INF
    return randn(tokens, heads, d), lse_a, randn(tokens, heads, d), lse_b


def merge_states_kernel(faulty):
    """The parts are stacked, and divided once after their sum. The bug: only the first part's +inf is recognised."""

    def kernel(v_a, lse_a, v_b, lse_b):
        lse = torch.stack([lse_b if faulty else lse_b.where(lse_b != INF, -INF), lse_a.where(lse_a != INF, -INF)])
        weights = (lse - lse.amax(0)).exp()
        total = (weights[..., None] * torch.stack([v_b, v_a]).float()).sum(0)
        return (total / weights.sum(0)[..., None]).to(v_a.dtype), weights.sum(0).log() + lse.amax(0)

    return kernel


PROBLEMS = [
    Problem(ref_paged_decode, paged_decode_arguments, paged_decode_kernel, (((1,), 1, 1, 1, 1), ((33, 16), 6, 3, 40))),
    Problem(
        ref_paged_prefill,
        paged_prefill_arguments,
        paged_prefill_kernel,
        (((1,), (0,), 1, 1, 1, 1), ((17, 2), (3, 40), 4, 4, 24, 16)),
    ),
    Problem(
        varlen_attention_ref, varlen_attention_arguments, varlen_attention_kernel, (((1,), 1, 1), ((0, 41, 8, 0),))
    ),
    Problem(padded_attention_ref, padded_attention_arguments, padded_attention_kernel, (((1,), 1, 1), ((0, 35), 40))),
    Problem(mla_decode_ref, mla_decode_arguments, mla_decode_kernel, (((1,), 1, 1, 1), ((0, 43, 8), 2, 48, 16))),
    Problem(merge_states_torch, merge_states_arguments, merge_states_kernel, ((1, 2, 1), (37, 5, 24))),
]
