"""Decoding from a paged cache in Triton, with a bug and without: `auditor run examples/paged_decode.py`.

The faulty kernel takes a last page to hold length % page_size tokens, which is right unless that page is full.
"""

import triton
import triton.language as tl

import auditor

PAGE_SIZE, WIDEST = 16, 64


@triton.jit(do_not_specialize=["max_pages", "heads", "kv_heads", "d"])
def kernel(
    q, k_cache, v_cache, block_table, seq_lens, out, scale, max_pages, heads, kv_heads, d,
    MENDED: tl.constexpr, PAGE: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    sequence, head = tl.program_id(0), tl.program_id(1)
    slots, columns = tl.arange(0, PAGE), tl.arange(0, D)
    own = (sequence * heads + head) * d + columns
    query = tl.load(q + own, columns < d, other=0.0).to(tl.float32)
    length = tl.load(seq_lens + sequence)
    pages = tl.cdiv(length, PAGE)
    in_last_page = (length - 1) % PAGE + 1 if MENDED else length % PAGE

    top, total, weighted = -float("inf"), 0.0, tl.zeros([D], tl.float32)
    for at in range(pages):
        page = tl.load(block_table + sequence * max_pages + at)
        filled = slots < tl.where(at == pages - 1, in_last_page, PAGE)
        places = ((page * PAGE + slots[:, None]) * kv_heads + head // (heads // kv_heads)) * d + columns
        inside = filled[:, None] & (columns < d)
        keys = tl.load(k_cache + places, inside, other=0.0).to(tl.float32)
        values = tl.load(v_cache + places, inside, other=0.0).to(tl.float32)
        scores = tl.where(filled, tl.sum(keys * query, 1) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 0))
        weights, shrink = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 0)
        weighted = weighted * shrink + tl.sum(weights[:, None] * values, 0)
        top = new_top
    tl.store(out + own, weighted / total, columns < d)


def launch(q, k_cache, v_cache, block_table, seq_lens, out, mended):
    (batch, heads, d), sizes = q.shape, (block_table.shape[1], q.shape[1], k_cache.shape[2])
    kernel[batch, heads](q, k_cache, v_cache, block_table, seq_lens, out, d**-0.5, *sizes, d, mended, PAGE_SIZE, WIDEST)


target = auditor.target(
    "paged_attention",
    dtypes=["float16"],
    arrays="torch",
    layouts="contiguous",
    options={"page_size": PAGE_SIZE},
    limits={"d": (1, WIDEST), "batch": (1, 3), "kv_heads": (1, 2), "group": (1, 2), "max_pages": (1, 4)},  # to be quick
    without=["inf"],
)


@target
def faulty(q, k_cache, v_cache, block_table, seq_lens, out):
    launch(q, k_cache, v_cache, block_table, seq_lens, out, mended=False)


@target
def mended(q, k_cache, v_cache, block_table, seq_lens, out):
    launch(q, k_cache, v_cache, block_table, seq_lens, out, mended=True)
