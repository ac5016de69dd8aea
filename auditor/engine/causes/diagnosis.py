"""Naming the cause of a minimal failure, by experiment."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from auditor.engine.causes.arithmetic import by_bound, by_simulation, lean_in, ordinary_trials
from auditor.engine.causes.conditions import conditions_of, trait_text
from auditor.engine.causes.features import has, meets, without
from auditor.engine.causes.large import large_conditions
from auditor.engine.causes.quantities import point_of
from auditor.engine.causes.relations import FEW
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.similar_cases import long_cases
from auditor.engine.causes.value_classes import VALUE_CLASSES
from auditor.engine.exhibit import layout_words
from auditor.engine.judge.excuses import EXTREME, has_extremes
from auditor.engine.judge.grades import GROSS, is_mild, worst_line_error
from auditor.engine.judge.trial import Trial
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import DIFFERS, OVERRUN, PASSES_NAN, REUSED, VALUES, Cause, Condition, Feature
from auditor.ops.case import Case
from auditor.targets.target import ALONGSIDE, INVALID
from oracles.formats.rounding import decode
from strategies.dimensions import MOST_COST
from strategies.layouts import FENCES, Layout
from strategies.settings import SETTING, SETTINGS

NO_CAUSE = "no cause found"

_MOST_WEIGHED, _NEARLY = 24, 0.6
_SUMMING = {"accumulate", "accumulate_bits", "extra_roundings", "rounding"}
_SYMPTOMS = {
    VALUES: "wrong",
    "memory:outside": "writes outside its output",
    "memory:input": "changes an input",
    "memory:rebound": "reshapes or rebinds an argument",
    OVERRUN: "writes outside an array that it allocates",
    REUSED: "writes over a result that it has returned",
    DIFFERS: "gives other bits",
    PASSES_NAN: "gives NaN",
    "arguments": "does not refuse a bad call cleanly",
    "arguments:refused": "refuses a valid call",
    "malformed": "returns a result of the wrong shape or format",
    "crash": "crashes",
    "hang": "hangs",
}


def diagnose(experiment: Experiment, minimal: Trial, first: Trial, rate: float | None) -> tuple[Cause, str | None]:
    """Find the cause of a minimal failure, which was shrunk from the `first`.

    Also returns a sentence on the nearest case that passes, if one does.
    """
    case, symptom = minimal.case, experiment.symptom
    if case.is_large:
        return _of_large(experiment, minimal, first, rate)
    experiment.outputs = minimal.wrong_outputs if symptom == VALUES and case.op.program else ()
    experiment.spread_too = bool(minimal.measurement and minimal.measurement.kind == "nonfinite")
    # An error that is only just past the limit is only just within it at other sizes, and is not cured there.
    marginal = bool(minimal.grade.is_just_past and not experiment.minor_too)
    experiment.least_rounding = _NEARLY if marginal else np.inf
    conditions = conditions_of(experiment, case, symptom == VALUES and (marginal or not minimal.gross))
    experiment.least_rounding = np.inf
    passing = _passing(experiment, case, conditions)
    experiment.allow(experiment.allowance / 2)
    if symptom != VALUES:
        return _by_conditions(experiment, minimal, conditions, symptom_text(symptom, False), rate), passing
    fixed = [x.subject for each in conditions for x in each.any_of if x.kind == "size" and x.is_exact]
    samples = ordinary_trials(experiment, case, fixed) if rate is None else []
    red = [each for each in samples if experiment.fails(each.case) and all(meets(each.case, x) for x in conditions)]
    seen = [x for x in experiment.failures if all(meets(x.case, each) for each in conditions)]
    seen = [minimal, *red, *seen[:: len(seen) // _MOST_WEIGHED + 1]]
    seen += [first] * all(meets(first.case, each) for each in conditions)
    relaxation = by_simulation(red[0], [minimal, *red]) if red else None
    if relaxation := relaxation or (rate is None and by_bound(experiment, minimal, conditions, samples)) or None:
        return _by_arithmetic(experiment, relaxation, minimal, conditions), passing
    if red and all(x.minor for x in conditions) and all(map(_is_off_by_one, red)) and (way := lean_in(red)):
        return Cause(symptom, f"rounds {way}", grade="wrong"), passing

    outputs = _spoiled(experiment, minimal, seen, conditions) if case.op.program else ()
    # A gross error at larger sizes may be another bug's.
    slight = not any(
        x.gross for x in seen if all(size <= max(case.dims.get(dim, 1), FEW + 1) for dim, size in x.case.dims.items())
    )
    near = [x for x in seen if not x.gross] if slight else seen
    small = slight and all(each.measurement and each.measurement.small_beside_result for each in near)
    mild = rate is None and all(is_mild(each.result, each.grade) for each in near)
    text = _headline(symptom, small or (mild and all(each.grade.is_just_past for each in near)), outputs)
    cause = replace(_by_conditions(experiment, minimal, conditions, text, rate), slight=slight, outputs=outputs)
    if mild and all(x.minor for x in conditions) and (way := lean_in(samples)):
        return replace(cause, text=f"{text}, leaning {way}; {NO_CAUSE}", conditions=(), grade="precision"), None
    if cause.severity == "edge" and _needs_extremes(experiment, seen, conditions):
        return replace(cause, grade="minor"), passing
    return replace(cause, grade="precision") if mild and cause.severity == "wrong" else cause, passing


def _of_large(experiment: Experiment, minimal: Trial, first: Trial, rate: float | None) -> tuple[Cause, str | None]:
    """An error that is only just past its limit comes and goes with the sizes, so those are no condition of it."""
    if experiment.symptom == VALUES and not (first.gross or minimal.gross):
        large = Condition("the case is large", (Feature("cost", least=MOST_COST),))
        return Cause(
            VALUES, f"slightly wrong on a large case; {NO_CAUSE}", {}, (large,), True, rate, grade="precision"
        ), None
    conditions = large_conditions(experiment, minimal.case)
    text = symptom_text(experiment.symptom, False) + (f" on {rate:.0%} of identical calls," if rate else "")
    text += f" when {_all_of(conditions)}" if conditions else " on a large case"
    text += ", which there was no time to shrink" * (not conditions and experiment.expired)
    return Cause(experiment.symptom, text, {}, tuple(conditions), rate=rate), _passing(
        experiment, minimal.case, conditions
    )


def widened(
    experiment: Experiment, minimal: Trial, causes: Sequence[Cause], conditions: list[Condition]
) -> tuple[Cause, str | None]:
    """The one cause that stands for several, under the conditions that they share. It returns what `diagnose` does."""
    outputs = tuple(x for x in minimal.case.signature.outputs if any(x in each.outputs for each in causes))
    mild = all(each.severity == "precision" for each in causes)
    cause = _by_conditions(experiment, minimal, conditions, _headline(experiment.symptom, mild, outputs), None)
    cause = replace(cause, slight=all(x.slight for x in causes), outputs=outputs, grade="precision" if mild else None)
    return cause, _passing(experiment, minimal.case, conditions)


def _headline(symptom: str, slight: bool, outputs: tuple[str, ...]) -> str:
    return symptom_text(symptom, slight) + f" {' and '.join(outputs)}" * (outputs not in ((), ("out",)))


def _spoiled(experiment: Experiment, minimal: Trial, seen: list[Trial], conditions: list[Condition]) -> tuple[str, ...]:
    """The minimal case's wrong outputs, and others that are wrong beside them and right without each condition."""
    outputs, major = set(minimal.wrong_outputs), [each for each in conditions if not each.minor]
    for trial in (each for each in seen if major or each.case.cost <= 8 * minimal.case.cost):
        if others := set(trial.wrong_outputs) - outputs:
            cured = (experiment.run(without(trial.case, each, experiment.space)) for each in major)
            outputs |= others.difference(*(each.wrong_outputs for each in cured if each.is_red))
    return tuple(name for name in minimal.case.signature.outputs if name in outputs)


