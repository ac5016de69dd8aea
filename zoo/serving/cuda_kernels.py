"""The targets of the CUDA C++ kernels in `kernels.cu`. They need a GPU and nvcc."""

import torch

from zoo.serving import references
from zoo.serving.build import launch
from zoo.serving.pairs import pair

last_seen = {"scale": 1.0}


def _launches_on_default_stream(x, weight, eps, *, faulty):
    """An RMS norm whose launcher ignores the stream that it is given."""
    out = torch.empty_like(x)
    launch("rms_norm", x, weight, out, *x.shape, float(eps), faulty)
    return out


launches_on_default_stream, launches_on_default_stream_mended = pair(_launches_on_default_stream, references.rms_norm)


def _clears_on_default_stream(x, *, faulty):
    """A bias gradient that adds on the caller's stream, but clears its output on the default one."""
    out = torch.empty(x.shape[1], dtype=torch.float32, device=x.device)
    launch("column_sums", x, out, *x.shape, faulty)
    return out


clears_on_default_stream, clears_on_default_stream_mended = pair(_clears_on_default_stream, references.column_sums)


def _keeps_scale_on_host(x, scale, *, faulty):
    """Scaling by a number that is passed by value. A capture cannot read it, and so takes that of the last call."""
    out = torch.empty_like(x)
    if faulty and not (x.is_cuda and torch.cuda.is_current_stream_capturing()):
        last_seen["scale"] = scale.item()
    launch("rescale", x, None if faulty else scale, last_seen["scale"], out, x.numel())
    return out


keeps_scale_on_host, keeps_scale_on_host_mended = pair(
    _keeps_scale_on_host, references.rescale, promises=["cuda-graph"]
)


def squared_norm(x, blocks, *, atomic=False, one_each=False):
    partials = torch.empty(blocks, dtype=torch.float32, device=x.device)
    out = torch.empty((), dtype=torch.float32, device=x.device)
    launch("squared_norm", x, partials, out, x.numel(), blocks, atomic, one_each)
    return out


def _adds_blocks_atomically(x, *, faulty):
    """A squared norm whose blocks add their sums in the order in which they finish."""
    return squared_norm(x, min(-(-x.numel() // 256), 1024), atomic=faulty)


adds_blocks_atomically, adds_blocks_atomically_mended = pair(
    _adds_blocks_atomically, references.squared_norm, promises=["deterministic"]
)


def _adds_1024_partials(x, *, faulty):
    """A squared norm whose second stage takes one partial sum for each thread, which is too few past 2²³ elements."""
    return squared_norm(x, -(-x.numel() // 8192), one_each=faulty)


adds_1024_partials, adds_1024_partials_mended = pair(_adds_1024_partials, references.squared_norm)


def _walks_unused_pages(cache, table, lens, *, faulty):
    """A mean over a paged cache that walks a whole row of the table, with a weight of zero past the length."""
    out = cache.new_empty((len(table), cache.shape[2]))
    launch("paged_mean", cache, table, lens, out, *table.shape, *cache.shape[1:], faulty)
    return out


walks_unused_pages, walks_unused_pages_mended = pair(_walks_unused_pages, references.paged_mean)


def _multiplies_in_24_bits(x, *, faulty):
    """A softmax that turns an offset into bytes with `__umul24`, so that a row past 2²⁴ elements reads earlier ones."""
    out = torch.empty_like(x)
    launch("softmax", x, out, *x.shape, faulty)
    return out


multiplies_in_24_bits, multiplies_in_24_bits_mended = pair(_multiplies_in_24_bits, references.softmax)


def _counts_tiles_in_16_bits(x, *, faulty):
    """A transpose that numbers its 32 × 32 tiles in 16 bits, and so never moves those past the first 65,536."""
    out = x.new_empty((x.shape[1], x.shape[0]))
    launch("transpose", x, out, *x.shape, faulty)
    return out


counts_tiles_in_16_bits, counts_tiles_in_16_bits_mended = pair(_counts_tiles_in_16_bits, references.transpose)
