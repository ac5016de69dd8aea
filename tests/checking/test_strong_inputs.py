import numpy as np
import pytest

import auditor
from auditor.targets.arrays import on_gpu
from zoo.labels import STRICT


def rms_norm(x, weight, eps=1e-6):
    h = x.astype(np.float32)
    return (h / np.sqrt((h * h).mean(-1, keepdims=True) + eps) * weight).astype(x.dtype)


declared = auditor.op("numpy", x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])(rms_norm)


def product(a, b, terms=slice(None)):
    return (a[:, terms].astype(np.float32) @ b[terms].astype(np.float32)).astype(a.dtype)


def test_they_prove_a_dropped_term_at_a_length_where_random_values_cannot():
    sets = list(auditor.inputs("gemm", m=2, n=3, k=14_336, dtype="bfloat16"))
    assert all(x["a"].shape == (2, 14_336) and x["b"].dtype.name == "bfloat16" for x in sets)
    assert all(auditor.assert_accurate("gemm", product(**x), fail_on=STRICT, **x).constrained > 0.9 for x in sets)
    assert sum(auditor.check("gemm", product(**x, terms=slice(-1)), **x).proved for x in sets) >= 2
    assert not all(auditor.check("gemm", product(**x, terms=slice(-1)), **x) for x in sets)


def test_parameters_and_a_batch_are_passed_on():
    first = next(auditor.inputs("gemm", batch=2, m=3, n=4, k=5, alpha=2, beta=1))
    assert (first["alpha"], first["beta"], first["c"].shape) == (2, 1, (2, 3, 4))


def test_a_reference_gets_only_values_that_constrain_it():
    sets = list(auditor.inputs(declared, rows=3, hidden=2048, eps=1e-5, dtype="float16"))
    assert len(sets) >= 4 and all(x["eps"] == 1e-5 and np.isfinite(x["x"]).all() for x in sets)
    assert all(auditor.assert_accurate(declared, rms_norm(**x), fail_on=STRICT, **x).constrained > 0.9 for x in sets)

    def without_the_last(x, weight, eps):
        h = x.astype(np.float32)
        return (h / np.sqrt(np.square(h[:, :-1]).sum(-1, keepdims=True) / 2048 + eps) * weight).astype(x.dtype)

    assert any(auditor.check(declared, without_the_last(**x), **x).proved for x in sets)


def test_an_example_gives_the_shapes_the_format_and_the_other_arguments():
    example = np.zeros((3, 40), np.float16), np.zeros(40, np.float16), 1e-3
    for x, weight, eps in (each.values() for each in auditor.inputs(rms_norm, example=example)):
        assert (x.shape, weight.shape, x.dtype, eps) == ((3, 40), (40,), np.float16, 1e-3) and x.any()


def test_each_tensor_has_memory_of_its_own():
    torch = pytest.importorskip("torch")
    first, second, *_ = auditor.inputs("gemm", m=2, n=2, k=2, dtype=torch.bfloat16, arrays="torch", device="cpu")
    tensors = [*first.values(), *second.values()]
    assert len({x.untyped_storage().data_ptr() for x in tensors}) == 4
    assert all(x.dtype == torch.bfloat16 and x.is_contiguous() for x in tensors)


@pytest.mark.parametrize(
    ("op", "given", "message"),
    [
        ("gemm", {"m": 2, "n": 2}, "give the sizes of gemm: k="),
        ("gemm", {"m": 2, "n": 2, "k": 2, "rows": 3}, "no size or parameter rows; it has m, n, k"),
        ("gemm", {"m": 2, "n": 2, "k": 2.5}, "k must be a positive integer"),
        ("gemm", {"m": 1 << 20, "n": 2, "k": 1 << 20}, "past the limit"),
        ("gemm", {"m": 2, "n": 2, "k": 2, "arrays": "pandas"}, "arrays must be one of"),
        ("gemm", {"example": ()}, "give this op's sizes by name"),
        (rms_norm, {"rows": 2}, "give example="),
    ],
)
def test_a_mistake_is_named_at_once(op, given, message):
    with pytest.raises(auditor.UsageError, match=message):
        auditor.inputs(op, **given)


@pytest.mark.gpu
@pytest.mark.parametrize("arrays", ["torch", "cupy", "jax"])
def test_inputs_go_to_the_gpu_where_they_show_a_dropped_term(arrays):
    pytest.importorskip(arrays)
    caught = 0
    for operands in auditor.inputs("gemm", m=16, n=512, k=14336, dtype="float16", arrays=arrays):
        a, b = operands.values()
        assert on_gpu(a) and auditor.check("gemm", a @ b, contract="cublas", **operands)
        caught += not auditor.check("gemm", a[:, :-1] @ b[:-1], contract="cublas", **operands)
    assert caught
