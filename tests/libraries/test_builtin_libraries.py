"""The built-in targets over real libraries, and the examples."""

import shutil
import sys
from pathlib import Path

import pytest

import auditor
from auditor.targets import builtin
from auditor.targets.machine import gpus

EXAMPLES = Path(__file__).parents[2] / "examples"
KNOWN = auditor.Contract(zero_alpha="multiply", subnormals="flush")
"""What docs/library-arithmetic.md lists for float32 and float64, so that anything else is a fault in a binding."""
ORDINARY = {"cases": 3, "fills": "norm_dist"}
"""The libraries' kernels of the ready-made ops have real findings at the ends of the range."""


def statuses(target, **options):
    result = auditor.audit(target, **{"cases": 25, "seed": 0} | options)
    return {each.status for each in result.audits}


@pytest.mark.parametrize("library", ["numpy", "scipy", "torch", "jax"])
def test_each_binding_computes_its_op_on_the_cpu(library):
    pytest.importorskip(library)
    for name, declaration in builtin.matching(f"{library}.*").items():
        effort = ORDINARY if declaration.reference else {"cases": 8 if library == "jax" else 25}
        dtypes = None if name.startswith(("torch.scaled_mm", "torch.int_mm")) else "float64"
        if library == "jax" and declaration.reference:
            dtypes = "float32"  # its attention takes the softmax in float32, as docs/library-arithmetic.md says
        expected = "skipped" if name == "torch.scaled_mm_block" else "pass"
        assert statuses(name, dtypes=dtypes, contract=KNOWN, device="cpu", isolate=False, **effort) == {expected}, name


@pytest.mark.gpu
@pytest.mark.parametrize("targets", ["cublas.*", "cusparse.*", "torch.gemv", "cupy.gem*", "cupy.softmax"])
def test_each_binding_computes_its_op_on_a_gpu(targets):
    if (library := targets.partition(".")[0]) in ("torch", "cupy"):
        pytest.importorskip(library)
    assert statuses(targets, cases=60, dtypes="float64", contract=KNOWN, device="cuda") == {"pass"}


def test_a_missing_library_is_skipped_with_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "auditor.targets.arrays.torch_arrays", raising=False)
    (audit,) = auditor.audit("torch.softmax", dtypes="float32", cases=1, isolate=False).audits
    assert (audit.status, audit.reason) == ("skipped", "torch is not installed: pip install torch")


def test_a_file_that_imports_a_missing_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(auditor.UsageError, match=r"needs triton, which is not installed: pip install triton$"):
        auditor.audit(EXAMPLES / "triton_softmax.py", cases=1, isolate=False)


@pytest.mark.skipif(bool(gpus()), reason="there is a GPU")
def test_cublas_is_skipped_without_a_gpu():
    (audit,) = auditor.audit("cublas.gemm", dtypes="float32", cases=1).audits
    assert (audit.status, audit.reason) == ("skipped", "cuBLAS needs an NVIDIA GPU")


def test_compiling_for_every_shape_does_not_make_a_timed_run_endless():
    pytest.importorskip("jax")
    result = auditor.audit("jax.gemm", dtypes="float32", contract=KNOWN, seconds=1, device="cpu", isolate=False)
    assert result.ok
    assert result.seconds < 30


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example_passes():
    assert statuses(EXAMPLES / "c_gemv.py", cases=100, isolate=False) == {"pass"}


def test_the_float8_example_passes():
    pytest.importorskip("torch")
    assert statuses(EXAMPLES / "scaled_fp8_matmul.py", isolate=bool(gpus())) == {"pass"}


@pytest.mark.gpu
def test_tritons_float32_default_is_reported_as_tf32():
    pytest.importorskip("triton")
    audits = auditor.audit(EXAMPLES / "triton_matmul.py", dtypes="float32", cases=200, seed=0).audits
    assert [[finding.accept for finding in each.findings] for each in audits] == [['contract="tf32"'], [], []]


@pytest.mark.gpu
def test_the_flash_attention_example_passes_forward_and_backward():
    pytest.importorskip("triton")
    assert statuses(EXAMPLES / "flash_attention.py", dtypes="float16", workers=2) == {"pass"}


@pytest.mark.gpu
def test_a_numba_kernel_may_ask_for_real_bfloat16(tmp_path):
    (path := tmp_path / "native.py").write_text(
        """
import numpy as np
from numba import cuda
from numba.cuda.types import bfloat16

import auditor

@cuda.jit
def kernel(a, x, y):
    row = cuda.grid(1)
    if row < len(y):
        total = np.float32(0)
        for at in range(len(x)):
            total += np.float32(a[row, at]) * np.float32(x[at])
        y[row] = bfloat16(total)

@auditor.target("gemv", dtypes=["bfloat16"], arrays="numba", limits={"m": (1, 4096)}, bfloat16="native")
def gemv(a, x, y):
    kernel[-(-len(y) // 64), 64](a, x, y)
"""
    )
    (audit,) = auditor.audit(path, cases=60, seed=0).audits
    assert (audit.status, audit.cases) == ("pass", 60)
