"""The shares of a gradient that tied maxima get. Each may be any part of it, but together they are the whole.

Where the tied values are copies of inputs, a share reaches that input's gradient unchanged. So however a kernel splits
it, the gradients of equal elements have the same total, which one way of breaking the ties gives.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oracles.arrays import Array
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, STORAGE
from oracles.formats.rounding import decode
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import evaluate
from oracles.programs.program import Program

_STORED_ROUNDINGS, _ROUNDINGS = 4, 64
"""What working out a share and adding it to others may cost, in the gradient's format and in the accumulator's."""


@np.errstate(all="ignore")
def adding_up(
    program: Program,
    inputs: Mapping[str, Array],
    got: Mapping[str, Array],
    contract: Contract,
    found: Mapping[str, list[Enclosure]],
) -> dict[str, list[Enclosure]]:
    """The gradients whose shares do not add up, with each element held to what the others in `got` leave for it."""
    ties = [step for step in program.steps if "tie" in step.kinds]
    named = {entry for step in ties for entry in zip(*(step.options[at::3] for at in (1, 2, 3)), strict=True)}
    sources = {output: name for name, output, _ in sorted(named)}
    # A patch of a gradient may lack some of the shares.
    if not named or any(x not in got or got[x].size != size or len(found[x]) > 1 for _, x, size in named):
        return {}

    def together(arrays: Mapping[str, Array]) -> Array:
        return np.concatenate([np.ravel(arrays[name]) for name in sources])

    def field(name: str, enclosures: Mapping[str, list[Enclosure]]) -> Array:
        return together({x: np.broadcast_to(getattr(enclosures[x][0], name), got[x].shape) for x in sources})

    watched = {
        "inputs": tuple(
            at for at, step in enumerate(program.steps) if "input" in step.kinds and step.options[0] in sources.values()
        ),
        "flags": tuple(step.args[0] for step in ties),
        "operands": tuple(arg for step in ties for arg in step.args[1:]),
    }
    least = evaluate(replace(_broken(program, "low"), outputs={**program.outputs, **watched}), inputs, contract)
    if all(x.exact for x in least["flags"]) or not all(x.finite for x in least["inputs"]):
        return {}
    most, one_way = (evaluate(_broken(program, way), inputs, contract) for way in ("high", "value"))
    values = together({output: decode(inputs[name])[0] for output, name in sources.items()})
    sharing = field("size", found) > np.minimum(field("size", least), field("size", most))
    # Values that rounding may have moved can tie with unequal ones, so all of those make one group.
    classes = np.unique(values, return_inverse=True)[1] * all(x.exact for x in least["operands"])
    groups = np.where(np.isin(values, values[sharing]), classes + 1, 0)

    def total(terms: Array) -> Array:
        sums = np.zeros(groups.max(initial=0) + 1, np.longdouble)
        np.add.at(sums, groups, terms)
        return sums[groups]

    results = together({name: decode(got[name])[0] for name in sources})
    slack, given = total(_slack(program, sources, contract, field("size", one_way))), total(results)
    over, under = given - total(field("high", one_way)) - slack, total(field("low", one_way)) - slack - given
    wrong = sharing & ((over > 0) | (under > 0)) & np.isfinite(given) & (total(field("nan", found)) == 0)
    if not wrong.any():
        return {}
    low, high = field("low", found), field("high", found)
    low, high = (np.where(wrong, np.clip(results + by, low, high), end) for by, end in ((under, low), (-over, high)))
    value = np.where(wrong, np.clip(results - given + total(field("value", one_way)), low, high), field("value", found))
    parts = np.split(np.stack([value, low, high]), np.cumsum([got[name].size for name in sources]), axis=1)
    return {
        name: [replace(x, value=value, low=low, high=high)]
        for name, part in zip(sources, parts, strict=False)
        for x in found[name]
        for value, low, high in [part.reshape(3, *got[name].shape).astype(x.low.dtype)]
    }


def _broken(program: Program, way: str) -> Program:
    """The program with its ties broken in one way."""
    steps = (step._replace(options=(way, *step.options[1:])) if "tie" in step.kinds else step for step in program.steps)
    return replace(program, steps=tuple(steps))


def _slack(program: Program, outputs: Mapping[str, str], contract: Contract, sizes: Array) -> Array:
    formats = [STORAGE[program.output(name).fmt] for name in outputs]
    steps = max(accumulation(contract, fmt).unit for fmt in formats)
    formats += [FORMATS["bfloat16"]] * bool(contract.narrowed or contract.inputs)
    stored = max(fmt.unit for fmt in formats) * (1 + contract.extra_roundings + (contract.rounding == "any"))
    underflow = max(fmt.least_normal if contract.flushes else fmt.least for fmt in formats)
    return (_STORED_ROUNDINGS * stored + _ROUNDINGS * steps) * sizes + _STORED_ROUNDINGS * underflow
