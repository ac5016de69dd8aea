"""The cases that are built to name a cause."""

from types import SimpleNamespace

import numpy as np
import pytest

import auditor
from auditor.engine.causes.similar_cases import other_sums
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import VALUES
from auditor.targets.declare import declaration_of
from strategies.space import Recipe


@auditor.op("numpy", x="heads seq d")
def self_attention(x):
    return x @ np.swapaxes(x, 1, 2) @ x


@auditor.op("numpy", x="heads seq d")
def column_sums(x):
    return x.sum(axis=1)


def sums_beside(op, dims):
    """A case of these sizes, and those that would be tried beside it."""
    target = declaration_of(auditor.target(op, dtypes=["float32"])(lambda x: x)).target
    space = target.space({"x": "float32", "out": "float32"}, auditor.Contract())
    runner = SimpleNamespace(op=target.op, space=space, compiling=0.0)
    case = target.op.build(Recipe(dims), space)
    return case, [each for each, _ in other_sums(Experiment(runner, auditor.Contract(), VALUES), case, ())]


@pytest.mark.parametrize("seq", [65, 2000])
def test_a_cost_that_is_a_sizes_square_does_not_make_them_huge(seq):
    case, others = sums_beside(self_attention, {"heads": 1, "seq": seq, "d": 1})
    assert case.cost <= max(each.cost for each in others) <= max(1 << 22, 4 * case.cost)


def test_a_plain_sum_is_still_tried_long_and_with_room():
    _, others = sums_beside(column_sums, {"heads": 1, "seq": 65, "d": 1})
    assert {"heads": 5, "seq": 4096, "d": 5} in [dict(each.dims) for each in others]
