"""Losses in JAX."""

import jax
import jax.numpy as jnp

import auditor


@auditor.op("jax", chosen="pairs", rejected="pairs", beta=[0.1, 1.0])
def preference_loss(chosen, rejected, beta):
    return -jax.nn.log_sigmoid(beta * (chosen.astype(jnp.float32) - rejected.astype(jnp.float32)))
