"""Noisy runs of a program beside its true values, and the tolerance that they give each of its sums."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import Freedom, apply, freedoms_of, source_of, working_dtype
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step
from oracles.programs.values import ARITHMETIC, is_arithmetic
from oracles.typical import spread
from oracles.typical.noise import LOUDNESS, Run
from oracles.typical.spread import Spread

_AT_ONCE = 4
_MARGIN = 1.5
"""A result may err by this many times the most that any noisy run does."""
_LOUDER_AT_DECISIONS = 4
"""So that a comparison or a rounding to an integer that can really go either way does so in some run."""
SHORT_SUM = 16
"""Up to this many terms, the worst case is as tight as the typical one."""
_SUMS = ("sum", "cumulative_sum", "matmul")


@dataclass(frozen=True)
class _Held:
    true: Array
    noisy: list[Array] | None
    """One for each run. None where nothing has rounded yet."""
    drifts: bool = False
    """Whether it is a mean that drifts, or that scaled, and has not yet been subtracted from anything."""

    def in_run(self, place: int) -> Array:
        return self.noisy[place] if self.noisy else self.true


def long_sums(program: Program) -> dict[int, tuple[int, ...]]:
    """The steps that are held to a typical error: every sum, and each `add` to a long one.

    For an `add`, it gives the terms of each operand that the other may be mixed with.
    """
    found: dict[int, tuple[int, ...]] = {}
    terms: list[int] = []
    for number, step in enumerate(program.steps):
        operands, size = [program.steps[arg] for arg in step.args], math.prod(step.shape)
        counts = tuple(
            terms[at] if math.prod(x.shape) >= size else 1 for at, x in zip(step.args, operands, strict=True)
        )
        if step.primitive in _SUMS:
            counts = (operands[0].shape[-1],)
        elif PRIMITIVES[step.primitive].effect != "passes" and step.primitive not in ("multiply", "divide", "allow"):
            counts = ()
        terms.append(max(counts, default=1))
        summing = (step.primitive in _SUMS and terms[-1]) or (step.primitive == "add" and terms[-1] > SHORT_SUM)
        if summing and size and not STORAGE[step.fmt].integer:
            found[number] = counts
    return found


class Tolerances:
    """How far each long sum of a program may be from its true value. With `careful`, its terms' patterns count."""

    def __init__(self, program: Program, inputs: Mapping[str, Array], contract: Contract, careful: bool) -> None:
        self._program, self._inputs, self._careful = program, inputs, careful
        self._freedoms, self._sums = freedoms_of(program, contract), long_sums(program)
        self.spreads: dict[int, Spread] = {}
        self._inherited: dict[int, Array] = {}
        self._last = {number: number for number in self._sums}
        """For each step that a long sum depends on, the last step that takes it."""
        for number, step in reversed(list(enumerate(program.steps))):
            for arg in step.args if number in self._last else ():
                self._last[arg] = max(self._last.get(arg, 0), number)

    def run(self, count: int) -> "Tolerances":
        for first in range(0, count, _AT_ONCE):
            self._run([Run(number) for number in range(first, first + _AT_ONCE)])
            if not self._inherited:
                break
        return self

    def of(self, number: int) -> Array:
        """A sum's tolerance, or NaN where a run was not finite. No element inherits less than its line's median."""
        own = self.spreads[number].tolerance
        if (inherited := self._inherited.get(number)) is None:
            return own
        median = np.median(inherited, axis=-1, keepdims=True) if inherited.ndim else inherited
        return own + _MARGIN * np.where(median > inherited, median, inherited)

    def _run(self, runs: Sequence[Run]) -> None:
        held: dict[int, _Held] = {}
        coherence: dict[int, float] = {}
        for number in sorted(self._last):
            step, freedom = self._program.steps[number], self._freedoms[number]
            args = [held[arg] for arg in step.args]
            coherence[number] = max((coherence[arg] for arg in step.args), default=1.0)
            if number in self._sums:
                result = self._sum(number, args, runs, coherence[number])
                coherence[number] = self.spreads[number].coherence
            else:
                result = self._other(freedom, step, args, runs) if args else self._source(freedom, step, runs)
            for fmt in freedom.narrowings if self._last[number] > number else ():
                result = _Held(result.true, [x.stored(result.in_run(at), fmt, freedom) for at, x in enumerate(runs)])
            drifts = self.spreads[number].drifts if number in self._sums else any(x.drifts for x in args)
            held[number] = replace(result, drifts=drifts and step.primitive != "add")
            for done in (each for each in {number, *step.args} if self._last[each] == number):
                del held[done]

    def _source(self, freedom: Freedom, step: Step, runs: Sequence[Run]) -> _Held:
        true = source_of(self._program, step, self._inputs, working_dtype(self._program))
        if step.primitive == "input" and not STORAGE[step.fmt].integer:
            return _held(true, [run.given(freedom, true, STORAGE[step.fmt]) for run in runs])
        enclosure = apply(freedom, step, [true])
        return _held(true, [true if enclosure.exact else run.either_end(enclosure) for run in runs])

    def _other(self, freedom: Freedom, step: Step, args: list[_Held], runs: Sequence[Run]) -> _Held:
        if is_arithmetic(step):
            true, args = np.asarray(ARITHMETIC[step.primitive](*(x.true for x in args))), _apart(step, args, runs)
        else:
            enclosure = apply(freedom, step, [Enclosure.exactly(x.true) for x in args])
            true = enclosure.value
            if not any(x.noisy for x in args):
                return _Held(true, None if enclosure.exact else [run.either_end(enclosure) for run in runs])
        if PRIMITIVES[step.primitive].effect == "decides" and step.primitive != "to_integer":
            formats = (STORAGE[self._program.steps[arg].fmt] for arg in step.args)
            args = [x if fmt.integer else _louder(x) for x, fmt in zip(args, formats, strict=True)]
        noisy = [np.asarray(run.step(freedom, step, [x.in_run(at) for x in args])) for at, run in enumerate(runs)]
        return _Held(true, noisy)

    def _sum(self, number: int, args: list[_Held], runs: Sequence[Run], coherence: float) -> _Held:
        step, freedom = self._program.steps[number], self._freedoms[number]
        add_up, operands = ARITHMETIC[step.primitive], [x.true for x in args]
        true = np.asarray(add_up(*operands))
        if number not in self.spreads:
            if step.primitive == "add":
                self.spreads[number] = spread.of_join(freedom, operands, self._sums[number], coherence)
            else:
                self.spreads[number] = _SPREADS[step.primitive](freedom, true, *operands, self._careful)
        if step.primitive == "matmul":
            formats = (STORAGE[self._program.steps[arg].fmt] for arg in step.args)
            args = [
                _held(x.true, [run.operand(freedom, x.in_run(at), fmt) for at, run in enumerate(runs)])
                for x, fmt in zip(args, formats, strict=True)
            ]
        noisy, args = [], _apart(step, args, runs)
        for at, run in enumerate(runs):
            result = true
            if any(x.noisy for x in args):
                result = np.asarray(add_up(*(x.in_run(at) for x in args)))
                error = np.abs(result - true) * (LOUDNESS / run.loudness)
                self._inherited[number] = np.asarray(np.maximum(self._inherited.get(number, 0), error))
            if self._last[number] > number:
                noisy.append(np.asarray(run.summed(result, true, self.spreads[number])))
        return _Held(true, noisy)


