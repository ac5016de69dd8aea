"""PyTorch's normalisation layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import reductions
from auditor.ops.tracing.torch.table import RULES, Updating, rule

_SCALED_APART = 3


@ew.fused
def _standardised(x: Value, axes: Sequence[int], eps: float) -> Value:
    return (x - reductions.mean(x, axes, True)) * (reductions.variance(x, axes, True) + eps).apply("rsqrt")


def affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    """x·weight + bias. `trailing` is how many axes follow the ones that the weight and the bias have."""
    weight, bias = (
        None if each is None else each.to(x.fmt).reshape([*each.shape, *[1] * trailing]) for each in (weight, bias)
    )
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _last_axes(x: Value, shape: Sequence[int]) -> list[int]:
    if x.shape[-len(shape) :] != tuple(shape):
        raise ValueError(f"an input of shape {x.shape} does not end in {tuple(shape)}")
    return list(range(-len(shape), 0))


@rule("layer_norm")
@ew.fused
def layer_norm(
    x: Value, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Value:
    return affine(_standardised(x, _last_axes(x, shape), eps), weight, bias)


@rule("rms_norm")
@ew.fused
def rms_norm(x: Value, shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Value:
    """The default eps is that of the format that it computes in, which is float32 for 16-bit inputs."""
    squares = reductions.mean(x * x, _last_axes(x, shape), True)
    return affine(x * (squares + (2 * x.fmt.unit if eps is None else eps)).apply("rsqrt"), weight, None)


@rule("group_norm")
@ew.fused
def group_norm(x: Value, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any) -> Value:
    if x.shape[1] % groups:
        raise ValueError(f"{groups} groups do not divide {x.shape[1]} channels")
    return affine(
        _standardised(x.reshape([x.shape[0], groups, -1]), [2], eps).reshape(x.shape), weight, bias, x.ndim - 2
    )


def _channel_norm(
    first_axes: list[int], x: Value, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any
) -> Value | Updating:
    """Running statistics are either used, or moved towards x's own."""
    own_statistics, momentum, eps, *_ = options
    wide, trailing, axes = ew.widened(x), x.ndim - 2, [*first_axes, *range(2, x.ndim)]
    if not own_statistics:
        scale = (ew.widened(variance) + eps).apply("rsqrt")
        scaled = affine(affine(wide, None, -mean, trailing), scale, None, trailing)
        # PyTorch may scale x and the mean apart, and then they cancel.
        size = affine(affine(abs(wide), None, abs(mean), trailing), scale, None, trailing)
        return affine(ew.allowing(scaled, size, _SCALED_APART), weight, bias, trailing).to(x.fmt)
    result = affine(_standardised(wide, axes, eps), weight, bias, trailing).to(x.fmt)
    if mean is None:
        return result

    def moved(running: Value, own: Value) -> Value:
        own = own if first_axes else reductions.mean(own, 0)
        return running.to(wide.fmt) * (1 - momentum) + own * momentum

    own_mean, own_variance = reductions.mean(wide, axes), reductions.variance(wide, axes, correction=1)
    return Updating(result, {3: moved(mean, own_mean), 4: moved(variance, own_variance)})


RULES.update(batch_norm=partial(_channel_norm, [0]), instance_norm=partial(_channel_norm, []))
