"""Strided-batched GEMM: arguments, and the choice between its two kernels."""

from auditor.errors import InvalidArgument, UsageError
from auditor.kernels.checks import (
    Formats,
    require_at_least,
    require_present,
    require_shape,
    require_sizes,
    require_trans,
    resolve_formats,
)
from auditor.kernels.codec import item_type
from auditor.kernels.device import Array, ceil_div, power_of_two
from auditor.kernels.gemm_extras import ACTIVATIONS, Epilogue, Extras, Scale
from auditor.kernels.gemm_kernels import DIRECT_THREADS, TILED_THREADS, direct_kernel, tiled_kernel, tiling
from auditor.kernels.operands import address_of, blas_matrix
from auditor.kernels.scalars import Scalar, fetch, host_equals, scalar_arguments
from oracles.formats import FORMATS, Format, format_named

STORED = tuple(name for name, fmt in FORMATS.items() if fmt.stored and not (fmt.integer and fmt.bits < 8))

THIN = 16
"""An output with no more rows or columns than this would leave a tile nearly empty."""


def _scale(name: str, array: Array | None, length: int, accumulator: Format) -> Scale:
    if array is None:
        return Scale()
    if accumulator.integer:
        raise UsageError(f"gemm cannot apply {name} to a result of integers")
    if array.shape not in ((1,), (length,)):
        raise InvalidArgument(f"{name} has shape {array.shape}; it must be (1,) or ({length},)")
    step = 0 if array.shape == (1,) else array.strides[0] // array.dtype.itemsize
    return Scale(address_of(name, array, FORMATS["float32"]), step)


def _block_scale(name: str, array: Array | None, fmt: Format, sizes: tuple[int, int], tile: tuple[int, int]) -> Scale:
    """The sizes and the tile are in rows of a or columns of b, and then in terms."""
    require_present(**{name: array})
    assert array is not None
    if any(side != power_of_two(side) for side in tile):
        raise InvalidArgument(f"the tile of {name} is {tile}; its sides must be powers of two")
    order = -1 if name == "scale_b" else 1
    require_shape(tuple(map(ceil_div, sizes, tile))[::order], **{name: array})
    steps = [stride // array.dtype.itemsize for stride in array.strides[::order]]
    return Scale(address_of(name, array, fmt), *steps, *(side.bit_length() - 1 for side in tile))


def _epilogue(bias: Array | None, activation: str | None, m: int, out: Format) -> Epilogue:
    known = ACTIVATIONS[: 1 if out.part else 2 if out.integer else None]
    if activation not in known:
        raise InvalidArgument(f"activation is {activation!r}; for {out} it must be one of {known}")
    if bias is not None and (out.part or bias.shape != (m,) or (m > 1 and bias.strides[0] != bias.dtype.itemsize)):
        raise InvalidArgument(f"bias must be {m} real numbers, side by side")
    return Epilogue(address_of("bias", bias, out), ACTIVATIONS.index(activation))


def gemm(
    transa: str,
    transb: str,
    m: int,
    n: int,
    k: int,
    alpha: Scalar,
    a: Array,
    lda: int,
    stride_a: int,
    b: Array,
    ldb: int,
    stride_b: int,
    beta: Scalar,
    c: Array,
    ldc: int,
    stride_c: int,
    batch_count: int,
    formats: Formats,
    scale_a: Array | None = None,
    scale_b: Array | None = None,
    bias: Array | None = None,
    activation: str | None = None,
    tiles: tuple[tuple[int, int], tuple[int, int]] | None = None,
    scale_format: str = "float32",
) -> None:
    """c = activation(alpha·scale_a·scale_b·op(a)@op(b) + beta·c + bias) in each batch, with rocBLAS's checks.

    The bias has an entry for each row. A scale has one entry, or one for each row of a or column of b. With `tiles`,
    such as ((1, 128), (128, 128)), each has an entry in `scale_format` for each tile of so many lines and terms.
    """
    fmt_a, fmt_b, out, accumulator = resolve_formats("gemm", STORED, formats["a"], formats["b"], formats["out"])
    require_trans(transa=transa, transb=transb)
    require_sizes(m=m, n=n, k=k, batch_count=batch_count)
    require_at_least("lda", lda, m if transa == "N" else k)
    require_at_least("ldb", ldb, k if transb == "N" else n)
    require_at_least("ldc", ldc, m)
    if m == 0 or n == 0 or batch_count == 0:
        return
    require_present(beta=beta)
    if k == 0:
        alpha = 0
    require_present(alpha=alpha)
    if a is None or b is None or c is None:
        alpha, beta = fetch(alpha), fetch(beta)
    extras = Extras(format_named(scale_format) if tiles else None, bias is not None or activation is not None)
    if host_equals(alpha, 0) and host_equals(beta, 1) and not extras.epilogue:
        return
    require_present(c=c)
    if not host_equals(alpha, 0):
        require_present(a=a, b=b)

    if tiles and extras.block_scales and k:
        left = _block_scale("scale_a", scale_a, extras.block_scales, (m, k), tiles[0])
        right = _block_scale("scale_b", scale_b, extras.block_scales, (n, k), tiles[1])
    elif tiles:
        left = right = Scale()
    else:
        left, right = _scale("scale_a", scale_a, m, accumulator), _scale("scale_b", scale_b, n, accumulator)

    number = item_type(accumulator)
    if min(m, n) <= THIN:
        build, threads = direct_kernel, min(DIRECT_THREADS, m * n * batch_count)
        blocks = ceil_div(m * n * batch_count, threads)
    else:
        build, threads = tiled_kernel, TILED_THREADS
        blocks = ceil_div(m, tiling(number).size) * ceil_div(n, tiling(number).size) * batch_count
    build(fmt_a, fmt_b, out, number, extras).launch(
        blocks,
        threads,
        m,
        n,
        k,
        batch_count,
        *scalar_arguments("alpha", alpha, accumulator),
        *scalar_arguments("beta", beta, accumulator),
        blas_matrix("a", a, fmt_a, transa, lda, stride_a),
        blas_matrix("b", b, fmt_b, transb, ldb, stride_b).transposed(),
        blas_matrix("c", c, out, "N", ldc, stride_c),
        left,
        right,
        _epilogue(bias, activation, m, out),
    )
