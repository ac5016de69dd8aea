"""Layer norm and RMS norm along the rows of a matrix: their argument checks, and the choice of kernel."""

from auditor.errors import InvalidArgument
from auditor.kernels.checks import REAL, Formats, require_present, require_rank, require_shape, resolve_formats
from auditor.kernels.codec import item_type
from auditor.kernels.device import Array, ceil_div, power_of_two
from auditor.kernels.norm_kernels import THREADS, held_kernel, share, strided_kernel
from auditor.kernels.operands import rows_of
from auditor.kernels.teams import grid


def layer_norm(
    x: Array,
    out: Array,
    formats: Formats,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    residual: Array | None = None,
    summed: Array | None = None,
) -> None:
    """Write `(h − mean(h)) / √(variance(h) + eps) · weight + bias` to `out` for each row h of `x + residual`.

    `summed`, if it is given, receives `x + residual`. Every array may have any strides.
    """
    _normalise("layer_norm", x, out, formats, weight, bias, eps, residual, summed)


def rms_norm(
    x: Array,
    out: Array,
    formats: Formats,
    weight: Array | None = None,
    eps: float = 1e-6,
    residual: Array | None = None,
    summed: Array | None = None,
) -> None:
    """Write `h / √(mean(h²) + eps) · weight` to `out` for each row h of `x + residual`. See `layer_norm`."""
    _normalise("rms_norm", x, out, formats, weight, None, eps, residual, summed)


def _normalise(
    op: str,
    x: Array,
    out: Array,
    formats: Formats,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    residual: Array | None,
    summed: Array | None,
) -> None:
    names = formats["x"], formats.get("weight", formats["x"]), formats["out"]
    fmt, fmt_weight, fmt_out, accumulator = resolve_formats(op, REAL, *names)
    require_rank("x", x, "rows", "n")
    require_present(out=out, eps=eps)
    m, n = x.shape
    require_shape((m, n), out=out, residual=residual, summed=summed)
    require_shape((n,), weight=weight, bias=bias)
    if not eps >= 0:
        raise InvalidArgument(f"eps is {eps}; it must be at least 0")
    if m == 0 or n == 0:
        return

    number = item_type(accumulator)
    run, runs = share(fmt, number)
    team = min(THREADS, power_of_two(ceil_div(n, runs * run)))
    arrays = (
        rows_of("x", x, fmt, run),
        rows_of("residual", residual, fmt, run),
        rows_of("weight", weight, fmt_weight, run),
        rows_of("bias", bias, fmt_weight, run),
        rows_of("out", out, fmt_out, run),
        rows_of("summed", summed, fmt, run),
    )
    held = n <= team * runs * run and all(array.aligned for array in arrays if array.address)
    (held_kernel if held else strided_kernel)(fmt, fmt_weight, fmt_out, number).launch(
        *grid(m, team), m, n, team, int(op == "layer_norm"), number(eps), *arrays
    )
