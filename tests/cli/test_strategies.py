from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st

import auditor

SMALL = dict.fromkeys("mnk", (1, 4))


@settings(max_examples=5, deadline=None, database=None, derandomize=True)
@given(st.data())
def test_one_optional_argument_or_fill_needs_no_list(data):
    operands = data.draw(auditor.strategies.operands("gemm", optional="alpha", fills="ones", limits=SMALL))
    assert list(operands) == ["a", "b", "alpha"] and np.isin(operands["a"], [0, 1]).all()
    assert set(operands["a"].flat) == {1} or operands["a"].size > 1  # only an operand with several entries loses any


def test_a_narrowing_has_no_special_values():
    with pytest.raises(auditor.UsageError, match="tf32 is not a format of arrays"):
        auditor.strategies.special_values("tf32")


def least_failure(strategy, passes):
    options = settings(max_examples=300, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    return find(strategy, lambda operands: not passes(operands), settings=options, random=Random(0))


@auditor.op("numpy", x="rows hidden", gain=[2.0, 3.0], labels=auditor.Tensor("rows", below="hidden"))
def picked_total(x, gain, labels):
    return gain * x.sum(axis=1) + x[np.arange(len(x)), labels]


def test_a_failure_of_a_declared_op_shrinks_to_the_first_bad_size_and_one_short_number():
    def passes(given):
        x = given["x"]
        with np.errstate(all="ignore"):
            got = given["gain"] * x[:, :21].sum(axis=1) + x[np.arange(len(x)), given["labels"]]
        return auditor.check(picked_total, got, **given).ok

    least = least_failure(auditor.strategies.operands(picked_total, fills="signed_int"), passes)
    assert least["x"].shape == (1, 22) and least["gain"] == 2.0
    assert np.flatnonzero(least["x"]).tolist() == [21] and abs(least["x"][0, 21]) in (1, 2)


@settings(max_examples=10, deadline=None, database=None, derandomize=True)
@given(st.data())
def test_a_reference_with_an_example_and_a_gradient_have_strategies(data):
    def scaled(x, weight, mode):
        return x * weight

    example = np.ones((2, 3), np.float16), np.ones(3, np.float16), "any"
    drawn = data.draw(auditor.strategies.operands(scaled, example=example))
    assert drawn["x"].dtype == np.float16 and drawn["x"].shape[1:] == drawn["weight"].shape and drawn["mode"] == "any"
    drawn = data.draw(auditor.strategies.operands(auditor.grad(picked_total)))
    assert drawn["grad_output"].shape == drawn["labels"].shape


def test_examples_share_no_memory():
    seen = []

    @settings(max_examples=5, deadline=None, database=None, derandomize=True)
    @given(auditor.strategies.operands("gemm", limits=SMALL))
    def collect(operands):
        seen.append((operands["a"], operands["a"].tobytes()))

    collect()
    assert all(array.tobytes() == content for array, content in seen)


def test_a_reference_needs_a_declaration_or_an_example():
    with pytest.raises(auditor.UsageError, match="give example="):
        auditor.strategies.operands(lambda x: x)
