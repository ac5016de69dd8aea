"""Whether a kernel keeps more memory or more open files with each call."""

from dataclasses import replace
from itertools import pairwise

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Fault, Trial
from auditor.model.cause import LEAK
from auditor.ops.case import Case

_ROUNDS, _CALLS = 4, 6
_LEAST_BYTES = 1 << 17
"""Less than this a call could be an allocator's own doing."""


def repeated(runner: CaseRunner, case: Case) -> Trial:
    """One case, called over and over. It has a fault only if what the process holds grows in every round."""
    rounds = [[runner.observe(case) for _ in range(_CALLS)][-1] for _ in range(_ROUNDS + 1)]
    trial, held = rounds[-1], [each.held for each in rounds]
    files, size = (min(after[at] - before[at] for before, after in pairwise(held)) / _CALLS for at in range(2))
    kept = [f"{files:.0f} more open file{'s' * (files >= 1.5)}"] * (files >= 1)
    kept += [f"{size / 1e6:.2g} MB more memory"] * (size >= _LEAST_BYTES)
    message = f"it kept {' and '.join(kept)} after each of {_ROUNDS * _CALLS} identical calls"
    return replace(trial, faults=trial.faults | {LEAK: Fault("leak", message)}) if kept else trial
