"""The table of rules for PyTorch's operators, and PyTorch's promotion of formats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, TypeVar

import torch

from auditor.ops.tracing.builder import INDEX, Builder, Value, format_for
from oracles.formats import Format

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
"""By operator, or by operator and overload. A rule takes the operator's arguments, with a Value for each tensor."""
FACTORIES: set[str] = set()
"""The rules that take the builder first, since they may have no tensor to find it by."""


@dataclass(frozen=True)
class Updating:
    """What a rule gives for an operator that also changes some of its arguments, which go by position."""

    returned: Value
    arguments: Mapping[int, Value]


def rule(*names: str, factory: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names, function))
        FACTORIES.update(names if factory else ())
        return function

    return register


@cache
def format_of(dtype: Any) -> Format:
    return format_for(str(dtype).removeprefix("torch."))


def dtype_of(fmt: Format) -> Any:
    if not hasattr(torch, fmt.name):
        raise TypeError(f"PyTorch {torch.__version__} has no {fmt}")
    return getattr(torch, fmt.name)


def format_of_number(number: Any) -> Format:
    return format_of(
        torch.bool
        if isinstance(number, bool)
        else torch.int64
        if isinstance(number, int)
        else torch.get_default_dtype()
    )


def as_dtype(x: Value, dtype: Any) -> Value:
    return x if dtype is None else x.to(format_of(dtype))


def held_in(builder: Builder, number: Any, fmt: Format) -> Value:
    """A number or a tensor in this format. A number is cut towards zero, and wraps, to become an integer."""
    if isinstance(number, Value):
        return number.to(fmt)
    if isinstance(number, complex):
        format_for("complex64")
    if not fmt.integer or (fmt.lowest <= number <= fmt.largest and number % 1 == 0):
        return builder.constant(number, fmt)
    return builder.constant(bool(number) if fmt.name == "bool" else int(number), INDEX).to(fmt)


def for_each_axis(values: Sequence[int] | int, rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def promoted(*operands: Any, floating: bool = False) -> list[Any]:
    """The operands as Values of one format. None stays None.

    Tensors with axes decide it. Those of rank 0, and then numbers, count only if they are of a higher kind.
    """
    tensors = [x for x in operands if isinstance(x, Value)]
    groups = (
        [x.fmt for x in tensors if x.ndim],
        [x.fmt for x in tensors if not x.ndim],
        [format_of_number(x) for x in operands if isinstance(x, int | float)],
        [format_of_number(0.0)] * floating,
    )
    fmt = max(
        (reduce(_both, group) for group in groups if group), key=lambda fmt: (not fmt.integer, fmt.name != "bool")
    )
    return [None if x is None else held_in(tensors[0].builder, x, fmt) for x in operands]


def _both(first: Format, second: Format) -> Format:
    return first if first == second else format_of(torch.promote_types(dtype_of(first), dtype_of(second)))
