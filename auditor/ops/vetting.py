"""Checks on a reference that one trace cannot make: that it is not random, and that its formulas agree."""

import hashlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from auditor.ops.functions import name_of
from auditor.ops.reference import Reference, Shapes
from auditor.ops.tracing.builder import Known, Refusal
from auditor.ops.tracing.source import origin_of_function
from auditor.ops.tracing.trace import explained
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.formats.rounding import encode
from oracles.programs.evaluate import evaluate
from oracles.programs.program import Program, Step

_MOST_TRACES, _SECONDS = 100, 0.05
"""A small random mask often comes out the same twice, so a reference that holds arrays is traced many times."""
_MOST_COMPARED = 1 << 22
_MOST_APART = 0.01
"""An approximation, such as GELU's by tanh, is much nearer than this. A slip of the pen is not."""


def vetted_program(
    reference: Reference,
    shapes: Shapes,
    params: Mapping[str, Any],
    casts: Mapping[str, str] = {},
    known: Known | None = None,
) -> Program:
    """Like `Reference.program`, but it raises UsageError for a reference that fails these checks."""
    deadline, first = time.monotonic() + _SECONDS, reference.program(shapes, params, casts, known)
    digests = _digests(first)
    for _ in range(_MOST_TRACES):
        again = set(_digests(reference.program(shapes, params, casts, known)))
        if odd := next((x for x, digest in zip(first.steps, digests, strict=True) if digest not in again), None):
            with explained((reference.forward or reference).name):
                raise Refusal.random("two calls gave different values").at(first.origins[odd.origin])
        if time.monotonic() > deadline or not any(step.primitive == "constant" and step.shape for step in first.steps):
            break
    with explained((reference.forward or reference).name):
        # Random numbers cannot stand in for a tensor that is derived from the others.
        if first.elements <= _MOST_COMPARED and not any(tensor.make for tensor in reference.tensors.values()):
            _require_agreement(reference, first)
    return first


def _digests(program: Program) -> list[bytes]:
    """What each step computes, whatever the order of the steps."""
    digests: list[bytes] = []
    for step in program.steps:
        own = program.constants[step.options[0]].tobytes() if step.primitive == "constant" else step.options
        text = repr((step.primitive, step.shape, step.fmt)).encode() + b"".join(digests[arg] for arg in step.args)
        digests.append(hashlib.sha256(text + (own if isinstance(own, bytes) else repr(own).encode())).digest())
    return digests


@np.errstate(all="ignore")
def _require_agreement(reference: Reference, program: Program) -> None:
    """Compare each formula with the first on ordinary values, since a mistake in one would become legal."""
    others = [*(reference.forward.formulas if reference.forward else ()), *reference.formulas]
    if not others:
        return
    rng = np.random.default_rng(0)
    inputs = {step.options[0]: _ordinary(reference, step, rng) for step in program.steps if step.primitive == "input"}
    for name, (first, *rest) in evaluate(program, inputs, Contract()).items():
        for formula, other in zip(others, rest, strict=True):
            gaps = np.maximum(np.maximum(first.low - other.high, other.low - first.high), 0)
            known = np.isfinite(gaps) & np.isfinite(first.value)
            if np.linalg.norm(gaps[known]) > _MOST_APART * np.linalg.norm(first.value[known]):
                refusal = Refusal(f"and its other formula {name_of(formula)} give different values for {name}")
                raise refusal.at(origin_of_function(formula))


def _ordinary(reference: Reference, step: Step, rng: np.random.Generator) -> Array:
    fmt, tensor = STORAGE[step.fmt], reference.tensors.get(step.options[0])
    if tensor and tensor.between:
        return encode(np.clip(rng.standard_normal(step.shape), *tensor.between).round(0 if fmt.integer else 9), fmt)
    return np.zeros(step.shape, fmt.dtype) if fmt.integer else encode(rng.standard_normal(step.shape), fmt)
