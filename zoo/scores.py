"""Holding an audit's findings against a faulty kernel's labels, and against cases that the audit did not see."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import auditor
from auditor.engine.causes.features import meets
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.processes.kernel_client import InProcess
from auditor.model.case_files import load
from auditor.targets.declare import declaration_of
from strategies.recipes import recipes
from strategies.rounds import scatter
from strategies.space import Recipe, product_of
from zoo.labels import FAULTS, STRICT

GRADES = ("right", "vague", "wrong")
"""A vague cause leaves out something that the label has. A wrong one names a relaxation that is not the fault, or
states a condition that is false or superfluous."""

_OTHER_SEED = 987_654_321
_MOST_COST = 1 << 19
_OTHER_VALUES = 24
_VALUE_WORDS = {
    **dict.fromkeys(["huge", "large", "minute", "tiny"], ("range",)),
    "subnormal": ("range", "subnormal"),
    "old": ("beta=0",),
}


@dataclass
class Score:
    findings: int = 0
    size: float = 0.0
    """The largest finding's product of dimensions, over the least that fails."""
    cause: str = "missed"
    """The worst finding's grade."""
    swept: bool = False
    """The fixed sweep catches it, and that is the same for every seed."""
    text: str = ""
    minor: bool = False
    """Every finding is minor, so that a run is green unless it is told to fail on those."""


def score(kernel, **options):
    labels = FAULTS[kernel.__module__, kernel.__name__]
    with tempfile.TemporaryDirectory() as out:
        (audit,) = auditor.audit(kernel, out=out, **{"fail_on": STRICT} | options).audits
        saved = [load(Path(out) / finding.case) for finding in audit.findings]
    if not saved:
        return Score(text=audit.reason or "")
    objections = _objections(kernel, audit, saved, several_faults=len(labels) > 1)
    grades = [min((_grade(each.cause, label) for label in labels), key=GRADES.index) for each in saved]
    least = max(product_of({dim: size for dim, size in label.least.items() if dim != "nnz"}) for label in labels)
    return Score(
        findings=len(saved),
        minor=all(each.cause.severity == "minor" for each in saved),
        size=max(product_of(each.case.dims) for each in saved) / least,
        cause="wrong" if objections else max(grades, key=GRADES.index),
        swept=bool(audit.failed) and all(each.cause.rate is None for each in saved),
        text="; ".join([*(f"{each.cause.text} {dict(each.case.dims)}" for each in saved), *objections]),
    )


def _grade(cause, label):
    if cause.relaxation:
        allowed = label.relaxation if isinstance(label.relaxation, tuple) else (label.relaxation,)
        formats = [value for name, value in cause.relaxation.items() if name in ("inputs", "accumulate", "scalars")]
        fits = any(name in allowed for name in cause.relaxation)
        return "right" if fits and (not label.to or label.to in formats or not formats) else "wrong"
    named = {word for each in cause.conditions for feature in each.any_of for word in _label_words(feature)}
    named |= {need for need in label.needs if need.startswith("size:") and "cost" in named}
    return "right" if not label.relaxation and label.needs <= named | ({"flaky"} if cause.rate else set()) else "vague"


def _label_words(feature):
    """What a label would call a feature."""
    kind, subject, detail = feature.kind, feature.subject, feature.detail
    if kind == "size":
        return [f"empty:{subject}" if feature.most == 0 else f"size:{subject}"]
    if kind == "values":
        return [subject, *_VALUE_WORDS.get(detail, [detail])]
    if kind == "scalar":
        return ["beta=0" if (subject, detail) == ("beta", "0.0") else subject]
    pattern = ["pattern", *["empty:nnz"] * (subject == "empty-column")]
    return {"layout": [f"layout:{subject}"], "trait": pattern, "cost": ["cost"]}.get(kind, [subject])


def _objections(kernel, audit, saved, several_faults):
    """The conditions that are superfluous or false, by experiments of the score's own.

    One is superfluous if a case of another seed fails without it, though that case has all the finding's others. A
    range of sizes is false if, at a size within it, neither the minimal case nor any other values will fail.
    """
    declaration = declaration_of(kernel)
    target, contract = declaration.target, auditor.Contract()
    space, drawn, found = target.space(audit.formats, contract), [], []
    with closing(InProcess(False, declaration)) as process, np.errstate(all="ignore"):
        runner = CaseRunner(process, target, space, 60)
        scatter(recipes(space), drawn.append, _OTHER_SEED)
        cheap = (target.op.build(recipe, space) for recipe in drawn if target.op.cost(recipe.dims) <= _MOST_COST)
        failures = [trial for case in cheap if (trial := runner.run(case, contract)).faults]
        for each in saved:
            others = [other.cause for other in saved if other is not each and several_faults]
            own = [
                x.case for x in failures if each.cause.symptom in x.faults and not any(_covers(y, x) for y in others)
            ]
            for condition in each.cause.conditions:
                rest = [other for other in each.cause.conditions if other is not condition]
                if any(not meets(case, condition) and all(meets(case, x) for x in rest) for case in own):
                    found.append(f"SUPERFLUOUS: {condition.text}")
                elif each.cause.rate is None and _is_false(runner, each, condition):
                    found.append(f"FALSE: {condition.text}")
    return found


def _covers(cause, trial):
    if cause.relaxation:
        return not trial.under(auditor.Contract(**cause.relaxation)).faults
    return all(meets(trial.case, condition) for condition in cause.conditions)


def _is_false(runner, saved, condition):
    feature, space = condition.any_of[0], runner.space
    if feature.kind != "size" or feature.subject not in saved.case.dims or "some" in condition.text:
        return False
    dim, size = feature.subject, saved.case.dims[feature.subject]
    case = replace(saved.case, op=runner.op)
    for length in (size + 5, size + 10, 5 * size + 2):
        grown = runner.op.resized(case, dim, length) if length in space.dims[dim] else case
        if meets(grown, condition) and grown.cost <= _MOST_COST:
            back = runner.op.take(case, dim, np.minimum(np.arange(grown.dims[dim]), size - 1))
            fresh = (Recipe(grown.dims, seed=seed, layouts=case.layouts) for seed in range(_OTHER_VALUES))
            cases = [grown, back, *(runner.op.build(recipe, space).with_params(**case.params) for recipe in fresh)]
            if not any(saved.cause.symptom in runner.run(each, auditor.Contract()).faults for each in cases):
                return True
    return False
