"""Each field of a contract admits a result that the default rejects, and still rejects a worse one."""

import numpy as np
import pytest

from auditor.ops.tracing.operations import products, reductions
from oracles.contract import Contract
from oracles.programs.program import Origin
from tests.programs.judging import BF16, F16, F32, F64, enclosure, held, inside

TINY = 2.0**-130


def total(x):
    return reductions.total(x)


def dot(a, b):
    return products.matmul(a, b)


def named_sum(x):
    x.builder.at(Origin("sum", "reference+1"))
    return total(x)


CASES = {
    "accumulate": (Contract(accumulate="float16"), total, [held([2048, 1, 1])], 2048, 2000),
    "accumulate, range": (Contract(accumulate="float16"), total, [held([6e4, 6e4])], np.inf, 6e4),
    "accumulate_bits": (Contract(accumulate_bits=14), dot, [held([2**14, 1]), held([1, 1])], 2**14, 2**14 - 20),
    "inputs": (Contract(inputs="tf32"), dot, [held([1 + 2**-10 - 2**-20]), held([1])], 1, 1 - 2**-9),
    "inputs, scaled": (
        Contract(inputs="tf32"),
        lambda a, b, c: dot(a * c, b),
        [held([1 + 2**-10 - 2**-20]), held([1]), held(1.9 / (1 + 2**-10))],
        1.9 / (1 + 2**-10),
        1.89,
    ),
    "inputs, stored": (Contract(inputs="bfloat16"), lambda x: x + 1, [held(257)], 257, 255),
    "scalars": (Contract(scalars="bfloat16"), lambda x: x * 1027, [held(1)], 1032, 1040),
    "subnormals": (Contract(subnormals="flush"), lambda x: x * 2.0**100, [held(TINY)], 0, -1),
    "subnormals, result": (Contract(subnormals="flush"), lambda x: x * x, [held(2.0**-65)], 0, 2.0**-120),
    "rounding": (Contract(rounding="any"), lambda x: x.to(BF16), [held(256.5)], 258, 260),
    "extra_roundings": (
        Contract(extra_roundings=1, intermediates="accumulator"),
        total,
        [held([2048, 1, -2048], F16)],
        0,
        -4,
    ),
    "saturate": (Contract(saturate=True), lambda x: x.to(F16).to(F32) + 1, [held(1e6)], 65505, 6e4),
    "exp_ulps": (Contract(exp_ulps=64), lambda x: x.apply("exp"), [held(0)], 1 + 2.0**-17, 1 + 2.0**-16),
    "narrowed to": (Contract(narrowed="reference+1 sum to bfloat16"), named_sum, [held([256, 0.5])], 256, 255),
    "narrowed in": (Contract(narrowed="reference+1 * in bfloat16"), named_sum, [held([256, 1, -256])], 0, -9),
}
"""The contract, the reference, its inputs, a result that needs the contract, and one that it does not excuse."""


@pytest.mark.parametrize("name", CASES)
def test_a_field_admits_what_it_says_and_no_more(name):
    contract, reference, arrays, legal, wrong = CASES[name]
    x = enclosure(reference, *arrays, contract=contract)
    assert inside(x, legal) and not inside(x, wrong)
    assert not inside(enclosure(reference, *arrays), legal)


def test_intermediates_may_be_held_to_the_accumulator():
    arrays = held(256, BF16), held(1, BF16)
    assert inside(enclosure(lambda a, b: a + b - a, *arrays), [0, 1]).all()
    strict = enclosure(lambda a, b: a + b - a, *arrays, contract=Contract(intermediates="accumulator"))
    assert strict.low == strict.high == 1


def test_a_narrowing_holds_only_for_the_call_that_it_names():
    def beside_another_sum(x):
        x.builder.at(Origin("sum", "reference+2"))
        zero = total(x * 0)
        return named_sum(x) + zero

    for reference, narrowed in ((beside_another_sum, "reference+2 sum"), (named_sum, "reference+1 mean")):
        contract = Contract(narrowed=f"{narrowed} to bfloat16")
        assert not inside(enclosure(reference, held([256, 0.5]), contract=contract), 256)


def test_a_directed_overflow_may_leave_a_finite_value():
    x = enclosure(lambda x: x * x * 2.0**-100, held(2.0**100), contract=Contract(rounding="any"))
    assert inside(x, F32.largest * 2.0**-100)


def test_a_coarser_accumulator_does_not_excuse_the_reference_from_its_own_range():
    x = enclosure(lambda x: x * x, held(2.0**-13, F16), contract=Contract(accumulate="bfloat16"))
    assert inside(x, 0)


def test_neither_a_wider_reference_nor_a_wider_accumulator_tightens_a_step():
    x = enclosure(
        lambda x: total(x.to(F64)).to(F32), held([2**24, 1, -(2**24)]), contract=Contract(accumulate="float64")
    )
    assert inside(x, [0, 1]).all()


def test_an_infinity_may_meet_a_reciprocal_that_was_flushed():
    def reference(a, b):
        return (-a / b).apply("exp")

    assert inside(enclosure(reference, held(np.inf), held(2.0**127), contract=Contract(subnormals="flush")), np.nan)
    assert not inside(enclosure(reference, held(np.inf), held(2.0**127)), np.nan)
