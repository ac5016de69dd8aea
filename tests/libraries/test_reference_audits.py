"""Audits whose references are in PyTorch or JAX, with gradients by those libraries' own autograd."""

import numpy as np
import pytest

import auditor

torch = pytest.importorskip("torch")


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 60, "seed": 0, "isolate": False, "device": "cpu"} | options)


@auditor.op(x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


class Scaling(torch.autograd.Function):
    """x·weight, whose gradient with respect to the weight stops after eight rows."""

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, (grad * x)[:8].sum(0)


def test_a_reference_passes_as_its_own_kernel_forward_and_backward():
    result = audit(auditor.target(rms_norm, dtypes=["bfloat16", "float32"], backward=True)(rms_norm))
    assert result.ok and [each.op for each in result.audits] == ["rms_norm"] * 2 + ["grad(rms_norm)"] * 2


def test_a_wrong_gradient_is_named_and_its_case_replays(tmp_path):
    @auditor.target(auditor.op(x="rows n", weight="n")(lambda x, weight: x * weight), backward=True)
    def kernel(x, weight):
        return Scaling.apply(x, weight)

    (finding,) = audit(kernel, out=tmp_path).findings
    assert finding.cause == "wrong grad_weight when rows ≥ 9"
    assert not auditor.replay(tmp_path / finding.case, target=kernel, isolate=False).ok
    assert auditor.replay(tmp_path / finding.case, target=lambda x, weight: x * weight, isolate=False).ok


def test_a_gradient_op_is_callable_and_checks_a_result():
    x, weight, seed = torch.randn(3, 5), torch.randn(5), torch.randn(3, 5)
    gradient = auditor.grad(rms_norm)
    grad_x, grad_weight = gradient(x, weight, 1e-6, seed)
    assert auditor.check(gradient, (grad_x, grad_weight), x, weight, 1e-6, seed)
    assert not auditor.check(gradient, (grad_x, grad_weight * 1.001), x, weight, 1e-6, seed)


@pytest.mark.parametrize("op", ["gemm", "gemv", "softmax"])
def test_a_built_in_op_has_a_gradient(op):
    kernel = {"gemm": lambda a, b: a @ b, "gemv": lambda a, x: a @ x, "softmax": lambda x: x.softmax(-1)}[op]
    result = audit(auditor.target(op, arrays="torch", backward=True)(kernel), fills=["norm_dist"])
    assert result.ok and [each.status for each in result.audits] == ["pass", "pass"]


def test_a_module_is_a_reference_and_its_own_sizes_stay_fixed(capsys):
    layer = torch.nn.Sequential(torch.nn.Linear(6, 4), torch.nn.SiLU())
    x = torch.randn(3, 6)
    assert auditor.check(layer, layer(x), x)
    assert not auditor.check(layer, layer[0](x), x)
    result = audit(lambda x: layer(x.flip(0)), reference=layer, example=(x,), isolate=True)
    assert 'input="input_0 6"' in capsys.readouterr().out
    assert result.findings[0].dims == {"input_0": 2}


def test_labels_in_an_example_stay_under_their_classes(capsys):
    def loss(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels, reduction="none")

    assert audit(loss, reference=loss, example=(torch.randn(3, 7), torch.tensor([1, -100, 6]))).ok
    assert 'labels=auditor.Tensor("logits_0", below="logits_1", also=[-100])' in capsys.readouterr().out


def test_a_finding_says_when_the_reference_itself_errs_as_much():
    strict = auditor.Contract(accumulate="float64", intermediates="accumulator")
    op = auditor.op(x="n")(lambda x: (x + 1) * (x + 3))
    result = audit(auditor.target(op, dtypes=["bfloat16"], contract=strict)(lambda x: (x + 1) * (x + 3)))
    assert "the reference itself" in result.findings[0].note


def test_a_jax_kernel_is_audited_forward_and_backward():
    jax = pytest.importorskip("jax")
    op = auditor.op("jax", x="n", y="n")(lambda x, y: jax.numpy.exp(x) * y)
    keywords = {"backward": True, "limits": {"n": (1, 3)}}
    options = {"cases": 20, "fills": ["norm_dist"]}
    assert audit(auditor.target(op, **keywords)(op), **options).ok
    stopped = auditor.target(op, **keywords)(lambda x, y: op(x, jax.lax.stop_gradient(y)))
    assert "grad_y" in audit(stopped, **options).findings[0].cause


def test_the_pytest_fixture_takes_a_reference_and_an_example(audit):
    x = torch.randn(2, 3)
    assert audit(lambda x: x * x, reference=torch.square, example=x, cases=20, isolate=False, out=None).ok


def test_a_modules_parameters_are_said_to_be_left_out_if_the_kernel_lacks_them(capsys):
    layer = torch.nn.Linear(6, 4)
    assert audit(lambda x: layer(x), reference=layer, example=torch.randn(3, 6), backward=True, cases=5).ok
    assert "parameters are held fixed" in capsys.readouterr().out


def test_a_numpy_reference_that_does_not_say_so_is_told_how_to():
    op = auditor.op(x="n")(lambda x: np.exp(x))
    assert 'auditor.op("numpy", ...)' in str(audit(auditor.target(op)(op), cases=5))


@pytest.mark.parametrize("spoil", [lambda x: x.unsqueeze_(0), lambda x: setattr(x, "data", torch.zeros_like(x))])
def test_a_kernel_may_not_reshape_or_rebind_a_tensor(spoil):
    def kernel(x):
        return (-x, spoil(x))[0]

    findings = audit(kernel, reference=lambda x: -x, example=torch.randn(5), cases=10).findings
    assert [finding.kind for finding in findings] == ["memory"]
