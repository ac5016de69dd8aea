"""Faults of losses in JAX."""

import jax
import jax.numpy as jnp

import auditor
from zoo.fused.parts import ON_A_CPU
from zoo.fused.references.losses_jax import preference_loss


@auditor.target(auditor.grad(preference_loss), dtypes=["float32"], contract=ON_A_CPU)
@jax.jit
def slope_is_a_ratio_of_exponentials(chosen, rejected, beta, grad_output):
    """Takes the slope as e / (1 + e), which is NaN once e overflows."""
    odds = jnp.exp(beta * (rejected - chosen))
    slope = odds / (1 + odds) * beta * grad_output
    return -slope, slope
