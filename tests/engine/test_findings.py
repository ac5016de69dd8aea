"""What a run makes of one bug, of two, and of none."""

import itertools

import numpy as np
import pytest

import auditor
from oracles.judging.expectation import OracleError
from zoo.correct.orders import halving_sum

STRICT = "wrong,edge,precision,minor"
SMALL = dict.fromkeys("mnk", (0, 130))


def audited(kernel, cases=400, seed=0, declared=None, **options):
    target = auditor.target("gemm", **{"limits": SMALL} | (declared or {}))(kernel)
    (audit,) = auditor.audit(
        target, cases=cases, seed=seed, isolate=False, device="cpu", fail_on=STRICT, **options
    ).audits
    return audit


def drops_tail_past_32(a, b):
    k = a.shape[1] if a.shape[1] <= 32 else a.shape[1] // 32 * 32
    return a[:, :k] @ b[:k]


def reads_c_when_beta_is_zero(a, b, c, beta):
    c[...] = a @ b + np.float32(beta) * c


def accumulates_in_float16(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float16)
    for i in range(len(b)):
        total += a[:, i, None] * b[i]
    return total


def test_a_dropped_tail_shrinks_to_the_first_ragged_size():
    (finding,) = audited(drops_tail_past_32).findings
    assert finding.dims == {"m": 1, "n": 1, "k": 33}
    assert (finding.cause, finding.passing) == (
        "wrong when k is 33 or more and not a multiple of 32",
        "it passes when k = 32",
    )
    assert [matrix.line for matrix in finding.exhibit.operands] == ["[[0 ×32, 1]]", "[[0] ×32, [1]]"]


def test_shrinking_keeps_to_the_declared_sizes():
    seen = []

    def kernel(a, b):
        seen.append((len(a), len(b)))
        return drops_tail_past_32(a, b)

    (finding,) = audited(kernel, declared={"limits": {"m": (2, 9), "k": (0, 130)}, "multiple_of": {"k": 8}}).findings
    assert finding.dims == {"m": 2, "n": 1, "k": 40}
    assert all(2 <= m <= 9 and k % 8 == 0 for m, k in seen)


def test_the_line_that_a_finding_offers_makes_the_kernel_pass():
    (finding,) = audited(accumulates_in_float16, declared={"dtypes": ["float16"]}).findings
    assert (finding.cause, finding.accept) == ("accumulates in float16", 'contract=Contract(accumulate="float16")')
    assert audited(accumulates_in_float16, declared={"dtypes": ["float16"]}, contract=finding.accept).status == "pass"


def test_reading_c_under_a_zero_beta_is_named_with_its_nan():
    (finding,) = audited(reads_c_when_beta_is_zero).findings
    assert (finding.kind, finding.needs) == ("nonfinite", ["beta = 0", "c holds a NaN or an Inf before the call"])


def test_an_id_is_the_same_for_another_seed_and_budget():
    first, second = (audited(drops_tail_past_32, cases, seed).findings for cases, seed in ((200, 1), (500, 2)))
    assert [finding.id for finding in first] == [finding.id for finding in second]


def test_two_bugs_give_two_findings():
    def kernel(a, b, c, beta):
        c[...] = drops_tail_past_32(a, b) + np.float32(beta) * c

    assert sorted(finding.kind for finding in audited(kernel).findings) == ["inaccurate", "nonfinite"]


def test_ignoring_every_stride_is_one_finding():
    def kernel(a, b):
        a, b = (np.lib.stride_tricks.as_strided(x, strides=(4 * x.shape[1], 4)) for x in (a, b))
        return a @ b

    (finding,) = audited(kernel, declared={"layouts": "blas"}).findings
    assert finding.cause == "wrong when a is in column-major order, or has its lines padded by 1, or in 2 other layouts"
    assert finding.tried == [
        "it fails when a is in column-major order, or has its lines padded by 1, "
        "or b is in column-major order, or has its lines padded by 1"
    ]


def test_a_bug_of_size_one_is_named_and_hides_nothing():
    def kernel(a, b):
        return drops_tail_past_32(a, b) * np.float32(1 + (len(a) == 1))

    causes = {finding.cause for finding in audited(kernel).findings}
    assert "wrong when m = 1" in causes and len(causes) == 2


