"""Rotary embeddings and their gradients, in other forms."""

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.rotary_torch import rope


@auditor.target(rope, dtypes=["float32", "bfloat16", "float16"], backward=True)
def backward_turns_the_other_way(x, cos, sin):
    """Turns the halves without building a rotated copy, and turns the gradient back by −sin."""

    def backward(x, cos, sin, grad_output):
        return parts.rotate_halves(grad_output, cos, -sin), *parts.table_gradients(x, grad_output)

    return parts.WithGradients.apply(parts.rotate_halves, backward, x, cos, sin)
