"""The size of a value from which a failure shows."""

import re

import numpy as np

from auditor.engine.causes.value_classes import VALUE_CLASSES
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import Feature
from auditor.ops.case import Case
from oracles.formats.rounding import decode

_CLOSE = 1 / 64
"""The threshold is found to within this many powers of two."""


def threshold_text(experiment: Experiment, case: Case, feature: Feature) -> str | None:
    """Scale an operand's values of one class towards 1 until the case passes, and say where that is."""
    kind, name = VALUE_CLASSES[feature.detail], feature.subject
    if name not in case.numeric or case.overwritten(name):
        return None
    values = decode(case.operands[name])
    where = kind.has(values, case.format_of(name).real)
    if not where.any():
        return None
    furthest = np.max if kind.threshold == "above" else np.min
    own = failing = float(np.log2(furthest(np.abs(values[where]))))

    def scaled(power: float) -> Case:
        return case.with_values(name, values * 2.0 ** ((power - own) / 2) * 2.0 ** ((power - own) / 2), where)

    if not experiment.passes(scaled(passing := 0.0)):
        return None
    while abs(failing - passing) > _CLOSE:
        middle = (failing + passing) / 2
        failing, passing = (middle, passing) if experiment.fails(scaled(middle)) else (failing, middle)
    size = f"{2**failing:.0f}" if 3 < failing < 16 else re.sub(r"e\+?(-?)0*", r"e\1", f"{2**failing:.2g}")
    return f"{name} holds a {'nonzero ' * (own < 0)}value of size about {size} or {'more' if own > 0 else 'less'}"
