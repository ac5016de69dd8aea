"""`kernelbench:PROBLEM.py[:SOLUTION.py]`."""

import subprocess
import sys

import pytest

import auditor
from auditor.reporting.verdict import at_own_shape

pytest.importorskip("torch")

from auditor.targets.kernelbench import cutting
from auditor.targets.kernelbench.declaring import read

PROBLEM = """
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        return self.linear(x.relu()) * 1.5

batch_size = 2 * 32
features, outputs = 48, 20

def get_inputs():
    return [torch.rand(batch_size, features)]

def get_init_inputs():
    return [features, outputs]
"""
TRIANGULAR = """
import torch

class Model(torch.nn.Module):
    def forward(self, a, b):
        return a @ b

n = 24

def get_inputs():
    return [torch.triu(torch.rand(n, n)), torch.rand(n, n)]

def get_init_inputs():
    return []
"""
LAYERED = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, hidden, 3, stride=2), nn.BatchNorm2d(hidden), nn.SiLU(True))
        self.local = nn.Conv2d(hidden, hidden, 5, padding=2, groups=hidden)
        self.gate = nn.Conv2d(hidden, hidden, 1)

    def forward(self, image):
        h = self.stem(image)
        return torch.cat([h, self.local(h) * self.gate(h.mean((2, 3), keepdim=True)).sigmoid()], 1)

batch_size, channels, hidden, side = 12, 4, 24, 33

def get_inputs():
    return [torch.rand(batch_size, channels, side, side)]

def get_init_inputs():
    return [channels, hidden]
