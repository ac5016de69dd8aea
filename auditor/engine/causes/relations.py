"""Sizes that matter only together, as when a bug needs as many heads as tokens, or 64 keys for each query.

Conditions that were found one size at a time are put to the test by moving two at once. If a case then fails without
meeting them, they are replaced by the simplest relation that all the failing cases have and the passing ones lack.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, product

import numpy as np
from msgspec.structs import replace

from auditor.engine.causes.quantities import Point, evaluated, holds, terms, worded
from auditor.model.cause import RELATIVE, Condition, Feature

FEW = 4
"""It takes a few elements to see almost anything, so needing a size up to this says little."""
SOME_SIZES = " (at some sizes only)"
TILES = (2, 4, 8, 16, 32, 64, 128, 256)
_LEAST_SEEN, _LEAST_EXCLUDED = 3, 0.9
"""A relation rests on so many failing and passing cases, and rules out this share of the passing ones. The rest may
only have had values on which nothing shows."""

Shows = Callable[[Point], bool | None]


def related(own: Point, found: dict[str, Condition], shows: Shows) -> list[Condition]:
    """The conditions that stand. `found` has one for each size that seemed to matter when it alone was moved."""
    for name in (name for name, each in found.items() if not each.minor or each.any_of[0].most is not None):
        for other in (each for each in own if each != name):
            pair = own[name], own[other]
            beyond = (x for x in _two_at_once(*pair) if not holds(found[name].any_of[0], x[0]))
            if any(shows({name: x, other: y}) for x, y in beyond):
                rest = [each for dim, each in found.items() if dim not in (name, other)]
                return [*_fitted(name, other, pair, shows), *rest]
    return list(found.values())


def _two_at_once(x: int, y: int) -> Iterator[tuple[int, int]]:
    moves = [(x - 1, y + 1), (x + 1, y + 1), (x + 1, y - 1), (x - 1, y - 1), (2 * x, 2 * y), ((x + 1) // 2, 2 * y)]
    moves += [(x + 1, y + -(-y // max(x, 1)))]
    return (move for move in dict.fromkeys(moves) if min(move) >= 0 and move[1] != y)


def _around(x: int, y: int) -> Iterator[tuple[int, int]]:
    """Points along each way in which two sizes may be tied, and on either side of those."""
    yield from _two_at_once(x, y)
    for step, side in product((0, 2, 5), (0, 1, -1)):
        yield from ((x + step + side, y + step), (x - step + side, y + step), (x + step, y - step + side))
        yield from ((x * (step + 1) + side, y * (step + 1)), (x * (step + 1), y * (step + 1) + side))
    for more in (3, 8, 16, 32, 64, 67, 128):
        yield from ((x + more, y), (x, y + more))
    yield from ((y, x), (x // 2, y + x - x // 2), (x + y - y // 2, y // 2), (x // 2, y), (x, y // 2))


def _fitted(name: str, other: str, pair: tuple[int, int], shows: Shows) -> list[Condition]:
    seen = {x: shows({name: x[0], other: x[1]}) for x in dict.fromkeys(_around(*pair)) if min(x) >= 0} | {pair: True}
    failing, passed = (np.reshape([x for x in seen if seen[x] is each], (-1, 2)).astype(int) for each in (True, False))
    least = failing.min(axis=0)
    # A size that is never small may be so only because of the relation.
    passing = passed[(passed >= np.minimum(least, FEW)).all(axis=1)]
    subjects = [name, other, *(f"{name}{sign}{other}" for sign in "+-/*"), *(f"{other}{sign}{name}" for sign in "-/")]

    def values(subject: str, points: np.ndarray) -> np.ndarray:
        return evaluated(subject, {name: points[:, 0], other: points[:, 1]}.__getitem__)

    def excluded(feature: Feature) -> float:
        return float(np.mean(~holds(feature, values(feature.subject, passing)))) if len(passing) else 0.0

    features = chain(*(_features(each, values(each, failing)) for each in subjects))
    best = max(features, key=lambda each: (excluded(each), not each.is_exact))
    tried = f"it fails at ({name}, {other}) = {', '.join(str(tuple(x)) for x in sorted(failing.tolist())[:4])}"
    sure = min(len(failing), len(passing)) >= _LEAST_SEEN and excluded(best) >= _LEAST_EXCLUDED
    if not sure:  # a bound that rules out fewer of them is still true of every failure
        best = max((next(_features(each, values(each, failing))) for each in subjects[:3]), key=excluded)
    stated = sure or (best.subject not in (name, other) and best.least > FEW and excluded(best) > 0)
    rest = passed[holds(best, values(best.subject, passed))] if stated else passed
    bounds = [
        Condition(f"{dim} ≥ {size}" + SOME_SIZES * (not sure), (Feature("size", dim, least=size),), minor=size <= FEW)
        for at, (dim, size) in enumerate(zip((name, other), least.tolist(), strict=True))
        if size > 1 and (rest[:, at] < size).any() and (sure or not stated)
    ]
    return [Condition(text_of(best) + SOME_SIZES * (not sure), (best,), tried=tried), *bounds] if stated else bounds


def _features(subject: str, failing: np.ndarray) -> Iterator[Feature]:
    """What all these values have in common, the simplest first."""
    least, most, distinct = int(failing.min()), int(failing.max()), len(set(failing.tolist()))
    yield Feature("size", subject, least=least)
    if "/" not in subject:
        yield Feature("size", subject, RELATIVE, least=least, most=most)
        for tile in TILES if distinct > 1 else ():
            if not ((failing - least) % tile).any():
                yield Feature("size", subject, least=least, period=tile)
            if (failing % tile).all():
                yield Feature("size", subject, least=least, tile=tile)


def with_parameters(
    conditions: list[Condition], own: Point, choices: Mapping[str, list[int]], shows: Shows
) -> list[Condition]:
    """Restate a bound in terms of an integer parameter, such as a window, if it moves with that.

    `choices` has each such parameter's values, the case's own first.
    """

    def restated(condition: Condition) -> Condition:
        feature = condition.any_of[0]
        moved = [name for name in terms(feature.subject) if f"-{name}" not in feature.subject]
        for name, (value, *others) in choices.items() if not {"*", "/"} & set(feature.subject) else ():
            if feature.least < value - 2 or feature.tile or condition.minor or not others:
                continue
            term, shift = max(moved, key=own.__getitem__), others[0] - value
            if shows({name: others[0], term: own[term] + shift}) and not shows(
                {name: others[0], term: own[term] + shift - 1}
            ):
                most = None if feature.most is None else feature.most - value
                feature = replace(
                    feature,
                    subject=f"{feature.subject}-{name}",
                    detail=RELATIVE,
                    least=feature.least - value,
                    most=most,
                )
                return replace(condition, text=text_of(feature), any_of=(feature,))
        return condition

    return list(map(restated, conditions))


def text_of(feature: Feature) -> str:
    """Word a feature of size, with what is subtracted or divided by on the right."""
    name, least, most = worded(feature.subject), feature.least, feature.most
    if feature.tile:
        return f"{name} is {f'{least} or more and ' * (least > 1)}not a multiple of {feature.tile}"
    if period := feature.period:
        text = f"{name} is " + f"{least % period} more than " * bool(least % period) + f"a multiple of {period}"
        return text + f", from {least} up" * (least > period)
    if most not in (None, least):
        return f"{least} ≤ {name} ≤ {most}"
    sign, (left, divided, divisor) = "≥" if most is None else "=", name.partition("/")
    if divided:
        return f"{left} {sign} {f'{least}·' * (least != 1)}{divisor}"
    left, *right = name.split(" − ")
    constant = f" {'+' if least > 0 else '−'} {abs(least)}" * bool(least)
    return f"{left} {sign} {' + '.join(right) + constant if right else least}"
