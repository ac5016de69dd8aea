"""Faults in decoding over a split cache, which has min(8, ceil(capacity / 32)) splits."""

import math

import torch

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import DECODE
from zoo.tensor_core.flash import Decode
from zoo.tensor_core.parts import ceil_div, read_with_strides


@auditor.target(references.decode_attention, **DECODE)
def empty_split_has_zero_logsumexp(q, k, v, lengths):
    """An empty split leaves its logsumexp at 0 and so takes weight in the merge, which shows when capacity > 32, a
    sequence of n = length + 1 tokens has (splits − 1) · ceil(n / splits) ≥ n, and its logsumexp is not far above 0."""

    class Kernel(Decode):
        def partial(self, scores, values):
            out, lse = super().partial(scores, values)
            return out, lse.masked_fill(lse == -math.inf, 0)

    return Kernel(q, k, v, lengths).run()


@auditor.target(references.decode_attention, **DECODE)
def share_rounded_down(q, k, v, lengths):
    """Each split's share of the tokens is rounded down, which drops the newest tokens when capacity > 32 and some
    length + 1 is greater than the number of splits and is not a multiple of it."""

    class Kernel(Decode):
        def share(self, tokens):
            return (tokens // self.splits).clamp(min=1)

    return Kernel(q, k, v, lengths).run()


@auditor.target(references.decode_attention, **DECODE)
def merge_without_a_maximum(q, k, v, lengths):
    """The merge exponentiates the logsumexps without subtracting their maximum, which shows at any size when the
    logsumexp of a head's scores is above 88.7 or below −104, and already below about −95 with several splits."""

    class Kernel(Decode):
        def merge_weights(self, lse):
            return lse.exp()

    return Kernel(q, k, v, lengths).run()


@auditor.target(references.decode_attention, **DECODE)
def one_tile_of_heads_launched(q, k, v, lengths):
    """The grid has one tile of 16 query heads for each key-value head, so the other heads stay zero when group > 16."""

    class Kernel(Decode):
        def head_tiles(self):
            return super().head_tiles()[:1]

    return Kernel(q, k, v, lengths).run()


@auditor.target(references.decode_attention, **DECODE)
def values_read_with_key_strides(q, k, v, lengths):
    """The value cache is read with the strides of the key cache, which shows when k and v have different strides along
    an axis that is longer than 1."""

    class Kernel(Decode):
        def values(self):
            return read_with_strides(self.v, self.k.stride())

    return Kernel(q, k, v, lengths).run()


@auditor.target(references.decode_attention, **DECODE)
def pages_counted_before_the_append(q, k, v, lengths):
    """The pages of 16 slots are counted before the new token is appended, so that token is missed when some length is a
    positive multiple of 16."""

    class Kernel(Decode):
        def tokens(self):
            return torch.minimum(super().tokens(), ceil_div(self.lengths, 16).clamp(min=1) * 16)

    return Kernel(q, k, v, lengths).run()
