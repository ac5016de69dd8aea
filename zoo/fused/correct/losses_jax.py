"""Losses in JAX, in other forms."""

import jax
import jax.numpy as jnp

import auditor
from zoo.fused.parts import ON_A_CPU
from zoo.fused.references.losses_jax import preference_loss


@auditor.target(auditor.grad(preference_loss), dtypes=["float32", "bfloat16"], contract=ON_A_CPU)
@jax.jit
def slope_from_the_smaller_exponential(chosen, rejected, beta, grad_output):
    """Takes the sigmoid from exp(−|margin|), which cannot overflow."""
    margin = beta * (chosen.astype(jnp.float32) - rejected.astype(jnp.float32))
    small = jnp.exp(-jnp.abs(margin))
    slope = (jnp.where(margin > 0, small, 1) / (1 + small) * grad_output * beta).astype(chosen.dtype)
    return -slope, slope
