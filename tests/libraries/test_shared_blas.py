"""Any BLAS shared library, by its path."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import auditor
from auditor.targets.builtin import shared_blas
from strategies.layouts import ROW_MAJOR

SYSTEM = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
INSTALLED = {
    "blas/libblas.so.3": 32,
    "blas64/libblas64.so.3": 64,
    "libopenblas.so.0": 32,
    "libopenblas64.so.0": 64,
    "libblis.so.4": 32,
    "libblis64.so.4": 64,
}

# It never scales y, and has no scopy to give away the width of its integers.
FORGETFUL_GEMV = """
void acme_sgemv_v2(char *trans, INT *m, INT *n, float *alpha, float *a, INT *lda, float *x, INT *incx,
                   float *beta, float *y, INT *incy) {
    long plain = *trans == 'N', rows = plain ? *m : *n, terms = plain ? *n : *m;
    if (*incx < 0) x -= (terms - 1) * *incx;
    if (*incy < 0) y -= (rows - 1) * *incy;
    for (long i = 0; i < rows && terms; i++) {
        float sum = 0;
        for (long j = 0; j < terms && *alpha; j++) sum += a[plain ? i + j * *lda : j + i * *lda] * x[j * *incx];
        y[i * *incy] = *alpha * sum + (*beta ? y[i * *incy] : 0);
    }
}
"""


def installed(name):
    if not (SYSTEM / name).exists():
        pytest.skip(f"needs {name}")
    return SYSTEM / name


def compiled(folder, integer="int"):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    command = ["cc", f"-DINT={integer}", "-shared", "-fPIC", "-o", folder / "libacme.so", "-xc", "-"]
    subprocess.run(command, input=FORGETFUL_GEMV, text=True, check=True)
    return folder / "libacme.so"


def assert_multiplies(path, bits):
    """Every routine, in every format, on one conjugate transpose with scalars that are not 1."""
    declarations = shared_blas.load(f"blas:{path}")
    assert [each.target.name.rpartition(":")[2] for each in declarations] == [
        "gemm",
        "gemv",
        "cblas_gemm",
        "cblas_gemv",
    ]
    for each in declarations:
        order = "C" if each.target.order == ROW_MAJOR else "F"
        for dtype in each.target.other_dtypes:
            unit = 1 + 1j if "complex" in dtype else 1
            a, x = np.array(np.arange(6).reshape(3, 2) * unit, dtype, order=order), np.array([1, 2, 3], dtype)
            y = np.ones(2, dtype)
            given = {"transa": "C", "alpha": 2 * unit, "a": a, "lda": 2 if order == "C" else 3, "beta": 3}
            if each.target.op.name == "gemv":
                each.function(**given, m=3, n=2, x=x, incx=1, y=y, incy=1)
            else:
                ldb, ldc = (1, 1) if order == "C" else (3, 2)
                each.function(**given, transb="N", m=2, n=1, k=3, b=x, ldb=ldb, c=y, ldc=ldc)
            assert y.tolist() == (2 * unit * a.conj().T @ x + 3).tolist()
    assert f"{Path(path).resolve().name}, {bits}-bit integers" in auditor.targets.machine.environment("CPU").blas


@pytest.mark.parametrize(("name", "bits"), INSTALLED.items())
def test_a_system_library_is_called_rightly_whatever_its_integers(name, bits):
    assert_multiplies(installed(name), bits)


def test_numpys_own_openblas_is_found_behind_its_prefix_and_suffix():
    if not (path := next(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*"), None)):
        pytest.skip("this NumPy bundles no OpenBLAS")
    assert_multiplies(path, 64)


@pytest.mark.parametrize("routine", ["dgemm", "cblas_sgemv"])
def test_the_reference_blas_passes(routine):
    result = auditor.audit(f"blas:{installed('blas64/libblas64.so.3')}:{routine}", cases=80, seed=0, isolate=False)
    assert [(each.status, each.cases) for each in result.audits] == [("pass", 80)]


@pytest.mark.parametrize("integer", ["int", "long"])
def test_a_bug_in_a_private_library_is_found_and_replays_after_a_move(integer, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    compiled(Path.cwd(), integer)
    result = auditor.audit("blas:./libacme.so:acme_sgemv_v2", cases=60, seed=0, out="out", isolate=False)
    assert result.findings
    assert all("beta" in " ".join(finding.needs) for finding in result.findings)
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved") / "out")
    assert auditor.replay(result.findings[0].case, isolate=False).status == "still failing"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("blas:", "name a shared library"),
        ("blas:/no/such/lib.so", "there is no file /no/such/lib.so"),
        ("blas:libnosuch.so.1", "cannot load libnosuch.so.1"),
        (f"blas:{__file__}", "cannot load .* as a shared library"),
        ("blas:{acme}", "has no gemm or gemv, under any usual spelling: see `nm -D`"),
        ("blas:{acme}:dgemm_", "has no dgemm_"),
        ("blas:{acme}:axpy", "unknown routine 'axpy'"),
        ("{acme}", "give it as blas:"),
    ],
)
def test_a_wrong_path_or_symbol_is_one_line(source, message, tmp_path):
    source = source.format(acme=compiled(tmp_path)) if "{" in source else source
    with pytest.raises(auditor.UsageError, match=message) as error:
        auditor.audit(source, cases=1, isolate=False)
    assert "\n" not in str(error.value)


def test_a_routine_that_a_library_only_links_to_is_skipped_and_the_other_file_named(tmp_path):
    compiled(tmp_path)
    command = [
        "cc",
        "-shared",
        "-o",
        tmp_path / "libmine.so",
        "-Wl,--no-as-needed",
        tmp_path / "libacme.so",
        "-xc",
        "-",
    ]
    subprocess.run(command, input="int mine;", text=True, check=True)
    result = auditor.audit(f"blas:{tmp_path}/libmine.so:acme_sgemv_v2", cases=10)
    assert (result.exit_status, result.audits[0].status) == (2, "skipped")
    assert result.audits[0].reason.endswith(f"only links to the one in {tmp_path}/libacme.so")
