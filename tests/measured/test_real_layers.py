"""The measured verdict on layers as people write them in PyTorch: their own results pass, and small faults do not."""

import tracemalloc

import pytest

from auditor import Contract, check, grad, op
from oracles.measured.verdict import Result

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def block(x, qkv, up, down, scale=None):
    q, k, v = (x @ qkv).view(12, 3, 4, 16).permute(1, 2, 0, 3)
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale).transpose(0, 1).reshape(12, 64)
    return F.rms_norm(mixed, (64,)) @ up @ down


def block_operands(dtype):
    weights = (torch.randn(rows, columns) / rows**0.5 for rows, columns in ((64, 192), (64, 128), (128, 64)))
    return [x.to(dtype) for x in (torch.randn(12, 64), *weights)]


def test_a_mask_of_minus_infinity_hides_no_error_in_one_token():
    operands = block_operands(torch.float32)
    got = block(*operands)
    assert check(block, got, *operands).constrained > 0.99
    got[5] *= 1.01
    found = check(block, got, *operands)
    assert not found and "[5," in found.worst


def test_a_bfloat16_block_fails_with_the_wrong_attention_scale():
    operands = block_operands(torch.bfloat16)
    assert check(block, block(*operands), *operands)
    assert not check(block, block(*operands, scale=1.25 / 4), *operands)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_zeros_for_three_layers_fail(dtype):
    def model(x, *weights):
        for _ in range(3):
            x = x + block(x, *weights)
        return x

    operands = block_operands(dtype)
    assert check(model, got := model(*operands), *operands)
    assert not check(model, torch.zeros_like(got), *operands)


def test_each_output_has_its_own_constrained_share():
    def reference(x):
        return x * 2, (x + 1e8) - 1e8 + x.sum() * 1e-9

    found = check(reference, reference(x := torch.randn(1000)), x)
    sharp, blunt = found.constrained_by_output.values()
    assert found and sharp == 1 and found.constrained == blunt < 0.1


def test_a_gradient_of_two_elements_is_judged_beside_a_large_one():
    x, scale, index = torch.randn(131072), torch.randn(2), torch.randint(2, (131072,))

    def gradients(x, scale, index, upstream):
        return upstream * scale[index], torch.zeros(2).index_add(0, index, upstream * x)

    operands = x, scale, index, torch.randn(131072)
    of_x, of_scale = gradients(*operands)
    assert check(gradients, (of_x, of_scale), *operands)
    assert not check(gradients, (of_x, torch.zeros(2)), *operands)


@pytest.mark.parametrize(("dtype", "terms", "lost"), [(torch.float32, 65536, 64), (torch.float16, 256, 32)])
def test_terms_that_a_scatter_loses_are_missed(dtype, terms, lost):
    def reference(x, index):
        return torch.zeros(16, 8, dtype=x.dtype).index_add(0, index, x)

    x, index = torch.randn(terms, 8).to(dtype), torch.randint(16, (terms,))
    assert check(reference, reference(x, index), x, index)
    assert not check(reference, reference(x[lost:], index[lost:]), x, index)


def test_a_16_bit_scatter_may_round_each_sum_but_not_be_two_percent_off():
    def reference(x, index):
        return torch.zeros(16, 8, dtype=x.dtype).index_add(0, index, x)

    x, index = torch.randn(1024, 8).half(), torch.randint(16, (1024,))
    rounding = torch.zeros(16, 8, dtype=x.dtype)
    for row, to in zip(x, index, strict=True):
        rounding[to] += row
    wide = reference(x.float(), index)
    assert check(reference, rounding, x, index) and check(reference, wide.half(), x, index)
    assert not check(reference, (wide * 1.02).half(), x, index)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_paged_decoding_fails_without_its_last_token(dtype):
    def decode(q, keys, values, pages, length=2048):
        k, v = (x[pages].flatten(0, 1)[:length].transpose(0, 1) for x in (keys, values))
        return (torch.softmax((q[:, None] @ k.mT).float() / 8, -1).to(v.dtype) @ v)[:, 0]

    operands = torch.randn(8, 64).to(dtype), *torch.randn(2, 160, 16, 8, 64).to(dtype), torch.randperm(160)[:128]
    assert check(decode, decode(*operands), *operands)
    assert not check(decode, decode(*operands, length=2047), *operands)


def test_a_long_recurrence_gets_a_verdict():
    def recurrence(k, v, decay):
        state, outputs = torch.zeros(8, 8), []
        for key, value, each in zip(k, v, decay, strict=True):
            state = state * each.exp()[:, None]
            state = state + torch.outer(key, value - key @ state) / 2
            outputs.append(key @ state)
        return torch.stack(outputs)

    operands = F.normalize(torch.randn(256, 8), dim=-1), torch.randn(256, 8), F.logsigmoid(torch.randn(256, 8) + 3)
    assert check(recurrence, got := recurrence(*operands), *operands)
    assert not check(recurrence, got * 1.02, *operands)


