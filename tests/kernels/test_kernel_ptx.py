"""Compiles the kernels for a GPU that need not be there. Run as a script, it prints their PTX as JSON."""

import json
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.ptx

HOPPER = (9, 0)
NO_COMPILER = 3
CASES = {
    "float32": "gemm gemv gemmi wide norm attention",
    "float16 bfloat16 float16": "gemm gemv gemmi narrow norm",
    "float8_e8m0fnu float4_e2m1fn float8_e4m3fnuz": "gemm",
    "int8 int8 int32": "gemm",
    "complex128": "gemm",
    "complex64": "gemv gemmi",
    "float64": "narrow",
}


def compile_all():
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
    from numba.cuda import dispatcher

    from auditor.kernels import attention_kernel, gemm_kernels, gemmi_kernel, gemv_kernels, norm_kernels, softmax
    from auditor.kernels.device import cuda
    from oracles.formats import FORMATS

    try:
        for library in ("nvvm", "nvrtc"):  # a machine may have one without the other
            load_nvidia_dynamic_lib(library)
    except DynamicLibNotFoundError:
        sys.exit(NO_COMPILER)
    # `compile_ptx` does not pass its `cc` on to device functions, which ask the device.
    cuda.get_current_device = dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=HOPPER)
    builders = {
        "gemm": [gemm_kernels.direct_kernel, gemm_kernels.tiled_kernel],
        "gemv": [gemv_kernels.sliced_kernel, gemv_kernels.dot_kernel],
        "gemmi": [gemmi_kernel.gemmi_kernel],
        "narrow": [lambda _, x, out, number: softmax.softmax_kernel(x, out, number, softmax.NARROW_RUNS)],
        "wide": [lambda _, x, out, number: softmax.softmax_kernel(x, out, number, softmax.WIDE_RUNS)],
        "norm": [norm_kernels.held_kernel, norm_kernels.strided_kernel],
        "attention": [lambda _, q, out, number: attention_kernel.attention_kernel(q, out, number)],
    }
    listings = {}
    for case, ops in CASES.items():
        a, b, out = (FORMATS[name] for name in (case.split() * 3)[:3])
        kernels = [build(a, b, out, a.accumulator.dtype.type) for op in ops.split() for build in builders[op]]
        listings[case] = {
            each.function.__name__: cuda.compile_ptx(
                each.function, each.signature, cc=HOPPER, launch_bounds=each.launch_bounds
            )[0]
            for each in kernels
        }
    return listings


@cache
def child():
    """In another process, since this one may have the CPU runner installed."""
    return subprocess.run([sys.executable, __file__], capture_output=True, text=True)


@pytest.fixture
def ptx():
    if child().returncode == NO_COMPILER:
        pytest.skip("needs NVVM and NVRTC: install the cu13 extra")
    assert child().returncode == 0, child().stderr
    return json.loads(child().stdout)


@pytest.mark.parametrize("case", CASES)
def test_only_double_precision_formats_use_f64(ptx, case):
    for name, listing in ptx[case].items():
        assert (".f64" in listing) == (case in ("float64", "complex128")), name


def test_the_linear_kernels_leave_no_product_to_be_fused(ptx):
    """A bare `mul` may be fused on one target and not on the other. Decoding has exact ones, so look at the rest."""
    for case in ("float32", "complex64", "complex128"):
        for name, listing in ptx[case].items():
            assert not name.startswith("gem") or ("mul.f32" not in listing and "mul.f64" not in listing), name


def test_the_fast_paths_move_128_bits_at_a_time(ptx):
    assert "ld.shared.v4" in ptx["float32"]["gemm_tiled"]
    assert "ld.global.v4" in ptx["float32"]["gemmi_slabs"]
    assert "ld.global.v4" in ptx["float32"]["gemv_dot"]
    assert "st.global.v4" in ptx["float32"]["softmax_teams"]
    assert "ld.shared.v4" in ptx["float32"]["attention_tiled"]
    assert "ld.global.v4.u32" in ptx["float16 bfloat16 float16"]["norm_held"]


if __name__ == "__main__":
    json.dump(compile_all(), sys.stdout)
