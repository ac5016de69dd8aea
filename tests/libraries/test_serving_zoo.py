"""The faults of zoo/serving/ that can show without a GPU. benchmarks/serving_zoo.py runs them all on one."""

import re

import pytest

import auditor
from tests.conftest import ROOT
from zoo.serving import CAUSES, FAULTS

pytest.importorskip("torch")
pytest.importorskip("triton")

ON_CPU = [fault for fault in FAULTS if fault.on_cpu]


def audited(fault, suffix=""):
    """The short timeout spares Triton's interpreter the long cases."""
    name = f"{ROOT}/zoo/serving/{fault.file}::{fault.name}{suffix}"
    return auditor.audit(name, cases=50, seed=0, device="cpu", timeout=2)


@pytest.mark.parametrize("fault", ON_CPU, ids=lambda fault: fault.name)
def test_a_fault_is_red_for_its_cause_and_its_twin_passes(fault):
    result = audited(fault)
    assert result.exit_status == 1
    assert any(re.search(CAUSES[fault.kind], each.cause) for each in result.findings), result
    assert (twin := audited(fault, "_mended")).ok, twin
