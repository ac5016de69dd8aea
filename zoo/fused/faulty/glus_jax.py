"""Faults of gated activations in JAX."""

import jax
import jax.numpy as jnp

import auditor
from zoo.fused.references.glus_jax import squared_reglu


@auditor.target(squared_reglu, dtypes=["bfloat16"], contract=auditor.Contract(max_of_nan="nan", subnormals="flush"))
@jax.jit
def relu_swallows_nan(gate, up):
    """Takes the ReLU by a comparison, which turns a NaN gate into 0."""
    active = jnp.where(gate > 0, gate, 0).astype(jnp.float32)
    return (active * active * up.astype(jnp.float32)).astype(gate.dtype)
