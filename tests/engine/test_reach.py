"""Bugs that take a particular axis, rank, neighbour in memory or second thread to show. Each is after a public one."""

from pathlib import Path

import numpy as np
import pytest

import auditor

SUBJECTS = Path(__file__).with_name("subjects.py")


def audited(kernel, op, cases=700, **declared):
    (audit,) = auditor.audit(auditor.target(op, **declared)(kernel), cases=cases, seed=0, isolate=False).audits
    return audit


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


SMALL = {"limits": {"m": (0, 9), "n": (0, 9), "batch": (0, 9)}, "layouts": "contiguous"}


@pytest.mark.parametrize("declared", [{"ranks": (1, 4)}, {"batched": True}], ids=str)
def test_a_softmax_that_is_wrong_along_the_first_of_three_axes(declared):
    def kernel(x, axis):
        return (
            np.ones_like(x)
            if x.ndim == 3 and axis % 3 == 0 and x.shape[1:] == (1, 1) and len(x) > 1
            else softmax(x, axis)
        )

    (finding,) = audited(kernel, "softmax", **SMALL, **declared).findings
    assert finding.dims == {"m": 1, "n": 1, "batch": 2} and "axis = 0 or -3" in finding.needs


def test_a_batched_softmax_that_takes_only_the_axes_of_a_matrix_is_not_accused():
    audit = audited(lambda x, axis: softmax(x, -1 if axis in (2, -1) else -2), "softmax", batched=True, **SMALL)
    assert (audit.status, audit.swept, list(audit.profile.declines)) == (
        "pass",
        1,
        ["it does not take the batch axis for its axis"],
    )


def test_a_high_rank_with_an_axis_of_1():
    def kernel(x, axis):
        if x.ndim >= 7 and 1 in x.shape[1:3] and x.shape[-1] >= 8:
            raise IndexError
        return softmax(x, axis)

    (finding,) = audited(kernel, "softmax", ranks=(1, 7), **SMALL).findings
    assert (len(finding.dims), finding.dims["n"]) == (7, 8) and "x has 7 axes" in finding.cause


def test_a_layout_is_named_once_though_several_orders_give_it():
    def kernel(x, axis):
        return softmax(x, axis) * (2 if x.ndim == 2 and x.flags.f_contiguous and min(x.shape) > 1 else 1)

    (finding,) = audited(kernel, "softmax", ranks=(1, 4), limits=SMALL["limits"]).findings
    assert finding.cause.count("column-major") == 1


def test_a_long_shape_that_is_not_thin():
    def kernel(a, b):
        result = a @ b
        if b.shape[1] > 32_768 and min(a.shape) >= 3:
            result[:, -1] = result[:, 0]
        return result

    (finding,) = audited(kernel, "gemm", layouts="contiguous").findings
    assert finding.dims == {"m": 3, "n": 32_769, "k": 3}


@pytest.mark.parametrize(
    ("spoil", "seen"),
    [
        (lambda c: c.astype(np.int64), "returned int64 where int32 was expected"),
        (np.ravel, "returned shape (1,) where"),
    ],
)
def test_a_result_of_the_wrong_form_for_some_shapes_is_a_finding(spoil, seen):
    def kernel(a, b):
        result = a.astype(np.int32) @ b
        return spoil(result) if len(a) == 1 else result

    (finding,) = audited(kernel, "gemm", 100, dtypes=["int8"]).findings
    assert (finding.kind, finding.cause) == ("malformed", "returns a result of the wrong shape or format when m = 1")
    assert finding.exhibit.observation.startswith(seen)


def test_a_read_past_an_operand_whose_value_is_dropped(tmp_path):
    (finding,) = auditor.audit(f"{SUBJECTS}::reads_past_b_and_drops_it", cases=500, seed=0, out=tmp_path).findings
    assert (finding.kind, finding.dims) == ("memory", {"m": 1, "n": 2, "k": 3})
    assert "b ends just before an unreadable page" in finding.cause
    assert auditor.replay(tmp_path / finding.case).status == "still failing"


def test_a_second_caller_comes_only_where_the_target_allows_it(tmp_path):
    assert auditor.audit(f"{SUBJECTS}::one_caller", cases=300, seed=0).ok
    found = auditor.audit(f"{SUBJECTS}::two_callers", cases=600, seed=0, out=tmp_path).findings
    # On a busy machine the race may also show once and never again, and such a finding states no conditions.
    explained = [finding for finding in found if finding.needs]
    assert explained and all("a second thread calls it too" in finding.needs for finding in explained)
    assert auditor.replay(tmp_path / explained[0].case).status == "still failing"


def test_a_correct_kernel_passes_with_a_second_caller():
    audit = audited(lambda a, b: a @ b, "gemm", 150, concurrent=True, limits=dict.fromkeys("mnk", (0, 40)))
    assert audit.status == "pass" and audit.profile.coverage["second caller"]["another layout"] > 0
