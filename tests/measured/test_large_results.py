"""A large result is measured in tiles where it lies, and proved on a patch. Small ones stand in for it here."""

import ml_dtypes
import numpy as np
import pytest

import auditor
from auditor import checking
from auditor.engine.judge import patches, verdict
from auditor.targets.arrays import to_host
from auditor.targets.packing import packed
from oracles.backends.devices import backend_named
from oracles.backends.host import HOST, Backend
from oracles.resident import Resident
from tests import strict
from zoo.dense import data, ladder, orders, problems

PROBLEMS = {each.name: each for each in (problems.product(256, 24, 40), *problems.layers(12, 512, 128, 32, 128))}
BF16 = ml_dtypes.bfloat16


@pytest.fixture
def as_large(monkeypatch, in_tiles):
    """Sends every later call to a backend as a GPU's, in small tiles and patches."""

    def send(backend=HOST):
        backend = in_tiles(backend, 1024, 1 << 14)
        backend.is_gpu = True
        monkeypatch.setattr(checking, "backend_for", lambda array: backend)
        monkeypatch.setattr(checking, "in_place", lambda x: Resident(x, to_host(x).dtype, to_host))
        monkeypatch.setattr(patches, "_PATCH", 64)
        for name in ("_MOST_PROVED_WHOLE", "_MOST_IN_FLOAT64", "_MOST_FOR_NUMPY"):
            monkeypatch.setattr(verdict, name, 0)
        return backend

    return send


@pytest.fixture
def device(as_large):
    return as_large()


def product(dtype=np.float16, lead=()):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((*lead, 45, 70)).astype(dtype), rng.standard_normal((70, 37)).astype(dtype)
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype), a, b


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_legal_results_pass(name, dtype, device):
    problem = PROBLEMS[name]
    operands = problem.operands(data.KINDS["ordinary"], dtype, np.random.default_rng(0))
    for order in (orders.serial, orders.pairwise):
        found = problem.check(problem.result(order, dtype, operands).astype(problems.FORMATS[dtype][1]), operands)
        assert found and found.constrained > 0.9


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_tiles_let_through_no_fault_that_is_far_past_a_limit(name, dtype, as_large):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    operands = problem.operands(data.KINDS["ordinary"], dtype, rng)
    faults = [got.astype(problems.FORMATS[dtype][1]) for _, got in ladder.ladder(problem, dtype, operands, rng)][::4]
    verdicts = [problem.check(got, operands) for got in faults]
    failed = [got for got, x in zip(faults, verdicts, strict=True) if x.proved or x.typical_ratio > 1.5]
    as_large()
    assert failed and not any(problem.check(got, operands) for got in failed)


def test_each_library_s_figures_are_the_host_s(placed, as_large):
    (place, backend), (got, a, b) = placed, product(lead=(2,))
    host = strict.check("gemm", got, a=a, b=b)
    as_large(backend)
    found = strict.check("gemm", place(got), a=place(a), b=place(b.T.copy()).T)
    assert found and (found.max_ulp, found.frobenius) == pytest.approx((host.max_ulp, host.frobenius), rel=1e-4)
    assert found.input_roundings == pytest.approx(host.input_roundings, 0.1)
    for ours, theirs in zip(found.by_condition, host.by_condition, strict=True):
        assert (ours.elements, ours.p99, ours.mean) == pytest.approx((theirs.elements, theirs.p99, theirs.mean), 1e-3)


@pytest.mark.parametrize(("wrong", "kind"), [(100, "inaccurate"), (np.nan, "nonfinite"), (np.inf, "nonfinite")])
def test_one_wrong_element_is_found_and_placed(wrong, kind, placed, as_large):
    (place, backend), (got, a, b) = placed, product(lead=(2,))
    as_large(backend)
    got[1, 44, 30] = wrong
    found = strict.check("gemm", place(got), a=place(a), b=place(b))
    assert (found.kind, found.proved, found.worst.split()[0]) == (kind, True, "c[1,44,30]")


