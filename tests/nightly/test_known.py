"""One night's folder as the next night's known cases."""

import json

import pytest

import auditor
from auditor.reporting.rebuild import rebuild


def night(out, known=(), *, tail=False, overwrite=False):
    @auditor.target("gemv", limits={"m": (0, 20), "n": (0, 20)}, layouts="contiguous")
    def kernel(a, x):
        y = a[:, :8] @ x[:8] if tail else a @ x
        if overwrite:
            x[...] = 0
        return y

    result = auditor.audit(kernel, cases=150, seed=0, isolate=False, known=known, out=out)
    return result.exit_status, sorted((finding.kind, finding.state) for finding in result.findings)


def test_a_bug_is_new_then_known_then_fixed_and_new_again_if_it_returns(tmp_path):
    assert night(tmp_path / "1", tail=True) == (1, [("inaccurate", "new")])
    assert night(tmp_path / "2", tmp_path / "1", tail=True) == (0, [("inaccurate", "known")])
    assert night(tmp_path / "3", tmp_path / "2") == (0, [("inaccurate", "fixed")])
    assert night(tmp_path / "4", tmp_path / "3", tail=True) == (1, [("inaccurate", "new")])


def test_a_known_bug_does_not_mask_another_even_in_its_own_folder(tmp_path):
    night(tmp_path, tail=True)
    assert night(tmp_path, tmp_path, tail=True, overwrite=True) == (1, [("inaccurate", "known"), ("memory", "new")])
    assert len(list(tmp_path.glob("cases/*.json"))) == 2


@pytest.mark.parametrize(
    ("narrowed", "reason"),
    [({"limits": {"n": (0, 8)}}, "does not take n = 9"), ({"dtypes": ["float64"]}, "no longer takes float32")],
)
def test_a_known_case_that_the_target_no_longer_takes_is_named(tmp_path, narrowed, reason):
    night(tmp_path, tail=True)

    @auditor.target("gemv", **narrowed)
    def kernel(a, x):
        return a @ x

    result = auditor.audit(kernel, cases=20, seed=0, isolate=False, known=tmp_path)
    (case,) = tmp_path.glob("cases/*.json")
    assert result.ok and f"the known case {case.stem} was not replayed" in str(result) and reason in str(result)


def test_a_case_that_was_saved_after_a_killed_runs_last_summary_is_reported(tmp_path):
    night(tmp_path, overwrite=True)
    (older,) = tmp_path.glob("cases/*.json")
    older.write_text(json.dumps(json.loads(older.read_text()) | {"run": "another night"}))
    night(tmp_path, tail=True)
    summary = json.loads((tmp_path / "summary.json").read_text()) | {"complete": False}
    summary["audits"][0] |= {"findings": [], "status": "pass"}
    (tmp_path / "summary.json").write_text(json.dumps(summary))

    result, _ = rebuild([tmp_path], None, None)
    assert result.exit_status == 1 and [finding.kind for finding in result.findings] == ["inaccurate"]
