"""Triton kernels that are right until an operand has millions of elements."""

import torch
import triton
import triton.language as tl

from zoo.serving import references
from zoo.serving.pairs import pair

BLOCK, SMALL_BLOCK, HEIGHT, WIDTH = 1024, 256, 32, 64
MOST_PROGRAMS, WORKSPACE = 65535, 2**25


@triton.jit(do_not_specialize=["count"])
def swiglu_kernel(gate, up, out, count, FAULTY: tl.constexpr, BLOCK: tl.constexpr):
    turns = 1 if FAULTY else tl.cdiv(count, tl.num_programs(0) * BLOCK)
    for turn in range(turns):
        places = (turn * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
        g = tl.load(gate + places, places < count, other=0.0).to(tl.float32)
        u = tl.load(up + places, places < count, other=0.0).to(tl.float32)
        tl.store(out + places, g / (1.0 + tl.exp(-g)) * u, places < count)


def _caps_its_grid(gate, up, *, faulty):
    """SwiGLU with a capped grid and no loop, which leaves all past 65,535 · 256 elements unwritten."""
    out, count = torch.empty_like(gate), gate.numel()
    programs = min(triton.cdiv(count, SMALL_BLOCK), MOST_PROGRAMS)
    swiglu_kernel[(programs,)](gate, up, out, count, faulty, SMALL_BLOCK)
    return out


caps_its_grid, caps_its_grid_mended = pair(_caps_its_grid, references.swiglu)


@triton.jit(do_not_specialize=["rows", "hidden", "rows_each"])
def rms_norm_kernel(x, weight, out, eps, rows, hidden, rows_each, FAULTY: tl.constexpr, BLOCK: tl.constexpr):
    first, lanes = tl.program_id(0) * rows_each, tl.arange(0, BLOCK)
    squares = tl.zeros([BLOCK], tl.float32)
    for step in range(tl.minimum(rows_each, rows - first)):
        row = (first + step).to(tl.int64) * hidden
        if not FAULTY:
            squares = tl.zeros([BLOCK], tl.float32)
        for start in range(0, hidden, BLOCK):
            h = tl.load(x + row + start + lanes, start + lanes < hidden, other=0.0).to(tl.float32)
            squares += h * h
        scale = tl.rsqrt(tl.sum(squares, 0) / hidden + eps)
        for start in range(0, hidden, BLOCK):
            inside = start + lanes < hidden
            h = tl.load(x + row + start + lanes, inside, other=0.0).to(tl.float32)
            w = tl.load(weight + start + lanes, inside, other=0.0).to(tl.float32)
            tl.store(out + row + start + lanes, h * scale * w, inside)


def _carries_squares_over(x, weight, eps, *, faulty):
    """An RMS norm that gives a program two rows if they are many and wide, and does not clear its sum between them."""
    out, (rows, hidden) = torch.empty_like(x), x.shape
    rows_each = 2 if rows >= 2048 and hidden >= 4096 else 1
    rms_norm_kernel[(triton.cdiv(rows, rows_each),)](x, weight, out, eps, rows, hidden, rows_each, faulty, BLOCK)
    return out


carries_squares_over, carries_squares_over_mended = pair(_carries_squares_over, references.rms_norm)


@triton.jit(do_not_specialize=["vocab"])
def cross_entropy_kernel(logits, labels, out, vocab, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    line = logits + row * vocab
    tops = tl.full([BLOCK], -float("inf"), tl.float32)
    for start in range(0, vocab, BLOCK):
        tops = tl.maximum(tops, tl.load(line + start + lanes, start + lanes < vocab, other=-float("inf")))
    top, totals = tl.max(tops, 0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, vocab, BLOCK):
        totals += tl.exp(tl.load(line + start + lanes, start + lanes < vocab, other=-float("inf")) - top)
    chosen = tl.load(line + tl.load(labels + row))
    tl.store(out + row, tl.log(tl.sum(totals, 0)) - (chosen - top))


def _reuses_first_labels(logits, labels, *, faulty):
    """Cross-entropy that widens 2²⁵ logits at a time, and gives every slab of rows the labels of the first."""
    rows, vocab = logits.shape
    out, step = logits.new_empty((rows,)), max(1, WORKSPACE // vocab)
    for start in range(0, rows, step):
        slab = logits[start : start + step].float()
        cross_entropy_kernel[(len(slab),)](slab, labels if faulty else labels[start:], out[start:], vocab, BLOCK)
    return out


reuses_first_labels, reuses_first_labels_mended = pair(_reuses_first_labels, references.cross_entropy)


@triton.jit(do_not_specialize=["rows", "hidden", "group"])
def bias_add_kernel(x, bias, out, rows, hidden, group, FAULTY: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    in_group = group * tl.cdiv(hidden, WIDTH)
    first, tile = tl.program_id(0) // in_group * group, tl.program_id(0) % in_group
    down = group if FAULTY else tl.minimum(group, tl.cdiv(rows, HEIGHT) - first)
    lines = ((first + tile % down).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT))[:, None]
    columns = (tile // down * WIDTH + tl.arange(0, WIDTH))[None, :]
    inside = (lines < rows) & (columns < hidden)
    h = tl.load(x + lines * hidden + columns, inside, other=0.0).to(tl.float32)
    b = tl.load(bias + columns, columns < hidden, other=0.0).to(tl.float32)
    tl.store(out + lines * hidden + columns, h + b, inside)


def _assumes_full_groups(x, bias, *, faulty):
    """A bias add that visits a tall and wide matrix in groups of 8 rows of tiles, and misses tiles of a short group."""
    out, (rows, hidden) = torch.empty_like(x), x.shape
    down, across = triton.cdiv(rows, HEIGHT), triton.cdiv(hidden, WIDTH)
    group = 8 if min(down, across) >= 64 else 1
    bias_add_kernel[(down * across,)](x, bias, out, rows, hidden, group, faulty, HEIGHT, WIDTH)
    return out


assumes_full_groups, assumes_full_groups_mended = pair(_assumes_full_groups, references.bias_add)