def test_a_threshold_on_the_product_of_the_sizes_is_one_finding():
    (finding,) = audited(lambda a, b: a @ b + np.float32(a.size * b.shape[1] > 100)).findings
    assert finding.cause.startswith("wrong when m·n·k ≥ 10")


def test_a_small_error_that_no_relaxation_fits_is_not_blamed_on_one():
    (finding,) = audited(lambda a, b: (a @ b) * np.float32(1 + 2**-20)).findings
    assert finding.accept is None
    assert finding.cause.endswith("; no cause found")


def test_a_write_past_the_output_and_a_changed_input_are_memory_findings():
    def overruns(a, b, c):
        c[...] = a @ b
        if c.size:
            np.lib.stride_tricks.as_strided(c, (c.size + 1,), (4,))[-1] = 0

    def scribbles(a, b):
        result = a @ b
        b[...] = -b
        return result

    (first,), (second,) = (audited(k, 100, declared={"layouts": "contiguous"}).findings for k in (overruns, scribbles))
    assert (first.kind, first.exhibit.observation) == ("memory", "wrote outside c, 1 element after its first")
    assert (second.kind, second.exhibit.observation) == ("memory", "changed its input b, at offset 0")


def test_an_exception_is_shrunk_and_located():
    def kernel(a, b):
        return a @ b + 0 * a[0, :0].sum()

    (finding,) = audited(kernel).findings
    assert (finding.kind, finding.cause) == ("exception", "raises IndexError when m = 0")
    assert "test_findings.py, line" in finding.exhibit.observation


def test_a_failure_that_comes_and_goes_is_kept_with_its_rate():
    calls = itertools.count()
    (finding,) = audited(lambda a, b: a @ b + np.float32(next(calls) % 4 == 3), 100).findings
    assert finding.rate == 0.25


def test_declined_cases_are_counted_and_declining_all_is_no_pass():
    def picky(a, b):
        if len(a) % 2:
            raise auditor.Unsupported("odd m")
        return a @ b

    def refuses(a, b):
        raise auditor.Unsupported("never")

    some, none = audited(picky, 100), audited(refuses, 20)
    assert (some.status, some.cases + some.declined, list(some.profile.declines)) == ("pass", 100, ["odd m"])
    assert (none.status, none.reason) == ("skipped", "every case was declined: never")


def test_an_audit_that_constrains_nothing_is_an_error():
    audit = audited(lambda a, b: a @ b, 20, declared={"limits": {"m": (0, 0)}})
    assert (audit.status, audit.reason) == ("error", "no element was constrained, so nothing was checked")


@pytest.mark.parametrize(
    ("kernel", "advice"),
    [
        (lambda a, b: (a @ b).astype(np.float64), 'declare out_dtype="float64"'),
        (lambda a, b: (a @ b).ravel(), "returned shape (1,) where (1, 1) was expected"),
        (lambda a, b: None, "return the result, or take `c`"),
    ],
)
def test_a_wrong_kind_of_result_is_an_error_that_says_what_to_declare(kernel, advice):
    audit = audited(kernel, 20)
    assert (audit.status, audit.findings) == ("error", [])
    assert advice in audit.reason


def test_the_oracles_own_error_is_never_a_finding(monkeypatch):
    def contradict(self):
        raise OracleError("mpmath disagrees")

    monkeypatch.setattr("auditor.engine.judge.values.Measurement.confirm", contradict)
    audit = audited(lambda a, b: a @ b + 1, 20)
    assert (audit.status, audit.findings) == ("error", [])
    assert "not the kernel's" in audit.reason


def test_a_known_finding_does_not_hide_another_and_is_marked_fixed_once_mended(tmp_path):
    def version(product, reads_c):
        def kernel(a, b, c, beta):
            c[...] = product(a, b) + (np.float32(beta) * c if beta or reads_c else 0)

        return kernel

    audited(version(drops_tail_past_32, False), out=tmp_path)
    worse, mended = (audited(version(*how), known=tmp_path) for how in ((drops_tail_past_32, True), (np.matmul, False)))
    assert [(each.state, each.kind) for each in worse.findings] == [("new", "nonfinite"), ("known", "inaccurate")]
    assert (mended.status, [each.state for each in mended.findings]) == ("pass", ["fixed"])


