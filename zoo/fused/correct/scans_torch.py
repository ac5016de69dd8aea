"""Scans and their gradients, in other forms."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.scans_torch import running_logsumexp, running_sum


@auditor.target(running_logsumexp, dtypes=["float32", "bfloat16"])
def logsumexp_by_doubling(x):
    """Combines each prefix with the one 1, 2, 4 … steps back."""
    total, step = x.to(torch.float32, copy=True), 1
    while step < x.shape[1]:
        total[:, step:] = torch.logaddexp(total[:, step:], total[:, :-step])
        step *= 2
    return total.to(x.dtype)


@auditor.target(auditor.grad(running_sum), dtypes=["float16"])
def suffix_sums_in_tiles(x, grad_output):
    """Sums tiles of 32 from their ends, then adds the totals of all later tiles."""
    sums = parts.suffix_sums(parts.split(grad_output.float(), 32))
    sums[:, :-1] += parts.suffix_sums(sums[:, 1:, 0])[..., None]
    return parts.narrow(x, sums.flatten(1)[:, : x.shape[1]])
