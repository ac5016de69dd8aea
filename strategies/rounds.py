"""Drawing seeded examples from Hypothesis, outside a test."""

from collections.abc import Callable
from itertools import groupby
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st

T = TypeVar("T")

_BATCH = 50
_BATCHES = 9


def scatter(strategy: st.SearchStrategy[T], examine: Callable[[T], object], seed: int) -> None:
    """Call `examine` with a few hundred independent examples.

    Past its first ten, most of Hypothesis's examples are mutations of the one before, which would spend most of a
    search on near-copies. So a round is a few examples, each a batch. For the same reason it does not steer with
    `hypothesis.target`, which finds fewer of the zoo's faults in the same number of cases.
    """

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_BATCHES,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        backend="hypothesis",
    )
    @hypothesis.given(st.lists(strategy, min_size=_BATCH, max_size=_BATCH))
    def examine_all(batch: list[T]) -> None:
        for example, _ in groupby(batch):  # the first batch is the simplest example over and over
            examine(example)

    examine_all()
