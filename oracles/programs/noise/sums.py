"""The noise of a sum's own roundings. It is that of a serial sum, which of the usual orders errs most."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from oracles.backends.host import Tensor
from oracles.programs.noise.patterns import Pattern, pattern_of
from oracles.programs.noise.runs import DEVIATION, FINE, Noisy
from oracles.programs.noise.steps import CHOPPING_LEAN, MOST_CHOPPED, WIDE_RANGE, Site, aligned, parts_unit, stored
from oracles.programs.rounding import lacks

_MOST_CHOPPED_OUTSIDE_PRODUCTS = 1 << 14
_CHOPPING = 0.105
"""Chopping loses 0.36 of its own u of each partial sum, and those of random terms wander by 0.29 of their norm."""


@dataclass
class Unrounded(Noisy):
    """A sum whose own roundings are still to come. Its `drift` is that of its terms."""

    squares: Tensor = 0.0
    """The sum of the terms' squares."""
    count: float = 1
    pattern: Pattern = Pattern()  # noqa: RUF009  (it is a tuple)
    spill: Tensor = 0.0
    """What it may lose besides, where a product is only normwise stable."""

    def plus(self, more: "Unrounded") -> "Unrounded":
        """The sum of both runs of terms."""
        return Unrounded(
            self.rows + more.rows,
            max(self.drift, more.drift),
            squares=self.squares + more.squares,
            count=self.count + more.count,
            pattern=self.pattern | more.pattern,
            spill=self.spill + more.spill,
        )


def of_sum(at: Site, x: Noisy) -> Unrounded:
    true, length = x.true, x.rows.shape[-1]
    total = Unrounded(at.value(x.rows), x.drift, squares=at.backend.dots(true, true), count=length)
    return _examined(at, total, length, lambda places: true.reshape(-1, length)[places[-1]], flat=True)


