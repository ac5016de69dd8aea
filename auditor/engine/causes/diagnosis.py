"""Naming the cause of a minimal failure, by experiment."""

from collections import Counter

import numpy as np

from auditor.engine.causes.conditions import conditions_of, trait_text
from auditor.engine.causes.features import has, without
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.causes.similar_cases import other_sums
from auditor.engine.causes.sizes import FEW
from auditor.engine.causes.table import NEAR_UNDERFLOW
from auditor.engine.causes.value_classes import LARGE, VALUE_CLASSES
from auditor.engine.exhibit import layout_words
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import Measurement
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import VALUES, Cause, Condition
from auditor.ops.case import Case
from auditor.targets.target import ALONGSIDE, INVALID
from oracles.formats.rounding import decode
from strategies.layouts import FENCES, Layout
from strategies.space import Space

_WITNESSES = 3
_LEAST_ORDINARY = 0.15
_LEAST_SIDES, _MOST_SIDES = 10, 60
_SUMMING = {"accumulate", "accumulate_bits", "extra_roundings", "rounding"}
_UNEXPLAINED = "; no size, layout, kind of value or lower precision that was tried explains it"
_SYMPTOMS = {
    VALUES: "wrong",
    "memory:outside": "writes outside its output",
    "memory:input": "changes an input",
    "arguments": "does not refuse a bad call cleanly",
    "arguments:refused": "refuses a valid call",
    "malformed": "returns a result of the wrong shape or format",
    "crash": "crashes",
    "hang": "hangs",
}


def diagnose(experiment: Experiment, minimal: Trial, rate: float | None) -> tuple[Cause, str | None]:
    """Find the cause of a minimal failure. Also returns a sentence on the nearest case that passes, if one does."""
    case, symptom = minimal.case, experiment.symptom
    slight = symptom == VALUES and not minimal.gross
    experiment.outputs = outputs = minimal.wrong_outputs if symptom == VALUES and case.op.program else ()
    conditions = conditions_of(experiment, case, slight)
    passing = _passing(experiment, case, conditions)
    experiment.allow(experiment.allowance)
    major = [each for each in conditions if not each.minor]
    if symptom == VALUES and rate is None and (relaxation := _relaxation(experiment, minimal, conditions)):
        # A sum must be long before its rounding shows, so its length says nothing about a relaxation of the sum.
        lengths = (*case.reduced, *case.sizes.keys() - case.dims.keys()) if _SUMMING & relaxation.fields.keys() else ()
        sizes = [x for x in major if x.any_of[0].kind in ("size", "cost") and x.any_of[0].subject not in lengths]
        sizes = [] if "narrowed" in relaxation.fields else sizes
        text = relaxation.text + f" when {_all_of(sizes)}" * bool(sizes)
        return Cause(symptom, text, relaxation.fields, tuple(sizes), slight), passing

    looks_slight = slight and bool(minimal.measurement and minimal.measurement.small_beside_result)
    text = symptom_text(symptom, looks_slight) + f" {' and '.join(outputs)}" * (outputs not in ((), ("out",)))
    if unwritten := symptom == VALUES and _unwritten(experiment, minimal):
        conditions = [each for each in conditions if each.any_of[0].detail != "old"]
        major, text = [each for each in conditions if not each.minor], f"leaves an element of {unwritten} unwritten"
    if any(feature.detail in FENCES for each in conditions for feature in each.any_of):
        text = "reaches outside an operand: it crashes"
    shown = f" when {_all_of(major or conditions)}" if conditions else ""
    if rate is not None:
        text += f" on {rate:.0%} of identical calls{',' * bool(shown)}"
    elif unwritten and not shown:
        text = (
            f"leaves {unwritten} unwritten: a kernel that takes {unwritten} must write into it, not return its result"
        )
    elif not shown:
        text += " even on the simplest input" * _is_simplest(case, experiment.space)
        text += _UNEXPLAINED * (symptom == VALUES)
    return Cause(symptom, text + shown, {}, tuple(conditions), slight, rate, outputs=outputs), passing


def symptom_text(symptom: str, slight: bool) -> str:
    return "slightly wrong" if slight else _SYMPTOMS.get(symptom) or f"raises {symptom.partition(':')[2]}"


def _is_simplest(case: Case, space: Space) -> bool:
    """Whether a case is tiny, and holds only small whole numbers."""
    tiny = all(size <= max(FEW, space.dims[dim].fit(1)) for dim, size in case.dims.items())
    values = (decode(case.operands[name]) for name in case.numeric)
    return tiny and all(((np.abs(x) < LARGE) & (x == np.rint(x))).all() for x in values)


def _all_of(conditions: list[Condition]) -> str:
    """Join conditions. One that has alternatives is put in brackets, so that "and" and "or" cannot be misread."""
    several = len(conditions) > 1
    return " and ".join(f"({x.text})" if several and len(x.any_of) > 1 else x.text for x in conditions)


