import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import ml_dtypes  # noqa: F401  (so that tests can name its formats)
import pytest

import auditor  # noqa: F401  (under NumPy 2.5, numba-cuda loads only after it)

ROOT = Path(__file__).parents[1]

# JAX would take most of the GPU in each test process that uses it, and leave none for the processes that tests start.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@cache
def has_gpu():
    """Asked in another process, so that this one is free to install the CPU runner."""
    script = "import auditor; from numba import cuda; raise SystemExit(not cuda.is_available())"
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a scratch folder. No run may end in a traceback."""

    def run(*arguments, cwd=tmp_path):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
        command = [sys.executable, "-m", "auditor", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