def _needs_extremes(experiment: Experiment, seen: list[Trial], conditions: list[Condition]) -> bool:
    """Whether it shows only with values beyond 2³², although it also spoils results that do not depend on those."""
    case = seen[0].case
    for name in case.numeric:
        values = decode(case.operands[name])
        case = case.with_values(name, np.sign(values) * EXTREME, np.isfinite(values) & (np.abs(values) > EXTREME))
    needed = any(all(x.detail == "huge" for x in each.any_of) for each in conditions)
    return needed and all(x.result and has_extremes(x.result) for x in seen) and experiment.passes(case)


def _by_arithmetic(
    experiment: Experiment, relaxation: Relaxation, minimal: Trial, conditions: list[Condition]
) -> Cause:
    # A sum must be long before its rounding shows, so its length says nothing about a relaxation of the sum.
    case, major = minimal.case, [each for each in conditions if not each.minor]
    lengths = (*case.reduced, *case.sizes.keys() - case.dims.keys()) if _SUMMING & relaxation.fields.keys() else ()
    sizes = [x for x in major if x.any_of[0].kind in ("size", "cost") and x.any_of[0].subject not in lengths]
    sizes = [] if "narrowed" in relaxation.fields else sizes
    text = relaxation.text + f" when {_all_of(sizes)}" * bool(sizes)
    cause = Cause(VALUES, text, relaxation.fields, tuple(sizes), not minimal.gross)
    long = map(experiment.run, long_cases(experiment, case) if relaxation.simulation else ())
    worst = max(
        (worst_line_error(each.result) for each in long if experiment.counts(each) and each.result), default=0.0
    )
    if GROSS < worst < np.inf:
        return replace(cause, text=f"is off by up to {worst:.0%} on ordinary values, since it {text}", grade="wrong")
    return cause


