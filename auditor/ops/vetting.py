"""Checks that one trace cannot make: that a reference is not random, fits its program, and has formulas that agree."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from auditor.ops.functions import name_of
from auditor.ops.reference import Casts, Reference, Shapes
from auditor.ops.running import real_results
from auditor.ops.tracing.builder import Builder, Call
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import origin_of_function
from auditor.ops.tracing.trace import OPERATIONS, explained
from oracles.arrays import Array
from oracles.backends.choice import backend_among
from oracles.choices.following import following
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.formats.rounding import encode
from oracles.measured.verdict import Result, carefully, quickly, relative_error
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import evaluate
from oracles.programs.oracle import too_large
from oracles.programs.program import Program, Step
from oracles.resident import Resident

_MOST_TRACES, _SECONDS = 100, 0.05
"""A small random mask often comes out the same twice, so a reference that holds arrays is traced many times."""
_MOST_COMPARED = 1 << 22
_MOST_APART = 0.01
"""An approximation, such as GELU's by tanh, is much nearer than this. A slip of the pen is not."""
_ARITHMETIC = {"add", "sub", "rsub", "subtract", "mul", "multiply", "div", "divide", "neg", "negative"}
"""The calls that no library gets wrong."""


def vetted_program(
    reference: Reference, shapes: Shapes, params: Mapping[str, Any], casts: Casts = None, call: Call | None = None
) -> Program:
    """Like `Reference.program`, but it raises UsageError for a reference that fails these checks.

    Every call traces once, since only that shows what the reference does now. A program that has been seen before gets
    the same tuple of steps, and is not checked again.
    """
    builder = Builder(call, reference.wanted)
    program = reference.written(builder, shapes, params, casts)
    steps, passed = _record_of(program.steps)
    program = replace(program, steps=steps)
    numbers = b"".join(x.tobytes() for x in program.constants if not x.ndim)
    key = hash((program.origins, *program.outputs.items(), numbers, *map(type, builder.call.originals.values())))
    if key in passed or program.untraced:
        return program
    deadline = time.monotonic() + _SECONDS
    for _ in range(_MOST_TRACES):
        again = reference.written(Builder(call, reference.wanted), shapes, params, casts)
        shared = set(map(_address, program.constants)) & set(map(_address, again.constants))
        with explained((reference.forward or reference).name):
            _require_same(program, again, shared)
        if time.monotonic() > deadline or all(_address(x) in shared for x in program.constants if x.ndim):
            break
    with explained((reference.forward or reference).name):
        _compare(reference, program, params, builder)
    if reference.forward:  # its own gradient is autograd's, whose defects a verdict should show
        vetted_program(reference.forward, shapes, params, None, call)
    passed.add(key)
    return program


@lru_cache(maxsize=128)
def _record_of(steps: tuple[Step, ...]) -> tuple[tuple[Step, ...], set[int]]:
    """The first tuple of these steps, and the hashes of the programs with them that have passed. It holds no array."""
    return steps, set()


def _address(constant: Any) -> Any:
    """It is the same for two constants that are the same memory, whose values then need no comparing."""
    if isinstance(constant, Resident):
        array = constant.array
        return (array.data_ptr(), array.stride(), array.shape) if hasattr(array, "data_ptr") else id(array)
    return constant.__array_interface__["data"][0], constant.strides, constant.shape


def _require_same(first: Program, again: Program, shared: set[Any]) -> None:
    theirs = set(_digests(again, shared))
    if odd := next((x for x, own in zip(first.steps, _digests(first, shared), strict=True) if own not in theirs), None):
        raise Refusal.random("two calls gave different values").at(first.origins[odd.origin])


def _digests(program: Program, shared: set[Any]) -> list[bytes]:
    """What each step computes, whatever the order of the steps."""
    digests: list[bytes] = []
    for step in program.steps:
        own: Any = step.options
        if "constant" in step.kinds:
            constant = program.constants[step.options[0]]
            own = address if (address := _address(constant)) in shared else np.asarray(constant).tobytes()
        text = repr((step.primitive, step.shape, step.fmt)).encode() + b"".join(digests[arg] for arg in step.args)
        digests.append(hashlib.sha256(text + (own if isinstance(own, bytes) else repr(own).encode())).digest())
    return digests


