"""The built-in kernels under the auditor: on the GPU if there is one, and otherwise on the CPU runner."""

from pathlib import Path

import pytest

import auditor
from oracles.formats import FORMATS

EXAMPLES = Path(__file__).parents[2] / "examples"


def statuses(target, **options):
    result = auditor.audit(target, seed=0, **options)
    return {audit.dtype: audit.reason or [finding.cause for finding in audit.findings] for audit in result.audits}


def test_gemm_passes_in_each_format_but_the_4_bit_integers():
    names = [name for name, fmt in FORMATS.items() if fmt.stored and name not in ("int4", "uint4")]
    assert len(names) == 17
    assert statuses("numba.gemm", dtypes=names, cases=80) == {name: [] for name in names}


@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        ("gemv", "complex64"),
        ("gemv", "float16"),
        ("gemmi", "float32"),
        ("softmax", "bfloat16"),
        ("scaled_gemm", "float8_e4m3fn"),
    ],
)
def test_the_other_kernels_pass_with_huge_offsets_too(target, dtype):
    assert statuses(f"numba.{target}", dtypes=dtype, cases=250, huge_offsets=True) == {dtype: []}


def test_the_examples_bug_is_found_and_its_fix_passes(tmp_path):
    (finding,) = auditor.audit(EXAMPLES / "tiled_gemm.py", cases=150, seed=0, out=tmp_path).findings
    assert finding.dims == {"m": 1, "n": 1, "k": 17}
    assert auditor.replay(tmp_path / finding.case, device="cpu").status == "still failing"
    assert auditor.replay(tmp_path / finding.case, target=EXAMPLES / "tiled_gemm_fixed.py").status == "fixed"
    assert auditor.audit(EXAMPLES / "tiled_gemm_fixed.py", cases=150, seed=0).ok


def test_a_kernel_may_apply_block_scales_before_it_multiplies():
    assert not auditor.audit("numba.scaled_gemm_mx", dtypes=["float32"], cases=256, seed=0, workers=1).findings
