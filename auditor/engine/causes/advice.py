"""What to declare, if a kernel's arithmetic is meant, or if it was never meant to take some cases."""

import math

import numpy as np

from auditor.engine.causes.similar_cases import ordinary_cases
from auditor.engine.causes.simulations import hides_errors
from auditor.engine.causes.value_classes import MINUTE, huge_from
from auditor.engine.judge.excuses import EXTREME
from auditor.engine.judge.measured import result_of
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import VALUES, Cause, Condition, Feature
from auditor.ops.case import Case
from oracles.contract import Contract
from strategies.settings import MASKED

NO_LINE = "no line is offered to accept this, since it would let an error of 2% pass too"


def line_to_accept(runner: CaseRunner, case: Case, contract: Contract, cause: Cause) -> str | None:
    """The line that allows a cause's arithmetic, unless an ordinary result that is 2% off would pass under it."""
    if not cause.relaxation:
        return None
    relaxed = cause.relaxed(contract)
    for each in filter(None, map(runner.traced, ordinary_cases(Experiment(runner, contract, VALUES), case))):
        blank = {name: np.zeros(each.shape(name), each.format_of(name).dtype) for name in each.signature.outputs}
        if (result := result_of(each, blank, contract)) and hides_errors(result, each.op.specific(each, relaxed)):
            return None
    return relaxed.declaration()


def declaration_to_avoid(cause: Cause, case: Case) -> str | None:
    """Keywords of `auditor.target` that rule out one condition of an exception, or of a failure on edge values."""
    if cause.excuse == "range" or (cause.severity == "minor" and not cause.excuse and case.setting != MASKED):
        return f"magnitudes=(0, {_power(EXTREME)})"
    if cause.severity == "edge":
        return _without(next(each for each in cause.conditions if all(x.edge for x in each.any_of)), case)
    if not cause.symptom.startswith("exception") or cause.rate is not None:
        return None
    conditions = (each.any_of for each in cause.conditions if not each.minor)
    keywords = ({_keyword(feature) for feature in features} for features in conditions)
    return next((each.pop() for each in keywords if len(each) == 1 and None not in each), None)


def _without(condition: Condition, case: Case) -> str:
    classes = dict.fromkeys(feature.detail for feature in condition.any_of)
    keywords = [_keyword(feature) for feature in condition.any_of if feature.kind == "size"]
    if specials := [f'"{name}"' for name in ("nan", "inf", "subnormal") if name in classes]:
        keywords.append(f"without=[{', '.join(specials)}]")
    if classes.keys() & {"huge", "minute"}:
        holders = (x.subject for x in condition.any_of if x.detail == "huge" and x.subject in case.operands)
        most = min((huge_from(case.format_of(name).real) for name in holders), default=2.0**16)
        ends = _power(MINUTE) if "minute" in classes else "0", _power(most) if "huge" in classes else "None"
        keywords.append(f"magnitudes=({', '.join(ends)})")
    return ", ".join(filter(None, keywords))


def _power(size: float) -> str:
    return f"2**{math.log2(size):.0f}"


def _keyword(feature: Feature) -> str | None:
    if feature.kind == "layout":
        return f'layouts={{"{feature.subject}": "contiguous"}}' if feature.subject else 'layouts="contiguous"'
    if feature.kind != "size" or feature.period or feature.not_power_of_two or not feature.subject.isidentifier():
        return None
    if feature.tile:
        return f'multiple_of={{"{feature.subject}": {feature.tile}}}'
    if feature.most is None:
        return f'limits={{"{feature.subject}": (0, {feature.least - 1})}}' if feature.least > 2 else None
    return f'limits={{"{feature.subject}": ({feature.most + 1}, None)}}' if feature.least <= 1 else None
