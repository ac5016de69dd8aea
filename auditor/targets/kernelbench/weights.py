"""Varying the weights that start as all zeros or all ones, so that a solution cannot leave them out."""

from collections.abc import Container
from typing import Any

import torch


def blank_weights(model: Any) -> set[tuple[int, float]]:
    """The size and the value of each such parameter."""
    parameters = (x for x in model.parameters() if x.is_floating_point() and x.numel())
    return {(x.numel(), value) for x in parameters for value in (0.0, 1.0) if bool((x == value).all())}


def varied(model: Any, blanks: Container[tuple[int, float]]) -> Any:
    """Change those weights in place. Their sizes decide how, so a solution may give them any name, shape or order."""
    for weight in (x.detach() for x in model.parameters() if x.numel()):
        size, value = weight.numel(), float(weight.flatten()[0])
        if (size, value) in blanks and bool((weight == value).all()):
            generator = torch.Generator().manual_seed(2 * size + int(value))
            offsets, signs = torch.rand(2, size, generator=generator, device="cpu")
            weight.copy_((value + (1 + offsets).copysign(signs - 0.5) / 4).reshape(weight.shape))
    return model
