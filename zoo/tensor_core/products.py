"""Matrix products with a step fused before or after them."""

import math

import torch

from zoo.tensor_core.parts import ceil_div, dot, finite_shift, tiles


class SplitK:
    """Deals tiles of 64 along k to min(8, ceil(k / 256)) splits in turn, and adds their float32 partial sums."""

    def __init__(self, x, weight, bias):
        self.x, self.weight, self.bias, self.dtype = x, weight, bias.float(), x.dtype
        self.k = x.shape[1]
        self.splits = min(8, ceil_div(self.k, 256))

    def k_tiles(self):
        return tiles(self.k, 64)

    def reduce(self, partials):
        return partials.sum(0) + self.bias

    def store(self, total):
        return total.to(self.dtype)

    def run(self):
        partials = torch.zeros(self.splits, len(self.x), len(self.weight))
        for index, tile in enumerate(self.k_tiles()):
            partials[index % self.splits] += dot(self.x[:, tile], self.weight[:, tile].T, self.dtype)
        return self.store(self.reduce(partials))


class GatedMlp:
    """Works on 128 inner units at a time, and rounds their activations to 16 bits for the last product."""

    def __init__(self, x, w_gate, w_up, w_down, limit):
        self.x, self.w_gate, self.w_up, self.w_down, self.dtype = x, w_gate, w_up, w_down, x.dtype
        self.limit = math.inf if limit is None else limit

    def clamp_gate(self, gate):
        return gate.clamp(max=self.limit)

    def sigmoid(self, gate):
        return 1 / (1 + (-gate).exp())

    def run(self):
        out = 0
        for tile in tiles(len(self.w_gate), 128):
            gate = self.clamp_gate(dot(self.x, self.w_gate[tile].T, self.dtype))
            up = dot(self.x, self.w_up[tile].T, self.dtype).clamp(-self.limit, self.limit)
            out = out + dot(gate * self.sigmoid(gate) * up, self.w_down[:, tile].T, self.dtype)
        return out.to(self.dtype)


class NormLinear:
    """Normalises in float32, and rounds the result to 16 bits for the product."""

    def __init__(self, x, gain, weight, eps):
        self.x, self.gain, self.weight, self.eps, self.dtype = x, gain, weight, eps, x.dtype
        self.hidden = x.shape[1]

    def squares(self):
        return self.x.float().square()

    def run(self):
        mean = self.squares().sum(-1, keepdim=True) / self.hidden
        normed = self.x.float() * torch.rsqrt(mean + self.eps) * self.gain.float()
        pieces = (dot(normed[:, tile], self.weight[:, tile].T, self.dtype) for tile in tiles(self.hidden, 256))
        return sum(pieces).to(self.dtype)


class LinearCrossEntropy:
    """Forms the logits of 128 words at a time. The backward pass forms them again, and rounds their gradient."""

    width = 128

    def __init__(self, x, weight, labels):
        self.x, self.weight, self.labels, self.dtype = x, weight, labels[:, None], x.dtype
        self.counted, self.tiles = self.labels != -100, tiles(len(weight), self.width)

    def logits(self, tile):
        return dot(self.x, self.weight[tile].T, self.dtype)

    def summed_logits(self, logits):
        """The logits of a tile that enter the logsumexp."""
        return logits

    def count(self):
        return self.counted.sum().clamp(min=1)

    def one_hot(self, tile):
        return self.labels == torch.arange(tile.start, tile.stop)

    def statistics(self):
        """Each row's largest logit, its sum of exponentials, and the logit of its label."""
        peak, total, picked = torch.tensor(-math.inf), 0, 0
        for tile in self.tiles:
            logits = self.logits(tile)
            picked = picked + torch.where(self.one_hot(tile), logits, 0).sum(-1, keepdim=True)
            logits = self.summed_logits(logits)
            previous, peak = peak, torch.maximum(peak, logits.amax(-1, keepdim=True))
            shift = finite_shift(peak)
            total = total * (previous - shift).exp() + (logits - shift).exp().sum(-1, keepdim=True)
        return peak, total, picked

    def run(self):
        peak, total, picked = self.statistics()
        return torch.where(self.counted, peak - picked + total.log(), 0).sum() / self.count()

    def gradients(self, grad_output):
        peak, total, _ = self.statistics()
        grad_x, grad_weight = 0, []
        for tile in self.tiles:
            errors = (self.logits(tile) - peak).exp() / total - self.one_hot(tile).float()
            grad_logits = torch.where(self.counted, errors, 0)
            grad_x = grad_x + dot(grad_logits, self.weight[tile], self.dtype)
            grad_weight.append(dot(grad_logits.T, self.x, self.dtype))
        scale = grad_output.float() / self.count()
        return (grad_x * scale).to(self.dtype), (torch.cat(grad_weight) * scale).to(self.dtype)
