"""The strategy that the random search draws from."""

from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from strategies.choices import chance, one_of, seeds, weighted
from strategies.dimensions import shapes
from strategies.fills import WEIGHTS
from strategies.layouts import FENCES, Freedom, Layout
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, Space
from strategies.sparsity import PATTERNS
from strategies.specials import SCALARS, SPECIALS

_FACTORS = weighted(
    dict.fromkeys(SCALARS, 1) | {"one": 12, "zero": 2, "power of two": 3, "full mantissa": 3, "tiny": 2}
)
_ADDENDS = weighted({"zero": 0} | dict.fromkeys(SCALARS, 1) | {"zero": 8, "one": 5, "minus one": 2, "full mantissa": 3})
_SCALES = weighted({"unit": 2 * len(SCALES)} | dict.fromkeys(SCALES, 1))
_PATTERNS = weighted(dict.fromkeys(PATTERNS, 1) | {"random": 3, "dense": 3})
_RARITY = {"order": 1, "broadcast": 5, "reversed": 5, "conjugated": 5} | dict.fromkeys(FENCES, 7)
_MOST_FAR_LINES = 300

ORDINARY_FILLS = ("signed_int", "norm_dist", "full_mantissa")
"""For a reference's other tensors while one has a fill that is meant to provoke, so that they hide nothing."""


def fill_weights(space: Space) -> dict[str, int]:
    if space.fills:
        return dict.fromkeys(space.fills, 1)
    roles = {space.slots[name].tensor.role for name in space.filled}
    roles |= {"values"} if space.signature.traced else set()
    weights = {name: max(by_role.get(role, 0) for role in roles) for name, by_role in WEIGHTS.items()}
    return {name: weight for name, weight in weights.items() if weight}


def some_choices(space: Space, turn: int) -> dict[str, Any]:
    """Choices that differ from turn to turn, and independently of one another."""
    sized = [(name, param.choices) for name, param in space.drawn.items() if param.at_every_size]
    return {name: each[int(turn * (2 + 3 * at) ** 0.5 % 1 * len(each))] for at, (name, each) in enumerate(sized)}


def layouts(freedom: Freedom) -> st.SearchStrategy[Layout]:
    """Any layout that the freedom allows. Each respect varies a third of the time, and the rarer ones less."""
    respects = []
    for name, values in freedom.choices:
        plain_for_each = _RARITY.get(name, 2)
        respects.append(one_of([{}] * (plain_for_each * len(values)) + [{name: value} for value in values]))
    return st.tuples(*respects).map(lambda drawn: freedom.vary({k: v for each in drawn for k, v in each.items()}))


def planted_values(operands: list[str]) -> st.SearchStrategy[Planted]:
    values = weighted(dict.fromkeys(SPECIALS, 1) | {"nan": 5, "inf": 3, "-inf": 3})
    return st.builds(Planted, one_of(operands), values, one_of(["last", "first", "tail", "anywhere"]), chance(25))


def recipes(space: Space, sizes: st.SearchStrategy[Any] | None = None) -> st.SearchStrategy[Recipe]:
    """Recipes within the space, with these `sizes` or else the usual ones.

    Most have no NaN, since one NaN hides everything else in its row.
    """
    filled = list(space.filled or space.signature.inputs)
    dims = sizes if sizes is not None else st.sampled_from(space.shapes) if space.shapes else shapes(space)
    fills, plantings, seed = weighted(fill_weights(space)), planted_values(filled), seeds()
    free = {name: layouts(slot.freedom) for name, slot in space.slots.items() if slot.freedom.choices}
    varied = one_of([(), (), *([name] for name in free), *[list(free)] * (1 + len(free))])
    counts = weighted({0: 16, 1: 3, 2: 1, 3: 1})
    choices = {name: one_of(param.choices) for name, param in space.drawn.items()}
    ignored = weighted({"": 2, "nan": 2, "inf": 1})

    @st.composite
    def build(draw: st.DrawFn) -> Recipe:
        chosen: dict[str, Any] = {"dims": draw(dims), "fill": draw(fills), "seed": draw(seed)}
        others = {draw(one_of(filled)): draw(fills)} if len(filled) > 1 and draw(chance(15)) else {}
        if space.signature.traced and not space.fills and draw(chance(60)):
            others = dict.fromkeys(set(filled) - {draw(one_of([filled[0], *filled]))}, draw(one_of(ORDINARY_FILLS)))
        scalars = {name: draw(_FACTORS if param.plain else _ADDENDS) for name, param in space.scalars.items()}
        if not space.fills:
            planted = tuple(draw(plantings) for _ in range(draw(counts)))
            chosen |= {"scale": draw(_SCALES), "planted": planted}
            # An operand that a zero scalar must ignore is often NaN or Inf throughout.
            unused = [x for name, kind in scalars.items() if kind == "zero" for x in space.scalars[name].tensors]
            others |= {name: poison for name in unused if (poison := draw(ignored))}
        if space.signature.sparse:
            chosen["pattern"] = draw(_PATTERNS)
        return Recipe(
            other_fills=others,
            positive=space.positive or (not space.fills and draw(chance(12))),
            layouts=_one_far({name: draw(free[name]) for name in draw(varied)}, chosen["dims"]),
            scalars=scalars,
            choices={name: draw(values) for name, values in choices.items()},
            **chosen,
        )

    return build()


def _one_far(chosen: dict[str, Layout], dims: dict[str, int]) -> dict[str, Layout]:
    """Keep at most one far layout, and only in a small case: each of its lines is copied on its own."""
    far = [name for name, layout in chosen.items() if layout.far]
    spared = far[sum(dims.values()) % len(far)] if far and max(dims.values()) <= _MOST_FAR_LINES else None
    near = {name: replace(chosen[name], far=0) for name in far if name != spared}
    return chosen | near
