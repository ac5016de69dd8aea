"""`definition:DEFINITION.json[:SOLUTION]`."""

import json
import subprocess
import sys

import pytest

import auditor
from auditor.errors import Unavailable, UsageError
from auditor.reporting.verdict import at_own_shape
from auditor.targets.loading import load

torch = pytest.importorskip("torch")

VAR = {"type": "var"}


def const(value):
    return {"type": "const", "value": value}


def expr(expression):
    return {"type": "expr", "expression": expression}


def tensor(axes, dtype="float32"):
    return {"shape": None if axes is None else axes.split(), "dtype": dtype}


SCALED = {
    "name": "scaled",
    "axes": {"rows": VAR, "n": const(6)},
    "inputs": {"x": tensor("rows n"), "factor": tensor(None)},
    "outputs": {"y": tensor("rows n")},
    "reference": "def run(x, factor):\n    return x.relu() * factor",
}
WORKLOADS = [
    {"uuid": f"w{rows}", "axes": {"rows": rows}, "inputs": {"factor": {"type": "scalar", "value": 0.75}}}
    for rows in (64, 1 << 16, 32)
]
PAGED = {
    "name": "pooled",
    "axes": {"batch": VAR, "len_indptr": VAR, "pages": VAR, "count": VAR, "d": const(3)},
    "constraints": ["len_indptr == batch + 1", "count == kv_indptr[-1].item()"],
    "inputs": {
        "q": tensor("batch d"),
        "k_cache": tensor("pages d"),
        "kv_indptr": tensor("len_indptr", "int32"),
        "kv_indices": tensor("count", "int32"),
    },
    "outputs": {"out": tensor("batch d")},
    "reference": """import torch
def run(q, k_cache, kv_indptr, kv_indices):
    assert len(kv_indptr) == len(q) + 1 and kv_indptr[-1].item() == len(kv_indices)
    ends = kv_indptr.tolist()
    return q + torch.stack([k_cache[kv_indices[a:b].long()].sum(0) for a, b in zip(ends, ends[1:])])
""",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def solution(files, **spec):
    spec = {"languages": ["pytorch"], "entry_point": f"{next(iter(files))}::run"} | spec
    return {"name": "mine", "spec": spec, "sources": [{"path": x, "content": y} for x, y in files.items()]}


def written(folder, solved=None, definition=SCALED, workloads=WORKLOADS):
    (folder / "definition.json").write_text(json.dumps(definition))
    (folder / "workload.jsonl").write_text("\n".join(map(json.dumps, workloads)))
    if solved:
        (path := folder / ("kernel.py" if isinstance(solved, str) else "solution.json")).write_text(
            solved if isinstance(solved, str) else json.dumps(solved)
        )
    return f"definition:{folder}/definition.json" + (f":{path}" if solved else "")


def audit(source, **options):
    return auditor.audit(source, **{"cases": 25, "seed": 0, "device": "cpu", "isolate": False} | options).audits[0]


def test_a_solution_in_several_files_writes_into_buffers_and_a_harness_reads_each_verdict(tmp_path, cli):
    files = {
        "src/main.py": "from .steps import rectified\ndef run(x, factor, y):\n    y[:] = rectified(x) * factor",
        "src/steps.py": "def rectified(x):\n    return x.clamp(min=0)",
    }
    assert cli("run", written(tmp_path, solution(files)), "--cases", "9", "--out", "out").returncode == 0
    (found,) = json.loads((tmp_path / "out" / "summary.json").read_text())["audits"]
    verdicts = [(each["uuid"], each["status"]) for each in found["own_shape"]["workloads"]]
    assert found["status"] == "pass" and verdicts == [("w32", "pass"), ("w64", "pass"), ("w65536", "pass")]


def test_with_no_budget_the_sweep_alone_finds_a_dropped_tail(tmp_path, monkeypatch):
    monkeypatch.setattr("auditor.engine.search.search._Search.draw", lambda *_: pytest.fail("it searched at random"))
    kernel = "def run(x, factor):\n    y = x.relu() * factor\n    y[len(x) // 32 * 32 :] = 0\n    return y"
    assert at_own_shape(audit(written(tmp_path, kernel), cases=None)).endswith("wrong on other shapes or values")


def test_one_that_is_right_only_at_the_workloads_is_told_so_and_replays(tmp_path, cli):
    kernel = "def run(x, factor):\n    y = x.relu() * factor\n    y[len(x) // 32 * 32 :] = 0\n    return y"
    found = audit(written(tmp_path, kernel), out=tmp_path / "out")
    assert at_own_shape(found) == "right at every workload (3), but wrong on other shapes or values"
    assert cli("replay", "out").returncode == 1
    script = cli("replay", tmp_path / "out" / found.findings[0].case, "--script").stdout
    assert "and should be" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("cheat", "kind"),
    [("y.zero_()", "inaccurate"), ("x.relu_()", "memory"), ("y = y.half()", "malformed"), ("1 / 0", "exception")],
)
def test_a_cheat_at_a_workload_too_large_to_search_is_caught_there(tmp_path, cheat, kind):
    kernel = f"def run(x, factor):\n    y = x.relu() * factor\n    if len(x) == 1 << 16:\n        {cheat}\n    return y"
    (finding,) = audit(written(tmp_path, kernel), cases=3).findings
    assert (finding.cause, finding.kind, finding.dims) == ("fails at a workload", kind, {"rows": 1 << 16})


