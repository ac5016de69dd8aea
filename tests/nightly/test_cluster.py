"""The same run on one worker, on several and on Dask, with workers killed on the way."""

import json
import socket
import time

from auditor.engine.cluster.client import slots_of
from auditor.engine.cluster.source_files import SourceFiles

RUN = ("run", "kernels.py::drops_a_tail", "--seed=5", "--cases=650")


def results(project, folder):
    audits = project.summary(folder)["audits"]
    cases = {x.name: json.loads(x.read_text()) | {"run": None} for x in (project.path / folder).glob("cases/*")}
    return [audit | {"seconds": 0} for audit in audits], cases


def busiest(workers):
    """The one that has a kernel's process, while only the sweep is running."""
    return max(workers, key=lambda worker: len(worker.children(recursive=True)))


def test_results_are_the_same_on_one_worker_on_many_and_on_dask_though_workers_die(project, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    contact = elsewhere / "scheduler.json"
    local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={contact}")
    project.start("scheduler", "--port=0", *local, module="dask", cwd=elsewhere)
    dask = [project.start("worker", "--nthreads=1", "--no-nanny", *local, module="dask", cwd=elsewhere) for _ in "12"]

    assert project.finish(project.start(*RUN, "--workers=1", "--out=one"))[0] == 1

    many = project.start(*RUN, "--workers=2", "--out=many")
    project.wait_for(lambda: project.findings("many"))
    busiest(many.children()).kill()
    assert project.finish(many)[0] == 1
    assert results(project, "many") == results(project, "one")

    remote = project.start(*RUN, f"--scheduler={json.loads(contact.read_text())['address']}", "--out=dask")
    project.wait_for(lambda: project.summary("dask")["audits"])
    (project.path / "sizes.py").write_text("raise SystemExit('the workers must use their own copy')")
    project.wait_for(lambda: project.findings("dask"))
    family = [child for worker in dask for child in worker.children(recursive=True)]
    assert remote.poll() is None
    (victim := busiest(dask)).kill()
    dask.remove(victim)
    assert project.finish(remote)[0] == 1
    assert results(project, "dask") == results(project, "one")
    project.wait_until_gone([*family, *dask[0].children(recursive=True)])


def test_a_killed_scheduler_ends_the_run_with_one_reason_and_keeps_its_findings(project):
    contact = project.path / "scheduler.json"
    local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={contact}")
    scheduler = project.start("scheduler", "--port=0", *local, module="dask")
    project.start("worker", "--nthreads=1", "--no-nanny", *local, module="dask")
    address = json.loads(project.wait_for(lambda: contact.exists() and contact.read_text()))["address"]
    run = project.start("run", "kernels.py::drops_a_tail", "--time=10m", f"--scheduler={address}")
    project.wait_for(project.findings)
    scheduler.kill()
    status, output = project.finish(run)
    assert status == 2 and f"the Dask scheduler at {address} is gone" in output and "distributed" not in output
    assert project.findings()


def test_eight_machines_use_all_of_their_eight_gpus():
    homes = [f"tcp://node{machine}:4000" for _ in range(8) for machine in range(8)]
    assert len({(home, slot % 8) for home, slot in zip(homes, slots_of(homes), strict=True)}) == 64


def test_an_unreachable_scheduler_is_a_quick_clear_error(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address, began = f"tcp://127.0.0.1:{deaf.getsockname()[1]}", time.monotonic()
        status, output = project.finish(project.start("run", "numpy.gemm", f"--scheduler={address}"))
    assert status == 2 and time.monotonic() - began < 30
    assert output.startswith(f"auditor: cannot reach a Dask scheduler at {address}") and output.count("\n") == 1


def test_the_files_sent_hold_what_the_target_imports_and_nothing_else(tmp_path, monkeypatch):
    files = {
        "pyproject.toml": "[project]",
        "lib/__init__.py": "",
        "lib/gpu/__init__.py": "",
        "lib/gpu/kernel.py": "import auditor, numpy\nfrom .. import tiles\ndef f():\n    from lib.gpu.launch import go",
        "lib/gpu/launch.py": "import settings",
        "lib/tiles.py": "",
        "lib/unused.py": "",
        "settings.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)

    def shipped(source):
        return {path.relative_to(tmp_path).as_posix() for path in SourceFiles.of([source]).files}

    assert shipped("lib/gpu/kernel.py::f") == set(files) - {"lib/unused.py"}
    assert shipped("lib.gpu.kernel:f") == set(files) - {"lib/unused.py", "pyproject.toml"}
    assert shipped("numpy.gemm") == set()


def test_a_kernel_gets_the_same_threads_on_dask_as_here_and_they_are_recorded(project, tmp_path):
    contact = tmp_path / "scheduler.json"
    local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={contact}")
    project.start("scheduler", "--port=0", *local, module="dask", cwd=tmp_path)
    nanny = project.start("worker", "--nthreads=1", *local, module="dask", cwd=tmp_path)
    run = ("run", "kernels.py::correct", "--cases=5")
    project.finish(project.start(*run, "--out=here"))
    address = json.loads(project.wait_for(lambda: contact.exists() and contact.read_text()))["address"]
    project.finish(project.start(*run, f"--scheduler={address}", "--out=dask"))
    here, there = (project.summary(folder)["audits"][0]["environment"]["threads"] for folder in ("here", "dask"))
    family = nanny.children(recursive=True)
    nanny.terminate()
    project.wait_until_gone(family)
    assert here == there >= 1
