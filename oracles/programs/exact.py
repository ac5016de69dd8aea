"""One element of a program in mpmath. Only the elements that it depends on are computed."""

import math
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step

BITS = 256
MOST_OPERATIONS = 250_000
"""That takes a second or two."""
_FRAMES_A_STEP = 8


class _TooLarge(Exception):
    pass


class ExactValues:
    def __init__(self, program: Program, inputs: Mapping[str, Array]) -> None:
        self.program, self.inputs = program, inputs
        self._known: dict[Hashable, Any] = {}
        self._spent = 0

    def at(self, number: int, place: int) -> Exact:
        """The element at a flat place of a step."""
        if (value := self._known.get((number, place))) is None:
            self.spend(1)
            step = self.program.steps[number]
            primitive, fmt = PRIMITIVES[step.primitive], STORAGE[step.fmt]
            value = primitive.exact(self, step, place)
            if fmt.integer and primitive.rounds and mp.isfinite(value):
                least = -(1 << fmt.bits - 1) if fmt.signed else 0
                value = mp.mpf((int(value) - least) % (1 << fmt.bits) + least)
            self._known[number, place] = value
        return value

    def facing(self, number: int, shape: tuple[int, ...], place: int) -> Exact:
        """The element of a step that lies at this place once it is broadcast to the shape."""
        return self.at(number, broadcast_place(self.shape(number), shape, place))

    def line(self, number: int, line: int) -> list[Exact]:
        length = self.shape(number)[-1]
        return [self.at(number, line * length + at) for at in range(length)]

    def shape(self, number: int) -> tuple[int, ...]:
        return self.program.steps[number].shape

    def once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def spend(self, operations: int) -> None:
        self._spent += operations
        if self._spent > MOST_OPERATIONS:
            raise _TooLarge


ExactForm: TypeAlias = Callable[[ExactValues, Step, int], Exact]


def elementwise(function: Callable[..., Exact]) -> ExactForm:
    """The exact form of a function of one element of each operand, as they broadcast."""
    return lambda values, step, place: function(*(values.facing(arg, step.shape, place) for arg in step.args))


def of_line(function: Callable[..., Exact]) -> ExactForm:
    """The exact form of a reduction along the last axis. The function also gets the step's options."""
    return lambda values, step, place: function(values.line(step.args[0], place), *step.options)


def along_line(function: Callable[..., list[Exact]]) -> ExactForm:
    """The exact form of a function that gives a whole line from a whole line, along the last axis."""

    def form(values: ExactValues, step: Step, place: int) -> Exact:
        number, at = divmod(place, step.shape[-1])
        return values.once((step, number), lambda: function(values.line(step.args[0], number), *step.options))[at]

    return form


def broadcast_place(own: tuple[int, ...], shape: tuple[int, ...], place: int) -> int:
    if own == shape:
        return place
    found, stride = 0, 1
    for size, whole in zip(own[::-1], shape[::-1], strict=False):
        place, at = divmod(place, whole)
        found, stride = found + at * stride * (size > 1), stride * size
    return found


def exact_element(program: Program, inputs: Mapping[str, Array], number: int, place: int) -> Exact | None:
    """An element of a step, with every operation done to 256 bits. None if it takes too many."""
    if _least_operations(program, number) > MOST_OPERATIONS:
        return None
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_A_STEP * len(program.steps))
    try:
        with mp.workprec(BITS):
            return ExactValues(program, inputs).at(number, place)
    except _TooLarge:
        return None
    finally:
        sys.setrecursionlimit(limit)


def _least_operations(program: Program, number: int) -> int:
    """A quick guess, which spares a hopeless try: the lengths of nested matrix products multiply."""
    needed = {number: 1}
    total = 0
    for at in range(number, -1, -1):
        if count := needed.get(at):
            step = program.steps[at]
            count *= program.steps[step.args[0]].shape[-1] if "product" in step.kinds else 1
            total += count
            for arg in step.args:
                needed[arg] = max(needed.get(arg, 0), min(count, math.prod(program.steps[arg].shape)))
    return total


def from_float(number: Any) -> Exact:
    """A float of any width, exactly."""
    if not np.isfinite(number):
        return mp.mpf(float(number))
    numerator, denominator = number.as_integer_ratio()
    return mp.ldexp(numerator, 1 - denominator.bit_length())
