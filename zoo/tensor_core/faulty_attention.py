"""Faults in the forward pass of tiled attention."""

import torch

import auditor
from zoo.tensor_core import references
from zoo.tensor_core.declarations import ATTENTION, SINKS
from zoo.tensor_core.flash import TILE, Flash, FlashWithSinks
from zoo.tensor_core.parts import LOG2_E, ceil_div, chop


@auditor.target(references.attention, **ATTENTION)
def past_counted_in_whole_tiles(q, k, v, window, softcap):
    """The loop over keys counts only whole tiles of the past, so some queries lose their newest keys when past % 64 +
    min(queries, 64) > 64."""

    class Kernel(Flash):
        def last_key(self):
            return self.first_rows + TILE - 1 + self.past // TILE * TILE

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def window_one_key_too_wide(q, k, v, window, softcap):
    """The mask lets in one key from before the window, which shows when a window is set and queries + past > window,
    unless that key lies in a skipped tile."""

    class Kernel(Flash):
        def visible(self, behind):
            return (behind >= 0) & (behind <= self.window)

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def wholly_masked_tile_unguarded(q, k, v, window, softcap):
    """A running maximum of −∞ is subtracted from itself, which gives NaN when a window is set and some query's window
    starts in a later tile of 64 keys than that of the first query in its tile of 64, so queries > 1 and queries + past
    ≥ window + 64."""

    class Kernel(Flash):
        def shift(self, peak):
            return peak

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def groups_interleaved(q, k, v, window, softcap):
    """Query head h reads key-value head h % kv_heads and not h // group, which shows when kv_heads > 1 and group >
    1."""

    class Kernel(Flash):
        def kv_head(self):
            return torch.arange(len(self.q)) % self.kv_heads

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def scale_from_padded_head(q, k, v, window, softcap):
    """The scale is taken from the head dimension after it is padded to a multiple of 8, which shows when d % 8 != 0 and
    a query sees keys with different scores."""

    class Kernel(Flash):
        def scale(self):
            return (ceil_div(self.d, 8) * 8) ** -0.5

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def narrowed_before_the_division(q, k, v, window, softcap):
    """The accumulator is cast to float16 before it is divided by the running sum, so it overflows when the sum of
    exp(score − largest score) · v over two or more keys reaches 65520 in magnitude."""

    class Kernel(Flash):
        def normalise(self, out, total):
            return super().normalise(out.to(self.dtype).float(), total)

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def small_rescale_skipped(q, k, v, window, softcap):
    """Rescaling is skipped for a small rise of the maximum although the new maximum is adopted, which overweights
    earlier tiles by up to 19% when queries + past > 64 and a later tile of 64 keys raises a row's largest score by less
    than 0.17."""

    class Kernel(Flash):
        def rescaling(self, previous, shift):
            return torch.where(shift - previous < 0.25, 1, super().rescaling(previous, shift))

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def mask_is_minus_ten_thousand(q, k, v, window, softcap):
    """Masked scores are set to −10000 and not −∞, so hidden keys get weight when there is no softcap and a query that
    has a hidden key in its tiles sees only scores below about −9990."""

    class Kernel(Flash):
        masked_score = -10000.0

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.attention, **ATTENTION)
def running_sum_not_rescaled(q, k, v, window, softcap):
    """The accumulator is rescaled but the running sum is not, which shrinks the output when queries + past > 64 and a
    later tile of 64 keys raises a row's largest score."""

    class Kernel(Flash):
        def running_sum(self, total, kept, weights, shift):
            return super().running_sum(total, 1, weights, shift)

    return Kernel(q, k, v, window, softcap).run()


@auditor.target(references.sink_attention, **SINKS)
def sink_added_with_every_tile(q, k, v, sinks):
    """The sink joins the running sum once for each tile of keys, which shrinks the rows after the first 64 when seq >
    64 and the sink is not negligible beside the scores."""

    class Kernel(FlashWithSinks):
        def start(self):
            return self.sinks * LOG2_E, torch.tensor(0.0)

        def running_sum(self, total, kept, weights, shift):
            return super().running_sum(total, kept, weights, shift) + (self.sinks * LOG2_E - shift).exp2()

    return Kernel(q, k, v, sinks).run()


@auditor.target(references.sink_attention, **SINKS)
def sink_left_in_base_e(q, k, v, sinks):
    """The sink is not multiplied by log2(e) as the scores are, which shows at any size when a sink is not zero and it
    neither vanishes beside the scores nor swamps them."""

    class Kernel(FlashWithSinks):
        def start(self):
            return self.sinks, torch.tensor(1.0)

    return Kernel(q, k, v, sinks).run()


@auditor.target(references.sink_attention, **SINKS)
def weights_chopped(q, k, v, sinks):
    """The weights are chopped to bfloat16 while the running sum keeps them whole, which biases the output towards zero
    by about 0.3% at any size, whenever the weight is not all on the largest score."""

    class Kernel(FlashWithSinks):
        def narrow_weights(self, weights):
            return chop(weights, self.dtype)

    return Kernel(q, k, v, sinks).run()
