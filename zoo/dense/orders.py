"""Legal orders of summation in float32. Each takes terms along the last axis, as float64 that holds them exactly."""

from functools import partial

import numpy as np
from numba import njit

from zoo.correct.loops import binade, chop
from zoo.parts import blocks


def serial(terms):
    return np.add.accumulate(terms.astype(np.float32), axis=-1)[..., -1]


def backward(terms):
    return serial(terms[..., ::-1])


def pairwise(terms):
    terms = terms.astype(np.float32)
    while terms.shape[-1] > 1:
        terms = blocks(terms, 2).sum(axis=-1)
    return terms[..., 0]


def lanes(count, terms):
    return pairwise(serial(blocks(terms, count).mT))


def blocked(size, terms):
    return serial(serial(blocks(terms, size)))


def split(parts, terms):
    return blocked(-(-terms.shape[-1] // parts), terms)


@njit(cache=True)
def _chopping(lines, block, bits, kept):
    totals = np.zeros(len(lines))
    for line in range(len(lines)):
        total = 0.0
        for start in range(0, lines.shape[1], block):
            terms, top = lines[line, start : start + block], binade(total, -300) if total else -300
            for term in terms:
                top = max(top, binade(term, -300)) if term else top
            total = chop(total, top + 1 - bits)
            for term in terms:
                total += chop(term, top + 1 - bits)
            total = chop(total, binade(total, -300) + 1 - kept)
        totals[line] = total
    return totals


def tensor_core(block, bits, kept, terms):
    """Each block's terms and the total are chopped to `bits` below the greatest, and their sum to `kept` bits."""
    lines = np.ascontiguousarray(terms, np.float64).reshape(-1, terms.shape[-1])
    return _chopping(lines, block, bits, kept).reshape(terms.shape[:-1]).astype(np.float32)


ROUNDING = {
    "serial": serial,
    "backward": backward,
    "2 lanes": partial(lanes, 2),
    "32 lanes": partial(lanes, 32),
    "blocks of 64": partial(blocked, 64),
    "pairwise": pairwise,
    "split in 8": partial(split, 8),
}
CHOPPING = {
    "V100 tensor core": partial(tensor_core, 4, 24, 24),
    "A100 tensor core": partial(tensor_core, 8, 25, 24),
    "H100 tensor core": partial(tensor_core, 16, 26, 24),
    "chopping at each term": partial(tensor_core, 1, 50, 24),
}
"""These are legal only where the inputs are narrower than float32."""
FLOAT8_TENSOR_CORE = partial(tensor_core, 32, 14, 14)
