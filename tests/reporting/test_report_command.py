import json
import shutil

import pytest
from msgspec.structs import replace

from auditor import UsageError
from auditor.model.case_files import load
from auditor.reporting.compare import compare
from auditor.reporting.rebuild import rebuild
from auditor.reporting.summary import read_summary


def changes(new, old, out):
    return [(change.kind, change.text) for change in rebuild([new], old, out)[0].comparison.changes]


def test_a_merge_adds_up_and_keeps_its_cases_when_the_runs_are_gone(failing, run_gemv, tmp_path):
    runs = [shutil.copytree(failing, tmp_path / "first"), run_gemv(terms=8, seed=1)]
    rebuild(runs, None, tmp_path / "merged")
    for run in runs:
        shutil.rmtree(run)
    (audit,) = read_summary(tmp_path / "merged").audits
    (finding,) = audit.findings
    assert audit.cases == 900 and load(tmp_path / "merged" / finding.case).finding.id == finding.id


def test_audits_under_different_contracts_stay_apart(passing, run_gemv, tmp_path):
    result, _ = rebuild([passing, other := run_gemv(contract="tf32")], None, tmp_path)
    assert [audit.variant for audit in result.audits] == [str(passing), str(other)]
    again, _ = rebuild([tmp_path], tmp_path, tmp_path / "again")
    assert (again.audits, again.comparison.changes) == (result.audits, [])


def test_another_seed_is_no_change(passing, run_gemv, tmp_path):
    result, _ = rebuild([run_gemv(seed=1)], passing, tmp_path)
    assert (result.comparison.compared, result.comparison.changes) == (1, [])


def test_accuracy_lost_and_gained_is_shown_but_is_no_failure(passing, run_gemv, tmp_path):
    worse = run_gemv(wide="float32")
    assert [kind for kind, _ in changes(passing, worse, tmp_path)] == ["gained"]
    assert [kind for kind, _ in changes(worse, passing, tmp_path)] == ["lost"]
    assert read_summary(tmp_path).exit_status == 0


def test_a_loosened_contract_or_limit_is_flagged_and_a_tightened_one_is_not(passing, run_gemv, tmp_path):
    loose = run_gemv(contract="tf32", limits={"m": (0, 12), "n": (0, 8)})
    assert [text for kind, text in changes(loose, passing, tmp_path) if kind == "loosened"] == [
        "the contract now allows inputs = tf32",
        "the limits of n are narrower: only 0 to 8",
    ]
    assert "Review first" in (tmp_path / "report.md").read_text()
    assert "loosened" not in dict(changes(passing, loose, tmp_path))


@pytest.mark.parametrize(
    ("field", "strict", "loose", "text"),
    [
        ("contract", {"accumulate": "float64"}, {}, "the contract now allows accumulate = float32, not float64"),
        ("declared", {"scalars": "both"}, {"scalars": "host"}, "only host scalars are now tried"),
    ],
)
def test_dropping_a_stricter_term_loosens_and_adding_it_does_not(result, failing, field, strict, loose, text):
    strict, loose = (replace(result, audits=[replace(result.audits[0], **{field: x})]) for x in (strict, loose))
    assert [change.text for change in compare(loose, failing, strict, failing).comparison.changes] == [text]
    assert compare(strict, failing, loose, failing).comparison.changes == []


def test_only_findings_that_the_baseline_lacks_fail(cli, failing, passing, tmp_path):
    assert rebuild([failing], failing, tmp_path)[0].exit_status == 0
    assert "gone" in dict(changes(passing, failing, tmp_path))
    done = cli("report", failing, "--baseline", passing, "--out", "compared")
    assert done.returncode == 1 and "auditor replay compared/cases/" in done.stdout


def test_no_runs_own_summary_is_overwritten(failing, passing, tmp_path):
    run = shutil.copytree(failing, tmp_path / "run")
    rebuild([run], failing, None)
    for runs, baseline in (([run, passing], None), ([passing], run)):
        with pytest.raises(UsageError, match="choose another --out"):
            rebuild(runs, baseline, run)
    assert read_summary(run) == read_summary(failing)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 3}), "upgrade ulp-auditor"),
        (lambda text: json.dumps(json.loads(text) | {"audits": [{}]}), "is damaged"),
        (lambda text: text.replace('"by_length": {', '"by_length": {"x": {},'), "is damaged"),
        (lambda text: text.replace('"m": [0, 12]', '"m": 3'), "is damaged"),
    ],
)
def test_a_bad_summary_gets_one_clear_message(failing, tmp_path, spoil, message):
    (tmp_path / "summary.json").write_text(spoil((failing / "summary.json").read_text()))
    with pytest.raises(UsageError, match=message):
        rebuild([tmp_path], None, None)
