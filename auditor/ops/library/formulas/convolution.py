"""Two-dimensional convolution."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made, stored, wide
from auditor.ops.tracing.numpy.composites import traced_as
from auditor.ops.tracing.operations import products


def _one_group(entries: Mapping[str, Any], named: Collection[str]) -> dict[str, Any]:
    return {} if "groups" in named else {"groups": 1}


@ready_made(
    _one_group,
    x="batch groups*channels h+kh-1 w+kw-1",
    weight="groups*filters channels kh kw",
    bias=Tensor("groups*filters", optional=True),
    stride=[1, 1, 2, 3],
    padding=[0, 1, 2, 3],
    dilation=[1, 1, 1, 2, 3],
)
def conv2d(x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    """The correlation of images with filters, plus a bias, as PyTorch's conv2d.

    A kernel may round before it adds the bias, as PyTorch does on a GPU.
    """
    steps, dilations = (np.broadcast_to(each, 2).tolist() for each in (stride, dilation))
    if padding in ("same", "valid"):
        spans = [
            step * (size - 1) * (padding == "same") for step, size in zip(dilations, weight.shape[2:], strict=True)
        ]
        edges = [(span // 2, span - span // 2) for span in spans]
    else:
        edges = [(each, each) for each in np.broadcast_to(padding, 2).tolist()]
    out = _convolution(x, weight, None, steps, edges, dilations, x.shape[1] // weight.shape[1])
    return out if bias is None else stored(wide(out) + wide(bias)[:, None, None], x)


@traced_as(products.convolution)
def _convolution(x: Any, weight: Any, bias: None, steps: Any, edges: Any, dilations: Any, groups: int) -> Any:
    spans = [step * (size - 1) + 1 for step, size in zip(dilations, weight.shape[2:], strict=True)]
    windows = sliding_window_view(np.pad(wide(x), [(0, 0), (0, 0), *edges]), spans, (2, 3))
    windows = windows[:, :, :: steps[0], :: steps[1], :: dilations[0], :: dilations[1]]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    filters = wide(weight).reshape(groups, -1, *weight.shape[1:])
    out = np.einsum("bgchwij,gfcij->bgfhw", windows, filters, optimize=True)
    return stored(out.reshape(len(x), len(weight), *out.shape[3:]), x)
