"""Tail tiles, and paths that only some sizes take."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 33}, needs={"size:k"})
@auditor.target("gemm", dtypes=["float32"])
def drops_tail_past_32(a, b):
    """Once there is a full tile of 32, the ragged end of k is dropped."""
    k = len(b) if len(b) < 32 else len(b) // 32 * 32
    return parts.product(a[:, :k], b[:k])


@fault(least={"m": 1, "n": 5}, needs={"size:n"})
@auditor.target("gemv", dtypes=["float16"])
def tail_overlaps(a, x, y):
    """Backs the last vector of 4 up to stay in bounds, and counts the overlap twice."""
    n = len(x)
    taken = np.r_[: n - n % 4, n - 4 : n] if n > 4 and n % 4 else np.arange(n)
    parts.gemm(a[:, taken], x[taken], y)


@fault(least={"m": 17, "n": 17, "k": 17}, needs={"size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["float32"])
def corner_tile_stops_short(a, b):
    """The tile that is ragged in all three dimensions misses its last term."""
    total = parts.product(a, b)
    (m, n), k = total.shape, len(b)
    if min(m, n, k) > 16 and k % 16:
        i, j = m - m % 16, n - n % 16
        total[i:, j:] = parts.product(a[i:, :-1], b[:-1, j:])
    return total


@fault(least={"m": 1, "n": 1, "k": 10**6 + 1})
@auditor.target("gemm", dtypes=["float32"])
def large_path_drops_a_term(a, b):
    """Beyond a million multiplications another kernel runs, whose loop ends one short."""
    return parts.product(a[:, :-1], b[:-1]) if a.size * b.shape[1] > 10**6 else parts.product(a, b)


@fault(least={"m": 1, "n": 1, "k": 129}, needs={"size:k"})
@auditor.target("gemm", dtypes=["float16"])
def beta_applied_by_every_panel(a, b, c, alpha, beta):
    """The last panel of 128 scales by beta again, what the earlier panels added included."""
    last = max(len(b) - 1, 0) // 128 * 128
    total = parts.wide(c)
    if last:
        parts.gemm(a[:, :last], b[:last], total, alpha, beta)
    parts.gemm(a[:, last:], b[last:], total, alpha, beta)
    c[...] = total


@fault(least={"m": 1, "n": 9}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def pads_with_zero(x):
    """Pads rows longer than 8 to a multiple of 8 with 0, not −Inf."""
    n = x.shape[1]
    return parts.softmax(np.pad(x, ((0, 0), (0, -n % 8 if n > 8 else 0))))[:, :n]


@fault(least={"m": 2, "n": 3}, needs={"size:m", "size:n"})
@auditor.target("softmax", dtypes=["float16"])
def odd_rows_misalign_pairs(x):
    """Loads aligned pairs, so with an odd length every other row starts on its neighbour's last element."""
    logits, n = parts.wide(x), x.shape[1]
    if n > 1 and n % 2:
        logits[1::2, 0] = logits[:-1:2, -1]
    return parts.softmax(logits).astype(x.dtype)


@fault(least={"m": 1, "n": 1024}, needs={"size:n"})
@auditor.target("softmax", dtypes=["bfloat16"])
def full_block_loses_a_lane(x):
    """A row that exactly fills the block of 1024 leaves its last lane out of the sum."""
    weights = np.exp(parts.shifted(x))
    return (weights / parts.row_sum(weights[:, :-1] if x.shape[1] == 1024 else weights)).astype(x.dtype)


