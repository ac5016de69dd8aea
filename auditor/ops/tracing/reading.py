"""Giving a reference the numbers that it reads out of its arrays, such as lengths and routes."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from auditor.ops.tracing.refusal import Refusal
from oracles.arrays import Array
from oracles.choices.ways import Ways, ways_of
from oracles.contract import Contract
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import evaluate
from oracles.programs.needs import whole
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program
from oracles.programs.slicing import sliced

if TYPE_CHECKING:
    from auditor.ops.tracing.builder import Builder, Value

MOST_CONCRETE = 1 << 26
"""The most numbers that are computed on the host while tracing, to decide a branch or to fill a table."""


class Reading:
    """What one run of a reference has read. Where rounding could change a choice, the run goes its own `way`."""

    def __init__(self, builder: "Builder", way: int = 0) -> None:
        self._builder, self.way = builder, way
        self.ways: list[Ways] = []
        """Of each choice that was in doubt."""
        self.chosen: dict[int, Array] = {}
        """The values of each step that decides, if anything was read that depends on it."""
        self._settled: set[int] = set()

    def enclosure(self, value: "Value") -> Enclosure:
        """Raises Refusal unless the value depends on no input, or is one that no rounding could change."""
        builder = self._builder
        if varies := builder.varies[value.number]:
            if not (value.fmt.integer or self._is_lone_float(value)):
                raise Refusal.reads_data()
            for number in self._choices_before(value.number):
                self._choose(builder.values[number])
        piece = sliced(self._program_of(value), builder.call.inputs, {}, "", whole(value.shape))
        if varies and piece.program.elements > MOST_CONCRETE:
            raise Refusal.reads_data()
        program = replace(piece.program, constants=tuple(map(np.asarray, piece.program.constants)))
        (result,) = evaluate(program, {name: np.asarray(x) for name, x in piece.inputs.items()}, Contract())[""]
        if varies and not np.array_equal(result.low, result.high, equal_nan=True):
            raise Refusal.reads_data()
        return result

    def _is_lone_float(self, value: "Value") -> bool:
        """A step count or a maximum is. With an array's own elements, Python would do the work, and round unseen."""
        steps = self._builder.steps
        step = steps[value.number]
        while step.kinds & {"view", "widening", "lookup"}:
            step = steps[step.args[0]]
        return step.size == 1

    def _choices_before(self, number: int) -> list[int]:
        """The steps by which floats become the integers that are read, and any that pick places on the way to those."""
        builder, found, waiting = self._builder, set[int](), [(number, True)]
        seen = set(waiting)
        while waiting:
            number, is_read = waiting.pop()
            if number in self.chosen or not builder.varies[number] or (number in self._settled and not is_read):
                continue
            self._settled.add(number)
            step = builder.steps[number]
            from_floats = not all(builder.values[arg].fmt.integer for arg in step.args)
            decides = PRIMITIVES[step.primitive].effect == "decides" and builder.values[number].fmt.integer
            if "picks" in step.kinds or (is_read and decides and from_floats):
                found.add(number)
            waiting += (more := {(arg, is_read and not from_floats) for arg in step.args} - seen)
            seen |= more
        return sorted(found)

    def _choose(self, value: "Value") -> None:
        program, call = self._program_of(value), self._builder.call
        if any(program.steps[arg].size > MOST_CONCRETE for arg in program.output("").args):
            raise Refusal.reads_data()
        ways = ways_of(program, program.outputs[""][0], call.inputs, call.contract)
        self.chosen[value.number] = ways.by(self.way).astype(value.fmt.dtype)
        self.ways += [ways] if ways.others else []

    def _program_of(self, value: "Value") -> Program:
        program = self._builder.program({"": [value]})
        if not program.inputs.keys() <= self._builder.call.inputs.keys():
            raise Refusal.reads_data()
        self._builder.reads.update(program.inputs)
        return program
