"""The experts of a mixture, after routing, with the arguments of vLLM's `fused_experts`."""

from typing import Any

import numpy as np

from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made, stored, wide
from auditor.ops.library.formulas.activations import gelu, silu


@ready_made(
    hidden_states="tokens hidden",
    w1="experts 2*intermediate hidden",
    w2="experts hidden intermediate",
    topk_weights=Tensor("tokens top_k", "float32", between=(0, 1)),
    topk_ids=Tensor("tokens top_k", "int32", below="experts", distinct="row"),
    activation=["silu", "gelu"],
)
def moe(hidden_states: Any, w1: Any, w2: Any, topk_weights: Any, topk_ids: Any, activation: str) -> Any:
    """Σ weight · w2 @ (activation(gate) · up) over each token's experts, where gate and up are the halves of w1 @ x.

    A kernel may round each product and the activation to the format of x.
    """
    if activation not in ("silu", "gelu"):
        raise ValueError(f'activation must be "silu" or "gelu", not {activation!r}')

    def rounded(values: Any) -> Any:
        return wide(stored(values, hidden_states))

    ids, width, results = np.array(topk_ids.tolist()), w2.shape[-1], []
    for expert in np.unique(ids).tolist():
        both = stored(wide(hidden_states[np.nonzero(ids == expert)[0]]) @ wide(w1[expert]).T, hidden_states)
        gate = (silu if activation == "silu" else gelu)(both[:, :width])
        results.append(rounded(rounded(wide(gate) * wide(both[:, width:])) @ wide(w2[expert]).T))
    places = ids.argsort(None, kind="stable").argsort().reshape(ids.shape)
    return stored(rounded(np.concatenate(results)[places] * wide(topk_weights)[..., None]).sum(1), hidden_states)
