"""What `torch.compile` generates. Each function is its own reference, and is compiled as in its report."""

from functools import partial

import torch
import torch.nn.functional as F

import auditor

target = partial(auditor.target, dtypes=["float32"])
static = partial(torch.compile, dynamic=False)


def modulate_twice(x, table):
    rows = table.chunk(4, 1)
    for shift, scale in (rows[:2], rows[2:]):
        x = F.layer_norm(x, x.shape[-1:]) * (1 + scale) + shift
    return x


def reduce_both_ways(x):
    scaled = 0.25 + 2 * x.float()
    return scaled.amax(1), scaled.sum(0)


def pad_row_sums(x):
    return F.pad(x.sum(1), (1, 0))


def shift_down(cache):
    earlier = cache[:-1].clone()
    cache[1:] = earlier
    return cache


def find_best_mean(x):
    return x.mean(-1).argmax()


def pool_to_the_edge(x):
    return F.avg_pool2d(x, 3, 2, ceil_mode=True)


def clamp_and_gate(x, limit):
    gate, up = x.chunk(2, -1)
    return F.silu(gate).clamp(max=limit) * up.clamp(-limit, limit)


def double_and_reverse(x):
    return (1 + x).reshape(-1).repeat_interleave(2).flip(0)


def multiply_padded(x):
    active, missing = F.gelu(x), x.shape[2] - x.shape[1]
    left = F.pad(active, (0, 0, 0, 0, 0, missing), value=0.5)
    return left @ F.pad(active.permute(3, 2, 1, 0), (0, 0, 0, missing), value=0.5)


_modulate_twice = static(modulate_twice)
_reduce_both_ways = static(reduce_both_ways)
_pad_row_sums = static(pad_row_sums)
_shift_down = static(shift_down)
_find_best_mean = static(find_best_mean)
_pool_to_the_edge = static(pool_to_the_edge)
_multiply_padded = static(multiply_padded)
_clamp_and_gate = torch.compile(clamp_and_gate)
_double_and_reverse = torch.compile(double_and_reverse, dynamic=True)


@target(auditor.op(x="batch seq hidden", table="1 4 hidden")(modulate_twice), backward=True)
def modulated_norms(x, table):
    """pytorch/pytorch#193061"""
    return _modulate_twice(x, table)


@target(auditor.op(x="rows n")(reduce_both_ways), dtypes=["bfloat16"])
def row_max_column_sum(x):
    """pytorch/pytorch#195845"""
    return _reduce_both_ways(x)


@target(auditor.op(x="rows n")(pad_row_sums))
def padded_sums(x):
    """pytorch/pytorch#189895"""
    return _pad_row_sums(x)


@target(auditor.op(cache="rows n")(shift_down))
def shifted_rows(cache):
    """pytorch/pytorch#197829"""
    return _shift_down(cache)


@target(auditor.op(x="rows columns n")(find_best_mean))
def argmax_of_means(x):
    """pytorch/pytorch#193661"""
    return _find_best_mean(x)


@target(
    auditor.op(x="batch channels height width")(pool_to_the_edge),
    limits={"height": (3, None), "width": (3, None)},
    backward=True,
)
def ceil_avg_pool(x):
    """pytorch/pytorch#198119"""
    return _pool_to_the_edge(x)


@target(auditor.op(x="rows 2*n", limit=[7.0, 10.0, 3.0, 1.0])(clamp_and_gate), backward=True)
def clamped_swiglu(x, limit):
    """pytorch/pytorch#194976"""
    return _clamp_and_gate(x, limit)


@target(auditor.op(x="rows n")(double_and_reverse))
def repeated_and_flipped(x):
    """pytorch/pytorch#187027"""
    return _double_and_reverse(x)


@target(auditor.op(x="1 channels channels+more channels+more")(multiply_padded))
def padded_product(x):
    """pytorch/pytorch#196681, which is about the code for the CPU."""
    return _multiply_padded(x.cpu()).to(x.device)
