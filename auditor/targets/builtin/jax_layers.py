"""JAX's kernels of the ready-made ops, each compiled and with its gradient."""

import functools
from collections.abc import Callable
from typing import Any

from auditor.ops.functions import parameters_of
from auditor.targets.builtin.functions import ELEMENTARY, function_targets
from auditor.targets.declare import target

_JAX: dict[str, Any] = {"dtypes": ["float64", "float32", "float16", "bfloat16"], "arrays": "jax", "backward": True}
_ANY_RANK: dict[str, Any] = _JAX | {"ranks": (1, 4)}


def _jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, put off until the first call. Only the arguments that are annotated `Any` are arrays."""

    @functools.cache
    def compiled() -> Any:
        static = [name for name, x in parameters_of(function).items() if x.annotation is not Any]
        return _jax().jit(function, static_argnames=static)

    return functools.wraps(function)(lambda **arguments: compiled()(**arguments))


def _jax() -> Any:
    import jax

    return jax


@target("sum", **_ANY_RANK)
@_jitted
def sum(x: Any, axis: int) -> Any:
    return x.sum(axis)


@target("mean", **_ANY_RANK)
@_jitted
def mean(x: Any, axis: int) -> Any:
    return x.mean(axis)


@target("variance", **_ANY_RANK)
@_jitted
def variance(x: Any, axis: int, correction: int) -> Any:
    return x.var(axis, ddof=correction)


@target("nrm2", **_ANY_RANK)
@_jitted
def nrm2(x: Any, axis: int) -> Any:
    return _jax().numpy.linalg.norm(x, axis=axis)


@target("cumsum", **_ANY_RANK)
@_jitted
def cumsum(x: Any, axis: int) -> Any:
    return x.cumsum(axis)


@target("logsumexp", **_ANY_RANK)
@_jitted
def logsumexp(x: Any, axis: int) -> Any:
    return _jax().nn.logsumexp(x, axis)


@target("log_softmax", **_ANY_RANK)
@_jitted
def log_softmax(x: Any, axis: int) -> Any:
    return _jax().nn.log_softmax(x, axis)


@target("layer_norm", **_ANY_RANK)
@_jitted
def layer_norm(x: Any, eps: float, axis: int) -> Any:
    return _jax().nn.standardize(x, axis, epsilon=eps)


@target("gelu", **_JAX)
@_jitted
def gelu(x: Any, approximate: str) -> Any:
    return _jax().nn.gelu(x, approximate == "tanh")


@target("silu", **_JAX)
@_jitted
def silu(x: Any) -> Any:
    return _jax().nn.silu(x)


@target("swiglu", **_JAX)
@_jitted
def swiglu(gate: Any, up: Any) -> Any:
    return _jax().nn.silu(gate) * up


@target("cross_entropy", **_JAX)
@_jitted
def cross_entropy(logits: Any, labels: Any) -> Any:
    return -_jax().numpy.take_along_axis(_jax().nn.log_softmax(logits), labels[:, None], -1).mean()


@target("conv2d", **_JAX)
@_jitted
def conv2d(x: Any, weight: Any, stride: int, padding: int, dilation: int, groups: int) -> Any:
    options = {"rhs_dilation": (dilation, dilation), "feature_group_count": groups}
    return _jax().lax.conv_general_dilated(x, weight, (stride, stride), [(padding, padding)] * 2, **options)


@target("attention", **_JAX)
@_jitted
def attention(q: Any, k: Any, v: Any, causal: bool, scale: float | None) -> Any:
    """JAX has the sequence before the heads."""
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return _jax().nn.dot_product_attention(q, k, v, scale=scale, is_causal=causal).swapaxes(1, 2)


_FUNCTIONS = {name: f"jax.numpy.{name}" for name in ELEMENTARY} | {
    "rsqrt": "jax.lax.rsqrt",
    "sigmoid": "jax.nn.sigmoid",
    "erf": "jax.lax.erf",
}
globals().update(function_targets(_FUNCTIONS, **_JAX))
