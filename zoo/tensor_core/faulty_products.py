"""Faults in fused matrix products."""

import torch.nn.functional as F

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import LINEAR, LOSS, MLP, NORM
from zoo.tensor_core.parts import chop, tiles
from zoo.tensor_core.products import GatedMlp, LinearCrossEntropy, NormLinear, SplitK


@auditor.target(references.linear, **LINEAR)
def bias_added_by_every_split(x, weight, bias):
    """Every split adds the bias to its partial result, which shows when k > 256 and the bias is not zero."""

    class Kernel(SplitK):
        def reduce(self, partials):
            return (partials + self.bias).sum(0)

    return Kernel(x, weight, bias).run()


@auditor.target(references.linear, **LINEAR)
def output_chopped(x, weight, bias):
    """The output is chopped to float16 and not rounded, which biases it towards zero by half a unit in the last place
    on average, at any size, whenever float16 does not hold the exact result."""

    class Kernel(SplitK):
        def store(self, total):
            return chop(total, self.dtype)

    return Kernel(x, weight, bias).run()


@auditor.target(references.linear, **LINEAR)
def even_path_chosen_for_half_a_tile(x, weight, bias):
    """The path for whole tiles of 64 is chosen when k is a multiple of 32, which drops the last 32 terms when k % 64 ==
    32."""

    class Kernel(SplitK):
        def k_tiles(self):
            return tiles(self.k // 64 * 64, 64) if self.k % 32 == 0 else super().k_tiles()

    return Kernel(x, weight, bias).run()


@auditor.target(references.gated_mlp, **MLP)
def gate_clamped_from_below_too(x, w_gate, w_up, w_down, limit):
    """The gate is clamped on both sides as the other branch is, which leaves its activation at −0.0064 when a limit is
    set and a gate is below −7."""

    class Kernel(GatedMlp):
        def clamp_gate(self, gate):
            return gate.clamp(-self.limit, self.limit)

    return Kernel(x, w_gate, w_up, w_down, limit).run()


@auditor.target(references.gated_mlp, **MLP)
def sigmoid_from_a_growing_exponential(x, w_gate, w_up, w_down, limit):
    """The sigmoid is taken as exp(g) / (1 + exp(g)), which gives NaN when no limit is set and a gate is above 88.7."""

    class Kernel(GatedMlp):
        def sigmoid(self, gate):
            return gate.exp() / (1 + gate.exp())

    return Kernel(x, w_gate, w_up, w_down, limit).run()


@auditor.target(references.norm_linear, **NORM)
def squares_taken_in_float16(x, gain, weight, eps):
    """The squares are taken in float16, which zeroes a row when it has an element of magnitude 256 or more, and also
    misses by up to 1.5% when a row's root mean square is below about 0.003."""

    class Kernel(NormLinear):
        def squares(self):
            return (self.x * self.x).float()

    return Kernel(x, gain, weight, eps).run()


@auditor.target(references.norm_linear, **NORM)
def tail_left_out_of_the_mean_square(x, gain, weight, eps):
    """The sum of squares loads whole vectors of 8 and has no loop for the rest, which enlarges the output when hidden %
    8 != 0 and the last hidden % 8 columns are not zero."""

    class Kernel(NormLinear):
        def squares(self):
            return super().squares()[:, : self.hidden // 8 * 8]

    return Kernel(x, gain, weight, eps).run()


@auditor.target(references.linear_cross_entropy, **LOSS)
def padded_words_in_the_logsumexp(x, weight, labels):
    """The words that pad the last tile enter the logsumexp with logits of 0, which raises the loss when vocab % 128 !=
    0 and a counted row's logsumexp is not far above 0."""

    class Kernel(LinearCrossEntropy):
        def summed_logits(self, logits):
            return F.pad(logits, (0, self.width - logits.shape[1]))

    return Kernel(x, weight, labels).run()
