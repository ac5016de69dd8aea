"""Time the built-in kernels beside the vendor's: `python benchmarks/kernel_speed.py [NAME...]`.

Needs an NVIDIA GPU and PyTorch, which also supplies cuBLAS and cuSPARSE. Where the vendor has several ways to solve a
problem, each is timed and the fastest counts. Every result is compared with a float64 one before it is timed.
A problem is in float32 unless its name gives another format.
"""

import ctypes
import statistics
import sys
import warnings
from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from auditor.kernels.attention import attention
from auditor.kernels.device import cuda
from auditor.kernels.gemm import gemm
from auditor.kernels.gemmi import gemmi
from auditor.kernels.gemv import gemv
from auditor.kernels.norms import layer_norm, rms_norm
from auditor.kernels.softmax import softmax

Call = Callable[[], object]

FORMATS = dict.fromkeys(("a", "b", "q", "x", "values", "out"), "float32")
ONE, ZERO = np.float32(1), np.float32(0)
SPMM_ALGORITHMS = {"DEFAULT": 0, "CSR_ALG1": 4, "CSR_ALG2": 6, "CSR_ALG3": 12}


@dataclass
class Problem:
    ours: Call
    peers: dict[str, Call]
    out: torch.Tensor
    """What every call writes, unless it returns its result."""
    expected: torch.Tensor
    work: float
    unit: str


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda")


def device_array(tensor: torch.Tensor) -> Any:
    return cuda.as_cuda_array(tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor)


def flat(tensor: torch.Tensor) -> Any:
    return device_array(tensor.view(-1))


def pointer(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def checked(function: Any, *arguments: Any) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} returned status {status}")


def gemm_problem(transa: str, transb: str, n: int = 4096) -> Problem:
    # A row-major tensor is its transpose in column-major order, so PyTorch computes cᵀ = op(b)ᵀ @ op(a)ᵀ.
    a, b, c = random(n, n), random(n, n), random(n, n)
    left, right = b if transb == "N" else b.T, a if transa == "N" else a.T
    ours = partial(gemm, transa, transb, n, n, n, ONE, flat(a), n, 0, flat(b), n, 0, ZERO, flat(c), n, 0, 1, FORMATS)
    peers: dict[str, Call] = {"cuBLAS sgemm": partial(torch.mm, left, right, out=c)}
    return Problem(ours, peers, c, left.double() @ right.double(), 2 * n**3, "TFLOP/s")


def gemv_problem(trans: str, n: int, batch: int) -> Problem:
    a, x, y = random(batch, n, n), random(batch, n, 1), random(batch, n, 1)
    matrix = a.mT if trans == "N" else a
    ours = partial(gemv, trans, n, n, ONE, flat(a), n, n * n, flat(x), 1, n, ZERO, flat(y), 1, n, batch, FORMATS)
    cublas = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}")
    head = c_void_p(torch.cuda.current_blas_handle()), int(trans == "T"), n, n, byref(c_float(1))
    operands = pointer(a), n, c_int64(n * n), pointer(x), 1, c_int64(n), byref(c_float(0)), pointer(y), 1, c_int64(n)
    peers: dict[str, Call] = {
        "cuBLAS sgemvStridedBatched": partial(checked, cublas.cublasSgemvStridedBatched, *head, *operands, batch),
        "cuBLAS through torch.bmm": partial(torch.bmm, matrix, x, out=y),
    }
    if batch == 1:
        peers["cuBLAS sgemv"] = partial(torch.mv, matrix[0], x.view(-1), out=y.view(-1))
    return Problem(ours, peers, y, matrix.double() @ x.double(), 4 * batch * n * (n + 2), "TB/s")


def softmax_problem(m: int, n: int) -> Problem:
    x, out = random(m, n), random(m, n)
    ours = partial(softmax, device_array(x), device_array(out), FORMATS)
    peers: dict[str, Call] = {"torch.softmax": partial(torch.softmax, x, 1, out=out)}
    return Problem(ours, peers, out, x.double().softmax(1), 8 * m * n, "TB/s")


def norm_problem(kernel: Callable[..., None], dtype: str, m: int = 32768, n: int = 4096) -> Problem:
    shapes = {"x": (m, n), "out": (m, n), "weight": (n,)} | ({"bias": (n,)} if kernel is layer_norm else {})
    tensors = {name: random(*shape).to(getattr(torch, dtype)) for name, shape in shapes.items()}
    arrays = {name: device_array(tensor) for name, tensor in tensors.items()}
    ours = partial(kernel, **arrays, formats=dict.fromkeys(shapes, dtype), eps=1e-5)
    x, out, *weights = tensors.values()
    peer = getattr(torch.nn.functional, kernel.__name__)
    peers: dict[str, Call] = {f"F.{kernel.__name__}": partial(peer, x, (n,), *weights, eps=1e-5)}
    expected = peer(x.double(), (n,), *(each.double() for each in weights), eps=1e-5)
    return Problem(ours, peers, out, expected, 2 * x.nbytes, "TB/s")


def attention_problem(batch: int = 4, heads: int = 16, length: int = 2048, d: int = 64) -> Problem:
    q, k, v, out = tensors = [random(batch, heads, length, d) for _ in range(4)]
    ours = partial(attention, *map(device_array, tensors), FORMATS)
    peer = torch.nn.functional.scaled_dot_product_attention
    peers: dict[str, Call] = {"F.scaled_dot_product_attention": partial(peer, q, k, v)}
    return Problem(ours, peers, out, peer(q.double(), k.double(), v.double()), 4 * q.numel() * length, "TFLOP/s")