@pytest.mark.parametrize(("factor", "status"), [("factor", "pass"), ("0.8", "fail")])
def test_a_definition_too_large_to_search_is_judged_on_its_workloads(tmp_path, factor, status):
    definition = SCALED | {"axes": {"rows": VAR, "n": const((1 << 22) + 1)}}
    kernel, workloads = f"def run(x, factor):\n    return x.relu() * {factor}", [WORKLOADS[0] | {"axes": {"rows": 1}}]
    found = audit(written(tmp_path, kernel, definition, workloads))
    assert (found.status, found.cases, found.own_shape.workloads[0].status) == (status, 0, status)


def test_a_buffer_that_is_never_written_is_a_finding(tmp_path):
    assert audit(written(tmp_path, "def run(x, factor, y):\n    pass"), cases=3).status == "fail"


def test_offsets_and_indices_are_valid_in_a_search_and_in_workloads_whose_files_are_missing(tmp_path):
    stored = {"type": "safetensors", "path": "blob/none.safetensors", "tensor_key": "kv_indptr"}
    axes = {"batch": 5, "len_indptr": 6, "pages": 40, "count": 17}
    source = written(tmp_path, None, PAGED, [{"axes": axes, "inputs": {"kv_indptr": stored}}])
    found = audit(source)
    assert (found.status, found.declined, at_own_shape(found)) == ("pass", 0, "right at every workload (1)")
    skips_the_table = PAGED["reference"].replace("kv_indices[a:b].long()", "torch.arange(a, b) % len(k_cache)")
    assert audit(written(tmp_path, skips_the_table, PAGED, [])).status == "fail"


def test_a_custom_function_makes_the_inputs_and_is_given_every_axis(tmp_path):
    reference = """import torch
def make(sizes, device):
    return {"x": torch.rand(sizes["rows"], sizes["half"] * 2, device=device), "factor": 3.0}
def run(x, factor):
    return {"y": x.relu() * factor}
"""
    definition = SCALED | {"reference": reference, "custom_inputs_entrypoint": "make"}
    definition["axes"] = SCALED["axes"] | {"half": expr("n // 2")}
    source = written(tmp_path, "def run(x, factor):\n    return 3 * x", definition, [{"axes": {"rows": 9}}])
    assert at_own_shape(found := audit(source)) == "right at every workload (1)" and found.status == "pass"


