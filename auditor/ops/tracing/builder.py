"""Writing a program down, one primitive at a time."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from auditor.ops.tracing.reading import Reading
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import calling_frames, is_users, origin_among
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Origin, Program, Step
from oracles.programs.quantising import with_quantisers
from oracles.programs.words import stored_words
from oracles.resident import Resident

MOST_STEPS = 50_000
TOO_MANY_STEPS = f"it takes more than {MOST_STEPS:,} steps"
_SIGMOID_ROUNDINGS, _MOST_PUT_BACK = 16, 1 << 16
_CALLS_A_READ = 10
_IEEE = Contract()

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | float"
Gradient: TypeAlias = Callable[["Value"], Sequence["Value | None"]]


@dataclass(frozen=True)
class Call:
    """One real call of a reference, for a program that will be run on no other inputs."""

    originals: Mapping[str, Any] = field(default_factory=dict)
    """The caller's own arrays, by name. Their stand-ins are made to resemble them."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """Their values, each as a NumPy array or a Resident."""
    contract: Contract = _IEEE
    """Under which its branches are decided."""
    changes: tuple[str, ...] = ()
    """The arguments that are outputs even if this call leaves them alone, as a cache write that is all padding does."""
    measurable: bool = True
    """Whether a reference that cannot be traced may be run on the host instead."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the program that is being written. Its operators broadcast, and take Python numbers."""

    builder: "Builder"
    number: int
    shape: Shape
    fmt: Format

    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_bool(self) -> bool:
        return self.fmt.name == "bool"

    def like(self, other: Operand) -> "Value":
        """A number as a constant of this format."""
        return other if isinstance(other, Value) else self.builder.constant(other, self.fmt)

    def apply(
        self, primitive: str, *others: Operand, fmt: Format | None = None, options: tuple[Any, ...] = ()
    ) -> "Value":
        """An elementwise primitive of this and any other operands."""
        args = [self, *map(self.like, others)]
        shape = (
            self.shape
            if all(x.shape in (self.shape, ()) for x in args)
            else np.broadcast_shapes(*(x.shape for x in args))
        )
        return self.builder.emit(primitive, args, shape, fmt or self.fmt, options)

    def to(self, fmt: Format) -> "Value":
        """A cast as C does it: to the nearest float, or towards zero to an integer."""
        own = self.fmt
        if fmt == own:
            return self
        if fmt.name == "bool":
            return ~self.equals(0)
        if fmt.integer and not own.integer:
            return (self if self.builder.whole[self.number] else self.apply("truncate")).apply("to_integer", fmt=fmt)
        holds = fmt.precision >= own.precision and fmt.grain <= own.grain and fmt.largest >= own.largest and fmt.signed
        if fmt.integer or holds:
            return self.apply("widen", fmt=fmt)
        return self.apply("narrow", fmt=fmt, options=("integers",) * own.integer)

    def reshape(self, shape: Sequence[int]) -> "Value":
        """Give it another shape, in which one size may be −1."""
        known = math.prod(size for size in shape if size != -1)
        sizes = tuple(int(self.size // max(known, 1) if size == -1 else size) for size in shape)
        if math.prod(sizes) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {tuple(shape)}")
        return self if sizes == self.shape else self.builder.emit("reshape", [self], sizes, self.fmt)

    def equals(self, other: Operand) -> "Value":
        if isinstance(other, Value) and other.number == self.number:
            return ~self.apply("isnan", fmt=BOOL)
        return self.apply("equal", other, fmt=BOOL)

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("less", other, fmt=BOOL)

    def __gt__(self, other: Operand) -> "Value":
        return self.like(other) < self

    def __le__(self, other: Operand) -> "Value":
        return self.apply("less_or_equal", other, fmt=BOOL)

    def __ge__(self, other: Operand) -> "Value":
        return self.like(other) <= self

    def __neg__(self) -> "Value":
        return self.apply("negate").apply("widen") if self.fmt.integer else self.apply("negate")

    def __abs__(self) -> "Value":
        return self.apply("absolute").apply("widen") if self.fmt.integer else self.apply("absolute")

    def __add__(self, other: Operand) -> "Value":
        return self | other if self.is_bool else _sum(self, self.like(other))

    def __sub__(self, other: Operand) -> "Value":
        return _sum(self, self.like(other).apply("negate"))

    def __rsub__(self, other: Operand) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("divide", other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return self.like(other) / self

    def __and__(self, other: Operand) -> "Value":
        return self * other if self.is_bool else self.apply("bit_and", other)

    def __or__(self, other: Operand) -> "Value":
        return self.apply("maximum" if self.is_bool else "bit_or", other)

    def __xor__(self, other: Operand) -> "Value":
        return ~self.apply("equal", other) if self.is_bool else self.apply("bit_xor", other)

    def __invert__(self) -> "Value":
        return (1 if self.is_bool else -1 if self.fmt.signed else (1 << self.fmt.bits) - 1) - self

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value")


BOOL, INDEX = STORAGE["bool"], STORAGE["int64"]


def _sum(a: Value, b: Value) -> Value:
    """Add two values. 1 + tanh x and 1 + erf x may err as 2·sigmoid(2x) and erfc(−x) may, which equal them."""
    total = a.apply("add", b)
    sources = a.builder.source(a), a.builder.source(b)
    if any("sigmoidal" in step.kinds for step in sources) and any(map(a.builder.is_one, sources)):
        return total.apply("allow", total, options=(_SIGMOID_ROUNDINGS, a.fmt.accumulator.name))
    return total


def _is_settled(values: Any) -> bool:
    arrays = [x for x in (values, getattr(values, "base", None)) if isinstance(x, np.ndarray)]
    return isinstance(values, Resident) or (type(values) is np.ndarray and not any(x.flags.writeable for x in arrays))


def format_for(name: str) -> Format:
    """The format of a library's dtype, by its NumPy name."""
    if name not in STORAGE or STORAGE[name].part:
        raise Refusal.no_rule(name)
    return STORAGE[name]


class Builder:
    def __init__(self, call: Call | None = None, wanted: Collection[str] | None = None) -> None:
        """`wanted` are the inputs whose gradients will be taken, if that is known."""
        self.call, self.wanted = call or Call(), wanted or ()
        self.differentiated = wanted is None or bool(wanted)
        self.reading = Reading(self)
        self.sites: set[tuple[Any, str]] = set()
        """Where in the reference's code something is computed from the inputs, and by which of the library's calls."""
        self.reads: set[str] = set()
        """The inputs whose values the reference has read."""
        self._effort = 0
        self.steps: list[Step] = []
        self.values: list[Value] = []
        self.varies: list[bool] = []
        """For each step, whether it depends on an input."""
        self.whole: list[bool] = []
        """For each step, whether it gives whole numbers however it rounds."""
        self.gradients: dict[int, tuple[Sequence[Value], Gradient]] = {}
        """The steps that have a gradient of their own, with the values that it is taken with respect to."""
        self.origins: list[Origin] = [Origin("")]
        self._origin = 0
        self._site: tuple[Any, str] = (None, "")
        self._constants: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._doubts: dict[float, float] = {}
        """How far rounding could move each float that the reference has read."""

    def at(self, call: str | Origin) -> None:
        """Credit the next steps to this call, at the line of the reference that is running."""
        if isinstance(call, Origin):
            self._origin, self._site = self._number_of(call), (call.place, call.call)
            return
        self._effort += 1
        frame = next((frame for frame in calling_frames() if is_users(frame.f_code.co_filename)), None)
        self._site = key = (frame and (id(frame.f_code), frame.f_lasti), call)
        if key not in self._numbers:
            self._numbers[key] = self._number_of(origin_among(call, [(frame.f_code, frame.f_lineno)] if frame else []))
        self._origin = self._numbers[key]

    def emit(
        self, primitive: str, args: Sequence[Value], shape: Shape, fmt: Format, options: tuple[Any, ...] = ()
    ) -> Value:
        """Add a step, or find the same one again, so that x·x is known for a square."""
        key = (primitive, tuple([arg.number for arg in args]), shape, fmt.name, options)
        if key not in self._numbers:
            self._numbers[key] = self._append(Step(*key, self._origin)).number
        return self.values[self._numbers[key]]

    def input(self, name: str, shape: Shape, fmt: Format) -> Value:
        return self.emit("input", [], shape, fmt, (name,))

    def constant(self, values: Any, fmt: Format) -> Value:
        """A number, which a kernel may round to the format. Or an array that the format holds.

        An array is copied only if the reference could still write to it.
        """
        if type(values) not in (int, float) and np.ndim(values):
            self._constants.append(values if _is_settled(values) else np.array(values))
            return self._as_read(self.emit("constant", [], np.shape(values), fmt, (len(self._constants) - 1,)), values)
        values = np.asarray(values)
        wide = fmt.integer and stored_words(values) is not None
        if (key := repr(int(values) if wide else float(values))) not in self._numbers:
            self._numbers[key] = len(self._constants)
            self._constants.append(np.array(values, None if wide else float))
        return self._as_read(self.emit("constant", [], (), fmt, (self._numbers[key],)), values)

    def _as_read(self, constant: Value, values: Any) -> Value:
        """Numbers that the reference computed, read out and has now put back keep the error that they could have."""
        if not self._doubts or constant.fmt.integer or isinstance(values, Resident) or constant.size > _MOST_PUT_BACK:
            return constant
        doubts = np.reshape([self._doubts.get(x, 0.0) for x in np.ravel(values).astype(float).tolist()], constant.shape)
        if not doubts.any():
            return constant
        self._constants.append(doubts / constant.fmt.accumulator.unit)
        sizes = self.emit("constant", [], constant.shape, STORAGE["float64"], (len(self._constants) - 1,))
        return constant.apply("allow", sizes, options=(1, constant.fmt.accumulator.name))

    def arange(self, count: int) -> Value:
        return self.emit("arange", [], (max(int(count), 0),), INDEX)

    def with_gradient(self, result: Value, inputs: Sequence[Value], gradient: Gradient) -> Value:
        """The result again, with this gradient in place of that of its steps. With no inputs, it is detached."""
        again = self._append(Step("reshape", (result.number,), result.shape, result.fmt.name, (), self._origin))
        self.gradients[again.number] = inputs, gradient
        return again

    def source(self, value: Value) -> Step:
        """The step that gave a value, signs and casts aside."""
        step = self.steps[value.number]
        while {"carries", "pointwise"} <= step.kinds and len(step.args) == 1:
            step = self.steps[step.args[0]]
        return step

    def is_one(self, step: Step) -> bool:
        return "constant" in step.kinds and not step.shape and abs(float(self._constants[step.options[0]])) == 1

    def adopted(self, value: Value) -> Value:
        """A table that the reference has kept from an earlier trace, as `functools.cache` does, written down again."""
        if value.builder is self:
            return value
        if value.builder.varies[value.number]:
            raise Refusal("keeps an array from an earlier call: compute its result from its arguments alone")
        program, values = value.builder.program({"": [value]}), list[Value]()
        for step in program.steps:
            args, fmt = [values[arg] for arg in step.args], STORAGE[step.fmt]
            if "constant" in step.kinds:
                values.append(self.constant(program.constants[step.options[0]], fmt))
            else:
                values.append(self.emit(step.primitive, args, step.shape, fmt, step.options))
        return values[-1]

    def concrete(self, value: Value) -> Array:
        """The numbers in a value, which the reference is about to read."""
        result = self.reading.enclosure(value)
        self._effort += _CALLS_A_READ * self.varies[value.number]
        read = np.asarray(result.value).astype(np.float64).astype(value.fmt.dtype)
        if not (value.fmt.integer or result.exact) and value.size <= _MOST_PUT_BACK:
            doubts = np.nan_to_num(np.maximum(result.high - read, read - result.low).astype(float), posinf=0)
            for number, doubt in zip(read.astype(float).ravel().tolist(), doubts.ravel().tolist(), strict=True):
                self._doubts[number] = max(doubt, self._doubts.get(number, 0.0))
        return read

    def program(self, outputs: Mapping[str, Sequence[Value]], every_input: bool = False) -> Program:
        """The program of these outputs, with no step that they do not need. Choices that were read are constants."""
        chosen = self.reading.chosen
        needed = {value.number for formulas in outputs.values() for value in formulas}
        if every_input:
            needed.update(number for number, step in enumerate(self.steps) if "input" in step.kinds)
        waiting = list(needed)
        while waiting:
            if (number := waiting.pop()) not in chosen:
                waiting += (args := set(self.steps[number].args) - needed)
                needed |= args
        new = {old: number for number, old in enumerate(sorted(needed))}
        steps, constants = [], []
        for old in new:
            primitive, operands, shape, fmt, options, origin = self.steps[old]
            if primitive == "constant" or old in chosen:
                constants.append(chosen[old] if old in chosen else self._constants[options[0]])
                primitive, operands, options = "constant", (), (len(constants) - 1,)
            steps.append(Step(primitive, tuple([new[arg] for arg in operands]), shape, fmt, options, origin))
        named = {name: tuple(new[value.number] for value in formulas) for name, formulas in outputs.items()}
        program = Program(
            tuple(steps), named, tuple(constants), tuple(self.origins), frozenset(self.reads), self._effort
        )
        return with_quantisers(program)

    def _number_of(self, origin: Origin) -> int:
        if origin not in self._numbers:
            self._numbers[origin] = len(self.origins)
            self.origins.append(origin)
        return self._numbers[origin]

    def _is_whole(self, step: Step) -> bool:
        if "constant" in step.kinds:
            return not step.shape and float(self._constants[step.options[0]]).is_integer()
        keeps = PRIMITIVES[step.primitive].effect == "passes" or step.kinds & {"factor", "division"} == {"factor"}
        return "staircase" in step.kinds or (keeps and all(map(self.whole.__getitem__, step.args)))

    def _append(self, step: Step) -> Value:
        if len(self.steps) >= MOST_STEPS:
            raise MemoryError(TOO_MANY_STEPS)
        self.steps.append(step)
        if computed := any(map(self.varies.__getitem__, step.args)):
            self.sites.add(self._site)
        self.varies.append(computed or "input" in step.kinds)
        self.whole.append(STORAGE[step.fmt].integer or self._is_whole(step))
        self.values.append(Value(self, len(self.values), step.shape, STORAGE[step.fmt]))
        return self.values[-1]
