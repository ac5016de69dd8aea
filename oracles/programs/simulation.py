"""Programs with roundings put in: where a kernel is suspected to round, or where the outer limit lets it."""

from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor
from oracles.formats import STORAGE, Format
from oracles.programs.enclosure import Enclosure
from oracles.programs.noise.decisions import of_test
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import Site, stored
from oracles.programs.primitives.families import pointwise, same
from oracles.programs.program import Program, Step
from oracles.programs.rewriting import Rewriting
from oracles.programs.rounding import Rounding, on_grid

UNDERFLOWS, _ROUNDINGS = 16, 4
"""Under the outer limit, a value may be off by so many times its format's least number, since a kernel may scale it
down before it rounds it, and by so many relative errors of one rounding."""

DIRECTIONS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "nearest": lambda xp, x: xp.round(x),
    "chop": lambda xp, x: xp.trunc(x),
    "up": lambda xp, x: xp.ceil(x),
    "down": lambda xp, x: xp.floor(x),
    "away": lambda xp, x: xp.trunc(x + xp.sign(x) / 2),
}


class Rounded(NamedTuple):
    """How a result is rounded."""

    fmt: str
    direction: str = "nearest"
    factor: float = 1.0
    """It is multiplied by this first, and divided by it afterwards."""
    as_numerator: bool = False
    """Only a division takes the rounded value, as when an online softmax sums its weights before it rounds them."""
    instead: bool = False
    """The step is a cast, and this rounding takes its place."""


def _value(backend: Backend, step: Step, x: Tensor) -> Tensor:
    (name, direction, factor, *_), xp = step.options, backend.xp
    spacing = backend.spacing(x := x * factor, fmt := STORAGE[name])
    x = DIRECTIONS[direction](xp, x / spacing) * spacing
    return xp.where(abs(x) > fmt.largest, x * np.inf, x) / factor


@pointwise("rounded", lambda x: x, same, value=_value, noise=of_test, derivative=None, effect="decides")
def rounded(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Round to a format, which unlike a cast cannot be skipped. It decides no verdict, so mpmath never checks it."""
    name, direction, factor, *_ = step.options

    def moved(values: Array) -> Array:
        values = on_grid(values * factor, fmt := STORAGE[name], partial(DIRECTIONS[direction], np))
        return np.where(np.abs(values) > fmt.largest, values * np.inf, values) / factor

    low = moved(x.low)
    return Enclosure.between(low if x.value is x.low else moved(x.value), low, low if x.exact else moved(x.high), x.nan)


def rounding_after(program: Program, roundings: Mapping[int, Rounded]) -> Program:
    """The program with the results of these steps rounded."""
    numerators = {number for number, each in roundings.items() if each.as_numerator}
    skipped = {number for number, each in roundings.items() if each.instead}
    return _followed(program, {number: ("rounded", each) for number, each in roundings.items()}, numerators, skipped)


def _rounded_copy(at: Site, x: Noisy) -> Noisy:
    return stored(at, Noisy(x.true), STORAGE[at.step.options[0]])


@pointwise("rounded again", lambda x: x, same, "carries", noise=_rounded_copy, derivative=None, effect="scales")
def rounded_again(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """The outer limit as an interval. It brings on no overflow, and leaves a zero as it is."""
    fmt = STORAGE[step.options[0]]
    return rounding.rounded(x, _ROUNDINGS * fmt.unit * x.extent + np.minimum(x.extent * 2, UNDERFLOWS * fmt.least))


def loosened(program: Program, formats: Mapping[int, Format]) -> Program:
    """The program in which each of these steps may be off by a few roundings to a format."""
    return _followed(program, {number: ("rounded again", (fmt.name,)) for number, fmt in formats.items()})


def _followed(
    program: Program,
    added: Mapping[int, tuple[str, tuple[Any, ...]]],
    numerators: Container[int] = (),
    skipped: Container[int] = (),
) -> Program:
    """The program with a step after some others, which is given by its primitive and its options."""
    new, plain = Rewriting(program), dict[int, int]()
    for number, step in enumerate(program.steps):
        takes_plain = () if "division" in step.kinds else numerators
        new.copy(number, *(plain[arg] if arg in takes_plain else new.moved[arg] for arg in step.args))
        if number in skipped:
            new.moved[number] = new.moved[step.args[0]]
        if number in added:
            plain[number], new.moved[number] = new.moved[number], new.after(number, *added[number])
    return new.program()