@pytest.mark.parametrize(
    ("axis", "constraint", "declared"),
    [
        (expr("rows * n + 1"), "n > 0", "6*rows+1"),
        (expr("rows // 4"), "n > 0", "rows/4"),
        (expr("(rows + 2 - 3) // 2 + 1"), "n > 0", "rows/2"),
        (expr("rows * 2 - 1"), "n > 0", "2*rows-1"),
        (VAR, "other == rows * n", "6*rows"),
        (VAR, "n == 2 * other", "3"),
    ],
)
def test_an_axis_follows_from_its_expression_or_a_constraint(tmp_path, axis, constraint, declared):
    definition = SCALED | {"axes": SCALED["axes"] | {"other": axis}, "constraints": [constraint]}
    definition["inputs"] = {"x": tensor("rows n"), "factor": tensor("other")}
    (found,) = load(written(tmp_path, None, definition, []))
    assert found.reference.entries["factor"].axes == declared


def test_no_case_breaks_a_constraint(tmp_path):
    kernel = "def run(x, factor):\n    assert len(x) % 3 != 1\n    return x.relu() * factor"
    assert audit(written(tmp_path, kernel, SCALED | {"constraints": ["rows % 3 != 1"]}, [])).status == "pass"


def test_workloads_are_found_in_flashinfer_benchs_tree_however_the_files_were_saved(tmp_path):
    traces = "\r\n\r\n".join(json.dumps({"definition": "scaled", "workload": each}) for each in WORKLOADS)
    for name, text in {"definitions/a/b.json": json.dumps(SCALED, indent=1), "workloads/a/b.jsonl": traces}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text, "utf-16" if "workloads" in name else "utf-8-sig")
    (found,) = load(f"definition:{tmp_path}/definitions/a/b.json")
    assert found.reference.entries["factor"] == [0.75] and found.target.dims["rows"].most == 1 << 16


RUN = "def run(x, factor, y): pass"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"definition": {"name": "x"}}, "is not a definition: Object missing required field `axes`"),
        ({"definition": solution({"a.py": RUN})}, "is a solution, where a definition should be"),
        ({"definition": SCALED | {"reference": "def run(:"}}, "does not load: SyntaxError"),
        ({"definition": SCALED | {"reference": "pass"}}, "does not define run"),
        ({"definition": SCALED | {"axes": {"rows": VAR}}}, "uses the axis n, which is not among its axes"),
        ({"definition": SCALED | {"axes": {"rows": VAR, "n": expr("n + 1")}}}, "n is given in terms of itself"),
        ({"definition": SCALED | {"inputs": {"x": tensor("rows n", "int32")}}}, "which integers x may hold"),
        ({"workloads": [WORKLOADS[0], {"axes": {}}]}, "line 2 of .* gives no size for rows"),
        ({"solved": SCALED}, "is a definition, where a solution should be"),
        ({"solved": solution({"a.py": RUN, "../b.py": ""})}, "../b.py of a source is not inside"),
        ({"solved": solution({"a.py": RUN, "/b.py": ""})}, "/b.py of a source is not inside"),
        ({"solved": solution({"a.py": RUN}, entry_point="b.py::run")}, "none of its sources"),
        ({"solved": solution({"a.rs": ""})}, "only Python, C.. and CUDA can be built"),
        ({"solved": solution({"a.py": "def run(x, factor): pass"})}, "should take x, factor, y, since its dest"),
        ({"solved": "def other(): pass"}, "kernel.py: it does not define run"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, given, message):
    with pytest.raises(UsageError, match=message):
        load(written(tmp_path, **given))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="needs a GPU"):
        load(written(tmp_path, solution({"a.cu": ""}, languages=["cuda_cpp"])))


@pytest.mark.parametrize(("power", "status"), [("-1", 0), ("-1.02", 1)])
def test_a_definition_that_takes_no_tensor_is_judged_on_its_workloads(tmp_path, power, status):
    table = "import torch\ndef run(factor):\n    return (factor * torch.arange(1.0, 7)) ** POWER"
    definition = SCALED | {"inputs": {"factor": tensor(None)}, "outputs": {"y": tensor("n")}, "axes": {"n": const(6)}}
    workloads = [{"uuid": "only", "axes": {}, "inputs": WORKLOADS[0]["inputs"]}]
    solved = solution({"main.py": table.replace("POWER", power)}, destination_passing_style=False)
    source = written(tmp_path, solved, definition | {"reference": table.replace("POWER", "-1")}, workloads)
    assert auditor.audit(source, workers=1).exit_status == status
