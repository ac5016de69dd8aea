"""The operators that PyTorch itself calls for attention and in a backward pass, which only a recorded call shows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.torch.products import convolution, scaled_dot_product_attention
from auditor.ops.tracing.torch.table import RULES, rule

ATTENTIONS = tuple(
    f"_scaled_dot_product_{name}"
    for name in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
)
"""All their results but the first serve only their own backward pass, and get no value."""


def _pulled_back(function: Callable[..., Value], grad: Value, *operands: Value | None) -> list[Value | None]:
    own = [None if x is None else ew.detach(x) for x in operands]
    found = gradients([(function(*own), grad)], {str(at): x for at, x in enumerate(own) if x is not None})
    return [found.get(str(at)) for at in range(len(own))]


def _attention(name: str, given: dict[str, Any], q: Value, k: Value, v: Value, bias: Value | None) -> Value:
    """FlashAttention on a GPU aligns a causal mask with the last key, and the others with the first."""
    if given.get("is_causal"):
        shift = k.shape[-2] - q.shape[-2] if name.endswith("flash_attention") else 0
        seen = q.builder.arange(k.shape[-2]) <= moves.places(q.builder, q.shape, -2) + shift
        bias = seen if bias is None else ew.where(seen, bias, -float("inf"))
    shared = k.shape[-3] != q.shape[-3]
    return scaled_dot_product_attention(q, k, v, bias, given.get("dropout_p", 0), False, given.get("scale"), shared)


def _fused_attention(name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    schema = getattr(torch.ops.aten, name).default._schema
    names = [x.name for x in schema.arguments]
    given, forward = dict(zip(names, args, strict=False)) | kwargs, name.removesuffix("_backward")
    operands = given["query"], given["key"], given["value"], given.get("attn_bias", given.get("attn_mask"))
    if name == forward:
        return _attention(name, given, *operands), *(None if str(x.type) == "Tensor" else 0 for x in schema.returns[1:])
    return tuple(_pulled_back(partial(_attention, forward, given), args[0], *operands)[: len(schema.returns)])


for _name in (*ATTENTIONS, *(f"{x}_backward" for x in ATTENTIONS)):
    RULES[_name] = partial(_fused_attention, _name)


@rule("convolution_backward")
def convolution_backward(grad: Value, x: Value, weight: Value, bias_shape: Any, *options: Any) -> tuple[Any, ...]:
    *options, wanted = options  # type: ignore[assignment]
    bias = moves.full(x.builder, (grad.shape[1],), 0, x.fmt)
    found = _pulled_back(lambda *operands: convolution(*operands, *options), grad, x, weight, bias)
    return tuple(each if is_wanted else None for each, is_wanted in zip(found, wanted, strict=True))


def _pool_backward(name: str, grad: Value, x: Value, *options: Sequence[int]) -> Value | None:
    options = options or (grad.shape[-int(name[-2]) :],)
    return _pulled_back(lambda x: RULES[name](x, *options), grad, x)[0]


for _name in ("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"):
    RULES[f"{_name}_backward"] = partial(_pool_backward, _name.lstrip("_"))
