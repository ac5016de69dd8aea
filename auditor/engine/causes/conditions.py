"""What a minimal failure needs besides its sizes.

A feature is needed if the case passes without it. Where another failing case lacks it, what that one needs instead
becomes an alternative, and if nothing does, the feature was never a condition of the bug.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from auditor.engine.causes.features import EMPTY, REPEATED, SHORT, has, layout_features, value_features, without
from auditor.engine.causes.magnitudes import threshold_text
from auditor.engine.causes.quantities import terms, worded
from auditor.engine.causes.relations import FEW
from auditor.engine.causes.similar_cases import other_values, roomy
from auditor.engine.causes.sizes import size_conditions
from auditor.engine.causes.value_classes import VALUE_CLASSES, WITHIN, described, holders
from auditor.engine.exhibit import layout_words, number
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import VALUES, Condition, Feature
from auditor.ops.case import Case
from auditor.targets.target import ALONGSIDE, INVALID
from oracles.formats.rounding import decode
from strategies.layouts import FENCES
from strategies.settings import CLEAN, FRESH_COMPILE, SETTING, SETTINGS
from strategies.specials import plain_scalars

_MOST_LAYOUTS_NAMED = 3
_NEARLY_ZERO = 2.0**-12
_MOST_CONFIG_COST = 1 << 22


def conditions_of(experiment: Experiment, case: Case, slight: bool) -> list[Condition]:
    """Find the conditions of a minimal failure: on its sizes, its layouts, its parameters and its values."""
    layouts, variants = _layout_conditions(experiment, case)
    needed = _needed_values(experiment, case) or _needed_zeros(experiment, case)
    # Whether a value is large enough depends on the sizes, so they would seem to have a pattern.
    scaled = any(x.kind == "values" and VALUE_CLASSES[x.detail].threshold for x in needed)
    sizes = size_conditions(experiment, case, variants, slight or (scaled and bool(case.op.program)))
    named = {name for each in sizes for name in terms(each.any_of[0].subject)}
    ragged = {x.subject for each in sizes for x in each.any_of if x.tile or x.period}
    needed = [x for x in needed if not (x.detail == SHORT and x.subject in ragged)]  # that says it more exactly
    choices = [each for each in choice_conditions(experiment, case) if each.any_of[0].subject not in named]
    call = [*layouts, *choices, *_scalar_conditions(experiment, case, needed)]
    # Other values are tried at the same lengths, so that they meet no other bug, but on more outputs.
    features = (x for each in sizes for x in each.any_of)
    tight = [
        name
        for x in features
        if x.is_exact or x.least > FEW or x.subject not in case.sizes
        for name in terms(x.subject)
    ]
    dims = roomy(experiment, case, [*tight, *experiment.space.long_dims(case.dims, case.params)])
    return [*sizes, *call, *_value_conditions(experiment, case, needed, dims)]


def _cures(experiment: Experiment, case: Case, *features: Feature) -> bool:
    return experiment.passes(without(case, Condition("", features), experiment.space))


def _layout_conditions(experiment: Experiment, case: Case) -> tuple[list[Condition], list[Case]]:
    """Find the conditions on layouts. Also returns the case in each other layout that fails."""
    slots = experiment.space.slots
    own = (layout_features(name, case.layouts[name], slot.freedom.plain) for name, slot in slots.items())
    needed = [feature for feature in chain(*own) if _cures(experiment, case, feature)]
    words = {x: layout_text(x, case) for x in needed}
    if len(needed) != 1:
        return [Condition(words[feature], (feature,)) for feature in needed], []
    plain, variants = without(case, Condition("", tuple(needed)), experiment.space), []
    wider = experiment.refilled(plain, {dim: max(size, 3) for dim, size in case.dims.items()})
    bases = [plain, wider] if experiment.passes(wider) else [plain]
    for name, slot in slots.items():
        for layout in slot.freedom.variants(fenced=needed[0].detail in FENCES):
            (feature,) = layout_features(name, layout, slot.freedom.plain)
            cases = (base.with_layouts(**{name: layout}) for base in bases if not experiment.expired)
            if feature not in words and (failing := next(filter(experiment.fails, cases), None)):
                words[feature] = layout_text(feature, failing)
                variants.append(failing)
    named = list(dict.fromkeys(words.values()))  # orders of more axes than the case has may come to the same
    more = len(named) - _MOST_LAYOUTS_NAMED + 1
    text = _either(named) if more <= 1 else f"{_either(named[: _MOST_LAYOUTS_NAMED - 1])}, or in {more} other layouts"
    return [Condition(text, tuple(words), tried=f"it fails when {_either(named)}" * (more > 1))], variants


def _either(layouts: list[str]) -> str:
    """Join alternatives, each of which begins with an operand's name, without repeating that name."""
    by_operand = groupby((text.split(" ", 1) for text in layouts), key=lambda parts: parts[0])
    return ", or ".join(f"{name} {', or '.join(rest for _, rest in same)}" for name, same in by_operand)