_SPREADS: dict[str, Callable[..., Spread]] = {
    "sum": spread.of_sum,
    "cumulative_sum": spread.of_scan,
    "matmul": spread.of_product,
}


def _held(true: Array, noisy: list[Array]) -> _Held:
    return _Held(true, None if all(x is true for x in noisy) else noisy)


def _apart(step: Step, args: list[_Held], runs: Sequence[Run]) -> list[_Held]:
    """Two operands, with the second's errors reversed in some runs.

    A kernel may compute a value twice, or by two routes, so errors that cancel in the reference need not in it.
    Welford's update subtracts the mean so far, whose drift on sorted data moves all the deviations outward, or inward.
    """
    if step.primitive == "add" and args[1].drifts:
        true, side = args[1].true, np.sign(args[0].true + args[1].true)
        noisy = [args[1].in_run(at) for at in range(len(runs))]
        return [args[0], _Held(true, [true + (x - true) * side if at % 2 else x for at, x in enumerate(noisy)])]
    if len(set(step.args)) < 2 or not (args[0].noisy and args[1].noisy):
        return args
    noisy = args[1].noisy
    return [args[0], _Held(args[1].true, [run.reversed(x, args[1].true) for run, x in zip(runs, noisy, strict=True)])]


def _louder(x: _Held) -> _Held:
    extra = _LOUDER_AT_DECISIONS - 1
    return _Held(
        x.true, x.noisy and [each + extra * np.nan_to_num(each - x.true, posinf=0, neginf=0) for each in x.noisy]
    )
