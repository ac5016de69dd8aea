"""What two findings of one run have in common, if they are one bug that was met in two ways.

A bug that also needs particular values shows at few of the sizes that it spoils, so the bounds that are found from one
minimal case may be too narrow. Only such conditions give way. A layout or a tile marks a bug of its own.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from auditor.engine.causes.conditions import values_text
from auditor.engine.causes.features import meets, without
from auditor.engine.causes.quantities import evaluated, terms, values_in
from auditor.engine.causes.relations import FEW, SOME_SIZES, text_of
from auditor.engine.causes.value_classes import VALUE_CLASSES, WITHIN
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import Condition, Feature
from auditor.model.saved import Saved
from auditor.ops.case import Case
from auditor.targets.target import ALONGSIDE, INVALID
from strategies.settings import SETTING

_SPECIAL = "special"
_NEARLY_EQUAL = 1.25
"""An axis that neither finding names is taken for their cause only if its two lengths are within this ratio."""


def shared_conditions(experiment: Experiment, one: Saved, other: Saved) -> list[Condition] | None:
    """The conditions that both cases meet, and pass without. None if they may be two bugs."""
    cases, stated = (one.case, other.case), [*one.cause.conditions, *other.cause.conditions]
    unmet = [x for x in stated if not all(meets(case, x) for case in cases)]
    # Beside a NaN that both need, a pattern of sizes may only be how a library chooses its kernel.
    special = all(any(_family(x.any_of[0]) == _SPECIAL for x in each.cause.conditions) for each in (one, other))
    if not all(_may_be_too_narrow(x) or (special and x.any_of[0].kind == "size") for x in unmet):
        return None
    shared: list[Condition] = []
    met = [x for x in stated if x not in unmet]
    for each in (*_sizes(cases, [], _compound_axes(cases)), *met, *_widened(cases, unmet)):
        is_new = not any(_subjects(each) <= _subjects(x) for x in shared)
        if is_new and all(experiment.passes(without(case, each, experiment.space)) for case in cases):
            shared.append(each)
    if any(not x.minor for x in shared):
        return shared
    apart = one.cause.outputs and set(one.cause.outputs).isdisjoint(other.cause.outputs)
    # The conditions of a slight error may only say where it crosses the limit.
    slight = all(x.cause.severity == "precision" for x in (one, other))
    # A finding that would have explained the other's case, had it named one more output, is the same bug.
    general = (x.cause for x in (one, other) if x.cause.conditions and not x.cause.slight)
    nested = any(set(x.conditions) <= set(met) and len(shared) >= len(x.conditions) for x in general)
    return None if apart or not (slight or nested or all(x.minor for x in stated)) else shared


def _may_be_too_narrow(condition: Condition) -> bool:
    return condition.minor or all(map(_is_a_bound, condition.any_of))


def _is_a_bound(feature: Feature) -> bool:
    if feature.kind == "size":
        return not (feature.tile or feature.period or feature.not_power_of_two or feature.edge)
    is_parameter = feature.kind == "choice" and feature.subject not in (ALONGSIDE, INVALID, SETTING)
    return is_parameter or feature.kind == "cost" or bool(_family(feature))


def _family(feature: Feature) -> str:
    """Whether it is a class of values "above" or "below" some size, or one of NaN and Inf."""
    if feature.kind != "values":
        return ""
    return _SPECIAL if feature.detail in ("nan", "inf") else VALUE_CLASSES[feature.detail].threshold


def _subjects(condition: Condition) -> set[tuple[str, str]]:
    return {
        (_family(x) or (x.detail if x.kind == "values" else x.kind), name)
        for x in condition.any_of
        for name in terms(x.subject)
    }


def _compound_axes(cases: Sequence[Case]) -> list[str]:
    """The axes that are sums or products of sizes, such as "queries+past", and are about as long in each case."""
    axes = dict.fromkeys(axis for name in cases[0].operands for axis in cases[0].axes(name))
    compound = (x for x in axes if len(terms(x)) > 1 and all(name in case.dims for name in terms(x) for case in cases))
    return [x for x in compound if max(lengths := _lengths(cases, x)) <= _NEARLY_EQUAL * min(lengths)]


def _lengths(cases: Sequence[Case], subject: str) -> list[int]:
    return [int(max(np.ravel(evaluated(subject, partial(values_in, case))), default=0)) for case in cases]


def _sizes(cases: Sequence[Case], features: Sequence[Feature], subjects: Sequence[str]) -> Iterator[Condition]:
    for subject in subjects:
        least = min(*_lengths(cases, subject), *(x.least for x in features if x.subject == subject))
        if least > FEW:
            yield Condition(text_of(feature := Feature("size", subject, least=least)) + SOME_SIZES, (feature,))


def _widened(cases: Sequence[Case], unmet: Sequence[Condition]) -> Iterator[Condition]:
    """Lower bounds, and alternatives among a parameter's values or among operands that hold values of one family."""
    features = [x for each in unmet for x in each.any_of]
    yield from _sizes(cases, features, list(dict.fromkeys(x.subject for x in features if x.kind == "size")))
    groups = [[x for x in features if _family(x) == way] for way in ("above", "below", _SPECIAL)]
    for group in filter(None, groups):
        widest = [
            x for x in group if not any(y.subject == x.subject and y.detail in WITHIN.get(x.detail, ()) for y in group)
        ]
        if all(meets(case, Condition("", tuple(widest))) for case in cases):
            yield Condition(values_text(widest := list(dict.fromkeys(widest)), cases[0]), tuple(widest))
    for name in dict.fromkeys(x.subject for x in features if x.kind == "choice"):
        group = list(dict.fromkeys(x for x in features if x.subject == name))
        if all(meets(case, Condition("", tuple(group))) for case in cases):
            yield Condition(f"{name} = {' or '.join(x.detail for x in group)}", tuple(group))
