"""What a search makes of the habits and the bugs of real kernels, with no contract given."""

import json
import subprocess
import sys
from functools import cache

import pytest

import auditor
from auditor.targets.declare import declaration_of
from tests.grades import kernels
from zoo.labels import STRICT

OPTIONS = {"seed": 0, "isolate": False, "device": "cpu", "cases": 400}


@cache
def audited(name):
    return auditor.audit(getattr(kernels, name), **OPTIONS)


def renamed(kernel, like, **declared):
    """Another kernel under the name and the declaration of this one, as after an edit."""
    declaration = declaration_of(like)
    target = auditor.target(getattr(kernels, declaration.reference.name), **kernels.NORM | declared)(kernel)
    return declaration_of(target).named(f"tests/grades/kernels.py::{like.__name__}", "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rounds_the_weights", "rounds the result of exp to bfloat16, at kernels.py"),
        ("rounds_the_scaled_queries", "narrows q times its scale to bfloat16"),
        ("rounds_the_activation", "rounds the result of divide to bfloat16, at kernels.py"),
        ("overflows_on_extremes", "wrong when x holds a value of size about 4.6e18 or more"),
        ("spreads_nan_along_its_row", "spreads a NaN or an Inf to other outputs"),
    ],
)
def test_a_habit_is_green_with_one_minor_finding_that_names_it(name, cause):
    result = audited(name)
    (finding,) = result.findings
    assert (result.ok, result.audits[0].status, finding.severity) == (True, "pass", "minor")
    assert finding.cause.startswith(cause)
    assert not result.failing_on(tuple(STRICT.split(","))).ok


@pytest.mark.parametrize(
    ("name", "severity", "cause"),
    [
        ("two_percent_large", "wrong", "wrong; no cause found"),
        ("two_percent_large_in_the_last_row", "precision", "slightly wrong"),
        ("chops_the_weights", "precision", "rounds the result of exp towards zero to bfloat16"),
        ("chops_the_activation", "precision", "rounds the result of divide towards zero to bfloat16"),
        ("chops_its_codes", "wrong", "rounds towards zero"),
        ("narrow_angles", "wrong", "is off by up to"),
        ("overflows_on_a_million", "edge", "wrong when x holds a value of size about 1e6 or more"),
        ("overflows_on_a_product", "wrong", "wrong when a value on the way is too large"),
        ("loses_a_nan", "edge", "wrong when x holds a NaN"),
        ("spreads_nan_to_every_row", "edge", "wrong when up holds a NaN"),
        ("wrong_for_many_keys_a_query", "wrong", "wrong when keys ≥ 64·queries"),
        ("forgets_to_rescale_its_sum", "wrong", "wrong when past + queries ≥ 33"),
        ("wrong_when_square", "wrong", "wrong when queries = dim"),
        ("wrong_at_a_full_window", "wrong", "wrong when new + past = window"),
        ("loses_a_page_of_one", "wrong", "wrong when last is a multiple of 32"),
        ("overwrites_a_repeat", "wrong", "wrong when ids holds an index twice"),
        ("skips_a_zero_weight", "wrong", "wrong when weight holds a zero"),
    ],
)
def test_a_bug_is_one_red_finding_with_its_cause_and_no_line_that_hides_it(name, severity, cause):
    result = audited(name)
    (finding,) = (each for each in result.findings if each.severity != "minor")
    assert (result.ok, finding.severity) == (False, severity) and finding.cause.startswith(cause)
    assert not finding.accept or "chops" in name


@pytest.mark.parametrize(("name", "cause"), [("tanh_by_sigmoid", "absolute error"), ("by_fft", "as an FFT")])
def test_an_error_that_is_small_beside_larger_terms_has_a_line_that_works(name, cause):
    (finding,) = (each for each in audited(name).findings if each.severity != "minor")
    assert finding.severity == "precision" and cause in finding.cause
    assert auditor.audit(getattr(kernels, name), contract=finding.accept, **OPTIONS).ok


