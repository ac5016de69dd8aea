"""Bad input gets one message that names the cause, and exit status 2."""

import json
import os
import subprocess
import sys

import pytest

import auditor
from auditor.cli.options import seconds
from auditor.targets.machine import gpus

FILES = {
    "broken.py": "import auditor\nraise RuntimeError('no licence')\n",
    "syntax.py": "def f(:\n",
    "plain.py": "def kernel(a, b): return a @ b\n",
    "wrong.py": "import auditor\n@auditor.target('gemm')\ndef kernel(a, weights): pass\n",
    "dies.py": "import os\nos.abort()\n",
    "single.py": "import auditor\n@auditor.target('gemm', dtypes=['float32'])\ndef kernel(a, b): return a @ b\n",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run numba.softmx", "Did you mean numba.softmax?"),
        ("run missing.py", "there is no file missing.py"),
        ("run broken.py", "broken.py does not import: RuntimeError: no licence (broken.py, line 2)"),
        ("run syntax.py", "SyntaxError"),
        ("run dies.py", "SIGABRT"),
        ("run plain.py", "has no function decorated"),
        ("run plain.py::kernel", "is not decorated"),
        ("run wrong.py", "gemm has no parameter 'weights'"),
        ("run single.py --dtype float16", "does not take float16: it declares float32"),
        ("run numba.gemm --dtype float17", "unknown format 'float17'"),
        ("run numba.softmax --dtype int8", "a softmax needs real floating-point formats, not int8"),
        ("run numba.gemv --dtype fp4", "numba.gemv does not take float4_e2m1fn"),
        ("run --time soon", "--time takes a time above zero"),
        ("run --cases 0", "cases must be a positive integer"),
        (
            "run --fail-on worng",
            "--fail-on takes one or more of wrong, edge, precision, minor, incomplete, fixed, not 'worng'",
        ),
        ("run --fill gauss", "unknown fill 'gauss'"),
        ("run --device tpu", "must be one of auto, cpu, cuda"),
        ("run single.py --out single.py", "cannot use single.py as the output folder"),
        ("replay nowhere", "there is no file or folder nowhere"),
        ("replay single.py", "single.py is damaged, or is not a saved case"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, arguments, message):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    done = cli(*arguments.split(), *["--workers", "1"] * arguments.startswith("run"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert message in done.stderr


@pytest.mark.skipif(bool(gpus()), reason="there is a GPU")
def test_cuda_without_a_gpu_is_never_a_silent_cpu_run(cli):
    done = cli("run", "--device", "cuda")
    assert (done.returncode, "no GPU" in done.stderr) == (2, True)


def test_a_module_that_shadows_one_of_ours_is_named(cli, tmp_path):
    (tmp_path / "strategies.py").write_text("")
    done = cli("list")
    assert (done.returncode, str(tmp_path / "strategies.py") in done.stderr) == (2, True)


def test_none_means_no_known_cases_but_is_no_timeout():
    assert auditor.audit("numpy.gemv", dtypes="f32", cases=1, known=None, fills=None, isolate=False).ok
    with pytest.raises(auditor.UsageError, match="timeout must be a positive number, not None"):
        auditor.audit("numpy.gemv", timeout=None)


@pytest.mark.parametrize(("text", "value"), [("90", 90), ("1.5m", 90), ("1h30m", 5400), ("8 H", 28800), ("500ms", 0.5)])
def test_times_are_read_as_people_type_them(text, value):
    assert seconds(text, "--time") == value


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_import_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "auditor", command], capture_output=True, text=True, env=os.environ
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported) == (0, True)
    assert not imported & {"numba", "matplotlib", "scipy", "torch", "jax", "cupy"}


def test_a_run_prints_its_finding_writes_its_files_and_replays(cli, tmp_path):
    source = "import auditor\n@auditor.target('gemm')\ndef my_gemm(a, b): return a[:, :{0}] @ b[:{0}]\n"
    (tmp_path / "kernels.py").write_text(source.format(8))
    done = cli("run", "kernels.py", "--cases", 60, "--seed", 0, "--workers", 1, "--out", "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text(), parse_constant=pytest.fail)
    (finding,) = summary["audits"][0]["findings"]
    assert done.returncode == 1
    assert done.stdout.startswith(f"""\
FAIL  kernels.py::my_gemm  float32  [wrong]  inaccurate: wrong when k ≥ 9

  m = 1, n = 1, k = 9   a = [[0 ×8, 1]]   b = [[0] ×8, [1]]
  c[0,0]   got 0   true 1   the contract allows only 1
  it passes when k = 8
  it fails at k = 9, 10, 11 and 30 more up to 65,537

  replay   auditor replay out/cases/{finding["id"]}.json
""")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "cases",
        "summary.json",
        "report.html",
        "report.md",
        "junit.xml",
    }
    assert cli("replay", "out").returncode == 1
    (tmp_path / "kernels.py").write_text(source.format(None))
    assert cli("replay", "out").returncode == 0
    (tmp_path / "kernels.py").unlink()
    assert cli("replay", "out").returncode == 2
