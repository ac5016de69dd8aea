import platform
from pathlib import Path

import pytest

import auditor

SUBJECTS = Path(__file__).with_name("subjects.py")


def audited(name, cases=60, **options):
    (audit,) = auditor.audit(f"{SUBJECTS}::{name}", cases=cases, seed=0, device="cpu", **options).audits
    return audit


def test_a_segfault_is_shrunk_and_the_run_goes_on():
    audit = audited("segfaults_from_k_5")
    (finding,) = audit.findings
    assert (finding.kind, finding.dims, audit.cases) == ("crash", {"m": 1, "n": 1, "k": 5}, 60)
    assert "SIGSEGV (subjects.py, line" in finding.exhibit.observation


def test_a_segfault_is_no_hang_though_a_forked_helper_lives_on():
    assert [finding.kind for finding in audited("segfaults_beside_a_forked_helper").findings] == ["crash"]


def test_a_crash_does_not_hide_a_wrong_value():
    findings = {finding.kind: finding for finding in audited("exits_and_drops_a_tail", 300).findings}
    assert findings["crash"].dims == {"m": 0, "n": 1, "k": 1}
    assert findings["inaccurate"].dims == {"m": 1, "n": 1, "k": 33}


def test_a_hang_is_shrunk():
    (finding,) = audited("hangs_from_m_3", 20, timeout=0.5).findings
    assert (finding.kind, finding.dims) == ("hang", {"m": 3, "n": 1})


def test_a_slow_kernel_is_not_accused_of_hanging():
    audit = audited("slow_but_right", 9, timeout=0.2, fills=["ones"])
    assert (audit.status, list(audit.profile.declines)) == ("pass", ["too slow"])


def test_compiling_does_not_count_towards_the_timeout():
    assert audited("compiles_slowly", 20, timeout=0.5).status == "pass"


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="sets MXCSR through glibc")
def test_a_kernel_cannot_change_the_judges_floating_point_mode():
    assert [finding.cause for finding in audited("sets_flush_to_zero", 300).findings] == ["flushes subnormals to zero"]


@pytest.mark.gpu
def test_a_sticky_cuda_error_is_shrunk_and_the_run_goes_on(tmp_path):
    (tmp_path / "wild.py").write_text("""
import auditor
from numba import cuda, float32

@cuda.jit
def kernel(a, x, y):
    for i in range(len(y)):
        total = float32(0)
        for j in range(len(x)):
            total += a[i, j] * x[j]
        y[i if len(x) < 5 else 1 << 44] = total

@auditor.target("gemv", arrays="numba", limits={"m": (0, 64), "n": (0, 64)})
def wild(a, x, y):
    kernel[1, 1](a, x, y)
""")
    (audit,) = auditor.audit(tmp_path / "wild.py", cases=40, seed=0, device="cuda").audits
    (finding,) = audit.findings
    assert (finding.kind, finding.dims, audit.cases) == ("crash", {"m": 1, "n": 5}, 40)


NOISY = """
import os, time, warnings, auditor

def helper(x):
    print("<b>x</b> has", len(x))
    warnings.warn("careful")
    raise KeyError(len(x))

@auditor.target("gemv")
def raises(a, x):
    return helper(x) if len(x) > 2 else a @ x

@auditor.target("gemv")
def prints_400_megabytes(a, x):
    for _ in range(400):
        print("x" * 1_000_000)
        time.sleep(0.005)
        assert os.fstat(1).st_size < 300_000_000
    return a @ x
"""


def test_what_a_kernel_prints_and_its_traceback_reach_the_report_and_the_replay(tmp_path, cli):
    (tmp_path / "noisy.py").write_text(NOISY)
    (finding,) = auditor.audit(f"{tmp_path}/noisy.py::raises", cases=5, seed=0, out=tmp_path / "out").findings
    assert finding.output.startswith("<b>x</b> has 3\n") and finding.output.endswith("KeyError: 3\n")
    assert "&lt;b&gt;x&lt;/b&gt; has 3" in (tmp_path / "out/report.html").read_text()
    shown = cli("replay", "out").stdout
    assert all(text in shown for text in ("  | <b>x</b> has 3\n", "UserWarning: careful", "line 7, in helper"))
    assert "invoke.py" not in shown


def test_printing_on_and_on_does_not_fill_the_disk(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    assert auditor.audit(f"{tmp_path}/noisy.py::prints_400_megabytes", cases=1, seed=0).ok
