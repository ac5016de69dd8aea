"""However a run ends, it leaves whole files that tell the truth, and no processes."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

import auditor
from auditor.engine.run import interrupts
from auditor.reporting import folder

REPORTS = ("report.html", "report.md", "junit.xml")
LONG = ("run", "kernels.py::drops_a_tail", "kernels.py::hangs_with_a_child", "--time=1h", "--timeout=1h", "--workers=2")


def well_under_way(project):
    run = project.start(*LONG)
    project.wait_for(lambda: project.findings() and (project.path / "hanging").exists())
    family = run.children(recursive=True)
    assert "sleep" in {process.name() for process in family}
    return run, family


def test_sigterm_while_a_kernel_hangs_ends_with_a_full_report(project):
    run, family = well_under_way(project)
    run.terminate()
    status, output = project.finish(run)
    assert status == 1 and "did not finish" in output
    assert not project.summary()["complete"]
    assert all("drops_a_tail" in (project.path / "audit-out" / name).read_text() for name in REPORTS)
    project.wait_until_gone(family)


def test_ctrl_c_while_loading_reports_that_nothing_was_checked(project):
    (project.path / "slow.py").write_text("import time; open('loading', 'w'); time.sleep(600)")
    run = project.start("run", "slow.py", "--workers=1")
    project.wait_for((project.path / "loading").exists)
    family = run.children(recursive=True)
    run.send_signal(signal.SIGINT)
    assert project.finish(run)[0] == 2
    assert "nothing was checked" in (project.path / "audit-out/report.md").read_text()
    project.wait_until_gone(family)


def test_sigkill_leaves_findings_to_render_and_nothing_stale(project):
    out = project.path / "audit-out"
    assert project.finish(project.start("run", "kernels.py::correct", "--cases=1"))[0] == 0
    assert all((out / name).exists() for name in REPORTS)
    run, family = well_under_way(project)
    status, output = project.finish(project.start("run", "kernels.py::correct"))
    assert status == 2 and "another run is writing" in output

    run.kill()
    project.wait_until_gone(family)
    assert not any((out / name).exists() for name in REPORTS)
    assert project.finish(project.start("report", out))[0] == 1
    assert "did not finish" in (out / "report.html").read_text()
    assert all((out / finding["case"]).is_file() for finding in project.findings())


def test_a_run_that_is_stopped_during_its_sweep_reports_the_cases_that_it_ran(request):
    calls, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    @auditor.target("gemm")
    def kernel(a, b):
        calls.append(time.sleep(0.05))
        if len(calls) == 80:
            os.kill(os.getpid(), signal.SIGINT)
        return a @ b

    (audit,) = auditor.audit(kernel, isolate=False, device="cpu", handler=lambda event: None).audits
    assert 0 < audit.cases <= 80 and 0 < audit.swept < 1


def test_a_mistyped_target_leaves_the_last_run_as_it_was(project):
    project.finish(project.start("run", "kernels.py::correct", "--cases=1"))
    before = {path: path.read_bytes() for path in (project.path / "audit-out").glob("*.*")}
    assert project.finish(project.start("run", "kernels.py::corect"))[0] == 2
    assert len(before) == 4 and {path: path.read_bytes() for path in (project.path / "audit-out").glob("*.*")} == before


@pytest.mark.parametrize("name", ["report.md", "summary.json"])
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("my notes")
    with pytest.raises(auditor.UsageError, match=f"{name} is not the auditor's"):
        auditor.audit("numpy.gemm", dtypes="float32", cases=1, isolate=False, out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "my notes")]


def test_a_reader_that_leaves_changes_neither_the_exit_status_nor_the_reports(project):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "auditor", "run", "numpy.gemm", "--dtype=float32", "--cases=1"]
    done = subprocess.run(command, cwd=project.path, stdout=writing, stderr=writing)
    os.close(writing)
    assert (done.returncode, project.summary()["complete"]) == (0, True)


def test_terminal_escapes_in_an_import_error_stay_text(project):
    (project.path / "loud.py").write_text("raise ValueError('\\x1b[2J')")
    status, output = project.finish(project.start("run", "loud.py"))
    assert (status, "\x1b" in output, "\\x1b[2J" in output) == (2, False, True)


def test_a_full_disk_stops_the_run_with_whole_files_and_one_message(project):
    def only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    run = project.start("run", "kernels.py::drops_a_tail", "--time=1h", "--workers=1", prepare=only_small_files)
    status, output = project.finish(run)
    assert status == 2 and "cannot write to audit-out" in output and "FAIL" in output
    assert not project.summary()["complete"]
    assert not list(project.path.rglob("*.partial"))


def test_ctrl_c_while_writing_lets_the_reports_be_finished(tmp_path, monkeypatch):
    def interrupted(path, content, write=folder.write_atomically):
        if path.name in REPORTS:
            os.kill(os.getpid(), signal.SIGINT)
        write(path, content)

    monkeypatch.setattr(folder, "write_atomically", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        auditor.audit("numpy.gemv", dtypes="float32", cases=5, isolate=False, out=tmp_path)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler and not interrupts.requested()
    finally:
        signal.signal(signal.SIGINT, before)
    assert all((tmp_path / name).exists() for name in REPORTS)


def test_ctrl_c_in_the_callers_process_writes_the_reports_and_is_raised_again(tmp_path):
    @auditor.target("gemv")
    def interrupted(a, x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        auditor.audit(interrupted, seconds=60, isolate=False, out=tmp_path)
    assert "did not finish" in (tmp_path / "report.md").read_text()


def test_a_run_that_is_stopped_while_it_shrinks_says_that_it_saw_a_failure(tmp_path):
    failures = []

    @auditor.target("gemv")
    def kernel(a, x):
        if failures:
            raise KeyboardInterrupt
        failures.extend([1] * (len(x) > 8))
        return a @ x + len(failures)

    with pytest.raises(KeyboardInterrupt):
        auditor.audit(kernel, seconds=60, isolate=False, out=tmp_path)
    assert "stopped while it was shrinking a failure: inaccurate at m = " in (tmp_path / "report.md").read_text()
