"""A Triton matrix product. `auditor run examples/triton_matmul.py` shows that its float32 default is really tf32.

`matmul` fails, and its finding ends with the line that accepts it. `matmul_tf32` declares that line, and `matmul_ieee`
asks Triton for full precision instead.
"""

import torch
import triton
import triton.language as tl

import auditor

BLOCK = 32


# Triton would otherwise compile again for each mix of sizes and strides that are 1 or a multiple of 16. That is a
# second a variant: remove `do_not_specialize` and give the audit more time to cover those variants too.
@triton.jit(do_not_specialize=["m", "n", "k", "lda", "ldb", "ldc"])
def kernel(a, b, c, m, n, k, lda, ldb, ldc, PRECISION: tl.constexpr, BLOCK: tl.constexpr):
    across = tl.cdiv(n, BLOCK)
    rows = (tl.program_id(0) // across * BLOCK + tl.arange(0, BLOCK))[:, None]
    columns = (tl.program_id(0) % across * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * lda + inner[None, :], (rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * ldb + columns, (inner[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(c + rows * ldc + columns, total, (rows < m) & (columns < n))


def launch(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, precision: str | None = None) -> None:
    (m, k), n = a.shape, b.shape[1]
    blocks = triton.cdiv(m, BLOCK) * triton.cdiv(n, BLOCK)
    kernel[(blocks,)](a, b, c, m, n, k, a.stride(0), b.stride(0), c.stride(0), precision, BLOCK)


@auditor.target("gemm", dtypes=["float32", "float16", "bfloat16"], arrays="torch", layouts="row-major")
def matmul(a, b, c):
    launch(a, b, c)


@auditor.target("gemm", dtypes=["float32"], arrays="torch", layouts="row-major", contract="tf32")
def matmul_tf32(a, b, c):
    launch(a, b, c)


@auditor.target("gemm", dtypes=["float32"], arrays="torch", layouts="row-major")
def matmul_ieee(a, b, c):
    launch(a, b, c, "ieee")