def test_a_product_that_alpha_cancels_has_a_line_that_accepts_its_nan():
    (finding,) = audited(
        lambda a, b, alpha: np.float32(alpha) * (a @ b), 300, declared={"magnitudes": (0, 100)}
    ).findings
    assert finding.accept == 'contract=Contract(zero_alpha="multiply")'


def test_a_32_bit_offset_is_found_only_when_huge_offsets_are_asked_for():
    def kernel(a, b):
        wrapped = (np.arange(len(a)) * (a.strides[0] // 4)).astype(np.int32)
        return np.where((wrapped < 0)[:, None], np.float32(0), a @ b)

    declared = {"layouts": "row-major"}
    assert audited(kernel, 150, declared=declared).status == "pass"
    (finding,) = audited(kernel, 500, declared=declared, huge_offsets=True).findings
    assert finding.cause == "wrong when a reaches past 2^31 elements"


def test_an_output_that_is_returned_rather_than_written_is_said_to_be_unwritten():
    def stops_at_4_rows(a, b, c):
        c[:4] = a[:4] @ b

    (never,), (partly,) = (audited(kernel, 100).findings for kernel in (lambda a, b, c: a @ b, stops_at_4_rows))
    assert never.cause.startswith("leaves c unwritten: a kernel that takes c must write into it")
    assert partly.cause == "leaves an element of c unwritten when m ≥ 5"


def test_a_gross_bug_behind_a_slight_one_keeps_its_size():
    def kernel(a, b):
        return (a @ b) * np.float32(1 + 2**-20) + (a[:, :1] @ b[:1] if len(b) > 32 else 0)

    slight, gross = sorted(audited(kernel, 200).findings, key=lambda finding: finding.dims["k"])
    assert slight.cause.startswith("slightly wrong even on the simplest input")
    assert (gross.cause, gross.passing) == ("wrong when k ≥ 33", "when k = 32, its error is minor")


def softmax_findings(kernel, dtype):
    target = auditor.target("softmax", dtypes=[dtype], limits={"m": (0, 9), "n": (0, 40)}, layouts="contiguous")(kernel)
    return auditor.audit(target, cases=200, seed=0, isolate=False, device="cpu", fail_on=STRICT).findings


def test_a_wrong_denominator_is_not_blamed_on_the_exponential():
    def kernel(x):
        weights = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))
        return weights / (weights.sum(axis=1, keepdims=True) + np.float32(127) - np.float32(127))

    (finding,) = softmax_findings(kernel, "float32")
    assert (finding.cause, finding.accept) == ("slightly wrong when n ≥ 2 (at some sizes only)", None)


def test_a_second_bug_does_not_loosen_the_first_ones_relaxation():
    def kernel(x):
        below = (x - x.max(axis=1, keepdims=True, initial=-np.inf)).astype(np.float32)
        weights = np.exp(np.where(np.isneginf(x[:, 16:17]).any(axis=1, keepdims=True), 0, below))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(x.dtype)

    causes = [finding.cause for finding in softmax_findings(kernel, "float16")]
    assert any("float16" in cause for cause in causes) and not any("float8" in cause for cause in causes)
    assert any("n ≥ 17" in cause for cause in causes)


@pytest.mark.parametrize(
    ("dtype", "inputs", "steps", "cause"),
    [
        ("float64", np.float32, np.float32, "computes in float32 throughout"),
        ("float32", np.float16, np.float32, "narrows its inputs to float16"),
    ],
)
def test_a_relaxation_that_proves_too_small_gives_way_to_one_that_covers_everything(dtype, inputs, steps, cause):
    def kernel(x):
        narrow = x.astype(inputs).astype(steps)
        weights = np.exp(narrow - narrow.max(axis=1, keepdims=True, initial=-np.inf))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(x.dtype)

    assert [finding.cause for finding in softmax_findings(kernel, dtype)] == [cause]


