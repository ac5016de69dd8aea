"""The low words of integers of 2⁵³ and more, beside the runs."""

from collections.abc import Sequence
from dataclasses import replace

from oracles.backends.host import Tensor
from oracles.formats import STORAGE
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import Site, aligned
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.words import MOST_EXACT, in_words, low_words

_LEAST_BITS = 32
"""No product of narrower integers reaches 2⁵³."""


def as_operand(at: Site, x: Noisy) -> Noisy:
    """Only a move or a cast to floats may take such an integer as float64 has it."""
    if x.words is None or "move" in at.step.kinds or not STORAGE[at.step.fmt].integer:
        return x
    return Noisy(at.runs.voided(x.rows, abs(x.rows) >= MOST_EXACT))


def with_words(at: Site, x: Noisy, unwrapped: Noisy, args: Sequence[Noisy]) -> Noisy:
    """An integer step's result with what its low words add to it."""
    primitive, backend, xp = PRIMITIVES[at.step.primitive], at.backend, at.backend.xp
    results = (x, unwrapped) if primitive.in_integers and STORAGE[at.step.fmt].bits >= _LEAST_BITS else ()
    if all(each.words is None for each in args) and not any(_is_wide(each.true) for each in results):
        return x
    if "move" in at.step.kinds:
        return replace(x, words=at.value(*(_words(at, each) for each in args)))
    if not primitive.in_integers:
        return x
    trues, words = aligned(*(each.true for each in args)), aligned(*(_words(at, each) for each in args))
    found = in_words(at.step, [backend.fetch(each) for each in trues], [backend.fetch(each) for each in words])
    values, lows = map(backend.upload, found)
    values, known = values if primitive.rounds else x.true, lows == lows
    rows = values if known.all() else xp.where(known, values, x.rows)
    return Noisy(rows, words=lows if _is_wide(values) else None)


def _is_wide(values: Tensor) -> bool:
    return bool((abs(values) >= MOST_EXACT).any())


def _words(at: Site, x: Noisy) -> Tensor:
    xp = at.backend.xp
    own = low_words(xp, x.true, (x.rows == x.true).all(axis=0, keepdims=True))
    return own if x.words is None else xp.where(own == own, own, x.words)
