"""Check dense results from real libraries on a GPU, none of which may be rejected under that library's preset.

python benchmarks/gpu_results.py [--seeds 1] [--only PATTERN] [--workers 8]

It needs PyTorch and Triton. Each result is judged on the host, and again on the GPU.
"""

import argparse
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import auditor
from auditor.engine.judge import verdict as judging
from examples import triton_matmul, triton_softmax
from zoo.dense import data

judging._MOST_PROVED_WHOLE = judging._MOST_FOR_NUMPY = 0
FORMATS = (torch.float32, torch.float16, torch.bfloat16)
PRODUCTS = ((128, 128, 256), (16, 64, 4096), (1, 256, 16_384), (64, 64, 16_384), (16, 16, 131_072))
ATTENTION = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


def cublas(x, w):
    for m, n, k in PRODUCTS:
        a, b = x(m, k), w(n, k).T
        yield f"product {m}×{n}×{k}", "pytorch", "gemm", a @ b, (), {"a": a, "b": b}
    a, b, bias = x(64, 2048), w(128, 2048), w(128)
    yield "linear", "pytorch", F.linear, F.linear(a, b, bias), (a, b, bias), {}
    for (m, n, k), fast in product(PRODUCTS[:2] * (a.dtype == torch.bfloat16), (False, True)):
        a, b, one = x(m, k).to(torch.float8_e4m3fn), w(n, k).to(torch.float8_e4m3fn).T, torch.ones((), device="cuda")
        c = torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=fast)
        yield f"float8 product {m}×{n}×{k}", "hopper-fp8" if fast else "pytorch", "gemm", c, (), {"a": a, "b": b}


def cudnn(x, w):
    for channels, side in ((3, 7), (64, 3), (512, 1)):
        image, weight = x(2, channels, 12, 12), w(32, channels, side, side) / 8
        yield f"convolution {channels}×{side}²", "pytorch", F.conv2d, F.conv2d(image, weight), (image, weight), {}
    q, k, v = w(1, 2, 64, 64) / 4, x(1, 2, 64, 512).mT.contiguous(), x(1, 2, 64, 512).mT.contiguous()
    for name, backend in ATTENTION.items() if q.dtype != torch.float32 else ():
        with sdpa_kernel(backend):
            result = F.scaled_dot_product_attention(q, k, v)
        yield (
            f"{name} attention",
            "pytorch",
            lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
            result,
            (q, k, v),
            {},
        )


def pytorch(x, w):
    for width in (1000, 32_768):
        rows, weight = x(4, width), w(width)
        yield f"softmax of {width}", "pytorch", "softmax", rows.softmax(-1), (), {"x": rows}
        for norm in (F.layer_norm, F.rms_norm):
            reference = partial(_normalised, norm)
            yield f"{norm.__name__} of {width}", "pytorch", reference, reference(rows, weight), (rows, weight), {}


def _normalised(norm, x, weight):
    return norm(x, x.shape[-1:], weight, eps=1e-5)


def triton(x, w):
    for m, n, k in PRODUCTS:
        a, b = x(m, k), w(n, k).T.contiguous()
        triton_matmul.launch(a, b, c := a.new_empty(m, n))
        yield f"product {m}×{n}×{k}", "triton", "gemm", c, (), {"a": a, "b": b}
    triton_softmax.softmax(rows := x(8, 8192), out := torch.empty_like(rows))
    yield "softmax of 8192", "triton", "softmax", out, (), {"x": rows}


LIBRARIES = {"cuBLAS": cublas, "cuDNN and attention": cudnn, "PyTorch": pytorch, "Triton": triton}


def judged(library, dtype, kind, seed):
    rng, verdicts = np.random.default_rng(seed), []
    x, w = (partial(_drawn, draw, rng, dtype) for draw in data.KINDS[kind])
    for name, contract, op, result, args, operands in LIBRARIES[library](x, w):
        on_host = [each.cpu() for each in args], {name: each.cpu() for name, each in operands.items()}
        host = auditor.check(op, result.cpu(), *on_host[0], contract=contract, **on_host[1])
        verdicts.append((name, host, auditor.check(op, result, *args, contract=contract, **operands)))
    return verdicts


def _drawn(draw, rng, dtype, *shape):
    return torch.tensor(draw(shape, rng).copy()).to("cuda", dtype)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for the library, the format and the data")
    parser.add_argument("--workers", type=int, default=8)
    args = parser.parse_args()
    jobs = [(x, y, kind, seed) for seed, kind, y, x in product(range(args.seeds), data.KINDS, FORMATS, LIBRARIES)]
    jobs = [job for job in jobs if re.search(args.only, " ".join(map(str, job[:3])))]
    counts, rejected = Counter(), 0
    with ProcessPoolExecutor(args.workers, mp_context=get_context("spawn")) as pool:
        for job, verdicts in zip(jobs, pool.map(judged, *zip(*jobs, strict=True)), strict=True):
            counts[job[0]] += len(verdicts)
            for name, host, device in (each for each in verdicts if not all(each[1:])):
                rejected += 1
                print(f"REJECTED {name}, {', '.join(map(str, job))}: host {host.kind}, GPU {device.kind}")
                print(f"    {(device if host else host).worst}", flush=True)
    print(*(f"{count:7,}  {name}\n" for name, count in counts.items()), f"{counts.total():7,}  in all", sep="")
    print(f"{rejected:7,}  rejected on {torch.cuda.get_device_name()}")
    sys.exit(rejected > 0)


if __name__ == "__main__":
    main()
