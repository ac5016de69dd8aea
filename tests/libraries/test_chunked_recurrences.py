"""A chunked delta rule keeps the rounding errors that the recurrence erases with its state."""

import pytest

import auditor

torch = pytest.importorskip("torch")

from zoo.tensor_core.references import delta_rule  # noqa: E402
from zoo.tensor_core.scans import DeltaRule  # noqa: E402


def severity(width, rate, factor=1):
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(2, 24, size, generator=generator).bfloat16() for size in (width, width, 64))
    beta, state = torch.full((2, 24), rate).bfloat16(), 1000 * torch.randn(2, width, 64, generator=generator)
    out, last = DeltaRule(q, k, v, beta, state).run()
    return auditor.check(delta_rule, (out * factor, last), q, k, v, beta, state).severity


@pytest.mark.parametrize("width, rate", [(1, 1.0), (2, 1.0), (16, 0.5)])
def test_its_errors_are_minor_however_little_of_the_state_is_left(width, rate):
    assert severity(width, rate) == "minor"


def test_two_percent_on_top_of_them_is_not():
    assert severity(16, 0.5, factor=1.02) in ("wrong", "precision")
