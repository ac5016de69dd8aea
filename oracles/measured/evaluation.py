"""Running a program in float64, a tile at a time, beside a few runs that have noise in place of each rounding."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.freedom import freedoms_of
from oracles.programs.needs import Box, Part, index_of, shape_of
from oracles.programs.noise import sums
from oracles.programs.noise.runs import FINE, HALF_WIDTH, Noisy, runs_of
from oracles.programs.noise.steps import MOST_CHOPPED, WIDE_RANGE, Site, aligned, overflowed, stored
from oracles.programs.noise.words import as_operand, with_words
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program
from oracles.programs.roles import roles_of, rounded_again
from oracles.programs.simulation import UNDERFLOWS
from oracles.programs.slicing import box_of
from oracles.programs.tiling import Stage, stages_of
from oracles.programs.words import MOST_EXACT, stored_words
from oracles.resident import unrepeated

HUGE = 2.0**40
"""Beside a larger input, another order of multiplying may overflow or underflow. What depends on one is not judged."""
MAGNIFIED = 2.0**16
"""An underflow that such a factor magnifies stays below this many times the least normal number."""

_SAMPLED_TERMS, _LEAST_SAMPLED, _MOST_SAMPLED = 1 << 20, 1 << 12, 1 << 18
_USUAL_ROWS, _LEAST_TILE = 3, 1 << 14


@dataclass(frozen=True)
class Noise:
    """Which roundings the runs stand for. The default is none, which gives the true values alone."""

    runs: int = 0
    contract: Contract | None = None
    """Those that this contract allows."""
    inputs: bool = False
    """One more of every input. With a contract it is the outer limit, which rounds what `rounded_again` lists."""
    careful: bool = False
    """Also examine each sum's terms for patterns, and each step for overflow and underflow. Only that may reject."""
    huge: float = HUGE
    true: bool = True
    """Without the true values, the stacks hold only the runs. That serves for noise on the inputs alone."""


