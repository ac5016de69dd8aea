"""The noise of moves, arithmetic, functions and casts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oracles.backends.host import Backend, Tensor
from oracles.contract import Arithmetic
from oracles.formats import FORMATS, STORAGE, Format
from oracles.programs.freedom import Freedom
from oracles.programs.noise.runs import HALF_WIDTH, Noisy, Runs
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Step
from oracles.programs.roles import Role
from oracles.programs.rounding import Rounding, lacks

MOST_CHOPPED = 1 << 17
"""No kernel is taken to add more terms in one chain, with roundings that all lean one way."""
CHOPPING_LEAN = 0.8
"""A chain of t additions that chop loses about this times t·u of the total."""
WIDE_RANGE = 2.0**100
"""Ordinary values neither overflow nor underflow a format whose range reaches this."""

_KEYS_A_STEP = 16
_TYPICAL_OF_ROOT = 4
"""Of many roundings, this many times the root of their number is allowed."""


@dataclass
class Site:
    """One step of one tile, as its noise is made."""

    runs: Runs
    number: int
    step: Step
    freedom: Freedom
    formats: Sequence[Format]
    """Those of its operands."""
    role: Role
    sampled_terms: int
    """How many terms of a sum may be examined for patterns."""
    outer: bool
    """Whether the runs are those of the outer limit."""
    number_given: float = 0.0
    """Its value, if it is a lone constant."""
    keys: int = 0

    @property
    def backend(self) -> Backend:
        return self.runs.backend

    @property
    def rounding(self) -> Rounding:
        return self.freedom.rounding

    @property
    def bits(self) -> int:
        return self.rounding.arithmetic.fmt.precision

    def unit(self, steps: Arithmetic | None = None) -> float:
        """u. In float64 it counts twice, since the true values were rounded just as much."""
        steps = steps or self.rounding.arithmetic
        return steps.unit * (2 if steps.fmt.precision > FORMATS["float32"].precision else 1)

    def is_last(self, fmt: Format) -> bool:
        last = self.role.last
        return last is not None and not lacks(fmt, last) and not lacks(last, fmt)

    def key(self) -> int:
        """Picks noise that has nothing to do with any other."""
        self.keys += 1
        return self.number * _KEYS_A_STEP + self.keys

    def value(self, *rows: Tensor) -> Tensor:
        return value_of(self.backend, self.step, rows)

    def settled(self, x: Noisy, width: float = 0.0, bits: int | None = None, key: int | None = None) -> Tensor:
        """The stack with its drift in the runs, and with a relative error of up to `width` besides."""
        if not (x.drift or width):
            return x.rows
        width = math.hypot(width, x.drift / 2)
        return self.runs.scaled(x.rows, key or self.key(), bits or self.bits, width, x.drift / 2)


def value_of(backend: Backend, step: Step, rows: Sequence[Tensor]) -> Tensor:
    value = PRIMITIVES[step.primitive].value
    assert value
    result = value(backend, step, *(aligned(*rows) if "pointwise" in step.kinds else rows))
    return result if result.shape[1:] == step.shape else backend.xp.broadcast_to(result, (len(result), *step.shape))


def aligned(*stacks: Tensor) -> list[Tensor]:
    """Stacks with new axes after the first, so that their tensors broadcast together."""
    rank = max(x.ndim for x in stacks)
    return [x if x.ndim == rank else x[(slice(None), *[None] * (rank - x.ndim))] for x in stacks]


def carried(at: Site, *args: Noisy) -> Noisy:
    """For a step that rounds nothing, and keeps relative errors as they are."""
    return _of(at.value(*(x.rows for x in args)), max(x.drift for x in args), args)


def of_factors(roundings: float, at: Site, *args: Noisy) -> Noisy:
    """For a product or a quotient, to which each operand's relative error passes."""
    return _of(at.value(*(x.rows for x in args)), sum(x.drift for x in args) + roundings * at.unit(), args)


def of_function(errors: int, at: Site, x: Noisy) -> Noisy:
    """Its argument may be off by a few roundings, and its result by `errors` times the contract's `exp_ulps`."""
    ulps = at.rounding.contract.exp_ulps
    argument = at.settled(replace(x, drift=x.drift + (min(ulps, 8) - 1) * at.unit()))
    rows = at.value(argument)
    if (bits := at.rounding.contract.absolute_bits) and "beside one" in at.step.kinds:
        rows = at.runs.leaning(rows, at.key(), at.backend.full((), 2.0**-bits / 2))
    return Noisy(rows, 2 * ulps * errors * at.unit())


