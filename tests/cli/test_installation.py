"""The auditor beside a current NumPy, and without numba-cuda."""

import subprocess
import sys

import pytest

from auditor import numba_support

WITHOUT_NUMBA = "import sys; sys.modules.update(numba=None, numba_cuda=None, llvmlite=None)"


def printed_by(*lines):
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(not numba_support.installed(), reason="needs numba-cuda")
def test_numba_cuda_loads_under_a_numpy_without_row_stack_and_leaves_it_so():
    lines = ["import numpy as np", "vars(np).pop('row_stack', None)", "import auditor", "import numba.cuda.np.arrayobj"]
    assert printed_by(*lines, "print(hasattr(np, 'row_stack'))") == "False"


def test_a_kernel_s_process_starts_without_the_slow_imports():
    slow = "print({'ml_dtypes', 'numba', 'scipy'} & sys.modules.keys())"
    assert printed_by("import sys, auditor.engine.processes.kernel_server", slow) == "set()"


def test_without_numba_its_targets_are_skipped_and_others_run():
    audit = "auditor.audit(name, dtypes='float32', cases=3, device='cpu', isolate=False).audits[0]"
    loop = f"for name in ('numba.gemm', 'numpy.gemm'): print((x := {audit}).status, x.reason)"
    assert printed_by(WITHOUT_NUMBA, "import auditor", loop).splitlines() == [
        "skipped numba-cuda is not installed: pip install numba-cuda",
        "pass None",
    ]


@pytest.mark.gpu
def test_without_numba_a_large_product_is_judged_on_the_gpu():
    pytest.importorskip("torch")
    operands = "a = torch.randn(4096, 4096, device='cuda'); wrong = a @ a; wrong[7, 9] += 1"
    checks = "print(*(auditor.check('gemm', c, a=a, b=a).ok for c in (a @ a, wrong)))"
    assert printed_by(WITHOUT_NUMBA, "import auditor, torch", operands, checks) == "True False"
