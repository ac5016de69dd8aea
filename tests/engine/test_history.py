"""Bugs that need earlier calls."""

import json
from pathlib import Path

import pytest

import auditor

SUBJECTS = Path(__file__).with_name("subjects.py")


@pytest.mark.parametrize("name", ["caches_k", "zeroes_when_allocated", "stale_padding"])
def test_a_case_keeps_the_one_call_that_it_needs_and_never_replays_as_fixed(tmp_path, name):
    options = {"cases": 40, "seed": 0, "device": "cpu"}
    (finding,) = auditor.audit(f"{SUBJECTS}::{name}", out=tmp_path, **options).findings
    assert (finding.cause, finding.passing) == ("wrong only after an earlier call", "it passes in a fresh process")
    (earlier,) = json.loads((tmp_path / finding.case).read_text())["earlier_calls"]
    assert max(*earlier["dims"].values(), *finding.dims.values()) <= 3
    assert "after a call with m = " in (tmp_path / "report.md").read_text()
    assert auditor.replay(tmp_path / finding.case, device="cpu").status == "still failing"
    assert auditor.replay(tmp_path / finding.case, target="numpy.gemm").status == "fixed"


def test_a_known_bug_of_history_hides_no_plain_one(tmp_path):
    (tmp_path / "kernels.py").write_text(source := SUBJECTS.read_text())
    options = {"cases": 20, "seed": 0, "device": "cpu"}
    auditor.audit(f"{tmp_path}/kernels.py::caches_k", out=tmp_path / "known", **options)
    (tmp_path / "kernels.py").write_text(
        source.replace("(len(a), b.shape[1]), len(b))", "(len(a), b.shape[1]), min(len(b), 32))")
    )
    found = auditor.audit(f"{tmp_path}/kernels.py::caches_k", known=tmp_path / "known", **options).findings
    assert [(each.state, each.dims["k"] > 32) for each in found] == [("new", True), ("known", False)]


def test_a_failure_that_no_process_repeats_is_not_called_fixed_until_the_kernel_changes(tmp_path):
    source = f"""
import pathlib, auditor

@auditor.target("gemv")
def once(a, x):
    mark = pathlib.Path({str(tmp_path / "mark")!r})
    first = not mark.exists()
    mark.touch()
    return a @ x + first
"""
    (tmp_path / "kernels.py").write_text(source)
    (finding,) = auditor.audit(tmp_path / "kernels.py", cases=5, seed=0, out=tmp_path / "out").findings
    assert finding.cause == "wrong once, and not when the call was repeated"
    outcome = auditor.replay(tmp_path / "out" / finding.case)
    assert (outcome.status, "the kernel has not changed" in outcome.message) == ("cannot run", True)
    (tmp_path / "kernels.py").write_text(source.replace(" + first", ""))
    assert auditor.replay(tmp_path / "out" / finding.case).status == "fixed"
