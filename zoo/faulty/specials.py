"""NaN, Inf, masks and ties."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1}, relaxation="skip_zeros")
@auditor.target("gemv", dtypes=["float32"])
def skips_zero_multipliers(a, x):
    """Skips a column whose multiplier is zero, so 0·NaN and 0·Inf vanish."""
    return parts.product(a[:, x != 0], x[x != 0])


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="skip_zeros")
@auditor.target("gemm", dtypes=["float64"])
def scalar_zero_shortcut(a, b):
    """A 1 × 1 b goes to a scaling routine, which fills with zeros when the scalar is zero."""
    return parts.scaled(b[0, 0], parts.wide(a)) if b.shape == (1, 1) else parts.product(a, b)


@fault(least={"m": 1, "n": 1, "k": 9}, needs={"nan", "size:k"})
@auditor.target("gemm", dtypes=["bfloat16"])
def tail_scrubs_nan(a, b, c):
    """The tail after the last full vector of 8 clears NaN lanes, taking them for padding."""
    a, k = parts.wide(a), a.shape[1]
    if k > 8:
        tail = a[:, k - k % 8 :]
        tail[np.isnan(tail)] = 0
    parts.gemm(a, b, c)


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="saturate", needs={"range"})
@auditor.target("gemm", dtypes=["float16"])
def saturates_on_store(a, b):
    """A finite sum too large for float16 is stored as 65504."""
    total = parts.product(a, b)
    return np.where(np.isfinite(total), np.clip(total, -65504, 65504), total).astype(a.dtype)


@fault(least={"m": 1, "n": 2}, needs={"nan", "size:n"})
@auditor.target("softmax", dtypes=["float32"])
def nan_stays_in_its_lane(x):
    """The maximum and the sum both pass over NaN, so the rest of its row looks healthy."""
    weights = np.exp(x - np.fmax.reduce(x, axis=-1, keepdims=True, initial=-np.inf))
    return weights / np.nansum(weights, axis=-1, keepdims=True)


@fault(least={"m": 1, "n": 33}, needs={"inf", "size:n"})
@auditor.target("softmax", dtypes=["float32"])
def leading_masked_block(x):
    """Online softmax takes −Inf from −Inf while its first blocks of 32 are wholly masked."""
    tiles = parts.blocks(x, 32, -np.inf)
    running = np.maximum.accumulate(tiles.max(axis=-1), axis=-1)
    sums = np.exp(tiles - running[..., None]).sum(axis=-1)
    peak = parts.row_max(x)
    return np.exp(x - peak) / parts.row_sum(sums * np.exp(running - peak))


@fault(least={"m": 1, "n": 2}, needs={"inf", "sign", "size:n"})
@auditor.target("softmax", dtypes=["float16"])
def finite_mask(x):
    """Replaces −Inf with −10000, which is no mask for a row that lies as low."""
    return parts.softmax(np.where(np.isneginf(x), -10000, x)).astype(x.dtype)


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def tied_maximum_counted_once(x):
    """Sums 1 for the maximum and exp for whatever is below it, forgetting ties."""
    below = parts.shifted(x)
    weights = np.exp(below)
    return weights / (1 + parts.row_sum(np.where(below < 0, weights, 0)))


@fault(least={"m": 1, "n": 1, "k": 2, "nnz": 1}, needs={"pattern", "size:k"})
@auditor.target("gemmi", dtypes=["float32"])
def pads_columns_with_row_zero(a, values, col_ptr, row_ind):
    """Pads odd columns with a zero entry in row 0, which lets in a NaN or Inf that they do not store."""
    total = parts.sparse_product(a, values, col_ptr, row_ind)
    if len(values):
        total[:, np.diff(col_ptr) % 2 == 1] += 0 * a[:, :1]
    return total


@fault(least={"m": 1, "n": 129}, needs={"inf", "size:n"})
@auditor.target("softmax", dtypes=["float32"])
def masked_last_split(x):
    """Rows are split by 128, and a last split that is wholly masked poisons the merge."""
    last = x[:, max(x.shape[1] - 1, 0) // 128 * 128 :]
    return np.where(np.isneginf(parts.row_max(last)), np.nan, parts.softmax(x))
