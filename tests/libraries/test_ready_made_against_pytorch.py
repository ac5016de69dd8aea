"""Each ready-made op gives what PyTorch gives in float64, for every option: run, traced and differentiated."""

import itertools
import math

import numpy as np
import pytest

import auditor
from auditor.ops.library.formulas import ready_made_ops
from auditor.ops.reference import reference_of
from tests import strict

torch = pytest.importorskip("torch")
F = torch.nn.functional
GENERATOR = torch.Generator().manual_seed(0)


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=GENERATOR)


def each(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def norm(function):
    def peer(x, weight, bias, eps, residual, axis, statistics):
        total = x if residual is None else x + residual
        lines = total.movedim(axis, -1)
        out = function(lines, lines.shape[-1:], weight, eps=eps)
        outputs = [(out if bias is None else out + bias).movedim(-1, axis), *[total] * (residual is not None)]
        if statistics and function is F.layer_norm:
            outputs += [x.squeeze(-1) for x in torch.native_layer_norm(lines, lines.shape[-1:], None, None, eps)[1:]]
        elif statistics:
            outputs += [(lines.square().mean(-1) + eps).rsqrt().detach()]
        return tuple(outputs)

    return peer


def rope(x, cos, sin, interleaved):
    """As a product of complex numbers."""
    half = cos.shape[-1]
    head, tail = x[..., : 2 * half], x[..., 2 * half :]
    a, b = (head[..., ::2], head[..., 1::2]) if interleaved else head.chunk(2, -1)
    turned = torch.view_as_real(torch.complex(a, b) * torch.complex(cos, sin))
    return torch.cat([(turned if interleaved else turned.mT).flatten(-2), tail], -1)


def attention(q, k, v, causal, mask, scale, bias, window, softcap, lse):
    rows, columns = q.shape[-2], k.shape[-2]
    shift, seen = (columns - rows) * (causal == "bottom-right"), torch.ones(rows, columns, dtype=torch.bool)
    seen = seen.tril(shift) if causal else seen
    seen = seen.tril(shift + window - 1).triu(shift - window + 1) if window else seen
    added = torch.where(seen if mask is None else seen & mask, 0 if bias is None else bias, -math.inf).double()
    scores = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT * (scale or q.shape[-1] ** -0.5)
    capped = softcap * torch.tanh(scores / softcap) if softcap else scores
    out = F.scaled_dot_product_attention(q, k, v, added + (capped - scores), scale=scale, enable_gqa=True)
    return (out, (capped + added).logsumexp(-1).detach()) if lse else out


def cross_entropy(logits, labels, weight, **options):
    return F.cross_entropy(logits, labels, weight, **options)


def one_sequence(q, k, v, causal, scale, window, softcap, lse=False):
    """Its tensors have the axes (tokens, heads, d), and its window is always counted from the bottom right."""
    shift, seen = len(k) - len(q), torch.ones(len(q), len(k), dtype=torch.bool)
    seen = seen.tril(shift + window - 1).triu(shift - window + 1) if window else seen
    result = attention(*(x.transpose(0, 1)[None] for x in (q, k, v)), causal, seen, scale, None, None, softcap, lse)
    return [x[0].transpose(0, 1) for x in listed(result)]


def paged_attention(q, k_cache, v_cache, block_table, seq_lens, **options):
    caches = (
        [x[pages].flatten(0, 1)[:n] for x in (k_cache, v_cache)] for pages, n in zip(block_table, seq_lens, strict=True)
    )
    results = [one_sequence(x[None], *own, "bottom-right", **options) for x, own in zip(q, caches, strict=True)]
    return tuple(map(torch.cat, zip(*results, strict=True)))


def varlen_attention(q, k, v, cu_seqlens_q, cu_seqlens_k, causal, **options):
    parts = (x.split(ends.diff().tolist()) for x, ends in ((q, cu_seqlens_q), (k, cu_seqlens_k), (v, cu_seqlens_k)))
    return torch.cat([one_sequence(*own, causal and "bottom-right", **options)[0] for own in zip(*parts, strict=True)])


def moe(hidden_states, w1, w2, topk_weights, topk_ids, activation):
    gate, up = torch.einsum("th,tkih->tki", hidden_states, w1[topk_ids]).chunk(2, -1)
    return torch.einsum("tk,tkhi,tki->th", topk_weights, w2[topk_ids], getattr(F, activation)(gate) * up)


def linear_attention(q, k, v, g, beta, scale, initial_state, output_final_state, use_qk_l2norm_in_kernel, cu_seqlens):
    """With each step as one matrix that multiplies the state."""
    if use_qk_l2norm_in_kernel:
        q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    steps = torch.eye(k.shape[-1]).double() - (0 if beta is None else torch.einsum("bth,bthi,bthj->bthij", beta, k, k))
    steps = steps * g.exp().reshape(*q.shape[:3], 1, -1)
    added = torch.einsum("bthi,bthj->bthij", k, v if beta is None else v * beta[..., None])
    ends, states = [0, q.shape[1]] if cu_seqlens is None else cu_seqlens.tolist(), []
    for t in range(q.shape[1]):
        states.append(steps[:, t] @ (initial_state[ends.index(t)] if t in ends else states[-1]) + added[:, t])
    out = torch.einsum("bthi,bthij->bthj", q, torch.stack(states, 1)) * (scale or q.shape[-1] ** -0.5)
    return (out, torch.cat([states[end - 1] for end in ends[1:]])) if output_final_state else out


X = randn(3, 3, 3)
LINES = each(x=[randn(2, 3, 4)], axis=[-1, 0, 1, (0, 2), None], keepdims=[False, True])
SCANS = each(x=[randn(2, 3, 4)], axis=[-1, 0, 1])
NORMS = each(
    x=[X],
    weight=[None, randn(3)],
    bias=[None, randn(3)],
    eps=[0.01],
    residual=[None, randn(3, 3, 3)],
    axis=[-1, 0],
    statistics=[False, True],
)
KEYS = [(randn(1, heads, length, 2), randn(1, heads, length, 3)) for heads, length in ((2, 5), (4, 2))]
MASK = torch.tensor([[True], [False], [True]])
ATTENTIONS = [
    {"q": randn(1, 4, 3, 2), "k": k, "v": v, **options, **further}
    for (k, v), options in itertools.product(KEYS, each(causal=[False, True, "bottom-right"], window=[None, 2]))
    for further in (
        {"mask": None, "scale": None, "bias": None, "softcap": None, "lse": False},
        {"mask": MASK, "scale": 0.3, "bias": None, "softcap": 2.0, "lse": False},
        {"mask": None, "scale": None, "bias": randn(4, 3, k.shape[2]), "softcap": 0.5, "lse": True},
    )
]
PEERS = {
    "sum": (lambda x, axis, keepdims: x.sum(axis, keepdim=keepdims), LINES),
    "mean": (lambda x, axis, keepdims: x.mean(axis, keepdim=keepdims), LINES),
    "variance": (
        lambda x, axis, keepdims, correction: x.var(axis, keepdim=keepdims, correction=correction),
        [options | {"correction": correction} for options in LINES for correction in (0, 1)],
    ),
    "nrm2": (lambda x, axis, keepdims: torch.linalg.vector_norm(x, 2, axis, keepdims), LINES),
    "logsumexp": (lambda x, axis, keepdims: x.logsumexp((0, 1, 2) if axis is None else axis, keepdims), LINES),
    "cumsum": (lambda x, axis: x.cumsum(axis), SCANS),
    "log_softmax": (lambda x, axis: x.log_softmax(axis), SCANS),
    "layer_norm": (norm(F.layer_norm), NORMS),
    "rms_norm": (norm(F.rms_norm), NORMS),
    "cross_entropy": (
        cross_entropy,
        each(
            logits=[randn(4, 3)],
            labels=[torch.tensor([2, 0, 1, 2])],
            weight=[None, randn(3).abs()],
            ignore_index=[-100, 2],
            label_smoothing=[0.0, 0.1],
            reduction=["mean", "sum", "none"],
        ),
    ),
    "gelu": (lambda x, approximate: F.gelu(x, approximate=approximate), each(x=[X], approximate=["none", "tanh"])),
    "silu": (lambda x: F.silu(x), each(x=[X])),
    "swiglu": (lambda gate, up: F.silu(gate) * up, each(gate=[X], up=[randn(3, 3, 3)])),
    "rope": (
        rope,
        each(
            x=[randn(1, 2, 3, 4), randn(1, 2, 3, 7)],
            cos=[X[0, :, :2].cos()],
            sin=[X[0, :, :2].sin()],
            interleaved=[False, True],
        ),
    ),
    "conv2d": (
        lambda x, weight, **options: F.conv2d(x, weight, groups=x.shape[1] // weight.shape[1], **options),
        each(
            x=[randn(2, 4, 6, 5)],
            weight=[randn(2, 4, 3, 2), randn(6, 2, 2, 3)[:2]],
            bias=[randn(2)],
            stride=[1, (2, 3)],
            padding=[0, (1, 2)],
            dilation=[1, (2, 1)],
        )
        + each(
            x=[randn(1, 2, 4, 4)], weight=[randn(2, 1, 3, 3)], bias=[None], stride=[1], padding=["same"], dilation=[2]
        ),
    ),
    "attention": (attention, ATTENTIONS),
    "paged_attention": (
        paged_attention,
        each(
            q=[randn(2, 4, 3)],
            k_cache=[randn(4, 2, 2, 3)],
            v_cache=[randn(4, 2, 2, 3)],
            block_table=[torch.tensor([[3, 0, 1], [0, 2, 2]])],
            seq_lens=[torch.tensor([5, 4])],
            scale=[None],
            window=[None, 2],
            softcap=[None, 2.0],
            lse=[False, True],
        ),
    ),
    "varlen_attention": (
        varlen_attention,
        each(
            q=[randn(5, 4, 3)],
            k=[randn(6, 2, 3)],
            v=[randn(6, 2, 3)],
            cu_seqlens_q=[torch.tensor([0, 2, 2, 5])],
            cu_seqlens_k=[torch.tensor([0, 3, 4, 6])],
            causal=[False, True],
            scale=[0.3],
            window=[None, 2],
            softcap=[None, 2.0],
        ),
    ),
    "moe": (
        moe,
        each(
            hidden_states=[randn(3, 4)],
            w1=[randn(4, 6, 4)],
            w2=[randn(4, 4, 3)],
            topk_weights=[randn(3, 2).sigmoid()],
            topk_ids=[torch.tensor([[3, 0], [0, 1], [3, 0]])],
            activation=["silu", "gelu"],
        ),
    ),
    "linear_attention": (
        linear_attention,
        [
            {"q": X[None, :, :2], "k": randn(1, 3, 2, 3) / 2, "v": randn(1, 3, 2, 4), **options, **sequences}
            for options in each(
                g=[-randn(1, 3, 2).abs(), -randn(1, 3, 2, 3).abs()],
                beta=[None, randn(1, 3, 2).sigmoid()],
                scale=[None],
                output_final_state=[False],
                use_qk_l2norm_in_kernel=[False, True],
            )
            for sequences in (
                {"initial_state": randn(1, 2, 3, 4), "cu_seqlens": None},
                {"initial_state": randn(2, 2, 3, 4), "cu_seqlens": torch.tensor([0, 1, 3]), "output_final_state": True},
            )
        ],
    ),
}


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


@pytest.mark.parametrize("name", PEERS)
def test_numpy_runs_it_to_the_same_values(name):
    peer, calls = PEERS[name]
    for call in calls:
        arrays = {key: x.numpy() if torch.is_tensor(x) else x for key, x in call.items()}
        for ours, theirs in zip(listed(ready_made_ops()[name](**arrays)), listed(peer(**call)), strict=True):
            specified = theirs.isfinite().numpy()  # the logsumexp of a row that sees no key is not
            assert np.shape(ours) == theirs.shape
            np.testing.assert_allclose(np.asarray(ours)[specified], theirs.numpy()[specified], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", PEERS)
def test_pytorchs_result_passes_and_one_that_is_off_by_a_billionth_does_not(name):
    peer, calls = PEERS[name]
    for call in calls:
        outputs = listed(peer(**call))
        assert strict.check(name, tuple(outputs), **call).ok, call
        for at, output in enumerate(outputs):
            wrong = (*outputs[:at], output * (1 + 1e-9), *outputs[at + 1 :])
            assert not strict.check(name, wrong, statistical=False, **call).ok, (at, call)


@pytest.mark.parametrize("name", PEERS)
def test_pytorchs_gradient_passes_and_one_that_is_off_by_a_billionth_does_not(name):
    peer, calls = PEERS[name]
    for call in calls[:: 1 + len(calls) // 13]:
        wanted = [x for x in reference_of(auditor.grad(name)).wanted if call[x] is not None]
        leaves = {x: call[x].clone().requires_grad_() for x in wanted}
        outputs = listed(peer(**call | leaves))[
            : 1 + (call.get("residual") is not None) + call.get("output_final_state", 0)
        ]
        seeds = tuple(randn(*output.shape) for output in outputs)
        grads = torch.autograd.grad(outputs, list(leaves.values()), seeds)
        given = call | {"grad_output": seeds if len(seeds) > 1 else seeds[0]}
        assert strict.check(auditor.grad(name), grads, **given).ok, call
        wrong = (grads[0] * (1 + 1e-9), *grads[1:])
        assert not strict.check(auditor.grad(name), wrong, statistical=False, **given).ok, call
