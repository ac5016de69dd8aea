"""Functions of one value, run on every value of their format."""

import mpmath
import numpy as np
import pytest

import auditor
from auditor.errors import UsageError
from oracles.arithmetic.error_function import erf
from oracles.programs.exact import from_float


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 20, "seed": 0, "isolate": False, "device": "cpu"} | options)


def exp(x):
    return np.exp(x.astype(np.float64)).astype(x.dtype)


@pytest.mark.parametrize(("dtype", "count"), [("float16", 1 << 16), ("float8_e5m2", 1 << 8)])
def test_every_code_of_a_small_format_is_run(dtype, count, tmp_path):
    seen = set()

    @auditor.target("exp", dtypes=[dtype])
    def kernel(x):
        seen.update(x.view(f"u{x.itemsize}").ravel().tolist())
        return exp(x)

    result = audit(kernel, out=tmp_path)
    (table,) = result.audits[0].tables
    assert result.ok and len(seen) == table.covered == table.values == count
    assert table.correctly_rounded == 1 and 0.4 < table.worst.ulps <= 0.5
    assert "against the argument" in (tmp_path / "report.html").read_text()


def test_one_wrong_value_among_them_all_is_found():
    odd = np.float16(3.139)
    result = audit(auditor.target("exp", dtypes=["float16"])(lambda x: np.where(x == odd, 23, exp(x))))
    (table,), (finding,) = result.audits[0].tables, result.findings
    assert table.wrong == 1 and np.float16(table.worst.argument) == odd
    assert finding.dims == {"rows": 1, "n": 1}


@pytest.mark.parametrize("wrong", [0, 1])
def test_every_float32_value_in_a_range_is_run_when_asked(wrong):
    @auditor.op("numpy", x=auditor.Tensor("n", between=(1, 1.125)))
    def reference(x):
        return np.exp(x)

    kernel = auditor.target(reference)(lambda x: exp(x) + wrong * (x == np.float32(1.0987654)).astype(x.dtype))
    result = audit(kernel, exhaustive=True)
    (table,) = result.audits[0].tables
    assert (table.covered, table.wrong, len(result.findings)) == ((1 << 20) + 1, wrong, wrong)


def test_only_a_function_of_one_value_has_a_table():
    assert not audit(auditor.target("cumsum", dtypes=["float16"])(lambda x: x)).audits[0].tables
    with pytest.raises(UsageError, match="only a function of one value"):
        audit(auditor.target("gemm")(lambda a, b: a @ b), exhaustive=True)


def test_erf_in_long_double_is_right_to_its_last_bits():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-8, 8, 2000), 2.0 ** rng.uniform(-1000, 0, 200), np.arange(1, 900, 2) / 128])
    with mpmath.workprec(120):
        pairs = zip(x.tolist(), erf(x.astype(np.longdouble)), strict=True)
        worst = max(abs(mpmath.mpf(from_float(got)) / mpmath.erf(each) - 1) for each, got in pairs)
    assert worst < 4 * float(np.finfo(np.longdouble).eps)
    np.testing.assert_array_equal(erf(np.array([np.inf, -np.inf, np.nan, 0], np.longdouble)), [1, -1, np.nan, 0])
