"""The whole numbers that a bug may depend on: a size, an index or a length, an integer parameter, or a relation.

A relation such as "new+past-window" is read from left to right, and "/" rounds down.
"""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from auditor.model.cause import Feature
from auditor.ops.case import Case
from strategies import axes
from strategies.indices import ends
from strategies.space import Space, with_room

Point = Mapping[str, int]
"""A value for each of some sizes, tensors of indices and parameters."""

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: a // np.maximum(b, 1)}


def terms(subject: str) -> list[str]:
    return re.split(r"[-+*/]", subject)


def evaluated(subject: str, term: Callable[[str], Any]) -> Any:
    first, *rest = re.split(r"([-+*/])", subject)
    total = term(first)
    for sign, name in zip(rest[::2], rest[1::2], strict=True):
        total = _OPERATORS[sign](total, term(name))
    return total


def holds(feature: Feature, value: Any) -> Any:
    """Whether a number is among those that a feature of size stands for. It may be an array of them."""
    value = np.asarray(value, np.int64)
    in_range = (feature.least <= value) & (feature.most is None or value <= feature.most)
    in_step = not feature.period or (value - feature.least) % feature.period == 0
    power_of_two = feature.not_power_of_two & (value > 0) & (value & (value - 1) == 0)
    return in_range & in_step & ~(value % feature.tile == 0 if feature.tile else power_of_two)


def values_in(case: Case, name: str) -> Any:
    """A size, which is 1 if the case lacks it. Or a parameter, or the indices of a tensor but for its special ones."""
    if name in case.operands and name not in case.sizes:
        indices = case.operands[name]
        return indices[~np.isin(indices, case.signature.tensors[name].also)].astype(np.int64)
    value = case.sizes.get(name, case.params.get(name, 1))
    return value if isinstance(value, int | np.integer) else np.zeros(0, np.int64)


def point_of(case: Case) -> dict[str, int]:
    """Its sizes, and each tensor of indices or lengths whose entries are all alike."""
    tensors = case.signature.tensors
    named = (x for x in case.operands if tensors[x].below and tensors[x].use == "in" and not tensors[x].made)
    distinct = {x: np.unique(values_in(case, x)) for x in named if tensors[x].role != "derived"}
    distinct = {name: values for name, values in distinct.items() if not tensors[name].divides}
    return case.sizes | {name: int(values[0]) for name, values in distinct.items() if len(values) == 1}


def sizes_for(case: Case, point: Point, space: Space) -> dict[str, int]:
    """The sizes of a point, and any that must grow so that its indices lie inside their axes."""
    sizes = {name: value for name, value in point.items() if name in case.sizes}
    for name in (name for name in point if name in case.operands and name not in case.sizes):
        tensor, now = case.signature.tensors[name], case.sizes | sizes
        for dim in [dim for dim in axes.names(tensor.below) if dim not in point][:1]:  # more pages, and not longer ones
            if (short := point[name] - (most := ends(tensor, now)[1])) > 0:
                step = max(ends(tensor, now | {dim: now[dim] + 1})[1] - most, 1)
                sizes[dim] = space.sizes_of(dim).fit(now[dim] - -short // step)
    wanted = case.sizes | sizes
    roomy = with_room(wanted, case.signature, {dim: space.sizes_of(dim) for dim in wanted})
    return sizes | {dim: size for dim, size in roomy.items() if size > wanted[dim] and dim not in point}


def pinned(case: Case, point: Point) -> Case:
    """The case with a point's parameters and indices, as far as its axes reach. Special indices stay."""
    for name, value in ((name, value) for name, value in point.items() if name not in case.sizes):
        if name in case.operands:
            tensor, indices = case.signature.tensors[name], case.operands[name]
            value = min(value, ends(tensor, case.sizes)[1])
            case = case.with_operands(
                **{name: np.where(np.isin(indices, tensor.also), indices, value).astype(indices.dtype)}
            )
        else:
            case = case.with_params(**{name: value})
    return case.mended()


def worded(subject: str) -> str:
    return subject.replace("+", " + ").replace("-", " − ").replace("*", "·")
