"""Which entries of its inputs a program never reads, and which it reads only to mask them out.

Both follow from the shapes, the indices and the flags alone, so they hold whatever the floats are.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from oracles.arrays import Array, Bools, Floats
from oracles.backends.host import HOST
from oracles.formats import STORAGE
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step

_MASK = -8192.0
"""Adding less than this to a score masks it out."""
_MOST_ELEMENTS = 1 << 21

Known = Floats | None
"""A step's values, with NaN for each that depends on a float input. None if they all do."""


@np.errstate(all="ignore")
def unused_entries(program: Program, inputs: Mapping[str, Array], masked: bool) -> dict[str, Bools]:
    """For each float input that has some: the entries that are never read or, if `masked`, read but masked out."""
    if program.untraced or program.elements > _MOST_ELEMENTS or not _may_skip_entries(program):
        return {}
    known: list[Known] = []
    for step in program.steps:
        known.append(_known(program, step, [known[arg] for arg in step.args], inputs))
    read = _live(program, known, masked=False)
    used = _live(program, known, masked=True) if masked else read
    unused = {name: read[name] & ~x if masked else ~x for name, x in used.items()}
    return {name: x for name, x in unused.items() if x.any() and not STORAGE[program.inputs[name].fmt].integer}


def _may_skip_entries(program: Program) -> bool:
    return any(
        step.kinds & {"lookup", "selection", "range"}
        or ("view" in step.kinds and step.size < program.steps[step.args[0]].size)
        or (not step.args and step.shape and ("constant" in step.kinds or STORAGE[step.fmt].integer))
        for step in program.steps
    )


def _value(step: Step, operands: Sequence[Floats]) -> Floats:
    value = PRIMITIVES[step.primitive].value
    assert value
    return np.broadcast_to(value(HOST, step, *(x[None] for x in operands))[0], step.shape)


def _filled(program: Program, step: Step, operands: Sequence[Known]) -> list[Floats]:
    shapes = (program.steps[arg].shape for arg in step.args)
    return [np.broadcast_to(np.nan, shape) if x is None else x for x, shape in zip(operands, shapes, strict=True)]


def _known(program: Program, step: Step, operands: Sequence[Known], inputs: Mapping[str, Array]) -> Known:
    if not step.args:
        varies = "input" in step.kinds and not STORAGE[step.fmt].integer
        return None if varies else np.asarray(program.source(step, inputs)).astype(np.float64)
    if all(x is None for x in operands) or not step.size:
        return None
    given = _filled(program, step, operands)
    if not all(x.size for x in given) and "move" not in step.kinds:
        return None
    if "selection" in step.kinds:
        return np.where(np.isnan(given[0]), np.nan, _value(step, given))
    if step.kinds & {"factor", "addition"}:
        absorbing = 0.0 if "factor" in step.kinds else -np.inf
        return np.where(_absorbs(step, given[0], 0) | _absorbs(step, given[1], 1), absorbing, _value(step, given))
    if step.kinds & {"carries", "exponential", "lookup"} or not any(np.isnan(x).any() for x in given):
        return _value(step, given)
    return None


def _absorbs(step: Step, operand: Floats, position: int) -> Bools:
    """Where an operand of a product or a sum decides its result, whatever the other one is."""
    if "addition" in step.kinds:
        return (operand < _MASK) & (not STORAGE[step.fmt].integer)
    return (operand == 0) & (position == 0 or "division" not in step.kinds)


def _live(program: Program, known: Sequence[Known], masked: bool) -> dict[str, Bools]:
    """For each input, the entries that some output depends on."""
    steps = program.steps
    live = {number: np.ones(steps[number].shape, bool) for each in program.outputs.values() for number in each}
    for number, step in reversed(list(enumerate(steps))):
        if step.args and number in live and (wanted := live.pop(number)).any():
            given = _filled(program, step, [known[arg] for arg in step.args])
            for arg, x, needed in zip(step.args, given, _needed(step, given, wanted, masked), strict=True):
                live[arg] = live.get(arg, False) | _folded(needed, x.shape)
    inputs = ((number, step) for number, step in enumerate(steps) if "input" in step.kinds)
    return {step.options[0]: live.get(number, np.zeros(step.shape, bool)) for number, step in inputs}


def _needed(step: Step, given: Sequence[Floats], wanted: Bools, masked: bool) -> Sequence[Bools]:
    """The entries of each operand that the wanted ones need. They broadcast to the operand, or it does to them."""
    everything = [np.array(True)] * len(given)
    if "move" in step.kinds:
        return _copied(step, given, [], wanted)
    if "lookup" in step.kinds and given[0].size and not any(np.isnan(x).any() for x in given[1:]):
        return [*_copied(step, given[:1], given[1:], wanted), *everything[1:]]
    if masked and "selection" in step.kinds:
        return [wanted, wanted & (given[0] != 0), wanted & (np.isnan(given[0]) | (given[0] == 0))]
    if masked and step.kinds & {"factor", "addition"}:
        return [wanted & ~_absorbs(step, given[other], other) for other in (1, 0)]
    if "pointwise" in step.kinds:
        return [wanted] * len(given)
    if "product" in step.kinds:  # it reads all its operands, even for results that are dropped
        a, b, out = (x.astype(np.float32) for x in (*(x != 0 for x in given), wanted))
        return [out @ b.mT > 0, a.mT @ out > 0] if masked else everything
    if "reduction" in step.kinds:
        return [wanted[..., None] if wanted.ndim < given[0].ndim else np.asarray(wanted.any(-1, keepdims=True))]
    return [wanted, *everything[1:]] if "scatter" in step.kinds else everything


def _copied(step: Step, sources: Sequence[Floats], indices: Sequence[Floats], wanted: Bools) -> list[Bools]:
    """The entries that a step copies to the wanted places. It is run on their numbers."""
    starts = np.cumsum([0, *(x.size for x in sources)])
    numbers = [
        start + np.arange(x.size, dtype=float).reshape(x.shape) for x, start in zip(sources, starts[:-1], strict=True)
    ]
    copied, needed = _value(step, [*numbers, *indices])[wanted], np.zeros(starts[-1], bool)
    needed[copied[~np.isnan(copied)].astype(np.intp)] = True
    return [part.reshape(x.shape) for part, x in zip(np.split(needed, starts[1:-1]), sources, strict=True)]


def _folded(needed: Bools, shape: tuple[int, ...]) -> Bools:
    """An entry that is broadcast is needed if any of its copies is."""
    needed = np.broadcast_to(needed, np.broadcast_shapes(needed.shape, shape))
    padded = (1,) * (needed.ndim - len(shape)) + shape
    return np.asarray(needed.any(axis=tuple(at for at, size in enumerate(padded) if size == 1))).reshape(shape)
