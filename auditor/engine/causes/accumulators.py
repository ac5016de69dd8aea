"""Dot products as kernels with narrow accumulators compute them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.engine.causes.relaxation import Relaxation
from oracles.arrays import Array, Floats
from oracles.contract import PRESETS, accumulation
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import round_to
from oracles.libraries import PROMOTED
from oracles.measured.evaluation import true_values
from oracles.measured.verdict import Result
from oracles.programs.freedom import input_formats
from oracles.programs.program import Step

_MOST_SPLITS = 64
_ALIGNMENTS = (1, 8, 16, 32, 64, 128)
_FLOAT8_BLOCK, _FLOAT8_BITS = 32, 14


def accumulations(sample: Result, out: str) -> Iterator[tuple[Relaxation, dict[str, Array]]]:
    """A small program's outputs, if its first formula has one matrix product, under each way of adding up its terms."""
    program, used = sample.program, {first for first, *_ in sample.program.outputs.values()}
    for number in reversed(range(len(program.steps))):
        used.update(program.steps[number].args if number in used else ())
    products = [at for at, step in enumerate(program.steps) if "product" in step.kinds and at in used]
    if len(products) != 1:
        return
    step, steps = program.steps[products[0]], list(program.steps)
    steps[products[0]] = Step("input", (), step.shape, step.fmt, ("sums",))
    left, right = (_operand(sample, number) for number in step.args)
    lines = np.broadcast_arrays(left[..., :, None, :], right.mT[..., None, :, :])
    rest, (a, b) = replace(program, steps=tuple(steps)), (x.reshape(math.prod(step.shape), -1) for x in lines)
    for relaxation, sums in _sums(a, b, FORMATS[out].real, accumulation(sample.contract, *input_formats(program)).fmt):
        yield relaxation, true_values(sample.backend, rest, {**sample.inputs, "sums": sums.reshape(step.shape)})


def _operand(sample: Result, number: int) -> Array:
    """A step's values, in the format of the input that they were only moved from, if they were."""
    program, step = sample.program, sample.program.steps[number]
    while step.kinds & {"move", "widening"}:
        step = program.steps[step.args[-1]]
    values = true_values(sample.backend, replace(program, outputs={"": (number,)}), sample.inputs)[""]
    return values.astype(sample.inputs[step.options[0]].dtype if "input" in step.kinds else np.float64)


def _sums(a: Array, b: Array, out: Format, wide: Format) -> Iterator[tuple[Relaxation, Floats]]:
    terms, length = a.astype(np.float64) * b.astype(np.float64), a.shape[1]
    prefixes = np.concatenate([np.zeros((len(terms), 1)), terms.cumsum(axis=1)], axis=1).T
    splits = {math.ceil(length / (n * unit)) * unit for n in range(2, _MOST_SPLITS + 1) for unit in _ALIGNMENTS}
    runs = sorted((run for run in splits | {1 << x for x in range(length.bit_length())} if run < length), reverse=True)
    for fmt in (FORMATS[name] for name in ("float32", "float16", "bfloat16")):
        narrow = Relaxation({"accumulate": fmt.name}, f"accumulates in {fmt}")
        for run in runs if fmt.precision < wide.precision else ():
            parts = np.diff(prefixes[[*range(0, length, run), length]], axis=0)
            rounded = round_to(parts, fmt)
            if fmt == out and len(parts) <= _MOST_SPLITS:
                text = f"rounds partial sums to {fmt} before it adds them up"
                yield Relaxation({"extra_roundings": 1}, text), rounded.sum(axis=0)
            yield narrow, np.add.accumulate(rounded.astype(fmt.dtype))[-1].astype(np.float64)
            if not run & (run - 1) and run > 1:
                yield narrow, _running_total(parts, fmt)
    if all(x.dtype.name.startswith("float8") for x in (a, b)):
        text, run = "accumulates with 14 bits, as float8 tensor cores do", PROMOTED["promote_every"]
        yield Relaxation(PRESETS["hopper-fp8"].changes(), text), _float8_tensor_core(a, b)
        if length > run:
            totals = [_float8_tensor_core(a[:, at : at + run], b[:, at : at + run]) for at in range(0, length, run)]
            yield Relaxation(PROMOTED, f"{text}, for {run} terms at a time"), np.sum(totals, axis=0)


def _running_total(parts: Floats, fmt: Format) -> Floats:
    """Each part is added unrounded, as a tensor core adds a block of products."""
    total = np.zeros(parts.shape[1], fmt.dtype)
    for part in parts:
        total = (part + total.astype(np.float64)).astype(fmt.dtype)
    return total.astype(np.float64)


def _float8_tensor_core(a: Array, b: Array) -> Floats:
    """Each block's products and the total so far are aligned to the greatest exponent, chopped, and added."""
    least = FORMATS[a.dtype.name].least_normal, FORMATS[b.dtype.name].least_normal
    a, b = a.astype(np.float64), b.astype(np.float64)
    exponents = sum(np.frexp(np.maximum(np.abs(x), floor))[1] - 1 for x, floor in zip((a, b), least, strict=True))
    terms, total = a * b, np.zeros(len(a))
    exponents = np.where(terms == 0, -1000, exponents)
    for at in range(0, a.shape[1], _FLOAT8_BLOCK):
        block = slice(at, at + _FLOAT8_BLOCK)
        top = np.maximum(exponents[:, block].max(axis=1), np.where(total == 0, -1000, np.frexp(total)[1] - 1))
        grid = np.ldexp(1.0, top + 1 - _FLOAT8_BITS)
        total = (np.trunc(terms[:, block] / grid[:, None]).sum(axis=1) + np.trunc(total / grid)) * grid
        grid = np.ldexp(1.0, np.frexp(total)[1] - _FLOAT8_BITS)
        total = np.trunc(total / grid) * grid
    return total
