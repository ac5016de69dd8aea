"""Rotary position embedding."""

from typing import Any

import numpy as np

from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made, stored, wide

_TABLE = Tensor("seq half", between=(-1, 1), requires_grad=False)


@ready_made(x="batch heads seq 2*half", cos=_TABLE, sin=_TABLE, interleaved=[False, True])
def rope(x: Any, cos: Any, sin: Any, interleaved: bool) -> Any:
    """Each pair (a, b) of the last axis turned to (a·cos − b·sin, b·cos + a·sin).

    Entry i is paired with i + half or, if `interleaved`, 2i with 2i + 1. Entries past 2·half pass through. A kernel may
    round each product to x's format, as the usual one-line reference does.
    """
    half = cos.shape[-1]
    if 2 * half > x.shape[-1]:
        raise ValueError(f"cos and sin have one entry for each pair, so their last axis is at most {x.shape[-1] // 2}")
    a, b = (
        (x[..., 0 : 2 * half : 2], x[..., 1 : 2 * half : 2])
        if interleaved
        else (x[..., :half], x[..., half : 2 * half])
    )

    def times(part: Any, table: Any) -> Any:
        return wide(stored(wide(part) * wide(table), x))

    turned = np.stack([times(a, cos) - times(b, sin), times(b, cos) + times(a, sin)], -1 if interleaved else -2)
    turned = turned.reshape(*x.shape[:-1], 2 * half)
    return stored(turned if 2 * half == x.shape[-1] else np.concatenate([turned, wide(x[..., 2 * half :])], -1), x)
