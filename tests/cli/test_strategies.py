import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import auditor

SMALL = dict.fromkeys("mnk", (1, 4))


@settings(max_examples=5, deadline=None, database=None)
@given(st.data())
def test_one_optional_argument_or_fill_needs_no_list(data):
    operands = data.draw(auditor.strategies.operands("gemm", optional="alpha", fills="ones", limits=SMALL))
    assert list(operands) == ["a", "b", "alpha"] and (operands["a"] == 1).all()


def test_a_narrowing_has_no_special_values():
    with pytest.raises(auditor.UsageError, match="tf32 is a narrowing"):
        auditor.strategies.special_values("tf32")