def of_addition(at: Site, a: Noisy, b: Noisy) -> Noisy:
    """A common factor may be multiplied into each operand first, and either may start the other's sum."""
    key = at.key() if a.exact and b.exact and max(at.role.terms) == 1 else None  # so that x − x is still zero
    first, second = aligned(_joined(at, a, b, at.role.terms[1], key), _joined(at, b, a, at.role.terms[0], key))
    if at.role.backward and at.role.of_product:
        # Errors that cancel need not, if the second term comes by another route, as FlashAttention's delta does.
        own, other = (at.backend.finite(x - x[:1]) for x in (first, second))
        cancels = abs(own + other).sum(axis=0) < abs(own).sum(axis=0) / 2
        first = at.backend.xp.where(cancels, first + own, first)
    if b.wanders:  # Welford's update subtracts the mean so far, whose drift moves all deviations outward, or inward
        sides = at.backend.xp.where(at.runs.chosen(second.ndim, "other"), at.backend.xp.sign(first[:1] + second[:1]), 1)
        second = second[:1] + (second - second[:1]) * sides
    return Noisy(at.value(first, second), at.unit(), coherence=max(a.coherence, b.coherence))


def _joined(at: Site, start: Noisy, rest: Noisy, terms: int, key: int | None) -> Tensor:
    """An operand of an addition, which may pass through every partial sum of the other's terms."""
    steps, chain = at.rounding.tensor_cores, min(terms, MOST_CHOPPED)
    if terms == 1:
        return at.settled(start, at.unit(), key=key)
    unit, xp = at.unit(steps), at.backend.xp
    drift = (
        start.drift + CHOPPING_LEAN * chain * unit * steps.chops + parts_unit(at) * at.rounding.contract.extra_roundings
    )
    rows = at.settled(replace(start, drift=drift), HALF_WIDTH * unit * rest.coherence * math.sqrt(terms + 3))
    if not at.runs.careful:
        return rows
    # Terms that are no larger than a few of the start's roundings are lost, or all rounded alike.
    rows, others = aligned(rows, rest.true)
    worst = chain * unit * abs(rows[:1])
    lost = xp.minimum(abs(others), worst * xp.sqrt(worst / abs(others)))
    return at.runs.leaning(rows, at.key(), at.backend.finite(xp.copysign(lost, others)))


def parts_unit(at: Site) -> float:
    """u of the format to which partial sums may be rounded, or 0."""
    fmt = at.freedom.in_parts
    return fmt.unit * (1 + (at.rounding.contract.rounding == "any")) if fmt else 0.0


def of_allowance(at: Site, x: Noisy, size: Noisy) -> Noisy:
    """For `allow`: so many more roundings of a size."""
    (count, name), contract = at.step.options, at.rounding.contract
    own = Arithmetic(STORAGE[name], contract.rounding == "any", contract.flushes)
    error = min(count, _TYPICAL_OF_ROOT * math.sqrt(count)) * at.unit(
        own if lacks(own.fmt, at.rounding.arithmetic.fmt) else None
    )
    if at.step.args[0] == at.step.args[1]:
        return replace(x, drift=x.drift + error)
    rows, sizes = aligned(at.value(x.rows, size.true), at.backend.finite(size.true) * (error / 2))
    return replace(x, rows=at.runs.leaning(at.runs.shaken(rows, at.key(), at.bits, sizes), at.key(), sizes))


def stored(at: Site, x: Noisy, fmt: Format, chops: bool = False) -> Noisy:
    """A value that a kernel may round to this format."""
    contract, runs, xp = at.rounding.contract, at.runs, at.backend.xp
    chops = chops or contract.rounding == "any" or not fmt.signed
    underflows = fmt.largest < WIDE_RANGE or (runs.careful and STORAGE[at.step.fmt].emin < fmt.emin)
    if fmt.precision >= FORMATS["float32"].precision and not underflows:
        return replace(x, drift=x.drift + fmt.unit * (1 + chops))
    rows = at.settled(x, HALF_WIDTH * fmt.unit, fmt.precision)
    if underflows:
        floor, sizes = fmt.least_normal if contract.flushes else fmt.least / (1 if chops else 2), abs(x.true)
        tiny = xp.where(sizes < fmt.least_normal, x.true.clip(-floor, floor), 0.0)
        rows = runs.shaken(rows, at.key(), fmt.precision, tiny)
        rows = runs.leaning(rows, at.key(), tiny) if chops else rows
        rows = xp.where((sizes <= floor) & runs.chosen(rows.ndim, "other"), rows * 0, rows)
        # Noise must not take the largest number past the range of a format that has no Inf, since scales aim at it.
        rows = overflowed(at, rows, fmt.largest * (1 - 8 * fmt.unit if fmt.bits > 8 else 1 + fmt.unit / 2))
    return replace(x, rows=rows, drift=fmt.unit * chops)  # chopping loses half a ULP on average


def overflowed(at: Site, rows: Tensor, largest: float) -> Tensor:
    """Past the range, some runs overflow."""
    if at.backend.extent(rows[:1]) <= largest:
        return rows
    past = (abs(rows[:1]) > largest) & at.runs.chosen(rows.ndim, "other")
    return at.backend.xp.where(past, rows * math.inf, rows)


def _of(rows: Tensor, drift: float, args: Sequence[Noisy]) -> Noisy:
    return Noisy(rows, drift, None, max(x.coherence for x in args), any(x.wanders for x in args))
