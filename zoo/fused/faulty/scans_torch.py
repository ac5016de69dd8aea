"""Faults of scans and of their gradients."""

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.scans_torch import running_logsumexp, running_product, running_sum


@auditor.target(running_logsumexp, dtypes=["float32"])
def one_shift_for_every_prefix(x):
    """Shifts by the whole row's maximum, so a prefix far below it underflows to −Inf."""
    peak = x.amax(-1, keepdim=True).nan_to_num(0, 0, 0)
    return (x - peak).exp().cumsum(-1).log() + peak


@auditor.target(auditor.grad(running_sum), dtypes=["float32"])
def suffix_is_total_minus_prefix(x, grad_output):
    """Takes each suffix sum as the total less a prefix, which cancels after a large early term."""
    sums = grad_output.cumsum(-1)
    return (sums[:, -1:] - sums + grad_output,)


@auditor.target(running_product, dtypes=["float32"], backward=True)
def zero_factor_gets_no_gradient(x):
    """The backward pass divides by each factor, and writes 0 where the factor is 0."""

    def backward(x, grad_output):
        h = x.double()
        return parts.narrow(x, (parts.suffix_sums(grad_output * h.cumprod(-1)) / h).masked_fill(h == 0, 0))

    return parts.WithGradients.apply(lambda x: x.cumprod(-1), backward, x)
