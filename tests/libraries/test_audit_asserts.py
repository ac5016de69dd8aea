"""`pytest --audit-asserts`, on the suites in suite/. Each test's name there says what it should come to."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
HELPER = "-o", "audit_assert_helpers=kernels.check_close"


def run(folder, *arguments, module="pytest"):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)


def audited(folder, *arguments):
    """What it printed, the tests that failed, and each test's last assertion."""
    shutil.copytree(Path(__file__).with_name("suite"), folder, dirs_exist_ok=True)
    printed = run(folder, "-q", "--audit-asserts", *arguments).stdout
    rows = map(json.loads, (folder / "audit-out/asserts.jsonl").read_text().splitlines())
    return printed, set(re.findall(r"^FAILED (\S+)", printed, re.MULTILINE)), {x["test"]: x for x in rows}


def require_as_named(failed, last):
    named = {test: re.search("right|wrong|unjudged", test)[0] for test in last}
    assert {test: x.get("outcome", "unjudged") for test, x in last.items()} == named
    assert failed == {test for test in last if named[test] == "wrong" or "too_strict" in test}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    return folder, *audited(folder, "suite.py", "-n2", *HELPER)


def test_under_xdist_right_kernels_pass_and_those_that_are_2_percent_off_fail(suite):
    _, _, failed, last = suite
    assert len(last) == 44
    assert last["suite.py::test_chopped_to_tf32[right]"]["severity"] == "minor"
    require_as_named(failed, last)


def test_without_the_flag_only_the_strict_tolerance_fails(suite):
    assert "1 failed, 43 passed" in run(suite[0], "-q", "suite.py").stdout


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("constant", "is a constant"),
        ("from_numpy", "not computed by PyTorch"),
        ("two_kernels", "both sides"),
        ("own_result", "the kernel's own result"),
        ("round_trip", "only a copy"),
        ("random", "is random"),
        ("marked", "it approximates"),
    ],
)
def test_an_assertion_with_no_verdict_says_why(suite, test, reason):
    assert reason in suite[3][f"suite.py::test_unjudged_{test}"]["text"]


def test_the_summary_lists_loose_and_strict_tolerances_with_one_that_holds(suite):
    folder, printed, _, last = suite
    assert last["suite.py::test_sides_swapped[right-float32]"]["passes_5_percent"]
    assert last["suite.py::test_widened_for_numpy[right]"]["dtype"] == "bfloat16"
    assert "passes_5_percent" not in last["suite.py::test_unjudged_constant"]
    (tolerance,) = re.findall(r"only rounding:\n  suite.py:\d+  float32  (.*?) would hold.*\nThe tightest", printed)
    source = (folder / "suite.py").read_text().replace("rtol=0, atol=0", tolerance)
    (folder / "mended.py").write_text(source)
    assert "1 passed" in run(folder, "-q", "mended.py", "-k", "too_strict").stdout
    assert "Tolerances hid wrong results" in (folder / "audit-out/asserts.html").read_text()


@pytest.mark.parametrize("test", ["test_wrong_tail", "test_in_place[wrong]", "test_gradient[wrong-float32]"])
def test_a_wrong_call_replays_without_its_test(suite, test):
    folder, _, _, last = suite
    saved = next(x for x in last.values() if x["line"] == last[f"suite.py::{test}"]["line"] and "commands" in x)
    assert "1 still failing" in run(folder, *shlex.split(saved["commands"]["replay"])[1:], module="auditor").stdout


def test_one_line_searches_it_and_the_case_passes_once_the_kernel_is_mended(suite, tmp_path):
    shutil.copytree(suite[0], tmp_path, dirs_exist_ok=True)
    replay, search = (shlex.split(x)[1:] for x in suite[3]["suite.py::test_wrong_tail"]["commands"].values())
    assert "≥ 65" in run(tmp_path, *search, "--cases", "80", "--seed", "0", "--workers", "1", module="auditor").stdout
    (tmp_path / "kernels.py").write_text((tmp_path / "kernels.py").read_text().replace("[..., :most]", ""))
    assert "1 fixed" in run(tmp_path, *replay, module="auditor").stdout


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_kernels_of_triton_and_inductor_are_told_from_their_references(on_gpu, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    if not on_gpu:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    _, failed, last = audited(tmp_path, "compiled.py")
    assert len(last) == 5
    require_as_named(failed, last)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "audit_assert_helpers=kernels.nothing"), "names kernels.nothing"),
        (("--audit-contract", "x"), "contract"),
    ],
)
def test_a_bad_option_is_named(suite, options, message):
    done = run(suite[0], "-q", "suite.py", "--audit-asserts", *options)
    assert (
        done.returncode == 4 and message in done.stdout + done.stderr and "Traceback" not in done.stdout + done.stderr
    )
