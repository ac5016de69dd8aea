"""A kernel at one choice of its parameters, where its reference is a function of one value."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from auditor.engine.exhibit import number
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.search.shard import Focus
from auditor.engine.tables.figures import Figures
from auditor.model.table import Table, Worst, region_length
from auditor.ops.case import Case
from oracles.arrays import Array, Floats, Ints
from oracles.contract import Contract
from oracles.formats import Format
from oracles.judging.confirm import confirm
from oracles.judging.tiers import assess
from oracles.programs.oracle import Evaluation, ProgramOracle
from oracles.programs.pointwise import at_length, is_pointwise
from oracles.programs.program import Program
from strategies.buffers import bits_dtype
from strategies.codes import MOST_SWEPT_BITS, domain, runs, sizes_holding, sole_argument
from strategies.space import Recipe

EVERY_VALUE = "every value"
"""What a table's cases count as among the fills."""

_PROBE = 24
"""A reference is first traced at about so many elements, since at a table's size one that loops would take long."""
_JUDGED_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Function:
    runner: CaseRunner
    argument: str
    choices: Mapping[str, Any]
    """The parameters that are not plain."""
    blank: Case
    """One call of its table, with ones in every input. So a gradient is the derivative itself."""

    @property
    def fmt(self) -> Format:
        return self.blank.format_of(self.argument)

    @property
    def program(self) -> Program:
        assert self.blank.op.program
        return self.blank.op.program

    @property
    def capacity(self) -> int:
        return self.blank.operands[self.argument].size

    @property
    def recipe(self) -> Recipe:
        """Describes its cases for the record of what was covered."""
        return Recipe(self.blank.dims, EVERY_VALUE, choices=self.choices)

    @property
    def screened(self) -> bool:
        """Whether it has too many values for the host to judge them all."""
        return self.fmt.bits > MOST_SWEPT_BITS

    @cached_property
    def domain(self) -> list[range]:
        return domain(self.runner.space.slots[self.argument])

    @property
    def call_length(self) -> int:
        """It is a power of two, so that no call lies partly in two regions."""
        return min(1 << self.capacity.bit_length() - 1, _codes_a_call(self.fmt))

    @property
    def call_count(self) -> int:
        return sum(each[-1] // self.call_length - each[0] // self.call_length + 1 for each in self.domain)

    def calls(self) -> Iterator[range]:
        """The codes of each call."""
        return runs(self.domain, self.call_length)

    def values(self, codes: Ints | range) -> Array:
        return np.asarray(codes).astype(bits_dtype(self.fmt.dtype)).view(self.fmt.dtype)

    def case(self, codes: Ints | range, count: int | None = None) -> Case:
        """A case that holds these codes over and over, with about `count` elements or else as many as a call has."""
        case = _blank(self.runner, self.argument, self.choices, count or _codes_a_call(self.fmt))
        return case.with_operands(**{self.argument: np.resize(self.values(codes), case.shape(self.argument))})

    def holds(self, case: Case, codes: range) -> bool:
        """Whether a case begins with these codes, and has this function's parameters."""
        held = case.operands[self.argument].ravel()[: len(codes)]
        return (
            case.params == self.blank.in_setting(case.setting).params and held.tobytes() == self.values(codes).tobytes()
        )

    def judged(self, output: str, codes: Ints, got: Floats, contract: Contract) -> Figures:
        """The host's verdict on some results: how many are wrong, and the worst of those in each region."""
        found, length = Figures(), region_length(self.fmt.bits)
        for start in range(0, len(codes), _JUDGED_AT_ONCE):
            some, results = codes[start : start + _JUDGED_AT_ONCE], got[start : start + _JUDGED_AT_ONCE]
            ratios = assess(self._oracle(output, some), results.reshape(1, 1, -1), contract, 0)[1].ratio.ravel()
            wrong = np.flatnonzero(ratios > 1)
            wrong = wrong[np.argsort(-ratios[wrong], kind="stable")]
            firsts = wrong[np.unique(some[wrong] // length, return_index=True)[1]]
            failures = {int(some[at]) // length: (int(some[at]), float(results[at])) for at in firsts}
            found.merge(Figures(wrong=len(wrong), failures=failures))
        return found

    def table(self, output: str, figures: Figures, contract: Contract, seconds: float) -> Table:
        regions = range((1 << self.fmt.bits) // region_length(self.fmt.bits))
        return Table(
            dtype=self.fmt.name,
            output=output,
            params={name: repr(value) for name, value in self.choices.items()},
            values=sum(map(len, self.domain)),
            covered=figures.covered,
            wrong=figures.wrong,
            unsettled=figures.unsettled,
            measured=figures.measured,
            correctly_rounded=figures.correctly_rounded / figures.measured if figures.measured else None,
            nonfinite=figures.nonfinite,
            worst=self._worst(output, *figures.worst, contract) if figures.errors else None,
            errors=[float(f"{figures.errors[at]:.3g}") if at in figures.errors else None for at in regions],
            wrong_regions=sorted(figures.failures),
            seconds=round(seconds, 2),
        )

    def _worst(self, output: str, ulps: float, code: int, got: float, contract: Contract) -> Worst:
        codes = np.array([code])
        (element,) = confirm(self._oracle(output, codes), np.full((1, 1, 1), got), contract, (0, 0))
        argument, out = number(float(self.values(codes)[0]), self.fmt), self.blank.format_of(output)
        return Worst(
            abs(element.ulps) if math.isfinite(element.ulps) else ulps, argument, number(got, out), element.digits
        )

    def _oracle(self, output: str, codes: Ints) -> ProgramOracle:
        inputs = dict.fromkeys(self.blank.operands, np.ones(len(codes))) | {self.argument: self.values(codes)}
        return ProgramOracle(Evaluation(at_length(self.program, len(codes)), inputs), output)


def _codes_a_call(fmt: Format) -> int:
    """As many as one call should hold: all of a small format's, and one region of float32's."""
    return 1 << fmt.bits if fmt.bits <= MOST_SWEPT_BITS else region_length(fmt.bits)


def functions_of(runner: CaseRunner, focus: Focus) -> list[Function]:
    """The kernel with plain parameters, and with each other choice in turn, wherever its reference is pointwise.

    A search that was narrowed to some fills or shapes has none, unless it was asked for every value too.
    """
    space, found = runner.space, list[Function]()
    narrowed = focus.fills or focus.positive or focus.shapes
    if not (argument := sole_argument(space, focus.exhaustive)) or (narrowed and not focus.exhaustive):
        return found
    named = {name: space.params[name] for name in (*space.signature.params, *runner.target.configs)}
    others = [{name: value} for name, param in named.items() for value in list(dict.fromkeys(param.choices))[1:]]
    count = _codes_a_call(space.slots[argument].fmt)
    for choices in [{}, *others]:
        small = _pointwise(runner, _blank(runner, argument, choices, _PROBE))
        if blank := small and _pointwise(runner, _blank(runner, argument, choices, count)):
            found.append(Function(runner, argument, choices, blank))
    return found


def _pointwise(runner: CaseRunner, case: Case) -> Case | None:
    """The case with its program, if that works element by element."""
    traced = runner.traced(case)
    return traced if traced and traced.op.program and is_pointwise(traced.op.program) else None


def _blank(runner: CaseRunner, argument: str, choices: Mapping[str, Any], count: int) -> Case:
    recipe = Recipe(sizes_holding(runner.space, argument, count), "ones", choices=choices)
    return runner.op.build(recipe, runner.space)
