import numpy as np
import pytest

from auditor.errors import InvalidArgument, UsageError
from auditor.kernels.device import cuda
from auditor.kernels.gemm import gemm
from auditor.kernels.gemmi import gemmi
from auditor.kernels.gemv import gemv
from auditor.kernels.softmax import softmax

FLOAT32 = dict.fromkeys(("a", "b", "x", "values", "out"), "float32")

# A fault for each check, in the order in which the checks come.
FAULTS = {
    gemm: {"transa": "n", "transb": "X", "m": -1, "n": -1, "k": -1, "batch_count": -1, "lda": 1, "ldb": 1, "ldc": 1}
    | dict.fromkeys(("beta", "alpha", "c", "a", "b")),
    gemv: {"transa": "X", "m": -1, "n": -1, "lda": 1, "incx": 0, "incy": 0, "batch_count": -1}
    | dict.fromkeys(("alpha", "beta", "y", "a", "x")),
    gemmi: {"m": -1, "n": -1, "k": -1, "nnz": -1, "alpha": None, "a": None, "lda": 1}
    | dict.fromkeys(("values", "col_ptr", "row_ind", "beta", "c"))
    | {"ldc": 1},
}


def ones(dtype=np.float32, shape=4):
    return cuda.to_device(np.ones(shape, dtype))


def call(function, out, **changes):
    """A valid call on 2 × 2 matrices of ones, but for the changes."""
    arguments = {
        "m": 2,
        "n": 2,
        "alpha": np.float32(1),
        "a": ones(),
        "lda": 2,
        "beta": np.float32(3),
        "formats": FLOAT32,
    }
    if function is gemmi:
        sparse = {"nnz": 2, "values": ones(), "col_ptr": cuda.to_device(np.int32([0, 1, 2])), "row_ind": ones(np.int32)}
        arguments |= sparse | {"k": 2, "c": out, "ldc": 2}
    else:
        arguments |= {"transa": "N", "stride_a": 0, "batch_count": 1}
    if function is gemm:
        arguments |= {"transb": "N", "k": 2, "b": ones(), "ldb": 2, "stride_b": 0, "c": out, "ldc": 2, "stride_c": 0}
    if function is gemv:
        arguments |= {"x": ones(), "incx": 1, "stride_x": 0, "y": out, "incy": 1, "stride_y": 0}
    function(**arguments | changes)
    return out.copy_to_host().tolist()


@pytest.mark.parametrize("function", FAULTS)
def test_the_first_fault_is_named_and_nothing_is_written(function):
    faults, out = list(FAULTS[function].items()), ones()
    for first, (name, _) in enumerate(faults):
        with pytest.raises(InvalidArgument, match=f"^{name} "):
            call(function, out, **dict(faults[first:]))
    assert out.copy_to_host().tolist() == [1] * 4


@pytest.mark.parametrize(
    ("function", "size"),
    [(gemm, "m"), (gemm, "n"), (gemm, "batch_count"), (gemv, "m"), (gemv, "n"), (gemv, "batch_count"), (gemmi, "n")],
)
def test_an_empty_call_needs_no_pointers_and_writes_nothing(function, size):
    assert call(function, ones(), **{size: 0}, alpha=None, a=None, beta=None) == [1] * 4


def test_only_gemm_allows_a_leading_dimension_of_zero():
    call(gemm, ones(), m=0, lda=0, ldc=0)
    with pytest.raises(InvalidArgument, match="lda is 0; it must be at least 1"):
        call(gemv, ones(), m=0, lda=0)


@pytest.mark.parametrize("function", [gemm, gemmi])
def test_k_of_zero_scales_c_and_needs_neither_alpha_nor_a(function):
    assert call(function, ones(), k=0, alpha=None, a=None) == [3] * 4


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(("function", "output"), [(gemm, "c"), (gemv, "y")])
def test_the_scalars_decide_which_buffers_are_needed(function, output, on_device):
    zero, one = (cuda.to_device(np.float32([x])) if on_device else np.float32(x) for x in (0, 1))
    assert call(function, ones(), alpha=zero, a=None)[0] == 3
    call(function, ones(), alpha=zero, beta=one, a=None, **{output: None})
    with pytest.raises(InvalidArgument, match="a is None"):
        call(function, ones(), alpha=one, a=None)


@pytest.mark.parametrize(
    ("function", "formats", "message"),
    [
        (gemm, {"out": "int32"}, "cannot mix real float32 with integer int32"),
        (gemm, {"out": "float8_e8m0fnu"}, "cannot write float8_e8m0fnu"),
        (gemv, {"x": "float8_e5m2"}, "does not take float8_e5m2"),
    ],
)
def test_a_meaningless_pairing_is_refused_by_name(function, formats, message):
    with pytest.raises(UsageError, match=message):
        call(function, ones(), formats=FLOAT32 | formats)


def test_arrays_must_fit_their_formats_and_shapes():
    with pytest.raises(InvalidArgument, match="a is an array of float16"):
        call(gemm, ones(), a=ones(np.float16))
    with pytest.raises(InvalidArgument, match="scale_a has shape"):
        call(gemm, ones(), scale_a=ones())
    with pytest.raises(InvalidArgument, match="they must be the same"):
        softmax(ones(shape=(2, 3)), ones(shape=(3, 2)), FLOAT32)
