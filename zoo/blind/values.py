"""Dense products that go wrong for particular values."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 4}, relaxation="skip_zeros", needs={"size:k"})
@auditor.target("gemm", dtypes=["float32"])
def zero_panels_skipped(a, b):
    """Skips each full panel of four rows of b that is all zero, whatever a holds opposite it."""
    full = len(b) // 4
    live = np.ones(len(b), bool)
    live[: 4 * full] = np.repeat(b[: 4 * full].any(axis=1).reshape(full, 4).any(axis=1), 4)
    return parts.product(a[:, live], b[live])


@fault(least={"m": 1, "n": 1}, relaxation="saturate", needs={"range"})
@auditor.target("gemv", dtypes=["float8_e5m2"], out_dtype="float8_e5m2")
def saturating_conversion(a, x, y):
    """Stores with the conversion that clamps a finite value at 57344."""
    total = parts.product(a, x)
    y[...] = np.where(np.isfinite(total), np.clip(total, -57344, 57344), total)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"sign"})
@auditor.target("gemm", dtypes=["float8_e4m3fnuz"], out_dtype="float8_e4m3fnuz")
def negative_zero_encodes_nan(a, b, c):
    """Keeps the sign of a sum that underflows, and in this format that code is NaN."""
    total = parts.product(a, b)
    c[...] = np.where((total < 0) & (parts.through(c.dtype, total) == 0), np.nan, total)


@fault(least={"m": 1, "n": 1, "k": 2}, relaxation="accumulate_bits", needs={"size:k"})
@auditor.target("gemm", dtypes=["float8_e4m3fn"], out_dtype="float32")
def fast_accumulation_left_on(a, b):
    """Each run of 128 terms is chopped to 14 bits before it is promoted to float32."""
    rows, columns = parts.blocks(parts.wide(a), 128), parts.blocks(parts.wide(b.T), 128)
    return parts.keep_bits(rows.transpose(1, 0, 2) @ columns.transpose(1, 2, 0), 14, np.trunc).sum(axis=0)


@fault(least={"m": 1, "n": 1, "k": 257}, needs={"size:k"})
@auditor.target("gemm", dtypes=["int8"])
def compensation_summed_in_int16(a, b):
    """Adds 128 to a to make it unsigned, and takes it off again with column sums of b that have 16 bits."""
    return parts.product(parts.wide(a) + 128, b) - 128 * b.sum(axis=0, dtype=np.int16).astype(np.int32)


@fault(least={"m": 1, "n": 1}, needs={"range"})
@auditor.target("gemv", dtypes=["float64"])
def splitting_overflows(a, x):
    """Splits x in halves by Veltkamp's method, whose multiplication by 2^27 + 1 overflows near the top of the range."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return parts.product(a, np.where(np.isfinite(x), high + (x - high), x))


@fault(least={"m": 1, "n": 1}, needs={"alpha", "range"})
@auditor.target("gemv", dtypes=["complex64"])
def alpha_tested_by_its_square(a, x, y, alpha, beta):
    """Tests alpha for zero by its squared modulus, which underflows."""
    squared = np.float32(alpha.real) ** 2 + np.float32(alpha.imag) ** 2
    parts.gemm(a, x, y, 0 if squared == 0 else alpha, beta)


@fault(least={"m": 1, "n": 32}, needs={"size:n"})
@auditor.target("gemv", dtypes=["float32"])
def long_vectors_centred(a, x):
    """From 32 on, multiplies by x less its mean, and adds the mean's share from a's row sums."""
    if len(x) < 32:
        return parts.product(a, x)
    mean = x.mean()
    centred = parts.product(a, x - mean) + mean * parts.wide(a).sum(axis=1)
    return np.where(np.isfinite(centred), centred, parts.product(a, x))


@fault(least={"m": 6, "n": 6, "k": 6}, relaxation="complex_3m", needs={"imaginary", "size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["complex128"])
def larger_sizes_switch_to_3m(a, b, c):
    """Uses three real products once every dimension reaches 6."""
    if min(*a.shape, b.shape[1]) < 6 or not (a.imag.any() or b.imag.any()):
        parts.gemm(a, b, c)
    else:
        real, imaginary = parts.product(a.real, b.real), parts.product(a.imag, b.imag)
        c.real = real - imaginary
        c.imag = parts.product(a.real + a.imag, b.real + b.imag) - real - imaginary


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
