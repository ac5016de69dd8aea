"""Finding the fewest earlier calls after which a case fails in a fresh process."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.ops.case import Case
from oracles.contract import Contract

_SECONDS = 60.0
"""Each try starts a process, which takes seconds where a large library has to load."""
_CHEAP_CALLS = (64, 4096)
_CONFIRMATIONS = 2

Calls = tuple[Case, ...]


def with_earlier_calls(runner: CaseRunner, contract: Contract, symptom: str, failure: Trial) -> Trial | None:
    """The failure again, from a fresh process, with only the `history` that it needs. None if no history brings it."""
    deadline, best = time.monotonic() + _SECONDS, None

    def fails_after(calls: Calls) -> bool:
        nonlocal best
        if time.monotonic() > deadline and best:
            return False
        trial = runner.run_elsewhere(failure.case, contract, calls)
        best = replace(trial, history=calls) if symptom in trial.faults else best
        return symptom in trial.faults

    # Shrinking has left many small calls behind, and one of those makes the clearer story.
    cheap = (tuple(each for each in failure.history if each.cost <= most) for most in _CHEAP_CALLS)
    candidates = dict.fromkeys([(failure.case,), *cheap, failure.history])
    if not (calls := next((calls for calls in candidates if calls and fails_after(calls)), None)):
        return None
    calls = _fewest(calls, fails_after)
    for at in range(len(calls)):
        while plainer := next(
            (x for x in _plainer(calls[at], runner) if fails_after((*calls[:at], x, *calls[at + 1 :]))), None
        ):
            calls = (*calls[:at], plainer, *calls[at + 1 :])
    # A failure that merely comes and goes could have led here by luck.
    repeats = ((each, runner.run_elsewhere(failure.case, contract, each)) for each in [calls, ()] * _CONFIRMATIONS)
    return best if all((symptom in trial.faults) == bool(each) for each, trial in repeats) else None


def _fewest(calls: Calls, fails_after: Callable[[Calls], bool]) -> Calls:
    """Delta debugging: leave out halves of the calls, then quarters, and so on."""
    size = (len(calls) + 1) // 2
    while len(calls) > 1:
        without = (calls[:start] + calls[start + size :] for start in range(0, len(calls), size))
        if fewer := next((each for each in without if each and fails_after(each)), None):
            calls, size = fewer, min(size, (len(fewer) + 1) // 2)
        elif size == 1:
            break
        else:
            size = (size + 1) // 2
    return calls


def _plainer(call: Case, runner: CaseRunner) -> Iterator[Case]:
    """A few bold steps, each of which makes a call simpler."""
    layouts = {name: slot.freedom.plain for name, slot in runner.space.slots.items()}
    params = {name: param.plain for name, param in runner.space.params.items()}
    if (plain := replace(call, layouts=layouts, params=params)).digest != call.digest:
        yield plain
    for dim, size in call.dims.items():
        sizes = runner.space.dims[dim]
        for smaller in dict.fromkeys([sizes.fit(1), sizes.fit(size // 2 + 1)]):
            if smaller < size:
                yield call.op.take(call, dim, np.arange(smaller))
    ones = call
    for name in call.numeric:
        ones = ones.with_values(name, 1.0)
    if ones.digest != call.digest:
        yield ones
