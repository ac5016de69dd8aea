"""Activations, and the gated unit that is built on one."""

import math
from typing import Any

import numpy as np

from auditor.ops.library.formulas import MATRIX, ready_made, special, stored, wide


@ready_made(x=MATRIX, approximate=["none", "tanh"])
def gelu(x: Any, approximate: str = "none") -> Any:
    """x · Φ(x), by erf or by the tanh approximation."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
    h = wide(x)
    if approximate == "tanh":
        return stored(0.5 * h * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h))), x)
    return stored(0.5 * h * (1 + special().erf(h * math.sqrt(0.5))), x)


@ready_made(x=MATRIX)
def silu(x: Any) -> Any:
    """x · sigmoid(x)."""
    return stored(wide(x) * special().expit(wide(x)), x)


@ready_made(gate=MATRIX, up=MATRIX)
def swiglu(gate: Any, up: Any) -> Any:
    """silu(gate) · up.

    A kernel may round the first factor, as two calls of a library would.
    """
    return stored(wide(silu(gate)) * wide(up), gate)
