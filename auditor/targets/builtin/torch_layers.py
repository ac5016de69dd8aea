"""PyTorch's kernels of the ready-made ops, each with its gradient."""

from typing import Any

from auditor.targets.builtin.functions import ELEMENTARY, function_targets
from auditor.targets.declare import target

_TORCH: dict[str, Any] = {"dtypes": ["float64", "float32", "float16", "bfloat16"], "arrays": "torch", "backward": True}
_ANY_RANK: dict[str, Any] = _TORCH | {"ranks": (1, 4)}


def _functional() -> Any:
    import torch

    return torch.nn.functional


@target("sum", **_ANY_RANK)
def sum(x: Any, axis: int, keepdims: bool) -> Any:
    return x.sum(axis, keepdims)


@target("mean", **_ANY_RANK)
def mean(x: Any, axis: int, keepdims: bool) -> Any:
    return x.mean(axis, keepdims)


@target("variance", **_ANY_RANK)
def variance(x: Any, axis: int, keepdims: bool, correction: int) -> Any:
    return x.var(axis, correction=correction, keepdim=keepdims)


@target("nrm2", **_ANY_RANK)
def nrm2(x: Any, axis: int, keepdims: bool) -> Any:
    import torch

    return torch.linalg.vector_norm(x, dim=axis, keepdim=keepdims)


@target("cumsum", **_ANY_RANK)
def cumsum(x: Any, axis: int) -> Any:
    return x.cumsum(axis)


@target("logsumexp", **_ANY_RANK)
def logsumexp(x: Any, axis: int, keepdims: bool) -> Any:
    return x.logsumexp(axis, keepdims)


@target("log_softmax", **_ANY_RANK)
def log_softmax(x: Any, axis: int) -> Any:
    return x.log_softmax(axis)


@target("layer_norm", **_ANY_RANK)
def layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return _functional().layer_norm(x, weight.shape, weight, bias, eps)


@target("rms_norm", **_ANY_RANK)
def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    return _functional().rms_norm(x, weight.shape, weight, eps)


@target("cross_entropy", **_TORCH)
def cross_entropy(logits: Any, labels: Any, ignore_index: int, label_smoothing: float, reduction: str) -> Any:
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing, "reduction": reduction}
    return _functional().cross_entropy(logits, labels, **options)


@target("gelu", **_TORCH)
def gelu(x: Any, approximate: str) -> Any:
    return _functional().gelu(x, approximate=approximate)


@target("silu", **_TORCH)
def silu(x: Any) -> Any:
    return _functional().silu(x)


@target("swiglu", **_TORCH)
def swiglu(gate: Any, up: Any) -> Any:
    return _functional().silu(gate) * up


@target("conv2d", **_TORCH)
def conv2d(x: Any, weight: Any, bias: Any, stride: int, padding: int, dilation: int, groups: int) -> Any:
    return _functional().conv2d(x, weight, bias, stride, padding, dilation, groups)


@target("attention", **_TORCH)
def attention(q: Any, k: Any, v: Any, causal: bool, scale: float | None) -> Any:
    shared = q.shape[1] != k.shape[1]
    return _functional().scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale, enable_gqa=shared)


@target("attention", **_TORCH)
def masked_attention(q: Any, k: Any, v: Any, mask: Any, scale: float | None) -> Any:
    return _functional().scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=q.shape[1] != k.shape[1])


_FUNCTIONS = {name: f"torch.{name}" for name in (*ELEMENTARY, "rsqrt", "sigmoid", "erf")}
globals().update(function_targets(_FUNCTIONS, **_TORCH))
