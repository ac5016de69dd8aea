"""A Triton softmax that holds a row in registers: `auditor run examples/triton_softmax.py`."""

import triton
import triton.language as tl

import auditor

WIDEST = 8192


@triton.jit(do_not_specialize=["n", "x_stride", "out_stride"])
def kernel(x, out, n, x_stride, out_stride, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    logits = tl.load(x + row * x_stride + columns, columns < n, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, 0))
    tl.store(out + row * out_stride + columns, weights / tl.sum(weights, 0), columns < n)


@auditor.target(
    "softmax",
    dtypes=["float32", "float16", "bfloat16"],
    arrays="torch",
    layouts="row-major",
    limits={"n": (1, WIDEST)},
)
def softmax(x, out):
    m, n = x.shape
    kernel[(m,)](x, out, n, x.stride(0), out.stride(0), max(triton.next_power_of_2(n), 128))
