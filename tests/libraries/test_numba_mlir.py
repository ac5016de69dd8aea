"""Kernels that were moved to numba-cuda-mlir by changing one import."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import auditor

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda_mlir"), reason="needs numba-cuda-mlir")

KERNELS = """
import numpy as np
from numba_cuda_mlir import cuda

import auditor


@cuda.jit
def product(a, x, y, most):
    row = cuda.grid(1)
    if row < a.shape[0]:
        total = np.float32(0)
        for column in range(min(a.shape[1], most)):
            total += a[row, column] * x[column]
        y[row] = total


# numba-cuda-mlir 0.6 misreads a broadcast array, as docs/findings.md shows, so the layouts leave those out.
LIMITS = {"m": (1, 300), "n": (1, 300)}


@auditor.target("gemv", arrays="numba", layouts="blas", limits=LIMITS)
def correct(a, x, y):
    product[len(y) // 64 + 1, 64](a, x, y, 1000)


@auditor.target("gemv", arrays="numba", layouts="blas", limits=LIMITS)
def drops_a_tail(a, x, y):
    product[len(y) // 64 + 1, 64](a, x, y, 32)


@auditor.target("gemv", layouts="contiguous", limits=LIMITS)
def from_the_host(a, x, y):
    product[len(y) // 64 + 1, 64](a, x, y, 1000)
"""


@pytest.fixture
def kernels(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (path := tmp_path / "moved.py").write_text(KERNELS)
    return path


def test_without_a_gpu_they_are_skipped_with_the_reason(kernels):
    result = auditor.audit(kernels, cases=5, device="cpu")
    assert [audit.status for audit in result.audits] == ["skipped"] * 3
    assert all("numba-cuda-mlir kernels need an NVIDIA GPU" in audit.reason for audit in result.audits)


@pytest.mark.gpu
def test_on_a_gpu_they_are_audited(kernels, tmp_path):
    correct, faulty, host = auditor.audit(kernels, cases=300, seed=0, device="cuda", workers=3).audits
    assert (correct.status, host.status) == ("pass", "pass"), (correct.findings, host.findings)
    (finding,) = faulty.findings
    assert finding.dims == {"m": 1, "n": 33}
    Path(script := tmp_path / "bug.py").write_text(finding.script)
    shown = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert shown.returncode == 1 and "should be" in shown.stderr, shown.stderr
