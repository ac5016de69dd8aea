"""The result of a reference that no program describes. All that is known of it was measured by running it."""

import math
from typing import Any

import numpy as np

from oracles.programs.enclosure import Enclosure
from oracles.programs.noise.runs import FINE, Noisy
from oracles.programs.noise.steps import Site
from oracles.programs.primitives.families import pointwise, same
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding

_DEVIATIONS = 12


def _noisy(at: Site, true: Noisy, spread: Noisy) -> Noisy:
    sizes: Any = at.backend.finite(spread.true) * math.sqrt(3)
    return Noisy(at.runs.voided(at.runs.shaken(true.true, at.key(), FINE, sizes), spread.true != spread.true))


@pointwise("estimate", lambda true, spread: true, same, "measured", noise=_noisy, derivative=None, effect="passes")
def estimate(rounding: Rounding, step: Step, true: Enclosure, spread: Enclosure) -> Enclosure:
    """A true value, and the standard deviation that rounding gives it. Where that is NaN, anything is legal."""
    reach = _DEVIATIONS * np.nan_to_num(spread.value)
    low, high = true.value - reach, true.value + reach
    return Enclosure.between(true.value, low, high if reach.any() else low).voided(np.isnan(spread.value))
