"""The engine knows an op by its signature alone: toy ops go from the search to the reports."""

import json
from pathlib import Path

import numpy as np
import pytest

import auditor
from auditor.reporting.rebuild import rebuild
from strategies import axes
from tests.conformance.toy_ops import PICKED_TOTAL

KERNELS = Path(__file__).with_name("toy_kernels.py")


def audited(name, **options):
    return auditor.audit(f"{KERNELS}::{name}", seed=0, device="cpu", **options)


@pytest.mark.parametrize("name", ["total", "grouped", "both"])
def test_a_correct_kernel_passes_its_whole_sweep_and_the_random_search(name):
    (audit,) = audited(name, cases=900).audits
    assert (audit.status, audit.reason, audit.swept, audit.cases) == ("pass", None, 1.0, 900)
    assert audit.constrained > 0.8 and audit.profile.spot_checks > 10


@pytest.mark.parametrize(
    ("name", "mended", "dims", "cause", "element"),
    [
        ("total_of_32_tokens", "total", {"tokens": 33, "vocab": 1}, "wrong when tokens ≥ 33", "total   got 0   true 1"),
        (
            "total_counts_ignored_labels",
            "total",
            {"tokens": 1, "vocab": 1},
            "wrong when labels holds -100",
            "total   got 1",
        ),
        (
            "groups_tiled",
            "grouped",
            {"items": 1, "kv_heads": 2, "group": 2, "seq": 1, "past": 1, "width": 1},
            "wrong when kv_heads ≥ 2 and group ≥ 2",
            "scores[0,",
        ),
        (
            "negates_two_sums",
            "both",
            {"lines": 3, "hidden": 1},
            "wrong when negate = True",
            "sums[2]   got 1   true -1",
        ),
    ],
)
def test_a_fault_is_found_shrunk_named_saved_replayed_and_reported(tmp_path, name, mended, dims, cause, element):
    (finding,) = audited(name, cases=200, out=tmp_path).findings
    assert (finding.dims, finding.cause, finding.severity) == (dims, cause, "wrong")
    assert finding.exhibit.observation.startswith(element)
    assert json.loads((tmp_path / finding.case).read_text())["signature"]["dims"].keys() == dims.keys()
    for report in ("report.html", "report.md", "junit.xml"):
        assert cause in (tmp_path / report).read_text()

    outcome = auditor.replay(tmp_path / finding.case, isolate=False)
    assert (outcome.status, outcome.message) == ("still failing", finding.exhibit.observation)
    assert auditor.replay(tmp_path / finding.case, target=f"{KERNELS}::{mended}", isolate=False).ok
    assert [each.state for each in audited(name, cases=100, known=tmp_path, isolate=False).findings] == ["known"]
    assert rebuild([tmp_path], tmp_path, tmp_path / "compared")[0].ok


def test_one_result_is_judged_by_the_signature_too():
    given = {"table": np.float32([2, 5]), "weights": np.float32([1, 0.5, 1]), "mask": [True] * 3}
    assert auditor.check(PICKED_TOTAL, np.float32(4.5), labels=[0, 1, -100], **given).ok
    assert not auditor.check(PICKED_TOTAL, np.float32(6.5), labels=[0, 1, -100], **given).ok
    with pytest.raises(auditor.UsageError, match="labels must be from 0 to 1, or -100"):
        auditor.check(PICKED_TOTAL, np.float32(0), labels=[0, 1, 2], **given)


@pytest.mark.parametrize(
    ("axis", "kept"),
    [
        ("h*g", [0, 2, 3, 5]),
        ("g*h", [0, 1, 4, 5]),
        ("g+h", [0, 2, 3, 4]),
        ("2*g+1", [0, 2, 3, 5, 6]),
        ("g+h-1", [0, 2, 3]),
    ],
)
def test_cutting_a_dimension_cuts_each_axis_that_depends_on_it(axis, kept):
    assert axes.kept_places(axis, {"h": 2, "g": 3}, "g", np.array([0, 2])).tolist() == kept
    assert axes.length(axis, {"h": 2, "g": 2}) == len(kept)


def test_an_axis_of_blocks_rounds_up_and_each_kept_block_is_that_of_its_first_place():
    assert [axes.length("k/128", {"k": k}) for k in (0, 1, 128, 129)] == [0, 1, 1, 2]
    assert axes.length("2*k/4+1", {"k": 5}) == 5
    assert axes.kept_places("k/2", {"k": 7}, "k", np.array([2, 3, 6])).tolist() == [1, 3]
    assert axes.kept_places("h*k/2", {"h": 2, "k": 4}, "k", np.array([3])).tolist() == [1, 3]
    for malformed in ("k/0", "k/n", "4/2", "k/2/2"):
        with pytest.raises(ValueError, match="k/128"):
            axes.terms(malformed)
