"""Liger-Kernel's losses. Most of them write a gradient over their logits, and none has one for its target."""

from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.ops import LigerFusedCETVDFunction
from liger_kernel.ops.grpo_loss import fused_selective_log_softmax
from liger_kernel.transformers import functional as liger

import auditor

target = partial(auditor.target, dtypes=["float32", "bfloat16"], backward=True)
LABELS = auditor.Tensor("rows", below="vocab", also=[-100])
SHARES = auditor.Tensor("rows vocab", between=(0, 1), requires_grad=False)
REDUCTIONS = ["sum", "batchmean", "none"]
logs = partial(auditor.Tensor, "rows vocab", between=(-80, 0))


def reduced(losses, reduction):
    return losses if reduction == "none" else losses.sum() / (len(losses) if reduction == "batchmean" else 1)


@auditor.op(logits="rows vocab", labels=LABELS, reduction=["none", "mean"], smoothing=[0.0, 0.1], cap=[None, 30.0])
def cross_entropy_reference(logits, labels, reduction, smoothing, cap):
    capped = cap * torch.tanh(logits.float() / cap) if cap else logits.float()
    return F.cross_entropy(capped, labels, reduction=reduction, label_smoothing=smoothing).to(logits.dtype)


@target(cross_entropy_reference, overwrites=["logits"])
def cross_entropy(logits, labels, reduction, smoothing, cap):
    return liger.liger_cross_entropy(logits, labels, reduction=reduction, label_smoothing=smoothing, softcap=cap)


@auditor.op(log_q=logs(), p=SHARES, reduction=REDUCTIONS)
def kl_div_reference(log_q, p, reduction):
    return reduced(p.float() * (p.float().clamp(min=1e-10).log() - log_q), reduction)


@target(kl_div_reference)
def kl_div(log_q, p, reduction):
    return liger.liger_kl_div(log_q, p, reduction=reduction)


@auditor.op(log_q=logs(), log_p=logs(requires_grad=False), beta=[0.5, 0.1])
def jsd_reference(log_q, log_p, beta):
    q, p = log_q.float().exp(), log_p.float().exp()
    log_m = (beta * p + (1 - beta) * q).log()
    return reduced(beta * p * (log_p - log_m) + (1 - beta) * q * (log_q - log_m), "batchmean").to(log_q.dtype)


@target(jsd_reference)
def jsd(log_q, log_p, beta):
    return liger.liger_jsd(log_q, log_p, beta=beta)


@auditor.op(p=auditor.Tensor("rows vocab", between=(0, 1)), q=SHARES, reduction=REDUCTIONS)
def tvd_reference(p, q, reduction):
    return reduced((p - q).abs().float() / 2, reduction)


@target(tvd_reference)
def tvd(p, q, reduction):
    return liger.liger_tvd(p, q, reduction=reduction)


@auditor.op(student="rows vocab", teacher=auditor.Tensor("rows vocab", requires_grad=False), labels=LABELS)
def fused_ce_tvd_reference(student, teacher, labels):
    distances = (student.float().softmax(-1) - teacher.float().softmax(-1)).abs().sum(-1) / 2
    return F.cross_entropy(student.float(), labels, reduction="none"), torch.where(labels == -100, 0, distances)


@target(fused_ce_tvd_reference)
def fused_ce_tvd(student, teacher, labels):
    return LigerFusedCETVDFunction.apply(student, teacher, labels)


@auditor.op(logits="batch seq+1 vocab", tokens=auditor.Tensor("batch seq", below="vocab"))
def selective_log_softmax_reference(logits, tokens):
    return (logits[:, :-1].float() / 0.9).log_softmax(-1).gather(-1, tokens[..., None])[..., 0]


@target(selective_log_softmax_reference, backward=False, layouts={"logits": "contiguous"})
def selective_log_softmax(logits, tokens):
    return fused_selective_log_softmax(logits, tokens, temperature=0.9)
