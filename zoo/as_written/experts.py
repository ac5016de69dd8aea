"""Mixtures of experts: routers, dispatch, and whole layers."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from zoo.as_written.parts import BF16, F16, F32, INF, Problem, best, ceil_div, randn, seeded, tiled_matmul


class Expert(nn.Module):
    def __init__(self, hidden_size, ffn_size):
        super().__init__()
        self.gate_proj = nn.Linear(hidden_size, ffn_size, bias=False, dtype=BF16)
        self.up_proj = nn.Linear(hidden_size, ffn_size, bias=False, dtype=BF16)
        self.down_proj = nn.Linear(ffn_size, hidden_size, bias=False, dtype=BF16)

    def forward(self, x):
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class SparseMoeBlock(nn.Module):
    def __init__(self, hidden_size=32, ffn_size=24, num_experts=4, top_k=2):
        super().__init__()
        self.top_k = top_k
        self.router = nn.Linear(hidden_size, num_experts, bias=False, dtype=BF16)
        self.experts = nn.ModuleList(Expert(hidden_size, ffn_size) for _ in range(num_experts))

    def forward(self, hidden_states):
        tokens = hidden_states.reshape(-1, hidden_states.size(-1))
        router_logits = self.router(tokens)
        gates, chosen = F.softmax(router_logits, dim=-1, dtype=torch.float).topk(self.top_k, dim=-1)
        gates /= gates.sum(dim=-1, keepdim=True)
        gates = gates.to(tokens.dtype)
        assignment = F.one_hot(chosen, num_classes=len(self.experts))
        result = torch.zeros_like(tokens)
        for e, expert in enumerate(self.experts):
            token_idx, choice_idx = torch.where(assignment[:, :, e])
            if token_idx.numel() > 0:
                result.index_add_(0, token_idx, expert(tokens[token_idx]) * gates[token_idx, choice_idx, None])
        return result.view(hidden_states.shape), router_logits


def moe_block_arguments(batch=3, seq=5):
    return (randn(batch, seq, 32),)


def moe_block_kernel(faulty):
    """A token at a time, in float32 after the router. The bug: the chosen gates are not renormalised."""

    class TokenByToken(SparseMoeBlock):
        def forward(self, hidden_states):
            x = hidden_states.flatten(0, -2)
            logits = tiled_matmul(x, self.router.weight.T).to(x.dtype)
            probs, out = logits.float().softmax(-1), torch.zeros(x.shape)
            for t, chosen in enumerate(best(probs, self.top_k).tolist()):
                for e in chosen:
                    gate, up, down = (each.float() for each in self.experts[e].parameters())
                    share = probs[t, e] if faulty else probs[t, e] / probs[t, chosen].sum()
                    out[t] += share * (down @ (F.silu(gate @ x[t].float()) * (up @ x[t].float())))
            return out.to(x.dtype).view(hidden_states.shape), logits

    return seeded(TokenByToken)


def torch_experts(hidden, w13, w2, topk_weights, topk_ids):
    num_tokens, top_k = topk_ids.shape
    expanded = hidden.unsqueeze(1).repeat(1, top_k, 1).flatten(0, 1)
    flat_ids = topk_ids.flatten()
    partial = hidden.new_zeros(num_tokens * top_k, w2.shape[1])
    for expert in range(w13.shape[0]):
        mine = flat_ids == expert
        if mine.sum():
            gate, up = (expanded[mine] @ w13[expert].t()).chunk(2, dim=-1)
            partial[mine] = (F.silu(gate) * up) @ w2[expert].t()
    weighted = partial.view(num_tokens, top_k, -1).float() * topk_weights.unsqueeze(-1)
    return weighted.sum(dim=1).to(hidden.dtype)


def fused_experts_arguments(tokens=13, hidden=32, ffn=12, experts=5, k=2):
    weights, ids = torch.randn(tokens, experts).softmax(-1).topk(k)
    w13, w2 = randn(experts, 2 * ffn, hidden, dtype=F16, scale=0.2), randn(experts, hidden, ffn, dtype=F16, scale=0.2)
    return randn(tokens, hidden, dtype=F16), w13, w2, weights, ids.int()


def fused_experts_kernel(faulty):
    """Blocks of four rows for each expert, added into the result. The bug: an expert's last, partial block is lost."""

    def kernel(hidden, w13, w2, topk_weights, topk_ids):
        out, ffn = torch.zeros(len(hidden), w2.shape[1]), w2.shape[2]
        for e in reversed(range(len(w13))):
            pairs = (topk_ids == e).nonzero()
            for start in range(0, len(pairs) // 4 * 4 if faulty else len(pairs), 4):
                token, choice = pairs[start : start + 4].T
                both = tiled_matmul(hidden[token], w13[e].T)
                down = tiled_matmul(F.silu(both[:, :ffn]) * both[:, ffn:], w2[e].T)
                out.index_add_(0, token, down * topk_weights[token, choice, None])
        return out.to(hidden.dtype)

    return kernel


def grouped_topk_ref(router_logits, correction_bias, top_k, n_groups, top_groups, routed_scale=1.0):
    affinity = router_logits.float().sigmoid()
    biased = (affinity + correction_bias).unflatten(-1, (n_groups, -1))
    group_rank = biased.topk(2, dim=-1).values.sum(-1)
    winners = torch.topk(group_rank, top_groups, dim=-1, sorted=False).indices
    allowed = torch.zeros_like(group_rank, dtype=torch.bool).scatter_(-1, winners, True)
    candidates = biased.masked_fill(~allowed[..., None], float("-inf")).flatten(-2)
    _, expert_ids = torch.topk(candidates, top_k, dim=-1, sorted=False)
    weights = affinity.gather(-1, expert_ids)
    weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
    return weights * routed_scale, expert_ids.to(torch.int32)


def grouped_topk_arguments(tokens=11, experts=32, k=5, groups=4, top_groups=2):
    return randn(tokens, experts), randn(experts, dtype=F32, scale=0.1), k, groups, top_groups, 2.5


def grouped_topk_kernel(faulty):
    """Sorts only the winning groups, and lists experts by number. The bug: the bias leaks into the weights."""

    def kernel(router_logits, correction_bias, top_k, n_groups, top_groups, routed_scale=1.0):
        plain = torch.sigmoid(router_logits.float())
        biased, size = plain + correction_bias, plain.shape[1] // n_groups
        count = max(top_groups, ceil_div(top_k, size))  # the winners may have too few experts
        groups = best(biased.reshape(-1, n_groups, size).sort(-1).values[..., -2:].sum(-1), count)
        members = (groups[..., None] * size + torch.arange(size)).flatten(1)
        scores = biased.gather(1, members).masked_fill(torch.arange(count * size) >= top_groups * size, -INF)
        ids = members.gather(1, best(scores, top_k)).sort(-1).values
        weights = (biased if faulty else plain).gather(1, ids)
        return weights * (routed_scale / (weights.sum(-1, keepdim=True) + 1e-20)), ids.int()

    return kernel


def grouped_gemm_ref(tokens, expert_ids, weights):
    order = torch.argsort(expert_ids, stable=True)
    tokens_per_expert = torch.bincount(expert_ids, minlength=len(weights))
    chunks = torch.split(tokens.index_select(0, order), tokens_per_expert.tolist())
    permuted_out = torch.cat([chunk @ w for chunk, w in zip(chunks, weights, strict=True)])
    out = torch.empty_like(permuted_out)
    out.index_copy_(0, order, permuted_out)
    return out, tokens_per_expert


def grouped_gemm_arguments(tokens=17, n_in=32, n_out=12, experts=5):
    ids = torch.randint(experts, (tokens,))
    return randn(tokens, n_in), ids.masked_fill(ids == 1, 0), randn(experts, n_in, n_out)


def grouped_gemm_kernel(faulty):
    """Each token gathers its own weights. The bug: an expert with no tokens does not advance the weights."""

    def kernel(tokens, expert_ids, weights):
        counts = (expert_ids[:, None] == torch.arange(len(weights))).sum(0)
        which = ((counts > 0).cumsum(0) - 1)[expert_ids] if faulty else expert_ids
        return tiled_matmul(tokens[:, None], weights[which])[:, 0].to(tokens.dtype), counts

    return kernel


class Routing(NamedTuple):
    combine_weights: torch.Tensor
    dispatch_mask: torch.Tensor
    aux_loss: torch.Tensor


def switch_router_ref(logits, capacity_factor=1.0):
    num_tokens, num_experts = logits.shape
    capacity = max(1, int(capacity_factor * num_tokens / num_experts))
    probs = torch.softmax(logits, dim=-1, dtype=torch.float32)
    choice = F.one_hot(logits.argmax(dim=-1), num_experts)
    aux_loss = num_experts * torch.sum(choice.float().mean(dim=0) * probs.mean(dim=0))
    place_in_queue = torch.cumsum(choice, dim=0) - 1
    dispatch_mask = (choice * torch.lt(place_in_queue, capacity)).bool()
    return Routing(probs * dispatch_mask, dispatch_mask, aux_loss)


def switch_router_arguments(tokens=22, experts=6):
    return randn(tokens, experts), 1.0


def switch_router_kernel(faulty):
    """A counter for each expert. The bug: an expert takes one token more than its capacity."""

    def kernel(logits, capacity_factor=1.0):
        tokens, experts = logits.shape
        room = max(1, int(capacity_factor * tokens / experts)) + faulty
        probs, counts, sent = logits.float().softmax(-1), torch.zeros(experts), torch.zeros(logits.shape, dtype=bool)
        for t, row in enumerate(logits):
            e = row.argmax()
            sent[t, e] = counts[e] < room
            counts[e] += 1
        return Routing(probs * sent, sent, (probs @ counts).sum() * (experts / tokens**2))

    return kernel


PROBLEMS = [
    Problem(seeded(SparseMoeBlock), moe_block_arguments, moe_block_kernel, ((1, 1), (2, 9))),
    Problem(torch_experts, fused_experts_arguments, fused_experts_kernel, ((1, 1, 1, 1, 1), (34, 40, 20, 8, 3))),
    Problem(grouped_topk_ref, grouped_topk_arguments, grouped_topk_kernel, ((1, 2, 1, 1, 1), (19, 256, 8, 8, 4))),
    Problem(grouped_gemm_ref, grouped_gemm_arguments, grouped_gemm_kernel, ((1, 1, 1, 1), (40, 50, 9, 11))),
    Problem(switch_router_ref, switch_router_arguments, switch_router_kernel, ((1, 1), (70, 9))),
]
