"""Copying a program step by step, with other steps put in."""

from dataclasses import replace
from typing import Any

from oracles.programs.program import Program, Step


class Rewriting:
    def __init__(self, program: Program) -> None:
        self._program, self._steps = program, list[Step]()
        self.moved: dict[int, int] = {}
        """For each old step, the new one that now gives its result."""

    def add(self, like: Step, *args: int, **changed: Any) -> int:
        """Add a step that takes these new ones, and give its number."""
        self._steps.append(like._replace(args=args, **changed))
        return len(self._steps) - 1

    def copy(self, number: int, *args: int) -> None:
        """Copy an old step. Unless told, it takes what now gives its operands."""
        step = self._program.steps[number]
        self.moved[number] = self.add(step, *(args or map(self.moved.__getitem__, step.args)))

    def after(self, number: int, primitive: str, options: tuple[Any, ...], *others: int) -> int:
        """Add an elementwise step that takes an old one's result."""
        return self.add(self._program.steps[number], self.moved[number], *others, primitive=primitive, options=options)

    def program(self) -> Program:
        outputs = {name: tuple(map(self.moved.__getitem__, each)) for name, each in self._program.outputs.items()}
        return replace(self._program, steps=tuple(self._steps), outputs=outputs)
