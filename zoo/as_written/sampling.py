"""Choosing tokens. Whatever is random is passed in."""

import torch

from zoo.as_written.parts import F32, Problem, best, randn


def sample_top_k_top_p(logits, temperature, top_k, top_p, exponential_noise):
    logits = logits.float().div(temperature.unsqueeze(1))
    ordered, order = logits.sort(dim=-1, descending=True)
    ranks = torch.arange(logits.size(-1), device=logits.device).expand_as(order)
    ordered.masked_fill_(ranks >= top_k.unsqueeze(1), -float("inf"))
    probs = ordered.softmax(dim=-1)
    outside = probs.cumsum(dim=-1) - probs > top_p.unsqueeze(1)
    outside[:, 0] = False
    ordered[outside] = -float("inf")
    filtered = torch.empty_like(ordered).scatter_(-1, order, ordered)
    return filtered.softmax(dim=-1).div_(exponential_noise).argmax(dim=-1)


def top_k_top_p_arguments(batch=48, vocab=200):
    top_k, top_p = torch.randint(1, min(vocab, 40) + 1, (batch,)), 0.4 + 0.5 * torch.rand(batch)
    noise = torch.empty(batch, vocab).exponential_()
    return randn(batch, vocab, dtype=F32, scale=2), 0.5 + torch.rand(batch), top_k, top_p, noise


def top_k_top_p_kernel(faulty):
    """A row at a time, on the k best alone. The bug: the token that crosses p is dropped."""

    def kernel(logits, temperature, top_k, top_p, exponential_noise):
        out = torch.empty(len(logits), dtype=torch.int64)
        for b, row in enumerate(logits.float() / temperature[:, None]):
            ids = row.topk(min(max(int(top_k[b]), 1), len(row))).indices
            probs = row[ids].softmax(0)
            mass = probs.cumsum(0)
            kept = 1 + int(((mass[1:] if faulty else mass[:-1]) <= top_p[b]).sum())
            shares = torch.zeros(len(row)).index_put_((ids[:kept],), probs[:kept] / mass[kept - 1])
            out[b] = (shares / exponential_noise[b]).argmax()
        return out

    return kernel


def top_p_renorm_ref(logits, p):
    probs = torch.softmax(logits.float(), dim=-1)
    ascending, index = torch.sort(probs, dim=-1)
    in_nucleus = torch.zeros_like(probs, dtype=torch.int32)
    in_nucleus.scatter_add_(-1, index, (ascending.cumsum(-1) > 1 - p).int())
    probs[in_nucleus == 0] = 0
    return probs / probs.sum(-1, keepdim=True)


def top_p_renorm_arguments(batch=5, vocab=111):
    return randn(batch, vocab, scale=2), 0.8


def top_p_renorm_kernel(faulty):
    """Counts the mass from the top down. The bug: it divides by p, and not by the mass that was kept."""

    def kernel(logits, p):
        probs = logits.float().softmax(-1)
        order = best(probs, probs.shape[-1])
        falling = probs.gather(-1, order)
        kept = falling.masked_fill(falling.cumsum(-1) - falling >= p, 0)
        return torch.empty_like(probs).scatter_(-1, order, kept / (p if faulty else kept.sum(-1, keepdim=True)))

    return kernel


def verify_draft_ref(draft_tokens, draft_probs, target_probs, uniform):
    batch_size, num_draft = draft_tokens.shape
    output = torch.full((batch_size, num_draft + 1), -1, dtype=torch.long)
    num_accepted = []
    for b in range(batch_size):
        n = 0
        while n < num_draft:
            token = draft_tokens[b, n].item()
            if uniform[b, n] * draft_probs[b, n, token] > target_probs[b, n, token]:
                break
            output[b, n] = token
            n += 1
        if n == num_draft:
            output[b, n] = target_probs[b, n].argmax()
        else:
            output[b, n] = (target_probs[b, n] - draft_probs[b, n]).clamp(min=0).argmax()
        num_accepted.append(n)
    return output, torch.tensor(num_accepted, dtype=torch.int32)


