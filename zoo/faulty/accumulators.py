"""Accumulators that are too narrow."""

import numpy as np
from ml_dtypes import bfloat16

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 2}, relaxation="accumulate", to="float16", needs={"size:k"})
@auditor.target("gemm", dtypes=["float16"])
def accumulates_in_float16(a, b):
    """Sums in the inputs' format."""
    return parts.running_sum(parts.terms(a, b), a.dtype)


@fault(least={"m": 1, "n": 2}, relaxation="accumulate", to="bfloat16", needs={"size:n"})
@auditor.target("gemv", dtypes=["bfloat16"])
def accumulates_in_bfloat16(a, x):
    """Sums in the inputs' format."""
    return parts.running_sum(parts.terms(a, x), a.dtype)


@fault(least={"m": 1, "n": 1}, relaxation="accumulate", to="float32")
@auditor.target("gemv", dtypes=["float64"])
def double_summed_in_single(a, x):
    """The accumulator was declared float."""
    return parts.running_sum(parts.terms(a, x), np.float32).astype(a.dtype)


@fault(least={"m": 1, "n": 1, "k": 257}, relaxation=("extra_roundings", "accumulate"), to="float16", needs={"size:k"})
@auditor.target("gemm", dtypes=["float16"])
def split_k_workspace_in_float16(a, b):
    """Each slice of 256 leaves its partial sum in a float16 workspace."""
    partials = parts.blocks(parts.terms(a, b), 256).sum(axis=-1)
    return parts.through(a.dtype, partials).sum(axis=-1).astype(a.dtype)


@fault(least={"m": 1, "n": 1, "k": 2}, relaxation="accumulate", to="bfloat16", needs={"size:k"})
@auditor.target("gemm", dtypes=["float8_e4m3fn"], out_dtype="float32")
def float8_summed_in_bfloat16(a, b):
    """Sums in bfloat16, which holds any one product exactly."""
    return parts.running_sum(parts.terms(a, b), bfloat16).astype(np.float32)


@fault(least={"m": 1, "n": 2}, relaxation="accumulate", to="float16", needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"])
def denominator_in_float16(x):
    """The running sum of exponentials is a float16."""
    weights = np.exp(parts.shifted(x))
    return (weights / parts.running_sum(weights, x.dtype)[:, None]).astype(x.dtype)


@fault(least={"m": 1, "n": 1, "k": 2}, needs={"range", "sign", "size:k"})
@auditor.target("gemm", dtypes=["int8"])
def pairs_saturate_in_int16(a, b):
    """Adds neighbouring products in saturating int16, which only two of −128 × −128 overflow."""
    pairs = parts.blocks(parts.terms(a, b), 2).sum(axis=-1)
    return np.minimum(pairs, 32767).sum(axis=-1).astype(np.int32)


@fault(least={"m": 1, "n": 1025}, relaxation="accumulate", to="float32", needs={"size:n"})
@auditor.target("gemv", dtypes=["int8"])
def integers_summed_in_float32(a, x):
    """Borrows the float32 kernel, which is exact only up to 2^24."""
    return parts.product(a.astype(np.float32), x.astype(np.float32)).astype(np.int32)


@fault(least={"m": 1, "n": 257}, relaxation="accumulate", to="float32", needs={"size:n"})
@auditor.target("softmax", dtypes=["float64"])
def block_sums_exchanged_as_float32(x):
    """Rows longer than one block of 256 pass their partial sums through a float32 buffer."""
    weights = np.exp(parts.shifted(x))
    sums = parts.blocks(weights, 256).sum(axis=-1)
    return weights / parts.row_sum(parts.through(np.float32, sums) if x.shape[1] > 256 else sums)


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