def test_a_large_loss_is_judged_in_less_memory_than_its_logits_take_in_float64():
    logits, labels = torch.randn(64, 128256), torch.randint(128256, (64,))
    got = F.cross_entropy(logits, labels)
    tracemalloc.start()
    try:
        right, wrong = (check(F.cross_entropy, x, logits, labels) for x in (got, got * 1.001))
        assert right and not wrong and tracemalloc.get_traced_memory()[1] < logits.numel() * 8
    finally:
        tracemalloc.stop()


def test_input_roundings_is_about_one_for_inputs_that_were_rounded_once_more():
    def reference(a, b):
        return a.float() @ b.float()

    a, b = torch.randn(64, 512), torch.randn(512, 48)
    exact = check(reference, reference(a.half(), b.half()), a.half(), b.half())
    rounded = check(reference, reference(a, b), a.half(), b.half())
    narrower = check(reference, reference(a.bfloat16(), b.bfloat16()), a.half(), b.half())
    assert exact and exact.input_roundings < 0.01 and exact.outer_ratio is None
    assert rounded.severity == "minor" and 0.7 < rounded.input_roundings < 1.4 and rounded.outer_ratio < 1
    assert not narrower and 6 < narrower.input_roundings < 11 and narrower.outer_ratio > 1


def test_floats_that_a_reference_reads_out_and_puts_back_keep_their_doubt():
    def reference(x):
        return x * torch.tensor((torch.arange(64.0) * 0.7).sin().tolist())

    got = reference(x := torch.randn(8, 64))
    assert check(reference, got, x) and not check(reference, got * 1.02, x)


def test_a_loop_over_experts_reads_its_mask_a_row_at_a_time():
    def mixture(x, chosen, weights):
        out, mask = torch.zeros_like(x), F.one_hot(chosen, 4096).permute(2, 1, 0)
        for expert in range(4):
            _, tokens = torch.where(mask[expert])
            out.index_add_(0, tokens, x[tokens] @ weights[expert])
        return out

    operands = torch.randn(4096, 8), torch.randint(4, (4096, 2)), torch.randn(4, 8, 8)
    assert check(mixture, got := mixture(*operands), *operands) and not check(mixture, got * 1.02, *operands)


@pytest.mark.parametrize(("seed", "copies"), [(0, 1), (4, 256), (5, 256)])
def test_the_long_tail_of_an_exponential_of_a_coarse_number_is_legal(seed, copies, monkeypatch):
    def decay(x, weight, rates):
        steps = x.to(torch.float8_e4m3fn).float() @ weight.to(torch.float8_e4m3fn).float()
        return torch.exp(-F.softplus(steps) * rates)[..., None].expand(-1, -1, copies)

    monkeypatch.setattr(Result.patch, "__defaults__", (1 << 10, (), True))  # a patch is then one value's copies
    torch.manual_seed(seed)
    operands = torch.randn(32, 128), torch.randn(128, 128), torch.arange(1.0, 129)
    assert check(decay, got := decay(*operands), *operands) and not check(decay, got * 1.02, *operands)


def test_a_bias_may_start_a_short_sum_in_a_narrow_accumulator():
    def linear(a, b, bias):
        return a @ b + bias

    a, b, bias = torch.full((64, 1), 1e-6), torch.full((1, 64), 1e-6), torch.randn(64, 64)
    chopped = (bias.view(torch.int32) & -(1 << 10)).view(torch.float32)
    assert check(linear, chopped, a, b, bias, contract=Contract(accumulate_bits=14))
    assert not check(linear, chopped * 1.02, a, b, bias, contract=Contract(accumulate_bits=14))


@pytest.mark.parametrize("mask", [-torch.inf, torch.finfo(torch.float32).min, -1e9, -1e4])
def test_no_mask_hides_a_small_error(mask):
    def attention(q, k, v):
        return torch.where(torch.ones(256, 256).tril() > 0, q @ k.T / 8, mask).softmax(-1) @ v

    got = attention(*(operands := torch.randn(3, 256, 64)))
    assert check(attention, got, *operands) and not (found := check(attention, got * 1.0002, *operands))
    assert found.constrained > 0.99


def test_a_softmax_s_gradient_may_take_its_row_sums_from_the_output():
    @op("torch", q="heads seq d", k="heads seq d", v="heads seq d")
    def causal(q, k, v):
        scores = (q @ k.mT / 6).masked_fill(torch.ones(q.shape[1], q.shape[1]).triu(1) > 0, -torch.inf)
        return scores.softmax(-1) @ v

    q, k, v, upstream = torch.randn(4, 32, 32, 32)
    weights = (q @ k.mT / 6).masked_fill(torch.ones(32, 32).triu(1) > 0, -torch.inf).softmax(-1)
    pulled = weights * (upstream @ v.mT - (upstream * (weights @ v)).sum(-1, keepdim=True)) / 6
    of_q, *others = pulled @ k, pulled.mT @ q, weights.mT @ upstream
    assert check(grad(causal), (of_q, *others), q, k, v, grad_output=upstream)
    assert not check(grad(causal), (of_q * 1.02, *others), q, k, v, grad_output=upstream)
