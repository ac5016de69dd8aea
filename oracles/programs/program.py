"""A reference function at one set of shapes, formats and parameters, as plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from oracles.arrays import Array


class Origin(NamedTuple):
    """The call in a reference that some steps come from."""

    call: str
    """The library's name for it, such as "rsqrt". Its gradient's steps have "rsqrt_backward"."""
    place: str = ""
    """The function, and the lines past its start, as in "rms_norm+2". Edits elsewhere in the file do not move it."""
    file: str = ""
    line: int = 0
    text: str = ""

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}" if self.file else "inside the library"


class Step(NamedTuple):
    primitive: str
    args: tuple[int, ...]
    """The earlier steps that it takes."""
    shape: tuple[int, ...]
    fmt: str
    """The format in which the reference holds its result."""
    options: tuple[Any, ...] = ()
    """Integers and names, whose meaning is the primitive's own."""
    origin: int = 0


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    outputs: Mapping[str, tuple[int, ...]]
    """The step that gives each output, by each legal formula. The first formula defines the true value."""
    constants: tuple[Array, ...]
    origins: tuple[Origin, ...]

    def output(self, name: str) -> Step:
        return self.steps[self.outputs[name][0]]

    @cached_property
    def elements(self) -> int:
        """How many numbers its steps give in all."""
        return sum(math.prod(step.shape) for step in self.steps if step.primitive != "reshape")

    @cached_property
    def products(self) -> int:
        """How many multiplications its matrix products take."""
        matmuls = (step for step in self.steps if step.primitive == "matmul")
        return sum(math.prod(step.shape) * self.steps[step.args[0]].shape[-1] for step in matmuls)
