import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}

KERNELS = """
import os, pathlib, subprocess, time
import numpy as np
import auditor
from sizes import SMALL

@auditor.target("gemv", limits=SMALL)
def correct(a, x):
    return a @ x

@auditor.target("gemv", limits=SMALL)
def drops_a_tail(a, x):
    return a[:, :8] @ x[:8]

@auditor.target("gemv", limits=SMALL)
def hangs_with_a_child(a, x):
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("hanging").touch()
    child.wait()
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Project:
    """A user's folder, and the processes that a test starts in it."""

    wait_for = staticmethod(wait_for)

    def __init__(self, path):
        self.path, self.started = path, []
        path.mkdir(exist_ok=True)
        (path / "pyproject.toml").touch()
        (path / "sizes.py").write_text("SMALL = {'m': (0, 20), 'n': (0, 20)}")
        (path / "kernels.py").write_text(KERNELS)

    def start(self, *arguments, module="auditor", cwd=None, prepare=lambda: None):
        def in_the_child():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit it as ignored
            prepare()

        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(
            psutil.Popen(command, cwd=cwd or self.path, env=ENVIRONMENT, preexec_fn=in_the_child, **pipes)
        )
        return self.started[-1]

    def finish(self, process):
        """Its exit status and what it printed."""
        output = process.communicate(timeout=300)[0]
        assert "Traceback" not in output, output
        return process.returncode, output

    def summary(self, folder="audit-out"):
        with suppress(FileNotFoundError):
            return json.loads((self.path / folder / "summary.json").read_text())
        return {"audits": []}

    def findings(self, folder="audit-out"):
        return [finding for audit in self.summary(folder)["audits"] for finding in audit["findings"]]

    def wait_until_gone(self, processes, seconds=15):
        wait_for(lambda: not any(map(running, processes)), seconds)

    def close(self):
        for process in self.started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()
            process.stdout.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()
