"""Ops that share nothing with BLAS but their oracles: other names, ranks, orders of axes, outputs and operands."""

import numpy as np

from auditor.ops.op import Block, Op
from oracles.formats import FORMATS
from oracles.softmax.oracle import SoftmaxOracle
from oracles.sums.contraction import Contraction, factor_of
from oracles.sums.floating import FloatingSums
from strategies.signature import Dim, Param, Signature, Tensor

FREE, SUMMED, BATCH = Dim("free"), Dim("reduced"), Dim("batch")


def products(case, output, left, right, of):
    """The block of a stack of matrix products, which `of` picks from the output."""
    sums = Contraction(factor_of(left), factor_of(right, axis=-2), FORMATS[case.out])
    return Block(output, FloatingSums(sums), of, np.arange(len(left)))


class PickedTotal(Op):
    """Rank 0, with indices and a mask: the sum of weight · table[label] over the tokens that count."""

    steps = frozenset({"product", "sum"})

    def blocks(self, case):
        table, labels, weights, mask = (case.operands[name] for name in ("table", "labels", "weights", "mask"))
        counted = mask & (labels != -100)
        left, right = weights[counted][None, None], table[labels[counted]][None, :, None]
        yield products(case, "total", left, right, lambda total: total.reshape(1, 1, 1))


class Scores(Op):
    """4-D, with its axes in another order in each tensor and a dependent size: queries against grouped keys."""

    steps = frozenset({"product", "sum"})

    def blocks(self, case):
        queries, keys = case.operands["queries"], case.operands["keys"]
        keys = np.repeat(keys, case.dims["group"], axis=1)
        left, right = queries.transpose(0, 2, 1, 3), keys.transpose(0, 1, 3, 2)
        left, right = (x.reshape(-1, *x.shape[2:]) for x in (left, right))
        yield products(case, "scores", left, right, lambda scores: scores.reshape(-1, *scores.shape[2:]))


class NormaliseAndSum(Op):
    """Two outputs, one of them in place, and a parameter: rows become their softmax, and their sums are returned."""

    steps = frozenset({"exp", "sum"})

    def blocks(self, case):
        rows = case.operands["rows"]
        yield Block("rows", SoftmaxOracle(rows, case.format_of("rows")), lambda x: x, np.zeros(len(rows), int))
        signs = np.full((1, rows.shape[1], 1), -1 if case.params.get("negate") else 1, rows.dtype)
        yield products(case, "sums", rows[None], signs, lambda sums: sums[None, :, None])


PICKED_TOTAL = PickedTotal(
    Signature(
        "picked_total",
        {"tokens": SUMMED, "vocab": Dim()},
        {
            "table": Tensor(("vocab",)),
            "weights": Tensor(("tokens",), between=(0.0, 1.0)),
            "labels": Tensor(("tokens",), dtype="int64", below="vocab", also=(-100,)),
            "mask": Tensor(("tokens",), dtype="bool"),
            "total": Tensor((), "out", optional=True),
        },
    )
)
SCORES = Scores(
    Signature(
        "scores",
        {"items": BATCH, "kv_heads": FREE, "group": FREE, "seq": FREE, "past": FREE, "width": SUMMED},
        {
            "queries": Tensor(("items", "seq", "kv_heads*group", "width"), role="left"),
            "keys": Tensor(("items", "kv_heads", "past+1", "width"), role="right"),
            "scores": Tensor(("items", "kv_heads*group", "seq", "past+1"), "out", optional=True),
        },
    )
)
NORMALISE_AND_SUM = NormaliseAndSum(
    Signature(
        "normalise_and_sum",
        {"lines": FREE, "hidden": SUMMED},
        {"rows": Tensor(("lines", "hidden"), "inout", "logits"), "sums": Tensor(("lines",), "out", optional=True)},
        {"negate": Param((False, True))},
    )
)
