"""Linear attention with a gate and the delta rule, with the arguments of flash-linear-attention."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from auditor.ops.arguments import Entry, Tensor
from auditor.ops.library.formulas import ready_made, stored, wide

_KEYS = "batch seq heads d_k"
_STATE = Tensor("batch heads d_k d_v", "float32", optional=True)


def _unit(x: Any) -> Any:
    return x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6)


def _implied(entries: Mapping[str, Entry], takes: Collection[str]) -> dict[str, Any]:
    """Packed sequences make a batch of one. The delta rule is stable only with keys of length 1 at most."""
    packed = {"batch": 1, "initial_state": replace(_STATE, axes="sequences heads d_k d_v")}
    options: dict[str, Any] = packed if "cu_seqlens" in takes else {}
    if "beta" in takes and "use_qk_l2norm_in_kernel" in takes:
        options["use_qk_l2norm_in_kernel"] = [True]
    elif "beta" in takes:
        options["k"] = Tensor(_KEYS, make=lambda q, rng: _unit(rng.standard_normal(q.shape)))
    return options


@ready_made(
    _implied,
    q=_KEYS,
    k=_KEYS,
    v="batch seq heads d_v",
    g=Tensor("batch seq heads", "float32", between=(-8, 0), optional=True),
    beta=Tensor("batch seq heads", between=(0, 1), optional=True),
    scale=[None, 1.0, 0.3],
    initial_state=_STATE,
    output_final_state=[False],
    use_qk_l2norm_in_kernel=[False, True],
    cu_seqlens=Tensor("sequences+1", offsets="seq", shortest=1, optional=True),
)
def linear_attention(
    q: Any,
    k: Any,
    v: Any,
    g: Any,
    beta: Any,
    scale: Any,
    initial_state: Any,
    output_final_state: bool,
    use_qk_l2norm_in_kernel: bool,
    cu_seqlens: Any,
) -> Any:
    """scale · q @ S at each step, after S ← exp(g) · S + k ⊗ v. The delta rule puts beta · (v − k @ S) for v."""
    queries, keys = (wide(stored(_unit(wide(x)), x)) if use_qk_l2norm_in_kernel else wide(x) for x in (q, k))
    queries, values = queries * (q.shape[-1] ** -0.5 if scale is None else scale), wide(v)
    decays = None if g is None else np.exp(wide(g)).reshape(*q.shape[:3], -1, 1)
    outputs, states = [], []
    for at, span in enumerate(pairwise([0, q.shape[1]] if cu_seqlens is None else cu_seqlens.tolist())):
        state = np.zeros((len(q), *q.shape[2:], v.shape[-1]), queries.dtype)
        if initial_state is not None:
            state = wide(initial_state if cu_seqlens is None else initial_state[at : at + 1])
        for t in range(*span):
            key, value = keys[:, t, :, None], values[:, t, :, None]
            state = state if decays is None else state * decays[:, t]
            value = value if beta is None else (value - key @ state) * wide(beta[:, t, :, None, None])
            state = state + key.swapaxes(-1, -2) * value
            outputs.append((queries[:, t, :, None] @ state)[:, :, 0])
        states.append(state)
    out = stored(np.stack(outputs, 1), q)
    return (out, np.concatenate(states)) if output_final_state else out
