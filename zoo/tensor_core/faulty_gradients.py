"""Faults in hand-written backward passes."""

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import ATTENTION_BACKWARD, LOSS
from zoo.tensor_core.flash import FlashBackward
from zoo.tensor_core.parts import read_with_strides
from zoo.tensor_core.products import LinearCrossEntropy


@auditor.target(auditor.grad(references.attention), **ATTENTION_BACKWARD)
def group_gradients_overwritten(q, k, v, window, softcap, grad_output):
    """The heads of a group store their gradients of k and v over each other and do not add them, which shows when group
    > 1."""

    class Kernel(FlashBackward):
        def over_group(self, gradient):
            return gradient[:, -1]

    return Kernel(q, k, v, window, softcap).gradients(grad_output)


@auditor.target(auditor.grad(references.attention), **ATTENTION_BACKWARD)
def softcap_slope_left_out(q, k, v, window, softcap, grad_output):
    """The gradients of q and k omit the slope of the softcap's tanh, which shows when a softcap is set and a query that
    sees several keys has a weighty score beyond about a tenth of the cap in magnitude."""

    class Kernel(FlashBackward):
        def cap_slope(self, scores):
            return 1.0

    return Kernel(q, k, v, window, softcap).gradients(grad_output)


@auditor.target(auditor.grad(references.attention), **ATTENTION_BACKWARD)
def delta_assumes_a_contiguous_gradient(q, k, v, window, softcap, grad_output):
    """The pass that forms delta reads grad_output as if it were contiguous, which spoils the gradients of q and k when
    it is not."""

    class Kernel(FlashBackward):
        def delta(self, out, grad_output):
            strides = (out.shape[1] * self.d, self.d, 1)
            return super().delta(out, read_with_strides(grad_output, strides))

    return Kernel(q, k, v, window, softcap).gradients(grad_output)


@auditor.target(auditor.grad(references.attention), **ATTENTION_BACKWARD)
def backward_diagonal_ignores_the_past(q, k, v, window, softcap, grad_output):
    """Each tile of keys starts at the tile of queries with its own index as if there were no past, which drops terms
    from all three gradients when past > 0 and queries + past > 64."""

    class Kernel(FlashBackward):
        def revisits(self, tile):
            return super().revisits(tile) & (self.first_rows >= tile.start)

    return Kernel(q, k, v, window, softcap).gradients(grad_output)


@auditor.target(auditor.grad(references.linear_cross_entropy), **LOSS)
def ignored_rows_counted_in_backward(x, weight, labels, grad_output):
    """The backward pass divides by the number of all rows, which shrinks both gradients when some labels are −100 and
    some are not."""

    class Kernel(LinearCrossEntropy):
        def count(self):
            return len(self.labels)

    return Kernel(x, weight, labels).gradients(grad_output)


@auditor.target(auditor.grad(references.linear_cross_entropy), **LOSS)
def label_missed_at_a_tile_start(x, weight, labels, grad_output):
    """The test of whether a label lies in a tile of the vocabulary excludes the tile's first word, so 1 is not
    subtracted from its probability when a label is 0 or another multiple of 128."""

    class Kernel(LinearCrossEntropy):
        def one_hot(self, tile):
            return super().one_hot(tile) & (self.labels > tile.start)

    return Kernel(x, weight, labels).gradients(grad_output)
