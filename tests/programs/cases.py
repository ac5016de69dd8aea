"""A small program for each primitive, and random compositions of them."""

import os

from auditor.ops.tracing.builder import INDEX
from auditor.ops.tracing.operations import elementwise, indexing, moves, products, reductions
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.primitives.functions import FUNCTIONS
from tests.programs.judging import (
    BF16,
    F16,
    F32,
    F64,
    held,
)

SEED = int(os.environ.get("AUDITOR_TEST_SEED", 0))
SHAPE = (3, 3)
INT8, UINT8 = STORAGE["int8"], STORAGE["uint8"]
NARROWEST = "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"


def applying(name):
    return lambda x, y: x.apply(name)


def of_integers(name):
    return lambda x, y: (x * 20).to(INT8).apply(name, (y * 2).to(INT8))


def scanning(name, *options):
    return lambda x, y: reductions.scan(name, x, -1, *options)


def scattering(name):
    return lambda x, y: indexing.scatter(x, [reductions.argmax(y, -1)], y, name)


def as_bits(x, y):
    return elementwise.bitcast(elementwise.bitcast(x, STORAGE[f"int{x.fmt.bits}"]), x.fmt)


CASES = {
    **{name: applying(name) for name in (*FUNCTIONS, "negate", "absolute", "floor", "truncate")},
    **{name: applying(name) for name in ("round_half_even", "round_half_away")},
    **{name: of_integers(name) for name in ("floor_divide", "shift_left", "shift_right")},
    **{name: of_integers(name) for name in ("bit_and", "bit_or", "bit_xor")},
    **{name: scanning(name) for name in ("cumulative_sum", "cumulative_product", "cumulative_max", "sort")},
    **{name: scattering(name) for name in ("scatter", "scatter_add", "scatter_add_in_place", "scatter_max")},
    "input": lambda x, y: x,
    "constant": lambda x, y: [
        x.like(0.1),
        x.like(-1e9),
        x * 1e-6,
        x + x.builder.constant(held([1, 2, 3], x.fmt), x.fmt),
    ],
    "arange": lambda x, y: x.builder.arange(3).to(x.fmt) * x,
    "widen": lambda x, y: [x.to(F64), (x * 99).to(INDEX).to(UINT8)],
    "narrow": lambda x, y: [x.to(F16), x.to(BF16).to(F32) * y.to(F32), (x * 999).to(INDEX).to(BF16)],
    "quantise": lambda x, y: [x.apply("quantise", fmt=STORAGE[name]).to(y.fmt) * y for name in NARROWEST],
    "to_integer": lambda x, y: (x * 50).to(INT8),
    "bitcast": as_bits,
    "exponent": lambda x, y: elementwise.frexp(x)[1],
    "add": lambda x, y: x + y,
    "multiply": lambda x, y: [x * y, x * x],
    "divide": lambda x, y: x / y,
    "allow": lambda x, y: elementwise.allowing(x, y, 3, F16),
    "matmul": products.matmul,
    "sum": lambda x, y: [reductions.total(x, -1), reductions.mean(x)],
    "less": lambda x, y: x < y,
    "less_or_equal": lambda x, y: x <= y,
    "less_or_tie": elementwise.above,
    "tie": lambda x, y: elementwise.above(x, y).apply("tie", x, y, options=("",)),
    "equal": lambda x, y: x.equals(y),
    "isnan": lambda x, y: elementwise.isnan(x),
    "select": lambda x, y: elementwise.where(x < 0.5, x, y),
    "maximum": elementwise.maximum,
    "max": lambda x, y: reductions.greatest(x, -1),
    "argmax": lambda x, y: [reductions.argmax(x, -1), reductions.argmax(x, 0, first=False)],
    "argsort": lambda x, y: [reductions.argsort(x, -1, stable=stable) for stable in (False, True)],
    "reshape": lambda x, y: x.reshape([-1]),
    "view": lambda x, y: moves.flip(products.transposed(x), [0]),
    "overwrite": lambda x, y: moves.pad(x, [(1, 0, 1)], 2),
    "concatenate": lambda x, y: moves.concatenate([x, y], 1),
    "gather": lambda x, y: [indexing.gather(x, [reductions.argmax(y, -1)]), indexing.gather(x, [y.to(INDEX)])],
}
"""For each primitive, a function of two tensors that uses it."""


def blurred(case):
    """The case on operands that have inherited an error, of many roundings."""
    return lambda x, y, shift: case(x + shift - shift, y + shift - shift)


COMMON = ["add", "add", "multiply", "multiply", "divide", "matmul", "exp", "select", "sum", "narrow"]
SLOW_IN_MPMATH = {"erfinv", "i0", "lgamma", "digamma", "erf", "erfc"}
CONTRACTS = [
    *[Contract()] * 3,
    Contract(subnormals="flush", exp_ulps=8),
    Contract(rounding="any"),
    Contract(saturate=True),
    Contract(intermediates="accumulator"),
    Contract(accumulate="bfloat16"),
    Contract(inputs="tf32", scalars="float16", extra_roundings=2, accumulate_bits=14),
]


def composition(rng, fmt):
    """A function of three tensors, with six outputs."""
    names = sorted(CASES.keys() - SLOW_IN_MPMATH - {"reshape", "overwrite", "concatenate", "gather"})

    def reference(*known):
        known = list(known)
        for _ in range(6):
            results = CASES[rng.choice(COMMON if rng.random() < 0.6 else names)](
                known[-1], known[rng.integers(len(known))]
            )
            result = results[rng.integers(len(results))] if isinstance(results, list) else results
            known.append(moves.broadcast(result.to(fmt), SHAPE))
        return known[3:]

    return reference