def layout_text(feature: Feature, case: Case) -> str:
    return f"{feature.subject} {layout_words({feature.detail: getattr(case.layouts[feature.subject], feature.detail)})}"


def choice_conditions(experiment: Experiment, case: Case) -> Iterator[Condition]:
    yield from _setting_condition(experiment, case)
    for name, param in experiment.space.drawn.items():
        if case.params[name] == param.plain and name in experiment.runner.target.configs:
            yield from _first_config_condition(experiment, case, name)
        if case.params[name] == param.plain or not _cures(experiment, case, Feature("choice", name)):
            continue
        others = {x: case.with_params(**{name: x}) for x in (case.params[name], *param.choices) if x != param.plain}
        legal = {value: each for value, each in others.items() if not case.op.flaw(each)}
        failing = [str(value) for value, each in legal.items() if experiment.fails(each)] or [str(case.params[name])]
        features = tuple(Feature("choice", name, value) for value in failing)
        if name == ALONGSIDE:
            tried = f"the second thread's call had {' or '.join(failing)}"
            yield Condition("a second thread calls it too", features, tried=tried)
        elif name == INVALID:
            yield Condition(f"{' or '.join(failing)} is invalid", features)
        else:
            yield Condition(f"{name} = {' or '.join(failing)}", features)


def _setting_condition(experiment: Experiment, case: Case) -> Iterator[Condition]:
    """Code that has just been compiled stays in use, so no experiment here can take a fresh compile away."""
    if case.setting == FRESH_COMPILE or (case.setting and experiment.passes(case.in_setting(CLEAN))):
        yield Condition(SETTINGS[case.setting].when, (Feature("choice", SETTING, case.setting),))


def _first_config_condition(experiment: Experiment, case: Case, name: str) -> Iterator[Condition]:
    """Make a configuration's default a condition if another value passes, at this size and at larger ones."""
    space, larger = experiment.space, case
    for dim in (dim for dim, size in case.dims.items() if size > FEW):
        larger = case.op.resized(larger, dim, space.dims[dim].fit(8 * case.dims[dim] + 1))
    cases = [case, experiment.refilled(case, dict(larger.dims))] if larger.cost <= _MOST_CONFIG_COST else [case]
    values = space.choices[name].choices
    failing = [str(x) for x in values if not all(experiment.passes(each.with_params(**{name: x})) for each in cases)]
    if len(failing) < len(values):
        yield Condition(f"{name} = {' or '.join(failing)}", tuple(Feature("choice", name, x) for x in failing))


def _scalar_conditions(experiment: Experiment, case: Case, needed: Sequence[Feature]) -> Iterator[Condition]:
    """Find the conditions on scalars such as alpha, but for those that a condition on values already covers."""
    space = experiment.space
    for name, param in space.scalars.items():
        own = case.params[name]
        others = [value for value in plain_scalars(param.plain, space.accumulator) if value != own]
        passing = [value for value in others if experiment.passes(case.with_params(**{name: value}))]
        if any(feature.subject == name for feature in needed):
            continue
        if passing == others and own in (0, 1, -1):
            yield Condition(f"{name} = {number(own, space.accumulator)}", (Feature("scalar", name, repr(own)),))
        elif param.plain in passing:
            some = any(value not in (0, param.plain) for value in passing)
            tried = f"it passes at {name} = {', '.join(number(value, space.accumulator) for value in passing)}" * some
            text = f"{name} has some values other than" if some else f"{name} is not"
            yield Condition(f"{text} {param.plain:g}", (Feature("scalar", name),), tried=tried)


def _needed_values(experiment: Experiment, case: Case) -> list[Feature]:
    """List the classes of values without which the case passes. Of nested classes, only the narrowest counts."""
    needed: list[Feature] = []
    for feature in value_features(case):
        if not any(_within(each, feature) for each in needed) and _cures(experiment, case, feature):
            needed.append(feature)
    return needed


