"""Triton's kernels: each configuration of an autotuner, and the interpreter where there is no GPU."""

import subprocess
import sys

import pytest

import auditor

pytest.importorskip("torch")
pytest.importorskip("triton")

KERNELS = """
import torch
import triton
import triton.language as tl
from triton.language.extra.libdevice import tanh

import auditor

BLOCKS = [triton.Config({"BLOCK": block}) for block in (16, 32, 64)]
SMALL = {"arrays": "torch", "layouts": "contiguous", "limits": {"rows": (1, 2), "n": (1, 200)}}

@auditor.op(x="rows n")
def row_sums(x):
    return x.sum(-1)

@triton.jit
def add_up(x, out, n, SHORT_AT: tl.constexpr, BLOCK: tl.constexpr):
    total, row = tl.zeros([BLOCK], tl.float32), tl.program_id(0)
    for start in range(0, n - (BLOCK == SHORT_AT), BLOCK):
        at = start.to(tl.int64) + tl.arange(0, BLOCK)
        total += tl.load(x + row * n + at, at < n, other=0.0)
    tl.store(out + row, tl.load(out + row) + tl.sum(total))

def sums(kernel, x, short_at=0):
    out = x.new_zeros(len(x))
    kernel[(len(x),)](x, out, x.shape[1], short_at)
    return out

careful = triton.autotune(BLOCKS, ["n"], reset_to_zero=["out"])(add_up)
careless = triton.autotune(BLOCKS, ["n"])(add_up)
without_64 = {"early_config_prune": lambda configs, arguments, **_: configs[:2]}
pruned = triton.autotune(BLOCKS, ["n"], reset_to_zero=["out"], prune_configs_by=without_64)(add_up)

wrapped = triton.heuristics({})(careless)

@auditor.target(row_sums, **SMALL)
def behind_heuristics(x):
    return sums(wrapped, x)

@auditor.target(row_sums, **SMALL)
def one_bad_configuration(x):
    return sums(careful, x, short_at=64)

@auditor.target(row_sums, **SMALL)
def forgets_to_reset(x):
    return sums(careless, x)

@auditor.target(row_sums, **SMALL)
def never_takes_the_bad_one(x):
    return sums(pruned, x, short_at=64)

@auditor.op(x="rows n")
def gated(x):
    return x.float().tanh().to(x.dtype) * x * 0.5

@triton.jit
def gate(x, out, n, SPLIT: tl.constexpr):
    at, inside = tl.program_id(0) * n + tl.arange(0, 256), tl.arange(0, 256) < n
    values = tl.load(x + at, inside, other=0.0)
    if SPLIT:
        values = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [values], tl.float32, True, 1)
    tl.store(out + at, tanh(values.to(tl.float32)).to(values.dtype) * values * 0.5, inside)

@auditor.target(gated, dtypes=["bfloat16"], **SMALL)
def in_bfloat16(x, out):
    gate[(len(x),)](x, out, x.shape[1], False)

@auditor.target(gated, **SMALL)
def in_assembly(x, out):
    gate[(len(x),)](x, out, x.shape[1], True)

@auditor.target(gated, **SMALL)
def asks_for_its_gpu(x, out):
    gate[(len(x),)](x, out, x.shape[1], False)
    assert x.is_cuda
"""
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def audit_of(tmp_path):
    (tmp_path / "tuned.py").write_text(KERNELS)
    return lambda name, **options: auditor.audit(f"{tmp_path}/tuned.py::{name}", seed=0, **options).audits[0]


@pytest.mark.parametrize("device", DEVICES)
def test_a_fault_in_one_configuration_is_found_named_and_pinned_in_its_script(audit_of, tmp_path, device):
    finding = audit_of("one_bad_configuration", cases=300, device=device).findings[0]
    assert "autotuned add_up = BLOCK=64" in finding.needs
    if device == "cuda":  # a script has the interpreter as it is, which cannot run this loop under NumPy 2.4
        done = subprocess.run([sys.executable, "-c", finding.script], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr[:9]) == (1, "out[0] is")


@pytest.mark.parametrize("device", DEVICES)
def test_a_kernel_that_tuning_runs_twice_is_caught(audit_of, device):
    (finding,) = audit_of("forgets_to_reset", cases=30, device=device).findings
    assert finding.needs[0] == "autotuned when = in this call"


def test_an_autotuner_is_found_behind_heuristics(audit_of):
    (finding,) = audit_of("behind_heuristics", cases=30, device="cpu").findings
    assert finding.needs[0] == "autotuned when = in this call"


def test_a_configuration_that_is_pruned_is_not_held_against_the_kernel(audit_of):
    audit = audit_of("never_takes_the_bad_one", cases=40, device="cpu")
    assert audit.status == "pass"
    assert list(audit.profile.declines) == ["its autotuner would not choose this configuration for these arguments"]


def test_without_a_gpu_bfloat16_and_libdevice_run_under_the_strict_contract(audit_of):
    audit = audit_of("in_bfloat16", cases=80, device="cpu")
    assert (audit.status, audit.contract, audit.environment.switches) == ("pass", {}, {"TRITON_INTERPRET": True})


@pytest.mark.parametrize("name", ["in_assembly", "asks_for_its_gpu"])
def test_what_the_interpreter_cannot_run_is_skipped_and_not_accused(audit_of, name):
    audit = audit_of(name, cases=10, device="cpu")
    assert (audit.status, audit.findings) == ("skipped", [])
    assert "Triton's interpreter" in audit.reason
