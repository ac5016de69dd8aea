"""Normalisation layers in JAX."""

import jax
import jax.numpy as jnp

import auditor


@auditor.op("jax", x="rows hidden", scale="hidden", eps=[1e-6])
def scaled_rms_norm(x, scale, eps):
    h = x.astype(jnp.float32)
    return (h * jax.lax.rsqrt(jnp.mean(jnp.square(h), axis=-1, keepdims=True) + eps) * scale).astype(x.dtype)
