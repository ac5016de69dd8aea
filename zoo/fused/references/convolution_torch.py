"""Convolution and pooling in PyTorch."""

import torch.nn.functional as F

import auditor


@auditor.op(x="batch channels length", weight="channels taps", bias="channels")
def causal_conv(x, weight, bias):
    channels, taps = weight.shape
    padded = F.pad(x.float(), (taps - 1, 0))
    return F.conv1d(padded, weight.float()[:, None], bias.float(), groups=channels).to(x.dtype)


@auditor.op(x="batch channels height width", weight="filters channels 3 3", bias="filters", stride=[1, 2])
def conv3x3(x, weight, bias, stride):
    return F.conv2d(x.float(), weight.float(), bias.float(), stride=stride, padding=1).to(x.dtype)


@auditor.op(x="batch channels length")
def max_pool(x):
    return F.max_pool1d(x, kernel_size=3, stride=2, padding=1)


@auditor.op(x="batch channels length", bins=[1, 4, 7])
def adaptive_pool(x, bins):
    return F.adaptive_avg_pool1d(x.float(), bins).to(x.dtype)
