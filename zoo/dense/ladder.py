"""Faults of every size, from gross to below rounding."""

import numpy as np

from zoo.dense.orders import blocked, pairwise
from zoo.dense.problems import FORMATS
from zoo.parts import blocks, keep_bits


def _narrow_accumulator(bits, terms):
    parts = pairwise(blocks(terms, 16))
    total = np.zeros(parts.shape[:-1])
    for part in np.moveaxis(parts, -1, 0):
        total = keep_bits(total + part, bits)
    return total.astype(np.float32)


def _add(terms):
    return blocked(64, terms)


TERMS = {
    "drops the last term": lambda terms: _add(terms[..., :-1]),
    "drops the first term": lambda terms: _add(terms[..., 1:]),
    "drops the last 16 terms": lambda terms: _add(terms[..., :-16]),
    "doubles the last term": lambda terms: _add(np.concatenate([terms, terms[..., -1:]], axis=-1)),
    "takes its last term from the next line": lambda terms: _add(
        np.concatenate([terms[..., :-1], np.roll(terms[..., -1:], 1, axis=0)], axis=-1)
    ),
}
"""Wrong ways of adding up."""


def bugs(problem, dtype, operands):
    """Results that no choice of arithmetic excuses, before their last rounding."""
    right = problem.result(_add, dtype, operands)
    yield "is zero", 0 * right
    yield "is negated", -right
    for name, add in TERMS.items():
        yield name, problem.result(add, dtype, operands)


def ladder(problem, dtype, operands, rng):
    """Each fault's name, and its result before the last rounding."""
    yield from bugs(problem, dtype, operands)
    right = problem.result(_add, dtype, operands).astype(np.float64)
    size, one = np.abs(right).mean(), np.zeros(right.shape)
    one.flat[rng.integers(one.size)] = 1
    noise = rng.standard_normal(right.shape)
    for power in range(2, 23, 2):
        yield f"is too large by 2^-{power}", right * (1 + 2.0**-power)
        yield f"has noise of 2^-{power}", right + size * 2.0**-power * noise
        yield f"has one element off by 2^-{power}", right + size * 2.0**-power * one
    for bits in (3, 5, 8, 11, 14, 17, 20):
        if bits < np.dtype(FORMATS[dtype][0]).itemsize * 6:
            narrowed = [keep_bits(each.astype(np.float64), bits) for each in operands]
            yield f"keeps {bits} bits of its inputs", problem.result(_add, dtype, narrowed)
    for bits in (8, 11, 14, 17, 20):
        add = lambda terms, bits=bits: _narrow_accumulator(bits, terms)  # noqa: E731
        yield f"accumulates with {bits} bits", problem.result(add, dtype, operands)
