"""Looking for a feature in a case, and taking it out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.engine.causes import value_classes
from auditor.model.cause import Condition, Feature
from auditor.ops.case import Case
from auditor.targets.call import invalid_argument
from auditor.targets.target import INVALID
from strategies.layouts import Layout
from strategies.space import Space

_PLAIN = Layout()


def meets(case: Case, condition: Condition) -> bool:
    return any(has(case, feature) for feature in condition.any_of)


def has(case: Case, feature: Feature) -> bool:
    subject, detail = feature.subject, feature.detail
    match feature.kind:
        case "size" | "cost" | "rank":
            size = {"size": case.sizes.get(subject, 1), "cost": case.cost, "rank": rank(case)}[feature.kind]
            in_range = feature.least <= size and (feature.most is None or size <= feature.most)
            in_step = not feature.period or (size - feature.least) % feature.period == 0
            whole = size % feature.tile == 0 if feature.tile else feature.not_power_of_two and size.bit_count() == 1
            return in_range and in_step and not whole
        case "layout":
            value = getattr(case.layouts.get(subject, _PLAIN), detail, None)
            if detail == "order" or not detail:
                return not detail or value == feature.axes
            if feature.axes:
                return not set(feature.axes).isdisjoint(value or ())
            return value != getattr(_PLAIN, detail, None)
        case "choice":
            value = invalid_argument(case) if subject == INVALID else case.params.get(subject)
            return str(value) == detail or not detail
        case "scalar":
            param, value = case.signature.params.get(subject), case.params.get(subject)
            return param is not None and (value == complex(detail) if detail else value != param.plain)
        case "values":
            return value_classes.holds(case, subject, detail) if subject else bool(value_classes.holders(case, detail))
    return _has_trait(case, feature)


def without(case: Case, condition: Condition, space: Space) -> Case:
    """The case, changed as little as it takes for it not to meet the condition. Its limits may not allow that."""
    for feature in condition.any_of:
        if feature.kind == "choice" and feature.subject in space.choices and has(case, feature):
            named = [each.detail for each in condition.any_of if each.detail]
            choices = space.choices[feature.subject].choices
            case = case.with_params(**{feature.subject: next((x for x in choices if str(x) not in named), choices[0])})
        elif has(case, feature):
            case = _without(case, feature, space)
    return case


def rank(case: Case) -> int:
    return len(case.axes(case.signature.inputs[0]))


def value_features(case: Case) -> Iterator[Feature]:
    """The features of a case's values, the rarest first. Zeros are left out, since shrinking puts them everywhere."""
    for name in (name for name in value_classes.VALUE_CLASSES if name != "zero"):
        if name == "old":
            traits = [Feature("trait", name) for name in (*case.op.traits, *case.operands)]
            yield from (trait for trait in traits if _has_trait(case, trait))
        for holder in value_classes.holders(case, name):
            if name != "old" or case.overwritten(holder):
                yield Feature("values", holder, name)


def layout_features(name: str, layout: Layout, plain: Layout) -> list[Feature]:
    differences = layout.differences(plain)
    respects = {k: v for k, v in differences.items() if k != "order" or "conjugated" not in differences}
    return [Feature("layout", name, k, axes=v if isinstance(v, tuple) else ()) for k, v in respects.items()]


def _has_trait(case: Case, feature: Feature) -> bool:
    """An op's own trait. Or, named for an operand: a special value among its indices, or a flag that is not set."""
    if trait := case.op.traits.get(feature.subject):
        return trait.present(case)
    if (tensor := case.signature.tensors.get(feature.subject)) is None:
        return not case.op.traits  # a case that was read from a file has none to look for
    values = case.operands.get(feature.subject)
    if values is None or tensor.use == "out":
        return False
    return bool(np.isin(values, tensor.also).any()) if tensor.also else tensor.dtype == "bool" and not values.all()


def _without(case: Case, feature: Feature, space: Space) -> Case:
    subject, op = feature.subject, case.op
    match feature.kind:
        case "size":
            size = _passing_size(feature, case.sizes.get(subject, 1), space)
            return op.resized(case, subject, size) if subject in case.sizes else case
        case "cost":
            while case.cost >= feature.least:
                halves = {x: half for x, size in case.dims.items() if 0 < (half := space.dims[x].fit(size // 2)) < size}
                if not halves:
                    break
                case = op.resized(case, dim := max(halves, key=halves.__getitem__), halves[dim])
            return case
        case "rank":
            for dim in sorted(op.signature.optional_dims, key=lambda dim: case.dims.get(dim, 0)):
                case = op.without_axis(case, dim) if dim in case.dims and rank(case) >= feature.least else case
        case "layout" if subject in space.slots:
            plain = space.slots[subject].freedom.plain
            reset = {name: getattr(plain, name) for name in vars(plain) if feature.detail in (name, "")}
            if feature.detail == "order":
                reset["conjugated"] = False
            return case.with_layouts(**{subject: replace(case.layouts[subject], **reset)})
        case "scalar" if subject in space.params:
            plain = space.params[subject].plain
            return case.with_params(**{subject: plain + 1 if case.params[subject] == plain else plain})
        case "values":
            for holder in [subject] if subject else value_classes.holders(case, feature.detail):
                case = value_classes.without(case, holder, feature.detail)
        case "trait" if subject in op.traits:
            return op.traits[subject].remove(case, space)
        case "trait" if subject in case.operands:
            values, also = case.operands[subject], case.signature.tensors[subject].also
            plain_values = np.where(np.isin(values, also), 0, values) if also else np.ones_like(values)
            return case.with_operands(**{subject: plain_values.astype(values.dtype)})
    return case


def _passing_size(feature: Feature, size: int, space: Space) -> int:
    sizes = space.sizes_of(feature.subject)
    if feature.tile:
        return sizes.fit(max(size // feature.tile, 1) * feature.tile)
    if feature.not_power_of_two:
        return sizes.fit(1 << max(size.bit_length() - 1, 0))
    if feature.period:
        return sizes.before(size) or sizes.fit(size + 1)
    return sizes.before(feature.least) or (size if feature.most is None else sizes.fit(feature.most + 1))
