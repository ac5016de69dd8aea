"""Kernels that are broken in ways that have nothing to do with rounding."""

import numpy as np
import pytest

import auditor
from auditor.reporting.compare import compare
from auditor.reporting.verdict import verdict
from tests.engine import patched

QUICK = {"cases": 30, "seed": 0, "device": "cpu"}
negated = patched.negated


def audited(kernel, op=negated, **options):
    return auditor.audit(auditor.target(op)(kernel), **QUICK | {"isolate": False} | options)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [(patched, "FAST", True), (patched.Config, "scale", 1.5), (patched, "finish", lambda x: 2 * x)],
    ids=["global", "attribute", "function"],
)
def test_a_kernel_is_audited_as_the_test_has_set_it_up(monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    result = auditor.audit(patched.kernel, **QUICK)
    assert result.exit_status == 1
    assert [key.rpartition(".")[2] for key in result.audits[0].environment.carried] == [name]


def test_a_replay_sets_it_up_again(monkeypatch, tmp_path):
    monkeypatch.setitem(patched.TUNING, "block", 64)
    finding, *_ = auditor.audit(patched.kernel, out=tmp_path, **QUICK).findings
    monkeypatch.undo()
    assert not auditor.replay(tmp_path / finding.case, target=patched.kernel).ok


def test_what_a_kernel_sets_for_itself_stays_behind():
    patched.kernel(np.ones(2, np.float32))
    result = auditor.audit(patched.kernel, **QUICK)
    assert result.ok and not result.audits[0].environment.carried


def test_a_misspelt_module_of_a_package_is_a_finding_and_a_missing_package_is_not():
    def misspelt(x):
        import json.decoders  # noqa: F401

    def lacking(x):
        import no_such_package  # noqa: F401

    assert [each.kind for each in audited(misspelt).findings] == ["exception"]
    assert audited(lacking).audits[0].status == "skipped"


@pytest.mark.parametrize("allocate", [lambda: np.empty(1 << 60, np.uint8), lambda: bytearray(1 << 60)])
def test_asking_for_more_memory_than_there_could_be_is_a_finding(allocate):
    def kernel(x):
        return allocate() if len(x) >= 33 else -x

    (finding,) = audited(kernel, cases=100).findings
    assert (finding.kind, finding.dims) == ("exception", {"n": 33})


@pytest.mark.parametrize(
    "message",
    [
        "OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB",
        "CUDA error: out of memory",
        "Triton Error [CUDA]: out of memory",
        "CUDA_ERROR_OUT_OF_MEMORY",
    ],
)
def test_running_out_of_a_likely_amount_is_not(message):
    def kernel(x):
        if len(x) >= 33:
            raise RuntimeError(message)
        return -x

    result = audited(kernel, cases=100)
    assert result.ok and "out of memory" in result.audits[0].profile.declines


def test_reshaping_an_argument_is_a_finding():
    def kernel(x):
        result = -x
        x.resize((1, len(x)), refcheck=False) if x.flags.c_contiguous else None
        return result

    finding, *_ = audited(kernel).findings
    assert finding.kind == "memory" and "reshapes or rebinds an argument" in finding.cause


@pytest.mark.parametrize(("wrong", "size"), [(lambda n: n == 7168, 7168), (lambda n: 131_072 < n < 200_000, 131_073)])
def test_the_sweep_has_the_sizes_of_real_models(wrong, size):
    (finding,) = audited(lambda x: x if wrong(len(x)) else -x, cases=None, seconds=None, usual_seconds=0.1).findings
    assert finding.dims == {"n": size}


@auditor.op("numpy", x="steps width")
def decayed(x):
    state, states = np.zeros_like(x[0]), []
    for row in x:
        states.append(state := 0.5 * state + row)
    return np.stack(states)


def test_a_reference_that_loops_is_taken_past_a_thousand_steps():
    declared = auditor.target(decayed)(lambda x: decayed(x))
    target = auditor.targets.declare.declaration_of(declared).target
    recipes = auditor.engine.search.search.sweep(target.space(target.dtypes["float32"], auditor.Contract()))
    assert any(each.dims["steps"] > 1024 and each.dims["width"] > 8 for each in recipes)


def test_a_fixed_case_is_to_be_retired_and_a_run_can_demand_that(tmp_path):
    broken = [True]

    def kernel(x):
        return x if broken else -x

    audited(kernel, out=tmp_path)
    broken.clear()
    result = audited(kernel, known=tmp_path)
    assert result.ok and "Take its case out of the known ones" in str(result)
    result = audited(kernel, known=tmp_path, fail_on="wrong,fixed")
    assert result.exit_status == 1 and "must be retired" in verdict(result).headline


@pytest.mark.parametrize(
    ("new", "headline"), [(lambda x: x + x + x, "OK to merge"), (lambda x: 3.001 * x, "Review first")]
)
def test_changing_a_kernel_and_its_reference_alike_asks_for_a_review(new, headline, tmp_path):
    def run(function):
        op = auditor.op("numpy", x="n")(function)
        return audited(lambda x: function(x.astype(float)).astype(x.dtype), op, cases=None, usual_seconds=0.1)

    assert verdict(compare(run(new), tmp_path, run(lambda x: 3 * x), tmp_path)).headline.startswith(headline)
