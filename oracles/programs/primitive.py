"""What a primitive is, and the table of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from oracles.arithmetic.exact import Exact
from oracles.programs.enclosure import Enclosure
from oracles.programs.program import Step

if TYPE_CHECKING:
    from oracles.programs.exact import ExactValues

Rule: TypeAlias = Callable[..., Enclosure]
"""Takes the step's `Rounding`, the `Step`, and an `Enclosure` for each argument."""
ExactForm: TypeAlias = Callable[["ExactValues", Step, int], Exact]
"""Gives the element at one flat place of a step, in mpmath."""
Effect: TypeAlias = Literal["passes", "scales", "decides"]
"""What a step does with its operands. A later factor can be moved back through one that "passes" them on, as a sum
does. One that "scales" them has such a factor of its own. One that "decides" only compares or counts."""


@dataclass(frozen=True)
class Primitive:
    rule: Rule
    exact: ExactForm
    effect: Effect
    rounds: bool
    """Whether its result may need rounding to the step's format."""


PRIMITIVES: dict[str, Primitive] = {}


def primitive(exact: ExactForm, effect: Effect, *, rounds: bool = False, name: str = "") -> Callable[[Rule], Rule]:
    """Register a rule, under its function's name unless another is given."""

    def register(rule: Rule) -> Rule:
        PRIMITIVES[name or rule.__name__] = Primitive(rule, exact, effect, rounds)
        return rule

    return register


@dataclass(frozen=True)
class Elementwise:
    """The exact form of a function of one element of each operand, as they broadcast."""

    function: Callable[..., Exact]

    def __call__(self, values: "ExactValues", step: Step, place: int) -> Exact:
        return self.function(*(values.facing(arg, step.shape, place) for arg in step.args))


def of_line(function: Callable[..., Exact]) -> ExactForm:
    """The exact form of a reduction along the last axis. The function also gets the step's options."""
    return lambda values, step, place: function(values.line(step.args[0], place), *step.options)


def along_line(function: Callable[..., list[Exact]]) -> ExactForm:
    """The exact form of a function that gives a whole line from a whole line, along the last axis."""

    def form(values: "ExactValues", step: Step, place: int) -> Exact:
        number, at = divmod(place, step.shape[-1])
        return values.once((step, number), lambda: function(values.line(step.args[0], number), *step.options))[at]

    return form