def _needed_zeros(experiment: Experiment, case: Case) -> list[Feature]:
    """List the inputs whose zeros are needed, as in a division by a row's sum.

    Zeros also keep other terms from hiding a wrong number, so for one of those a small number must cure it too.
    """
    if experiment.symptom != VALUES or not (measured := experiment.run(case).measurement):
        return []

    def is_exactly_zero(name: str) -> bool:
        nudged = case.with_values(name, _NEARLY_ZERO, decode(case.operands[name]) == 0)
        return measured.kind == "nonfinite" or (measured.gross and experiment.passes(nudged))

    zeros = (
        Feature("values", x, "zero") for x in holders(case, "zero") if x in case.numeric and not case.overwritten(x)
    )
    return [each for each in zeros if _cures(experiment, case, each) and is_exactly_zero(each.subject)]


def _value_conditions(
    experiment: Experiment, case: Case, needed: list[Feature], dims: dict[str, int]
) -> list[Condition]:
    groups = [[feature] for feature in needed]
    for other in other_values(experiment, case, dims):
        if experiment.expired or not groups:
            break
        lacking = [group for group in groups if not any(has(other, feature) for feature in group)]
        if lacking and experiment.fails(other):
            instead = _instead(experiment, other, [x for group in groups if group not in lacking for x in group])
            for group in lacking:
                # A rare feature and a common one together would make a condition that nearly any case meets.
                if instead and _minor(instead) == _minor(group[0]):
                    group[:] = [*(each for each in group if not _within(each, instead)), instead]
                else:
                    groups.remove(group)
    distinct = {frozenset(group): group for group in groups}.values()
    sized = [x for group in distinct for x in group if x.kind == "values" and VALUE_CLASSES[x.detail].threshold]
    # Where several operands matter, the size of one can be traded for that of another.
    exact = len(sized) == 1 and [sized[0]] in distinct and threshold_text(experiment, case, sized[0])
    return [Condition((x == sized and exact) or values_text(x, case), tuple(x), minor=_minor(x[0])) for x in distinct]


def _instead(experiment: Experiment, case: Case, kept: Sequence[Feature]) -> Feature | None:
    """The feature at whose removal a failure ends, taking away the rarest first."""
    for feature in (each for each in value_features(case) if each not in kept):
        if has(case, feature):
            case = without(case, Condition("", (feature,)), experiment.space)
            if experiment.passes(case):
                return feature
    return next(iter(_needed_zeros(experiment, case)), None)


def _within(narrow: Feature, wide: Feature) -> bool:
    """Whether one class of values implies another. Any class in an output implies that its old values are read."""
    return narrow.subject == wide.subject and wide.detail in (*WITHIN.get(narrow.detail, ()), "old")


def _minor(feature: Feature) -> bool:
    return feature.kind == "values" and VALUE_CLASSES[feature.detail].minor


def values_text(group: Sequence[Feature], case: Case) -> str:
    """Word a condition on values. Classes in the same operands go together, as in "a or b holds a NaN or an Inf"."""
    places: dict[tuple[str, bool], list[str]] = {}
    for feature in (each for each in group if each.kind == "values"):
        text, is_output = described(case, feature.subject, feature.detail), feature.subject in case.signature.outputs
        places.setdefault((text, is_output), []).append(feature.subject)
    together: dict[tuple[str, bool], list[str]] = {}
    for (text, is_output), names in places.items():
        together.setdefault((" or ".join(sorted(names)), is_output), []).append(text)
    words = [
        f"{names} holds {' or '.join(texts)}" + " before the call" * is_output
        for (names, is_output), texts in sorted(together.items())
    ]
    return ", or ".join([*words, *(trait_text(each, case) for each in group if each.kind == "trait")])


def trait_text(feature: Feature, case: Case, present: bool = True) -> str:
    tensor = case.signature.tensors.get(feature.subject)
    if tensor and feature.detail == SHORT:
        return f"{feature.subject} holds {'a' if present else 'no'} length below {worded(tensor.below)}"
    if feature.detail == EMPTY:
        return f"{feature.subject} has {'an' if present else 'no'} empty sequence"
    if feature.detail == REPEATED:
        return f"{feature.subject} holds {'an' if present else 'no'} index twice"
    if trait := case.op.traits.get(name := feature.subject):
        return trait.text if present else trait.absent
    return f"{name} holds {'no ' * (not present)}{' or '.join(map(str, case.signature.tensors[name].also)) or 'False'}"