def verify_draft_arguments(batch=7, drafts=3, vocab=50):
    logits = torch.randn(batch, drafts + 1, vocab)
    draft = (logits[:, :-1] + torch.randn(batch, drafts, vocab)).softmax(-1)
    tokens = torch.multinomial(draft.flatten(0, 1), 1).view(batch, drafts)
    return tokens, draft, logits.softmax(-1), torch.rand(batch, drafts)


def verify_draft_kernel(faulty):
    """Tests every draft at once. The bug: drafts that pass after a rejection are counted too."""

    def kernel(draft_tokens, draft_probs, target_probs, uniform):
        batch, drafts = draft_tokens.shape
        q, p = (probs.gather(2, draft_tokens[..., None])[..., 0] for probs in (draft_probs, target_probs))
        passes = (~(uniform * q > p)).long()
        accepted = (passes if faulty else passes.cumprod(1)).sum(1)
        rest = torch.cat([(target_probs[:, :drafts] - draft_probs).relu(), target_probs[:, drafts : drafts + 1]], 1)
        out = torch.full((batch, drafts + 1), -1)
        out[:, :drafts] = draft_tokens.where(torch.arange(drafts) < accepted[:, None], -1)
        out[torch.arange(batch), accepted] = rest[torch.arange(batch), accepted].argmax(-1)
        return out, accepted.int()

    return kernel


def penalised_logprobs_ref(logits, output_tokens, params, num_logprobs):
    """`output_tokens` is padded with the size of the vocabulary."""
    num_seqs, vocab_size = logits.shape
    counts = torch.zeros(num_seqs, vocab_size + 1, dtype=torch.long)
    counts.scatter_add_(1, output_tokens, torch.ones_like(output_tokens))
    counts = counts[:, :vocab_size]
    logits = logits.to(torch.float32, copy=True)
    penalty = torch.where(counts > 0, params["repetition_penalty"], 1.0)
    logits = torch.where(logits > 0, logits / penalty, logits * penalty)
    logits -= params["frequency_penalty"] * counts
    return torch.topk(torch.log_softmax(logits, dim=-1), num_logprobs, dim=-1)


def top_logprobs_arguments(batch=2, vocab=32000, history=9, k=20):
    logits = randn(batch, vocab, scale=2)
    tokens = best(logits, 4).gather(1, torch.randint(min(vocab, 4), (batch, history)))
    tokens[0, history // 2 :] = vocab
    return logits, tokens, {"repetition_penalty": 1.05, "frequency_penalty": 0.1}, k


def top_logprobs_kernel(faulty):
    """Touches only the tokens seen, and selects before it normalises. The bug: a repeated token is counted once."""

    def kernel(logits, output_tokens, params, num_logprobs):
        x, penalty = logits.float().clone(), params["repetition_penalty"]
        for row, tokens in zip(x, output_tokens, strict=True):
            seen, times = tokens[tokens < len(row)].unique(return_counts=True)
            scaled = torch.where(row[seen] > 0, row[seen] / penalty, row[seen] * penalty)
            row[seen] = scaled - params["frequency_penalty"] * (1 if faulty else times)
        ids, shifted = best(x, num_logprobs), x - x.amax(-1, keepdim=True)
        return shifted.gather(1, ids) - shifted.exp().sum(-1, keepdim=True).log(), ids

    return kernel


PROBLEMS = [
    Problem(sample_top_k_top_p, top_k_top_p_arguments, top_k_top_p_kernel, ((1, 1), (30, 1000))),
    Problem(top_p_renorm_ref, top_p_renorm_arguments, top_p_renorm_kernel, ((1, 1), (9, 1000))),
    Problem(verify_draft_ref, verify_draft_arguments, verify_draft_kernel, ((1, 1, 1), (30, 5, 9))),
    Problem(penalised_logprobs_ref, top_logprobs_arguments, top_logprobs_kernel, ((1, 1, 1, 1), (5, 300, 30, 7))),
]
