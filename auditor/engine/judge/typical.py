"""The typical verdict on a case: whether its errors are many times those that rounding really makes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.ops.case import Case
from auditor.ops.op import Block
from auditor.ops.traced import program_blocks
from oracles.arrays import Array, Floats, varies
from oracles.contract import Contract
from oracles.judging.comparison import CONSTRAINING, Comparison
from oracles.judging.expectation import Expectation
from oracles.typical.evaluation import TypicalEvaluation
from oracles.typical.runs import SHORT_SUM, long_sums

_BLOCKS = 2
_TERMS = 1 << 18
"""An excerpt has about this many terms, and between the next two numbers of outputs."""
_LEAST_OUTPUTS, _MOST_OUTPUTS = 32, 128
_SAMPLED = 256


@dataclass(frozen=True)
class Typical:
    measurement: Measurement
    """Of the whole case of a reference, or of the worst excerpt of a built-in op's."""
    constrained: float | None
    least_slack: float
    places: tuple[str, list[Array]] | None = None
    """For an excerpt: its output, and its elements' places along each axis of that."""

    @property
    def rejects(self) -> bool:
        return self.measurement.kind is not None

    def confirm(self) -> Witness | None:
        """The worst element in mpmath, at its place in the whole."""
        if not ((witness := self.measurement.confirm()) and self.places):
            return witness
        output, places = self.places
        part = "".join(witness.output.partition(".")[1:])
        return Witness(output, tuple(int(axis[witness.index]) for axis in places), witness.parts, part)


@dataclass(frozen=True)
class _Suspect:
    block: Block
    excess: Floats
    """Each output's error before its last rounding, over its `scale`. Negative where it is not to be judged."""
    scale: Floats
    """The size that a typical error is in proportion to."""


@dataclass
class Screen:
    """Watches the blocks of a built-in op go by, and keeps those whose errors are largest for their terms."""

    suspects: list[tuple[float, _Suspect]] = field(default_factory=list)
    _loose: list[tuple[int, Floats]] = field(default_factory=list)
    """For outputs that the proved verdict does not constrain: how many, and a sample of scale over neighbours' size."""

    def __call__(self, block: Block, expected: Expectation, comparison: Comparison) -> None:
        if not block.excerpt or block.oracle.terms <= SHORT_SUM:
            return
        scale = np.abs(expected.value)
        if expected.magnitude is not None:
            scale += expected.magnitude / math.sqrt(block.oracle.terms)
        error = np.abs(comparison.difference)
        excess = (error - error / np.abs(comparison.ulps) / 2) / scale
        np.copyto(excess, 0.0, where=~(excess > 0))
        np.copyto(excess, -1.0, where=np.isinf(comparison.slack) | np.isnan(comparison.ulps))
        if len(loose := np.flatnonzero(~comparison.constrained & (excess >= 0))):
            at = np.unravel_index(loose[:: len(loose) // _SAMPLED + 1], excess.shape)
            limit = np.broadcast_to(expected.limit, excess.shape)[at]
            self._loose.append((len(loose), scale[at] * comparison.slack[at] / limit))
        excess = np.where(excess.min(axis=0) < 0, -1.0, excess.max(axis=0)) if len(excess) > 1 else excess[0]
        if (worst := float(excess.max())) >= 0:
            scale = np.ldexp(scale, expected.scale) if varies(expected.scale) else scale
            self.suspects.append((worst, _Suspect(block, excess, scale)))
            self.suspects = sorted(self.suspects, key=lambda each: -each[0])[:_BLOCKS]

    def constrained(self, tolerance: float) -> tuple[float, float]:
        """How many more outputs a tolerance of so many times their scale constrains, and the least slack among them."""
        slacks = [(count, sample * tolerance) for count, sample in self._loose]
        least = min((float(slack.min()) for _, slack in slacks), default=math.inf)
        return sum(count * float(np.mean(slack < CONSTRAINING)) for count, slack in slacks), least


@np.errstate(all="ignore")
def both_verdicts(
    case: Case, got: Mapping[str, Array], contract: Contract, effort: float = 0
) -> tuple[Measurement, Typical | None]:
    """The proved verdict, and the typical one unless the case has no sums for that to judge."""
    screen = Screen()
    proved = measure(case, got, contract, effort, watch=screen)
    assert proved.tally
    elements, careful = proved.tally.elements, not proved.kind
    if case.program and elements and long_sums(case.program):
        whole = typically(case, got, contract, careful)
        assert whole.tally
        return proved, Typical(whole, whole.tally.constrained / elements, whole.tally.least_slack)
    judged = [found for _, suspect in screen.suspects if (found := _of_excerpt(suspect, proved, careful))]
    if not judged:
        return proved, None
    more, least = screen.constrained(max(tolerance for _, tolerance in judged))
    worst = max((typical for typical, _ in judged), key=lambda typical: typical.measurement.max_ratio)
    constrained, least = (proved.tally.constrained + more) / elements, min(least, proved.tally.least_slack)
    return proved, replace(worst, constrained=constrained, least_slack=least)


def typically(case: Case, got: Mapping[str, Array], contract: Contract, careful: bool = True) -> Measurement:
    """The typical verdict on the case of a program. Only a `careful` one may be taken as a rejection."""
    assert case.program
    for stage in (False, True)[: 1 + careful]:
        blocks = list(program_blocks(TypicalEvaluation(case.program, case.operands, stage)))
        if not (result := measure(case, got, contract, effort=0, blocks=blocks)).kind:
            break
    return result


def _of_excerpt(suspect: _Suspect, whole: Measurement, careful: bool) -> tuple[Typical, float] | None:
    """The verdict on a block's worst outputs and some others, and what it usually allows one, over its scale."""
    block, got = suspect.block, whole.got[suspect.block.output]
    assert block.excerpt
    excess = suspect.excess.ravel()
    judged, count = np.flatnonzero(excess >= 0), min(max(_TERMS // block.oracle.terms, _LEAST_OUTPUTS), _MOST_OUTPUTS)
    if len(judged) > count:
        others = np.random.default_rng(0).choice(judged, count // 2, replace=False)
        judged = np.union1d(np.argpartition(excess, -count // 2)[-count // 2 :], others)
    if not (excerpt := block.excerpt(np.unravel_index(judged, suspect.excess.shape), whole.applied)):
        return None
    measurement = typically(excerpt.case, excerpt.results(block.of(got)), whole.applied, careful)
    limits = np.maximum.reduce([np.ravel(each.oracle.expect(whole.applied).limit) for each in measurement.blocks()])
    ratios = limits / excerpt.pick(suspect.scale.max(axis=0)).ravel()
    axes: tuple[Array, ...] = np.indices(got.shape, sparse=True)
    places = [excerpt.pick(block.of(np.broadcast_to(axis, got.shape))) for axis in axes]
    return Typical(measurement, None, math.inf, (block.output, places)), float(np.median(np.nan_to_num(ratios)))
