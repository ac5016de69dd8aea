import os
import pickle
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from auditor.engine.processes.rpc import Child, Died

SPINNER = """
import time

class Spinner:
    def __init__(self, notify):
        pass

    def spin(self, seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux's scheduler statistics")
def test_waiting_for_a_core_is_no_hang_but_spinning_is(tmp_path, monkeypatch):
    (tmp_path / "spinner.py").write_text(SPINNER)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Child("spinner:Spinner", env={})) as child:
        child.request("spin", 0)
        rivals = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(4)]
        try:
            for process in (child.process, *rivals):
                os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
            child.request("spin", 0.15, timeout=0.4)
        finally:
            for rival in rivals:
                rival.kill()
                rival.wait()
        with pytest.raises(TimeoutError):
            child.request("spin", 600, timeout=0.1)


def test_a_kernel_processs_death_reaches_the_run_through_its_worker():
    assert str(pickle.loads(pickle.dumps(Died(-9)))) == "killed by SIGKILL"
