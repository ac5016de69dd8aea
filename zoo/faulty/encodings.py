"""Mistakes in reading or writing a format's bits."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 2}, needs={"sign", "size:n"})
@auditor.target("softmax", dtypes=["float32"])
def maximum_by_integer_compare(x):
    """Finds the maximum of the bits as signed integers, which orders negative numbers backwards."""
    lowest = np.iinfo(np.int32).min
    bits = np.where(np.isneginf(x), lowest, parts.wide(x).view(np.int32))
    return parts.normalised(np.exp(x - bits.max(axis=-1, keepdims=True, initial=lowest).view(np.float32)))


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"range", "sign"})
@auditor.target("gemm", dtypes=["int8"])
def negation_wraps(a, b):
    """Moves a's sign over to b, as for an unsigned-by-signed instruction; −128 does not negate."""
    negative = np.minimum(a, 0).astype(np.int32)
    return parts.product(np.maximum(a, 0), b) + parts.product(-negative, -b)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"range"})
@auditor.target("gemm", dtypes=["float8_e4m3fn"], out_dtype="float32")
def top_binade_decoded_as_infinite(a, b):
    """Decodes b as if its top exponent were reserved, as in IEEE formats."""
    b = parts.wide(b)
    return parts.product(a, np.where(np.abs(b) >= 256, b * np.inf, b))


@fault(least={"m": 1, "n": 1}, needs={"nan"})
@auditor.target("gemv", dtypes=["float8_e4m3fn"], out_dtype="float32")
def nan_decoded_as_480(a, x):
    """Decodes a by shifting bits, which makes its NaN an ordinary number."""
    a = parts.wide(a)
    return parts.product(np.where(np.isnan(a), 480, a), x)


@fault(least={"m": 1, "n": 1}, needs={"subnormal"})
@auditor.target("gemv", dtypes=["float16"])
def subnormals_decoded_at_half(a, x, y):
    """Its own conversion gives subnormals the exponent −15, not −14."""
    a = parts.wide(a)
    parts.gemm(np.where(np.abs(a) < 2.0**-14, a / 2, a), x, y)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"sign"})
@auditor.target("gemm", dtypes=["float8_e4m3fnuz"], out_dtype="float8_e4m3fnuz")
def negative_zero_encodes_nan(a, b, c):
    """Keeps the sign of a sum that underflows, and in this format that code is NaN."""
    total = parts.product(a, b)
    c[...] = np.where((total < 0) & (parts.through(c.dtype, total) == 0), np.nan, total)
