"""Two targets from one function that has a `faulty` switch."""

from types import FunctionType

import auditor


def pair(launch, op, dtype="float16", **keywords):
    """The targets `name` and `name_mended`, from a function `_name(..., *, faulty)`."""
    declare = auditor.target(op, dtypes=[dtype], layouts="contiguous", **keywords)
    name = launch.__name__.removeprefix("_")
    return declare(_copy(launch, name, faulty=True)), declare(_copy(launch, f"{name}_mended", faulty=False))


def _copy(launch, name, faulty):
    """A parameter that the op does not have keeps its default, so the twins differ only in that."""
    copy = FunctionType(launch.__code__, launch.__globals__, name)
    copy.__qualname__, copy.__kwdefaults__ = name, {"faulty": faulty}
    return copy
