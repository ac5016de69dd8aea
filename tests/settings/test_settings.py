"""Faults that need a setting of the call, and kernels that only seem to have one."""

import subprocess
import sys

import numpy as np
import pytest

import auditor
from tests.conftest import ROOT
from tests.settings import kernels

QUICK = {"cases": 120, "seed": 0, "device": "cpu"}


def script_status(finding, tmp_path, mended=None):
    script = finding.script if mended is None else finding.script.replace(" as kernel", f", {mended} as kernel")
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode


@pytest.mark.parametrize(
    ("name", "cause", "mended"),
    [
        ("adds_to_empty", "wrong when the memory that it allocates is dirty", "right_sums"),
        ("returns_its_buffer", "when an earlier result is still in use", "right_sums"),
        ("unsteady", "gives other bits when the call is repeated", "right_sums"),
        ("batch_variant", "gives other bits when its last row comes without the others", "right_sums"),
        ("reads_padding", "gives NaN when entries that the reference never reads hold NaN", "reads_no_padding"),
        ("breaks_its_mask_promise", "when entries that the reference masks out hold NaN", "reads_no_padding"),
    ],
)
def test_a_fault_is_shrunk_named_replayed_and_scripted(name, cause, mended, tmp_path):
    (finding,) = auditor.audit(getattr(kernels, name), out=tmp_path, **QUICK).findings
    assert finding.severity == "wrong" and finding.cause.endswith(cause)
    assert max(finding.dims.values()) <= 4
    assert auditor.replay(tmp_path / finding.case).status == "still failing"
    assert (script_status(finding, tmp_path), script_status(finding, tmp_path, mended)) == (1, 0)


@pytest.mark.parametrize(
    "name",
    [
        "right_sums",
        "reads_no_padding",
        "keeps_its_mask_promise",
        "reads_finite_padding",
        "unsteady_by_right",
        "batch_variant_by_right",
    ],
)
def test_a_kernel_is_held_only_to_what_it_promises(name):
    assert auditor.audit(getattr(kernels, name), isolate=False, **QUICK).findings == []


@pytest.mark.parametrize("kernel", [kernels.passes_masked, kernels.passes_what_is_not_selected])
def test_a_leak_from_masked_entries_is_minor_without_the_promise(kernel):
    result = auditor.audit(kernel, isolate=False, **QUICK | {"cases": 600})
    assert result.ok and [(x.severity, x.avoid) for x in result.findings] == [("minor", None)]


@pytest.mark.parametrize(
    "fault",
    [lambda right, lengths: right * np.where(lengths > 2, 1.02, 1), lambda right, lengths: np.nan_to_num(right)],
    ids=["two percent off", "a NaN that is in use is lost"],
)
def test_a_minor_leak_hides_no_other_fault(fault):
    def kernel(scores, values, lengths):
        return fault(kernels.zero_weights(scores, values, lengths), lengths).astype(scores.dtype)

    target = auditor.target(kernels.selected_dot, **kernels.PLAIN)(kernel)
    assert auditor.audit(target, isolate=False, **QUICK | {"cases": 600}).exit_status == 1


def test_the_report_counts_the_calls_in_each_setting():
    (audit,) = auditor.audit(kernels.reads_no_padding, isolate=False, **QUICK).audits
    tried = audit.profile.coverage["setting"]
    assert tried.keys() == {"dirty memory", "unread NaN", "earlier result", "repeated call", "lone row"}
    assert tried["dirty memory"] == audit.cases


def test_a_pass_says_which_promise_it_could_not_test():
    printed = str(auditor.audit(kernels.right_sums, isolate=False, **QUICK))
    assert printed.count("no call could test") == 1 and 'the promise "ignores-masked"' in printed


def test_a_replay_says_when_it_cannot_use_the_sanitizer(cli, tmp_path):
    auditor.audit(kernels.adds_to_empty, out=tmp_path, **QUICK)
    done = cli("replay", tmp_path, "--sanitize", "--device", "cpu")
    assert done.returncode == 2
    assert "compute-sanitizer needs an NVIDIA GPU. Without it, the case still fails" in " ".join(done.stdout.split())


def test_a_known_fault_of_a_setting_stays_known(tmp_path):
    auditor.audit(kernels.returns_its_buffer, out=tmp_path / "first", **QUICK)
    again = auditor.audit(kernels.returns_its_buffer, known=tmp_path / "first", **QUICK)
    assert again.ok and [x.state for x in again.findings] == ["known"]


@pytest.mark.parametrize(
    ("promise", "message"), [("bit-exact", "a promise must be"), ("cuda-graph", "numpy has no current stream")]
)
def test_a_promise_that_cannot_be_tested_is_refused(promise, message):
    with pytest.raises(auditor.UsageError, match=message):
        auditor.target(kernels.row_sums, promises=promise)(lambda x: x)
