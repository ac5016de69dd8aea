"""Normalisation layers in JAX, in other forms."""

import jax
import jax.numpy as jnp

import auditor
from zoo.fused.parts import ON_A_CPU
from zoo.fused.references.norms_jax import scaled_rms_norm


@auditor.target(scaled_rms_norm, dtypes=["float32", "bfloat16"], contract=ON_A_CPU)
@jax.jit
def squares_as_a_dot_product(x, scale, eps):
    """Takes each row's product with itself, and divides by the root."""
    h = x.astype(jnp.float32)
    squares = jnp.einsum("rh,rh->r", h, h, precision="highest")[:, None]
    return (h / jnp.sqrt(squares / x.shape[1] + eps) * scale.astype(jnp.float32)).astype(x.dtype)
