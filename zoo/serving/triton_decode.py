"""Triton kernels of a decoding step that let padding in, or break a promise."""

import torch
import triton
import triton.language as tl

from zoo.serving import references
from zoo.serving.pairs import pair

TOKENS, WIDEST_HEAD, BLOCK = 32, 128, 1024


@triton.jit(do_not_specialize=["width", "page", "d"])
def paged_decode_kernel(
    q, k_cache, v_cache, table, lens, out, scale, width, page, d,
    FAULTY: tl.constexpr, TOKENS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    sequence, columns = tl.program_id(0).to(tl.int64), tl.arange(0, D)
    query = tl.load(q + sequence * d + columns, columns < d, other=0.0).to(tl.float32)
    length = tl.load(lens + sequence)
    loaded = tl.cdiv(length, page) * page if FAULTY else length

    top, total, weighted = -float("inf"), 0.0, tl.zeros([D], tl.float32)
    for start in range(0, length, TOKENS):
        tokens = start + tl.arange(0, TOKENS)
        pages = tl.load(table + sequence * width + tokens // page, tokens < loaded, other=0).to(tl.int64)
        places = (pages * page + tokens % page)[:, None] * d + columns[None, :]
        inside = (tokens < loaded)[:, None] & (columns < d)[None, :]
        keys = tl.load(k_cache + places, inside, other=0.0).to(tl.float32)
        values = tl.load(v_cache + places, inside, other=0.0).to(tl.float32)
        scores = tl.where(tokens < length, tl.sum(keys * query[None, :], 1) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 0))
        shift = tl.where(new_top == -float("inf"), 0.0, new_top)
        weights, shrink = tl.exp(scores - shift), tl.exp(top - shift)
        total = total * shrink + tl.sum(weights, 0)
        weighted = weighted * shrink + tl.sum(weights[:, None] * values, 0)
        top = new_top
    tl.store(out + sequence * d + columns, weighted / total, columns < d)


def _loads_whole_pages(q, k_cache, v_cache, table, lens, *, faulty):
    """Paged attention that gives the free slots of a last page a weight of zero, but still multiplies by them."""
    out, (batch, d) = torch.empty_like(q), q.shape
    sizes = table.shape[1], k_cache.shape[1], d
    paged_decode_kernel[(batch,)](q, k_cache, v_cache, table, lens, out, d**-0.5, *sizes, faulty, TOKENS, WIDEST_HEAD)
    return out


loads_whole_pages, loads_whole_pages_mended = pair(
    _loads_whole_pages, references.paged_decode, limits={"d": (1, WIDEST_HEAD)}
)


@triton.jit
def masked_scores(row, columns, n, length, ADDITIVE: tl.constexpr):
    scores = tl.load(row + columns, columns < n, other=0.0).to(tl.float32)
    if ADDITIVE:
        scores += tl.where(columns < length, 0.0, -float("inf"))
    else:
        scores = tl.where(columns < length, scores, -float("inf"))
    return scores


@triton.jit(do_not_specialize=["n", "longest"])
def masked_softmax_kernel(x, lens, out, n, longest, ADDITIVE: tl.constexpr, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    length = tl.load(lens + row)
    tops = tl.full([BLOCK], -float("inf"), tl.float32)
    for start in range(0, longest, BLOCK):
        tops = tl.maximum(tops, masked_scores(x + row * n, start + lanes, n, length, ADDITIVE))
    top, totals = tl.max(tops, 0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, longest, BLOCK):
        totals += tl.exp(masked_scores(x + row * n, start + lanes, n, length, ADDITIVE) - top)
    total = tl.sum(totals, 0)
    for start in range(0, n, BLOCK):
        weights = tl.exp(masked_scores(x + row * n, start + lanes, n, length, ADDITIVE) - top)
        tl.store(out + row * n + start + lanes, weights / total, start + lanes < n)


def _adds_its_mask(x, lens, *, faulty):
    """A softmax that masks by adding −Inf, which does not hide a NaN or an Inf."""
    out, (rows, n) = torch.empty_like(x), x.shape
    masked_softmax_kernel[(rows,)](x, lens, out, n, n, faulty, BLOCK)
    return out


adds_its_mask, adds_its_mask_mended = pair(_adds_its_mask, references.masked_softmax, promises=["ignores-masked"])


def _reads_longest_on_host(x, lens, *, faulty):
    """A softmax that shortens its loops by reading the greatest length, which a capture does not allow."""
    out, (rows, n) = torch.empty_like(x), x.shape
    longest = lens.max().item() if faulty else n
    masked_softmax_kernel[(rows,)](x, lens, out, n, longest, False, BLOCK)
    return out


reads_longest_on_host, reads_longest_on_host_mended = pair(
    _reads_longest_on_host, references.masked_softmax, promises=["cuda-graph"]
)


@triton.jit(do_not_specialize=["n", "chunk"])
def split_sums_kernel(x, parts, n, chunk, BLOCK: tl.constexpr):
    row, split = tl.program_id(0).to(tl.int64), tl.program_id(1)
    end = tl.minimum((split + 1) * chunk, n)
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(split * chunk, end, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        totals += tl.load(x + row * n + columns, columns < end, other=0.0)
    tl.store(parts + row * tl.num_programs(1) + split, tl.sum(totals, 0))


def _splits_by_rows(x, *, faulty):
    """Row sums that are split further when there are few rows, so that a row's order of adding depends on the batch."""
    rows, hidden = x.shape
    splits = max(1, 16 // rows) if faulty else 2
    parts, out = x.new_empty((rows, splits)), x.new_empty((rows,))
    split_sums_kernel[rows, splits](x, parts, hidden, triton.cdiv(hidden, splits), BLOCK)
    split_sums_kernel[rows, 1](parts, out, splits, splits, BLOCK)
    return out


splits_by_rows, splits_by_rows_mended = pair(
    _splits_by_rows, references.row_sums, "float32", promises=["batch-invariant"]
)
