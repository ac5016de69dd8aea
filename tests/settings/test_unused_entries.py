"""Which entries a reference never reads, and which it masks out."""

import numpy as np
import pytest

from auditor.targets.results import case_of_reference
from oracles.programs.liveness import unused_entries

RNG = np.random.default_rng(0)
Q, K, V = (RNG.standard_normal(shape) for shape in ((2, 3), (5, 3), (5, 3)))
KEPT = np.array([True, True, False, True, False])


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def unused_rows(reference, *args, masked):
    case, _ = case_of_reference(reference, reference(*args), args, {})
    found = unused_entries(case.program, case.operands, masked)
    assert all(np.array_equal(x.all(-1), x.any(-1)) for x in found.values())
    return {name: np.flatnonzero(x.all(-1)).tolist() for name, x in found.items()}


@pytest.mark.parametrize(
    "reference",
    [
        lambda q, k, v, kept: softmax(np.where(kept, q @ k.T, -np.inf)) @ v,
        lambda q, k, v, kept: softmax(q @ k.T + np.where(kept, 0, -1e9)) @ v,
        lambda q, k, v, kept: (q @ k.T * kept) @ v,
    ],
)
def test_masked_keys_and_values_are_read(reference):
    assert unused_rows(reference, Q, K, V, KEPT, masked=False) == {}
    assert unused_rows(reference, Q, K, V, KEPT, masked=True) == {"k": [2, 4], "v": [2, 4]}


def test_rows_that_no_index_or_slice_reaches_are_never_read():
    def reference(q, k, v, pages):
        return softmax(q @ k[pages].T) @ v[:3]

    assert unused_rows(reference, Q, K, V, np.array([4, 0, 4]), masked=False) == {"k": [1, 2, 3], "v": [3, 4]}
    assert unused_rows(reference, Q, K, V, np.array([4, 0, 4]), masked=True) == {}


@pytest.mark.parametrize(
    "reference",
    [
        lambda q, k, v: np.where(k > 0, v, 0)[:, :] * np.arange(1, 4),
        lambda q, k, v: np.maximum(k, 0) * v * np.arange(1, 4),
        lambda q, k, v: v[np.argmax(k, axis=0)],
        lambda q, k, v: np.tril(k @ k.T) @ v,
    ],
)
def test_an_entry_is_in_use_if_other_floats_or_any_one_query_would_use_it(reference):
    for masked in (False, True):
        assert unused_rows(reference, Q, K, V, masked=masked).keys() <= {"q"}


def test_a_product_reads_the_operands_of_results_that_are_dropped():
    def reference(q, k):
        return (q @ k.T)[:, :3]

    assert unused_rows(reference, Q, K, masked=False) == {}
    assert unused_rows(reference, Q, K, masked=True) == {"k": [3, 4]}
