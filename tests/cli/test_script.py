"""`auditor replay --script` and `--pdb`."""

import html
import os
import subprocess
import sys
from pathlib import Path

import pytest

import auditor

KERNELS = """
import os

import numpy as np

import auditor

BROKEN, LAST = "FIXED" not in os.environ, {}
SMALL = {"limits": {"rows": (1, 40), "n": (1, 900)}}

@auditor.op("numpy", x="rows n", scale=[1.0, 0.5])
def sums(x, scale):
    return x.sum(-1) * scale

@auditor.target(sums, layouts="contiguous", **SMALL)
def drops_a_tail(x, scale):
    return sums(x[:, : 700 if BROKEN else None], scale)

@auditor.target(sums, **SMALL)
def ignores_strides(x, scale):
    packed = np.lib.stride_tricks.as_strided(x, strides=(x.shape[1] * 4, 4))
    return sums(packed if BROKEN and min(x.strides) > 0 else x, scale)

@auditor.target(sums, layouts="contiguous", **SMALL)
def writes_past_the_end(x, scale, out):
    out[...] = sums(x, scale)
    np.lib.stride_tricks.as_strided(out, (len(out) + BROKEN,))[-1] = out[-1]

@auditor.target(sums, layouts="contiguous", **SMALL)
def remembers(x, scale):
    before, LAST[x.shape] = LAST.get(x.shape, x), x.copy()
    return sums(before if BROKEN else x, scale)

@auditor.target(sums, layouts="contiguous", **SMALL)
def aborts(x, scale):
    if BROKEN and scale != 1:
        os.abort()
    return sums(x, scale)

@auditor.target(sums, layouts="contiguous", **SMALL)
def raises(x, scale):
    return sums(x, {1.0: 1.0}[scale] if BROKEN else scale)
"""
GRADIENT = """
import os

import auditor
import {library}

@auditor.op("{library}", x="rows n", weight="n")
def scaled(x, weight):
    return x * weight

@auditor.target(scaled, dtypes=["bfloat16"], backward=True, limits={{"rows": (1, 8), "n": (1, 8)}})
def kernel(x, weight):
    return x * (weight if "FIXED" in os.environ else {stopped})
"""
BITS = """
import os

import auditor
import {library} as xp

@auditor.op("{library}".partition(".")[0], x="n")
def doubled(x):
    return x * 2

@auditor.target(doubled, layouts="contiguous", limits={{"n": (1, 40)}})
def kernel(x):
    bits = x.view(xp.int32)
    return xp.where(({wrong}) & ("FIXED" not in os.environ), 1.0, x * 2)
"""
WITHOUT_THE_AUDITOR = "import sys; sys.modules.update(auditor=None, oracles=None); exec(sys.stdin.read(), {})"


def run(script, folder, **environment):
    command = [sys.executable, "-c", WITHOUT_THE_AUDITOR]
    return subprocess.run(
        command, input=script, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )


def first_finding(folder, name, text=KERNELS, cases=150, device="cpu"):
    (folder / "kernels.py").write_text(text)
    result = auditor.audit(f"{folder}/kernels.py::{name}", cases=cases, seed=0, device=device, out=folder / "out")
    return result.findings[0]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("drops_a_tail", "out[0] is 0.0, and should be"),
        ("ignores_strides", "and should be"),
        ("writes_past_the_end", "it wrote to memory that is not its output"),
        ("remembers", "and should be"),
        ("aborts", "it crashed"),
        ("raises", "KeyError: 0.5"),
    ],
)
def test_a_script_exits_with_1_while_the_bug_is_there_and_needs_no_auditor(tmp_path, cli, name, says):
    finding = first_finding(tmp_path, name, cases=150 if name in ("drops_a_tail", "ignores_strides") else 24)
    script = cli("replay", tmp_path / "out" / finding.case, "--script").stdout
    assert len(script.splitlines()) < 50
    broken, fixed = run(script, tmp_path), run(script, tmp_path, FIXED="1")
    assert (broken.returncode, fixed.returncode) == (1, 0), fixed.stderr
    assert says in broken.stderr


