"""A result that is screened on a device gets the host's verdict. Without a GPU, the CPU's libraries stand in."""

import ml_dtypes
import numpy as np
import pytest

import auditor
from auditor import checking
from auditor.checking.device import calls, judging
from auditor.targets.arrays import library_of, operations
from auditor.targets.packing import packed
from oracles.device import survey
from oracles.device.library import Library
from zoo.dense import data, ladder, orders, problems

PROBLEMS = {each.name: each for each in (problems.product(256, 24, 40), *problems.layers(12, 512, 128, 32, 128))}
BF16 = ml_dtypes.bfloat16


class Device:
    """Sends every call to the device, in small tiles and patches, and counts the patches that reach the host."""

    def __init__(self, monkeypatch, lib):
        self.patches, self.screened, self._monkeypatch = 0, 0, monkeypatch
        real_patch, real_screen = judging._of_patch, judging.screen

        def patch(*arguments):
            self.patches += 1
            return real_patch(*arguments)

        def screen(*arguments):
            self.found, self.screened = real_screen(*arguments), self.screened + 1
            return self.found

        monkeypatch.setattr(checking, "library_holding", lambda array: lib)
        monkeypatch.setattr(calls, "on_gpu", lambda array: bool(library_of(array)))
        for name, value in {"LEAST_WORK": 1, "PATCH_ELEMENTS": 1024, "_of_patch": patch, "screen": screen}.items():
            monkeypatch.setattr(judging, name, value)
        monkeypatch.setattr(judging, "TILE_ELEMENTS", [4096])

    def off(self):
        self._monkeypatch.undo()


@pytest.fixture
def device(monkeypatch):
    return Device(monkeypatch, Library())


def product(dtype=np.float16, lead=()):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((*lead, 45, 70)).astype(dtype), rng.standard_normal((70, 37)).astype(dtype)
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype), a, b


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_legal_results_are_accepted_without_the_host(name, dtype, device):
    problem = PROBLEMS[name]
    operands = problem.operands(data.KINDS["ordinary"], dtype, np.random.default_rng(0))
    for order in (orders.serial, orders.pairwise):
        assert problem.check(problem.result(order, dtype, operands).astype(problems.FORMATS[dtype][1]), operands)
        assert not device.found.doubts
    assert device.screened == 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_device_lets_through_no_fault_that_the_host_rejects(name, dtype, device):
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    operands = problem.operands(data.KINDS["ordinary"], dtype, rng)
    faults = [got.astype(problems.FORMATS[dtype][1]) for _, got in ladder.ladder(problem, dtype, operands, rng)][::4]
    passed = [(got, verdict) for got in faults if (verdict := problem.check(got, operands))]
    assert len(passed) < len(faults)
    device.off()
    for got, verdict in passed:
        host = problem.check(got, operands)
        assert host and verdict.constrained <= host.constrained + 0.1


def test_each_library_s_figures_are_the_host_s(placed, monkeypatch):
    (place, lib), (got, a, b) = placed, product(lead=(2,))
    host = auditor.check("gemm", got, a=a, b=b)
    device = Device(monkeypatch, lib)
    verdict = auditor.check("gemm", place(got), a=place(a), b=place(b.T.copy()).T)
    assert verdict and device.screened == 1 and not device.found.doubts
    assert (verdict.max_ulp, verdict.frobenius) == pytest.approx((host.max_ulp, host.frobenius), rel=1e-4)
    for ours, theirs in zip(verdict.by_condition, host.by_condition, strict=True):
        assert (ours.elements, ours.p99, ours.mean) == pytest.approx((theirs.elements, theirs.p99, theirs.mean), 1e-3)


@pytest.mark.parametrize(("wrong", "kind"), [(100, "inaccurate"), (np.nan, "nonfinite"), (np.inf, "nonfinite")])
def test_one_wrong_element_is_found_and_placed(wrong, kind, placed, monkeypatch):
    (place, lib), (got, a, b) = placed, product(lead=(2,))
    device, got[1, 44, 30] = Device(monkeypatch, lib), wrong
    verdict = auditor.check("gemm", place(got), a=place(a), b=place(b))
    assert (verdict.kind, verdict.proved, verdict.worst.split()[0], device.patches) == (kind, True, "c[1,44,30]", 1)


def test_a_failure_says_how_many_elements_were_doubted_and_where(device):
    got, a, b = product()
    got[40:, 7] = 1000
    with pytest.raises(
        AssertionError, match=r"of 1,665 elements, the first pass on the GPU flagged 5 within c\[40:45, 7\]"
    ):
        auditor.assert_accurate("gemm", got, a=a, b=b)


def test_a_contract_is_offered_only_if_the_whole_result_passes_under_it(device):
    _, a, b = product(np.float32)
    got = a.astype(BF16).astype(np.float32) @ b.astype(BF16).astype(np.float32)
    with pytest.raises(AssertionError, match=r'to accept it: contract=Contract\(inputs="bfloat16"'):
        auditor.assert_accurate("gemm", got, a=a, b=b)
    got[3, 3] += 1
    with pytest.raises(AssertionError, match="a bug rather than rounding"):
        auditor.assert_accurate("gemm", got, a=a, b=b)