def of_scan(at: Site, x: Noisy) -> Unrounded:
    """Its partial sums are known, so their mean square counts among the terms'."""
    rows, length, backend = at.value(x.rows), x.rows.shape[-1], at.backend
    counts = backend.cast(backend.arange(length), "float64") + 1
    total = Unrounded(rows, x.drift, squares=at.value(x.true**2) + 4 * at.value(rows[:1] ** 2) / counts, count=length)
    if at.runs.careful:
        lines = x.true.reshape(-1, length)
        lines = backend.fetch(lines[:: len(lines) * length // at.sampled_terms + 1, :MOST_CHOPPED])
        prefixes = (lines[:, : length >> power] for power in range(0, length.bit_length(), 2))
        total.pattern = reduce(or_, (pattern_of(each, _unit(at)) for each in prefixes))._replace(reach=0.0)
    return total


def of_product(at: Site, a: Noisy, b: Noisy) -> Unrounded:
    backend, contract, least = at.backend, at.rounding.contract, at.rounding.least_operand
    for fmt in contract.operand_formats:
        a, b = (
            stored(at, x, fmt, chops=True) if lacks(fmt, own) else x for x, own in zip((a, b), at.formats, strict=True)
        )
    if contract.input_bits and at.runs.careful:  # the low pieces of a tiny operand are flushed
        floor = contract.operand_formats[-1].least
        a, b = (replace(x, rows=at.runs.leaning(x.rows, at.key(), x.true.clip(-floor, floor))) for x in (a, b))
    (left, right), length = aligned(a.true, b.true), a.rows.shape[-1]
    squares = [x * x for x in (left, right)]
    if least * WIDE_RANGE > 1:  # a tensor core counts a subnormal as a normal number
        squares = [backend.xp.where(x > 0, x.clip(min=least**2), 0.0) for x in squares]
    total = Unrounded(at.value(a.rows, b.rows), a.drift + b.drift, squares=at.value(*squares), count=length)
    if contract.transform_bits:  # the terms' errors are independent, so they add up as √t
        total.spill = (
            backend.extent(left) * backend.extent(right) * 2.0**-contract.transform_bits * math.sqrt(length) / 2
        )
    if contract.normwise_bits:
        rows, columns = (backend.xp.amax(abs(x), axis=axis, keepdims=True) for x, axis in ((left, -1), (right, -2)))
        total.spill = total.spill + rows * columns * (2.0**-contract.normwise_bits * length)

    def terms(places: tuple[Tensor, ...]) -> Tensor:
        rows, columns = (backend.xp.broadcast_to(x, (*total.squares.shape[:-2], *x.shape[-2:])) for x in (left, right))
        return rows[places[:-1]] * backend.xp.swapaxes(columns, -1, -2)[(*places[:-2], places[-1])]

    return _examined(at, total, length, terms)


def of_scattered(at: Site, places: Tensor, base: Noisy, updates: Noisy, *indices: Noisy) -> Unrounded:
    """`places` are where the updates truly go. The one that gets most terms stands for all."""
    backend, size = at.backend, at.step.size
    counts = backend.combined_at("add", backend.full((size + 1,), 1.0), places, backend.full(places.shape, 1.0))[:size]
    squares = at.value(base.true**2, updates.true**2, *(x.true for x in indices))
    rows = at.value(*(x.rows for x in (base, updates, *indices)))
    total = Unrounded(rows, max(base.drift, updates.drift), squares=squares, count=backend.extent(counts))
    if at.runs.careful and total.count > 3:
        terms = updates.true.reshape(-1)[places == counts.argmax()]
        total.pattern = pattern_of(backend.fetch(terms[None, :MOST_CHOPPED]), _unit(at))
    return total


def rounded(at: Site, x: Unrounded) -> Noisy:
    """The sum with the noise of its own roundings, each of which is in proportion to a partial sum."""
    backend, runs, steps, pattern, unit = at.backend, at.runs, at.rounding.tensor_cores, x.pattern, _unit(at)
    count, times, narrow = steps.additions(x.count), at.rounding.contract.extra_roundings, parts_unit(at)
    chain = min(count, MOST_CHOPPED if "product" in at.step.kinds else _MOST_CHOPPED_OUTSIDE_PRODUCTS)
    share, leaning = (
        (DEVIATION * unit) ** 2 * (count + 2) + (DEVIATION * narrow) ** 2 * times,
        unit * chain * steps.chops,
    )
    leaning /= 1 + leaning  # a sum cannot lose more than it has
    alike = (DEVIATION * unit) ** 2 * (pattern.coherence**2 - 1) * (min(count, MOST_CHOPPED) + 2)
    drift = x.drift + pattern.rises * at.rounding.contract.exp_ulps * unit * at.rounding.exponentials
    of_squares = (share + alike) * (1 + pattern.reach**2) + (_CHOPPING * leaning) ** 2 + (drift / 4) ** 2
    # Uniform noise has a third of its width's square for a variance.
    sizes = backend.xp.sqrt(backend.fma(x.true, x.true * (share + alike), x.squares * (3 * of_squares)))
    sizes = sizes if isinstance(x.spill, float) and not x.spill else sizes + x.spill
    rows, watched = x.rows, runs.careful or at.rounding.largest < WIDE_RANGE or narrow
    if not math.isfinite(backend.extent(sizes)) or watched:
        largest = min(at.rounding.largest, at.freedom.in_parts.largest if at.freedom.in_parts else math.inf)
        rows, sizes = runs.voided(rows, ~(x.squares * x.count < min(largest, 2.0**500) ** 2)), backend.finite(sizes)
    rows = runs.shaken(rows, at.key(), FINE // 2, sizes)
    if (
        lean := math.sqrt(alike * (1 + pattern.reach**2))
        + pattern.reach * (leaning + 2 * narrow * times)
        + pattern.wander
    ):
        errors = backend.xp.copysign(backend.xp.sqrt(x.squares) * lean, x.true) + x.true * math.sqrt(alike / 3)
        rows = runs.leaning(rows, at.key(), backend.finite(errors))
    return Noisy(
        rows, drift + CHOPPING_LEAN * leaning + narrow * times, x.size, pattern.coherence, bool(pattern.wander)
    )


def _examined(at: Site, x: Unrounded, length: int, terms: Callable[..., Tensor], flat: bool = False) -> Unrounded:
    """With the pattern of some of its lines, if that is wanted: those that cancel least, and some of the rest."""
    if not at.runs.careful or length < 3:
        return x
    backend, size = at.backend, math.prod(x.squares.shape)
    count = max(at.sampled_terms // length // 2, 1)
    shares = backend.finite(abs(x.true) / backend.xp.sqrt(x.squares)).reshape(-1)
    telling = backend.fetch(
        backend.argsort(shares)[-count:] if size <= at.sampled_terms else shares.argmax().reshape(1)
    )
    places = np.union1d(telling, np.random.default_rng(0).choice(size, min(count, size), replace=False))
    index = tuple(map(backend.upload, np.unravel_index(places, (size,) if flat else tuple(x.squares.shape))))
    lines = backend.fetch(terms(index)[:, :MOST_CHOPPED])
    return replace(x, pattern=pattern_of(lines, _unit(at), at.rounding.averages(length)))


def _unit(at: Site) -> float:
    return at.unit(at.rounding.tensor_cores)
