"""Attention with an online softmax, its backward pass, and decoding over a split cache."""

import math

import torch

from zoo.tensor_core.parts import LOG2_E, ceil_div, dot, finite_shift, tiles

TILE = 64


class Flash:
    """Causal attention in tiles of 64 queries and 64 keys. The running maximum is kept in base two."""

    masked_score = -math.inf

    def __init__(self, q, k, v, window=None, softcap=None):
        self.q, self.dtype, self.softcap = q, q.dtype, softcap
        self.kv_heads, self.keys, self.d = k.shape
        self.group, self.past = len(q) // len(k), self.keys - q.shape[1]
        self.window = self.keys if window is None else window
        self.k, self.v = k[self.kv_head()], v[self.kv_head()]
        self.rows = torch.arange(q.shape[1])[:, None]
        self.first_rows = self.rows // TILE * TILE

    def kv_head(self):
        return torch.arange(len(self.q)) // self.group

    def scale(self):
        return self.d**-0.5

    def last_key(self):
        """The last key that each row's tile of queries needs."""
        return (self.first_rows + TILE - 1).clamp(max=len(self.rows) - 1) + self.past

    def visits(self, tile):
        """Whether each row's tile of queries works on this tile of keys."""
        return (tile.start <= self.last_key()) & (tile.stop > self.first_rows + self.past - self.window + 1)

    def visible(self, behind):
        return (behind >= 0) & (behind < self.window)

    def scores(self, tile):
        scores = dot(self.q, self.k[:, tile].mT, self.dtype) * self.scale()
        return scores if self.softcap is None else self.softcap * torch.tanh(scores / self.softcap)

    def masked(self, scores, tile):
        behind = self.rows + self.past - torch.arange(tile.start, tile.stop)
        return torch.where(self.visible(behind), scores, self.masked_score) * LOG2_E

    def start(self):
        """The running maximum and the running sum before the first tile."""
        return torch.tensor(-math.inf), torch.tensor(0.0)

    def shift(self, peak):
        return finite_shift(peak)

    def rescaling(self, previous, shift):
        return (previous - shift).exp2()

    def running_sum(self, total, kept, weights, shift):
        return total * kept + weights.sum(-1, keepdim=True)

    def narrow_weights(self, weights):
        return weights.to(self.dtype)

    def normalise(self, out, total):
        return (out / total).to(self.dtype)

    def forward(self):
        """The output and each row's base-two logsumexp."""
        (peak, total), out = self.start(), torch.zeros(self.q.shape)
        for tile in tiles(self.keys, TILE):
            scores, visits = self.masked(self.scores(tile), tile), self.visits(tile)
            higher = torch.maximum(peak, scores.amax(-1, keepdim=True))
            shift = self.shift(higher)
            weights, kept = (scores - shift).exp2(), self.rescaling(peak, shift)
            out = torch.where(visits, out * kept + dot(self.narrow_weights(weights), self.v[:, tile], self.dtype), out)
            total = torch.where(visits, self.running_sum(total, kept, weights, shift), total)
            peak = torch.where(visits, higher, peak)
        return self.normalise(out, total), peak + total.log2()

    def run(self):
        return self.forward()[0]


class FlashWithSinks(Flash):
    """Treats each head's sink as a first key that has no value."""

    def __init__(self, q, k, v, sinks):
        super().__init__(q, k, v)
        self.sinks = sinks.float()[:, None, None]

    def start(self):
        return self.sinks * LOG2_E, torch.tensor(1.0)


class FlashBackward(Flash):
    """Rebuilds the weights of each tile of keys from the logsumexp and the 16-bit output of the forward pass."""

    def delta(self, out, grad_output):
        return (out.float() * grad_output.float()).sum(-1, keepdim=True)

    def revisits(self, tile):
        """Whether the backward pass for this tile of keys works on each row's tile of queries."""
        return self.visits(tile)

    def cap_slope(self, scores):
        return 1.0 if self.softcap is None else 1 - (scores / self.softcap).square()

    def over_group(self, gradient):
        return gradient.sum(1)

    def gradients(self, grad_output):
        out, lse = self.forward()
        delta, grad_q, grad_k, grad_v = self.delta(out, grad_output), 0, [], []
        for tile in tiles(self.keys, TILE):
            scores = self.scores(tile)
            weights = torch.where(self.revisits(tile), (self.masked(scores, tile) - lse).exp2(), 0)
            grad_weights = dot(grad_output, self.v[:, tile].mT, self.dtype)
            grad_scores = weights * (grad_weights - delta) * self.cap_slope(scores)
            grad_q = grad_q + dot(grad_scores, self.k[:, tile], self.dtype)
            grad_k.append(dot(grad_scores.mT, self.q, self.dtype))
            grad_v.append(dot(weights.mT, grad_output, self.dtype))
        grad_k, grad_v = (self.over_group(torch.cat(g, 1).unflatten(0, (-1, self.group))) for g in (grad_k, grad_v))
        return tuple(g.to(self.dtype) for g in (grad_q * self.scale(), grad_k * self.scale(), grad_v))


class Decode:
    """Shares each sequence's tokens among min(8, ceil(capacity / 32)) splits, and merges them by their logsumexps."""

    def __init__(self, q, k, v, lengths):
        self.q, self.k, self.v, self.dtype = q, k, v, q.dtype
        self.lengths = lengths[:, None, None, None]
        self.splits = min(8, ceil_div(k.shape[2], 32))

    def tokens(self):
        return self.lengths + 1

    def share(self, tokens):
        return ceil_div(tokens, self.splits)

    def head_tiles(self):
        return tiles(self.q.shape[2], 16)

    def values(self):
        return self.v

    def partial(self, scores, values):
        """One split's normalised output and logsumexp, which are 0 and −∞ if it is empty."""
        shift = finite_shift(scores.amax(-1, keepdim=True))
        weights = (scores - shift).exp()
        total = weights.sum(-1, keepdim=True)
        return dot(weights, values, self.dtype) / total.masked_fill(total == 0, 1), shift + total.log()

    def merge_weights(self, lse):
        return (lse - lse.amax(0)).exp()

    def run(self):
        tokens, slots, values = self.tokens(), torch.arange(self.k.shape[2]), self.values()
        share = self.share(tokens)
        owned = [(slots >= i * share) & (slots < torch.minimum((i + 1) * share, tokens)) for i in range(self.splits)]
        owned, out = torch.stack(owned), torch.zeros(self.q.shape, dtype=self.dtype)
        for heads in self.head_tiles():
            scores = dot(self.q[:, :, heads].float() * self.q.shape[-1] ** -0.5, self.k.mT, self.dtype)
            partials, lse = self.partial(torch.where(owned, scores, -math.inf), values)
            weights = self.merge_weights(lse)
            out[:, :, heads] = (partials * (weights / weights.sum(0))).sum(0)
        return out
