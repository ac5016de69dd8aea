"""What only the measured verdict rejects, in a search."""

import numpy as np
import pytest

import auditor

CASES = 40


def product(a, b):
    return (a.astype(float) @ b.astype(float)).astype(a.dtype)


def is_long_and_normal(a):
    sizes = np.abs(a).astype(float)
    return (
        a.shape[1] >= 1000
        and abs(sizes.mean() - 0.8) < 0.08
        and abs(np.square(sizes).mean() - 1) < 0.15 < sizes.std() - 0.4
    )


@auditor.target("gemm", arrays="numpy")
def off_on_long_random_data(a, b):
    return product(a, b) + np.float32(0.01 * is_long_and_normal(a))


@auditor.target("gemm", arrays="numpy")
def off_on_long_sums(a, b):
    return product(a, b) + np.float32(0.01 * (a.shape[1] == 4096))


@auditor.target("gemm", arrays="numpy")
def mended(a, b):
    return product(a, b)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    out = tmp_path_factory.mktemp("suspects")
    return auditor.audit(off_on_long_random_data, cases=CASES, seed=0, out=out), out


def test_an_error_that_no_case_proves_is_a_suspect(found):
    (finding,) = found[0].findings
    assert (finding.kind, finding.severity, finding.accept) == ("suspect", "wrong", None)
    assert "as much as rounding explains" in finding.cause and "measured and not proved" in finding.note
    assert "typical rounding explains" in finding.exhibit.observation
    assert finding.dims == {"m": 1, "n": 1, "k": 1024} and found[0].exit_status == 1


def test_a_suspect_replays_and_may_be_known(found):
    (case,) = (cases := found[1] / "cases").glob("*.json")
    assert (auditor.replay(case).status, auditor.replay(case, target=mended).status) == ("still failing", "fixed")
    again = auditor.audit(off_on_long_random_data, cases=CASES, seed=0, known=cases)
    assert again.ok and [x.state for x in again.findings] == ["known"]


def test_the_measured_verdict_can_be_left_out():
    assert auditor.audit(off_on_long_random_data, cases=CASES, seed=0, statistical=False, isolate=False).ok


def test_a_suspect_becomes_a_proved_finding_where_stronger_values_show_it():
    (finding,) = auditor.audit(off_on_long_sums, cases=CASES, seed=0, isolate=False).findings
    assert (finding.kind, finding.dims["k"]) == ("inaccurate", 4096)
