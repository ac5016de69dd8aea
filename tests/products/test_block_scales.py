"""A product with block scales may scale each block's sum, or its elements first, in any format."""

import ml_dtypes
import numpy as np
import pytest

from tests import strict
from tests.products.quantised import spread

NARROW = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu]


def elements_first(a, b, scale_a, scale_b):
    with np.errstate(all="ignore"):
        return (a.astype(np.float32) * spread(scale_a, (1, 32), a.shape)) @ (
            b.astype(np.float32) * spread(scale_b, (32, 1), b.shape)
        )


def passes(c, operands):
    return strict.check("gemm", c.astype(ml_dtypes.bfloat16), **operands).ok


@pytest.mark.parametrize("dtype", NARROW)
def test_an_element_may_overflow_when_it_is_scaled(dtype):
    operands = {
        "a": np.full((1, 64), ml_dtypes.finfo(dtype).max, dtype),
        "b": np.full((64, 1), 2.0**-8, dtype),
        "scale_a": np.full((1, 2), 2.0**127 / float(ml_dtypes.finfo(dtype).max) * 2, np.float32),
        "scale_b": np.full((2, 1), 2.0**-20, np.float32),
    }
    c = elements_first(**operands)
    assert np.isposinf(c).all() and passes(c, operands)


@pytest.mark.parametrize("dtype", NARROW)
def test_an_error_of_two_percent_still_fails(dtype):
    rng = np.random.default_rng(0)
    operands = {name: rng.uniform(0.25, 4, shape).astype(dtype) for name, shape in (("a", (8, 64)), ("b", (64, 8)))}
    operands |= {"scale_a": rng.uniform(0.5, 2, (8, 2)), "scale_b": rng.uniform(0.5, 2, (2, 8))}
    operands |= {name: operands[name].astype(np.float32) for name in ("scale_a", "scale_b")}
    c = elements_first(**operands)
    assert passes(c, operands) and not passes(c * 1.02, operands)
