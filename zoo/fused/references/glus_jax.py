"""Gated activations in JAX."""

import jax
import jax.numpy as jnp

import auditor


@auditor.op("jax", gate="rows n", up="rows n")
def squared_reglu(gate, up):
    return (jnp.square(jax.nn.relu(gate.astype(jnp.float32))) * up.astype(jnp.float32)).astype(gate.dtype)
