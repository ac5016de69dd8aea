"""Time `auditor.check` of built-in ops' results that are on the GPU: `python benchmarks/device_check.py [PATTERN]`.

Needs an NVIDIA GPU and PyTorch. Numba, CuPy and JAX are timed too if they are installed.
"""

import importlib
import importlib.util
import os
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import torch

import auditor

REPEATS = 5


def randn(*shape, dtype=torch.float16):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def built_in_calls():
    for dtype in (torch.float16, torch.float32):
        name, x = str(dtype).removeprefix("torch."), randn(8192, 32768, dtype=dtype)
        yield f"softmax 8192×32768, {name}", "softmax", x.softmax(-1), {"x": x}
    a, b = randn(16, 14336), randn(4096, 14336).T
    yield "gemm 16×14336×4096, float16", "gemm", a @ b, {"a": a, "b": b}
    a, b = randn(2, 4096, 64, 64)
    yield "4,096 batches of 64³, float16", "gemm", a @ b, {"a": a, "b": b}
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        a, b = randn(2, 8192, 8192, dtype=dtype)
        yield f"8192³, {str(dtype).removeprefix('torch.')}", "gemm", (c := a @ b), {"a": a, "b": b}
    yield "8192³, half of a zero", "gemm", a.relu() @ b, {"a": a.relu(), "b": b}
    yield "8192³, small integers", "gemm", a.round() @ b.round(), {"a": a.round(), "b": b.round()}
    wrong = c.clone()
    wrong[-1, -3] += 16
    yield "8192³, one element wrong", "gemm", wrong, {"a": a, "b": b}
    yield "8192³, every element wrong", "gemm", c.T, {"a": a, "b": b}

    from auditor.kernels.device import cuda

    converters = {"Numba": cuda.as_cuda_array}
    for name, module in (("CuPy", "cupy"), ("JAX", "jax.numpy")):
        if importlib.util.find_spec(module.partition(".")[0]):
            converters[name] = importlib.import_module(module).from_dlpack
    x = randn(8192, 32768)
    for name, convert in converters.items():
        yield f"8192³ from {name}", "gemm", convert(c), {"a": convert(a.clone()), "b": convert(b.clone())}
        yield f"softmax 8192×32768 from {name}", "softmax", convert(x.softmax(-1)), {"x": convert(x)}


def timed(call):
    """Its last result, the time of its first call, and the median of the later ones."""
    times = []
    for _ in range(1 + REPEATS):
        torch.cuda.synchronize()
        started, result = time.perf_counter(), call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return result, times[0], statistics.median(times[1:])


def line(name, verdict, first, later):
    outcome = f"{'pass' if verdict.ok else 'FAIL':>9}{verdict.max_ratio:13.3g}{verdict.constrained:13.0%}"
    return f"{name:36}{first:10.2f} s{later:11.3f} s{outcome}"


def main(pattern=""):
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, every element; later calls are the median of {REPEATS}")
    print(f"{'':36}{'first call':>12}{'later calls':>13}  verdict  error/bound  constrained")
    for name, op, result, operands in built_in_calls():
        if re.search(pattern, name):
            print(line(name, *timed(partial(auditor.check, op, result, **operands))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
