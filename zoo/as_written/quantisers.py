"""Quantising to float8, int8 and int4, and a product of quantised operands."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from zoo.as_written.parts import BF16, F16, Problem, ceil_div, randn, tiled_matmul

FP8 = torch.float8_e4m3fn


def add_rms_norm_fp8_ref(x, residual, weight, eps, quant_dtype, scale_ub=None):
    finfo = torch.finfo(quant_dtype)
    hidden = x.to(torch.float32)
    if residual is not None:
        hidden = hidden + residual.to(torch.float32)
        residual = hidden.to(x.dtype)
    hidden = hidden * torch.rsqrt(hidden.pow(2).mean(dim=-1, keepdim=True) + eps) * weight.float()
    row_max, _ = hidden.abs().max(dim=-1, keepdim=True)
    if scale_ub is not None:
        row_max = row_max.clamp(max=scale_ub)
    scales = (row_max / finfo.max).clamp(min=1e-10)
    return (hidden / scales).clamp(finfo.min, finfo.max).to(quant_dtype), scales, residual


def per_token_fp8_arguments(tokens=7, hidden=96):
    return randn(tokens, hidden), randn(tokens, hidden), 1 + randn(hidden, scale=0.2), 1e-6, FP8


def per_token_fp8_kernel(faulty):
    """Sums by tiles, and multiplies by the scale's reciprocal. The bug: the scale comes from the signed maximum."""

    def kernel(x, residual, weight, eps, quant_dtype, scale_ub=None):
        h, limit = x.float() if residual is None else residual.float() + x.float(), torch.finfo(quant_dtype).max
        squares = sum((tile * tile).sum(-1, keepdim=True) for tile in h.split(32, -1))
        y = h / torch.sqrt(squares / h.shape[-1] + eps) * weight.float()
        top = (y if faulty else y.abs()).amax(-1, keepdim=True)
        scales = ((top if scale_ub is None else top.clamp(max=scale_ub)) / limit).clamp(min=1e-10)
        codes = (y * scales.reciprocal()).clamp(-limit, limit).to(quant_dtype)
        return codes, scales, None if residual is None else h.to(x.dtype)

    return kernel


