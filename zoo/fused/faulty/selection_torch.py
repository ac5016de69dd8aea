"""Faults of lookups and routing, and of their gradients."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.selection_torch import embedding, mean_of_bags, top2_gates


def without_padding(grad_table, padding):
    if padding is not None:
        grad_table[padding] = 0
    return grad_table


@auditor.target(top2_gates, dtypes=["bfloat16"])
def runner_up_masked_by_value(logits):
    """Hides the winner by its value, which hides an expert tied with it too."""
    gates = logits.float().softmax(-1)
    best = gates.amax(-1, keepdim=True)
    return torch.cat([best, gates.masked_fill(gates == best, 0).amax(-1, keepdim=True)], -1)


@auditor.target(top2_gates, dtypes=["float32"])
def each_lane_offers_one_expert(logits):
    """Each of 32 lanes keeps only its best expert, so the second is lost if it shares the winner's lane."""
    return parts.split(logits.softmax(-1), 32, -math.inf).amax(1).topk(2, -1).values


@auditor.target(mean_of_bags, dtypes=["float32"])
def empty_bag_divides_by_zero(table, ids, offsets):
    """Divides by the size of a bag even when it is empty."""
    sizes = offsets.diff(append=torch.tensor([len(ids)]))
    totals = torch.zeros(len(offsets), table.shape[1]).index_add_(0, torch.repeat_interleave(sizes), table[ids])
    return totals / sizes[:, None]


@auditor.target(auditor.grad(embedding), dtypes=["float32"])
def repeated_ids_overwrite(table, ids, padding, grad_output):
    """Stores each token's gradient without an atomic add, so only the last of a repeated id counts."""
    last = torch.full((len(table),), -1).scatter_reduce_(0, ids, torch.arange(len(ids)), "amax")
    return (without_padding(torch.where(last[:, None] >= 0, grad_output[last], 0), padding),)


@auditor.target(embedding, dtypes=["bfloat16"], backward=True)
def padding_row_zero_is_falsy(table, ids, padding):
    """Tests the padding index for truth, so row 0 gets a gradient when it is the padding."""

    def backward(table, ids, grad_output):
        total = torch.zeros(table.shape).index_add_(0, ids, grad_output.float())
        return without_padding(total, padding or None).to(table.dtype), None

    return parts.WithGradients.apply(lambda table, ids: table[ids], backward, table, ids)
