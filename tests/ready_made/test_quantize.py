"""Quantisation, against gfloat's MX blocks and at its ties."""

import gfloat
import gfloat.formats
import numpy as np
import pytest

import auditor
from auditor.ops.library.formulas.quantization import quantize

F32 = np.float32
MX = {
    "mxfp8_e4m3": gfloat.formats.format_info_mxfp8_e4m3,
    "mxfp8_e5m2": gfloat.formats.format_info_mxfp8_e5m2,
    "mxfp6_e2m3": gfloat.formats.format_info_mxfp6_e2m3,
    "mxfp6_e3m2": gfloat.formats.format_info_mxfp6_e3m2,
    "mxfp4": gfloat.formats.format_info_mxfp4_e2m1,
    "mxint8": gfloat.formats.format_info_mxint8,
}


@pytest.mark.parametrize("to", MX)
def test_mx_blocks_are_gfloat_s(to):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((24, 64)) * 2.0 ** rng.integers(-100, 100, (24, 1))).astype(F32)
    blocks = [
        gfloat.quantize_block(MX[to], each, gfloat.compute_scale_amax) for each in x.astype(float).reshape(-1, 32)
    ]
    values, scales = quantize(x, to, None, 0.0, "floor")
    unit = 2.0**-6 if to == "mxint8" else 1
    ours = values.astype(float) * scales.astype(float).repeat(32, -1) * unit
    np.testing.assert_array_equal(ours, np.reshape(blocks, x.shape))
    assert auditor.check("quantize", (values, scales), x, to=to)
    assert not auditor.check("quantize", (values, (2 * scales.astype(F32)).astype(scales.dtype)), x, to=to)


@pytest.mark.parametrize(("x", "legal"), [(2.5, {2, 3}), (2.5000002, {2, 3}), (2.501, {3}), (2.499, {2})])
def test_either_neighbour_is_legal_only_at_a_near_tie(x, legal):
    row, scale = np.array([[127 * 0.3, x * 0.3]], F32), np.array([0.3], F32)
    assert {q for q in range(6) if auditor.check("quantize", (np.array([[127, q]], np.int8), scale), row)} == legal


def by_row(x, rounding):
    scales = np.abs(x).max(-1) / F32(127)
    return np.clip(rounding(x * (1 / np.where(scales > 0, scales, 1))[:, None]), -127, 127).astype(np.int8), scales


@pytest.mark.parametrize(("rounding", "severities"), [(np.rint, set()), (np.trunc, {"wrong"})])
def test_a_kernel_must_round_to_nearest(rounding, severities):
    kernel = auditor.target("quantize")(lambda x: by_row(x, rounding))
    findings = auditor.audit(kernel, cases=80, seed=0, isolate=False).findings
    assert {each.severity for each in findings} - {"edge"} == severities
