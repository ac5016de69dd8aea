"""Looking for a feature in a case, and taking it out."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from auditor.engine.causes import value_classes
from auditor.engine.causes.quantities import evaluated, holds, pinned, terms, values_in
from auditor.model.cause import Condition, Feature
from auditor.ops.case import Case
from auditor.targets.call import invalid_argument
from auditor.targets.target import INVALID
from strategies.indices import ends, from_spans, spans
from strategies.layouts import Layout
from strategies.space import Space

REPEATED = "repeated"
"""The trait of a tensor that holds some index more than once."""
SHORT = "short"
"""The trait of lengths that do not all reach the end of their axis."""
EMPTY = "empty"
"""The trait of offsets, ends or counts that leave a sequence with no tokens."""

_PLAIN = Layout()


def meets(case: Case, condition: Condition) -> bool:
    return any(has(case, feature) for feature in condition.any_of)


def has(case: Case, feature: Feature) -> bool:
    subject, detail = feature.subject, feature.detail
    match feature.kind:
        case "size":
            return bool(holds(feature, evaluated(subject, partial(values_in, case))).any())
        case "cost" | "rank":
            return bool(holds(feature, case.cost if feature.kind == "cost" else rank(case)))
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
            kinds = {x: tensor.kind for x in case.operands if (tensor := case.signature.tensors[x]).below}
            traits += [
                Feature("trait", x, {"indices": REPEATED, "lengths": SHORT}.get(kind, EMPTY))
                for x, kind in kinds.items()
            ]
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
    if feature.detail == EMPTY:
        return not spans(values, tensor).all()
    if feature.detail == SHORT:
        return bool((values < ends(tensor, case.sizes)[1]).any())
    if feature.detail == REPEATED:
        return tensor.role != "derived" and len(np.unique(indices := values_in(case, feature.subject))) < len(indices)
    return bool(np.isin(values, tensor.also).any()) if tensor.also else tensor.dtype == "bool" and not values.all()


def _without(case: Case, feature: Feature, space: Space) -> Case:
    subject, op = feature.subject, case.op
    match feature.kind:
        case "size":
            return next((each for each in _other_sizes(case, feature, space) if not has(each, feature)), case)
        case "cost":
            smaller = [case, *_halved(case, case.dims, space)]
            return next((each for each in smaller if each.cost < feature.least), smaller[-1])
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
        case "trait" if feature.detail == REPEATED:
            return _without_repeats(case, subject, space)
        case "trait" if feature.detail == EMPTY:
            return _without_empty(case, subject, space)
        case "trait" if subject in case.operands:
            values, tensor = case.operands[subject], case.signature.tensors[subject]
            new = np.where(np.isin(values, tensor.also), tensor.plain, values) if tensor.also else np.ones_like(values)
            new = np.full_like(values, ends(tensor, case.sizes)[1]) if feature.detail == SHORT else new
            return case.with_operands(**{subject: new.astype(values.dtype)}).mended()
    return case


def _without_repeats(case: Case, name: str, space: Space) -> Case:
    """Give each index a place of its own, which holds what its old place did."""
    tensor, indices = case.signature.tensors[name], case.operands[name]
    counted = ~np.isin(indices, tensor.also)
    if tensor.below not in case.dims or tensor.below in case.axes(name) or tensor.made:
        return case
    unused = np.setdiff1d(np.arange(case.dims[tensor.below]), indices)
    places = np.concatenate([indices[counted], unused]).astype(np.intp)
    case = case.op.take(case, tensor.below, np.resize(places, space.dims[tensor.below].fit(len(places))))
    distinct = np.where(counted, (counted.cumsum() - 1).reshape(indices.shape) % case.dims[tensor.below], indices)
    return case.with_operands(**{name: distinct.astype(indices.dtype)})


def _without_empty(case: Case, name: str, space: Space) -> Case:
    """Give each empty sequence a token of its own."""
    tensor, values = case.signature.tensors[name], case.operands[name]
    if (dim := tensor.below) not in case.dims:
        return case
    lengths = np.maximum(spans(values, tensor), 1)
    case = case.op.resized(case, dim, space.dims[dim].fit(int(lengths.sum())))
    return case.with_operands(**{name: from_spans(lengths, tensor).astype(values.dtype)}).mended()


def _other_sizes(case: Case, feature: Feature, space: Space) -> Iterator[Case]:
    """The case with one of a feature's terms moved, to the nearest values that may pass."""
    whole = int(np.max(evaluated(feature.subject, partial(values_in, case)), initial=feature.least))
    for name in terms(feature.subject):
        if name in case.sizes:
            size, sizes = case.sizes[name], space.sizes_of(name)
            wanted = [*(size + each - whole for each in _passing_values(feature, whole)), size + 1, size // 2, 1]
            wanted += [size + whole - feature.least + 1, size * (whole + 1)] * (name != feature.subject)
            legal = ((sizes.before(x + 1) if x < size else sizes.fit(x)) for x in wanted if x > 0)
            yield from (case.op.resized(case, name, each) for each in legal if each)
        elif name in case.operands:
            size, indices = int(np.max(values_in(case, name), initial=0)), case.operands[name]
            met = holds(feature, evaluated(feature.subject, {**case.params, **case.sizes, name: indices}.get))
            for value in (*(size + each - whole for each in _passing_values(feature, whole)), size - 1, 0, size + 1):
                moved = pinned(case, {name: max(value, 0)}).operands[name]
                yield case.with_operands(**{name: np.where(met, moved, indices)})
    dims = terms(feature.subject)
    if len(dims) > 1 and set(dims) <= set(case.dims) and set(feature.subject).isdisjoint("-/"):
        yield from _halved(case, dims, space)


def _halved(case: Case, dims: Collection[str], space: Space) -> Iterator[Case]:
    """The case with the largest of these dimensions halved, again and again."""
    while halves := {x: half for x in dims if 0 < (half := space.dims[x].fit(case.dims[x] // 2)) < case.dims[x]}:
        yield (case := case.op.resized(case, dim := max(halves, key=halves.__getitem__), halves[dim]))


def _passing_values(feature: Feature, value: int) -> list[int]:
    if feature.tile:
        return [max(value // feature.tile, 1) * feature.tile]
    if feature.not_power_of_two:
        return [1 << max(value.bit_length() - 1, 0)]
    return [value - 1] if feature.period else [feature.least - 1, *([] if feature.most is None else [feature.most + 1])]
