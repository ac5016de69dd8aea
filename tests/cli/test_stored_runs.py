"""What earlier releases stored opens whole, and its findings are still recognised."""

import json
from pathlib import Path

import pytest

import auditor
from auditor.model.case_files import load, save
from auditor.reporting.rebuild import rebuild
from auditor.reporting.summary import read_summary

TESTS = Path(__file__).parents[1]
RUNS = [TESTS / "format1", TESTS / "format1/night", TESTS / "format2", TESTS / "format2/references"]
CASES = [path for run in RUNS for path in sorted((run / "cases").glob("*.json"))]
AUDITS = [(run, audit.target.rpartition("::")[2]) for run in RUNS[:2] for audit in read_summary(run).audits]


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_summary_opens_whole_and_renders(run, tmp_path):
    stored = json.loads((run / "summary.json").read_text())
    result, _ = rebuild([run], None, tmp_path)
    causes = [
        each["cause"] for audit in stored["audits"] for x in audit["findings"] for each in (x, *x.get("also", ()))
    ]
    assert sorted(each.cause for x in result.findings for each in (x, *x.also)) == sorted(causes)
    assert [audit.cases for audit in read_summary(tmp_path).audits] == [audit["cases"] for audit in stored["audits"]]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_replays_to_the_same_observation_and_survives_being_saved_again(path, tmp_path):
    saved = load(path)
    outcome = auditor.replay(path, isolate=bool(saved.earlier_calls), device="cpu")
    assert outcome.status == "still failing"
    assert (
        outcome.message.partition(" (kernels.py")[0] == saved.finding.exhibit.observation.partition(" (kernels.py")[0]
    )
    save(saved, tmp_path / "again.json")
    again = load(tmp_path / "again.json")
    assert (again.case.digest, again.cause, again.finding) == (saved.case.digest, saved.cause, saved.finding)


def test_layouts_of_format_1_keep_their_strides():
    for saved in map(load, CASES):
        for setting in (each for each in saved.finding.exhibit.settings if ": strides " in each):
            name = setting.split()[0]
            assert setting.endswith(str(saved.case.layouts[name].strides(saved.case.operands[name].shape)))


def test_findings_of_format_1_get_a_severity():
    severities = {x.target.rpartition("::")[2]: x.findings[0].severity for x in read_summary(RUNS[1]).audits}
    expected = {"narrow_sum": "precision", "reads_y": "edge", "raises_when_empty": "edge", "unchecked_m": "wrong"}
    assert expected.items() <= severities.items()


@pytest.mark.parametrize(("run", "name"), AUDITS, ids=[name for _, name in AUDITS])
def test_known_and_baseline_recognise_the_findings_of_format_1(run, name, tmp_path):
    options = {"cases": 120, "seed": 1, "isolate": False, "device": "cpu"}
    known = auditor.audit(f"{run}/kernels.py::{name}", known=run / "cases", **options)
    assert {finding.state for finding in known.findings} == {"known"}, [each.cause for each in known.findings]
    assert auditor.audit(f"{run}/kernels.py::{name}", out=tmp_path, **options | {"cases": 300}).findings
    compared = rebuild([tmp_path], run, None)[0]
    assert {finding.state for finding in compared.findings} == {"known"}, [each.cause for each in compared.findings]