def _compare(reference: Reference, program: Program, params: Mapping[str, Any], builder: Builder) -> None:
    """Compare a program with its reference's own result, and its formulas with each other."""
    call, others = builder.call, [*(reference.forward.formulas if reference.forward else ()), *reference.formulas]
    given = program.inputs
    # Random numbers cannot stand in for a tensor that is derived from the others.
    drawable = not any(tensor.make for tensor in reference.tensors.values())

    def ordinary() -> dict[str, Array]:
        rng = np.random.default_rng(0)
        return {name: _ordinary(reference, step, rng) for name, step in given.items()}

    small = program.elements <= _MOST_COMPARED and not too_large(program)
    if others and drawable and small and not program.reads:
        _require_agreement(others, program, ordinary())
    if reference.forward or reference.ready_made or reference.library == OPERATIONS or _is_one_operator(builder):
        return
    if call.originals or (small and (call.inputs or drawable)):
        inputs = {name: call.inputs[name] for name in given} if call.inputs else ordinary()
        choices, names = reference.with_choices(params), list(program.outputs)
        try:
            own = real_results(reference.library, reference.function, choices, call, inputs, names=names)
        except Exception:  # a library may lack this format on this device
            return
        try:
            require_fit(program, inputs, own)
        except Refusal as refusal:
            raise refusal.at(origin_of_function(reference.function)) from None


def _is_one_operator(builder: Builder) -> bool:
    """If its result does not fit, then it is the library that is wrong, and a verdict should say so."""
    return len({site for site, _ in builder.sites}) == 1 and not {call for _, call in builder.sites} <= _ARITHMETIC


def require_fit(program: Program, inputs: Mapping[str, Array], own_results: Mapping[str, Any]) -> None:
    """Raise Refusal if what the reference really gave, by output, is far from anything that its program allows.

    It looks for another computation, and not for a library's roundings. So it allows tf32, sums in the narrowest
    format of 16 bits that the program has, and any treatment of subnormals, NaN and Inf.
    """
    formats = {step.fmt for step in program.steps}
    narrowest = next((name for name in ("bfloat16", "float16") if name in formats), None)
    contract = Contract(inputs="tf32", accumulate=narrowest, subnormals="flush")
    odd = next((name for name, own in own_results.items() if own.shape != program.output(name).shape), None)
    if not odd and any(own.size for own in own_results.values()):
        followed = following(program, inputs, own_results, contract)
        result = Result(followed, inputs, own_results, contract, backend_among(own_results))
        if relative_error(result) > _MOST_APART and (found := carefully(result, quickly(result))).rejects:
            odd = found.output
    if odd:
        raise Refusal(
            f"gives another {odd} when it really runs than when it is traced, so it cannot be judged: make it "
            "depend only on the values, shapes and dtypes of its arguments"
        )


@np.errstate(all="ignore")
def _require_agreement(others: list[Any], program: Program, inputs: Mapping[str, Array]) -> None:
    """Compare each formula with the first on ordinary values, since a mistake in one would become legal."""
    for name, (first, *rest) in evaluate(program, inputs, Contract()).items():
        for formula, other in zip(others, rest, strict=True):
            if _far_apart(first, other.low, other.high, STORAGE[program.output(name).fmt]):
                refusal = Refusal(f"and its other formula {name_of(formula)} give different values for {name}")
                raise refusal.at(origin_of_function(formula))


def _far_apart(first: Enclosure, low: Array, high: Array, fmt: Format) -> bool:
    gaps = np.maximum(np.maximum(first.low - high, low - first.high) - (0 if fmt.integer else fmt.least_normal), 0)
    known = np.isfinite(gaps) & np.isfinite(first.value) & np.logical_not(first.nan)
    return bool(np.linalg.norm(gaps[known]) > _MOST_APART * np.linalg.norm(first.value[known]))


def _ordinary(reference: Reference, step: Step, rng: np.random.Generator) -> Array:
    fmt, tensor = STORAGE[step.fmt], reference.tensors.get(step.options[0])
    if tensor and tensor.between:
        return encode(np.clip(rng.standard_normal(step.shape), *tensor.between).round(0 if fmt.integer else 9), fmt)
    return np.zeros(step.shape, fmt.dtype) if fmt.integer else encode(rng.standard_normal(step.shape), fmt)
