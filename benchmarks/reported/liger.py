"""Liger-Kernel."""

from liger_kernel.transformers.functional import liger_cross_entropy

from benchmarks.shipped import references
from benchmarks.shipped.references import target


@target(references.cross_entropy, backward=False, overwrites=["logits"], promises=["cuda-graph"])
def graphed_cross_entropy(logits, labels):
    """meta-pytorch/tritonbench#477"""
    return liger_cross_entropy(logits, labels, reduction="none")
