"""Precision lost where small integers and loose tolerances do not show it."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="inputs", to="tf32", needs={"precision"})
@auditor.target("gemm", dtypes=["float32"])
def rounds_inputs_to_tf32(a, b):
    """Keeps 11 bits of each input."""
    return parts.product(parts.keep_bits(a, 11), parts.keep_bits(b, 11))


@fault(least={"m": 1, "n": 1}, relaxation="inputs", to="float32")
@auditor.target("gemv", dtypes=["float64"])
def vector_staged_in_float32(a, x):
    """Stages x in a float32 buffer."""
    return parts.product(a, parts.through(np.float32, x))


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, relaxation="inputs", to="tf32", needs={"precision"})
@auditor.target("gemmi", dtypes=["float32"])
def values_lose_four_bits(a, values, col_ptr, row_ind):
    """Clears the low four bits of each value, to pack a tag there."""
    return parts.sparse_product(a, parts.keep_bits(values, 20, np.trunc), col_ptr, row_ind)


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="rounding")
@auditor.target("gemm", dtypes=["bfloat16"])
def chops_to_bfloat16(a, b):
    """Stores the high half of each float32."""
    return (parts.product(a, b).view(np.uint32) >> 16).astype(np.uint16).view(a.dtype)


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="extra_roundings", needs={"beta"})
@auditor.target("gemm", dtypes=["float16"])
def rounds_before_adding_c(a, b, c, alpha, beta):
    """Rounds the product to float16, and again after adding beta·c."""
    c[...] = parts.through(c.dtype, parts.scaled_product(alpha, a, b)) + parts.scaled(beta, parts.wide(c))


@fault(least={"m": 1, "n": 1}, relaxation="rounding")
@auditor.target("gemv", dtypes=["float16"])
def ties_round_away(a, x):
    """Rounds a tie away from zero, not to even."""
    total = parts.product(a, x).astype(np.float64)
    return (total * (1 + 2.0**-40)).astype(a.dtype)


@fault(least={"m": 1, "n": 2}, relaxation="exp_ulps", needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def coarse_exp(x):
    """Its exp is good to 18 bits."""
    return parts.normalised(parts.keep_bits(np.exp(parts.shifted(x)), 18))


@fault(least={"m": 1, "n": 1})
@auditor.target("softmax", dtypes=["float32"])
def epsilon_in_denominator(x):
    """Adds 1e-6 to the sum, against a division by zero that cannot happen."""
    weights = np.exp(parts.shifted(x))
    return weights / (parts.row_sum(weights) + np.float32(1e-6))


@fault(least={"m": 1, "n": 2}, relaxation="extra_roundings", needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"])
def exponentials_parked_in_output(x, out):
    """Keeps the exponentials in the float16 output between its passes."""
    weights = np.exp(parts.shifted(x))
    out[...] = parts.through(out.dtype, weights) / parts.row_sum(weights)


@fault(least={"m": 1, "n": 1, "k": 2}, relaxation="accumulate_bits", needs={"size:k"})
@auditor.target("gemm", dtypes=["float8_e4m3fn"], out_dtype="bfloat16")
def float8_tensor_core_behind_bfloat16(a, b, c):
    """Chops each product 13 bits below the largest, which the output's 8 bits mostly hide."""
    terms = parts.terms(a, b)
    _, top = np.frexp(np.abs(terms).max(axis=-1, keepdims=True, initial=0))
    c[...] = np.ldexp(np.trunc(np.ldexp(terms, 14 - top)), top - 14).sum(axis=-1)


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="inputs", to="tf32", needs={"precision"})
@auditor.target("gemm", dtypes=["float32"], out_dtype="float16")
def tf32_behind_float16(a, b, c):
    """Keeps 11 bits of each input, as many as the output has."""
    parts.gemm(parts.keep_bits(a, 11), parts.keep_bits(b, 11), c)
