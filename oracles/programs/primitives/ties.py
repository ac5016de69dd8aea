"""The mark on a tie whose shares of a gradient must add up."""

from oracles.programs.enclosure import Enclosure
from oracles.programs.primitives.families import flat, pointwise, same
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding


@pointwise(
    "tie",
    same,
    same,
    "tie",
    exact=lambda values, step, place: values.facing(step.args[0], step.shape, place),
    noise=lambda at, flags, *operands: flags,
    derivative=flat,
    effect="decides",
)
def tie(rounding: Rounding, step: Step, flags: Enclosure, *operands: Enclosure) -> Enclosure:
    """The flags that say which of the operands' elements get a maximum's gradient.

    The first option is empty, or names the field of the flags that breaks the ties. The rest are the name of each input
    that the operands are copied from, that of its gradient, and its size.
    """
    return Enclosure.exactly(getattr(flags, step.options[0])) if step.options[0] else flags