def spmm(algorithm: int, csr: tuple[torch.Tensor, ...], dense: torch.Tensor, out: torch.Tensor) -> Call:
    """out = csr @ dense on square row-major matrices, cuSPARSE's preferred layout, with all set-up done beforehand."""
    library = ctypes.CDLL("libcusparse.so.12")
    handle, sparse, right, result = (c_void_p() for _ in range(4))
    n, index32, float32, row_major = c_int64(len(dense)), 2, 0, 2
    checked(library.cusparseCreate, byref(handle))
    arrays = (c_int64(len(csr[2])), *map(pointer, csr))
    checked(library.cusparseCreateCsr, byref(sparse), n, n, *arrays, index32, index32, 0, float32)
    checked(library.cusparseCreateDnMat, byref(right), n, n, n, pointer(dense), float32, row_major)
    checked(library.cusparseCreateDnMat, byref(result), n, n, n, pointer(out), float32, row_major)
    arguments = handle, 0, 0, byref(c_float(1)), sparse, right, byref(c_float(0)), result, float32, algorithm
    size = c_size_t()
    checked(library.cusparseSpMM_bufferSize, *arguments, byref(size))
    workspace = torch.empty(size.value + 1, dtype=torch.uint8, device="cuda")
    checked(library.cusparseSpMM_preprocess, *arguments, pointer(workspace))
    return lambda: checked(library.cusparseSpMM, *arguments, pointer(workspace))


def gemmi_problem(n: int = 4096, density: float = 0.02) -> Problem:
    # cᵀ = Bᵀ @ aᵀ on the same bytes: B's CSC arrays are Bᵀ's CSR arrays.
    a, c, bt = random(n, n), random(n, n), random(n, n) * (torch.rand(n, n, device="cuda") < density)
    stored = bt.to_sparse_csr()
    col_ptr, row_ind, values = csr = stored.crow_indices().int(), stored.col_indices().int(), stored.values()
    operands = flat(a), n, flat(values), flat(col_ptr), flat(row_ind)
    ours = partial(gemmi, n, n, n, len(values), ONE, *operands, ZERO, flat(c), n, FORMATS)
    peers = {f"cuSPARSE SpMM {name}": spmm(code, csr, a, c) for name, code in SPMM_ALGORITHMS.items()}
    return Problem(ours, peers, c, bt.double() @ a.double(), 2 * len(values) * n, "TFLOP/s")


PROBLEMS: dict[str, Callable[[], Problem]] = {
    **{f"gemm {ta}{tb} 4096³": partial(gemm_problem, ta, tb) for ta in "NT" for tb in "NT"},
    **{f"gemv {trans} 16384²": partial(gemv_problem, trans, 16384, 1) for trans in "NT"},
    **{f"gemv {trans} 512 × 512²": partial(gemv_problem, trans, 512, 512) for trans in "NT"},
    "softmax 32768 × 4096": partial(softmax_problem, 32768, 4096),
    "softmax 1,000,000 × 16": partial(softmax_problem, 1_000_000, 16),
    "gemmi 4096³ at 2%": gemmi_problem,
    **{
        f"{kernel.__name__} 32768 × 4096 {dtype}": partial(norm_problem, kernel, dtype)
        for kernel in (layer_norm, rms_norm)
        for dtype in ("float64", "float32", "float16", "bfloat16")
    },
    "attention 4 × 16 × 2048 × 64": attention_problem,
}


def seconds(call: Call, queued: int, rounds: int = 7) -> float:
    """The median time a call, by device events around `queued` calls issued to an idle GPU."""
    times = []
    for _ in range(rounds):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
        for _ in range(queued):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / queued)
    return statistics.median(times)


def measure(problem: Problem, call: Call) -> tuple[float, float]:
    """Seconds a call in a queue of 20, where launches overlap the work, and alone, where they add to it."""
    for _ in range(3):
        problem.out.fill_(float("nan"))
        returned = call()
    result = returned if isinstance(returned, torch.Tensor) else problem.out
    error = float((result - problem.expected).norm() / problem.expected.norm())
    if not error < max(1e-5, torch.finfo(result.dtype).eps):  # tf32 would be near 3e-4
        raise RuntimeError(f"{call} is wrong: its relative error is {error}")
    return seconds(call, 20), seconds(call, 1)


def main(names: list[str]) -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| problem | ours, µs | rate | fastest peer | peer, µs | speed ratio | one call: ours, peer, ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, build in PROBLEMS.items():
        if names and name.split()[0] not in names:
            continue
        problem = build()
        ours, ours_alone = measure(problem, problem.ours)
        (peer, peer_alone), label = min((measure(problem, call), label) for label, call in problem.peers.items())
        print(
            f"| {name} | {ours * 1e6:.0f} | {problem.work / ours / 1e12:.2f} {problem.unit} | {label} "
            f"| {peer * 1e6:.0f} | {peer / ours:.2f} "
            f"| {ours_alone * 1e6:.0f}, {peer_alone * 1e6:.0f}, {peer_alone / ours_alone:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
