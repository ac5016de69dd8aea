"""JAX, which compiles afresh for each shape."""

from functools import partial

import jax

from benchmarks.shipped import references

target = partial(references.target, arrays="jax")
_attention = jax.jit(partial(jax.nn.dot_product_attention, is_causal=True))
_softmax, _gelu = jax.jit(jax.nn.softmax), jax.jit(jax.nn.gelu)
_linear = jax.jit(lambda x, weight, bias: x @ weight.T + bias)


@target(references.attention, limits={"heads": (2, 2), "dim": (32, 32), "batch": (2, 2)})
def attention(q, k, v):
    return _attention(q, k, v)


@target(references.linear, limits={"rows": (5, 5), "n": (24, 24)})
def linear(x, weight, bias):
    return _linear(x, weight, bias)


@target(references.softmax, limits={"rows": (5, 5)})
def softmax(x):
    return _softmax(x)


@target(references.gelu, limits={"rows": (5, 5)})
def gelu(x):
    return _gelu(x)