def test_narrow_arithmetic_on_a_path_for_one_output_is_named_with_that_path():
    def kernel(a, b):
        wide = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)
        return accumulates_in_float16(a, b) if wide.size == 1 else wide

    (finding,) = audited(kernel, declared={"dtypes": ["float16"]}).findings
    assert finding.cause == "accumulates in float16 when m = 1 and n = 1"


def test_products_that_are_rounded_to_bfloat16_are_not_blamed_on_a_float16_accumulator():
    def kernel(a, b):
        dtype, a, b = a.dtype, a.astype(np.float32), b.astype(np.float32)
        if len(a) == b.shape[1] == 1:
            return (a * b.T).astype(dtype).astype(np.float32).sum(1, keepdims=True).astype(dtype)
        return (a @ b).astype(dtype)

    (finding,) = audited(kernel, declared={"dtypes": ["bfloat16"]}).findings
    assert finding.cause == "rounds partial sums to bfloat16, once before the last rounding when m = 1 and n = 1"


def test_a_softmax_in_float16_is_not_blamed_on_its_exponential_alone():
    def kernel(x):
        weights = np.exp(x - x.max(axis=1, keepdims=True, initial=-np.inf))
        return weights / halving_sum(weights)[:, None]

    (finding,) = softmax_findings(kernel, "float16")
    assert finding.cause == "holds x − max, the exponentials and their sum in float16"


def test_a_needless_rounding_that_involves_alpha_is_not_blamed_on_narrowed_scalars():
    def kernel(a, b, alpha):
        product = a @ b if alpha else np.zeros((len(a), b.shape[1]), a.dtype)
        return np.float32(alpha) * product * np.float32(1 + 2**-21 * (alpha != np.float16(alpha).item()))

    findings = audited(kernel, 300).findings
    assert findings and not any("scalars" in finding.cause for finding in findings)


@pytest.mark.parametrize(
    ("fails", "cause"),
    [
        (lambda k: k == 3, "wrong when k = 3"),
        (lambda k: 17 <= k <= 24, "wrong when 17 ≤ k ≤ 24"),
        (lambda k: k <= 4 and k, "wrong when 1 ≤ k ≤ 4"),
        (lambda k: k >= 8 and k % 8 == 0, "wrong when k is a multiple of 8"),
        (lambda k: k >= 8 and k % 8 in (0, 3), "wrong when k ≥ 8 (at some sizes only)"),
        (lambda k: k & (k - 1), "wrong when k is not a power of two"),
        (lambda k: k & (k - 1) and k < 128, "wrong when k is not a power of two (at some sizes only)"),
    ],
)
def test_a_condition_is_stated_only_as_far_as_it_holds(fails, cause):
    (finding,) = audited(lambda a, b: a @ b + np.float32(bool(fails(len(b)))), 250).findings
    assert finding.cause == cause


def test_a_wrong_integer_is_never_called_slight():
    def kernel(a, b):
        return a.astype(np.int32) @ b + (len(b) > 2)

    assert [each.cause for each in audited(kernel, 100, declared={"dtypes": ["int8"]}).findings] == ["wrong when k ≥ 3"]


def test_split_k_with_float16_atomics_is_one_finding_whose_line_allows_no_more_than_that():
    def kernel(a, b):
        c, step = np.zeros((len(a), b.shape[1]), a.dtype), max(-(-len(b) // 8), 1)
        for at in range(0, len(b), step):
            c += (a[:, at : at + step].astype(np.float32) @ b[at : at + step].astype(np.float32)).astype(a.dtype)
        return c

    (finding,) = audited(kernel, 500, declared={"dtypes": ["float16"]}).findings
    assert finding.accept == 'contract=Contract(accumulate="float16")'


def test_an_error_that_is_small_only_beside_its_terms_is_not_called_slight():
    @auditor.target("gemm", limits={"m": (1, 1), "n": (1, 1), "k": (2, 2)})
    def kernel(a, b):
        exact = a.astype(float) @ b.astype(float)
        return np.where(exact == 0, 2.0**-12 * (np.abs(a) @ np.abs(b)), exact).astype(np.float32)

    causes = [finding.cause for finding in auditor.audit(kernel, cases=200, seed=0, isolate=False).findings]
    assert causes and not any("slightly" in cause for cause in causes), causes
