"""Why a reference cannot be traced."""

from typing import Self

from oracles.programs.program import Origin


class Refusal(BaseException):
    """The reference cannot be judged. The message continues "the reference NAME ...".

    It is not an Exception, so that no `except Exception` in a reference or a library hides it.
    """

    origin: Origin | None = None
    """The line to point at, if the traceback does not lead there."""

    def at(self, origin: Origin) -> Self:
        self.origin = origin
        return self

    @staticmethod
    def no_rule(name: str) -> "Refusal":
        return Untraceable(f"uses {name}, which has no rule")

    @staticmethod
    def random(name: str) -> "Refusal":
        return Refusal(f"is random ({name}), so it has no one true value: pass the noise in as a tensor")

    @staticmethod
    def reads_data() -> "Refusal":
        return Untraceable("computes in Python with numbers that it takes out of its arrays")

    @staticmethod
    def own_gradient() -> "Refusal":
        return Untraceable("defines a gradient of its own")


class Untraceable(Refusal):
    """No program says what the reference does, but it can still be run, and so be measured."""


class Undecided(Exception):
    """No program holds for every way in which these arguments may send the reference."""
