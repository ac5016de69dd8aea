"""Severity, the share of the sweep that ran, and what fails a run."""

import time

import numpy as np
import pytest

import auditor
from auditor.reporting.verdict import verdict
from zoo import parts

SMALL = {"limits": {"m": (0, 4), "n": (0, 40)}, "layouts": "contiguous"}
REPORTS = ("report.html", "report.md", "junit.xml")


def audited(kernel, **options):
    return auditor.audit(auditor.target("gemv", **SMALL)(kernel), seed=0, isolate=False, **options)


def scribbles_on_nan(a, x):
    result = a @ x
    x[np.isnan(x)] = 0
    return result


@pytest.mark.parametrize(
    ("kernel", "severity"),
    [
        (lambda a, x: a[:, :8] @ x[:8], "wrong"),
        (scribbles_on_nan, "wrong"),
        (lambda a, x: a @ np.where(np.isnan(x), np.float32(1), x), "edge"),
        (lambda a, x: a @ x + np.float32(len(x) == 0), "edge"),
        (lambda a, x: parts.keep_bits(a, 11) @ x, "precision"),
    ],
)
def test_a_finding_has_a_severity_which_every_report_shows_and_fail_on_obeys(tmp_path, kernel, severity):
    others = [name for name in ("wrong", "edge", "precision") if name != severity]
    result = audited(kernel, cases=400, out=tmp_path, fail_on=others)
    assert ({finding.severity for finding in result.findings}, result.exit_status) == ({severity}, 0)
    assert verdict(result).headline.startswith(f"Review first: 1 new finding ({severity})")
    assert all(f"[{severity}]" in (tmp_path / name).read_text() for name in REPORTS)
    assert "<failure" not in (tmp_path / "junit.xml").read_text()


def test_a_finding_at_the_edge_hides_no_wrong_one_from_fail_on():
    result = audited(
        lambda a, x: a[:, :32] @ np.nan_to_num(x[:32], posinf=np.inf, neginf=-np.inf), cases=400, fail_on="wrong"
    )
    assert ([finding.severity for finding in result.findings], result.exit_status) == (["wrong", "edge"], 1)


def test_a_run_that_is_cut_short_says_how_little_ran(cli, tmp_path):
    def slow(a, x):
        time.sleep(0.05)
        return a @ x

    result = audited(slow, seconds=0.3, out=tmp_path / "out")
    assert (result.ok, result.audits[0].status) == (True, "pass") and 0 < result.audits[0].swept < 0.1
    assert verdict(result).headline.startswith("Partial run: no new findings, but only ")
    assert all("Partial run" in (tmp_path / "out" / name).read_text() for name in REPORTS)
    done = cli("report", "out", "--fail-on", "wrong, incomplete")
    assert (done.returncode, "Partial run" in done.stdout) == (1, True)
    assert "<failure" in (tmp_path / "out/junit.xml").read_text()


def test_declined_cases_make_a_run_partial_and_every_report_has_the_reason(tmp_path):
    def kernel(a, x):
        if len(x) > 1:
            raise MemoryError("Unable to allocate 2.00 GiB")
        return a @ x

    result = audited(kernel, cases=400, out=tmp_path, fail_on="incomplete")
    assert result.exit_status == 1 and result.audits[0].swept < 0.2
    assert all("cases declined: out of memory" in (tmp_path / name).read_text() for name in REPORTS)


def test_a_run_with_no_budget_finishes_its_sweep():
    result = audited(lambda a, x: a @ x, usual_seconds=0.01, fail_on="incomplete")
    assert (result.ok, result.audits[0].swept, verdict(result).headline) == (True, 1, "OK to merge: no findings")