def test_a_failure_says_how_many_elements_are_wrong_and_where(device):
    got, a, b = product()
    got[40:, 7] = 1000
    with pytest.raises(AssertionError, match=r"wrong: 5 of the 1,665 elements, all within c\[40:45, 7\]"):
        strict.assert_accurate("gemm", got, a=a, b=b)


def test_a_contract_is_offered_only_if_the_whole_result_passes_under_it(device):
    _, a, b = product(np.float32)
    got = a.astype(BF16).astype(np.float32) @ b.astype(BF16).astype(np.float32)
    with pytest.raises(AssertionError, match=r'to accept it: contract=Contract\(inputs="bfloat16"'):
        strict.assert_accurate("gemm", got, a=a, b=b)
    got[3, 3] += 1
    with pytest.raises(AssertionError, match="no cause found"):
        strict.assert_accurate("gemm", got, a=a, b=b)


def test_what_cannot_be_measured_is_left_to_a_proof(device):
    x = np.random.default_rng(0).standard_normal((40, 256)).astype(np.float32)
    got = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    x[[3, 30]], got[[3, 30]] = -np.inf, 0
    assert strict.check("softmax", got, x=x)
    x[7, 9] = np.nan
    assert strict.check("softmax", got, x=x).worst.startswith("out[7,")
    got[7], got[31, 5] = np.nan, got[31, 5] * 1.001
    assert strict.check("softmax", got, x=x).worst.startswith("out[31,5]")


def test_a_flushed_subnormal_is_proved_wrong(device):
    x = np.random.default_rng(0).standard_normal((40, 256)).astype(np.float32)
    x[33, 8] = 1e-39
    got = x * 2
    assert strict.check(lambda x: x * 2, got, x)
    got[33, 8] = 0
    assert strict.check(lambda x: x * 2, got, x).proved


def test_without_the_measured_verdict_only_what_is_proved_wrong_fails(device):
    problem = problems.product(4096, 16, 32)
    operands = problem.operands(data.KINDS["ordinary"], "float32", np.random.default_rng(0))
    right = problem.result(orders.pairwise, "float32", operands)
    assert problem.check(right * np.float32(1.001), operands).kind == "suspect"
    assert problem.check(right * np.float32(1.001), operands, statistical=False)
    assert problem.check(-right, operands, statistical=False).proved


@pytest.mark.parametrize("call", ["scaled", "bias", "lone row", "gemv", "axis", "integers"])
def test_each_form_of_a_built_in_call_is_judged(call, device):
    _, a, b = product(np.float32)
    rows, whole = np.linspace(1, 2, 45, dtype=np.float32), (np.rint(9 * a).astype(np.int8), np.rint(b).astype(np.int8))
    op, got, operands = {
        "scaled": ("gemm", a @ b * rows[:, None] * 0.5, {"a": a, "b": b, "scale_a": rows, "scale_b": 0.5}),
        "bias": ("gemm", 3 * (a @ b) + b[0], {"a": a, "b": b, "c": b[0], "alpha": 3, "beta": 1}),
        "lone row": ("gemm", a[0] @ b, {"a": a[0], "b": b}),
        "gemv": ("gemv", a @ b[:, 0] - rows, {"a": a, "x": b[:, 0], "y": rows, "beta": -1}),
        "axis": ("softmax", np.exp(a) / np.exp(a).sum(axis=0), {"x": a, "dim": 0}),
        "integers": ("gemm", whole[0].astype(np.int32) @ whole[1], {"a": whole[0], "b": whole[1]}),
    }[call]
    assert strict.check(op, got, **operands)
    got[(-1,) * got.ndim] += 1
    place = ",".join(str(size - 1) for size in got.shape)
    assert f"{place}]" in strict.check(op, got, **operands).worst.split()[0]


@pytest.mark.parametrize("name", ["int4", "float4_e2m1fn"])
def test_operands_of_four_bits_are_judged(name, placed, as_large):
    (place, backend), (_, a, b), scales = placed, product(), np.linspace(1, 2, 111, dtype=np.float32).reshape(3, 37)
    b = np.rint(np.clip(2 * b, -6, 6)).astype(getattr(ml_dtypes, name))
    got = (a.astype(np.float32) @ (b.astype(np.float32) * scales.repeat(32, 0)[:70])).astype(np.float16)
    operands = {"a": place(a), "b": place(packed(b, 0)), "scale_b": place(scales), "formats": {"b": name}}
    as_large(backend)
    assert strict.check("gemm", place(got), **operands)
    got[44, 30] += 1
    assert strict.check("gemm", place(got), **operands).worst.startswith("c[44,30]")


