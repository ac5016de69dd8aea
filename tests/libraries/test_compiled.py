"""One line audits what `torch.compile` or `jax.jit` gave, against the function that was compiled."""

import pytest

import auditor

OPTIONS = {"cases": 12, "seed": 0, "device": "cpu", "layouts": "contiguous"}


@pytest.mark.parametrize("as_module", [False, True])
def test_a_compiler_that_miscompiles_is_caught_with_its_options_kept(as_module):
    torch = pytest.importorskip("torch")

    def backend(graph, inputs):
        dynamic = any(isinstance(each, torch.SymInt) for each in inputs)
        return lambda *given: [each * (1 + dynamic) for each in graph(*given)]

    function = torch.nn.Softmax(-1) if as_module else lambda x: x.softmax(-1)
    compiled = torch.compile(function, backend=backend, dynamic=True)
    (audit,) = auditor.audit(compiled, example=torch.randn(3, 5), **OPTIONS | {"cases": 1}).audits
    assert [finding.kind for finding in audit.findings] == ["inaccurate"]


def test_a_jitted_function_passes_against_itself():
    jax = pytest.importorskip("jax")
    result = auditor.audit(jax.jit(lambda x, y: x * y + 1), example=(jax.numpy.ones((3, 5)),) * 2, **OPTIONS)
    assert [(audit.status, audit.cases) for audit in result.audits] == [("pass", 12)]


def test_compiling_a_declared_target_is_refused_since_only_the_original_would_run():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(auditor.target("softmax", arrays="torch")(lambda x: x.softmax(-1)))
    with pytest.raises(auditor.UsageError, match=r"put @auditor\.target above @torch\.compile"):
        auditor.audit(compiled, reference=None, cases=1, device="cpu")
