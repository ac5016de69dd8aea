"""Lookups and routing, and their gradients, in other forms."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.selection_torch import embedding, top2_gates


@auditor.target(top2_gates, dtypes=["float32", "float16", "bfloat16"])
def chooses_before_the_softmax(logits):
    """Picks the two highest logits, and normalises only those."""
    shifted = logits.float() - logits.float().amax(-1, keepdim=True)
    return shifted.topk(2, -1).values.exp() / shifted.exp().sum(-1, keepdim=True)


@auditor.target(auditor.grad(embedding), dtypes=["float32", "float16", "bfloat16"])
def gradients_added_last_token_first(table, ids, padding, grad_output):
    """Adds the tokens in reverse, in float64, and clears the padding row afterwards."""
    total = torch.zeros(table.shape, dtype=torch.float64).index_add_(0, ids.flip(0), grad_output.double().flip(0))
    if padding is not None:
        total[padding] = 0
    return parts.narrow(table, total)
