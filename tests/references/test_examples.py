"""What is recognised from one example of a reference's arguments."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import auditor
from auditor.ops.generalising import declaration_text, generalised
from auditor.targets.undeclared import fixed_reference


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("f")


def ints(*values):
    return np.array(values, np.int32)


def weighted_mean(scores, values):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights @ values / weights.sum(-1, keepdims=True)


def paged(q, cache, table, lens):
    out, page = [], cache.shape[1]
    for query, row, n in zip(q, table.tolist(), lens.tolist(), strict=True):
        keys = np.concatenate([cache[at] for at in row[: -(-n // page)]])[:n]
        out.append(weighted_mean(keys @ query, keys))
    return np.stack(out)


def varlen(q, k, cu_q, cu_k, max_len):
    out = []
    for (a, b), (c, d) in zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True):
        causal = np.arange(d - c) <= np.arange(b - a)[:, None] + (d - c) - (b - a)
        out.append(weighted_mean(np.where(causal, q[a:b] @ k[c:d].T, -np.inf), k[c:d]))
    return np.concatenate(out)


def segments(x, cu):
    return np.stack([x[a:b].sum(0) for a, b in pairwise(cu.tolist())])


def by_counts(x, w, sizes):
    return np.concatenate([x[a:b] @ w[at] for at, (a, b) in enumerate(pairwise([0, *sizes.cumsum().tolist()]))])


def by_ends(x, w, offs):
    return by_counts(x, w, np.diff(offs, prepend=0))


def pooled(x, n):
    return (x * (np.arange(x.shape[1]) < n[:, None])[..., None]).sum(1) / n[:, None].astype("f")


def writes(cache, new, slots):
    for row, slot in zip(new, slots.tolist(), strict=True):
        if slot >= 0:
            cache[slot // cache.shape[1], slot % cache.shape[1]] = row


def appends(cache, new, lens):
    for at, n in enumerate(lens.tolist()):
        cache[at, n : n + new.shape[1]] = new[at]


def routed(x, w, gates, ids):
    return sum((gates * (ids == at)).sum(-1, keepdims=True) * (x @ each) for at, each in enumerate(w))


def embeds(table, ids):
    return table[ids]


def sliced_scales(x, scales):
    return x * np.repeat(scales, 128, 1)[:, : x.shape[1]]


def looped_scales(x, scales):
    return np.concatenate([x[:, 128 * at : 128 * at + 128] * scales[:, at, None] for at in range(scales.shape[1])], 1)


def unpacks(x, words, scales):
    codes = ((words[:, None] >> np.arange(0, 32, 4, np.int32)[:, None]) & 15).reshape(-1, words.shape[1])
    return x @ (codes.astype("f") * np.repeat(scales, 128, 0))


def grouped_heads(q, k):
    return (q * np.repeat(k, len(q) // len(k), 0)).sum(-1)


def picks_apart(kv, edges):
    return kv[0] * kv[1] * (edges[1:] - edges[:-1])


def flattened(x, y, bias):
    return (x[:, None] * y).ravel() + bias


def in_runs(x, seq):
    return x * np.concatenate([seq[:1] >= 0, seq[1:] != seq[:-1]])


def keys_and_values(q, cache):
    keys, values = cache.reshape(2, -1, q.shape[-1])
    return weighted_mean(q @ keys.T, values)


def drafted(draft, target):
    return target[: len(draft)] - draft


def counted(logits, history):
    seen = np.zeros((len(logits), logits.shape[1] + 1), "f")
    seen[np.arange(len(logits))[:, None], history] = 1
    return logits - seen[:, :-1]


def filtered(x, taps, n):
    spectrum = np.fft.rfft(x * (np.arange(x.shape[1]) < n[:, None])) * np.fft.rfft(np.repeat(taps, 2))
    return np.fft.irfft(spectrum).astype("f")


WORDS = np.random.default_rng(0).integers(2**31, size=(32, 5), dtype=np.int32)
RECOGNISED = [
    (
        paged,
        (normal(3, 8), normal(11, 16, 8), ints([4, 1, -1, -1], [0, -1, -1, -1], [7, 2, 9, 3]), ints(20, 6, 50)),
        'q="q_0 q_1", cache="cache_0 cache_1 q_1", table=Tensor("q_0 table_1", dtype="int32", below="cache_0", '
        'distinct=True, also=[-1]), lens=Tensor("q_0", dtype="int32", lengths="table_1*cache_1")',
    ),
    (
        varlen,
        (normal(9, 8), normal(20, 8), ints(0, 2, 5, 9), ints(0, 7, 10, 20), 10),
        'q="q_0 q_1", k="k_0 q_1", cu_q=Tensor("cu_q_0+1", dtype="int32", offsets="q_0", shortest=1, longest=10), '
        'cu_k=Tensor("cu_q_0+1", dtype="int32", offsets="k_0", shortest="cu_q", longest=10), max_len=[10]',
    ),
    (segments, (normal(9, 4), ints(0, 2, 5, 9)), 'x="x_0 x_1", cu=Tensor("cu_0+1", dtype="int32", offsets="x_0")'),
    (by_counts, (normal(9, 4), normal(3, 4, 5), ints(2, 3, 4)), 'sizes=Tensor("w_0", dtype="int32", counts="x_0")'),
    (by_ends, (normal(9, 4), normal(3, 4, 5), ints(2, 5, 9)), 'offs=Tensor("w_0", dtype="int32", ends="x_0")'),
    (pooled, (normal(3, 120, 6), ints(100, 7, 31)), 'n=Tensor("x_0", dtype="int32", lengths="x_1")'),
    (
        writes,
        (normal(6, 16, 8), normal(4, 8), ints(17, -1, 3, 90)),
        'slots=Tensor("new_0", dtype="int32", below="cache_0*cache_1", distinct=True, also=[-1])',
    ),
    (
        appends,
        (normal(3, 50), normal(3, 4), ints(9, 30, 1)),
        'cache="cache_0 cache_1+cache_1_", new="cache_0 cache_1_", lens=Tensor("cache_0", dtype="int32", '
        'lengths="cache_1")',
    ),
    (
        routed,
        (normal(3, 4), normal(6, 4, 5), normal(3, 2), ints([0, 3], [3, 1], [4, 0])),
        'ids=Tensor("x_0 gates_1", dtype="int32", below="w_0", distinct="row")',
    ),
    (embeds, (normal(50, 4), ints(7, 1, 30)), 'ids=Tensor("ids_0", dtype="int32", below="table_0")'),
    (sliced_scales, (normal(5, 300), normal(5, 3)), 'x="x_0 x_1", scales="x_0 x_1/128"'),
    (looped_scales, (normal(5, 256), normal(5, 2)), 'x="x_0 x_1", scales="x_0 x_1/128"'),
    (
        unpacks,
        (normal(3, 256), WORDS, normal(2, 5)),
        'x="x_0 128*scales_0", words=Tensor("16*scales_0 words_1", dtype="int32"), scales="scales_0 words_1"',
    ),
    (grouped_heads, (normal(8, 5), normal(2, 5)), 'q="k_0*q_0 q_1", k="k_0 q_1"'),
    (keys_and_values, (normal(3, 8), normal(2, 5, 8)), 'q="q_0 q_1", cache="2 cache_1 q_1"'),
    (drafted, (normal(3, 50), normal(4, 50)), 'draft="draft_0 draft_1", target="draft_0+1 draft_1"'),
    (
        counted,
        (normal(2, 9), ints([1, 9, 9], [4, 4, 7])),
        'history=Tensor("logits_0 history_1", dtype="int32", below="logits_1+1")',
    ),
    (
        filtered,
        (normal(3, 20), normal(10), ints(20, 4, 9)),
        'x="x_0 2*taps_0", taps="taps_0", n=Tensor("x_0", dtype="int32", lengths="2*taps_0")',
    ),
    (picks_apart, (normal(2, 6), normal(7)), 'kv="2 kv_1", edges="kv_1+1"'),
    (flattened, (normal(3), normal(5), normal(15)), 'x="x_0", y="y_0", bias="x_0*y_0"'),
    (
        in_runs,
        (normal(8), ints(0, 0, 0, 1, 1, 2, 2, 2)),
        'x="8", seq=Tensor("8", dtype="int32", make=lambda: [0, 0, 0, 1, 1, 2, 2, 2])',
    ),
]


@pytest.mark.parametrize(("reference", "example", "expected"), RECOGNISED, ids=[x[0].__name__ for x in RECOGNISED])
def test_an_example_gives_a_declaration_that_can_be_pasted(reference, example, expected):
    op, arrays, _ = fixed_reference(reference, example, {})
    text = declaration_text(generalised(op, arrays, reference)[0])
    assert text.replace("auditor.", "").endswith(f"{expected})")
    assert eval(text.removeprefix("@"), {"auditor": auditor})(reference)


def test_nested_arguments_are_described_by_options_that_can_be_pasted(capsys):
    def reference(cache, meta):
        return pooled(cache.keys[0], meta["lens"])

    example = SimpleNamespace(keys=[normal(3, 20, 6)], bias=None), {"lens": ints(20, 7, 11)}
    options = {"reference": reference, "example": example, "cases": 10, "isolate": False}
    assert auditor.audit(reference, **options).ok
    text = capsys.readouterr().out.splitlines()[1].strip()
    assert text == (
        'options={"cache.keys[0]": "keys0_0 keys0_1 keys0_2", '
        """"meta['lens']": auditor.Tensor("keys0_0", dtype="int32", lengths="keys0_1")}"""
    )
    assert auditor.audit(reference, **options, **eval(f"dict({text})")).ok


def test_from_an_example_alone_a_right_paged_kernel_passes_and_a_lost_page_is_found():
    def right(q, cache, table, lens, whole=False):
        assert all((row[: -(-n // cache.shape[1])] >= 0).all() for row, n in zip(table, lens, strict=True))
        return paged(q, cache, table, np.where(whole & (lens > 2 * cache.shape[1]), lens - 1, lens))

    options = {"reference": paged, "example": RECOGNISED[0][1], "cases": 40, "seed": 0, "isolate": False}
    result = auditor.audit(right, **options)
    assert result.ok and min(result.audits[0].profile.largest.values()) > 16
    (finding,) = auditor.audit(lambda *args: right(*args, whole=True), **options).findings
    assert finding.dims["table_1"] == finding.dims["cache_0"] == 3
