"""Calling the cases that pass once more, in other settings."""

from collections import Counter
from collections.abc import Iterator

from auditor.engine.judge.trial import Trial
from auditor.engine.search.coverage import Coverage
from auditor.engine.search.findings import Findings
from auditor.ops.case import Case
from auditor.targets.call import invalid_argument
from auditor.targets.companions import NEEDING_ONE
from auditor.targets.target import ALONGSIDE
from strategies.settings import DIRTY, FRESH_COMPILE, SETTINGS, SIDE_STREAM

_COMPILED_AFRESH, _LEAST_COMPILED = 4, 1 << 12


class Settings:
    def __init__(self, findings: Findings, coverage: Coverage) -> None:
        self._findings, self._coverage, self._runner = findings, coverage, findings.known.runner
        self._open = [name for name in self._runner.target.settings if name in SETTINGS]
        self._passes = Counter[str]()
        self._to_compile: dict[tuple[object, ...], Case] = {}

    def follow(self, plain: Trial, is_ordinary: bool) -> None:
        """Try a case that has passed in each setting whose turn it is.

        Sums of ordinary values are inexact, so only those show another order of adding. They get every promise.
        """
        case = plain.case
        unusual = any(layout.is_spread_out for layout in case.layouts.values())
        if unusual or invalid_argument(case) or case.params.get(ALONGSIDE) or not all(case.sizes.values()):
            return
        for name in self._due(case, is_ordinary):
            if name != SIDE_STREAM or case.setting == DIRTY:  # as its memory is, on a side stream
                self._try(case.in_setting(name), plain)
        if case.cost >= _LEAST_COMPILED and min(case.dims.values(), default=0) > 1:
            longest, orders = max(case.dims, key=case.dims.__getitem__), (x.order for x in case.layouts.values())
            self._to_compile.setdefault((case.is_large, longest, any(orders)), case)

    def compile_afresh(self) -> None:
        """This comes last, since it drops the code that every other case has used."""
        chosen, self._to_compile = self._to_compile.values(), {}
        large, small = ([case for case in chosen if case.is_large == kind] for kind in (True, False))
        for case in (*small[:_COMPILED_AFRESH], *large[: _COMPILED_AFRESH // 2]):
            if FRESH_COMPILE in self._open:
                self._try(case.in_setting(FRESH_COMPILE), None)

    def _due(self, case: Case, is_ordinary: bool) -> Iterator[str]:
        for name in [name for name in self._open if SETTINGS[name].every]:
            every, turn = SETTINGS[name].every, self._passes[name]
            self._passes[name] += 1
            is_promised = self._runner.target.is_held_to_bits(name) and (case.is_large or (is_ordinary and every <= 2))
            if (is_promised or turn % every == 0) and (
                name not in NEEDING_ONE or self._runner.second_call(case.in_setting(name))
            ):
                yield name

    def _try(self, case: Case, plain: Trial | None) -> None:
        findings = self._findings
        trial = self._runner.run(case, findings.known.relaxed if case.is_large else None)
        if trial.is_plain or (trial.declined or "").endswith("needs a GPU"):
            self._open.remove(case.setting)
        elif not trial.declined:
            self._coverage.add_setting(case.setting)
            if not (plain and _is_alike(trial, plain)):
                trial = trial.under(findings.known.contract)
            if trial.is_red:
                findings.consider(trial)
                if findings.has_one_in(case.setting):
                    self._open.remove(case.setting)


def _is_alike(trial: Trial, plain: Trial) -> bool:
    return all(x.tobytes() == (plain.got or {})[name].tobytes() for name, x in (trial.got or {}).items())
