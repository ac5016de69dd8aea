"""The tensor-core algorithms as they should be."""

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import ATTENTION, ATTENTION_BACKWARD, DECODE, LINEAR, LOSS, MLP, NORM, SCAN, SINKS
from zoo.tensor_core.flash import Decode, Flash, FlashBackward, FlashWithSinks
from zoo.tensor_core.products import GatedMlp, LinearCrossEntropy, NormLinear, SplitK
from zoo.tensor_core.scans import DeltaRule, GatedScan


@auditor.target(references.attention, **ATTENTION)
def flash_attention(q, k, v, window, softcap):
    """Takes an online softmax over tiles, and rounds the weights before their product with the values."""
    return Flash(q, k, v, window, softcap).run()


@auditor.target(references.sink_attention, **SINKS)
def flash_attention_with_sinks(q, k, v, sinks):
    """Starts the online softmax from the sink."""
    return FlashWithSinks(q, k, v, sinks).run()


@auditor.target(auditor.grad(references.attention), **ATTENTION_BACKWARD)
def flash_attention_backward(q, k, v, window, softcap, grad_output):
    """Takes delta from the rounded output, and rounds the weights and the gradient of the scores."""
    return FlashBackward(q, k, v, window, softcap).gradients(grad_output)


@auditor.target(references.decode_attention, **DECODE)
def flash_decoding(q, k, v, lengths):
    """Rounds the scaled queries and the weights, and merges the splits by their logsumexps."""
    return Decode(q, k, v, lengths).run()


@auditor.target(references.gated_scan, **SCAN)
def chunked_gated_scan(q, k, v, log_decay, state):
    """Rounds the decayed scores, the decayed keys and a copy of the state before their products."""
    return GatedScan(q, k, v, log_decay, state).run()


@auditor.target(references.delta_rule, **SCAN)
def chunked_delta_rule(q, k, v, beta, state):
    """Inverts each chunk's triangular system in float32, and rounds the operands of every product."""
    return DeltaRule(q, k, v, beta, state).run()


@auditor.target(references.linear, **LINEAR)
def split_k_linear(x, weight, bias):
    """Adds the bias to the sum of the splits' float32 partial results."""
    return SplitK(x, weight, bias).run()


@auditor.target(references.gated_mlp, **MLP)
def fused_gated_mlp(x, w_gate, w_up, w_down, limit):
    """Rounds the activations before the last product."""
    return GatedMlp(x, w_gate, w_up, w_down, limit).run()


@auditor.target(references.norm_linear, **NORM)
def fused_norm_linear(x, gain, weight, eps):
    """Rounds the normalised rows before the product."""
    return NormLinear(x, gain, weight, eps).run()


@auditor.target(references.linear_cross_entropy, **LOSS)
def fused_linear_cross_entropy(x, weight, labels):
    """Keeps an online logsumexp over tiles of the vocabulary."""
    return LinearCrossEntropy(x, weight, labels).run()


@auditor.target(auditor.grad(references.linear_cross_entropy), **LOSS)
def fused_linear_cross_entropy_backward(x, weight, labels, grad_output):
    """Rounds the gradient of the logits before both of its products."""
    return LinearCrossEntropy(x, weight, labels).gradients(grad_output)
