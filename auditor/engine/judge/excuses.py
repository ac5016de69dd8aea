"""The parts of a wrong result that would not stop a merge, although they lie beyond the outer limit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from auditor.engine.judge.gates import explained_gradients, gates_of
from auditor.engine.judge.patches import on_host
from auditor.model.cause import Excuse
from oracles.arrays import Array, Bools, Floats
from oracles.formats import FORMATS, STORAGE, Format, format_of
from oracles.formats.rounding import decode, encode, round_to
from oracles.libraries import TRANSFORM_BITS
from oracles.measured.verdict import Result, truths_of
from oracles.programs.erasing import erasing_from_copies
from oracles.programs.freedom import input_formats
from oracles.programs.roles import roles_of

EXTREME = 2.0**32
DUST = 2.0**-14
"""An error below this share of the largest output is less than any 16-bit format holds of it."""

_LEAST_NORMAL = FORMATS["float32"].least_normal


def excused(result: Result) -> Iterator[tuple[Excuse, Result]]:
    """The result as each excuse leaves it: under a looser contract, or with some elements put right."""
    program, inputs = result.program, {name: decode(x)[0] for name, x in on_host(result.inputs).items()}
    truths, given = cache(partial(truths_of, result)), input_formats(program)
    outputs = [decode(x)[0] for x in on_host(result.got).values()]
    convolves = any("conv" in origin.call for origin in program.origins)
    if any(fmt.bits == 16 for fmt in given):  # there, other formulas in float32 lose nothing that matters
        if convolves and not result.contract.transform_bits:
            result = replace(result, contract=replace(result.contract, transform_bits=TRANSFORM_BITS))
            yield "rounding", result
        if gates_of(program):
            got = dict(zip(result.got, outputs, strict=True))
            if gated := set(explained_gradients(program, inputs, got, truths())):
                yield "rounding", (result := put_right(result, truths(), {x: np.array(x in gated) for x in got}))
        if copying := erasing_from_copies(program):
            yield "rounding", (result := replace(result, program=copying))
        dusty = _has_below(outputs, 2 * DUST * _largest(outputs))
        if dusty and any(map(np.any, (dust := _dust(on_host(result.got), truths())).values())):
            yield "rounding", (result := put_right(result, truths(), dust))
    formats = [*given, *(STORAGE[program.output(name).fmt] for name in result.got)]
    if not result.contract.flushes and all(fmt.integer or fmt.least_normal <= _LEAST_NORMAL for fmt in formats):
        result = replace(result, contract=replace(result.contract, subnormals="flush"))
        vanished = not all((np.abs(x) > 1 / EXTREME).all() for x in outputs)
        if vanished or _has_below(inputs.values(), 1 / EXTREME) or _largest(inputs.values()) > EXTREME:
            yield "flush", result
    special, extreme = not all(np.isfinite(x).all() for x in inputs.values()), _without_extremes(result, inputs)
    if special:  # a convolution may multiply any tap of a filter by the zeros of its padding
        reach = truths_of(replace(result, inputs={**result.inputs, **_throughout(inputs)})) if convolves else truths()
        if any(map(np.any, (spread := _spread(on_host(result.got), reach)).values())):
            yield "spread", (result := put_right(result, truths(), spread))
    if extreme:
        others = truths_of(replace(result, inputs={**result.inputs, **extreme}))
        # A NaN that is lost stays wrong, unless it is the extreme values that make it.
        moved = {name: (x != others[name]) & (np.isfinite(x) | (not special)) for name, x in truths().items()}
        yield "range", put_right(result, truths(), moved)


def _throughout(inputs: Mapping[str, Floats]) -> dict[str, Floats]:
    """Those inputs that have a NaN or an Inf, with NaN wherever the index of the first axis is that of one."""
    rows = {name: (~np.isfinite(x)).any(axis=tuple(range(1, x.ndim)), keepdims=True) for name, x in inputs.items()}
    return {name: np.where(each, np.nan, inputs[name]) for name, each in rows.items() if each.any()}


def _largest(arrays: Iterable[Floats]) -> float:
    return max((float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in arrays), default=0.0)


def _has_below(arrays: Iterable[Floats], size: float) -> bool:
    """Whether some value is this small, and not zero."""
    return any(((np.abs(x) <= size) & (x != 0)).any() for x in arrays)


def has_extremes(result: Result) -> bool:
    return bool(_without_extremes(result, {name: decode(x)[0] for name, x in on_host(result.inputs).items()}))


def _without_extremes(result: Result, inputs: Mapping[str, Floats]) -> dict[str, Array]:
    """Those inputs that have extreme values, changed so that whatever depends on one changes too.

    A negative one that leads to an exponential is a mask, unless it is a factor and −Inf would give another result.
    """
    program, changed = result.program, {}
    exponentials = any("exponential" in step.kinds for step in program.steps)
    for step, role in zip(program.steps, roles_of(program), strict=True):
        if "input" in step.kinds and not (fmt := STORAGE[step.fmt]).integer:
            x = inputs[name := step.options[0]]
            extreme = np.isfinite(x) & (np.abs(x) > EXTREME) & ((x > 0) | role.factor | (not exponentials))
            if extreme.any():
                changed[name] = encode(np.where(extreme, np.where(x > 0, np.nan, -np.inf), x), fmt)
    return changed


def _dust(got: Mapping[str, Array], truths: Mapping[str, Floats]) -> dict[str, Bools]:
    """Where a true zero is a few float32 roundings of the largest output, as when a kernel lets two terms cancel."""
    largest = _largest(truths.values())
    sizes = {name: np.abs(decode(x)[0]) for name, x in got.items() if not format_of(x.dtype).integer}
    return {
        name: (x == 0) & (sizes.get(name, x) > 0) & (sizes.get(name, x) <= DUST * largest) for name, x in truths.items()
    }


def _spread(got: Mapping[str, Array], truths: Mapping[str, Floats]) -> dict[str, Bools]:
    """The NaNs and Infs that lie at an index of the first axis where some true value is one."""
    spread = {}
    for name, x in got.items():
        alike = [y for other, y in truths.items() if other == name or (min(x.ndim, y.ndim) > 1 and len(y) == len(x))]
        rows = np.logical_or.reduce([(~np.isfinite(y)).any(axis=tuple(range(1, y.ndim))) for y in alike])
        spread[name] = ~np.isfinite(decode(x)[0]) & np.reshape(rows, np.shape(rows) + (1,) * (x.ndim - 1))
    return spread


def _stored(values: Floats, fmt: Format) -> Array:
    return encode(values if fmt.integer else round_to(values, fmt), fmt)


def put_right(result: Result, truths: Mapping[str, Floats], where: Mapping[str, Bools]) -> Result:
    got = on_host(result.got)
    right = {name: np.where(where[name], _stored(truths[name], format_of(x.dtype)), x) for name, x in got.items()}
    return replace(result, got=right)
