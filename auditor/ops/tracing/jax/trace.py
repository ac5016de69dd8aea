"""Tracing a JAX function to a jaxpr, from shapes and dtypes alone."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.jax.interpreter import Interpreter
from auditor.ops.tracing.jax.jaxprs import equations_within
from auditor.ops.tracing.jax.table import format_of, values_of  # noqa: F401  (every front end has it)
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import origin_among
from auditor.ops.tracing.trace import Traced
from oracles.formats import STORAGE
from oracles.programs.program import Origin

_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_HALVES = {"int64": STORAGE["int32"], "uint64": STORAGE["uint32"]}
ARRAY = jax.Array


def in_float64() -> Any:
    return jax.enable_x64(True)


def copy_of(array: Any, like: Any = None) -> Any:
    with jax.enable_x64(array.dtype.itemsize == 8):
        copy = jax.numpy.array(array)
    if copy.dtype.itemsize == 8 and not jax.config.jax_enable_x64:
        raise TypeError("without x64, JAX would narrow this array at its first use")
    return copy


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    """Trace a JAX function, with x64 on if an input has 64 bits.

    If only integers asked for x64 and it would bring in float64, the function is traced without it, and its integer
    results are widened to the formats they had.
    """
    inputs = {name: x for name, x in arguments.items() if isinstance(x, Value)}
    formats = {x.fmt.name for x in inputs.values()}
    wide_floats = bool(jax.config.jax_enable_x64) or "float64" in formats
    wide = wide_floats or bool(formats & set(_HALVES))
    weak = {name for name, x in builder.call.originals.items() if getattr(x, "weak_type", False)}
    jaxpr, shapes = _jaxpr_of(function, arguments, inputs, weak, wide)
    if wide and not wide_floats and _holds_float64(jaxpr):
        builder.at(Origin("convert_element_type"))
        inputs = {name: _halved(x) for name, x in inputs.items()}
        jaxpr, _ = _jaxpr_of(function, arguments, inputs, weak, False)
    results = Interpreter(builder, Origin("")).run(jaxpr, *inputs.values())
    leaves, tree = jax.tree.flatten(shapes)
    results = [x.to(format_of(leaf.dtype)) if x.fmt.integer else x for x, leaf in zip(results, leaves, strict=True)]
    return Traced(jax.tree.unflatten(tree, results), {})


def _jaxpr_of(
    function: Callable[..., Any], arguments: Mapping[str, Any], inputs: Mapping[str, Value], weak: set[str], x64: bool
) -> tuple[Any, Any]:
    """The jaxpr, and the shapes and dtypes of what the function returns."""

    def of_arrays(*arrays: Any) -> Any:
        return function(**{**arguments, **dict(zip(inputs, arrays, strict=True))})

    stand_ins = [jax.ShapeDtypeStruct(x.shape, x.fmt.dtype, weak_type=name in weak) for name, x in inputs.items()]
    try:
        with jax.enable_x64(x64):
            return jax.make_jaxpr(of_arrays, return_shape=True)(*stand_ins)
    except _NEEDS_VALUES as error:
        frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        refusal = Refusal.reads_data()
        refusal.origin = origin_among("", reversed(frames))
        raise refusal from None


def _holds_float64(jaxpr: Any) -> bool:
    """A Python number on its way to another format does not count."""
    made = [var.aval for equation in equations_within(jaxpr) for var in equation.outvars]
    counted = [aval for aval in made if getattr(aval, "shape", ()) or not getattr(aval, "weak_type", True)]
    return any(getattr(aval, "dtype", None) == np.float64 for aval in (*counted, *jaxpr.out_avals))


def _halved(x: Value) -> Value:
    """A 64-bit integer in 32 bits. Nothing is known of one that does not fit."""
    return x.apply("to_integer", fmt=_HALVES[x.fmt.name]) if x.fmt.name in _HALVES else x
