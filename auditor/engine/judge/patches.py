"""The proved verdict on small patches of a large result. The measured verdict says where to look."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.ops.case import Case
from auditor.ops.traced import fixed_case
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats.rounding import significant_bits
from oracles.measured.verdict import Measured, Result
from oracles.programs.needs import Box, whole
from oracles.programs.oracle import too_large
from oracles.programs.slicing import box_of

_PATCH, _QUICK, _WORTH_IT, _ALL_DOUBTS = 1 << 14, 1 << 17, 1 << 22, 1 << 24
"""The numbers that a patch should compute; the most for one that is likely to pass, and for one that is in doubt; and
the most for all patches together."""
_ORACLE_SPEED = 16
"""A built-in op's own oracle takes so many times less than the rules of its program."""
_FEW_BITS = 24


@dataclass(frozen=True)
class Proof:
    measurement: Measurement
    box: Box | None = None
    """Where it lies in its output, unless it is of the whole result."""

    def witness(self) -> Witness | None:
        if not (witness := self.measurement.witness()) or self.box is None:
            return witness
        return replace(witness, index=tuple(axis[at] for axis, at in zip(self.box, witness.index, strict=True)))


def on_host(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.asarray(x) for name, x in arrays.items()}


def proved(result: Result) -> Measurement:
    """The proved verdict on a whole result, by the rules of its program."""
    program, got = (
        replace(result.program, constants=tuple(map(np.asarray, result.program.constants))),
        on_host(result.got),
    )
    case = fixed_case("result", program, on_host(result.inputs), next(iter(got.values())).dtype.name)
    return measure(case, got, result.contract)


def worst_proof(
    case: Case, got: Mapping[str, Array], contract: Contract, result: Result, first: Measured
) -> Proof | None:
    """Prove the worst place, and then others that are in doubt, until one is wrong. None if all are too large."""
    worst = first.worst
    # A true value of few bits may be an exact sum, for which the proved verdict allows nothing.
    exact = worst.spreads > 0 and significant_bits(np.array(worst.true)) <= _FEW_BITS
    places = [(first.output, worst.place, _WORTH_IT if first.ratio > 1 or exact else _QUICK)]
    places += [(name, at, _WORTH_IT) for name, survey in first.surveys.items() for at in survey.doubts]
    found, tried, left = None, set[tuple[str, Box]](), float(_ALL_DOUBTS)
    speed, separable = 1 if case.program else _ORACLE_SPEED, case.signature.separable(case.dims, case.params)
    for output, place, most in places:
        uncut = () if case.program else tuple(at for at, axis in enumerate(case.axes(output)) if axis not in separable)
        if (output, box := result.patch(output, place, _PATCH * speed, uncut, neighbours=False)) in tried:
            continue
        tried.add((output, box))
        part = result.part(output, box)
        if (work := part.program.work / speed) > min(most, left) or (case.program and too_large(part.program)):
            continue
        left -= max(work, _PATCH * 4)
        if case.program:
            program = replace(part.program, constants=tuple(map(np.asarray, part.program.constants)))
            own, values = fixed_case(case.op.name, program, on_host(part.inputs), case.out), part.got
        else:
            own, values = _within(case, output, box), {output: box_of(got[output], box)}
        proof = Proof(measure(own, on_host(values), result.contract if case.program else contract, effort=0), box)
        if proof.measurement.kind:
            return proof
        found = found or proof
    return found


def _within(case: Case, output: str, box: Box) -> Case:
    """The case of a built-in op that has just this box for its output."""
    places = dict(zip(case.axes(output), box, strict=True))
    boxes = {name: map(places.get, case.axes(name), whole(x.shape)) for name, x in case.operands.items()}
    operands = on_host({name: box_of(x, tuple(boxes[name])) for name, x in case.operands.items()})
    return replace(
        case, dims={dim: len(places.get(dim, range(size))) for dim, size in case.dims.items()}, operands=operands
    )
