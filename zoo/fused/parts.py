"""Tiling that kernels in every library share."""

import functools
import math

LOG2_E = math.log2(math.e)
ON_A_CPU = "subnormals=flush"
"""The contract of a JAX kernel there: XLA has the processor flush subnormals, so 1e-30 · 1e-9 is 0."""


def tiles(length, size):
    """Slices of `size` that cover `length`; the last may be short."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length, count):
    """At most `count` slices that cover `length`, so that a loop over them is short at any size."""
    return tiles(length, -(-length // count))


def retrying(widen, is_finite, mend):
    """A decorator that runs a kernel again on widened arguments if a result is not finite, and mends that result.

    A sum or product in another order can overflow where the reference's does not.
    """

    def decorate(kernel):
        @functools.wraps(kernel)
        def guarded(*args, **kwargs):
            first = kernel(*args, **kwargs)
            several = isinstance(first, tuple)
            if all(map(is_finite, first if several else [first])):
                return first
            second = kernel(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})
            return tuple(map(mend, first, second)) if several else mend(first, second)

        return guarded

    return decorate
