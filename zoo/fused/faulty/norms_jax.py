"""Faults of normalisation layers in JAX."""

import jax
import jax.numpy as jnp

import auditor
from zoo.fused.parts import ON_A_CPU
from zoo.fused.references.norms_jax import scaled_rms_norm


@auditor.target(scaled_rms_norm, dtypes=["float32"], contract=ON_A_CPU)
@jax.jit
def mean_over_the_padded_width(x, scale, eps):
    """Pads rows of over 512 to a multiple of 8, and divides by the padded width."""
    width = x.shape[1]
    padded = width + -width % 8 if width > 512 else width
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) / padded + eps) * scale
