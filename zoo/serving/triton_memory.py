"""Triton kernels that misuse the memory which they allocate."""

import torch
import triton
import triton.language as tl

from zoo.serving import references
from zoo.serving.pairs import pair

HEIGHT, WIDTH, BLOCK, SPLITS = 32, 64, 1024, 4


@triton.jit(do_not_specialize=["rows", "hidden"])
def column_sums_kernel(x, out, rows, hidden, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    columns = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    total = tl.zeros([HEIGHT, WIDTH], tl.float32)
    for start in range(tl.program_id(1) * HEIGHT, rows, tl.num_programs(1) * HEIGHT):
        lines = (start + tl.arange(0, HEIGHT)).to(tl.int64)[:, None]
        inside = (lines < rows) & (columns < hidden)[None, :]
        total += tl.load(x + lines * hidden + columns[None, :], inside, other=0.0).to(tl.float32)
    tl.atomic_add(out + columns, tl.sum(total, 0), columns < hidden)


def _adds_into_empty(x, *, faulty):
    """A bias gradient whose strips of rows are added to an output that was never cleared."""
    rows, hidden = x.shape
    out = (torch.empty if faulty else torch.zeros)(hidden, dtype=torch.float32, device=x.device)
    grid = triton.cdiv(hidden, WIDTH), min(triton.cdiv(rows, HEIGHT), 256)
    column_sums_kernel[grid](x, out, rows, hidden, HEIGHT, WIDTH)
    return out


adds_into_empty, adds_into_empty_mended = pair(_adds_into_empty, references.column_sums)


@triton.jit(do_not_specialize=["m", "n", "chunk"])
def split_gemv_kernel(a, x, parts, m, n, chunk, FAULTY: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    lines, split = tl.program_id(0).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT), tl.program_id(1)
    first = split * chunk
    end = tl.minimum(first + chunk, n)
    total = tl.zeros([HEIGHT, WIDTH], tl.float32)
    for start in range(first, end, WIDTH):
        columns = start + tl.arange(0, WIDTH)
        inside = (lines < m)[:, None] & (columns < end)[None, :]
        tile = tl.load(a + lines[:, None] * n + columns[None, :], inside, other=0.0).to(tl.float32)
        total += tile * tl.load(x + columns, columns < end, other=0.0).to(tl.float32)[None, :]
    stored = lines < m
    if FAULTY:
        stored = stored & (first < n)
    tl.store(parts + split * m + lines, tl.sum(total, 1), stored)


def _skips_idle_splits(a, x, *, faulty):
    """A split-K gemv in which a split with no columns leaves its slots of the workspace unwritten."""
    m, n = a.shape
    parts = torch.empty((SPLITS, m), dtype=torch.float32, device=a.device)
    chunk = triton.cdiv(n, SPLITS)
    split_gemv_kernel[triton.cdiv(m, HEIGHT), SPLITS](a, x, parts, m, n, chunk, faulty, HEIGHT, WIDTH)
    return parts.sum(0).to(a.dtype)


skips_idle_splits, skips_idle_splits_mended = pair(_skips_idle_splits, references.gemv)


@triton.jit(do_not_specialize=["hidden"])
def sequence_sums_kernel(x, offsets, out, hidden, FAULTY: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    sequence, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    first, end = tl.load(offsets + sequence), tl.load(offsets + sequence + 1)
    total = tl.zeros([HEIGHT, WIDTH], tl.float32)
    for start in range(first, end, HEIGHT):
        tokens = (start + tl.arange(0, HEIGHT)).to(tl.int64)[:, None]
        inside = (tokens < end) & (columns < hidden)[None, :]
        total += tl.load(x + tokens * hidden + columns[None, :], inside, other=0.0).to(tl.float32)
    stored = columns < hidden
    if FAULTY:
        stored = stored & (first < end)
    tl.store(out + sequence * hidden + columns, tl.sum(total, 0), stored)


def _skips_empty_sequences(x, offsets, *, faulty):
    """Pooling of packed sequences that never writes the row of an empty one."""
    batch, hidden = len(offsets) - 1, x.shape[1]
    out = x.new_empty((batch, hidden))
    sequence_sums_kernel[batch, triton.cdiv(hidden, WIDTH)](x, offsets, out, hidden, faulty, HEIGHT, WIDTH)
    return out


skips_empty_sequences, skips_empty_sequences_mended = pair(_skips_empty_sequences, references.sequence_sums)


@triton.jit(do_not_specialize=["count", "stored"])
def add_kernel(x, residual, out, count, stored, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    left = tl.load(x + places, places < count, other=0.0).to(tl.float32)
    right = tl.load(residual + places, places < count, other=0.0).to(tl.float32)
    tl.store(out + places, left + right, places < stored)


def _stores_whole_vectors(x, residual, *, faulty):
    """A residual add whose stores are rounded up to 16 bytes, which is past the end of its output."""
    out, count = torch.empty_like(x), x.numel()
    stored = triton.cdiv(count, 8) * 8 if faulty else count
    add_kernel[(triton.cdiv(count, BLOCK),)](x, residual, out, count, stored, BLOCK)
    return out


stores_whole_vectors, stores_whole_vectors_mended = pair(_stores_whole_vectors, references.residual_add)
