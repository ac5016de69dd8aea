"""Whether a kernel keeps more memory or more open files with each call."""

from dataclasses import replace

import numpy as np

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Fault, Trial
from auditor.model.cause import LEAK
from auditor.ops.case import Case

_CALLS = 25
_LEAST_BYTES = 1 << 17
"""Less than this a call could be an allocator's own doing."""


def repeated(runner: CaseRunner, case: Case) -> Trial:
    """One case, called over and over. The median growth ignores a cache that fills, and a process that is replaced."""
    *_, trial = trials = [runner.observe(case) for _ in range(_CALLS)]
    files, size = np.median(np.diff([each.held for each in trials], axis=0), axis=0).tolist()
    kept = [f"{files:.0f} more open file{'s' * (files >= 1.5)}"] * (files >= 1)
    kept += [f"{size / 1e6:.3g} MB more memory"] * (size >= _LEAST_BYTES)
    message = f"it kept {' and '.join(kept)} after each call, as the median of {_CALLS} identical ones"
    return replace(trial, faults=trial.faults | {LEAK: Fault("leak", message)}) if kept else trial
