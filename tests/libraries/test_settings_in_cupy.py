"""The settings of a call, with CuPy's allocator, streams and graphs."""

import pytest

import auditor
from tests.settings.test_settings import script_status

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

PLAIN = {"arrays": "cupy", "layouts": "contiguous", "magnitudes": (0, 2**10), "without": ["nan", "inf", "subnormal"]}


@auditor.op("numpy", x="rows hidden")
def doubled(x):
    return x + x


@auditor.target(doubled, promises=["cuda-graph", "batch-invariant"], **PLAIN)
def right(x):
    return x + x


@auditor.target(doubled, **PLAIN)
def adds_to_empty(x):
    return cupy.empty_like(x) + x + x


@auditor.target(doubled, **PLAIN)
def on_the_default_stream(x):
    with cupy.cuda.Stream.null:
        return x + x


@pytest.mark.parametrize(("kernel", "cause"), [(adds_to_empty, "is dirty"), (on_the_default_stream, "a side stream")])
def test_a_fault_is_named_and_scripted(kernel, cause, tmp_path):
    (finding,) = auditor.audit(kernel, cases=100, seed=0, model_sizes=False).findings
    assert cause in finding.cause
    assert (script_status(finding, tmp_path), script_status(finding, tmp_path, "right")) == (1, 0)


def test_a_right_kernel_passes_in_every_setting_and_at_model_sizes():
    (audit,) = auditor.audit(right, usual_seconds=1, seed=0).audits
    assert audit.status == "pass" and {"side stream", "CUDA graph"} <= audit.profile.coverage["setting"].keys()
    assert audit.profile.coverage["work"]["a model's sizes"] >= 6