def block_cast_to_fp8(w: torch.Tensor, block: int = 128, pow2_scales: bool = True):
    assert w.ndim == 2
    rows, cols = w.shape
    padded = F.pad(w, (0, -cols % block, 0, -rows % block))
    tiles = padded.view(padded.shape[0] // block, block, padded.shape[1] // block, block)
    scale = tiles.float().abs().amax(dim=(1, 3), keepdim=True).clamp_min(1e-4) / 448.0
    if pow2_scales:
        scale = torch.pow(2.0, torch.ceil(torch.log2(scale)))
    quantized = (tiles / scale).to(torch.float8_e4m3fn).view(padded.shape)
    return quantized[:rows, :cols].contiguous(), scale[:, 0, :, 0]


def per_block_fp8_arguments(rows=40, cols=72, block=32):
    return randn(rows, cols), block, True


def per_block_fp8_kernel(faulty):
    """A block at a time, with no padding. The bug: the exponent is rounded to nearest, so large values saturate."""

    def kernel(w, block=128, pow2_scales=True):
        codes, scales = torch.empty(w.shape), torch.empty([ceil_div(n, block) for n in w.shape])
        for i in range(scales.shape[0]):
            for j in range(scales.shape[1]):
                at = slice(i * block, (i + 1) * block), slice(j * block, (j + 1) * block)
                scale = w[at].float().abs().max().clamp(min=1e-4) / 448
                if pow2_scales:
                    scale = torch.exp2(scale.log2().round() if faulty else scale.log2().ceil())
                codes[at], scales[i, j] = (w[at].float() * (1 / scale)).clamp(-448, 448), scale
        return codes.to(FP8), scales

    return kernel


def dynamic_int8_ref(x, symmetric=True):
    info = torch.iinfo(torch.int8)
    x = x.float()
    if symmetric:
        scale = x.abs().amax(dim=-1, keepdim=True).clamp(min=1e-8) / info.max
        return torch.round(x / scale).clamp(info.min, info.max).to(torch.int8), scale, None
    lo, hi = torch.aminmax(x, dim=-1, keepdim=True)
    lo, hi = lo.clamp(max=0), hi.clamp(min=0)
    scale = (hi - lo).clamp(min=1e-8) / (info.max - info.min)
    zero_point = torch.round(info.min - lo / scale).to(torch.int32)
    return (torch.round(x / scale) + zero_point).clamp(info.min, info.max).to(torch.int8), scale, zero_point


def per_token_int8_arguments(tokens=9, hidden=80, symmetric=True):
    return randn(tokens, hidden, dtype=F16, scale=3), symmetric


def per_token_int8_kernel(faulty):
    """Finds both ends of a row, and multiplies by a reciprocal. The bug: the conversion truncates."""

    def kernel(x, symmetric=True):
        above, below = x.float().amax(-1, keepdim=True).relu(), (-x.float()).amax(-1, keepdim=True).relu()
        scale = (torch.maximum(above, below) if symmetric else above + below).clamp(min=1e-8)
        scale = scale / (127 if symmetric else 255)
        zero = None if symmetric else (below / scale - 128).round().int()
        steps = x.float() * (1 / scale)
        codes = (steps.trunc() if faulty else steps.round()) + (0 if symmetric else zero)
        return codes.clamp(-128, 127).to(torch.int8), scale, zero

    return kernel


@dataclass
class Int4Weight:
    packed: torch.Tensor
    scales: torch.Tensor
    mins: torch.Tensor
    group_size: int


def quantize_int4_ref(weight, group_size=32):
    out_features, in_features = weight.shape
    assert in_features % group_size == 0, "in_features must be a multiple of group_size"
    groups = weight.float().reshape(-1, group_size)
    mins = groups.amin(dim=1, keepdim=True)
    scales = (groups.amax(dim=1, keepdim=True) - mins).clamp(min=1e-6) / 15
    q = groups.sub(mins).div(scales).round().clamp_(0, 15).to(torch.uint8).reshape(weight.shape)
    packed = q[:, 0::2] | (q[:, 1::2] << 4)
    return Int4Weight(
        packed, scales.view(out_features, -1).to(weight.dtype), mins.view(out_features, -1).to(weight.dtype), group_size
    )


def packed_int4_arguments(rows=6, cols=96, group=32):
    return randn(rows, cols), group


def packed_int4_kernel(faulty):
    """A group of columns at a time, packed by arithmetic. The bug: the two halves of a byte are swapped."""

    def kernel(weight, group_size=32):
        codes, scales, mins = [], [], []
        for group in weight.float().split(group_size, 1):
            low, high = group.aminmax(dim=1, keepdim=True)
            step = (high - low).clamp(min=1e-6) / 15
            codes.append(((group - low) * (1 / step)).round().clamp(0, 15).to(torch.uint8))
            scales.append(step.to(weight.dtype))
            mins.append(low.to(weight.dtype))
        pairs = torch.cat(codes, 1).unflatten(1, (-1, 2))
        packed = (pairs * torch.tensor([16, 1] if faulty else [1, 16])).sum(-1).to(torch.uint8)
        return Int4Weight(packed, torch.cat(scales, 1), torch.cat(mins, 1), group_size)

    return kernel


def w8a8_block_linear_ref(x, weight, block_size, out_dtype=torch.bfloat16):
    w_fp8, w_scale = weight
    block_n, block_k = block_size
    n, k = w_fp8.shape
    grouped = x.float().view(x.shape[0], k // block_k, block_k)
    x_scale = grouped.abs().amax(dim=-1, keepdim=True).clamp(min=1e-4) / 448.0
    x_fp8 = (grouped / x_scale).to(torch.float8_e4m3fn)
    x_dequant = (x_fp8.float() * x_scale).view(-1, k)
    w_dequant = w_fp8.float() * w_scale.repeat_interleave(block_n, 0).repeat_interleave(block_k, 1)[:n, :k]
    return (x_dequant @ w_dequant.t()).to(out_dtype)


def block_fp8_linear_arguments(m=5, n=24, k=96, block=(16, 32)):
    scales = (0.5 + torch.rand(ceil_div(n, block[0]), k // block[1])) / 100
    return randn(m, k), (randn(n, k, scale=60).to(FP8), scales), list(block), BF16


def block_fp8_linear_kernel(faulty):
    """Multiplies the codes, and scales each block's sum. The bug: the weights' scale does not advance along k."""

    def kernel(x, weight, block_size, out_dtype=BF16):
        (codes, scales), (block_n, block_k) = weight, block_size
        total, rows = torch.zeros(len(x), len(codes)), torch.arange(len(codes)) // block_n
        for j, (a, b) in enumerate(zip(x.float().split(block_k, 1), codes.float().split(block_k, 1), strict=True)):
            step = a.abs().amax(1, keepdim=True).clamp(min=1e-4) / 448
            total += tiled_matmul((a / step).to(FP8).float(), b.T) * step * scales[rows, 0 if faulty else j]
        return total.to(out_dtype)

    return kernel


PROBLEMS = [
    Problem(add_rms_norm_fp8_ref, per_token_fp8_arguments, per_token_fp8_kernel, ((1, 1), (20, 333))),
    Problem(block_cast_to_fp8, per_block_fp8_arguments, per_block_fp8_kernel, ((1, 1), (130, 256, 128))),
    Problem(dynamic_int8_ref, per_token_int8_arguments, per_token_int8_kernel, ((1, 1), (20, 333), (5, 70, False))),
    Problem(quantize_int4_ref, packed_int4_arguments, packed_int4_kernel, ((1, 2, 2), (17, 256, 128))),
    Problem(
        w8a8_block_linear_ref,
        block_fp8_linear_arguments,
        block_fp8_linear_kernel,
        ((1, 1, 32), (9, 130, 256, (128, 128))),
    ),
]
