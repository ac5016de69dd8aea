"""A common failure must not crowd out a rare one."""

import numpy as np

import auditor
from tests.settings import kernels


def test_a_fault_of_size_is_reached_behind_one_that_every_model_size_shows():
    def two_bugs(x):
        if x.shape[1] % 2 == 0:
            raise ValueError("even")
        return x.sum(-1) * np.float32(1.02 if len(x) > 1900 and x.shape[1] > 3500 else 1)

    kernel = auditor.target(kernels.row_sums, **kernels.PLAIN)(two_bugs)
    result = auditor.audit(kernel, seed=0, device="cpu", model_sizes=True, cases=40, isolate=False)
    assert {each.kind for each in result.findings} >= {"exception", "inaccurate"}
    assert any("rows ≥ 1901" in each.cause for each in result.findings), result