def _relaxation(experiment: Experiment, minimal: Trial, conditions: list[Condition]) -> Relaxation | None:
    """Find the relaxation that explains a failure. Many fit one case, so each is tested on similar cases too."""
    assert minimal.measurement
    excuses = excusing(minimal.measurement, experiment.contract)
    if any("subnormals" in each.fields for each in excuses) and not _flushed(experiment, minimal):
        excuses = [NEAR_UNDERFLOW if "subnormals" in each.fields else each for each in excuses]
        excuses = [each for each in excuses if each is not NEAR_UNDERFLOW or minimal.case.program]
    features = [each.any_of[0] for each in conditions]
    extreme = any(feature.detail in ("huge", "large", "subnormal", "minute", "tiny") for feature in features)
    evidence, tried, failed = Evidence([minimal.measurement], witnesses=_WITNESSES), Counter[str](), Counter[str]()
    fixed = [feature.subject for feature in features if feature.kind == "size" and feature.most == 1]
    for case, sort in other_sums(experiment, minimal.case, fixed) if excuses else ():
        if experiment.expired:
            break
        tried[sort] += 1
        if experiment.fails(case) and (failure := experiment.run(case).measurement):
            failed[sort] += 1
            near = sort in ("neighbour", "near") or (sort == "scaled" and extreme)
            sure = not failure.gross and (near or sort == "long")
            (evidence.certain if sure else evidence.likely if near else evidence.possible).append(failure)
    # Loose arithmetic shows on fresh values too. The bound of an exponential covers many rarer faults, so there it
    # must show on a good share of ordinary rows.
    shows = failed.total() > failed["neighbour"]
    small = all(x.minor or x.any_of[0].kind != "size" for x in conditions)
    ordinary = "exp" not in minimal.case.op.steps or (small and failed["near"] >= _LEAST_ORDINARY * tried["near"])
    allowed = experiment.contract.changes().keys()  # more of what is already allowed has shown before
    plausible = [
        x
        for x in excuses
        if not x.loose or x.fields.keys() <= allowed - {"narrowed"} or (shows and (ordinary or x.excess > 1))
    ]
    # Rounding at every step errs both ways, and needs no large size but a sum's length. A wrong divisor errs one way.
    sizes = {x.any_of[0].subject for x in conditions if not x.minor and x.any_of[0].kind in ("size", "cost")}
    both_ways = _errs_both_ways([*evidence.likely, *evidence.certain]) if any(x.resembles for x in plausible) else None
    if both_ways is False or (sizes and not (both_ways and sizes <= set(minimal.case.reduced))):
        plausible = [x for x in plausible if not x.resembles]
    return best_explanation(plausible, evidence, experiment.contract)


def _errs_both_ways(failures: list[Measurement]) -> bool | None:
    """Whether some failures' worst results are too large, and some too small. None if there are too few to tell."""
    larger = []
    for failure in failures[:: len(failures) // _MOST_SIDES + 1]:
        assert failure.worst
        output, index = failure.worst
        larger.append(abs(decode(failure.got[output])[0][index]) > abs(failure.truth(output)[index]))
    return bool(0.1 <= np.mean(larger) <= 0.9) if len(larger) >= _LEAST_SIDES else None


def _flushed(experiment: Experiment, minimal: Trial) -> bool:
    """Whether a subnormal really acts as zero. The bound for flushing would also cover one that is misread."""
    case = minimal.case
    for name in case.numeric:
        values = decode(case.operands[name])
        case = case.with_values(name, 0.0, (values != 0) & (np.abs(values) < case.format_of(name).least_normal))
    before, after = minimal.got or {}, experiment.run(case).got or {}
    changed = case.digest != minimal.case.digest or not case.op.program
    same = (
        changed
        and after
        and all(np.array_equal(decode(x), decode(after[name]), equal_nan=True) for name, x in before.items())
    )
    assert minimal.measurement and minimal.measurement.worst
    output, index = minimal.measurement.worst
    return bool(same) or not decode(np.asarray(before[output][index])).all()


def _unwritten(experiment: Experiment, minimal: Trial) -> str | None:
    """The wrong output, if it stays as it was whatever that is. Ones tell that from having a zero added to it."""
    assert minimal.measurement and minimal.measurement.worst
    case, (output, index) = minimal.case, minimal.measurement.worst
    kept = any(case.params[x] == 1 for x, param in experiment.space.scalars.items() if output in param.tensors)
    if output not in case.numeric or output in case.signature.inputs or kept:
        return None
    for values in ({output: 3.0}, {output: -6.0} | dict.fromkeys(case.signature.inputs, 1.0)):
        for name, value in values.items():
            case = case.with_values(name, value)
        if not (got := experiment.run(case).got) or got[output][index] != case.operands[output][index]:
            return None
    return output


def _passing(experiment: Experiment, case: Case, conditions: list[Condition]) -> str | None:
    if not conditions:
        return None
    chief = max(conditions, key=lambda each: (not each.minor, each.any_of[0].least))
    trial = experiment.run(nearest := without(case, chief, experiment.space))
    if trial.declined or experiment.fails(nearest):
        return None
    change = _change(case, nearest, chief)
    return f"when {change}, it fails only as another finding does" if trial.faults else f"it passes when {change}"


def _change(case: Case, changed: Case, condition: Condition) -> str:
    """Say what taking a condition out of a case did to it."""
    feature = next((each for each in condition.any_of if has(case, each)), condition.any_of[0])
    name = feature.subject
    match feature.kind:
        case "size" | "cost":
            return ", ".join(f"{dim} = {size}" for dim, size in changed.sizes.items() if size != case.sizes[dim])
        case "rank":
            return "an axis of size 1 is dropped"
        case "layout":
            return f"{name} {layout_words(changed.layouts[name].differences(Layout())) or 'is contiguous'}"
        case "choice" if name in (ALONGSIDE, INVALID):
            return "it is called alone" if name == ALONGSIDE else "the call is valid"
        case "choice" | "scalar":
            return f"{name} = {changed.params[name]}".removesuffix(".0")
        case "values":
            present = (each for each in condition.any_of if each.kind == "values" and has(case, each))
            return " and ".join(VALUE_CLASSES[each.detail].cure.format(each.subject) for each in present)
    return trait_text(name, case, present=False)
