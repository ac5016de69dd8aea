"""The steps around attention in a server: cache writes, rotary embeddings and LoRA."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from zoo.as_written.parts import F16, Problem, int32, online_attention, randn, tiled_matmul


def write_kv_cache_ref(key, value, key_cache, value_cache, slot_mapping):
    block_size = key_cache.size(1)
    block_ids = torch.div(slot_mapping, block_size, rounding_mode="floor").tolist()
    block_offsets = (slot_mapping % block_size).tolist()
    for token, slot in enumerate(slot_mapping.tolist()):
        if slot < 0:  # padding
            continue
        key_cache[block_ids[token], block_offsets[token], :, :] = key[token]
        value_cache[block_ids[token], block_offsets[token], :, :] = value[token]


def write_kv_cache_arguments(tokens=7, pages=5, page=4, heads=2, d=16):
    slots = torch.randperm(pages * page - 1)[:tokens]
    slots[2::3] = -1
    return *(randn(tokens, heads, d) for _ in "kv"), *(randn(pages, page, heads, d) for _ in "kv"), slots


def write_kv_cache_kernel(faulty):
    """One scatter for each cache. The bug: a padding slot of -1 is written, to the end of the cache."""

    def kernel(key, value, key_cache, value_cache, slot_mapping):
        live = slot_mapping >= (-1 if faulty else 0)
        slots, page = slot_mapping[live].long(), key_cache.shape[1]
        value_cache[slots // page, slots % page] = value[live]
        key_cache[slots // page, slots % page] = key[live]

    return kernel


@dataclass
class DecodeMetadata:
    cache_seqlens: torch.Tensor
    cache_batch_idx: torch.Tensor | None = None
    softmax_scale: float | None = None


def decode_with_cache_ref(q, k_new, v_new, past_key_value, meta: DecodeMetadata):
    k_cache, v_cache = past_key_value
    if meta.cache_batch_idx is not None:
        k_cache, v_cache = k_cache[meta.cache_batch_idx.long()], v_cache[meta.cache_batch_idx.long()]
    outs = []
    for b, past_len in enumerate(meta.cache_seqlens):
        k = torch.cat([k_cache[b, :, :past_len], k_new[b]], dim=1)
        v = torch.cat([v_cache[b, :, :past_len], v_new[b]], dim=1)
        o = F.scaled_dot_product_attention(
            q[b : b + 1].float(), k[None].float(), v[None].float(), scale=meta.softmax_scale, enable_gqa=True
        )
        outs.append(o)
    return torch.cat(outs).type_as(q)


def decode_with_cache_arguments(lens=(10, 0, 21), heads=4, kv_heads=2, d=16):
    batch = len(lens)
    caches = tuple(randn(batch + 3, kv_heads, max(lens) + 2, d, dtype=F16) for _ in "kv")
    new = (randn(batch, h, 1, d, dtype=F16) for h in (heads, kv_heads, kv_heads))
    return *new, caches, DecodeMetadata(int32(lens), torch.randperm(batch + 3)[:batch].int())


def decode_with_cache_kernel(faulty):
    """Online softmax, with the new token first. The bug: the values' cache is read without `cache_batch_idx`."""

    def kernel(q, k_new, v_new, past_key_value, meta):
        out = torch.empty_like(q)
        scale = q.shape[-1] ** -0.5 if meta.softmax_scale is None else meta.softmax_scale
        for b, length in enumerate(meta.cache_seqlens.tolist()):
            row = b if meta.cache_batch_idx is None else int(meta.cache_batch_idx[b])
            k = torch.cat([k_new[b], past_key_value[0][row, :, :length]], 1)
            v = torch.cat([v_new[b], past_key_value[1][b if faulty else row, :, :length]], 1)
            total, _ = online_attention(*(x.transpose(0, 1) for x in (q[b], k, v)), lambda s, *_: s * scale)
            out[b] = total.transpose(0, 1)
        return out

    return kernel


def apply_rotary_complex(xq, xk, freqs_cis, positions):
    rotation = freqs_cis[positions].unsqueeze(-2)

    def rotate(x):
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * rotation).flatten(-2).type_as(x)

    return rotate(xq), rotate(xk)


def complex_rotary_arguments(tokens=9, heads=4, kv_heads=3, d=16, longest=50):
    angles = torch.outer(torch.arange(longest).float(), 1e4 ** (-torch.arange(0, d, 2) / d))
    table = torch.polar(torch.ones_like(angles), angles)
    return randn(tokens, heads, d), randn(tokens, kv_heads, d), table, torch.randint(longest, (tokens,))


def complex_rotary_kernel(faulty):
    """Real arithmetic on the even and odd places. The bug: the keys turn by their row, and not by their position."""

    def turned(x, factors):
        cos, sin, even, odd = factors.real[:, None], factors.imag[:, None], x[..., ::2].float(), x[..., 1::2].float()
        out = torch.empty_like(x)
        out[..., ::2], out[..., 1::2] = even * cos - odd * sin, odd * cos + even * sin
        return out

    def kernel(xq, xk, freqs_cis, positions):
        key_positions = torch.arange(len(xk)) % len(freqs_cis) if faulty else positions
        return turned(xq, freqs_cis[positions]), turned(xk, freqs_cis[key_positions])

    return kernel


def multi_lora_ref(x, base_weight, lora_a, lora_b, lora_indices, lora_ranks, scaling):
    y = F.linear(x, base_weight)
    for lora_id in torch.unique(lora_indices).tolist():
        if lora_id == -1:
            continue
        rank = lora_ranks[lora_id].item()
        rows = (lora_indices == lora_id).nonzero(as_tuple=True)[0]
        shrunk = x[rows] @ lora_a[lora_id, :rank].t()
        y[rows] += scaling * (shrunk @ lora_b[lora_id, :, :rank].t())
    return y


def multi_lora_arguments(tokens=10, n_in=32, n_out=24, ranks=(8, 2, 4)):
    loras, rank = len(ranks), max(ranks)
    weights = (randn(*s, dtype=F16, scale=0.3) for s in ((n_out, n_in), (loras, rank, n_in), (loras, n_out, rank)))
    return randn(tokens, n_in, dtype=F16), *weights, torch.randperm(tokens) % (loras + 1) - 1, int32(ranks), 0.5


def multi_lora_kernel(faulty):
    """A token at a time, in float32. The bug: every adapter is used at the largest rank."""

    def kernel(x, base_weight, lora_a, lora_b, lora_indices, lora_ranks, scaling):
        y = tiled_matmul(x, base_weight.T)
        for token, lora in enumerate(lora_indices.tolist()):
            if lora >= 0:
                rank = None if faulty else int(lora_ranks[lora])
                y[token] += lora_b[lora, :, :rank].float() @ (lora_a[lora, :rank].float() @ x[token].float()) * scaling
        return y.to(x.dtype)

    return kernel


PROBLEMS = [
    Problem(write_kv_cache_ref, write_kv_cache_arguments, write_kv_cache_kernel, ((1, 2, 1), (40, 3, 16)), (2, 3)),
    Problem(
        decode_with_cache_ref,
        decode_with_cache_arguments,
        decode_with_cache_kernel,
        (((0,), 1, 1, 1), ((40, 7), 6, 2, 24)),
    ),
    Problem(apply_rotary_complex, complex_rotary_arguments, complex_rotary_kernel, ((1, 1, 1, 2), (33, 2, 1, 40, 7))),
    Problem(multi_lora_ref, multi_lora_arguments, multi_lora_kernel, ((1, 1, 1, (1,)), (35, 50, 7, (3, 16)))),
]