@pytest.mark.parametrize(
    ("library", "device"),
    [("numpy", "cpu"), ("torch", "cpu"), ("jax.numpy", "cpu"), pytest.param("torch", "cuda", marks=pytest.mark.gpu)],
)
def test_a_nan_whose_payload_matters_is_shown_and_written_by_its_bits(tmp_path, library, device):
    pytest.importorskip(library)
    text = BITS.format(library=library, wrong="bits & 0x7FFFFFFF == 0x7F800001")
    finding = first_finding(tmp_path, "kernel", text, 400, device)
    assert any(
        x.startswith("x holds a NaN with the bits 0x") and x.endswith("f800001") for x in finding.exhibit.settings
    )
    assert (run(finding.script, tmp_path).returncode, run(finding.script, tmp_path, FIXED="1").returncode) == (1, 0)


@pytest.mark.parametrize(("wrong", "shown"), [("x != x", "[nan]"), ("bits == -(2**31)", "[-0]")])
def test_the_bits_of_a_nan_or_the_sign_of_a_zero_stay_only_if_they_matter(tmp_path, wrong, shown):
    finding = first_finding(tmp_path, "kernel", BITS.format(library="numpy", wrong=wrong), 400)
    assert (finding.exhibit.operands[0].line, finding.exhibit.settings) == (shown, [])
    assert "uint32" not in finding.script
    assert run(finding.script, tmp_path).returncode == 1


def test_the_report_offers_a_script_that_holds_no_path_of_this_machine(tmp_path):
    finding = first_finding(tmp_path, "raises", cases=20)
    assert finding.script in html.unescape((tmp_path / "out/report.html").read_text())
    assert str(tmp_path) not in finding.script
    assert run(finding.script, tmp_path).returncode == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("library", "stopped"), [("torch", "weight.detach()"), ("jax", "jax.lax.stop_gradient(weight)")]
)
def test_a_script_takes_a_gradient(tmp_path, library, stopped, device):
    pytest.importorskip(library)
    script = first_finding(
        tmp_path, "kernel.backward", GRADIENT.format(library=library, stopped=stopped), 5, device
    ).script
    assert "grad_weight[0] is 0.0, and should be" in run(script, tmp_path).stderr
    assert run(script, tmp_path, FIXED="1").returncode == 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_script_runs_a_numba_kernel(device):
    root = Path(__file__).parents[2]
    (finding,) = auditor.audit(root / "examples/rms_norm.py", cases=30, seed=0, device=device).findings
    assert "out[0, 2] is 999.9" in run(finding.script, root).stderr
    assert run(finding.script.replace("from rms_norm import", "from rms_norm_fixed import"), root).returncode == 0


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "numba"])
def test_a_script_lays_out_strided_arrays_on_a_gpu(tmp_path, library):
    text = f"""
import os
import auditor, cupy

@auditor.target("gemv", arrays="{library}", layouts="blas", limits={{"m": (1, 9), "n": (1, 9)}}, contract="fast-math")
def kernel(a, x, y):
    a, x, y = map(cupy.asarray, (a, x, y))
    y[...] = (a * x).sum(1) * (1 + ("FIXED" not in os.environ and a.shape[1] > 1 and a.strides[1] > 4))
"""
    script = first_finding(tmp_path, "kernel", text, 60, "cuda").script
    assert "and should be" in run(script, tmp_path).stderr
    assert run(script, tmp_path, FIXED="1").returncode == 0


def test_a_built_in_target_is_written_out(tmp_path):
    (finding, *_) = auditor.audit("scipy.softmax", dtypes="float16", cases=10, seed=0, device="cpu").findings
    assert "auditor" not in finding.script
    assert "and should be" in run(finding.script, tmp_path).stderr


def test_pdb_stops_in_the_kernel_on_the_minimal_case_and_again_where_it_raises(tmp_path):
    case = tmp_path / "out" / first_finding(tmp_path, "raises", cases=20).case
    command = [sys.executable, "-m", "auditor", "replay", str(case), "--pdb", "--device", "cpu"]
    done = subprocess.run(command, input="p x.shape\nc\np scale * 4\nc\n", capture_output=True, text=True)
    assert "kernels.py" in done.stdout.partition("(Pdb)")[0]
    assert ("(Pdb) (1, 1)" in done.stdout, "(Pdb) 2.0" in done.stdout, done.returncode) == (True, True, 1)


def test_a_script_is_of_one_case(tmp_path, cli):
    done = cli("replay", Path(__file__).parents[1] / "format1", "--script")
    assert (done.returncode, "--script takes one case" in done.stderr) == (2, True)
