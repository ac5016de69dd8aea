"""One bug that shows in two ways is one finding, and neither way is lost."""

import shutil

import numpy as np
import pytest

import auditor
from auditor.reporting.rebuild import rebuild

SMALL = {"m": (0, 9), "n": (0, 40)}


@auditor.target("softmax", limits=SMALL, layouts="contiguous")
def maximum_of_the_first_eight(x):
    weights = np.exp(x - x[:, :8].max(axis=1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=1, keepdims=True)


@auditor.target("softmax", limits=SMALL, layouts="contiguous")
def no_maximum_and_no_nan(x):
    weights = np.exp(x)
    return weights / np.nansum(weights, axis=1, keepdims=True)


def audited(kernel, **options):
    return auditor.audit(kernel, cases=300, seed=0, isolate=False, device="cpu", **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("twins")
    return audited(maximum_of_the_first_eight, out=out), out


def test_two_kinds_of_value_at_one_threshold_are_one_finding_with_two_cases(run):
    result, out = run
    (finding,) = result.findings
    causes = {each.cause for each in (finding, *finding.also)}
    assert causes >= {"wrong with n ≥ 9 and large values in x", "wrong with n ≥ 9 and -Inf in x"}
    for twin in finding.also:
        assert (out / twin.case).is_file()
        assert all(twin.cause in (out / report).read_text() for report in ("report.md", "report.html", "junit.xml"))


def test_two_kinds_of_value_with_nothing_else_in_common_stay_two_findings():
    causes = [finding.cause for finding in audited(no_maximum_and_no_nan).findings]
    assert {"wrong with NaN in x"} < set(causes) and any("large values" in cause for cause in causes)


def test_a_known_finding_does_not_make_its_twin_known(run, tmp_path):
    result, out = run
    assert audited(maximum_of_the_first_eight, known=out).ok
    shutil.copy(out / result.findings[0].case, tmp_path)
    assert [finding.state for finding in audited(maximum_of_the_first_eight, known=tmp_path).findings] == [
        "new",
        "known",
    ]


def test_merging_keeps_each_twin_once_with_its_case(run, tmp_path):
    result, out = run
    copy = shutil.copytree(out, tmp_path / "copy")
    merged, folder = rebuild([out, copy], out, tmp_path / "merged")
    (finding,) = merged.findings
    assert (finding.state, finding.ids) == ("known", result.findings[0].ids)
    assert [(folder / twin.case).is_file() for twin in finding.also] == [True] * len(result.findings[0].also)