def _by_conditions(
    experiment: Experiment, minimal: Trial, conditions: list[Condition], text: str, rate: float | None
) -> Cause:
    symptom = experiment.symptom
    if unwritten := symptom == VALUES and _unwritten(experiment, minimal):
        conditions = [each for each in conditions if each.any_of[0].detail != "old"]
        text = f"leaves an element of {unwritten} unwritten"
    if any(feature.detail in FENCES for each in conditions for feature in each.any_of):
        text = "reaches outside an operand: it crashes"
    shown = f" when {_all_of([x for x in conditions if not x.minor] or conditions)}" if conditions else ""
    if rate is not None:
        text += f" on {rate:.0%} of identical calls{',' * bool(shown)}"
    elif unwritten and not shown:
        text = (
            f"leaves {unwritten} unwritten: a kernel that takes {unwritten} must write into it, not return its result"
        )
    elif not shown and _overflows(experiment, minimal):
        text += " when a value on the way is too large: it passes once every input is halved"
    elif not shown:
        text += " even on the simplest input" * _fails_on_the_simplest(experiment, minimal.case)
        text += f"; {NO_CAUSE}" * (symptom == VALUES)
    return Cause(symptom, text + shown, {}, tuple(conditions), rate=rate)


def _overflows(experiment: Experiment, minimal: Trial) -> bool:
    """Whether a NaN or an Inf comes from inputs that are too large together, though none is by itself."""
    case = smaller = larger = minimal.case
    for name in case.numeric:
        values = decode(case.operands[name])
        smaller, larger = smaller.with_values(name, values / 2), larger.with_values(name, values * 2)
    is_large = any((np.abs(decode(case.operands[name])) > 2).any() for name in case.numeric)
    is_special = minimal.faults[experiment.symptom].kind == "nonfinite"
    return is_large and is_special and experiment.passes(smaller) and not experiment.passes(larger)


def _is_off_by_one(trial: Trial) -> bool:
    """Whether only integers that come from floats are wrong, and none by more than 1."""
    assert trial.measurement and trial.got
    errors = (np.abs(decode(trial.got[x])[0] - trial.measurement.truth(x)) for x in trial.wrong_outputs)
    integers = (trial.case.format_of(x).integer for x in trial.wrong_outputs)
    floats = (not trial.case.format_of(x).integer for x in trial.case.signature.inputs)
    return all(integers) and any(floats) and all((x <= 1).all() for x in errors)


def symptom_text(symptom: str, slight: bool) -> str:
    return "slightly wrong" if slight else _SYMPTOMS.get(symptom) or f"raises {symptom.partition(':')[2]}"


def _fails_on_the_simplest(experiment: Experiment, case: Case) -> bool:
    """Whether a case is tiny, and it or one of its size fails with no value but 0, 1, 2 and their negatives."""
    tiny = all(size <= max(FEW, experiment.space.dims[dim].fit(1)) for dim, size in case.dims.items())
    for name in case.numeric:
        case = case.with_values(name, np.rint(np.nan_to_num(decode(case.operands[name])).clip(-2, 2)))
    return tiny and experiment.fails(case)


def _all_of(conditions: list[Condition]) -> str:
    """Join conditions. One that has alternatives is put in brackets, so that "and" and "or" cannot be misread."""
    several = len(conditions) > 1
    return " and ".join(f"({x.text})" if several and len(x.any_of) > 1 else x.text for x in conditions)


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
    if (trial := trial.under(experiment.contract)).faults:
        return f"when {change}, " + ("it fails only as another finding does" if trial.is_red else "its error is minor")
    return f"it passes when {change}"


def _change(case: Case, changed: Case, condition: Condition) -> str:
    """Say what taking a condition out of a case did to it."""
    feature = next((each for each in condition.any_of if has(case, each)), condition.any_of[0])
    name = feature.subject
    match feature.kind:
        case "size" | "cost":
            before = point_of(case)
            return ", ".join(f"{name} = {size}" for name, size in point_of(changed).items() if size != before.get(name))
        case "rank":
            return "an axis of size 1 is dropped"
        case "layout":
            return f"{name} {layout_words(changed.layouts[name].differences(Layout())) or 'is contiguous'}"
        case "choice" if name == SETTING:
            return SETTINGS[case.setting].without
        case "choice" if name in (ALONGSIDE, INVALID):
            return "it is called alone" if name == ALONGSIDE else "the call is valid"
        case "choice" | "scalar":
            return f"{name} = {changed.params[name]}".removesuffix(".0")
        case "values":
            present = (each for each in condition.any_of if each.kind == "values" and has(case, each))
            return " and ".join(VALUE_CLASSES[each.detail].cure.format(each.subject) for each in present)
    return trait_text(feature, case, present=False)
