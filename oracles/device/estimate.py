"""What the device knows of one tensor: its true values, and some of the values that the host would allow there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from oracles.contract import Contract
from oracles.device.library import Library, Tensor
from oracles.device.values import VALUES
from oracles.formats import Format
from oracles.programs.evaluate import Freedom
from oracles.programs.program import Step
from oracles.typical.spread import DEVIATION


@dataclass(frozen=True)
class Estimate:
    """Every number within `radius` of `centre` is legal. Arrays broadcast to the tensor's shape, and None is zero."""

    value: Tensor
    centre: Tensor
    """The same array as `value`, unless the legal values lie more to one side of that."""
    radius: Tensor | None = None
    variance: Tensor | None = None
    """Of the error that rounding typically makes. It is kept only on the way to a sum."""
    size: Tensor | None = None
    """The sum of the terms' sizes, where there are several. It gives the condition number, and decides nothing."""

    @staticmethod
    def exactly(value: Tensor) -> "Estimate":
        return Estimate(value, value)

    @cached_property
    def magnitude(self) -> Tensor:
        return abs(self.centre)

    @cached_property
    def square(self) -> Tensor:
        return self.centre * self.centre

    @property
    def terms_size(self) -> Tensor:
        return self.magnitude if self.size is None else self.size

    def widened(self, radius: Tensor | None, variance: Tensor | None) -> "Estimate":
        """The same numbers with another allowance, and with what has been worked out about them."""
        result = replace(self, radius=radius, variance=variance)
        vars(result).update({name: vars(self)[name] for name in ("magnitude", "square") if name in vars(self)})
        return result


@dataclass(frozen=True)
class Settings:
    contract: Contract
    statistical: bool
    """Whether the host gives the typical verdict too."""
    built_in: bool
    """Whether the host judges by a built-in op's oracle, which is tighter than the rules of its primitives."""


@dataclass(frozen=True)
class Context:
    """One step, and what is wanted of it."""

    lib: Library
    step: Step
    freedom: Freedom
    settings: Settings
    before_sum: bool
    """Whether its variance is needed."""
    sized: bool
    """Whether its `size` reaches the output."""
    may_be_exact: bool
    """Whether the host could find that no order of its arithmetic rounds, and so allow nothing."""

    def form(self, *args: Tensor) -> Tensor:
        return VALUES[self.step.primitive](self.lib, self.step, *args)

    def computed(self, args: Sequence[Estimate], form: Callable[..., Tensor] | None = None) -> Estimate:
        """The step's value and centre, with no allowance yet."""
        form = form or self.form
        value = form(*(x.value for x in args))
        return Estimate(value, value if all(x.centre is x.value for x in args) else form(*(x.centre for x in args)))

    def rounded(self, x: Estimate, error: float, of: Tensor) -> Estimate:
        """With the allowance for one more rounding, which errs by up to `error` times `of`."""
        variance = self.lib.plus(x.variance, of, of, (DEVIATION * error) ** 2) if self.before_sum else None
        return x.widened(self.lib.plus(x.radius, of, factor=error), variance)

    def between(self, x: Estimate, low: Tensor, high: Tensor) -> Estimate:
        """With these ends. Where one is not finite, only the true value is legal."""
        radius = (high - low) / 2
        return Estimate(
            x.value, self.lib.xp.where(radius < 2.0**1000, low + radius, x.value), radius, x.variance, x.size
        )

    def ends(self, x: Estimate) -> tuple[Tensor, Tensor]:
        if x.radius is None:
            return x.centre, x.centre
        radius = self.lib.finite(x.radius)
        return x.centre - radius, x.centre + radius

    def inexact(self, fmt: Format, size: Tensor, *numbers: Tensor) -> Tensor:
        """Where some of the numbers have bits that a total of this size cannot keep, so that some order must round."""
        spacing = self.lib.spacing(size, fmt)
        first, *rest = (self.lib.xp.floor(steps := x / spacing) != steps for x in numbers)
        return first | rest[0] if rest else first
