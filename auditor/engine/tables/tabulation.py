"""Making a function's tables: of a small format from ordinary cases, and of float32 by screening."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from auditor.engine.judge.trial import Trial
from auditor.engine.tables.figures import Figures, figures_of
from auditor.engine.tables.function import Function
from auditor.engine.tables.screening import Screened, Setup
from auditor.model.cause import VALUES
from auditor.model.table import Table
from auditor.ops.case import Case
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.formats.rounding import decode
from oracles.measured.accuracy import errors_of
from oracles.programs.pointwise import at_length

_FIRST_DOUBTS = 1 << 14
"""The host judges so many of a call's doubted results first. It judges the rest only if none of those is wrong."""
_MOST_LOST_CALLS = 4
_LEAST_SCREENED = 1 << 16
_GATHERED = 1 << 12
"""Wrong values are gathered in a case of this size, which is enough to reach a kernel's vector loop."""


class Tabulation:
    def __init__(self, function: Function, contract: Contract) -> None:
        self.function, self.contract = function, contract
        self.calls = 0
        """How many calls were screened."""
        self._figures: dict[str, Figures] = defaultdict(Figures)
        self._seconds = 0.0
        self._setup = Setup(function.runner.target.source, function.blank, function.argument, contract)

    def tables(self) -> list[Table]:
        """One for each output, unless no call gave a result."""
        return [self.function.table(name, each, self.contract, self._seconds) for name, each in self._figures.items()]

    def add(self, codes: range, trial: Trial | None) -> None:
        """Count the case of some codes, unless the search changed it to avoid a known crash."""
        function = self.function
        if not (trial and trial.got) or not function.holds(trial.case, codes):
            return
        started, program = time.monotonic(), at_length(function.program, len(codes))
        inputs = {name: decode(x).ravel()[: len(codes)] for name, x in trial.case.operands.items()}
        for output, stored in trial.got.items():
            got = decode(stored).ravel()[: len(codes)]
            with HOST.scope():
                errors = errors_of(HOST, program, output, inputs, got, self.contract)
            self._figures[output].merge(figures_of(HOST, errors, got, codes, function.fmt))
            if output in trial.wrong_outputs:
                self._figures[output].merge(function.judged(output, np.asarray(codes), got, self.contract))
        self._seconds += time.monotonic() - started + trial.seconds

    def screen(self, progress: Callable[[float], None], examine: Callable[[Case], Trial]) -> Iterator[str]:
        """Run every code, with the results screened where they lie. Yields the reason for each call that is lost.

        Such a call is given to `examine` as an ordinary case, so that a crash or an exception becomes a finding.
        """
        function, lost = self.function, 0
        if function.capacity < _LEAST_SCREENED:
            yield f"a float32 table needs {_LEAST_SCREENED:,} elements a call, but its limit is {function.capacity:,}"
            return
        for done, codes in enumerate(function.calls()):
            progress(done / function.call_count)
            started = time.monotonic()
            reason = self._screen(codes)
            self._seconds += time.monotonic() - started
            self.calls += not reason
            if reason:
                yield f"a call of its float32 table failed: {reason}"
                examine(function.case(codes))
                if (lost := lost + 1) == _MOST_LOST_CALLS:
                    return

    def failures(self) -> list[Trial]:
        """For each output with wrong values: a trial that shows them.

        They are first tried together in a small case. A kernel that is wrong only in a large one gets a whole call
        again. If that passes too, the failure comes and goes, and the trial holds the results that were seen.
        """
        function, runner, trials = self.function, self.function.runner, []
        for output, figures in self._figures.items():
            if not figures.failures:
                continue
            codes, got = map(np.array, zip(*figures.failures.values(), strict=True))
            whole = next(each for each in function.calls() if int(codes[0]) in each)
            for held, count in ((codes, _GATHERED), (whole, None)):
                if VALUES in (trial := runner.run(function.case(held, count), self.contract)).faults:
                    break
            else:
                seen = dict(trial.got or {})
                if output not in seen:
                    trials.append(trial)
                    continue
                seen[output] = seen[output].copy()
                seen[output].flat[codes[0] - whole.start] = got[0]
                trial = Trial(trial.case, got=seen).under(self.contract)
            trials.append(trial)
        return trials

    def _screen(self, codes: range) -> str | None:
        runner = self.function.runner
        for most in (_FIRST_DOUBTS, len(codes)):
            if isinstance(found := runner.kernel.screen(self._setup, codes, most, runner.timeout), str):
                return found
            settled = {output: self._settled(output, each) for output, each in found.items()}
            if all(figures.wrong or not figures.unsettled for figures in settled.values()):
                break
        for output, figures in settled.items():
            self._figures[output].merge(figures)
        return None

    def _settled(self, output: str, screened: Screened) -> Figures:
        """The host judges what was doubted. It also judges the worst result, as a check on the screening."""
        figures, codes, got = screened.figures, screened.codes, screened.got
        figures.unsettled = screened.count - len(codes)
        if figures.errors and figures.worst[1] not in codes:
            codes, got = np.append(codes, figures.worst[1]), np.append(got, figures.worst[2])
        figures.merge(self.function.judged(output, codes, got, self.contract))
        return figures
