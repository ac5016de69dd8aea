"""Each tensor-core fault is real: on its witness it is much further from float64 than its correct twin is."""

import inspect
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from zoo.tensor_core import (  # noqa: E402
    correct,
    faulty_attention,
    faulty_decode,
    faulty_gradients,
    faulty_products,
    faulty_scans,
    references,
)

FAULTS = {
    name: function
    for module in (faulty_attention, faulty_decode, faulty_gradients, faulty_products, faulty_scans)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__
}
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32


def normal(dtype, *shape, std=1.0, mean=0.0):
    return (torch.randn(shape) * std + mean).to(dtype)


def gradients_of(reference):
    def gradients(*arguments):
        *arguments, grad_output = arguments
        wanted = [a.requires_grad_() for a in arguments if torch.is_tensor(a) and a.is_floating_point()]
        return torch.autograd.grad(reference(*arguments), wanted, grad_output)

    return gradients


# Each of these builders gives a reference, its correct kernel and their arguments.


def attention(queries=40, past=0, kv_heads=2, group=1, d=16, window=None, softcap=None, dtype=F16, **spreads):
    q = normal(dtype, kv_heads * group, queries, d, **spreads.get("q", {}))
    k, v = (normal(dtype, kv_heads, queries + past, d, **spreads.get(name, {})) for name in "kv")
    return references.attention, correct.flash_attention, (q, k, v, window, softcap)


def attention_backward(transposed=False, **keywords):
    arguments = attention(dtype=BF16, **keywords)[2]
    grad_output = normal(BF16, *arguments[0].shape)
    grad_output = grad_output.transpose(0, 1).contiguous().transpose(0, 1) if transposed else grad_output
    return gradients_of(references.attention), correct.flash_attention_backward, (*arguments, grad_output)


def sinks(seq=40, v_mean=0.0):
    q, k, v = (normal(BF16, 4, seq, 16, mean=mean) for mean in (0, 0, v_mean))
    return references.sink_attention, correct.flash_attention_with_sinks, (q, k, v, normal(BF16, 4, mean=2))


def decode(lengths=(20, 99), group=4, mean=0.0, token_major_values=False):
    q, k = normal(F16, 2, 2, group, 16, mean=mean), normal(F16, 2, 2, 128, 16, mean=mean)
    v = normal(F16, 2, 128, 2, 16).transpose(1, 2) if token_major_values else normal(F16, 2, 2, 128, 16)
    return references.decode_attention, correct.flash_decoding, (q, k, v, torch.tensor(lengths, dtype=torch.int32))


def recurrent(seq, dv, **keys):
    return normal(BF16, 2, seq, 16), normal(BF16, 2, seq, 16, **keys), normal(BF16, 2, seq, dv)


def scan(seq=128, dv=24, forgetting=0.1):
    arguments = (*recurrent(seq, dv), -forgetting * torch.rand(2, seq), normal(F32, 2, 16, dv))
    return references.gated_scan, correct.chunked_gated_scan, arguments


def delta(least_beta=0.0, **keys):
    beta = torch.empty(2, 64).uniform_(least_beta, 1).to(BF16)
    arguments = (*recurrent(64, 24, **keys), beta, normal(F32, 2, 16, 24))
    return references.delta_rule, correct.chunked_delta_rule, arguments


def linear(k=128):
    arguments = (normal(F16, 32, k), normal(F16, 48, k, std=k**-0.5), normal(F16, 48))
    return references.linear, correct.split_k_linear, arguments


def mlp(limit=None, x_mean=0.0, gate_mean=0.0):
    x, w_gate = normal(BF16, 8, 32, mean=x_mean), normal(BF16, 160, 32, std=0.1, mean=gate_mean)
    arguments = (x, w_gate, normal(BF16, 160, 32, std=0.1), normal(BF16, 32, 160, std=0.1), limit)
    return references.gated_mlp, correct.fused_gated_mlp, arguments


def norm(hidden=64, std=1.0):
    arguments = (normal(F16, 8, hidden, std=std), normal(F16, hidden, std=0.1, mean=1), normal(F16, 24, hidden), 1e-6)
    return references.norm_linear, correct.fused_norm_linear, arguments


def loss(labels=(3, 77, 130, 199)):
    arguments = (normal(BF16, len(labels), 32), normal(BF16, 200, 32, std=0.2), torch.tensor(labels))
    return references.linear_cross_entropy, correct.fused_linear_cross_entropy, arguments


def loss_backward(labels):
    reference, _, arguments = loss(labels)
    return gradients_of(reference), correct.fused_linear_cross_entropy_backward, (*arguments, torch.tensor(1.5))


