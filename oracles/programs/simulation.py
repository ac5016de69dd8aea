"""A program that really does round where a kernel is suspected to. If the kernel passes it, the suspicion is shown."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor
from oracles.formats import STORAGE, Format
from oracles.programs.enclosure import Enclosure
from oracles.programs.noise.decisions import of_test
from oracles.programs.primitives.families import pointwise, same
from oracles.programs.program import Program, Step
from oracles.programs.rounding import Rounding, on_grid

DIRECTIONS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "nearest": lambda xp, x: xp.round(x),
    "chop": lambda xp, x: xp.trunc(x),
    "up": lambda xp, x: xp.ceil(x),
    "down": lambda xp, x: xp.floor(x),
    "away": lambda xp, x: xp.trunc(x + xp.sign(x) / 2),
}


def _value(backend: Backend, step: Step, x: Tensor) -> Tensor:
    fmt, xp = STORAGE[step.options[0]], backend.xp
    spacing = backend.spacing(x, fmt)
    x = DIRECTIONS[step.options[1]](xp, x / spacing) * spacing
    return xp.where(abs(x) > fmt.largest, x * np.inf, x)


@pointwise("rounded", lambda x: x, same, value=_value, noise=of_test, derivative=None, effect="decides")
def rounded(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Round to a format, which unlike a cast cannot be skipped. It decides no verdict, so mpmath never checks it."""
    fmt = STORAGE[step.options[0]]

    def moved(values: Array) -> Array:
        values = on_grid(values, fmt, partial(DIRECTIONS[step.options[1]], np))
        return np.where(np.abs(values) > fmt.largest, values * np.inf, values)

    low = moved(x.low)
    return Enclosure.between(low if x.value is x.low else moved(x.value), low, low if x.exact else moved(x.high), x.nan)


def rounding_after(program: Program, chosen: Collection[int], fmt: Format, direction: str) -> Program:
    """The program with the results of these steps rounded."""
    steps: list[Step] = []
    moved: dict[int, int] = {}
    for number, step in enumerate(program.steps):
        steps.append(step._replace(args=tuple(moved[arg] for arg in step.args)))
        if number in chosen:
            steps.append(step._replace(primitive="rounded", args=(len(steps) - 1,), options=(fmt.name, direction)))
        moved[number] = len(steps) - 1
    outputs = {name: tuple(moved[number] for number in formulas) for name, formulas in program.outputs.items()}
    return replace(program, steps=tuple(steps), outputs=outputs)
