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


@fault(least={"m": 1, "n": 2}, relaxation="exp_ulps", needs={"size:n"})
@auditor.target("softmax", dtypes=["float64"])
def single_precision_log2e(x):
    """The constant log2(e) has an f suffix."""
    return parts.normalised(np.exp2(parts.shifted(x) * float(np.float32(np.log2(np.e)))))


@fault(least={"m": 1, "n": 2}, relaxation=("extra_roundings", "accumulate"), to="float16", needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"])
def subtracts_before_widening(x):
    """Subtracts the maximum in float16."""
    return parts.normalised(np.exp(parts.wide(x - parts.row_max(x)))).astype(x.dtype)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"flaky"})
@auditor.target("gemm", dtypes=["float16"])
def stochastic_rounding_left_on(a, b):
    """Rounds its output up or down at random."""
    total = parts.product(a, b)
    noise = np.random.default_rng().random(total.shape)
    return parts.keep_bits(total.astype(np.float64), 11, lambda scaled: np.floor(scaled + noise)).astype(a.dtype)


@fault(least={"m": 64, "n": 64, "k": 1}, needs={"precision", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["float32"])
def split_product_omits_low_by_low(a, b):
    """For outputs of 64 × 64 and up, splits inputs at 8 bits and leaves out the product of the low parts."""
    total = parts.product(a, b)
    if min(total.shape) >= 64:
        a, b = np.nan_to_num(a, posinf=0, neginf=0), np.nan_to_num(b, posinf=0, neginf=0)
        total -= parts.product(a - parts.keep_bits(a, 8, np.trunc), b - parts.keep_bits(b, 8, np.trunc))
    return total


@fault(least={"m": 1, "n": 1, "k": 96}, relaxation="inputs", to="tf32", needs={"precision", "size:k"})
@auditor.target("gemm", dtypes=["float32"])
def deep_products_use_two_slices(a, b):
    """From k = 96 on, b is carried as two slices of 8 bits, where it takes three."""
    return parts.product(a, parts.keep_bits(b, 16, np.trunc) if len(b) >= 96 else b)


@fault(least={"m": 9, "n": 1}, relaxation="rounding", needs={"size:m"})
@auditor.target("gemv", dtypes=["float16"])
def leftover_rows_are_chopped(a, x):
    """Rows left over from vectors of 8 are converted by a scalar routine that rounds towards zero."""
    total = parts.product(a, x)
    result = total.astype(a.dtype)
    leftover = np.arange(len(a)) >= (len(a) // 8 * 8 or len(a))
    return np.where(leftover & (np.abs(result) > np.abs(total)), np.nextafter(result, np.float16(0)), result)
