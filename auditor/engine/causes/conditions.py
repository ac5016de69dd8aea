"""Finding out what a minimal failure needs, by taking each of its features away."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace as replace_struct

from auditor.engine.causes.exhibit import layout_words
from auditor.engine.causes.features import (
    FEW,
    VALUE_CLASSES,
    needs_to_try,
    previous_size,
    resized,
    size_need,
    trait_of,
    widened,
)
from auditor.engine.causes.similar_cases import neighbours
from auditor.engine.shrink.experiment import Experiment
from auditor.model.case import Case
from auditor.model.finding import Need
from strategies.space import Recipe, work

_TILES = (256, 128, 64, 32, 16, 8, 4, 2)
_MOST_WORK = 1 << 22
_LEAST_TRADED = 12


def needs_of(experiment: Experiment, case: Case, slight: bool) -> list[Need]:
    """The needs, of which the defining ones name the bug. The others vary with the case that happened to show it."""
    needs = [*_size_needs(experiment, case, slight), *_other_needs(experiment, case)]

    def mark(defining: bool, *features: str) -> None:
        needs[:] = [replace_struct(need, defining=defining) if need.feature in features else need for need in needs]

    if any(need.feature in ("layout", "invalid") for need in needs):
        mark(False, "beta", "old-output", "nan", "range", "option")  # a stride shows only through what it reads
    if any(need.defining and need.feature not in ("beta", "old-output", *VALUE_CLASSES) for need in needs):
        mark(False, "beta", "old-output")  # an output that is left as it was shows with any beta
    if any(need.feature == "unstored" for need in needs):
        mark(False, "empty-column", "empty")  # they are only the least way to leave an entry unstored
    if any(need.feature not in ("one", *VALUE_CLASSES) and not (slight and 0 < need.size <= FEW) for need in needs):
        mark(False, "one")  # widening one dimension may only have undone what another needs
    if not any(need.defining for need in needs):
        mark(True, "size", "imaginary")
    return needs


def _size_needs(experiment: Experiment, case: Case, slight: bool) -> list[Need]:
    """A slight or flaky error comes and goes, which can pass for a pattern in the sizes: it gets no tile."""
    found: list[Need] = []
    steady = not slight and experiment.tries == 1
    for dim, size in experiment.runner.op.sizes(case).items():
        # Where shrinking ran out of time, the size just below fails too, and a need is all the more likely.
        smaller = (previous_size(experiment.runner.space, dim, each) for each in [size, size // 2][: 1 + (size > 64)])
        passing = next((each for each in smaller if each and experiment.passes(resized(case, dim, each))), None)
        below = previous_size(experiment.runner.space, dim, size)
        tile = _tile(experiment, case, dim, size) if size and steady and passing == below else 0
        if passing or tile:
            found.append(size_need(dim, size if passing == below else (passing or 0) + 1, tile))
    if _depends_on_work(experiment, case, found):
        total = work(case.dims)
        incidental = [replace_struct(need, feature="room", defining=False) for need in found]
        return [Need("work", f"{'·'.join(case.dims)} ≥ {total}", size=total), *incidental]
    if experiment.tries == 1:
        free = [dim for dim in case.dims if all(dim not in need.subjects for need in found)]
        found += _unit_needs(experiment, case, free, slight)
    # Sizes that only make room for enough stored entries are incidental.
    stored = max((need.size for need in found if need.subjects[0] not in case.dims), default=0)
    roomy = [need for need in found if need.subjects[0] in case.dims and 0 < need.size <= stored]
    return [replace_struct(need, feature="room", defining=False) if need in roomy else need for need in found]


def _depends_on_work(experiment: Experiment, case: Case, needs: list[Need]) -> bool:
    """Whether half of one dimension can be traded for twice another, as when a library changes path at some size."""
    sized = [need.subjects[0] for need in needs if need.subjects[0] in case.dims and need.size > _LEAST_TRADED]
    if not sized or any(need.tile for need in needs):
        return False
    dim, space = max(sized, key=case.dims.__getitem__), experiment.runner.space
    size = case.dims[dim]
    half = space.dims[dim].fit((size + 1) // 2)
    halves = [
        experiment.runner.op.take(case, dim, places) for places in (np.arange(size - half, size), np.arange(half))
    ]
    others = [name for name, old in case.dims.items() if name != dim and old and 2 * old in space.dims[name]]
    traded = (resized(each, name, 2 * case.dims[name]) for name in others for each in halves)
    return half < size and any(experiment.fails(each) for each in traded if not experiment.expired)


def _unit_needs(experiment: Experiment, case: Case, dims: list[str], slight: bool) -> list[Need]:
    """Shrinking makes dimensions 1 in any case. Some bugs need that: a squeezed axis, or a product sent to a gemv."""

    op = experiment.runner.op
    name, along = op.inputs[0], op.reduction_of(case.options)

    def cures(widen: list[str]) -> bool:
        # Copies of a term may cure a case just by changing the sum, so they are tried as zeros too.
        wide = widened(case, widen, experiment.runner.space)
        axis, values = op.axes(name, wide.dims, wide.options).index(along), wide.operands[name].copy()
        np.moveaxis(values, axis, 0)[: wide.dims[along] - case.dims[along]] = 0
        # Another order of summation may cure one slight error, but not all of those like it.
        others = neighbours(op, case, dict(wide.dims)) if slight else ()
        return all(map(experiment.passes, chain([wide, wide.with_operands(**{name: values})], others)))

    ones = [dim for dim in dims if case.dims[dim] == 1 and not (slight and dim == along)]
    if not ones or not cures(ones):
        return []
    each: list[tuple[str, ...]] = [(dim,) for dim in ones if cures([dim])]
    return [Need("one", " or ".join(f"{dim} = 1" for dim in group), group) for group in each or [tuple(ones)]]


def _tile(experiment: Experiment, case: Case, dim: str, size: int) -> int:
    """The least tile whose multiples pass, where a ragged size between two of them still fails."""
    sizes = experiment.runner.space.dims.get(dim)

    def outcome(length: int) -> bool | None:
        legal = (not sizes or length in sizes) and work(case.dims) // size * length <= _MOST_WORK
        if not legal or experiment.expired:
            return None
        # Growing at one end moves the entries that matter, so that alone may cure it.
        grown = (
            resized(case, dim, length),
            experiment.runner.op.take(case, dim, np.minimum(np.arange(length), size - 1)),
        )
        return False if any(map(experiment.fails, grown)) else all(map(experiment.passes, grown)) or None

    found = 0
    for tile in dict.fromkeys([*[size - 1] * (size > 3), *_TILES]):
        if size % tile and (not found or (tile < found and not found % tile)):
            whole = size + -size % tile
            if outcome(whole) and outcome(whole + size % tile) is False and outcome(whole + tile):
                found = tile
            elif tile in _TILES and outcome(whole) is False:
                break
    return found


def _other_needs(experiment: Experiment, case: Case) -> Iterator[Need]:
    space = experiment.runner.space
    needed = [need for need in needs_to_try(case, space) if experiment.passes(trait_of(need, space).remove(case))]
    if layouts := [need.subjects[0] for need in needed if need.feature == "layout"]:
        yield _layout_need(experiment, case, layouts)
    for need in needed:
        if need.feature == "invalid":
            names = dict.fromkeys(filter(None, space.options["invalid"]))
            unchecked = tuple(name for name in names if experiment.fails(case.with_options(invalid=name)))
            yield Need("invalid", f"an invalid {' or '.join(unchecked)}", unchecked)
        elif need.feature != "layout":
            yield need


def _layout_need(experiment: Experiment, case: Case, needed: list[str]) -> Need:
    """A kernel that mishandles one operand's layout often mishandles the others' in the same way: that is one bug."""
    slots = experiment.runner.space.slots
    plain = case.with_layouts(**{name: slot.freedom.plain for name, slot in slots.items()})
    roomy = experiment.like(plain, Recipe({dim: max(size, 3) for dim, size in case.dims.items()}, pattern="dense"))
    words = {name: layout_words(case.layouts[name], slots[name].freedom.plain) for name in needed}
    if len(needed) == 1 and experiment.passes(roomy):
        for name, slot in slots.items():
            variants = (each for each in slot.freedom.variants() if name not in words and not experiment.expired)
            if bad := next((each for each in variants if experiment.fails(roomy.with_layouts(**{name: each}))), None):
                words[name] = layout_words(bad, slot.freedom.plain)
    joint = " or " if len(needed) == 1 else " and "
    return Need("layout", joint.join(f"{name} {text}" for name, text in words.items()), tuple(sorted(words)))
