"""The pytest plugin, as a project that has installed the auditor meets it."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parents[2]
KERNELS = """
import auditor

@auditor.target("gemv", limits={"m": (1, 2), "n": (1, 8)})
def kernel(a, x):
    return a[:, :STOP] @ x[:STOP]

def test_kernel(audit):
    audit(kernel)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    plugin = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["auditor"]
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makepyprojecttoml("")
    return lambda *flags: pytester.runpytest_subprocess("-p", plugin, *flags)


def test_it_costs_a_project_that_does_not_use_it_nothing(pytester, run):
    pytester.makepyfile(
        strategies="OURS = True",
        test_plain="""
        import sys, strategies

        def test_nothing_is_loaded():
            assert strategies.OURS
            assert not {"numpy", "oracles", "hypothesis", "typer"} & sys.modules.keys()
        """,
    )
    pytester.makefile(".json", data="{}")
    run().assert_outcomes(passed=1)
    assert not (pytester.path / "audit-out").exists()


def test_a_finding_fails_the_test_and_its_case_guards_the_fix_under_xdist(pytester, run):
    pytest.importorskip("xdist")
    pytester.makepyfile(test_gemv=KERNELS.replace("STOP", "4"))
    failed = run("--audit-cases=40", "--audit-seed=7")
    failed.assert_outcomes(failed=1)
    failed.stdout.fnmatch_lines(
        [
            "*with --audit-seed=7",
            "FAIL  test_gemv.py::kernel  float32 *",
            "*passes when n = 4",
            "*auditor replay audit-out/*",
        ]
    )

    (cases,) = pytester.path.glob("audit-out/*/cases")
    shutil.copytree(cases, pytester.path / "audit-cases")
    regression = run("audit-cases")
    regression.assert_outcomes(failed=1)
    regression.stdout.fnmatch_lines(["STILL FAILING  test_gemv.py::kernel *", "*got 0   true *"])

    pytester.makepyfile(test_gemv=KERNELS.replace("STOP", "None"))
    run("-p", "xdist.plugin", "-n2", "--audit-cases=20", "--audit-seed=8").assert_outcomes(passed=2)
    summary = json.loads((cases.parent / "summary.json").read_text())
    assert (summary["seed"], summary["audits"][0]["cases"]) == (8, 20)


def test_what_cannot_run_here_is_skipped_and_a_mistake_fails(pytester, run):
    pytester.makepyfile(
        """
        import auditor

        @auditor.target("gemv")
        def declines(a, x):
            raise auditor.Unsupported("needs a TPU")

        def test_declined(audit):
            audit(declines, isolate=False, out=None)

        def test_misspelt(audit):
            audit("numpy.gem", isolate=False)
        """
    )
    (pytester.mkdir("audit-cases") / "damaged.json").write_text("{")
    result = run("-rs", "--audit-time=0.2s", "--audit-seed=random")
    result.assert_outcomes(skipped=1, failed=2)
    result.stdout.fnmatch_lines(["auditor: *damaged.json*", "auditor: unknown target*", "SKIPPED*needs a TPU"])


def test_a_partial_run_warns_and_fails_only_if_asked_to(pytester, run):
    pytester.makepyfile(test_gemv=KERNELS.replace("STOP", "None"))
    partial = run("--audit-cases=20")
    partial.assert_outcomes(passed=1, warnings=1)
    partial.stdout.fnmatch_lines(["*auditor: Partial run: no new findings, but only *% of the sweep ran*"])
    run("--audit-cases=20", "--audit-fail-on=wrong,incomplete").assert_outcomes(failed=1)
