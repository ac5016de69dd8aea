"""What the caller's process, or a compiler, could change behind the audit's back."""

import subprocess
import sys

import pytest

import auditor

torch = pytest.importorskip("torch")

COMPILED = """
import auditor, torch

def backend(graph, inputs):
    return (lambda *given: [2 * each for each in graph(*given)]) if inputs[0].shape[1] > 100 else graph

compiled = torch.compile(lambda x: x.softmax(-1), dynamic=False, backend=backend)

@auditor.target("softmax", arrays="torch", layouts="contiguous", limits={"m": (1, 3), "n": (1, 104)})
def kernel(x):
    torch._dynamo.config.recompile_limit = 2
    return compiled(x)
"""
FLUSHED = """
import auditor, torch

@auditor.target("gemv", arrays="torch", layouts="contiguous", limits={"m": (1, 4), "n": (1, 8)})
def kernel(a, x):
    return (a * x).sum(1)
"""


def test_a_compiled_function_never_runs_eagerly(tmp_path):
    (tmp_path / "compiled.py").write_text(COMPILED)
    (finding,) = auditor.audit(tmp_path / "compiled.py", cases=20, seed=0, device="cpu").findings
    assert finding.dims["n"] > 100


def test_the_callers_switches_are_carried_over_recorded_and_set_again_for_a_replay(tmp_path):
    (tmp_path / "flushed.py").write_text(FLUSHED)
    script = (
        "import auditor, torch, flushed; torch.set_flush_denormal(True); torch.backends.cuda.matmul.allow_tf32 = True;"
        "auditor.audit(flushed.kernel, cases=400, seed=0, device='cpu', out='out')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    (case,) = (tmp_path / "out/cases").glob("*.json")
    outcome = auditor.replay(case, device="cpu")
    assert (outcome.status, outcome.finding.cause) == ("still failing", "flushes subnormals to zero")
    assert "torch.set_flush_denormal = True" in outcome.note
    assert "torch.backends.cuda.matmul.fp32_precision = tf32" in (tmp_path / "out/report.html").read_text()


def test_triton_s_interpreter_is_recorded_and_its_rounding_is_not_blamed_on_the_kernel(tmp_path):
    pytest.importorskip("triton")
    (path := tmp_path / "interpreted.py").write_text(
        """
import os

os.environ["TRITON_INTERPRET"] = "1"
import triton
import triton.language as tl

import auditor

@triton.jit
def kernel(x, out, n, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * n + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < n
    logits = tl.where(inside, tl.load(x + at, inside).to(tl.float32), -float("inf"))
    weights = tl.exp(logits - tl.max(logits, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), inside)

@auditor.target(
    "softmax", dtypes=["bfloat16"], arrays="torch", layouts="contiguous", limits={"m": (1, 4), "n": (1, 64)}
)
def softmax(x, out):
    kernel[(len(x),)](x, out, x.shape[1], 64)
"""
    )
    (audit,) = auditor.audit(path, cases=150, seed=0, device="cpu").audits
    assert (audit.status, audit.environment.switches["TRITON_INTERPRET"]) == ("pass", True)
