"""An optimiser's step, and a loss that is a module."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from zoo.as_written.parts import BF16, Problem, randn, seeded, tiled_matmul


@torch.no_grad()
def clipped_adamw_ref(params, grads, exp_avgs, exp_avg_sqs, step, lr, betas, eps, weight_decay, max_grad_norm):
    beta1, beta2 = betas
    total_norm = torch.linalg.vector_norm(torch.stack([g.float().norm() for g in grads]))
    clip = min(1.0, max_grad_norm / (total_norm.item() + 1e-6))
    for p, g, m, v in zip(params, grads, exp_avgs, exp_avg_sqs, strict=True):
        g = g.float() * clip
        p.mul_(1 - lr * weight_decay)
        m.lerp_(g, 1 - beta1)
        v.mul_(beta2).addcmul_(g, g, value=1 - beta2)
        denom = (v.sqrt() / math.sqrt(1 - beta2**step)).add_(eps)
        p.addcdiv_(m, denom, value=-lr / (1 - beta1**step))
    return params, exp_avgs, exp_avg_sqs


def clipped_adamw_arguments(shapes=((6, 10), (10,), (3, 4, 5))):
    params, grads = [torch.randn(s) for s in shapes], [randn(*s) for s in shapes]
    means, squares = [0.1 * torch.randn(s) for s in shapes], [0.01 * torch.rand(s) for s in shapes]
    return params, grads, means, squares, 3, 1e-2, (0.9, 0.95), 1e-8, 0.1, 1.0


def clipped_adamw_kernel(faulty):
    """One pass over flattened buffers. The bug: the second moment gets the gradient from before the clipping."""

    def kernel(params, grads, exp_avgs, exp_avg_sqs, step, lr, betas, eps, weight_decay, max_grad_norm):
        p, raw, m, v = (torch.cat([x.float().flatten() for x in xs]) for xs in (params, grads, exp_avgs, exp_avg_sqs))
        g = raw * min(1.0, max_grad_norm / (float(raw.square().sum().sqrt()) + 1e-6))
        m = m + (1 - betas[0]) * (g - m)
        v = betas[1] * v + (1 - betas[1]) * (raw if faulty else g).square()
        direction = m / (v.sqrt() * (1 - betas[1] ** step) ** -0.5 + eps)
        p = p * (1 - lr * weight_decay) - lr / (1 - betas[0] ** step) * direction
        for tensors, flat in ((params, p), (exp_avgs, m), (exp_avg_sqs, v)):
            for x, part in zip(tensors, flat.split([x.numel() for x in tensors]), strict=True):
                x.copy_(part.view(x.shape))
        return params, exp_avgs, exp_avg_sqs

    return kernel


@dataclass
class LossOutput:
    loss: torch.Tensor
    z_loss: torch.Tensor | None = None
    logits: torch.Tensor | None = None


class TorchLMHeadLoss(nn.Module):
    def __init__(self, hidden_size=32, vocab_size=75, softcap=15.0, z_weight=1e-3, ignore_index=-100):
        super().__init__()
        self.lm_head = nn.Linear(hidden_size, vocab_size, bias=False, dtype=BF16)
        self.softcap, self.z_weight, self.ignore_index = softcap, z_weight, ignore_index

    def forward(self, hidden_states, labels):
        logits = self.lm_head(hidden_states[..., :-1, :]).float()
        logits = (torch.tanh(logits / self.softcap) * self.softcap).flatten(0, -2)
        labels = labels[..., 1:].reshape(-1)
        valid = labels != self.ignore_index
        if not valid.any():
            return LossOutput(loss=logits.new_zeros(()), z_loss=logits.new_zeros(()))
        z_loss = self.z_weight * torch.logsumexp(logits[valid], dim=-1).square().mean()
        return LossOutput(loss=F.cross_entropy(logits, labels, ignore_index=self.ignore_index) + z_loss, z_loss=z_loss)


def lm_head_loss_arguments(batch=2, seq=9):
    labels = torch.randint(75, (batch, seq))
    labels[0, : seq // 2] = -100
    return randn(batch, seq, 32), labels


def lm_head_loss_kernel(faulty):
    """Four tokens at a time, with no logits for those ignored. The bug: the mean counts the ignored tokens too."""

    class Chunked(TorchLMHeadLoss):
        def forward(self, hidden_states, labels):
            x, labels = hidden_states[..., :-1, :].flatten(0, -2), labels[..., 1:].flatten()
            live = (labels != self.ignore_index).nonzero()[:, 0]
            loss = squares = torch.zeros(())
            for rows in live.split(4):
                logits = self.softcap * torch.tanh(tiled_matmul(x[rows], self.lm_head.weight.T) / self.softcap)
                lse = logits.logsumexp(-1)
                loss = loss + (lse - logits.gather(1, labels[rows, None])[:, 0]).sum()
                squares = squares + lse.square().sum()
            count = max(1, len(labels if faulty else live))
            z_loss = self.z_weight * squares / count
            return LossOutput(loss / count + z_loss, z_loss)

    return seeded(Chunked)


PROBLEMS = [
    Problem(clipped_adamw_ref, clipped_adamw_arguments, clipped_adamw_kernel, ((((1,),),), (((33, 7), (2,)),))),
    Problem(seeded(TorchLMHeadLoss), lm_head_loss_arguments, lm_head_loss_kernel, ((1, 1), (1, 2), (3, 21))),
]
