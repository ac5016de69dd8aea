"""A check or an audit leaves whatever a NumPy reference can reach as it was, and judges what the reference does."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

import auditor
from auditor.errors import UsageError
from auditor.targets.results import case_of_reference

X = np.float32([[1, -2, 3], [0.5, 4, -1]])
LATEST, SEEN = None, {}


def program_of(reference, *arguments):
    return case_of_reference(reference, reference(*arguments), arguments, {})[0].program


@dataclasses.dataclass(slots=True)
class Slotted:
    latest: object = None


class Layer:
    calls = 0

    def __init__(self):
        self.history, self.window = [], collections.deque([1, 2], 2)
        self.inner, self.slotted = types.SimpleNamespace(amax=2.18), Slotted()
        self.steps, self.large = np.zeros(1, np.float32), np.ones(10_000, np.float32)

    def __call__(self, x):
        global LATEST
        LATEST = SEEN["x"] = self.inner.amax = self.slotted.latest = self.new = np.abs(x).max()
        Layer.calls += 1
        self.history.append(x)
        self.window.append(x)
        self.steps += 1
        self.large *= 2
        if x.shape == (1,):
            raise ValueError("part of the way")
        return x * self.steps * self.large[:1] * len(self.history)

    def is_untouched(self):
        plain = (LATEST, SEEN, Layer.calls, self.history, list(self.window), self.inner.amax, self.slotted.latest)
        arrays = not self.steps.any() and np.all(self.large == 1) and self.large.flags.writeable
        return plain == (None, {}, 0, [], [1, 2], 2.18, None) and arrays and not hasattr(self, "new")


def test_state_of_every_kind_is_as_it_was_after_a_check():
    layer = Layer()
    assert auditor.check(layer, X * 2, X)
    assert auditor.check(layer, X * 4, X).proved
    assert layer.is_untouched()


def test_it_is_as_it_was_after_an_exception():
    layer = Layer()
    with pytest.raises(UsageError, match="part of the way"):
        auditor.check(layer, X[0, :1], X[0, :1])
    assert layer.is_untouched()


def test_it_is_as_it_was_after_an_audit_in_this_process():
    layer = Layer()
    assert not auditor.audit(lambda x: x * 3, reference=layer, example=X, cases=10, seed=0, isolate=False).ok
    assert layer.is_untouched()


def test_a_list_that_is_passed_and_a_variable_that_is_closed_over_are_as_they_were():
    total, past = 0, [X]

    def reference(x, past):
        nonlocal total
        total += 1
        past.append(x * total)
        return np.concatenate(past)

    assert auditor.check(reference, np.concatenate([X, X]), X, past)
    assert (total, len(past)) == (0, 1)


@pytest.mark.parametrize("limit", [None, 8])
def test_a_cached_table_is_never_left_a_stand_in(limit):
    table = functools.lru_cache(limit)(lambda n: np.cos(np.arange(n, dtype=np.float32)))
    assert auditor.check(lambda x: x * table(x.shape[1]), X * np.cos(np.float32([0, 1, 2])), X)
    assert table.cache_info().currsize == 0
    assert type(table(3)) is np.ndarray


def test_a_table_that_is_drawn_once_stays_the_same():
    table = functools.cache(lambda n: np.random.default_rng().random(n, np.float32))
    earlier = table(7)

    def scaled(x):
        return x * table(x.shape[-1])

    assert auditor.audit(scaled, reference=scaled, example=X, cases=10, seed=0, isolate=False).ok
    assert table(7) is earlier


def test_a_masked_array_is_refused():
    masked = np.ma.masked_less(X, 0)
    with pytest.raises(UsageError, match="takes a MaskedArray"):
        auditor.check(lambda x: x.sum(1), np.asarray(masked.sum(1)), masked)


def test_an_array_that_is_passed_twice_is_one_array():
    def reference(q, k):
        return q * 2 if q is k else q * 3

    assert auditor.check(reference, X * 2, X, X)
    assert auditor.check(reference, X * 3, X, X.copy())
    assert not auditor.check(reference, X * 3, X, X)


def test_a_write_to_one_of_two_overlapping_arguments_is_refused():
    def reference(a, b):
        a += b

    with pytest.raises(UsageError, match="changes a, which shares memory with b"):
        auditor.check(reference, X[:, :2] + X[:, 1:], X[:, :2], X[:, 1:])
    assert auditor.check(reference, X[:, 0] + X[:, 1], X[:, 0], X[:, 1])


def test_a_reference_that_does_something_else_on_real_arrays_is_refused():
    def reference(x):
        return x * 2 if type(x) is np.ndarray else x * 3

    with pytest.raises(UsageError, match=r"gives another out when it really runs.*test_callers_objects\.py"):
        auditor.check(reference, X * 3, X)
    with pytest.raises(UsageError, match="when it really runs"):
        auditor.audit(reference, reference=reference, example=X, cases=3, isolate=False)


def test_special_values_are_no_reason_to_refuse():
    def reference(x):
        return np.maximum(x * x, 1) / np.exp(x) + x * np.float32(1e-30)

    x = np.float32([np.nan, np.inf, -np.inf, 0, 1e-42, 3e38, 2])
    with np.errstate(all="ignore"):
        assert auditor.check(reference, reference(x), x)


@pytest.mark.parametrize(
    "into",
    [
        lambda a, out: np.einsum("ij,ij->i", a, a, out=out),
        lambda a, out: np.einsum("ij->i", a, out=out),
        lambda a, out: np.sum(a, 1, out=out),
        lambda a, out: np.add.reduce(a, 1, out=out),
        lambda a, out: np.multiply(a[:, 0], a[:, 1], out=out),
    ],
)
@pytest.mark.parametrize(("value", "narrow", "wide"), [(100, np.int8, np.int32), (60000, np.float16, np.float32)])
@np.errstate(all="ignore")
def test_a_wider_out_is_followed(into, value, narrow, wide):
    def reference(a):
        return into(a, np.zeros(len(a), wide))

    a = np.full((1, 2), value, narrow)
    assert auditor.check(reference, reference(a), a)
    assert not auditor.check(reference, np.full(1, 32, wide), a)


def test_a_branch_is_decided_under_the_callers_contract():
    def reference(x, w):
        return x * 2 if (x @ w).argmax() == 0 else x * 3

    x, w = np.float32([[1, 1 + 2**-12]]), np.eye(2, dtype=np.float32)
    passes = [[auditor.check(reference, x * n, x, w, contract=way).ok for n in (2, 3, 4)] for way in ("ieee", "tf32")]
    assert passes == [[False, True, False], [True, True, False]]
    with pytest.raises(AssertionError, match="breaks the contract"):
        auditor.assert_accurate(reference, x * 2, x, w)


def test_integers_are_compared_by_value():
    counts, peak = np.int64([2**30, 2**30]), np.float32(np.arange(1000) == 700)
    assert not auditor.check(lambda n: n.cumsum(), np.int32([2**30, -(2**31)]), counts)
    assert auditor.check(lambda n: n.cumsum(), np.uint32([2**30, 2**31]), counts)
    assert not auditor.check(lambda x: x.argmax(), np.uint8(188), peak)
    assert auditor.check(lambda x: x.argmax(), np.int16(700), peak)
    assert not auditor.check(lambda n: -n, np.uint8([255]), np.int8([1]))
    assert not auditor.check(lambda n: -n, np.uint64([2**64 - 1]), np.int64([1]))


def test_a_repeated_check_has_the_same_steps_and_the_present_values_without_a_copy():
    weight, scale = np.ones((3, 5000), np.float32), [2.0]

    def reference(x):
        return x @ weight * scale[0]

    first, second = program_of(reference, X), program_of(reference, X)
    assert first.steps is second.steps
    assert any(np.shares_memory(each, weight) for each in second.constants)
    before = reference(X)
    weight[0], scale[0] = 5, 3.0
    assert auditor.check(reference, reference(X), X)
    assert not auditor.check(reference, before, X)