def test_flushing_is_minor_in_bfloat16_and_not_in_float16():
    half, brain = audited("flushes").audits
    assert (half.status, brain.status) == ("fail", "pass")
    assert {(each.severity, each.cause) for each in brain.findings} == {("minor", "flushes subnormals to zero")}


@pytest.mark.parametrize("name", ["loses_a_nan", "overflows_on_a_million", "spreads_nan_to_every_row"])
def test_an_edge_finding_ends_with_a_declaration_that_leaves_it_out(name):
    kernel, (finding,) = getattr(kernels, name), audited(name).findings
    assert f"avoid    {finding.avoid}" in str(audited(name))
    result = auditor.audit(renamed(kernel.__wrapped__, kernel, **eval(f"dict({finding.avoid})")), **OPTIONS)
    assert result.ok and not result.incomplete


@pytest.mark.parametrize("declared", [{"without": "zero"}, {"magnitudes": 5}, {"magnitudes": (4, 2)}])
def test_a_bad_declaration_of_values_is_refused(declared):
    with pytest.raises(auditor.UsageError, match=next(iter(declared))):
        auditor.target("gemm", **declared)(lambda a, b: a @ b)


def test_one_bug_has_one_id_in_every_format_and_is_shown_once(tmp_path):
    result = auditor.audit(kernels.drops_its_tail, out=tmp_path, **OPTIONS | {"cases": 80})
    audits = json.loads((tmp_path / "summary.json").read_text())["audits"]
    assert len({finding["id"] for audit in audits for finding in audit["findings"]}) == 1
    assert all(not auditor.replay(tmp_path / x["findings"][0]["case"], isolate=False).ok for x in audits)
    assert "float32, float16, bfloat16  [wrong]" in str(result) and "1 new finding (wrong)" in str(result)


def test_findings_that_become_one_leave_one_case(tmp_path):
    (finding,) = auditor.audit(kernels.two_percent_large, out=tmp_path, **OPTIONS).findings
    assert [path.name for path in (tmp_path / "cases").iterdir()] == [f"{finding.id}.json"]
    assert auditor.audit(kernels.two_percent_large, known=tmp_path, **OPTIONS | {"seed": 1, "cases": 150}).ok


def test_every_report_has_a_minor_finding_and_is_green(tmp_path):
    result = auditor.audit(kernels.rounds_the_activation, out=tmp_path, **OPTIONS)
    assert str(result).startswith("NOTE") and "OK to merge: only 1 minor finding" in str(result)
    reports = [(tmp_path / name).read_text() for name in ("report.md", "report.html", "junit.xml")]
    assert all("rounds the result of divide" in text for text in reports)
    assert "✅" in reports[0] and 'failures="0"' in reports[2] and 'skipped="0"' in reports[2]


@pytest.mark.parametrize("fail_on", ["wrong,edge,precision", STRICT])
def test_a_known_minor_rounding_stays_known_and_does_not_hide_a_biased_one(tmp_path, fail_on):
    kernel, options = kernels.rounds_the_activation, OPTIONS | {"fail_on": fail_on, "cases": 120}
    auditor.audit(kernel, out=tmp_path, **options)
    again = auditor.audit(kernel, known=tmp_path, **options)
    assert again.ok and [each.state for each in again.findings] == ["known"]
    assert not auditor.audit(renamed(kernels.chops_the_activation.__wrapped__, kernel), known=tmp_path, **options).ok


def test_a_case_is_fixed_once_only_a_minor_rounding_is_left(tmp_path):
    (finding,) = auditor.audit(kernels.wrong_for_many_keys_a_query, out=tmp_path, **OPTIONS | {"cases": 60}).findings
    assert auditor.replay(tmp_path / finding.case, target=kernels.rounds_the_weights, isolate=False).ok


def test_a_result_prints_as_text_in_a_process_that_has_imported_nothing_else():
    script = "import auditor; print(auditor.audit('numpy.gemv', cases=2, dtypes='float32', isolate=False))"
    assert "error/bound" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
