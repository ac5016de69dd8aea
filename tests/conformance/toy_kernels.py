"""For each toy op, a correct kernel and some with one fault."""

import numpy as np

import auditor
from tests.conformance.toy_ops import NORMALISE_AND_SUM, PICKED_TOTAL, SCORES

picked_total = auditor.target(PICKED_TOTAL, limits={"tokens": (1, 300), "vocab": (1, 300)})
scores = auditor.target(SCORES, limits=dict.fromkeys(SCORES.signature.dims, (1, 6)))
normalise_and_sum = auditor.target(NORMALISE_AND_SUM, limits={"lines": (1, 40), "hidden": (1, 300)})


@picked_total
def total(table, weights, labels, mask):
    assert ((weights >= 0) & (weights <= 1)).all() and (
        ((labels >= 0) & (labels < len(table))) | (labels == -100)
    ).all()
    counted = mask & (labels != -100)
    return (weights[counted] * table[labels[counted]]).sum()


@picked_total
def total_of_32_tokens(table, weights, labels, mask, total):
    counted = (mask & (labels != -100))[:32]
    total[...] = (weights[:32][counted] * table[labels[:32][counted]]).sum()


@picked_total
def total_counts_ignored_labels(table, weights, labels, mask):
    return total(table, weights, np.maximum(labels, 0), mask)


@scores
def grouped(queries, keys, group):
    return queries.transpose(0, 2, 1, 3) @ np.repeat(keys, group, axis=1).mT


@scores
def groups_tiled(queries, keys, group):
    return queries.transpose(0, 2, 1, 3) @ np.tile(keys, (1, group, 1, 1)).mT


@normalise_and_sum
def both(rows, negate):
    sums = rows.sum(axis=1)
    weights = np.exp(rows - rows.max(axis=1, keepdims=True))
    rows[...] = weights / weights.sum(axis=1, keepdims=True)
    return -sums if negate else sums


@normalise_and_sum
def negates_two_sums(rows, negate):
    sums = both(rows, False)
    sums[:2] *= -1 if negate else 1
    return sums
