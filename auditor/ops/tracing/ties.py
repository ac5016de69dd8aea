"""Loosening only the outputs that depend on a choice which rounding could change.

What a reference does in Python with such a choice leaves no trace. So it is run again with the choice made in other
ways, and the outputs are compared.
"""

from collections.abc import Callable

import numpy as np

from auditor.ops.running import GRAD_OUTPUT
from auditor.ops.tracing.builder import BOOL, Builder, Value
from auditor.ops.tracing.operations.elementwise import either, unspecified
from auditor.ops.tracing.reading import Reading
from auditor.ops.tracing.refusal import Undecided
from oracles.arrays import Array
from oracles.backends.choice import backend_among
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.formats.rounding import encode
from oracles.measured.verdict import Result, truths_of

Formulas = list[dict[str, Value]]
"""The outputs by each formula."""

_MOST_WAYS = 8
_ALIKE = 2.0**-36
"""Two runs in float64 may differ by this share of their results' size, since they add in other orders."""


def in_every_way(builder: Builder, run: Callable[[], Formulas]) -> Formulas:
    found, first = run(), builder.reading
    if not first.ways:
        return found
    needed, truths = max(each.others for each in first.ways), _truths(builder, found[0])
    loose = {name: np.zeros(x.shape, bool) for name, x in truths.items()}
    for way in range(1, needed + 1):
        builder.reading = Reading(builder, way)
        try:
            other = run()
        except AssertionError:  # the reference itself rules that way out
            continue
        if [(name, x.shape) for name, x in other[0].items()] != [(name, x.shape) for name, x in found[0].items()]:
            raise Undecided("rounding could change the shape of its result")
        if all(len(each.ways) == 1 and each.ways[0].is_fork for each in (first, builder.reading)):
            builder.reading = Reading(builder)
            return [{x: either(ours[x], theirs[x]) for x in ours} for ours, theirs in zip(found, other, strict=True)]
        before = sum(map(np.count_nonzero, loose.values()))
        for name, theirs in _truths(builder, other[0]).items():
            loose[name] |= _differ(truths[name], theirs)
        if way > 1 and sum(map(np.count_nonzero, loose.values())) == before:
            break
        if way == _MOST_WAYS < needed:
            raise Undecided("so many of its choices are tied that rounding could send it any way")
    builder.reading = first
    flags = {name: builder.constant(x, BOOL) for name, x in loose.items() if x.any()}
    return [{name: unspecified(flags[name], x) if name in flags else x for name, x in each.items()} for each in found]


def _truths(builder: Builder, outputs: dict[str, Value]) -> dict[str, Array]:
    """An incoming gradient is drawn, since a program must hold for any."""
    program, inputs = builder.program({name: [x] for name, x in outputs.items()}), dict(builder.call.inputs)
    for name, step in program.inputs.items():
        if name.startswith(GRAD_OUTPUT):
            inputs[name] = encode(np.random.default_rng(0).uniform(1, 2, step.shape), STORAGE[step.fmt])
    return truths_of(Result(program, inputs, {}, Contract(), backend_among(inputs)))


@np.errstate(all="ignore")
def _differ(ours: Array, theirs: Array) -> Array:
    finite = np.abs(ours[np.isfinite(ours)])
    usual = np.median(finite) if finite.size else 0.0
    return np.asarray(~np.isclose(ours, theirs, _ALIKE, _ALIKE * usual, equal_nan=True))
