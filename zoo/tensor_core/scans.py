"""Recurrences in chunks, with matrix products inside each chunk and a float32 state between them."""

import math

import torch

from zoo.tensor_core.parts import dot, tiles


class GatedScan:
    """Gated linear attention in chunks of 64 steps. `decay` is the running sum of a chunk's log decays."""

    chunk = 64

    def __init__(self, q, k, v, log_decay, state):
        self.q, self.k, self.v, self.log_decay, self.state, self.dtype = q, k, v, log_decay, state, q.dtype

    def initial_state(self):
        return self.state

    def pair_decay(self, decay):
        """How much of each step is left at each later step of the chunk."""
        later = torch.ones(decay.shape[1], decay.shape[1], dtype=torch.bool).tril()
        return torch.where(later, decay - decay.mT, -math.inf).exp()

    def query_decay(self, decay, chunk):
        return decay.exp()

    def whole_decay(self, decay):
        return decay[:, -1:]

    def carry(self, state):
        return state

    def run(self):
        state, outputs = self.initial_state(), []
        for chunk in tiles(self.q.shape[1], self.chunk):
            q, k, v = (t[:, chunk].float() for t in (self.q, self.k, self.v))
            decay = self.log_decay[:, chunk, None].cumsum(1)
            inside = dot(dot(q, k.mT, self.dtype) * self.pair_decay(decay), v, self.dtype)
            outputs.append(inside + dot(q, state, self.dtype) * self.query_decay(decay, chunk))
            whole = self.whole_decay(decay)
            state = self.carry(state * whole.exp() + dot((k * (whole - decay).exp()).mT, v, self.dtype))
        return (torch.cat(outputs, 1) * self.q.shape[-1] ** -0.5).to(self.dtype), state


class DeltaRule:
    """The delta rule in chunks of 32 steps, each of which solves one triangular system for its corrections."""

    chunk = 32
    eps = 1e-6

    def __init__(self, q, k, v, beta, state):
        self.q, self.k, self.v, self.beta, self.state, self.dtype = q, k, v, beta, state, q.dtype

    def normalise(self, x):
        return x * torch.rsqrt(x.square().sum(-1, keepdim=True) + self.eps)

    def invert(self, lower):
        """The inverse of the identity plus a strictly lower triangular matrix."""
        identity = torch.eye(lower.shape[-1])
        return torch.linalg.solve_triangular(identity + lower, identity, upper=False, unitriangular=True)

    def erasing_keys(self, k, beta):
        return k * beta

    def run(self):
        queries, keys = (self.normalise(t.float()).to(self.dtype) for t in (self.q, self.k))
        state, outputs = self.state, []
        for chunk in tiles(self.q.shape[1], self.chunk):
            q, k, v, beta = (t[:, chunk].float() for t in (queries, keys, self.v, self.beta[..., None]))
            inverse = self.invert((dot(k, k.mT, self.dtype) * beta).tril(-1))
            erasers = dot(inverse, self.erasing_keys(k, beta), self.dtype)
            corrections = dot(inverse, v * beta, self.dtype) - dot(erasers, state, self.dtype)
            outputs.append(dot(q, state, self.dtype) + dot(dot(q, k.mT, self.dtype).tril(), corrections, self.dtype))
            state = state + dot(k.mT, corrections, self.dtype)
        return (torch.cat(outputs, 1) * self.q.shape[-1] ** -0.5).to(self.dtype), state