@fault(least={"m": 1, "n": 8}, needs={"layout:x", "size:n"})
@auditor.target("gemv", dtypes=["float32"])
def unaligned_head_dropped(a, x):
    """Peels x up to a 16-byte boundary before its vector loop, and never adds the peeled terms."""
    head = -x.ctypes.data % 16 // x.itemsize if len(x) >= 8 and x.flags.c_contiguous else 0
    return parts.product(a[:, head:], x[head:])


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 33}, needs={"size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def one_warp_a_column(a, values, col_ptr, row_ind):
    """Gives each entry of a column one of 32 lanes, with no loop for longer columns."""
    entries = parts.entry_terms(a, values, row_ind)
    return parts.column_sums(np.where(parts.entry_ranks(col_ptr) < 32, entries, 0), col_ptr)


@fault(least={"m": 33, "n": 9, "k": 1}, needs={"size:m", "size:n"})
@auditor.target("gemm", dtypes=["float16"])
def swizzle_forgets_the_short_group(a, b, c):
    """Tiles of 8 are ordered in groups of 4 rows; a short last group gets only its first column of tiles."""
    rows = -(-len(a) // 8)
    full = rows // 4 * 32 if rows > 4 else len(a)
    parts.gemm(a[:full], b, c[:full])
    parts.gemm(a[full:], b[:, :8], c[full:, :8])


@fault(least={"m": 1, "n": 1, "k": 33}, needs={"size:k"})
@auditor.target("gemm", dtypes=["bfloat16"])
def pipeline_drains_the_wrong_buffer(a, b, c):
    """With an odd count of three or more tiles of 16, the last reads a from the other buffer."""
    a, k = parts.wide(a), len(b)
    tiles = -(-k // 16)
    if tiles >= 3 and tiles % 2:
        last = (tiles - 1) * 16
        a[:, last:] = a[:, last - 16 : k - 16]
    parts.gemm(a, b, c)


@fault(least={"m": 1, "n": 1, "batch": 5}, needs={"size:batch"})
@auditor.target("gemv", dtypes=["float16"], batched=True)
def leftover_batch_keeps_the_old_vector(a, x, y):
    """Takes the batch four at a time; a lone leftover uses the vector before its own."""
    x = parts.wide(x)
    if len(x) > 4 and len(x) % 4 == 1:
        x[-1] = x[-2]
    parts.gemm(a, x[..., None], y[..., None])


@fault(least={"m": 1, "n": 12289}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def long_rows_sum_what_fits(x):
    """Caches a row in 48 KiB, and sums only what was cached."""
    weights = np.exp(parts.shifted(x))
    return weights / parts.row_sum(weights[:, :12288])


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 17}, needs={"size:nnz"})
@auditor.target("gemmi", dtypes=["float16"])
def carry_crosses_one_chunk_only(a, values, col_ptr, row_ind, c):
    """Entries are shared out in chunks of 8, and a column's carry reaches only the next chunk."""
    last_chunk = (col_ptr[1:] - 1)[parts.entry_columns(col_ptr)] // 8
    reached = last_chunk - np.arange(len(values)) // 8 <= 1
    c[...] = parts.column_sums(np.where(reached, parts.entry_terms(a, values, row_ind), 0), col_ptr)


@fault(least={"m": 1, "n": 17}, needs={"sign", "size:n"})
@auditor.target("gemv", dtypes=["int8"])
def tail_is_zero_extended(a, x):
    """The scalar loop after vectors of 16 reads x as unsigned."""
    x = parts.wide(x)
    x[len(x) // 16 * 16 or len(x) :] &= 0xFF
    return parts.product(a, x)


@fault(least={"m": 1, "n": 17, "k": 1}, needs={"size:n"})
@auditor.target("gemm", dtypes=["float8_e4m3fn"], out_dtype="float32", scales="row")
def column_scale_by_tile_index(a, b, c, scale_a, scale_b):
    """Indexes scale_b by the column within its tile of 16."""
    across = np.ravel(scale_b)[np.arange(b.shape[1]) % 16]
    c[...] = parts.product(a, b).astype(np.float64) * np.ravel(scale_a)[:, None] * across


@fault(least={"m": 1, "n": 1, "k": 513}, needs={"size:k"})
@auditor.target("gemm", dtypes=["float16"])
def empty_split_repeats_its_neighbour(a, b, c):
    """From 512 on, k is split 8 ways in multiples of 16; a split left with no work repeats the one before it."""
    total, k = parts.product(a, b), len(b)
    share = -(-k // 128) * 16
    if k >= 512 and 7 * share >= k:
        last = (k - 1) // share * share
        total += parts.product(a[:, last:], b[last:])
    c[...] = total


@fault(least={"m": 16, "n": 16, "k": 5}, needs={"size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["bfloat16"])
def unmasked_kernel_chosen_without_k(a, b, c):
    """Picks the kernel without edge handling when m and n are multiples of 16, though it also takes k in fours."""
    k = len(b)
    if c.shape[0] % 16 == 0 and c.shape[1] % 16 == 0:
        k = k // 4 * 4 or k
    parts.gemm(a[:, :k], b[:k], c)
