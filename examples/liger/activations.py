"""Liger-Kernel's activations. The gated ones write their gradients over their inputs."""

from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger

import auditor

# Liger refuses a row of more than 65,536 elements.
target = partial(auditor.target, dtypes=["float32", "bfloat16"], backward=True, limits={"n": (1, 65_536)})


@auditor.op(gate="rows n", up="rows n")
def swiglu_reference(gate, up):
    return F.silu(gate) * up


@target(swiglu_reference, overwrites=["gate", "up"])
def swiglu(gate, up):
    return liger.liger_swiglu(gate, up)


@auditor.op(gate="rows n", up="rows n")
def geglu_reference(gate, up):
    return F.gelu(gate, approximate="tanh") * up


@target(geglu_reference, overwrites=["gate", "up"])
def geglu(gate, up):
    return liger.liger_geglu(gate, up)


@auditor.op(x="rows n")
def relu_squared_reference(x):
    return F.relu(x).square()


@target(relu_squared_reference)
def relu_squared(x):
    return liger.liger_relu_squared(x)


@auditor.op(x="rows n")
def softmax_reference(x):
    return x.softmax(-1)


@target(softmax_reference, limits={})
def softmax(x):
    return liger.liger_softmax(x)


@auditor.op(x="rows n")
def sparsemax_reference(x):
    """The threshold is the greatest of (z₁ + … + zₖ − 1)/k, over the k largest entries z."""
    z = x.float()
    totals = z.sort(-1, descending=True).values.cumsum(-1)
    threshold = ((totals - 1) / torch.arange(1, x.shape[-1] + 1, device=x.device)).amax(-1, keepdim=True)
    return F.relu(z - threshold).to(x.dtype)


@target(sparsemax_reference)
def sparsemax(x):
    return liger.liger_sparsemax(x)