@pytest.mark.parametrize("most_listed", [0, 4096])
def test_what_the_device_doubts_the_host_may_still_pass(most_listed, device, monkeypatch):
    monkeypatch.setattr(survey, "MOST_LISTED", most_listed)
    x = np.random.default_rng(0).standard_normal((40, 256)).astype(np.float32)
    got = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    x[[3, 30]], got[[3, 30]] = -np.inf, 0
    assert auditor.check("softmax", got, x=x) and device.found.doubts
    got[31, 5] *= 1.001
    assert auditor.check("softmax", got, x=x).worst.startswith("out[31,5]")


@pytest.mark.parametrize("call", ["scaled", "bias", "lone row", "gemv", "axis", "integers"])
def test_each_form_of_a_built_in_call_is_screened(call, device):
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
    assert auditor.check(op, got, **operands) and not device.found.doubts
    got[(-1,) * got.ndim] += 1
    place = ",".join(str(size - 1) for size in got.shape)
    assert f"[{place}]" in auditor.check(op, got, **operands).worst.split()[0]
    assert device.screened == 2


@pytest.mark.parametrize("name", ["int4", "float4_e2m1fn"])
def test_operands_of_four_bits_are_screened(name, placed, monkeypatch):
    (place, lib), (_, a, b), scales = placed, product(), np.linspace(1, 2, 111, dtype=np.float32).reshape(3, 37)
    b = np.rint(np.clip(2 * b, -6, 6)).astype(getattr(ml_dtypes, name))
    got = (a.astype(np.float32) @ (b.astype(np.float32) * scales.repeat(32, 0)[:70])).astype(np.float16)
    operands = {"a": place(a), "b": place(packed(b, 0)), "scale_b": place(scales), "formats": {"b": name}}
    device = Device(monkeypatch, lib)
    assert auditor.check("gemm", place(got), **operands) and device.screened == 1 and not device.found.doubts
    got[44, 30] += 1
    assert auditor.check("gemm", place(got), **operands).worst.startswith("c[44,30]")


def test_an_exact_product_of_four_bit_values_gets_no_allowance(device):
    a, b = (x.astype(ml_dtypes.float4_e2m1fn) for x in product()[1:])
    got = a.astype(np.float32) @ b.astype(np.float32)
    assert auditor.check("gemm", got, a=a, b=b) and device.screened == 1
    got[5, 6] = np.nextafter(got[5, 6], np.float32(np.inf))
    assert auditor.check("gemm", got, a=a, b=b).proved


def test_the_host_takes_a_program_with_a_huge_step_in_tiles(device, monkeypatch):
    monkeypatch.setattr(checking, "library_holding", lambda array: None)
    got, a, b = product(np.float32)
    assert auditor.check(lambda a, b: a @ b, got, a, b) and not device.screened
    monkeypatch.setattr(checking, "_MOST_AT_ONCE", 1000)
    assert auditor.check(lambda a, b: a @ b, got, a, b) and device.screened == 1
    got[44, 30] += 0.01
    assert auditor.check(lambda a, b: a @ b, got, a, b).worst.startswith("out[44,30]")


def test_a_reference_with_several_outputs_and_a_loss(device, monkeypatch):
    def reference(x, mask):
        weights = np.exp(np.where(mask, x, -np.inf))
        return weights / weights.sum(axis=-1, keepdims=True), (x * x).mean()

    x = np.random.default_rng(0).standard_normal((64, 128)).astype(np.float32)
    weights, loss = reference(x, mask := np.tri(64, 128, dtype=bool))
    assert auditor.check(reference, (weights, loss), x, mask).constrained > 0.9 and not device.found.doubts
    assert not auditor.check(reference, (weights, loss * np.float32(1.001)), x, mask)
    monkeypatch.setattr(judging, "_MOST_FOR_FIGURES", 0)
    before, verdict = device.patches, auditor.check(reference, (weights, loss), x, mask)
    assert verdict and 0 < verdict.max_ratio <= 1 and "got" in verdict.worst and device.patches == before


@pytest.mark.parametrize("change", ["float64", "wrapping", "memory"])
def test_the_host_takes_what_the_device_cannot(change, device, monkeypatch):
    x = np.arange(100).astype(np.int8 if change == "wrapping" else "float64" if change == "float64" else "float32")
    if change == "memory":
        monkeypatch.setattr(Library, "load", lambda *arguments: np.empty(1 << 60, np.int8))
    assert auditor.check(lambda x: x * x, x * x, x) and not auditor.check(lambda x: x * x, x * x + x.dtype.type(1), x)
    assert not device.screened


def test_a_wider_accumulator_is_left_to_the_host(device):
    got, a, b = product(np.float32)
    assert not auditor.check("gemm", got, a=a, b=b, contract="accumulate=float64") and not device.screened


def test_gradients_are_screened(monkeypatch):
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
    device, grads = Device(monkeypatch, operations.Torch(x)), torch.autograd.grad(norm(x, weight), (x, weight), seed)
    assert auditor.check(auditor.grad(norm), grads, x, weight, seed) and not device.found.doubts
    grads[1][200] += 0.01
    assert auditor.check(auditor.grad(norm), grads, x, weight, seed).worst.startswith("grad_weight[200]")