WITNESSES = {
    "past_counted_in_whole_tiles": lambda: attention(past=30),
    "window_one_key_too_wide": lambda: attention(window=16),
    "wholly_masked_tile_unguarded": lambda: attention(queries=100, window=16),
    "groups_interleaved": lambda: attention(group=2),
    "scale_from_padded_head": lambda: attention(d=60),
    "narrowed_before_the_division": lambda: attention(queries=200, q={"std": 0.1}, v={"mean": 600, "std": 50}),
    "small_rescale_skipped": lambda: attention(queries=8, past=184, kv_heads=4),
    "mask_is_minus_ten_thousand": lambda: attention(d=64, q={"mean": 40}, k={"mean": -40}),
    "running_sum_not_rescaled": lambda: attention(queries=128),
    "sink_added_with_every_tile": lambda: sinks(seq=200, v_mean=2),
    "sink_left_in_base_e": sinks,
    "weights_chopped": lambda: sinks(seq=128, v_mean=2),
    "empty_split_has_zero_logsumexp": lambda: decode(lengths=(4, 99)),
    "share_rounded_down": decode,
    "merge_without_a_maximum": lambda: decode(mean=5),
    "one_tile_of_heads_launched": lambda: decode(group=32),
    "values_read_with_key_strides": lambda: decode(token_major_values=True),
    "pages_counted_before_the_append": lambda: decode(lengths=(32, 99)),
    "group_gradients_overwritten": lambda: attention_backward(group=2),
    "softcap_slope_left_out": lambda: attention_backward(softcap=30.0, q={"std": 3}, k={"std": 3}),
    "delta_assumes_a_contiguous_gradient": lambda: attention_backward(transposed=True),
    "backward_diagonal_ignores_the_past": lambda: attention_backward(past=50, window=16),
    "ignored_rows_counted_in_backward": lambda: loss_backward((3, -100, 130, 199)),
    "label_missed_at_a_tile_start": lambda: loss_backward((3, 77, 128, 199)),
    "last_decay_read_from_padding": lambda: scan(seq=70),
    "decay_factored_into_two_exponentials": lambda: scan(forgetting=4),
    "state_read_before_its_decay": lambda: scan(forgetting=1),
    "carried_state_chopped": lambda: scan(seq=512, forgetting=0.001),
    "state_layout_guessed_from_its_shape": lambda: scan(dv=16),
    "inverse_one_doubling_short": lambda: delta(least_beta=0.5, mean=2),
    "epsilon_outside_the_root": lambda: delta(std=3e-4),
    "carried_state_erased_without_beta": delta,
    "bias_added_by_every_split": lambda: linear(k=512),
    "output_chopped": linear,
    "even_path_chosen_for_half_a_tile": lambda: linear(k=96),
    "gate_clamped_from_below_too": lambda: mlp(limit=7.0, x_mean=2, gate_mean=-0.15),
    "sigmoid_from_a_growing_exponential": lambda: mlp(x_mean=20, gate_mean=0.1),
    "squares_taken_in_float16": lambda: norm(std=120),
    "tail_left_out_of_the_mean_square": lambda: norm(hidden=100),
    "padded_words_in_the_logsumexp": loss,
}


def in_float64(reference, arguments):
    wide = [a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in arguments]
    with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
        return reference(*wide)


def paired(results, truths):
    return zip(*(r if isinstance(r, tuple) else (r,) for r in (results, truths)), strict=True)


def largest_error(results, truths):
    """The largest error of any output, as a share of that output's largest value. A NaN counts as infinite."""
    errors = [(result - truth).abs().max() / truth.abs().max() for result, truth in paired(results, truths)]
    return torch.stack(errors).nan_to_num(torch.inf).max().item()


def bias(results, truths):
    """The largest mean error away from or towards zero, as a share of that output's mean magnitude."""
    means = [((result - truth) * truth.sign()).mean() / truth.abs().mean() for result, truth in paired(results, truths)]
    return torch.stack(means).abs().max().item()


def test_there_are_forty_faults_and_each_has_a_witness():
    assert len(FAULTS) == 40
    assert set(FAULTS) == set(WITNESSES)


@pytest.mark.parametrize("name", WITNESSES)
def test_the_fault_is_much_further_from_float64_than_its_twin(name):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        reference, twin, arguments = WITNESSES[name]()
    assert inspect.signature(FAULTS[name]) == inspect.signature(twin)
    truths, right, wrong = in_float64(reference, arguments), twin(*arguments), FAULTS[name](*arguments)
    measure = bias if name.endswith("_chopped") else largest_error
    assert largest_error(right, truths) < 0.02
    assert measure(wrong, truths) > 10 * measure(right, truths)
