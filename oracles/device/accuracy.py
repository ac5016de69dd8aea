"""The ULP errors of a pointwise program's results, in any array library. They describe, and decide nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oracles.device.library import Library, Tensor
from oracles.device.values import VALUES
from oracles.formats import STORAGE
from oracles.programs.program import Program
from oracles.programs.rules.functions import FUNCTIONS

_ROUNDING = ("add", "multiply", "divide", *FUNCTIONS)
_NUDGE = 2.0**-50
_GOLDEN = (5**0.5 - 1) / 2
_MOST_DOUBT = 0.01
"""An error is measured only if it is known to this share of a ULP, or of itself."""


@dataclass(frozen=True)
class Errors:
    ulps: Tensor
    """Each result's distance from its true value, or −1 where that was not measured."""
    nonfinite: Tensor
    """Where the result is NaN or Inf, and the true value is within the format's range."""


def errors_of(lib: Library, program: Program, output: str, inputs: Mapping[str, Tensor], got: Tensor) -> Errors:
    """The errors where the true value is within the format's range, and float64 gives it well enough."""
    xp, out = lib.xp, STORAGE[program.output(output).fmt]
    if not all(step.primitive in VALUES or not step.args for step in program.steps):
        return Errors(xp.full_like(got, -1.0), got > math.inf)
    true, nudged = (_value(lib, program, output, inputs, nudge) for nudge in (0.0, _NUDGE))
    spacing, error = lib.spacing(true, out), abs(got - true)
    known = (abs(true) <= out.largest) & (abs(nudged - true) <= xp.fmax(spacing, error) * _MOST_DOUBT)
    finite = xp.isfinite(got)
    return Errors(xp.where(known & finite, error / spacing, -1.0), known & ~finite)


def _value(lib: Library, program: Program, output: str, inputs: Mapping[str, Tensor], nudge: float) -> Tensor:
    """An output in float64, with each step that rounds moved by about this share, and no two steps alike.

    A nudge shows how far float64's own rounding could have moved the value, which is far where 1 + erf(x) cancels.
    """
    held: list[Tensor] = []
    for number, step in enumerate(program.steps[: program.outputs[output][0] + 1]):
        if step.primitive == "input":
            value = inputs[step.options[0]]
        elif step.primitive == "constant":
            value = lib.upload(np.asarray(program.constants[step.options[0]], np.float64))
        else:
            value = VALUES[step.primitive](lib, step, *(held[arg] for arg in step.args))
        rounds = nudge and step.primitive in _ROUNDING and not STORAGE[step.fmt].integer
        held.append(value * (1 + nudge * (1 + 4 * (number * _GOLDEN % 1))) if rounds else value)
    return held[-1]
