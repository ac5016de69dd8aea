"""A choice that rounding could change loosens only what depends on it."""

from itertools import product

import pytest

import auditor

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def top_two(x):
    return x.topk(2)


@pytest.mark.parametrize(
    ("indices", "ok"), [([0, 1], True), ([1, 0], True), ([0, 0], False), ([3, 3], False), ([0, 2], False)], ids=str
)
def test_indices_are_judged_by_their_values_and_must_be_distinct(indices, ok):
    result = torch.tensor([5.0, 5]), torch.tensor(indices)
    assert auditor.check(top_two, result, torch.tensor([5.0, 5, 1, 0])).ok == ok


def test_an_unsorted_choice_may_come_in_any_order_but_must_be_the_greatest():
    def unsorted(x):
        return x.topk(8, sorted=False)

    x = torch.randn(6, 300)
    values, indices = x.topk(9)
    order = torch.randperm(8)
    assert auditor.check(unsorted, (values[:, order], indices[:, order]), x)
    assert not auditor.check(unsorted, (values[:, order], indices[:, :8]), x)
    assert not auditor.check(unsorted, (values[:, 1:], indices[:, 1:]), x)


@pytest.mark.parametrize("rows", [2, 60_000])
def test_a_tie_between_groups_may_go_either_way_before_the_experts_are_chosen(rows):
    def route(scores):
        groups = scores.view(-1, 4, 4).amax(-1).topk(1, sorted=False).indices
        kept = torch.zeros(len(scores), 4).scatter(1, groups, 1).repeat_interleave(4, 1).bool()
        return scores.masked_fill(~kept, -torch.inf).topk(2, sorted=False).indices

    scores = torch.tensor([9.0, 3, 0, 0, 9, 2, 0, 0, 8, 7, 0, 0, 0, 0, 0, 0]).repeat(rows, 1)
    scores[1:, 4] = 6  # only the first token is tied
    for first, others in product(([0, 1], [5, 4]), repeat=2):
        ids = torch.tensor([first] + [others] * (rows - 1))
        assert bool(auditor.check(route, ids, scores)) == (others == [0, 1])


def test_a_stable_sort_keeps_equal_values_in_their_order():
    def stable(x):
        return x.argsort(stable=True)

    x = torch.tensor([2.0, 1, 2, 0])
    assert auditor.check(stable, torch.tensor([3, 1, 0, 2]), x)
    assert not auditor.check(stable, torch.tensor([3, 1, 2, 0]), x)


def moe(x, scores, w):
    weights, ids = scores.softmax(-1).topk(2)
    out = torch.zeros_like(x)
    for expert in ids.unique().tolist():
        token, slot = torch.where(ids == expert)
        out[token] += weights[token, slot, None] * (x[token] @ w[expert])
    return out


def test_a_tied_route_loosens_its_own_token_and_no_other():
    x, scores, w = torch.randn(33, 16), torch.randn(33, 8), torch.randn(8, 16, 16)
    scores[7] = torch.tensor([3.0, 1, 1, 0, 0, -1, -2, -3])
    for winner in (1, 2):
        nudged = scores.clone()
        nudged[7, winner] += 2**-20
        verdict = auditor.check(moe, result := moe(x, nudged, w), x, scores, w)
        assert verdict and verdict.constrained > 0.9
    result[20] *= 1.02
    assert not auditor.check(moe, result, x, scores, w)


def nucleus(logits, p):
    probs = logits.float().softmax(-1)
    rising, index = probs.sort(-1)
    kept = torch.zeros_like(probs).scatter(-1, index, (rising.cumsum(-1) > 1 - p).float()) * probs
    return kept / kept.sum(-1, keepdim=True)


def masking(logits, p):
    rising, index = logits.sort(-1)
    dropped = rising.softmax(-1).cumsum(-1) <= 1 - p
    return logits.scatter(-1, index, rising.masked_fill(dropped, -torch.inf))


@pytest.mark.parametrize("reference", [nucleus, masking])
def test_top_p_over_a_vocabulary_may_break_ties_in_any_way_and_little_else(reference):
    logits, shuffle = (3 * torch.randn(2, 32_000)).bfloat16().float(), torch.randperm(32_000)
    verdict = auditor.check(reference, reference(logits[:, shuffle], 0.8)[:, shuffle.argsort()], logits, 0.8)
    assert verdict.severity is None and verdict.constrained > 0.9
    assert not auditor.check(reference, reference(logits, 0.85), logits, 0.8)


def test_top_p_is_told_from_a_result_that_is_2_percent_off():
    logits = 3 * torch.randn(8, 1000)
    assert auditor.check(nucleus, result := nucleus(logits, 0.8), logits, 0.8)
    assert not auditor.check(nucleus, 1.02 * result, logits, 0.8)


def test_a_reference_may_read_a_step_count_and_assert_on_its_data():
    def corrected(m, step):
        assert m.abs().amax().item() > 0
        return m / (1 - 0.9 ** step.item())

    m, step = torch.randn(40), torch.tensor(3.0)
    assert auditor.check(corrected, corrected(m, step), m, step)
    assert not auditor.check(corrected, corrected(m, step + 1), m, step)


@pytest.mark.gpu
@pytest.mark.parametrize("reference", [nucleus, masking])
def test_top_p_is_judged_on_a_gpu(reference):
    logits = (3 * torch.randn(16, 32_000, device="cuda")).bfloat16().float()
    assert auditor.check(reference, reference(logits.flip(-1), 0.8).flip(-1), logits, 0.8).severity is None
    assert not auditor.check(reference, reference(logits, 0.85), logits, 0.8)


@pytest.mark.gpu
def test_routes_are_read_from_a_gpu():
    x, scores, w = (torch.randn(shape, device="cuda").bfloat16() for shape in ((256, 512), (256, 8), (8, 512, 512)))
    assert auditor.check(moe, result := moe(x, scores, w), x, scores, w)
    assert not auditor.check(moe, 1.05 * result, x, scores, w)


def test_the_distinct_integers_and_their_counts_are_traced_and_not_only_measured():
    def reference(x, ids):
        present, places, counts = ids.unique(return_inverse=True, return_counts=True)
        first, *_ = x.split(torch.bincount(ids, minlength=6).tolist()[1:])
        return first.sum() * x / counts[places], present

    x, ids = torch.linspace(1, 2, 5), torch.tensor([4, 1, 1, 4, 2])
    out, present = reference(x, ids)
    verdict = auditor.check(reference, (out, present), x, ids)
    assert verdict.ok and not verdict.untraced
    assert not auditor.check(reference, (out, present.flip(0)), x, ids)


@pytest.mark.parametrize("blank", [0.0, -torch.inf])
def test_any_one_of_many_equal_values_may_be_the_one_that_is_kept(blank):
    def greatest(x):
        values, indices = x.topk(1)
        return torch.full_like(x, blank).scatter(-1, indices, values)

    x = torch.ones(40, 40)
    assert auditor.check(greatest, x.where(torch.eye(40) > 0, blank), x).severity is None
