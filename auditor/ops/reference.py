"""An op that is given by a reference function, and the programs that it traces to."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from auditor.errors import Unavailable, UsageError
from auditor.ops.arguments import Entry, Tensor, declared_parts
from auditor.ops.autograd import gradients_by
from auditor.ops.black_box import estimates
from auditor.ops.functions import by_name, name_of, require_arguments
from auditor.ops.running import (
    GRAD_OUTPUT,
    OUT,
    grouped,
    numbered,
    reach_of,
    real_results,
    results_in,
    twins_among,
    with_changed,
)
from auditor.ops.state import undone
from auditor.ops.traced import refitted
from auditor.ops.tracing.builder import Builder, Call, Value, format_for
from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.operations.elementwise import either, is_saved, unrounded
from auditor.ops.tracing.operations.moves import zeros_like
from auditor.ops.tracing.reading import Reading
from auditor.ops.tracing.refusal import Refusal, Undecided, Untraceable
from auditor.ops.tracing.source import origin_of_function
from auditor.ops.tracing.ties import in_every_way
from auditor.ops.tracing.trace import OPERATIONS, Traced, explained, trace, why_untraced
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.programs.program import Program

F = TypeVar("F", bound=Callable[..., Any])

Shapes = Mapping[str, tuple[tuple[int, ...], str]]
"""The shape and the format of each tensor."""
Casts = Mapping[str, str] | Callable[[Mapping[str, Value]], Mapping[str, str]] | None
"""Formats for the outputs, by name or under "" for all that are not integers. Or what chooses them from the outputs."""

_ATTRIBUTE = "__auditor_reference__"


@dataclass(frozen=True, eq=False)
class Reference:
    """It lives only where the user's code may run. The search gets a `TracedOp`."""

    name: str
    library: str
    function: Callable[..., Any]
    """It takes the arguments by name."""
    entries: Mapping[str, Entry]
    formulas: list[Callable[..., Any]] = field(default_factory=list)
    """Other legal ways to the same values."""
    forward: "Reference | None" = None
    """For a gradient: the op that it is the gradient of."""
    wanted: tuple[str, ...] = ()
    """For a gradient: the tensors that it is taken with respect to."""
    seeded: bool = True
    """For a gradient: whether it takes `grad_output`. That of a loss need not, and then has 1 for it."""
    positional: int = 0
    """How many of the first arguments a kernel that has no declaration takes by position."""
    ready_made: bool = False
    """It is one of ours. It works on matrices unless told, and rounds to whatever format the result has."""
    implied: Callable[[Mapping[str, Entry], Collection[str]], Mapping[str, Any]] | None = None
    """From its entries and the arguments that a kernel has: the options that follow from those."""

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: entry for name, entry in self.entries.items() if isinstance(entry, Tensor)}

    def with_choices(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Its parameters' values. One that a kernel does not take has its first choice."""
        return {name: params.get(name, entry[0]) for name, entry in self.entries.items() if isinstance(entry, list)}

    def gradient(self, wanted: Iterable[str] | None = None) -> "Reference":
        declared = declared_parts(self.entries)[1]
        floats = [name for name, x in declared.items() if not (x.dtype and format_for(x.dtype).integer)]
        usual = [name for name in floats if self.tensors[name].requires_grad and not declared[name].made]
        chosen = tuple(usual if wanted is None else [wanted] if isinstance(wanted, str) else wanted)
        if self.forward or not chosen or not set(chosen) <= set(floats):
            offered = "" if self.forward else ", ".join(floats)
            raise UsageError(f"{self.name} has gradients for {offered or 'nothing'}" + f", not {chosen}" * bool(chosen))
        function = gradients_by(self.library, self.function, chosen)
        return replace(self, name=f"grad({self.name})", function=function, formulas=[], forward=self, wanted=chosen)

    def program(
        self,
        shapes: Shapes,
        params: Mapping[str, Any],
        casts: Casts = None,
        inputs: Mapping[str, Array] | None = None,
        contract: Contract | None = None,
        changes: tuple[str, ...] = (),
    ) -> Program:
        """Trace it. Raises Unsupported if it fails on these arguments, and UsageError if it cannot be judged.

        It may read the `inputs`, and the contract says how far rounding could move what it reads.
        """
        call = Call({}, inputs or {}, contract or Contract(), changes)
        return self.written(Builder(call, self.wanted), shapes, params, casts)

    def written(self, builder: Builder, shapes: Shapes, params: Mapping[str, Any], casts: Casts) -> Program:
        """Its program, as this new builder writes it down."""
        with explained((self.forward or self).name):
            inputs = {x: builder.input(x, shapes[x][0], format_for(shapes[x][1])) for x in self.tensors}
            try:
                formulas = in_every_way(builder, lambda: self._formulas(builder, inputs | self.with_choices(params)))
            except (Unavailable, Undecided):
                raise
            except (Untraceable, Exception) as error:
                can_run = builder.call.measurable and inputs.keys() <= builder.call.inputs.keys()
                if self.ready_made or self.library == OPERATIONS or not can_run:
                    raise
                formulas = [self._measured(builder, params, why_untraced(error))]
        formats = casts(formulas[0]) if callable(casts) else casts or {}
        with explained((self.forward or self).name):
            outputs = {name: [self._cast(each[name], name, formats) for each in formulas] for name in formulas[0]}
        return builder.program(outputs, every_input=True)

    def _measured(self, builder: Builder, params: Mapping[str, Any], reason: str) -> dict[str, Value]:
        call, choices = builder.call, self.with_choices(params)
        inputs = {name: call.inputs[name] for name in self.tensors}
        if self.forward and self.seeded:
            results = real_results(self.library, self.forward.function, choices, call, inputs).values()
            floats = [(x.shape, fmt) for x in results if not (fmt := format_for(x.dtype.name)).integer]
            for name, (shape, fmt) in zip(numbered(GRAD_OUTPUT, len(floats)), floats, strict=True):
                builder.input(name, shape, fmt)
                inputs[name] = refitted(np.asarray(call.inputs.get(name, np.zeros(0))), shape, fmt)

        def run(given: Mapping[str, Array], in_float64: bool) -> dict[str, Array]:
            names = [f"grad_{name}" for name in self.wanted] or None
            results = real_results(self.library, self.function, choices, call, given, in_float64, names)
            if not results:
                raise self._no_result(self.function)
            return {name: np.asarray(x) for name, x in results.items()}

        builder.reading, builder.reads = Reading(builder), set(inputs)
        builder.at(origin_of_function((self.forward or self).function))
        return estimates(builder, run, inputs, reason)

    def _no_result(self, function: Callable[..., Any]) -> Refusal:
        refusal = Refusal(f"returns no {self.library} array, and changes no argument")
        return refusal.at(origin_of_function(function))

    def _cast(self, value: Value, name: str, casts: Mapping[str, str]) -> Value:
        fmt = casts.get(name) or (not value.fmt.integer and name.startswith(OUT) and casts.get(""))
        if not fmt:
            return value
        return (unrounded(value) if self.ready_made else value).to(format_for(fmt))

    def _formulas(self, builder: Builder, arguments: dict[str, Any]) -> list[dict[str, Value]]:
        """The outputs by each formula."""
        if not self.forward:
            found = [self._outputs(builder, self.function, arguments)]
        else:
            forward = self.forward._formulas(builder, arguments)
            floats = [name for name, value in forward[0].items() if not (value.fmt.integer or is_saved(value))]
            if not floats:
                refusal = Refusal("gives only integers or scales, which have no gradient")
                raise refusal.at(origin_of_function(self.forward.function))
            names = numbered(GRAD_OUTPUT, len(floats))
            seeds = [self._seed(name, forward[0][x]) for name, x in zip(names, floats, strict=True)]
            inputs, found = {name: arguments[name] for name in self.wanted}, []
            for outputs in forward:
                grads = gradients([(outputs[name], seed) for name, seed in zip(floats, seeds, strict=True)], inputs)
                found.append(
                    {f"grad_{x}": zeros_like(inputs[x]) if grad is None else grad for x, grad in grads.items()}
                )
            arguments = arguments | {GRAD_OUTPUT: seeds[0] if len(seeds) == 1 else tuple(seeds)}
        for formula in self.formulas:
            other = list(self._outputs(builder, formula, arguments).values())
            if (theirs := _described(other)) != (ours := _described(found[0].values())):
                refusal = Refusal(f"gives {ours}, but its other formula {name_of(formula)} gives {theirs}")
                raise refusal.at(origin_of_function(formula))
            found.append(dict(zip(found[0], other, strict=True)))
        return found

    def _seed(self, name: str, output: Value) -> Value:
        if not self.seeded and (output.shape or name != GRAD_OUTPUT):
            raise Refusal(f"gives more than one number, so its gradient needs {name}, of shape {output.shape}")
        return output.builder.input(name, output.shape, output.fmt) if self.seeded else output.like(1)

    def _outputs(self, builder: Builder, function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Value]:
        """What a formula returns, and then the arguments that it changes."""
        flat = dict(arguments)
        if isinstance(seeds := flat.get(GRAD_OUTPUT), tuple):
            flat |= dict(zip(numbered(GRAD_OUTPUT, len(flat.pop(GRAD_OUTPUT))), seeds, strict=True))
        try:
            traced = self._traced(builder, function, flat, lock=self.library != "torch")  # which would warn
        except Exception as error:
            if not re.search("read-?only", str(error)):
                raise
            traced = self._traced(builder, function, flat, lock=False)  # it writes to a NumPy array that it holds
        if not (outputs := with_changed(traced.returned, traced.changed)):
            raise self._no_result(function)
        # A reference that scales an argument in place, on its way to its result, does not ask that of a kernel.
        scaled = [x for x in traced.changed if len(outputs) > len(traced.changed) and _is_scaled(outputs[x], flat[x])]
        return outputs | {name: either(outputs[name], flat[name]) for name in scaled}

    def _traced(self, builder: Builder, function: Callable[..., Any], arguments: dict[str, Any], lock: bool) -> Traced:
        """One run, which leaves the caller's objects as they were. An array that is passed twice has one stand-in."""
        call, names, ours = builder.call, list[str](), self.ready_made or self.library == OPERATIONS
        twins = {} if builder.differentiated else twins_among(call, arguments)

        def run(**given: Any) -> tuple[Any, ...]:
            with nullcontext() if ours else undone(reach_of(function, call), real=False, lock=lock):
                results = results_in(function(**grouped(given | {name: given[first] for name, first in twins.items()})))
            names[:] = results
            return tuple(results.values())

        traced = trace(self.library, builder, run, {name: x for name, x in arguments.items() if name not in twins})
        returned = {name: x for name, x in zip(names, traced.returned, strict=True) if isinstance(x, Value)}
        return Traced(returned, {**{name: arguments[name] for name in call.changes}, **traced.changed})


def _is_scaled(after: Value, before: Value) -> bool:
    """Whether a float tensor has only been multiplied by numbers."""
    steps, number = after.builder.steps, after.number
    while number != before.number and steps[number].args and steps[number].kinds & {"factor", "cast", "reshape"}:
        number, *others = sorted(steps[number].args, key=lambda arg: not after.builder.varies[arg])
        if any(after.builder.varies[other] for other in others):
            return False
    return number == before.number and not before.fmt.integer


def _described(values: Iterable[Value]) -> str:
    return ", ".join(f"{value.fmt} of shape {value.shape}" for value in values)


def reference_of(value: object) -> Reference | None:
    return getattr(value, _ATTRIBUTE, None) if inspect.isfunction(value) else None


def as_function(reference: Reference, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls this one, and stands for the op."""

    @functools.wraps(function, updated=())
    def declared(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def also(formula: F) -> F:
        try:
            require_arguments(formula, [*reference.entries, *[GRAD_OUTPUT] * bool(reference.forward)])
        except UsageError as error:
            raise UsageError(f"{name_of(formula)}, another formula of {reference.name}: {error}") from None
        reference.formulas.append(by_name(formula))
        # `@op.also` over a function of the op's own name must leave that name the op.
        return declared if name_of(formula) == reference.name else formula  # type: ignore[return-value]

    declared.__name__, declared.also = reference.name, also  # type: ignore[attr-defined]
    setattr(declared, _ATTRIBUTE, reference)
    return declared