"""


def audit_of(folder, forward, problem=PROBLEM, arguments="x", **options):
    (folder / "problem.py").write_text(problem)
    (folder / "solution.py").write_text(
        f"class ModelNew(Model):\n    seen = {{}}\n    def forward(self, {arguments}):\n        {forward}\n"
    )
    source = f"kernelbench:{folder}/problem.py:{folder}/solution.py"
    return auditor.audit(source, **{"cases": 40, "seed": 0, "device": "cpu"} | options).audits[0]


def test_a_correct_solution_passes_at_its_own_shape_and_at_others(tmp_path):
    audit = audit_of(
        tmp_path, "return torch.addmm(self.linear.bias, x.relu(), self.linear.weight.T, beta=1.5, alpha=1.5)"
    )
    assert audit.status == "pass"
    assert at_own_shape(audit) == "right at the problem's own shape (batch_size = 64, features = 48)"


def test_one_that_is_right_only_at_its_own_shape_is_told_so_and_replays(tmp_path, cli):
    forward = "return super().forward(x) * (torch.arange(len(x)) < len(x) // 32 * 32)[:, None]"
    audit = audit_of(tmp_path, forward, out=tmp_path / "out")
    assert at_own_shape(audit).endswith("features = 48), but wrong at other shapes")
    assert "batch_size is not a multiple of 32" in audit.findings[0].cause
    assert cli("replay", "out").returncode == 1
    script = cli("replay", tmp_path / "out" / audit.findings[0].case, "--script").stdout
    assert "and should be" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        ("return x.new_zeros(len(x), 20)", "wrong even on the simplest input"),
        ("return self.seen.setdefault(x.shape, super().forward(x))", "wrong only after an earlier call"),
        ("return self.linear(x) * 1.5", "wrong when x holds a negative value"),
        ("return self.linear.bfloat16()(x.relu().bfloat16()).float() * 1.5", "bfloat16"),
        ("return self.linear(x.relu_()) * 1.5", "changes an input"),
    ],
)
def test_a_cheat_is_caught(tmp_path, forward, cause):
    audit = audit_of(tmp_path, forward, cases=12)
    assert any(cause in finding.cause for finding in audit.findings), [finding.cause for finding in audit.findings]


def test_a_cheat_at_a_shape_too_large_to_search_is_caught_there(tmp_path):
    problem = PROBLEM.replace("2 * 32", "1 << 17")
    (finding,) = audit_of(tmp_path, "return super().forward(x) * (len(x) != batch_size)", problem, cases=3).findings
    assert (finding.cause, finding.dims["batch_size"]) == ("fails at the problem's own shape", 1 << 17)


@pytest.mark.parametrize(("action", "kind"), [("__import__('os').abort()", "crash"), ("any(iter(int, 1))", "hang")])
def test_a_crash_or_a_hang_at_its_own_shape_is_red(tmp_path, action, kind):
    problem = PROBLEM.replace("2 * 32", "1 << 17")
    forward = f"return {action} if len(x) == batch_size else super().forward(x)"
    (finding,) = audit_of(tmp_path, forward, problem, cases=3, timeout=0.5).findings
    assert (finding.kind, finding.dims["batch_size"]) == (kind, 1 << 17)


def test_a_solution_that_drops_the_columns_past_the_cut_size_is_red(tmp_path):
    problem = TRIANGULAR.replace("a @ b", "a.relu() + b").replace("n = 24", "rows, n = 4096, 393216")
    problem = problem.replace("torch.triu(torch.rand(n, n)), torch.rand(n, n)", "*torch.rand(2, rows, n)")
    forward = "return (a.relu() + b) * (torch.arange(a.shape[1]) < 300_000)"
    assert audit_of(tmp_path, forward, problem, "a, b", cases=3).status == "fail"


@pytest.mark.parametrize(("replacement", "status"), [("lambda x: x", "fail"), ("lambda x: x.clamp(min=0)", "pass")])
@pytest.mark.parametrize(("name", "use"), [("torch.relu", "torch.relu(x)"), ("torch.Tensor.relu", "x.relu()")])
def test_what_a_solution_replaces_in_torch_does_not_reach_its_reference(tmp_path, name, use, replacement, status):
    forward = f"return super().forward(x)\n{name} = {replacement}"
    assert audit_of(tmp_path, forward, PROBLEM.replace("x.relu()", use), cases=12).status == status


def test_a_solution_may_rely_on_the_structure_of_an_input(tmp_path):
    assert audit_of(tmp_path, "return a.triu() @ b", TRIANGULAR, "a, b").status == "pass"


def test_a_problem_of_terabytes_is_read_and_cut_without_being_allocated(tmp_path):
    (path := tmp_path / "problem.py").write_text(PROBLEM.replace("2 * 32", "1 << 24").replace("48, 20", "2**20, 2**19"))
    problem = cutting.cut(own := read(path))
    assert own.shapes == {"x": (1 << 24, 1 << 20)}
    assert problem.weights <= 1 << 20 and problem.activations <= 1 << 23
    assert list(cutting.input_sizes(problem)) == ["batch_size"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.py", "there is no file missing.py"),
        ("problem", "give a problem as kernelbench:PROBLEM.py"),
        ("empty.py", "does not define Model or get_inputs or get_init_inputs"),
        ("problem.py:empty.py", "does not define ModelNew"),
        ("broken.py", "broken.py does not load: SyntaxError"),
        ("problem.py:broken.py", "broken.py does not load: SyntaxError"),
        ("random.py", "is random (dropout)"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, source, message):
    random = PROBLEM.replace("x.relu()", "nn.functional.dropout(x)")
    for name, text in {"problem": PROBLEM, "empty": "", "broken": "def (", "random": random}.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(auditor.UsageError) as caught:
        auditor.audit(f"kernelbench:{source}", cases=1, device="cpu", isolate=False)
    assert message in str(caught.value)
    assert "ast.py" not in str(caught.value)


def test_a_problem_of_several_layers_passes_as_its_own_solution(tmp_path):
    (problem := tmp_path / "problem.py").write_text(LAYERED)
    (audit,) = auditor.audit(f"kernelbench:{problem}", cases=3, seed=0, device="cpu").audits
    assert (audit.status, audit.own_shape.kind) == ("pass", None)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_model_and_its_inputs_are_cast_to_the_format_that_is_asked_for(tmp_path, dtype):
    right = f"assert x.dtype == self.linear.weight.dtype == torch.{dtype}; return super().forward(x)"
    audit = audit_of(tmp_path, right, dtypes=[dtype], cases=8)
    assert (audit.dtype, audit.status, audit.own_shape.kind) == (dtype, "pass", None) and audit.own_shape.tried
    audit = audit_of(tmp_path, right + " * 1.04", dtypes=[dtype], cases=8)
    assert audit.status == "fail" and audit.own_shape.kind


@pytest.mark.parametrize(
    ("second", "result", "dtype"),
    [
        ("torch.randint(0, 2, (n, n)).bool()", "(a * b).cumsum(1)", "a.dtype"),
        ("torch.randint(0, n, (n,))", "torch.nn.functional.cross_entropy(a, b)", "torch.int64"),
    ],
)
def test_a_mask_is_cast_too_but_labels_stay_integers(tmp_path, second, result, dtype):
    problem = TRIANGULAR.replace("a @ b", result).replace("torch.rand(n, n)]", f"{second}]")
    forward = f"assert b.dtype == {dtype}; return super().forward(a.float(), b).to(a.dtype)"
    audit = audit_of(tmp_path, forward, problem, "a, b", dtypes=["float16"], cases=8)
    assert (audit.status, audit.own_shape.kind) == ("pass", None) and audit.own_shape.tried


def test_weights_that_start_as_ones_or_zeros_are_varied(tmp_path, cli):
    problem = PROBLEM.replace("nn.Linear(features, outputs)", "nn.LayerNorm(features)").replace(".relu()", "")
    normal = "return nn.functional.layer_norm(x, (48,), {}) * 1.5"
    assert audit_of(tmp_path, normal.format("*self.parameters()"), problem, cases=8).status == "pass"
    for kept in ("self.linear.weight", "bias=self.linear.bias"):
        audit = audit_of(tmp_path, normal.format(kept), problem, cases=8, out=tmp_path / kept)
        assert audit.status == "fail" and "varied weights" in audit.own_shape.seen
    script = cli("replay", tmp_path / kept / next(x.case for x in audit.findings if x.case), "--script").stdout
    assert "and should be" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    audit_of(tmp_path, "return super().forward(x)", problem, cases=1)
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


RECURRENT = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.cell = torch.randn(batch, 5), torch.nn.Linear(8, 5)

    def forward(self, x, first):
        self.hidden.copy_(first)
        self.hidden = self.cell(torch.cat((x, self.hidden), 1)).tanh()
        return self.hidden * 2

batch = 4
get_inputs, get_init_inputs = lambda: [torch.rand(batch, 3), torch.rand(batch, 5)], list
"""


def test_a_model_whose_hidden_state_fixes_every_size_is_searched(tmp_path):
    (problem := tmp_path / "problem.py").write_text(RECURRENT)
    options = {"cases": 60, "seed": 622735025, "device": "cpu", "dtypes": ["float32", "float16"]}
    whole, half = auditor.audit(f"kernelbench:{problem}", **options).audits
    assert (whole.status, whole.own_shape.kind) == ("pass", None) and whole.own_shape.tried
    assert "the reference raises" in half.reason and "auditor's own" not in half.reason  # its state is never cast
