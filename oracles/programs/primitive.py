"""What a primitive is, and the table of them. Other files ask the table, and never test a primitive's name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Effect: TypeAlias = Literal["passes", "scales", "decides"]
"""What a step does with its operands. A later factor can be moved back through one that "passes" them on, as a sum
does. One that "scales" them has such a factor of its own. One that "decides" only compares or counts."""

Kind: TypeAlias = Literal[
    "input",
    "constant",
    "range",  # it counts 0, 1, 2 and so on
    "pointwise",  # each element comes from the one that faces it in each operand
    "move",  # it only copies elements, to places that are known before the values are
    "view",  # a move that needs no memory of its own
    "reshape",  # a view that keeps the elements' order
    "lookup",  # it copies elements from the places that its later operands name
    "scatter",  # it brings its second operand's elements to the places that its later operands name
    "carries",  # its result is an operand, but for sign, place and rounding
    "cast",  # it does no arithmetic, so its own format rounds nothing more
    "widening",
    "narrowing",
    "quantiser",  # a narrowing whose true value is the rounded one
    "negation",
    "addition",
    "factor",  # a multiplication or a division
    "division",
    "pole",  # it is unbounded where its last operand is zero
    "reduction",  # it combines the elements along an axis
    "sum",  # a reduction or a scatter that adds
    "stores each sum",  # so its own format is its accumulator
    "product",  # a sum of products of two matrices
    "exponential",
    "sigmoidal",  # one plus it is a sigmoid by another name
    "beside one",  # a short formula for it adds or subtracts 1, and so has an absolute error
    "whole at powers of two",  # and must be exact there, if it is then rounded to a whole number
    "special",  # only mpmath has it in more than float64
    "equality",
    "selection",  # its first operand says which of the other two it gives
    "maximum",  # of its operands' elements
    "tie",  # it marks the flags by which a maximum's gradient is shared
    "measured",  # it stands for a whole reference that was run and not traced, so its rule proves nothing
    "picks",  # it gives places in a line
    "order",  # it picks all of them, from the least element to the greatest
    "staircase",  # it rounds to whole numbers
    "blind to NaN",  # its derivative can give a slope where its result is NaN
]


@dataclass(frozen=True)
class Primitive:
    rule: Callable[..., Any]
    """The proved rule. From the step's `Rounding`, the `Step` and each operand's `Enclosure`, it gives the result's."""
    exact: Callable[..., Any]
    """From `ExactValues`, the `Step` and a flat place, it gives that element in mpmath."""
    value: Callable[..., Any] | None
    """From a `Backend`, the `Step` and each operand, it gives the result in float64. All are stacks of tensors."""
    noise: Callable[..., Any]
    """From a `Site` and each `Noisy` operand, it gives the result with the noise of the step's own roundings."""
    needs: Callable[..., Any]
    """From the `Step`, its operands' shapes and a box of its result, it gives the `Part` that computes that box."""
    derivative: Callable[..., Any] | None
    """It writes the operands' gradients as more steps. It takes the operations to write them with, the result's
    gradient, the result, the operands and the options."""
    effect: Effect
    kinds: frozenset[Kind] = frozenset()
    rounds: bool = False
    """Whether its result may need rounding to the step's format."""
    in_integers: Callable[..., Any] | None = None
    """From an integer format and each operand in 64 bits, it gives the result in 64 bits, and where that is defined."""


PRIMITIVES: dict[str, Primitive] = {}


def primitive(name: str, *kinds: Kind, **facts: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a proved rule, with all else that is known of its primitive."""

    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        PRIMITIVES[name] = Primitive(rule, kinds=frozenset(kinds), **facts)
        return rule

    return register
