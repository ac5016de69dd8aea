"""Losses in PyTorch. All give float32."""

import torch
import torch.nn.functional as F

import auditor

LABELS = auditor.Tensor("rows", below="vocab", also=[-100])
PROBABILITIES = auditor.Tensor("rows classes", between=(0, 1))


@auditor.op(logits="rows vocab", labels=LABELS)
def token_cross_entropy(logits, labels):
    return F.cross_entropy(logits.float(), labels, reduction="none")


@auditor.op(logits="rows vocab", labels=LABELS)
def mean_cross_entropy(logits, labels):
    return F.cross_entropy(logits.float(), labels, reduction="sum") / (labels != -100).sum().clamp(min=1)


@auditor.op(logits="rows vocab", labels=LABELS, smoothing=[0.0, 0.1])
def smoothed_cross_entropy(logits, labels, smoothing):
    return F.cross_entropy(logits.float(), labels, reduction="none", label_smoothing=smoothing)


@auditor.op(logits="rows vocab", labels=LABELS, cap=[30.0, 50.0])
def capped_cross_entropy(logits, labels, cap):
    return F.cross_entropy(cap * torch.tanh(logits.float() / cap), labels, reduction="none")


@auditor.op(logits="rows classes", targets=PROBABILITIES)
def binary_cross_entropy(logits, targets):
    return F.binary_cross_entropy_with_logits(logits.float(), targets.float(), reduction="none")


@auditor.op(log_probs="rows classes", targets=PROBABILITIES)
def kl_divergence(log_probs, targets):
    p = targets.float()
    return (torch.xlogy(p, p) - p * log_probs.float()).sum(-1)
