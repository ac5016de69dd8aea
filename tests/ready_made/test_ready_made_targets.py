"""Declaring and searching kernels of the ready-made ops, in NumPy."""

import numpy as np
import pytest

import auditor
from auditor.errors import UsageError
from auditor.targets.declare import declaration_of

F32 = np.float32


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 80, "seed": 0, "isolate": False, "device": "cpu"} | options)


@pytest.mark.parametrize(
    ("name", "meant"),
    [("matmul", "gemm"), ("linear", "gemm"), ("layernorm", "layer_norm"), ("F.sdpa", "attention"), ("var", "variance")],
)
def test_a_mistaken_name_points_to_the_op(name, meant):
    with pytest.raises(UsageError, match=f'did you mean "{meant}"'):
        auditor.target(name)


def normed(x, weight, eps, axis):
    return x / np.sqrt(np.square(x).mean(axis, keepdims=True) + F32(eps)) * weight


def along(vector, x, axis):
    return vector.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@auditor.target("rms_norm", ranks=(1, 3))
def any_axis(x, weight, eps, axis):
    return normed(x, along(weight, x, axis), eps, axis)


@auditor.target("rms_norm", ranks=(1, 3))
def reduces_the_last_axis(x, weight, eps, axis):
    return normed(x, along(weight, x, axis), eps, -1)


def test_a_weight_follows_the_axis_in_the_search_and_in_a_saved_case(tmp_path):
    assert audit(any_axis).ok
    finding = audit(reduces_the_last_axis, out=tmp_path).findings[0]
    assert "axis" in finding.cause
    case = tmp_path / "cases" / f"{finding.id}.json"
    assert not auditor.replay(case, target=reduces_the_last_axis, isolate=False).ok
    assert auditor.replay(case, target=any_axis, isolate=False).ok


def test_options_give_the_values_that_a_kernel_has_built_in():
    def kernel(x):
        return normed(x, 1, 1e-3, 0)

    assert not audit(auditor.target("rms_norm")(kernel)).ok
    result = audit(auditor.target("rms_norm", options={"eps": 1e-3, "axis": 0})(kernel))
    assert result.ok and result.audits[0].declared["options"] == {"eps": "0.001", "axis": "0"}


def test_a_residual_and_statistics_add_outputs():
    declared = auditor.target("layer_norm", options={"statistics": True})(lambda x, residual: None)
    signature = declaration_of(declared).target.op.signature
    assert [signature.tensors[name].axes for name in signature.outputs] == [("rows", "n")] * 2 + [("rows",)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"epsilon": 1}, "options has 'epsilon'"), ({"n": 0}, "n is a dimension"), ({"weight": 3}, "weight is a tensor")],
)
def test_a_mistaken_option_names_its_cause(options, message):
    with pytest.raises(UsageError, match=message):
        auditor.target("rms_norm", options=options)(lambda x, weight: None)


@pytest.mark.parametrize("values", [[3e30, 4e30], [3e-30, 4e-30]])
def test_a_norm_must_survive_where_its_squares_do_not(values):
    x = np.array(values, F32)
    with np.errstate(over="ignore"):
        assert not auditor.check("nrm2", np.sqrt(x @ x), x, fail_on="wrong,edge,precision,minor")
    assert auditor.check("nrm2", np.hypot(*x), x)


def test_a_query_that_sees_no_key_must_give_zeros():
    q, mask = np.ones((1, 1, 2, 4), F32), np.array([[True, True], [False, False]])
    for hidden, legal in ((0, True), (1, False), (np.nan, False)):
        got = np.where(mask[:, :1], q, F32(hidden))
        assert auditor.check("attention", got, q, q, q, mask=mask).ok is legal


def test_an_overflow_on_ordinary_values_is_not_taken_for_a_known_rounding():
    @auditor.target("log_softmax", dtypes=["float16"], shapes=[{"rows": 1, "n": 4}], limits={"rows": (1, 4)})
    def rounds_its_sum(x):
        shifted = x.astype(F32) - x.max(-1, keepdims=True)
        total = np.exp(shifted).sum(-1, keepdims=True).astype(np.float16)
        return (shifted - np.log(total)).astype(np.float16)

    findings = audit(rounds_its_sum, cases=700).findings
    assert {"rows": 1, "n": 65520} in [each.dims for each in findings if each.kind == "nonfinite"]
