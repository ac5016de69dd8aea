import pytest
from msgspec.structs import replace

import auditor
from auditor.model.finding import Exhibit, Matrix
from auditor.reporting.summary import read_summary

HOSTILE = "<script>alert(1)</script> | `` ``` @everyone [x](y) ]]> &amp; \x1b[31m\x00\udc80\n# heading"
SMALL = {"m": (0, 12), "n": (0, 12)}


@pytest.fixture(scope="session")
def run_gemv(tmp_path_factory):
    """Audits a gemv that sums its first `terms` terms, and gives the run's folder."""

    def run(terms=None, seed=0, wide="float64", **declared):
        @auditor.target("gemv", **{"limits": SMALL, "layouts": "contiguous"} | declared)
        def kernel(a, x):
            return (a[:, :terms].astype(wide) @ x[:terms].astype(wide)).astype(x.dtype)

        out = tmp_path_factory.mktemp("run")
        auditor.audit(kernel, cases=450, seed=seed, isolate=False, out=out)
        return out

    return run


@pytest.fixture(scope="session")
def failing(run_gemv):
    return run_gemv(terms=8)


@pytest.fixture(scope="session")
def passing(run_gemv):
    return run_gemv()


@pytest.fixture(scope="session")
def result(failing):
    return read_summary(failing)


@pytest.fixture(scope="session")
def hostile(result):
    """A result in which every text that comes from a target is an attempt at markup."""
    (audit,) = result.audits
    exhibit = Exhibit([Matrix("a", HOSTILE, [["1"]])], [HOSTILE], HOSTILE, [HOSTILE])
    finding = replace(
        audit.findings[0], cause=HOSTILE, needs=[HOSTILE], tried=[HOSTILE], passing=HOSTILE, exhibit=exhibit
    )
    profile = replace(audit.profile, declines={HOSTILE: 1})
    audits = [
        replace(audit, target=HOSTILE, findings=[finding, replace(finding, id="old", state="known")], profile=profile),
        replace(audit, target=HOSTILE, dtype="float16", status="error", reason=HOSTILE, findings=[]),
    ]
    return replace(result, audits=audits, command=HOSTILE, device=HOSTILE)


@pytest.fixture(scope="session")
def crowded(result):
    """200 audits, of which 150 have four findings each."""
    (audit,) = result.audits
    found = [replace(audit.findings[0], id=f"finding-{i}") for i in range(4)]
    audits = [
        replace(
            audit, target=f"kernels/a_long_path/products.py::kernel_{i // 4}", dtype=f"format_{i % 4}", findings=found
        )
        for i in range(200)
    ]
    return replace(result, audits=[replace(each, status="pass", findings=[]) for each in audits[:50]] + audits[50:])
