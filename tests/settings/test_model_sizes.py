"""The search at the sizes of real models. On a CPU it must be asked for, and its cases are an eighth as large."""

import json

import numpy as np
import pytest

import auditor
from auditor.engine.search import investigation
from auditor.targets.declare import declaration_of
from strategies.buffers import lay_out
from strategies.layouts import COLUMN_MAJOR, Layout
from strategies.model_sizes import model_recipe
from strategies.repeating import PERIOD, Repeating
from tests.settings import kernels
from tests.settings.test_settings import script_status

LARGE = {"seed": 0, "device": "cpu", "model_sizes": True, "cases": 40}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("wrong_when_long_and_wide", "wrong when rows ≥ 1901 and hidden ≥ 3501"),
        ("stops_at_a_count", "wrong when rows·hidden is about 9,0"),
    ],
)
def test_a_fault_that_needs_two_large_sizes_is_shrunk_saved_and_replayed(name, cause, tmp_path):
    (finding,) = auditor.audit(getattr(kernels, name), out=tmp_path, **LARGE).findings
    assert finding.cause.startswith(cause) and finding.severity == "wrong"
    assert (tmp_path / finding.case).stat().st_size < 50_000 and not list(tmp_path.rglob("*.npz"))
    assert auditor.replay(tmp_path / finding.case).status == "still failing"
    assert auditor.replay(tmp_path / finding.case, target=kernels.right_sums).ok
    assert (script_status(finding, tmp_path), script_status(finding, tmp_path, "right_sums")) == (1, 0)
    assert auditor.audit(getattr(kernels, name), known=tmp_path, **LARGE).ok

    content = json.loads((tmp_path / finding.case).read_text())
    content["operands"]["x"]["repeating"]["shape"] = [1 << 40, 2]
    (tmp_path / finding.case).write_text(json.dumps(content))
    with pytest.raises(auditor.UsageError, match="the recipe of x does not suit"):
        auditor.replay(tmp_path / finding.case)


def test_a_large_failure_that_gets_small_enough_becomes_an_ordinary_finding():
    (finding,) = auditor.audit(kernels.wrong_in_one_small_box, **LARGE).findings
    assert finding.dims == {"rows": 601, "hidden": 601} and finding.exhibit.operands


def test_slight_errors_at_many_large_sizes_are_one_finding(monkeypatch):
    monkeypatch.setattr(investigation, "fits_the_host", lambda case: False)  # as if no small case showed them
    (finding,) = auditor.audit(kernels.slightly_wrong_from_half_the_large_size, isolate=False, **LARGE).findings
    assert finding.cause.startswith("slightly wrong on a large case")


def test_a_right_kernel_passes_them_and_a_cpu_leaves_them_out_by_default():
    (audit,) = auditor.audit(kernels.right_sums, **LARGE).audits
    assert audit.status == "pass" and audit.profile.coverage["work"]["a model's sizes"] >= 6
    (audit,) = auditor.audit(kernels.right_sums, **LARGE | {"model_sizes": None}).audits
    assert "a model's sizes" not in audit.profile.coverage.get("work", {})


def test_a_kernel_that_takes_only_a_large_shape_has_no_case_built_on_the_host():
    limits = {"rows": (5000, 5000), "hidden": (4096, 4096)}
    kernel = auditor.target(kernels.row_sums, limits=limits, layouts="contiguous")(lambda x: x.sum(-1))
    (audit,) = auditor.audit(kernel, **LARGE | {"cases": 3}).audits
    assert audit.status == "pass" and audit.profile.coverage["work"]["a model's sizes"] == audit.cases == 3


def test_the_first_recipes_reach_many_tokens_narrow_rows_a_vocabulary_and_the_limits():
    def first_shapes(**limits):
        target = declaration_of(auditor.target(kernels.row_sums, limits=limits)(lambda x: x)).target
        space = target.space(target.dtypes["float32"], auditor.Contract())
        return [tuple(model_recipe(space, turn, on_gpu=True).dims.values()) for turn in range(6)]

    shapes = first_shapes()
    assert (8192, 4096) in shapes and any(hidden > 100_000 and rows > 500 for rows, hidden in shapes)
    assert any(rows > 100_000 and rows % 2 and hidden <= 256 for rows, hidden in shapes)
    assert any(hidden == 65_000 and rows > 1000 for rows, hidden in first_shapes(hidden=(1, 65_000)))


@pytest.mark.parametrize("layout", [Layout(), Layout(COLUMN_MAJOR, pad=3, offset=1), Layout(reversed=(-1,))])
def test_the_host_holds_one_period_of_an_operand_of_any_size(layout):
    arena = lay_out({"x": (Repeating((8192, 4096), "float16"), layout), "y": (np.ones(3, np.float32), Layout())})
    assert arena.image.nbytes < 2 * PERIOD + 200_000 < 8192 * 4096 * 2 < arena.size
    assert arena.in_image["y"].of(arena.image).tolist() == [1, 1, 1]
