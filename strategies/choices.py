"""The few Hypothesis primitives that every strategy here is built from.

Hypothesis mixes constants from the caller's own modules into the integers that it draws, but none below 100. Drawing
only small integers keeps a seed's meaning the same whichever modules are loaded and however a kernel is edited.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")

_MOST_CHOICES = 100


def one_of(values: Iterable[T]) -> st.SearchStrategy[T]:
    """One of the values, shrinking towards the first."""
    values = list(values)
    if len(values) <= _MOST_CHOICES:
        return st.sampled_from(values)
    return seeds().map(lambda number: values[number % len(values)])


def weighted(weights: Mapping[T, int]) -> st.SearchStrategy[T]:
    """One of the keys, each as often as its weight says."""
    return one_of(value for value, weight in weights.items() for _ in range(weight))


@cache
def chance(percent: int) -> st.SearchStrategy[bool]:
    return weighted({False: 100 - percent, True: percent})


def seeds() -> st.SearchStrategy[int]:
    digit = st.integers(0, _MOST_CHOICES - 1)
    return st.tuples(digit, digit, digit).map(lambda digits: digits[0] + 100 * digits[1] + 10_000 * digits[2])