def evaluated(
    backend: Backend,
    program: Program,
    inputs: Mapping[str, Array],
    noise: Noise,
    sizes: bool = False,
    beside: Noise | None = None,
) -> Iterator[tuple[str, Box, list[Noisy]]]:
    """Each tile of each output, by each of its formulas. The caller enters the backend's scope.

    The tiles are those of another evaluation, if it runs `beside` one.
    """
    shrunk = max(((beside or noise).runs + 1) // _USUAL_ROWS, 1)
    tile = max(backend.tile // shrunk, min(backend.tile, _LEAST_TILE))
    # A pattern shows only in all the terms that one chain may add up.
    stages = stages_of(program, tile, backend.kept // shrunk, MOST_CHOPPED if noise.careful else 1)
    evaluation, takers = _Evaluation(backend, program, inputs, noise, sizes), Counter[int]()
    takers.update(number for stage in stages for number in stage.takes)
    for stage in stages:
        for box in stage.boxes():
            results = evaluation.tile(stage, box)
            if stage.output is None:
                evaluation.keep(stage.targets[0], box, results[0])
            else:
                yield stage.output, box, results
        takers.subtract(stage.takes)
        for number in (number for number in stage.takes if not takers[number]):
            del evaluation.kept[number]


def true_values(backend: Backend, program: Program, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Each output by its first formula, on the host."""
    first = replace(program, outputs={name: formulas[:1] for name, formulas in program.outputs.items()})
    values = {name: np.zeros(program.output(name).shape) for name in program.outputs}
    with backend.scope():
        for name, box, (x,) in evaluated(backend, first, inputs, Noise()):
            values[name][index_of(box)] = backend.fetch(x.rows[0])
    return values


class _Evaluation:
    def __init__(
        self, backend: Backend, program: Program, inputs: Mapping[str, Array], noise: Noise, sizes: bool
    ) -> None:
        self._backend, self._program, self._inputs, self._noise, self._sizes = backend, program, inputs, noise, sizes
        self._runs = runs_of(backend, noise.runs, noise.careful, noise.true)
        self._freedoms, self._roles = freedoms_of(program, noise.contract or Contract()), roles_of(program)
        count = sum("sum" in step.kinds for step in program.steps) if noise.careful else 0
        self._share, self._sampled = _SAMPLED_TERMS // max(count, 1), 0
        self._again = rounded_again(program, bool(noise.contract)) if noise.inputs else {}
        self.kept: dict[int, Noisy] = {}

    def tile(self, stage: Stage, box: Box) -> list[Noisy]:
        self._sampled = min(max(self._share // stage.count, _LEAST_SAMPLED), _MOST_SAMPLED)
        if not stage.terms:
            held = self._run(parts := next(stage.parts(box)), stage.targets)
            return [_within(held[number], parts[number].box, box) for number in stage.targets]
        (number,), total = stage.targets, None
        for parts in stage.parts(box):
            more = self._run(parts, stage.targets, unfinished=number)[number]
            total = self._combined(parts[number], total, more) if total else more
        assert total
        return [self._finished(self._site(number, parts[number]), total, ())]

    def keep(self, number: int, box: Box, x: Noisy) -> None:
        backend, shape = self._backend, self._program.steps[number].shape
        if shape_of(box) == shape:
            self.kept[number] = x
            return
        if number not in self.kept:
            self.kept[number] = Noisy(backend.full((len(x.rows), *shape), 0.0))
        whole = self.kept[number]
        if len(whole.rows) < len(x.rows):
            whole.rows = whole.rows + backend.full((len(x.rows), *[1] * len(shape)), 0.0)
        whole.rows = backend.put(whole.rows, (slice(None), *index_of(box)), x.rows)
        for name, blank in (("size", 0.0), ("words", math.nan)):
            if (own := getattr(x, name)) is not None:
                rest = backend.full((1, *shape), blank) if getattr(whole, name) is None else getattr(whole, name)
                setattr(whole, name, backend.put(rest, (slice(None), *index_of(box)), own))
        whole.drift, whole.coherence = max(whole.drift, x.drift), max(whole.coherence, x.coherence)
        whole.wanders |= x.wanders

    def _run(self, parts: dict[int, Part], targets: Sequence[int], unfinished: int | None = None) -> dict[int, Noisy]:
        held, takers = dict[int, Noisy](), Counter(arg for part in parts.values() for arg in part.step.args)
        takers.update(targets)
        for number, part in reversed(parts.items()):
            if not part.step.args and self._program.steps[number].args:
                held[number] = _within(self.kept[number], None, part.box)
                continue
            args = [
                _within(held[arg], parts[arg].box, box) for arg, box in zip(part.step.args, part.operands, strict=True)
            ]
            for arg in part.step.args:
                takers[arg] -= 1
                if not takers[arg]:
                    del held[arg]
            at = self._site(number, part)
            x = self._computed(at, [as_operand(at, each) for each in args]) if args else self._source(at, part.box)
            held[number] = x if number == unfinished else self._finished(at, x, args)
            if args and part.step.size and STORAGE[part.step.fmt].integer:
                held[number] = with_words(at, held[number], x, args)
        return held

    def _site(self, number: int, part: Part) -> Site:
        formats = [STORAGE[self._program.steps[arg].fmt] for arg in part.step.args]
        freedom, role = self._freedoms[number], self._roles[number]
        return Site(self._runs, number, part.step, freedom, formats, role, self._sampled, self._noise.inputs)

    def _source(self, at: Site, box: Box) -> Noisy:
        backend, fmt, noise = self._backend, STORAGE[at.step.fmt], self._noise
        if "range" in at.step.kinds or not at.step.size:
            return Noisy(backend.cast(backend.arange(at.step.size), "float64").reshape(1, *at.step.shape))
        values = box_of(self._program.source(at.step, self._inputs), box)
        if "constant" in at.step.kinds and not box:
            at.number_given = float(np.asarray(values))
            x = Noisy(backend.full((1,), at.number_given))
        else:
            x = Noisy(backend.load(unrepeated(values))[None])
            if noise.contract and fmt.largest > noise.huge and not fmt.integer:
                x.rows = self._up_to(x.rows, noise.huge, at.role.factor)
            x = self._in_range(at, x, ()) if noise.careful and at.rounding.contract.flushes else x
            x.rows = self._rounded_again(at, x.rows)
            x.rows = backend.xp.broadcast_to(x.rows, (len(x.rows), *at.step.shape))
        if fmt.integer and fmt.largest > MOST_EXACT and backend.extent(x.rows) >= MOST_EXACT:
            words = stored_words(np.asarray(values))
            return replace(
                x, words=backend.full(x.rows.shape, math.nan) if words is None else backend.upload(words[None])
            )
        return PRIMITIVES[at.step.primitive].noise(at, x) if noise.contract else x

    def _up_to(self, rows: Tensor, limit: float, either_sign: bool) -> Tensor:
        if (self._backend.extent(rows) if either_sign else float(rows.max())) <= limit:
            return rows
        return self._runs.voided(rows, (abs(rows) if either_sign else rows) > limit)

    def _rounded_again(self, at: Site, rows: Tensor) -> Tensor:
        if not (fmt := self._again.get(at.number)):
            return rows
        runs, width = self._runs, HALF_WIDTH * max(fmt.unit, 2.0**-52)
        if not self._noise.contract:
            return runs.scaled(rows, at.key(), FINE, width)
        # Half of the variance is alike for equal values, as real roundings are, and half goes by place. Without that,
        # terms that cancel between equal inputs would leave no room for a rounding in between.
        rows = runs.scaled(rows, at.key(), FINE, width / math.sqrt(2))
        sizes = self._backend.finite(abs(rows[:1]))
        underflows = sizes.clip(max=UNDERFLOWS * fmt.least / 4)
        return runs.scattered(
            rows, at.key(), self._backend.fma(sizes, self._backend.full((), width / math.sqrt(2)), underflows)
        )

    def _computed(self, at: Site, args: Sequence[Noisy]) -> Noisy:
        step, backend = at.step, self._backend
        if not step.size or not ("move" in step.kinds or all(math.prod(x.rows.shape) for x in args)):
            nothing = backend.full((1, *step.shape), math.nan if "lookup" in step.kinds else 0.0)
            return args[0] if "scatter" in step.kinds else Noisy(nothing)
        rounds_nothing = STORAGE[step.fmt].integer and PRIMITIVES[step.primitive].effect != "decides"
        if self._noise.contract and not (rounds_nothing and PRIMITIVES[step.primitive].rounds):
            x = PRIMITIVES[step.primitive].noise(at, *args)
        else:
            x = Noisy(at.value(*(each.rows for each in args)))
        x.size = self._size(at, args) if self._sizes and at.role.sized else None
        return x

    def _size(self, at: Site, args: Sequence[Noisy]) -> Tensor | None:
        """The step's own value, with the sizes of its operands' terms in their place."""
        kinds = at.step.kinds
        if not (
            kinds & {"sum", "addition"} or (kinds & {"carries", "factor"} and any(x.size is not None for x in args))
        ):
            return None
        sizes = at.value(*(abs(x.true) if x.size is None or "sum" in kinds else x.size for x in args))
        return abs(sizes) if kinds & {"carries"} and not kinds & {"move", "cast"} else sizes

    def _combined(self, part: Part, total: Noisy, more: Noisy) -> Noisy:
        """A reduction of two runs of terms."""
        size = None if total.size is None else total.size + more.size
        if isinstance(total, sums.Unrounded) and isinstance(more, sums.Unrounded):
            return replace(total.plus(more), size=size)
        adds = part.step.kinds & {"sum", "lookup"}
        rows = total.rows + more.rows if adds else self._backend.xp.maximum(total.rows, more.rows)
        return Noisy(rows, max(total.drift, more.drift), size)

    def _finished(self, at: Site, x: Noisy, args: Sequence[Noisy]) -> Noisy:
        """A step's result with the roundings that follow its arithmetic."""
        step, role, fmt = at.step, at.role, STORAGE[at.step.fmt]
        if not (step.size and step.args):
            return x
        if PRIMITIVES[step.primitive].rounds and fmt.integer:
            return self._wrapped(at, x, fmt)
        if PRIMITIVES[step.primitive].rounds and self._noise.contract:
            if role.countable and args and all(each.exact for each in args) and self._is_exact(at, x.true):
                return Noisy(x.true, size=x.size)
            x = self._in_range(at, sums.rounded(at, x) if isinstance(x, sums.Unrounded) else x, args)
            x = reduce(lambda x, narrow: x if at.is_last(narrow) else stored(at, x, narrow), at.freedom.narrowings, x)
        return replace(x, rows=self._rounded_again(at, x.rows)) if at.number in self._again else x

    def _is_exact(self, at: Site, true: Tensor) -> bool:
        """Whether plain arithmetic on exact operands has given numbers that every format on the way holds."""
        formats = (at.rounding.arithmetic.fmt, STORAGE[at.step.fmt], *at.freedom.narrowings)
        fmt = min(formats, key=lambda each: each.precision)
        plain = at.step.kinds & {"addition", "factor", "cast"} and "division" not in at.step.kinds
        return bool(plain and fmt.precision < 53 and (self._backend.on_grid(true, fmt) == true).all()) and (
            self._backend.extent(true) <= min(each.largest for each in formats)
        )

    def _in_range(self, at: Site, x: Noisy, args: Sequence[Noisy]) -> Noisy:
        """With the overflows and underflows of a step's own arithmetic. On ordinary values, only exp has any."""
        narrow, least = at.rounding.largest < WIDE_RANGE, at.rounding.arithmetic.fmt.least_normal
        if not (self._noise.careful or narrow or "exponential" in at.step.kinds):
            return x
        rows, xp = (
            x.rows if "cast" in at.step.kinds or not args else overflowed(at, x.rows, at.rounding.largest),
            self._backend.xp,
        )
        if self._noise.careful or narrow:
            sizes = abs(x.true)
            if (tiny := (sizes < least * (1 if narrow else MAGNIFIED)) & (sizes > 0)).any():
                flushed = xp.where(tiny & self._runs.chosen(rows.ndim, "other"), rows * 0, rows)
                rows = flushed if args or narrow else self._runs.voided(rows, tiny)  # no ordinary input is so small
        # The sign of a zero is not followed, and the reciprocal of a huge divisor may underflow.
        if "pole" in at.step.kinds and (edge := (args[-1].true == 0) | (abs(args[-1].true) > WIDE_RANGE)).any():
            rows = self._runs.voided(rows, aligned(edge, rows)[0])
        return replace(x, rows=rows)

    def _wrapped(self, at: Site, x: Noisy, fmt: Format) -> Noisy:
        """Whole numbers as an integer format holds them. Nothing is known of one that float64 cannot carry exactly."""
        xp, rows, source = self._backend.xp, x.rows, at.formats[0]
        fits = "widening" in at.step.kinds and fmt.lowest <= source.lowest and source.largest <= fmt.largest
        if (
            fits
            or fmt.name == "bool"
            or max(fmt.lowest, -MOST_EXACT) <= rows.min() <= rows.max() < min(fmt.largest, MOST_EXACT)
        ):
            return x
        inside = xp.where((rows < fmt.lowest) | (rows > fmt.largest), rows % 2.0**fmt.bits, rows)
        inside = xp.where(inside > fmt.largest, inside - 2.0**fmt.bits, inside)
        return Noisy(self._runs.voided(inside, ~(abs(rows) < MOST_EXACT) | ~(abs(inside) < MOST_EXACT)))


def _within(x: Noisy, held: Box | None, wanted: Box) -> Noisy:
    """A box of a tensor, from the box of it that is held."""
    if shape_of(wanted) == x.rows.shape[1:]:
        return x
    starts = (axis.start for axis in held) if held else (0 for _ in wanted)
    index = (slice(None), *(slice(axis.start - at, axis.stop - at) for axis, at in zip(wanted, starts, strict=True)))
    size, words = (None if each is None else each[index] for each in (x.size, x.words))
    return replace(x, rows=x.rows[index], size=size, words=words)
