"""Settings that need PyTorch, and those that need a GPU."""

import pytest

import auditor
from tests.conftest import ROOT
from tests.settings.test_settings import script_status

torch = pytest.importorskip("torch")

QUICK = {"cases": 120, "seed": 0}
PLAIN = {"layouts": "contiguous", "magnitudes": (0, 2**10), "without": ["nan", "inf", "subnormal"]}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@auditor.op(x="rows hidden")
def doubled(x):
    return 2 * x


@auditor.target(doubled, **PLAIN)
def right(x):
    return torch.mul(x, 2, out=torch.empty_like(x))


@auditor.target(doubled, **PLAIN)
def grows_its_output(x):
    return torch.mul(x, 2, out=x.new_empty(1).resize_(x.shape))


@torch.library.custom_op("settings::adds_to_empty", mutates_args=())
def custom(x: torch.Tensor) -> torch.Tensor:
    return x.new_empty(x.shape).add_(x, alpha=2)


adds_to_empty = auditor.target(doubled, **PLAIN)(custom)
by_its_name = auditor.target(doubled, **PLAIN)(torch.ops.settings.adds_to_empty)
by_its_overload = auditor.target(doubled, **PLAIN)(torch.ops.settings.adds_to_empty.default)


@auditor.target(doubled, **PLAIN)
def writes_one_more(x):
    out = torch.empty_like(x)
    storage = torch._C._construct_storage_from_data_pointer(out.data_ptr(), out.device, out.nbytes + 4)
    x.new_empty(0).set_(storage).zero_()
    return out.copy_(2 * x)


def static_only(graph, example):
    """A compiler whose code for fixed sizes is wrong on a large operand."""
    is_static = not any(isinstance(each, torch.SymInt) for each in example)
    return (lambda x: (x * 2.04,)) if is_static and example[0].numel() > 2000 and min(example[0].shape) > 1 else graph


compiled_wrongly = auditor.target(doubled, **PLAIN)(torch.compile(lambda x: 2 * x, backend=static_only))


@auditor.target(doubled, **PLAIN)
def reads_one_more(x):
    storage = torch._C._construct_storage_from_data_pointer(x.data_ptr(), x.device, x.nbytes + 4)
    return (2 * x.new_empty(0).set_(storage))[:-1].reshape(x.shape)


@auditor.target(doubled, promises="cuda-graph", **PLAIN)
def follows_the_stream(x):
    return 2 * x


@auditor.target(doubled, **PLAIN)
def on_the_default_stream(x):
    with torch.cuda.stream(torch.cuda.default_stream()):
        return 2 * x


@auditor.target(doubled, promises="cuda-graph", **PLAIN)
def reads_on_the_host(x):
    return 2 * x if x.abs().max().item() else torch.zeros_like(x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (adds_to_empty, "wrong when the memory that it allocates is dirty"),
        (writes_one_more, "writes outside an array that it allocates"),
    ],
)
def test_what_a_kernel_allocates_is_dirty_and_guarded(kernel, cause, device, tmp_path):
    (finding,) = auditor.audit(kernel, device=device, model_sizes=False, **QUICK).findings
    assert finding.cause.startswith(cause)
    assert (script_status(finding, tmp_path), script_status(finding, tmp_path, "right")) == (1, 0)


@pytest.mark.parametrize("kernel", [by_its_name, by_its_overload])
def test_an_operator_is_taken_as_it_is(kernel):
    (finding,) = auditor.audit(kernel, device="cpu", isolate=False, **QUICK).findings
    assert finding.cause == "wrong when the memory that it allocates is dirty"


@pytest.mark.parametrize("kernel", [right, grows_its_output])
def test_the_hook_spoils_no_kernel_and_is_gone_afterwards(kernel):
    assert auditor.audit(kernel, device="cpu", isolate=False, **QUICK).findings == []
    assert "torch_allocations" not in torch._C._dispatch_dump("aten::empty_strided")


def test_dynamo_does_not_compile_the_hook():
    graphs = []

    @torch.compile(backend=lambda graph, example: graphs.append(graph) or graph)
    def kernel(x):
        y = 2 * x
        torch._dynamo.graph_break()
        return y.to_sparse().to_dense()

    assert auditor.audit(auditor.target(doubled, **PLAIN)(kernel), cases=3, device="cpu", isolate=False).ok
    assert graphs and not any("uint8" in graph.code or "255" in graph.code for graph in graphs)


def test_code_for_fixed_sizes_is_tried_too(tmp_path):
    (finding,) = auditor.audit(compiled_wrongly, device="cpu", out=tmp_path, **QUICK).findings
    assert "it is compiled for these very sizes" in finding.cause
    assert auditor.replay(tmp_path / finding.case, device="cpu").status == "still failing"
    assert script_status(finding, tmp_path) == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (on_the_default_stream, "it is called on a side stream"),
        (reads_on_the_host, "it is captured in a CUDA graph and replayed"),
    ],
)
def test_a_stream_or_a_graph_is_named_as_the_cause(kernel, cause, tmp_path):
    (finding,) = auditor.audit(kernel, out=tmp_path, **QUICK).findings
    assert cause in finding.cause
    assert auditor.replay(tmp_path / finding.case).status == "still failing"
    assert "needs a GPU" in auditor.replay(tmp_path / finding.case, device="cpu").message
    assert script_status(finding, tmp_path, "follows_the_stream") == 0
    assert finding.kind == "exception" or script_status(finding, tmp_path) == 1


@pytest.mark.gpu
def test_a_kernel_that_follows_the_stream_passes_in_both():
    (audit,) = auditor.audit(follows_the_stream, usual_seconds=1, seed=0).audits
    assert audit.status == "pass" and {"side stream", "CUDA graph"} <= audit.profile.coverage["setting"].keys()
    assert audit.profile.coverage["work"]["a model's sizes"] >= 6


@pytest.mark.gpu
def test_the_sanitizer_sees_a_read_whose_value_is_never_used(cli, tmp_path):
    (finding,) = auditor.audit(adds_to_empty, out=tmp_path, model_sizes=False, **QUICK).findings
    stray, clean = (
        cli("replay", tmp_path / finding.case, "--sanitize", "--target", f"{__file__}::{name}")
        for name in ("reads_one_more", "right")
    )
    assert stray.returncode == 1 and "Invalid __global__ read" in stray.stdout, stray.stdout
    assert clean.returncode == 0 and "compute-sanitizer saw no error" in clean.stdout, clean.stdout


@pytest.mark.gpu
def test_the_cuda_example_goes_from_a_cu_file_to_a_finding():
    findings = auditor.audit(f"{ROOT}/examples/cuda/rms_norm.py", **QUICK).findings
    assert any("it is called on a side stream" in each.cause for each in findings if each.severity == "wrong")


def test_a_function_of_pybind11_is_taken_as_it_is():
    identity = torch._C._functorch.unwrap_if_dead
    assert "arg0" in identity.__doc__
    same = auditor.op(x="rows hidden")(lambda x: x.clone())
    right, wrong = (auditor.target(op, **PLAIN)(identity) for op in (same, doubled))
    assert auditor.audit(right, device="cpu", isolate=False, **QUICK).ok
    assert auditor.audit(wrong, device="cpu", isolate=False, **QUICK).exit_status == 1
