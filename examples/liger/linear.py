"""Liger-Kernel's ops that are fused with a matrix product."""

from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.ops import LigerMLPFunction
from liger_kernel.transformers import functional as liger

import auditor

target = partial(auditor.target, dtypes=["float32", "bfloat16"], backward=True, contract="pytorch")
LAST_LAYER = {"x": "rows hidden", "weight": "vocab hidden"}
fixed = partial(auditor.Tensor, requires_grad=False)


@auditor.op(**LAST_LAYER, labels=auditor.Tensor("rows", below="vocab", also=[-100]), reduction=["sum", "mean"])
def fused_linear_cross_entropy_reference(x, weight, labels, reduction):
    return F.cross_entropy((x @ weight.T).float(), labels, reduction=reduction)


@target(fused_linear_cross_entropy_reference)
def fused_linear_cross_entropy(x, weight, labels, reduction):
    return liger.liger_fused_linear_cross_entropy(x, weight, labels, reduction=reduction)


@auditor.op(**LAST_LAYER, p=fixed("rows vocab", between=(0, 1)))
def fused_linear_kl_div_reference(x, weight, p):
    return (p.float() * (p.float().clamp(min=1e-10).log() - (x @ weight.T).float().log_softmax(-1))).sum() / len(x)


@target(fused_linear_kl_div_reference)
def fused_linear_kl_div(x, weight, p):
    return liger.liger_fused_linear_kl_div(x, weight, p)


@auditor.op(**LAST_LAYER, teacher_x=fixed("rows hidden"), teacher_weight=fixed("vocab hidden"))
def fused_linear_jsd_reference(x, weight, teacher_x, teacher_weight):
    log_q, log_p = ((a @ b.T).float().log_softmax(-1) for a, b in [(x, weight), (teacher_x, teacher_weight)])
    log_m = torch.logaddexp(log_q, log_p) - 0.6931471805599453
    return (log_p.exp() * (log_p - log_m) + log_q.exp() * (log_q - log_m)).sum() / (2 * len(x))


@target(fused_linear_jsd_reference)
def fused_linear_jsd(x, weight, teacher_x, teacher_weight):
    return liger.liger_fused_linear_jsd(x, weight, teacher_x, teacher_weight)


@auditor.op(x="batch seq hidden", gate="inner hidden", up="inner hidden", down="hidden inner")
def mlp_reference(x, gate, up, down):
    return (F.silu(x @ gate.T) * (x @ up.T)) @ down.T


# It refuses any other layout.
@target(mlp_reference, dtypes=["bfloat16"], layouts="contiguous", multiple_of={"hidden": 8, "inner": 8})
def mlp(x, gate, up, down):
    return LigerMLPFunction.apply(x, gate, up, down)
