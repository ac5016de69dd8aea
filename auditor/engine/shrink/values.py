"""Making a failing case's values plain: zeros where they do not matter, and ones or short numbers where they do."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.case import Case
from oracles.arrays import Floats
from oracles.formats.rounding import decode, mantissa, nearest_held, significant_bits, with_bits
from strategies.indices import plainest
from strategies.space import Space

_MOST_ZEROING_CALLS = 40
_MOST_SINGLE_ENTRIES = 8


def clutter(values: Floats) -> float:
    """How hard values are to read. Only changes that lower it are tried, so simplifying always ends."""
    ones = values == 1
    finite = values[np.isfinite(values) & (values != 0) & ~ones]
    each = 1 + significant_bits(finite) + np.log2(1 + np.abs(np.frexp(finite)[1] - 1)) + (finite < 0) / 2
    specials = 100 * np.isnan(values).sum() + 110 * np.isinf(values).sum() + (values == -np.inf).sum()
    return float(each.sum() + 2 * np.count_nonzero(ones) + specials + 2 * np.count_nonzero(values[1:]))


def _real_ones(values: Floats) -> Floats:
    return np.concatenate([np.ones_like(values[:1]), np.zeros_like(values[1:])])


_PLAINER: tuple[Callable[[Floats], Any], ...] = (
    np.zeros_like,
    _real_ones,
    lambda x: np.where(np.isfinite(x), x, 1.0),
    lambda x: np.where(np.isfinite(x), x, np.nan),
    lambda x: np.where(np.isfinite(x), x != 0, x),
    lambda x: np.where(np.isfinite(x), np.sign(x), x),
    lambda x: x * _real_ones(x),
    np.abs,
    mantissa,
    np.rint,
    *(partial(with_bits, bits=bits) for bits in (1, 2, 3, 5, 9, 12, 16, 25)),
)
"""Changes to try, the boldest first."""


def simplify_values(
    current: Callable[[], Case], attempt: Callable[[Case], bool], expired: Callable[[], bool], space: Space
) -> None:
    """`attempt` keeps a case if it still fails, and `current` gives the last one kept."""

    def change(**proposed: tuple[Any, Any]) -> bool:
        if expired():
            return False
        case = changed = current()
        for name, (where, to) in proposed.items():
            changed = changed.with_values(name, to, where)
        before, after = (sum(clutter(decode(each.operands[name])) for name in proposed) for each in (case, changed))
        return after < before and attempt(changed)

    def values(name: str) -> Floats:
        return decode(current().operands[name])

    def plainer(name: str, where: Any) -> None:
        for step in _PLAINER:
            if np.isin(now := values(name), (0, 1)).all() and step not in _PLAINER[:2]:
                return
            change(**{name: (where, step(now))})

    for name in (name for name in space.slots if name not in current().numeric and not expired()):
        _simplify_discrete(name, current, attempt)
    names = [name for name in current().numeric if current().operands[name].size]
    for name in names:
        plainer(name, True)
    for name in names:
        for end in (-1, 0):  # a fault of size usually needs just the last entry, or the first
            change(**{name: (_all_but(values(name).shape, end), 0.0)})
        _zero_runs(name, lambda name=name: values(name), change)  # type: ignore[misc]
    _rescale(names, values, change, space.signature.outputs)
    for name in names:
        cluttered = np.flatnonzero((values(name) != 0) & (values(name) != 1))
        for place in cluttered if len(cluttered) <= _MOST_SINGLE_ENTRIES else ():
            plainer(name, (np.arange(values(name).size) == place).reshape(values(name).shape))
    for name in names:
        _simplify_bits(name, current, attempt)
    for name in space.scalars:
        value = complex(current().params[name])
        parts = np.array([value.real, value.imag])
        for step in _PLAINER:
            held = nearest_held(step(parts).astype(np.float64), space.accumulator)
            simpler = held.any() and clutter(held) < clutter(parts)
            if simpler and attempt(current().with_params(**{name: complex(*held) if held[1] else float(held[0])})):
                break


def _simplify_discrete(name: str, current: Callable[[], Case], attempt: Callable[[Case], bool]) -> None:
    """Make integers and flags plain: all of them, or else one by one. A length that cannot be 1 is made short."""
    tensor, values = current().signature.tensors[name], current().operands[name]
    if tensor.role == "derived" or tensor.use == "out" or tensor.made:
        return

    def change(places: Any, to: Any) -> bool:
        changed = current().operands[name].copy()
        changed.flat[places] = to
        case = current().with_operands(**{name: changed}).mended()
        return not np.array_equal(case.operands[name], current().operands[name]) and attempt(case)

    plain = plainest(tensor, values.shape) if tensor.below else np.full_like(values, tensor.plain)
    odd = np.flatnonzero(values != plain)
    if not len(odd) or change(odd, plain.flat[odd]):
        return
    for place in odd[:_MOST_SINGLE_ENTRIES]:
        if not change(place, plain.flat[place]) and tensor.kind == "lengths":
            passing, failing = 1, int(values.flat[place])
            while (middle := (passing + failing) // 2) > passing:
                passing, failing = (passing, middle) if change(place, middle) else (middle, failing)


def _simplify_bits(name: str, current: Callable[[], Case], attempt: Callable[[Case], bool]) -> None:
    """Give NaNs the usual sign and payload, and make zeros positive."""
    for plain, like in ((np.nan, np.isnan), (0.0, np.logical_not)):
        case = current()
        if (changed := case.with_values(name, plain, like(decode(case.operands[name])))).digest != case.digest:
            attempt(changed)


def _all_but(shape: tuple[int, ...], place: int) -> Any:
    where = np.ones(shape, bool)
    where[:1].flat[place] = False
    return where


def _zero_runs(name: str, values: Callable[[], Floats], change: Callable[..., bool]) -> None:
    """Delta debugging: zero halves of the entries, then quarters, and so on."""
    shape = values().shape
    pending, calls = [np.flatnonzero(values())], 0
    while pending and calls < (_MOST_ZEROING_CALLS if math.prod(shape) < 1 << 15 else _MOST_ZEROING_CALLS // 4):
        for half in np.array_split(pending.pop(0), 2):
            where = np.zeros(shape, bool)
            where.flat[half] = True
            calls += 1
            if len(half) and not change(**{name: (where, 0.0)}) and len(half) > 1:
                pending.append(half)


def _rescale(
    names: list[str], values: Callable[[str], Floats], change: Callable[..., bool], outputs: tuple[str, ...]
) -> None:
    """Move operands towards one by powers of two: alone, or with another that makes up for it."""

    def shifts(name: str) -> Iterator[int]:
        sizes = np.abs(values(name)[np.isfinite(values(name)) & (values(name) != 0)])
        for size in (sizes.min(), sizes.max()) if len(sizes) else ():
            shift = 1 - int(np.frexp(size)[1])
            yield from dict.fromkeys(int(shift / 2**halvings) for halvings in range(4) if int(shift / 2**halvings))

    with np.errstate(over="ignore"):
        for name in reversed(names):
            partners = [(other, 1 if name in outputs or other in outputs else -1) for other in names if other != name]
            for partner in [None, *partners]:
                for shift in shifts(name):
                    moved = {name: shift} | ({partner[0]: partner[1] * shift} if partner else {})
                    if change(**{each: (True, np.ldexp(values(each), by)) for each, by in moved.items()}):
                        break
