"""A known bug never keeps a new one from failing the run."""

import random

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import auditor
from auditor.ops.functions import taking
from auditor.reporting.rebuild import rebuild
from zoo.pairs import pairs, run_pair, save_alone

SMALL = {"m": (0, 9), "n": (0, 9), "k": (0, 70)}
ERRORS = (KeyError, IndexError, TypeError, ValueError, OSError, EOFError, ArithmeticError, BufferError)


def night(function, out=None, known=(), op="gemm", cases=450, **declared):
    """Each night's kernel has the same name, whatever it does."""
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    kernel = taking("kernel", parameters, lambda **arguments: function(**arguments))
    target = auditor.target(op, **{"limits": SMALL, "layouts": "contiguous"} | declared)(kernel)
    return auditor.audit(target, cases=cases, seed=0, isolate=False, device="cpu", known=known, out=out)


def states(result):
    return sorted((finding.state, finding.kind, finding.cause) for finding in result.findings)


def drops_past_32(a, b):
    return a[:, :32] @ b[:32]


def doubles_17_to_24(a, b):
    return (a @ b) * np.float32(1 + (17 <= len(b) <= 24))


def drops_and_doubles(a, b):
    return drops_past_32(a, b) * np.float32(1 + (17 <= len(b) <= 24))


@pytest.mark.parametrize(("first", "least"), [(drops_past_32, 17), (doubles_17_to_24, 33)])
def test_a_second_bug_along_the_same_dimension_is_new_with_known_cases_and_with_a_baseline(tmp_path, first, least):
    before, after = tmp_path / "before", tmp_path / "after"
    night(first, before)
    assert night(first, known=before).exit_status == 0
    result = night(drops_and_doubles, known=before)
    assert (result.exit_status, [each.dims["k"] for each in result.findings if each.state == "new"]) == (1, [least])
    assert len({finding.id for finding in result.findings}) == 2
    night(drops_and_doubles, after)
    assert rebuild([after], before, None)[0].exit_status == 1


def test_a_known_bug_that_comes_and_goes_hides_no_other(tmp_path):
    chance = random.Random(0)

    def adds_one(a, b, c):
        c[...] = a @ b + np.float32(chance.random() < 0.3)

    def overruns_too(a, b, c):
        adds_one(a, b, c)
        if c.size and chance.random() < 0.3:
            np.lib.stride_tricks.as_strided(c, (c.size + 1,), (4,))[-1] = 0

    def drops_too(a, b, c):
        adds_one(a[:, :32], b[:32], c)

    night(adds_one, tmp_path, cases=100)
    assert night(adds_one, known=tmp_path, cases=100).exit_status == 0
    for kernel, kind in ((overruns_too, "memory"), (drops_too, "inaccurate")):
        found = night(kernel, known=tmp_path, cases=100).findings
        assert [(each.state, each.kind) for each in found] == [("new", kind), ("known", "inaccurate")]


def test_exceptions_get_true_causes_and_known_ones_never_stop_the_search(tmp_path):
    def raises(a, b):
        if 2 <= len(b) <= 9:
            raise ERRORS[len(b) - 2]
        return a @ b

    first = night(raises, tmp_path)
    causes = {f"raises {error.__name__} when k = {k}" for k, error in enumerate(ERRORS, 2)}
    assert ({finding.cause for finding in first.findings}, first.audits[0].swept) == (causes, 1)
    assert (again := night(raises, known=tmp_path)).exit_status == 0 and again.audits[0].cases == 450
    worse = night(lambda a, b: raises(a, b) + 1, known=tmp_path)
    assert [finding.kind for finding in worse.findings if finding.state == "new"] == ["inaccurate"]


def test_a_known_slight_error_hides_no_gross_one(tmp_path):
    night(lambda a, b: (a @ b) * np.float32(1 + 2**-20), tmp_path, cases=100)
    assert night(lambda a, b: (a @ b) * np.float32(2), known=tmp_path, cases=100).exit_status == 1


def test_the_baseline_says_what_now_fails(tmp_path):
    def split(a, b, dtype=np.float16):
        halves = (a[:, part].astype(np.float32) @ b[part].astype(np.float32) for part in (slice(2), slice(2, None)))
        return sum(half.astype(dtype).astype(np.float32) for half in halves).astype(np.float16)

    night(lambda a, b: split(a, b, np.float32), tmp_path / "before", dtypes=["float16"])
    night(lambda a, b: split(a, b), tmp_path / "after", dtypes=["float16"])
    result, folder = rebuild([tmp_path / "after"], tmp_path / "before", None)
    change = result.comparison.changes[0]
    assert (change.kind, "float16" in change.text, "of the sweep that passed before" in change.text) == (
        "failing",
        True,
        True,
    )
    assert not any("No change" in (folder / name).read_text() for name in ("report.md", "report.html"))


def test_an_import_that_fails_only_sometimes_is_a_finding_and_one_that_always_does_is_a_skip():
    def kernel(a, b, least=9):
        if len(b) >= least:
            import helpres  # noqa: F401
        return a @ b

    (finding,) = night(lambda a, b: kernel(a, b), cases=60).findings
    assert (finding.kind, finding.cause) == ("exception", "raises ModuleNotFoundError when k ≥ 9")
    (audit,) = night(lambda a, b: kernel(a, b, 0), cases=60).audits
    assert (audit.status, audit.reason) == ("skipped", "helpres is not installed")


@settings(derandomize=True, max_examples=4, deadline=None, suppress_health_check=[HealthCheck.nested_given])
@given(st.sampled_from(pairs()))
def test_with_any_fault_known_a_second_that_shows_on_other_inputs_fails_the_run(tmp_path_factory, pair):
    """benchmarks/pairs.py tries many more pairs."""
    assume(save_alone(pair[0], known := tmp_path_factory.mktemp("known")))
    result, second_showed = run_pair(*pair, known)
    assert result.exit_status == second_showed, states(result)
    assert "known" in {finding.state for finding in result.findings}
