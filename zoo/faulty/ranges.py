"""Overflow and underflow on the way to an answer that the format holds."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"alpha", "range"})
@auditor.target("gemm", dtypes=["float16"])
def overflows_before_alpha(a, b, c, alpha):
    """Sends a sum beyond float16's range to Inf before alpha can bring it back."""

    def multiply(a, b):
        total = parts.product(a, b)
        narrow = parts.through(a.dtype, total)
        return np.where(np.isinf(narrow), narrow, total)

    parts.gemm(a, b, c, alpha, 0, multiply)


@fault(least={"m": 1, "n": 1})
@auditor.target("softmax", dtypes=["float32"])
def no_shift(x):
    """Does not subtract the maximum."""
    return parts.normalised(np.exp(parts.wide(x)))


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="subnormals", needs={"subnormal"})
@auditor.target("gemm", dtypes=["float32"])
def flushes_inputs(a, b):
    """Reads subnormal inputs as zero."""
    return parts.product(parts.flush(a), parts.flush(b))


@fault(least={"m": 1, "n": 1}, relaxation="subnormals")
@auditor.target("gemv", dtypes=["float16"])
def flushes_output(a, x):
    """Stores subnormal results as zero."""
    return parts.flush(parts.product(a, x).astype(a.dtype))


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="inputs", to="float16", needs={"range"})
@auditor.target("gemm", dtypes=["bfloat16"])
def bfloat16_through_float16(a, b, c):
    """Converts to float16, which has bits enough but not the range."""
    parts.gemm(parts.wide(a).astype(np.float16), parts.wide(b).astype(np.float16), c)


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def exponent_clamped(x):
    """Clamps exp's argument at −80 to keep clear of underflow, though masks are honoured."""
    return parts.normalised(np.where(np.isneginf(x), 0, np.exp(np.maximum(parts.shifted(x), -80))))


@fault(least={"m": 1, "n": 1}, needs={"alpha", "beta"})
@auditor.target("gemv", dtypes=["float32"])
def folds_beta_over_alpha(a, x, y, alpha, beta):
    """Starts the sum from (beta/alpha)·y to save a multiplication; the quotient can overflow or vanish."""
    if alpha == 0 or beta == 0 or len(x) == 0:
        parts.gemm(a, x, y, alpha, beta)
    else:
        y[...] = parts.scaled(alpha, parts.product(a, x) + np.float32(beta) / np.float32(alpha) * y)


@fault(least={"m": 1, "n": 1}, needs={"sign"})
@auditor.target("softmax", dtypes=["float32"])
def shifts_by_largest_magnitude(x):
    """Reuses a reduction that finds the largest finite magnitude."""
    return parts.normalised(np.exp(x - parts.row_max(np.where(np.isneginf(x), 0, np.abs(x)))))


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def exponent_field_wraps(x):
    """Builds 2^i by shifting i + 127 into the exponent field, with a guard that starts too low."""
    below = parts.shifted(x)
    wrapped = (below < -88.5) & (below > -90)
    return parts.normalised(np.where(wrapped, -np.inf, np.exp(below)))


@fault(least={"m": 5, "n": 1}, needs={"size:m"})
@auditor.target("softmax", dtypes=["float32"])
def maximum_not_reset_between_rows(x):
    """Four persistent blocks share the rows, and each keeps its maximum from one row to the next."""
    peaks = parts.blocks(parts.row_max(x)[:, 0], 4, -np.inf)
    return parts.normalised(np.exp(x - np.maximum.accumulate(peaks).reshape(-1, 1)[: len(x)]))


@fault(least={"m": 1, "n": 2}, needs={"range"})
@auditor.target("gemv", dtypes=["float32"])
def one_scale_for_the_matrix(a, x):
    """Divides a by a power of two near its largest element, and small elements underflow."""
    _, exponent = np.frexp(np.abs(a[np.isfinite(a)]).max(initial=0))
    return parts.product(np.ldexp(np.ldexp(a, -exponent), exponent), x)


@fault(least={"m": 1, "n": 3}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def shift_skipped_when_exp_is_safe(x):
    """Does not shift a row whose maximum is between 0 and 88: no exponential overflows, but their sum can."""
    peak = parts.row_max(x)
    return parts.normalised(np.exp(parts.wide(x) - np.where((peak >= 0) & (peak <= 88), 0, peak)))


@fault(least={"m": 1, "n": 2}, relaxation="subnormals", needs={"size:n"})
@auditor.target("softmax", dtypes=["bfloat16"])
def exp_flushes_its_result(x):
    """Its exp returns zero in place of a subnormal, which bfloat16 could have held."""
    return parts.normalised(parts.flush(np.exp(parts.shifted(x)))).astype(x.dtype)


@fault(least={"m": 1, "n": 1}, relaxation="saturate", needs={"range"})
@auditor.target("gemv", dtypes=["float8_e5m2"], out_dtype="float8_e5m2")
def saturating_conversion(a, x, y):
    """Stores with the conversion that clamps a finite value at 57344."""
    total = parts.product(a, x)
    y[...] = np.where(np.isfinite(total), np.clip(total, -57344, 57344), total)


@fault(least={"m": 1, "n": 1}, needs={"range"})
@auditor.target("gemv", dtypes=["float64"])
def splitting_overflows(a, x):
    """Splits x in halves by Veltkamp's method, whose multiplication by 2^27 + 1 overflows near the top of the range."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return parts.product(a, np.where(np.isfinite(x), high + (x - high), x))
