"""Each library's arrays are real views of the arena, in every format that the library has."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

import auditor
from auditor import hostcuda
from auditor.targets.arrays import library_named, library_of, on_gpu, to_host
from oracles.formats import FORMATS
from strategies.buffers import lay_out
from strategies.layouts import COLUMN_MAJOR, Layout

gpu = pytest.mark.gpu
PLACES = [
    pytest.param(("torch", False), id="torch-cpu"),
    pytest.param(("jax", False), id="jax-cpu"),
    pytest.param(("torch", True), id="torch-gpu", marks=gpu),
    pytest.param(("cupy", True), id="cupy-gpu", marks=gpu),
    pytest.param(("jax", True), id="jax-gpu", marks=gpu),
]
STORED = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "int8"]
SCATTERED = Layout(order=COLUMN_MAJOR, pad=3, step=2, offset=1)


@pytest.fixture(params=PLACES)
def place(request):
    pytest.importorskip(request.param[0])
    return request.param


def placed(arrays, values, layout):
    arena = lay_out({"a": (values, layout)})
    arrays.reserve(arena.size)
    arrays.write(0, arena.image)
    view = arrays.view(arena.views["a"])
    arrays.synchronize()
    return view, arena


def counting(name):
    return np.arange(1, 7).reshape(2, 3).astype(name)


@pytest.mark.parametrize("name", STORED)
def test_values_cross_bit_for_bit(place, name):
    arrays = library_named(*place)
    back = arrays.to_host(placed(arrays, counting(name), SCATTERED)[0], FORMATS[name])
    assert (back.dtype.name, back.tobytes()) == (name, counting(name).tobytes())


def test_a_strategy_gives_the_librarys_own_arrays(place):
    name, on_device = place

    @settings(max_examples=10, deadline=None, database=None, derandomize=True)
    @given(auditor.strategies.operands("rms_norm", "float16", arrays=name, device="cuda" if on_device else "cpu"))
    def check(operands):
        x = operands["x"]
        assert (library_of(x), on_gpu(x), to_host(x).dtype) == (name, on_device, np.float16)

    check()


@gpu
def test_making_inputs_leaves_numba_on_the_gpu():
    operands = next(auditor.inputs("rms_norm", rows=2, n=3, arrays="numba"))
    assert on_gpu(operands["x"]) and not hostcuda.installed()


@pytest.mark.parametrize("layout", [SCATTERED, Layout(reversed=(-1, -2), pad=1)], ids=["scattered", "reversed"])
def test_a_write_through_the_view_lands_in_the_arena(place, layout):
    if place[0] == "jax" or (place[0] == "torch" and layout.reversed):
        pytest.skip("the library cannot express it")
    arrays = library_named(*place)
    view, arena = placed(arrays, counting("float32"), layout)
    view[1, 2] = 99
    arena.views["a"].of(arena.image)[1, 2] = 99
    assert np.array_equal(arrays.read(0, arena.size), arena.image)


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_check_takes_the_librarys_own_arrays(place, name):
    arrays = library_named(*place)
    x = placed(arrays, counting(name), Layout())[0]
    squares = x[:, :1] * x[:1]
    assert auditor.check("gemm", squares, a=x[:, :1], b=x[:1])
    with pytest.raises(AssertionError, match=r"(?s)ULP.*got .*true .*allows .*no cause found"):
        auditor.assert_accurate("gemm", squares + squares, a=x[:, :1], b=x[:1])


def test_the_device_is_named_truthfully(place):
    assert (library_named(*place).device == "CPU") == (not place[1])


def test_a_tensor_comes_to_the_host_whatever_its_flags():
    torch = pytest.importorskip("torch")
    assert to_host(torch.tensor([1.5], dtype=torch.bfloat16, requires_grad=True)).tolist() == [1.5]
    assert to_host(torch.tensor([1 + 2j]).conj()).tolist() == [1 - 2j]
    assert to_host(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]
    assert to_host(torch.tensor(2.0).to(torch.float8_e5m2)).item() == 2


def test_a_build_without_cuda_never_stands_in_for_the_gpu(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(auditor.errors.Unavailable, match="install a CUDA build"):
        library_named("torch", gpu=True)


def test_jax_keeps_its_own_default_types_after_a_float64_call():
    jax = pytest.importorskip("jax")
    placed(library_named("jax", gpu=False), counting("float64"), Layout())
    assert jax.numpy.zeros(1).dtype == np.float32


def test_listing_the_targets_imports_no_array_library():
    script = (
        "import sys; from auditor.targets import builtin; builtin.matching('*');"
        "print(sorted({'torch', 'jax', 'cupy', 'triton', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


STICKY = """
import sys, cupy
from auditor.targets.arrays import library_named

arrays = library_named(sys.argv[1], gpu=True)
arrays.synchronize()
cupy.RawKernel('extern "C" __global__ void f(int *null) { *null = 1; }', "f")((1,), (1,), (0,))
for _ in range(2):
    try:
        arrays.synchronize()
    except Exception:
        print("raised", flush=True)
"""


@gpu
@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_a_sticky_cuda_error_surfaces_and_stays(library):
    for needed in ("cupy", library):
        pytest.importorskip(needed)
    run = subprocess.run([sys.executable, "-c", STICKY, library], capture_output=True, text=True)
    assert run.stdout.split() == ["raised", "raised"], run.stderr
