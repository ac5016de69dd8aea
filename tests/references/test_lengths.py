"""Lengths, offsets and distinct indices: what the search draws, and that every call gets valid ones."""

import numpy as np
import pytest

import auditor
from auditor import Contract, Tensor
from auditor.targets.declare import declaration_of
from strategies.space import Recipe
from strategies.sweep import sweep

PAGED = {
    "cache": "pages page",
    "table": Tensor("batch pages_per_seq", "int32", below="pages", distinct=True, also=[-1]),
    "lens": Tensor("batch", "int32", lengths="pages_per_seq*page"),
}


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 150, "seed": 0, "isolate": False, "device": "cpu"} | options)


@auditor.op("numpy", **PAGED)
def paged_sum(cache, table, lens):
    rows = cache[np.maximum(table, 0)].reshape(len(table), table.shape[1] * cache.shape[1])
    return np.where(np.arange(rows.shape[1]) < lens[:, None], rows, 0).sum(-1)


@auditor.op("numpy", x="tokens", starts=Tensor("batch+1", offsets="tokens"))
def segment_sum(x, starts):
    at = np.arange(len(x))
    return np.where((starts[:-1, None] <= at) & (at < starts[1:, None]), x, 0).sum(-1)


def walks_pages(cache, table, lens, whole=lambda length, page: length):
    page, used = cache.shape[1], table[table >= 0].tolist()
    assert len(set(used)) == len(used) and max(used, default=0) < len(cache)
    assert all(
        0 <= n <= table.shape[1] * page and (row[: -(-n // page)] >= 0).all()
        for row, n in zip(table, lens, strict=True)
    )
    return np.array([cache[row].ravel()[: whole(n, page)].sum() for row, n in zip(table, lens, strict=True)], "f")


def adds_segments(x, starts):
    assert starts[0] == 0 and starts[-1] == len(x) and (np.diff(starts) >= 0).all()
    return np.array([each.sum() for each in np.split(x, starts[1:-1])], "f")


def swept(op, kernel, **keywords):
    target = declaration_of(auditor.target(op, **keywords)(kernel)).target
    space = target.space(target.dtypes["float32"], Contract())
    return space, [target.op.build(x, space) for x in sweep(space) if space.cost(x.dims) < 1 << 14]


@pytest.mark.parametrize(("op", "kernel"), [(paged_sum, walks_pages), (segment_sum, adds_segments)])
def test_a_kernel_that_insists_on_valid_values_passes_and_no_case_is_declined(op, kernel):
    result = audit(auditor.target(op)(kernel))
    assert result.ok and not result.findings and not result.audits[0].profile.declines


def test_the_sweep_meets_the_boundaries_of_a_page_table():
    _, cases = swept(paged_sum, walks_pages)
    lens = [(n, x.dims["page"], x.dims["pages_per_seq"]) for x in cases for n in x.operands["lens"].tolist()]
    assert not any(case.op.flaw(case) for case in cases) and min(n for n, _, _ in lens) == 1
    assert sum(n == page * pages for n, page, pages in lens) > 20
    assert sum(n > page > 8 and n % page == 1 for n, page, _ in lens) > 5
    assert any((x.operands["table"] == -1).any() for x in cases)
    assert any(x.dims["pages"] > x.operands["table"].size > 8 for x in cases)


def test_a_length_is_0_only_where_the_limits_let_its_axis_be_empty():
    _, cases = swept(paged_sum, walks_pages, limits={"pages_per_seq": (0, None)})
    assert any(x.dims["pages_per_seq"] and 0 in x.operands["lens"] and x.operands["lens"].any() for x in cases)


def test_offsets_leave_sequences_empty_or_give_one_every_token_unless_told_otherwise():
    lengths = [np.diff(x.operands["starts"]) for x in swept(segment_sum, adds_segments)[1] if x.dims["tokens"] > 8]
    assert any(len(x) > 2 and x.max() == x.sum() for x in lengths) and any(len(x) > 2 and x.all() for x in lengths)
    strict = {"starts": Tensor("batch+1", offsets="tokens", shortest=1)}
    assert all(np.diff(x.operands["starts"]).all() for x in swept(segment_sum, adds_segments, options=strict)[1])


@pytest.mark.parametrize("kind", ["offsets", "ends", "counts", "lengths"])
def test_sequences_are_never_shorter_than_those_that_go_with_them(kind):
    queries = Tensor("batch+1", offsets="m", shortest=1, longest=20)
    keys = Tensor("batch" + "+1" * (kind == "offsets"), shortest="queries", **{kind: "n"})
    op = auditor.op("numpy", x="m n", queries=queries, keys=keys)(lambda x, queries, keys: -x)
    for case in swept(op, op)[1]:
        asked, held = np.diff(case.operands["queries"]), case.operands["keys"]
        held = {"offsets": np.diff(held), "ends": np.diff(held, prepend=0)}.get(kind, held)
        assert asked.sum() == case.dims["m"] and ((asked >= 1) & (asked <= 20) & (asked <= held)).all()
        assert held.max() <= case.dims["n"] if kind == "lengths" else held.sum() == case.dims["n"]


def test_a_pool_that_cannot_grow_gets_fewer_indices():
    space, cases = swept(paged_sum, walks_pages, limits={"pages": (1, 6)})
    assert not any(case.op.flaw(case) for case in cases)
    assert space.has_room(space.fit({"batch": 9, "pages_per_seq": 9}))


def test_routes_are_distinct_in_each_row_and_may_all_pick_the_same_experts():
    @auditor.op("numpy", bias="experts", ids=Tensor("tokens k", below="experts", distinct="row"))
    def picked(bias, ids):
        return bias[ids]

    routes = [x.operands["ids"] for x in swept(picked, lambda bias, ids: bias[ids])[1]]
    assert all(len(set(row)) == len(row) for ids in routes for row in ids.tolist())
    assert any(len(ids) > 3 and (ids == ids[0]).all() for ids in routes)


def test_an_expert_gets_no_tokens_between_two_that_get_some_and_another_time_all_of_them():
    op = auditor.op("numpy", bias="experts", ids=Tensor("tokens", below="experts"))(lambda bias, ids: bias[ids])
    cases = [x for x in swept(op, op)[1] if x.dims["tokens"] > x.dims["experts"] > 2]
    counts = [np.bincount(x.operands["ids"], minlength=x.dims["experts"]) for x in cases]
    assert any(x[0] and x[-1] and not x.all() for x in counts) and any(x.all() for x in counts)
    assert {0, -1} <= {at for x in counts for at in (0, -1) if x[at] == x.sum()}


def test_sequences_share_a_page_that_both_reach_unless_the_table_is_distinct():
    def shares(case):
        rows = zip(case.operands["table"].tolist(), case.operands["lens"].tolist(), strict=True)
        used = [set(row[: -(-n // case.dims["page"])]) for row, n in rows]
        return len(set().union(*used)) < sum(map(len, used))

    free = {"table": Tensor("batch pages_per_seq", "int32", below="pages", also=[-1])}
    assert any(shares(x) for x in swept(paged_sum, walks_pages, options=free)[1] if x.dims["pages"] > 8)
    assert not any(map(shares, swept(paged_sum, walks_pages)[1]))


@pytest.mark.parametrize("measured", [False, True])
def test_none_some_or_all_of_the_slots_are_padding_and_a_cache_that_is_left_alone_is_still_an_output(measured):
    seen = set()

    @auditor.op("numpy", cache="places", new="tokens", slots=Tensor("tokens", below="places", distinct=True, also=[-1]))
    def write(cache, new, slots):
        for value, slot in zip(np.fft.fft(new[:, None]).real[:, 0] if measured else new, slots.tolist(), strict=True):
            if slot >= 0:
                cache[slot] = value

    @auditor.target(write, limits={"tokens": (2, 9), "places": (1, 40)})
    def scatter(cache, new, slots):
        seen.add(frozenset((slots < 0).tolist()))
        cache[slots[slots >= 0]] = new[slots >= 0]

    result = audit(scatter, cases=40)
    assert result.ok and not result.audits[0].profile.declines and len(seen) == 3


def test_a_loop_that_leaves_no_steps_counts_in_the_cost():
    @auditor.op("numpy", bias="experts", ids=Tensor("2", below="experts"))
    def by_expert(bias, ids):
        return sum(bias[at] for at in range(len(bias)) if (ids == at).any())

    space, _ = swept(by_expert, by_expert)
    assert [x.dims["experts"] for x in sweep(space) if x.dims["experts"] >= 1000] == [1031]  # one tries a long loop


@pytest.mark.parametrize(("op", "kernel"), [(paged_sum, walks_pages), (segment_sum, adds_segments)])
def test_any_cut_or_growth_that_leaves_room_keeps_a_case_valid(op, kernel):
    (space, cases), rng = swept(op, kernel), np.random.default_rng(0)
    for case in cases[::3]:
        for dim, size in case.dims.items():
            taken = case.op.take(case, dim, rng.integers(size, size=rng.integers(1, size + 3)))
            assert not space.has_room(taken.dims) or not case.op.flaw(taken)
    crowded = cases[0].op.build(Recipe(dict.fromkeys(space.dims, 3)), space)
    assert bool(crowded.op.flaw(crowded)) == (op is paged_sum)


def test_a_lost_token_past_a_page_shrinks_to_that_token_and_replays(tmp_path):
    @auditor.target(paged_sum, limits={"page": (16, 16)})
    def drops_a_last_page(cache, table, lens):
        return walks_pages(cache, table, lens, lambda n, page: n if n < page else n - n % page)

    (finding,) = audit(drops_a_last_page, out=tmp_path).findings
    assert finding.dims == {"pages": 2, "page": 16, "batch": 1, "pages_per_seq": 2}
    assert finding.cause == "wrong when lens is 17 or more and not a multiple of 16"
    (case,) = tmp_path.rglob(f"*{finding.id}.json")
    assert not auditor.replay(case, target=drops_a_last_page, isolate=False).ok


def test_ignored_lengths_and_an_empty_sequence_are_named():
    def ignores_lengths(cache, table, lens):
        return walks_pages(cache, table, lens, lambda n, page: -(-n // page) * page)

    def reduces_at(x, starts):
        return np.add.reduceat(np.append(x, np.float32(0)), starts[:-1]) + np.float32(np.diff(starts) == 0)

    (finding,) = audit(auditor.target(paged_sum)(ignores_lengths)).findings
    assert finding.dims == {"pages": 1, "page": 2, "batch": 1, "pages_per_seq": 1}
    assert finding.cause == "wrong when lens holds a length below pages_per_seq·page"
    (finding,) = audit(auditor.target(segment_sum)(reduces_at)).findings
    assert finding.dims == {"tokens": 1, "batch": 2} and "starts has an empty sequence" in finding.cause


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Tensor("b", lengths="seq"), "lengths= names seq, which is no tensor's axis"),
        (Tensor("b", lengths="n n"), "lengths= must be one axis"),
        (Tensor("b", "float32", lengths="n"), "lengths must be integers"),
        (Tensor("b", lengths="n", below="n"), "give only one of"),
        (Tensor("b", lengths="n", distinct=True), "goes with below="),
        (Tensor("b", below="n", distinct="yes"), 'distinct= is True or "row"'),
        (Tensor("", below="n", distinct="row"), "that have a last axis"),
        (Tensor("b", below="n", shortest=1), "go with lengths="),
        (Tensor("b", counts="n", longest=0), "longest= must be a positive integer"),
        (Tensor("b", lengths="n", shortest="x"), "shortest= must be a number, an axis, or other lengths"),
        (Tensor("b", lengths="n", shortest=-1), "shortest= must be a number"),
        (Tensor("2 b", offsets="n"), "offsets have one axis"),
        (Tensor("b+1", offsets="n", also=[-1]), "goes with below= or lengths="),
    ],
)
def test_a_declaration_that_makes_no_sense_says_why(entry, message):
    with pytest.raises(auditor.UsageError, match=message):
        auditor.op("numpy", x="n", y=entry)(lambda x, y: x)
