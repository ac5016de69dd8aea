"""From a NumPy reference to a finding, and from its saved case back to the kernel."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import auditor
from auditor import Contract

ROOT = Path(__file__).parents[2]


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 80, "seed": 0, "isolate": False, "device": "cpu"} | options)


@auditor.op("numpy", x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    squares = np.mean(x * x, axis=-1, keepdims=True)
    scale = 1 / np.sqrt(squares + eps)
    return x * scale * weight, scale


def scale_of(x, eps, most=None):
    return 1 / np.sqrt(np.sum(np.square(x[:, :most]), axis=-1, keepdims=True) / x.shape[1] + eps)


def drops_a_tail(x, weight, eps):
    return x * scale_of(x, eps) * weight, scale_of(x, eps, 32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_another_order_of_work_passes(dtype):
    @auditor.target(rms_norm, dtypes=[dtype])
    def kernel(x, weight, eps, out):
        out[1][...] = scale_of(x, eps)
        out[0][...] = weight * (x / np.sqrt(np.mean(x[:, ::-1] ** 2, axis=-1, keepdims=True) + eps))

    result = audit(kernel)
    profile = result.audits[0].profile
    assert result.ok and profile.constrained > 0.9 * profile.elements
    assert result.audits[0].constrained == min(x.constrained / x.elements for x in profile.by_output.values())


def test_a_finding_names_the_output_and_shrinks_to_the_first_wrong_size():
    finding = audit(auditor.target(rms_norm)(drops_a_tail)).findings[0]
    assert (finding.severity, finding.dims) == ("wrong", {"rows": 1, "hidden": 33})
    assert finding.cause == "wrong out[1] when hidden ≥ 33"
    assert finding.exhibit.settings == ["eps = 1e-06"]


def test_a_narrowed_step_is_traced_to_its_line_and_accepted_by_the_line_given():
    def narrows(x, weight, eps):
        scale = scale_of(x, eps).astype(ml_dtypes.bfloat16).astype(np.float32)
        return x * scale * weight, scale

    (finding,) = audit(auditor.target(rms_norm)(narrows)).findings
    assert finding.severity == "precision"
    assert "bfloat16" in finding.cause and "scale = 1 / np.sqrt(squares + eps)" in finding.cause
    assert audit(auditor.target(rms_norm, contract=finding.accept)(narrows)).ok


def test_a_contract_can_forbid_the_references_own_roundings():
    def reference(x, y):
        return (x * y - x).astype(np.float16)

    x, y = np.float16([1 + 2**-10]), np.float16([1 + 2**-10])
    assert auditor.check(reference, reference(x, y), x, y)
    assert not auditor.check(reference, reference(x, y), x, y, contract=Contract(intermediates="accumulator"))


def test_a_nan_where_the_reference_as_written_is_finite_is_a_finding():
    def softplus(x):
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    x = np.float32([100])
    with np.errstate(over="ignore"):
        assert auditor.check(softplus, np.log1p(np.exp(x)), x).kind == "nonfinite"


def test_a_numpy_gradient_is_audited_against_the_chain_rule():
    gradient = auditor.grad(auditor.op("numpy", x="n", y="n")(lambda x, y: np.sin(x) * y))

    @auditor.target(gradient)
    def right(x, y, grad_output):
        return grad_output * y * np.cos(x), grad_output * np.sin(x)

    @auditor.target(gradient)
    def ignores_the_stride(x, y, grad_output):
        packed = np.lib.stride_tricks.as_strided(grad_output, strides=[0 if grad_output.strides[0] < 0 else 4])
        return grad_output * y * np.cos(x), packed * np.sin(x)

    assert audit(right).ok
    assert any("grad_y" in each.cause and "grad_output" in each.cause for each in audit(ignores_the_stride).findings)


def test_a_closure_is_audited_from_an_example_in_a_process_of_its_own(tmp_path, capsys):
    most = 8

    def kernel(x, weight):
        return (x[:, :most] * weight[:most]).sum(axis=-1)

    example = np.ones((3, 5), np.float32), np.ones(5, np.float32)
    result = audit(kernel, reference=lambda x, weight: x @ weight, example=example, isolate=True, out=tmp_path)
    assert '@auditor.op("numpy", x="x_0 x_1", weight="x_1")' in capsys.readouterr().out
    assert result.findings[0].dims == {"x_0": 1, "x_1": 9}
    case = tmp_path / result.findings[0].case
    assert not auditor.replay(case, target=kernel, isolate=False).ok
    assert auditor.replay(case, target=lambda x, weight: x @ weight, isolate=False).ok


def test_a_saved_case_replays_without_its_reference(tmp_path):
    finding = audit(auditor.target(rms_norm)(drops_a_tail), out=tmp_path).findings[0]
    case, fixed = tmp_path / finding.case, rms_norm.__wrapped__
    assert not auditor.replay(case, target=drops_a_tail, isolate=False).ok
    assert auditor.replay(case, target=fixed, isolate=False).ok

    saved = json.loads(case.read_text())
    case.write_text(json.dumps(saved).replace('"sqrt"', '"no_such_step"'))
    with pytest.raises(auditor.UsageError, match="no_such_step"):
        auditor.replay(case, target=fixed, isolate=False)


def test_the_numba_example_needs_no_other_library_and_its_fix_replays(tmp_path):
    result = auditor.audit(ROOT / "examples/rms_norm.py", cases=30, seed=0, device="cpu", out=tmp_path)
    finding = result.findings[0]
    assert finding.dims == {"rows": 1, "hidden": 3}
    assert auditor.replay(tmp_path / finding.case, target=ROOT / "examples/rms_norm_fixed.py", device="cpu").ok


def test_check_takes_a_reference_with_its_own_arguments():
    x, weight = np.float32([[1, 2, 3]]), np.float32([1, 1, 2])
    result = rms_norm(x, weight, 1e-6)
    assert auditor.assert_accurate(rms_norm, result, x, weight, eps=1e-6).constrained == 1
    with pytest.raises(AssertionError, match=r"out\[\d\]\[0,\d\]"):
        auditor.assert_accurate(rms_norm, result, x, weight, eps=1e-2 / 4)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.ones(3, np.float32), "shape"),
        (np.ones(2, np.float16), "cast one of them"),
        ((np.ones(2, np.float32),) * 2, "the result has 2"),
        ([1.0, 2.0], "must be an array"),
    ],
)
def test_a_result_that_does_not_fit_the_reference_is_refused(result, message):
    with pytest.raises(auditor.UsageError, match=message):
        auditor.check(np.exp, result, np.zeros(2, np.float32))


def test_float64_past_the_size_of_a_proof_is_measured():
    x = np.random.default_rng(0).standard_normal((64, 1 << 12))
    right = scipy.special.erfc(x)
    assert auditor.check(lambda x: scipy.special.erfc(x), right, x).constrained > 0.99
    assert not auditor.check(lambda x: scipy.special.erfc(x), right * (1 + 1e-12), x)


def test_an_overflow_is_not_blamed_on_a_narrowing_that_would_excuse_anything():
    @auditor.target(auditor.op("numpy", x="n")(lambda x: x - np.mean(x)))
    def kernel(x):
        return np.where(np.abs(x) > 1e9, np.float32("nan"), x - np.mean(x))

    assert {finding.accept for finding in audit(kernel).findings} == {None}


def test_a_norm_whose_squares_overflow_is_not_said_to_round_to_float16():
    @auditor.target("nrm2", ranks=(1, 2))
    def kernel(x):
        with np.errstate(all="ignore"):
            squares = np.where(np.abs(x) < 2.0**-63, 0, x) ** 2
            return np.abs(x[..., 0]) if x.shape[-1] == 1 else np.sqrt(squares.sum(-1))

    findings = audit(kernel, cases=300).findings
    assert findings and not any("float16" in finding.cause for finding in findings)


@pytest.mark.parametrize(
    ("remainder", "condition"), [(1, "n is 1 more than a multiple of 32, from 33 up"), (0, "n is a multiple of 32")]
)
def test_a_bug_at_one_remainder_of_a_tile_is_one_finding(remainder, condition):
    @auditor.target(auditor.op("numpy", x="n")(lambda x: 2 * x))
    def kernel(x):
        return np.where((np.arange(len(x)) == len(x) - 1) & (len(x) > 1 and len(x) % 32 == remainder), 0, 2 * x)

    assert [finding.cause for finding in audit(kernel, cases=300).findings] == [f"wrong when {condition}"]


def test_a_result_with_all_its_bits_is_not_blamed_on_a_narrow_format():
    @auditor.target(auditor.op("numpy", x=auditor.Tensor("n", between=(-30, 30)))(lambda x: np.log1p(np.exp(x))))
    def kernel(x):
        return np.log(1 + np.exp(x))

    findings = audit(kernel).findings
    assert findings and not any("throughout" in finding.cause for finding in findings)


@pytest.mark.parametrize("factor", [lambda n: 1 + (n > 64) / 128, lambda n: 1 + 1 / 128], ids=["wide", "always"])
def test_a_slightly_wrong_factor_is_not_taken_for_rounding(factor):
    @auditor.op("numpy", x="n", y="n")
    def product(x, y):
        return (x.astype(np.float32) * y.astype(np.float32) * 3 * 5 * 7).astype(x.dtype)

    @auditor.target(product, dtypes=["bfloat16"])
    def kernel(x, y):
        return (x.astype(np.float32) * y.astype(np.float32) * 105 * factor(len(x))).astype(x.dtype)

    findings = audit(kernel, fills=["norm_dist", "full_mantissa"]).findings
    assert findings and not any("as if" in finding.cause for finding in findings)


def test_rounding_at_every_step_is_named_as_such():
    @auditor.op("numpy", x="n", y="n")
    def product(x, y):
        return ((x.astype(np.float32) + 3) * (y.astype(np.float32) + 5) * 7 * x.astype(np.float32)).astype(x.dtype)

    kernel = auditor.target(product, dtypes=["float16"])(lambda x, y: (x + 3) * (y + 5) * 7 * x)
    (finding,) = audit(kernel, fills=["norm_dist"]).findings
    assert finding.severity == "minor" and finding.cause.startswith("rounds every result to float16")


def test_an_axis_that_the_reference_halves_stays_even(capsys):
    def gated(x):
        return x[:, : x.shape[1] // 2] * x[:, x.shape[1] // 2 :]

    result = audit(lambda x: np.multiply(*np.split(x, 2, axis=1)), reference=gated, example=np.ones((3, 8), "f"))
    assert result.ok and 'x="x_0 2*x_1"' in capsys.readouterr().out


def test_a_lambdas_finding_points_at_its_file_and_its_case_says_how_to_replay_it(tmp_path):
    options = {"reference": np.negative, "example": np.ones(3, "f"), "isolate": True, "out": tmp_path, "cases": 5}
    (finding,) = audit(lambda x: -x if len(x) < 3 else x.no_such_method(), **options).findings
    assert "test_findings.py, line" in finding.exhibit.observation
    assert "auditor.replay(case, target=kernel)" in auditor.replay(tmp_path / finding.case).message


@pytest.mark.parametrize(("got", "ok"), [(np.nan, True), (np.inf, True), (1.0, False)])
def test_a_verdict_says_that_a_true_inf_may_be_nan(got, ok):
    verdict = auditor.check(lambda x: x.sum(axis=1), np.float32([got]), np.float32([[np.inf, 1]]))
    assert (verdict.ok, verdict.worst.endswith("true inf   the contract allows inf or nan")) == (ok, True)


def test_a_masked_first_block_of_a_loss_is_found_and_shrunk():
    @auditor.op("numpy", x="rows n", labels=auditor.Tensor("rows", below="n"))
    def loss(x, labels):
        top = x.max(axis=1, keepdims=True)
        return np.log(np.exp(x - top).sum(axis=1)) + (top - np.take_along_axis(x, labels[:, None], 1))[:, 0]

    @auditor.target(loss, limits={"rows": (1, 8), "n": (1, 1100)})
    def kernel(x, labels):
        return np.where(np.isneginf(x[:, :256]).all(axis=1), np.float32("nan"), loss(x, labels))

    (finding,) = auditor.audit(kernel, cases=600, seed=0, isolate=False).findings
    assert finding.dims == {"rows": 1, "n": 257}


@auditor.op("numpy", q="rows n", k="rows n")
def both_doubled(q, k):
    return q * 2, k * 2


def unless_strided(x):
    return x * (2 if x.shape[-1] == 1 or x.strides[-1] == x.itemsize else 3)


def test_a_bug_in_each_output_gives_a_finding_for_each_and_none_for_both_together():
    @auditor.target(both_doubled, limits={"rows": (1, 30), "n": (1, 30)})
    def kernel(q, k):
        return unless_strided(q), unless_strided(k)

    first, second = sorted(finding.cause for finding in audit(kernel, cases=200).findings)
    assert first.startswith("wrong out[0] when q ") and " k " not in first
    assert second.startswith("wrong out[1] when k ") and " q " not in second


def test_one_trigger_that_spoils_two_outputs_gives_one_finding():
    @auditor.op("numpy", x="rows n", a="rows n", b="rows n")
    def two_products(x, a, b):
        return x * a, x * b

    @auditor.target(two_products, limits={"rows": (1, 30), "n": (1, 30)}, dtypes=["float32"])
    def kernel(x, a, b):
        x = x if x.shape[-1] <= 8 else np.zeros_like(x)
        return x * a, x * b

    (finding,) = audit(kernel, cases=200).findings
    assert finding.cause.startswith("wrong out[0] and out[1] when n ")


def test_a_bug_in_one_output_does_not_hide_another_output_that_the_same_inputs_spoil():
    @auditor.target(both_doubled, limits={"rows": (1, 30), "n": (1, 30)})
    def kernel(q, k):
        spoilt = unless_strided(q)
        return spoilt, k * 2 + (k.shape[-1] > 8) * (spoilt - q * 2)

    assert any("out[1]" in finding.cause for finding in audit(kernel, cases=200).findings)


def test_a_nan_from_a_row_of_zeros_is_put_down_to_them():
    @auditor.op("numpy", x=auditor.Tensor("rows n", between=(0, 1)))
    def shares(x):
        return x / (x.sum(-1, keepdims=True) + 1e-30)

    @auditor.target(shares, dtypes=["float32"])
    def kernel(x):
        with np.errstate(all="ignore"):
            return x / (x.sum(-1, keepdims=True) + np.float32(1e-30) * x.any(-1, keepdims=True))

    (finding,) = audit(kernel, cases=300).findings
    assert (finding.cause, finding.passing) == (
        "wrong when x holds a zero",
        "it passes when each zero in x is replaced by 1",
    )