def test_an_exact_product_of_four_bit_values_gets_no_allowance(device):
    a, b = (x.astype(ml_dtypes.float4_e2m1fn) for x in product()[1:])
    got = a.astype(np.float32) @ b.astype(np.float32)
    assert strict.check("gemm", got, a=a, b=b)
    got[5, 6] = np.nextafter(got[5, 6], np.float32(np.inf))
    assert strict.check("gemm", got, a=a, b=b).proved


def test_a_reference_with_several_outputs_and_a_loss(device, monkeypatch):
    def reference(x, mask):
        weights = np.exp(np.where(mask, x, -np.inf))
        return weights / weights.sum(axis=-1, keepdims=True), (x * x).mean()

    x = np.random.default_rng(0).standard_normal((64, 128)).astype(np.float32)
    weights, loss = reference(x, mask := np.tri(64, 128, dtype=bool))
    assert strict.check(reference, (weights, loss), x, mask).constrained > 0.9
    assert not strict.check(reference, (weights, loss * np.float32(1.001)), x, mask)
    monkeypatch.setattr(patches, "_QUICK", 0)
    found = strict.check(reference, (weights, loss), x, mask)
    assert found and 0 < found.max_ratio <= 1 and "got" in found.worst


@pytest.mark.parametrize("dtype", ["float64", "int8"])
def test_float64_and_integers_that_wrap_around_are_judged(dtype, device):
    x = np.arange(100).astype(dtype)
    assert strict.check(lambda x: x * x, x * x, x) and not strict.check(lambda x: x * x, x * x + x.dtype.type(1), x)


def test_the_host_takes_over_from_a_device_that_has_no_room(device):
    class Full(Backend):
        out_of_memory = (MemoryError,)

        def load(self, array):
            raise MemoryError

    device.__class__, (got, a, b) = Full, product()
    assert strict.check("gemm", got, a=a, b=b) and not strict.check("gemm", -got, a=a, b=b)


def test_a_wider_accumulator_is_held_to_by_the_proof(device):
    got, a, b = product(np.float32)
    assert not strict.check("gemm", got, a=a, b=b, contract="accumulate=float64")


def test_gradients_are_judged(as_large):
    torch = pytest.importorskip("torch")

    @auditor.op(x="rows hidden", weight="hidden")
    def norm(x, weight):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight

    torch.manual_seed(0)
    x, weight, seed = (
        torch.randn(40, 256, requires_grad=True),
        torch.randn(256, requires_grad=True),
        torch.randn(40, 256),
    )
    as_large(backend_named("torch", x.device))
    grads = torch.autograd.grad(norm(x, weight), (x, weight), seed)
    assert strict.check(auditor.grad(norm), grads, x, weight, seed)
    grads[1][200] += 0.01
    assert strict.check(auditor.grad(norm), grads, x, weight, seed).worst.startswith("grad_weight[200]")


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy", "numba", "jax"])
def test_a_large_product_never_leaves_the_gpu(library, monkeypatch):
    a = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    module = pytest.importorskip("numba.cuda" if library == "numba" else library)
    place = {"torch": lambda x: module.tensor(x).cuda(), "cupy": lambda x: module.asarray(x)}.get(library)
    place = place or (module.device_put if library == "jax" else module.to_device)
    fetch, sizes, got = Resident.__array__, [], a @ a
    monkeypatch.setattr(Resident, "__array__", lambda x, *args, **kw: sizes.append(x.size) or fetch(x, *args, **kw))
    assert strict.check("gemm", place(got), a=place(a), b=place(a))
    got[7, 9] += 1
    assert strict.check("gemm", place(got), a=place(a), b=place(a)).worst.startswith("c[7,9]")
    assert 0 < max(sizes) < a.size / 4
