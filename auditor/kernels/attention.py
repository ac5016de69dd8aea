"""Scaled dot-product attention: its argument checks, and its launch."""

import math
from numbers import Integral

from auditor.errors import InvalidArgument
from auditor.kernels.attention_kernel import RUNS, THREADS, Band, Sizes, attention_kernel
from auditor.kernels.checks import REAL, Formats, require_present, require_rank, require_shape, resolve_formats
from auditor.kernels.codec import item_type
from auditor.kernels.device import WARP, Array, ceil_div, power_of_two
from auditor.kernels.operands import rows_of, run_length
from oracles.formats import STORAGE

LARGEST_D = 2048
"""A block holds a whole query in its registers."""


def attention(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    formats: Formats,
    causal: bool | str = False,
    mask: Array | None = None,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
) -> None:
    """Write `softmax(q @ kᵀ · scale) @ v` to `out`, over the keys that each query sees. One that sees none gets zeros.

    q and out are (batch, heads, queries, d), k and v are (batch, kv_heads, keys, d), and `mask` is (batch, heads,
    queries, keys) and true where a key is seen. All may have any strides.
    """
    fmt, fmt_out, accumulator = resolve_formats("attention", REAL, formats["q"], formats["out"])
    sizes = _sizes(q, k, v, out, mask)
    band = _band(sizes, causal, window)
    if softcap is not None and not 0 < softcap < math.inf:
        raise InvalidArgument(f"softcap is {softcap}; it must be None, or positive and finite")
    if out.size == 0:
        return

    number, rows = item_type(accumulator), sizes.queries * sizes.group
    run = run_length(number)
    team = power_of_two(ceil_div(sizes.d, RUNS * run))
    # Shuffles name every lane of a warp, and a team of one thread has none.
    threads = min(THREADS, rows if team == 1 else ceil_div(rows * team, WARP) * WARP)
    attention_kernel(fmt, fmt_out, number).launch(
        q.shape[0] * sizes.kv_heads * ceil_div(rows * team, threads),
        threads,
        sizes,
        band,
        team,
        number(1 / math.sqrt(sizes.d) if scale is None else scale),
        number(softcap or 0),
        rows_of("q", q, fmt, run),
        rows_of("k", k, fmt, run),
        rows_of("v", v, fmt, run),
        rows_of("mask", mask, STORAGE["bool"], run),
        rows_of("out", out, fmt_out, run),
    )


def _sizes(q: Array, k: Array, v: Array, out: Array, mask: Array | None) -> Sizes:
    require_rank("q", q, "batch", "heads", "queries", "d")
    require_rank("k", k, "batch", "kv_heads", "keys", "d")
    require_present(v=v, out=out)
    (batch, heads, queries, d), (_, kv_heads, keys, _) = q.shape, k.shape
    require_shape((batch, kv_heads, keys, d), k=k, v=v)
    require_shape((batch, heads, queries, d), out=out)
    require_shape((batch, heads, queries, keys), mask=mask)
    group = heads // max(kv_heads, 1)
    if group * kv_heads != heads:
        raise InvalidArgument(f"q has {heads} heads; that must be a multiple of k's {kv_heads}")
    if d > LARGEST_D:
        raise InvalidArgument(f"d is {d}; it must be at most {LARGEST_D}")
    return Sizes(kv_heads, group, queries, keys, d)


def _band(sizes: Sizes, causal: bool | str, window: int | None) -> Band:
    """A query's own place among the keys is its index, or with "bottom-right" that counted from the ends."""
    if causal not in (False, True, "bottom-right"):
        raise InvalidArgument(f'causal is {causal!r}; it must be False, True or "bottom-right"')
    if window is not None and not (isinstance(window, Integral) and window >= 1):
        raise InvalidArgument(f"window is {window!r}; it must be None or a positive integer")
    offset = sizes.keys - sizes.queries if causal == "bottom-right" else 0
    reach = min(int(window or 1 << 62) - 1, sizes.queries + sizes.keys)
    return Band(offset - reach, offset if causal else offset + reach)
