"""What a kernel is handed. The references here index memory as BLAS's documentation says, and nothing else."""

import numpy as np
import pytest

import auditor

LIMITS = dict.fromkeys("mnk", (0, 40))


def audited(op, kernel, cases=250, **declared):
    dims = {"gemv": "mn", "softmax": "mn"}.get(op, "mnk")
    target = auditor.target(op, **{"limits": {dim: LIMITS[dim] for dim in dims}} | declared)(kernel)
    (audit,) = auditor.audit(target, cases=cases, seed=0, isolate=False, device="cpu").audits
    return audit


def places(rows, columns, ld, order):
    i, j = np.ogrid[:rows, :columns]
    return i + j * ld if order == "column" else i * ld + j


def operand(buffer, trans, rows, columns, ld, order):
    if trans == "N":
        return buffer[places(rows, columns, ld, order)]
    stored = buffer[places(columns, rows, ld, order)]
    return stored.conj().T if trans == "C" else stored.T


def combined(alpha, a, b, beta, c):
    wide = np.result_type(a, np.float64)
    return (alpha * (a.astype(wide) @ b) if alpha else 0) + (beta * c.astype(wide) if beta else 0)


@pytest.mark.parametrize(("order", "dtype"), [("column", "complex64"), ("row", "float32")])
def test_a_reference_gemm_passes_in_blas_form(order, dtype):
    seen = set()

    def gemm(transa, transb, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, batch_count):
        seen.update([transa, transb, stride_a and "strided"])
        for i in range(batch_count):
            left = operand(a[i * stride_a :], transa, m, k, lda, order)
            right = operand(b[i * stride_b :], transb, k, n, ldb, order)
            at = i * stride_c + places(m, n, ldc, order)
            c[at] = combined(alpha, left, right, beta, c[at])

    audit = audited("gemm", gemm, dtypes=[dtype], order=order, limits=LIMITS | {"batch": (0, 4)})
    assert (audit.status, seen) == ("pass", {"N", "T", "C", 0, "strided"})


def test_a_reference_gemv_passes_with_its_stored_shape_negative_increments_and_quick_return():
    increments = set()

    def along(length, inc):
        increments.add(inc)
        return np.arange(length) * inc + (1 - length) * min(inc, 0)

    def gemv(transa, m, n, alpha, a, lda, x, incx, beta, y, incy):
        if m and n:
            rows, columns = (m, n) if transa == "N" else (n, m)
            at = along(rows, incy)
            y[at] = combined(
                alpha, operand(a, transa, rows, columns, lda, "column"), x[along(columns, incx)], beta, y[at]
            )

    assert audited("gemv", gemv).status == "pass"
    assert {-1, 1, 2} <= increments


def test_a_gemvs_limits_hold_for_its_stored_shape_too():
    def gemv(transa, m, n, a, lda, x, y):
        assert m <= 4
        rows, columns = (m, n) if transa == "N" else (n, m)
        y[:rows] = operand(a, transa, rows, columns, lda, "column") @ x[:columns]

    assert audited("gemv", gemv, 120, limits={"m": (0, 4), "n": (0, 40)}).status == "pass"


def test_what_the_blas_form_does_not_name_is_packed():
    def gemm(m, n, k, a, lda, b, c):
        left = a[: lda * k].reshape(k, lda).T[:m]
        if m and n:
            c[: m * n] = (left @ b[: k * n].reshape(n, k).T).T.ravel()

    assert audited("gemm", gemm).status == "pass"


@pytest.mark.parametrize(
    ("declared", "holds"),
    [
        ({"layouts": "contiguous"}, lambda a, b: a.flags.c_contiguous and a.ctypes.data % 256 == 0),
        ({"layouts": "row-major"}, lambda a, b: a.strides[1] == b.strides[1] == 4),
        (
            {"layouts": {"a": "column-major", "b": "contiguous"}},
            lambda a, b: a.strides[0] == 4 and b.flags.c_contiguous,
        ),
        ({"layouts": "blas"}, lambda a, b: min(a.strides) == 4),
        ({"layouts": "blas", "align": 16}, lambda a, b: a.ctypes.data % 16 == 0 and max(a.strides) % 16 == 0),
        ({"layouts": "contiguous", "align": 8}, lambda a, b: a.flags.c_contiguous and a.ctypes.data % 8 == 0),
    ],
)
def test_only_the_declared_layouts_arrive(declared, holds):
    def kernel(a, b):
        assert holds(a, b)
        return a @ b

    assert audited("gemm", kernel, 150, **declared).status == "pass"


@pytest.mark.parametrize(
    ("declared", "kind"),
    [
        ({}, float),
        ({"dtypes": ["int8"]}, int),
        ({"dtypes": ["complex64"]}, complex),
        ({"arrays": "numba", "dtypes": ["bfloat16"]}, np.float32),
        ({"scalars": "device"}, np.ndarray),
    ],
)
def test_scalars_arrive_as_declared(declared, kind):
    kinds = set()

    def kernel(a, b, alpha):
        kinds.add(type(alpha))
        raise auditor.Unsupported

    audited("gemm", kernel, 20, **declared)
    assert kinds == {kind}


def test_without_beta_the_output_arrives_poisoned():
    def accumulates(a, b, c):
        c += a @ b

    assert [finding.cause for finding in audited("gemm", accumulates).findings] == [
        "wrong when c holds a nonzero value before the call"
    ]


@pytest.mark.parametrize("scales", ["tensor", "row"])
def test_scaled_float8_passes_and_swapped_scales_do_not(scales):
    def kernel(a, b, scale_a, scale_b):
        return (a.astype(np.float32) * scale_a[:, None]) @ (b.astype(np.float32) * scale_b)

    def one_scale(a, b, scale_a, scale_b):
        return kernel(a, b, scale_a, scale_b * 0 + 1)

    declared = {"dtypes": [{"a": "float8_e4m3fn", "b": "float8_e5m2", "out": "float32"}], "scales": scales}
    assert [audited("gemm", each, 150, **declared).status for each in (kernel, one_scale)] == ["pass", "fail"]


def test_a_softmax_that_takes_an_axis_is_given_each_one():
    def kernel(x, axis):
        weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
        return weights / weights.sum(axis, keepdims=True)

    assert audited("softmax", kernel, batched=True, limits={"m": (0, 9), "n": (0, 9), "batch": (0, 3)}).status == "pass"
    assert audited("softmax", lambda x, axis: kernel(x, -1)).status == "fail"


def test_validation_sends_each_kind_of_invalid_call():
    refused = set()

    def gemv(m, n, a, lda, x, incx, y):
        problems = {
            "m": m < 0,
            "n": n < 0,
            "lda": lda < m,
            "incx": incx == 0,
            "a": a is None,
            "x": x is None,
            "y": y is None,
        }
        if any(problems.values()):
            refused.update(name for name, wrong in problems.items() if wrong)
            raise auditor.InvalidArgument
        y[:m] = a[places(m, n, lda, "column")] @ x[np.arange(n) * incx + (1 - n) * min(incx, 0)]

    assert audited("gemv", gemv, cases=500, validates=True).status == "pass"
    assert refused == {"m", "n", "lda", "incx", "a", "x", "y"}
