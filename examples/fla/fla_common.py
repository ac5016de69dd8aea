"""What the targets for flash-linear-attention share. It compiles afresh for each number of heads and each width."""

import gc
import os
from functools import partial
from itertools import pairwise

import torch
from fla import ops, utils  # noqa: F401 (importing ops builds the autotuners)
from triton.runtime.autotuner import Autotuner

import auditor

TOKENS = "1 seq 2 32"
"""The sequences are packed into a batch of one, with two heads."""
OFFSETS = auditor.Tensor("sequences+1", offsets="seq")
STATE = auditor.Tensor("sequences 2 32 32", "float32")
HEAD_GATE = auditor.Tensor("1 seq 2", "float32", between=(-4, 0))
KEY_GATE = auditor.Tensor(TOKENS, "float32", between=(-4, 0))
RATE = auditor.Tensor("1 seq 2", between=(0, 1))

GATED_BACKWARD = not (utils.IS_NVIDIA_HOPPER and utils.TRITON_ABOVE_3_4_0 and not utils.TRITON_ABOVE_3_7_1)
"""fla refuses the backward pass of some gated ops with these versions."""

# Triton compiles afresh for each alignment, so the operands are contiguous. A sequence of 131 has three chunks.
target = partial(auditor.target, dtypes=["bfloat16"], backward=True, layouts="contiguous", shapes=[{"seq": 131}])


def with_first_config(tuner, every, *args, **kwargs):
    if tuner.early_config_prune:
        every = tuner.early_config_prune(every, dict(zip(tuner.arg_names, args, strict=False)), **kwargs)
    tuner.configs = every[:1]
    return type(tuner).run(tuner, *args, **kwargs)


# Compiling every configuration is slow, so each autotuner keeps the first that fla would try.
for tuner in () if os.environ.get("FLA_EVERY_CONFIG") else gc.get_objects():
    if issubclass(type(tuner), Autotuner) and tuner.base_fn.__module__.startswith("fla."):
        tuner.run, tuner.configs = partial(with_first_config, tuner, tuner.configs), tuner.configs[:1]


def by_sequence(naive, cu_seqlens, *tensors, initial_state=None, **keywords):
    """Run a reference on each sequence alone, as fla's tests do. Any final states are its second result."""
    results = []
    for at, (start, end) in enumerate(pairwise(cu_seqlens.tolist())):
        if initial_state is not None:
            keywords |= {"initial_state": initial_state[at : at + 1], "output_final_state": True}
        results.append(naive(*(x[:, start:end] for x in tensors), **keywords))
    outputs = torch.cat([x[0] if isinstance(x, tuple) else x for x in results], 1).to(tensors[0].dtype)
    return outputs if initial_state is None else (outputs, torch.cat([x[1] for x in results]))


def heads_first(naive):
    """A reference that takes (batch, heads, seq, …), as one that takes (batch, seq, heads, …) as the kernels do."""

    def transposed(*tensors, **keywords):
        result = naive(*(x.transpose(1, 2) for x in tensors), **keywords)
        return (result[0].transpose(1, 2), result[1]) if isinstance(result, tuple) else result.transpose(1, 2)

    return transposed


def carrying(initial_state, cu_seqlens):
    return {"initial_state": initial_state, "output_final_state": True, "cu_seqlens": cu_seqlens}
