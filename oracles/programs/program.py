"""A reference function at one set of shapes, formats and parameters, as plain data."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.programs.primitive import PRIMITIVES, Kind

P = ParamSpec("P")
R = TypeVar("R")

_PRODUCTS_AN_ELEMENT = 256
_MOST_FORMS = 64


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

    @property
    def kinds(self) -> frozenset[Kind]:
        return PRIMITIVES[self.primitive].kinds

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    outputs: Mapping[str, tuple[int, ...]]
    """The step that gives each output, by each legal formula. The first formula defines the true value."""
    constants: tuple[Array, ...]
    """Any of them may be a `Resident`."""
    origins: tuple[Origin, ...]
    reads: frozenset[str] = frozenset()
    """The inputs whose values the reference has read, so that these steps hold for no others."""
    effort: int = 0
    """About how many calls it took to trace. A loop may leave no steps, as one over experts with no tokens does."""

    def output(self, name: str) -> Step:
        return self.steps[self.outputs[name][0]]

    def source(self, step: Step, inputs: Mapping[str, Array]) -> Array:
        """The stored values of a step that has no operands."""
        if "input" in step.kinds:
            return inputs[step.options[0]]
        return self.constants[step.options[0]] if "constant" in step.kinds else np.arange(step.shape[0])

    @cached_property
    def inputs(self) -> dict[str, Step]:
        return {step.options[0]: step for step in self.steps if "input" in step.kinds}

    @cached_property
    def untraced(self) -> str | None:
        """Why its reference was only measured, if it was. The text continues "the reference ..."."""
        return next((step.options[0] for step in self.steps if "measured" in step.kinds), None)

    @cached_property
    def decides(self) -> bool:
        """Whether it compares, orders or counts floats."""
        deciding = (step for step in self.steps if PRIMITIVES[step.primitive].effect == "decides")
        return any(not STORAGE[self.steps[arg].fmt].integer for step in deciding for arg in step.args)

    @cached_property
    def elements(self) -> int:
        """How many numbers its steps give in all."""
        return sum(step.size for step in self.steps if "reshape" not in step.kinds)

    @cached_property
    def products(self) -> int:
        """How many multiplications its matrix products take."""
        return sum(step.size * self.steps[step.args[0]].shape[-1] for step in self.steps if "product" in step.kinds)

    @property
    def work(self) -> int:
        """About how long it takes to run, in elements."""
        return self.elements + self.products // _PRODUCTS_AN_ELEMENT

    @cached_property
    def form(self) -> "Program":
        """The program without its arrays. It is the same object for all programs that differ only in those."""
        numbers = tuple(np.zeros(0) if x.ndim else np.asarray(x) for x in self.constants)
        key = self.steps, tuple(self.outputs.items()), self.origins, b"".join(x.tobytes() for x in numbers)
        return _first(_Keyed(key, replace(self, constants=numbers)))


@dataclass(frozen=True)
class _Keyed:
    key: Hashable
    program: Program = field(compare=False)


@lru_cache(_MOST_FORMS)
def _first(keyed: _Keyed) -> Program:
    vars(keyed.program)["form"] = keyed.program
    return keyed.program


def cached_by_form(analysis: Callable[Concatenate[Program, P], R]) -> Callable[Concatenate[Program, P], R]:
    """Cache what is worked out from a program's steps. The cache keeps no weights alive."""
    cached: Any = lru_cache(_MOST_FORMS)(analysis)
    return wraps(analysis)(lambda program, /, *args, **kwargs: cached(program.form, *args, **kwargs))
