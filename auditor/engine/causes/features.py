"""The features of a case that a bug may need. Each can be looked for in any case, and taken out of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.model.case import Case
from auditor.model.finding import Need
from auditor.ops import OPS
from auditor.ops.op import Trait
from auditor.targets.call import invalid_argument
from oracles.arrays import Array, Floats
from oracles.formats import Format
from oracles.formats.rounding import decode, encode, grain, join
from strategies.space import Space, work

FEW = 4
"""Needing a size up to this is incidental: it takes a few elements to see almost anything."""
_WORK_MARGIN = 0.9
"""A product of dimensions moves in steps, so the threshold lies a little below the least one that was found."""


def mantissa(values: Floats) -> Floats:
    return 2 * np.frexp(values)[0]


def with_bits(values: Floats, bits: int) -> Floats:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(fraction * 2**bits), exponent - bits)


def significant_bits(values: Floats) -> Any:
    finite = np.where(np.isfinite(values), values, 0.0)
    return np.maximum(np.frexp(finite)[1] - grain(finite), 0)


def _far_from_one(values: Floats) -> Any:
    return np.isfinite(values) & ((np.abs(values) >= 16) | (np.abs(values) < 2.0**-10)) & (values != 0)


def _imaginary(values: Floats) -> Any:
    return (np.arange(len(values)) == 1).reshape(-1, *[1] * (values.ndim - 1)) & (values != 0)


@dataclass(frozen=True)
class ValueClass:
    text: str
    has: Callable[[Floats], Any]
    plainer: Callable[[Floats], Any]
    defining: bool = True


VALUE_CLASSES = {
    "nan": ValueClass("NaN", lambda x: np.isnan(x), np.ones_like),
    "inf": ValueClass("Inf", lambda x: np.isinf(x), np.sign),
    "range": ValueClass("large or tiny values", _far_from_one, mantissa),
    "precision": ValueClass(
        "values with many bits", lambda x: significant_bits(x) > 3, lambda x: with_bits(x, 1), False
    ),
    "sign": ValueClass("negative values", lambda x: x < 0, np.abs, False),
    "imaginary": ValueClass("imaginary parts", _imaginary, np.zeros_like, False),
}


def changed_where(stored: Array, fmt: Format, where: Any, values: Floats) -> Array:
    """An operand with some entries replaced. The others keep their bits, NaN payloads included."""
    parts = np.where(where, values, decode(stored))
    return np.where(np.broadcast_to(where, parts.shape).any(axis=0), encode(join(parts), fmt), stored)


def numeric(case: Case) -> list[str]:
    """The operands that hold values rather than indices, the output first."""
    op = OPS[case.op]
    return sorted((name for name in case.operands if op.operands[name].role), key=lambda name: name != op.output)


def needs_to_try(case: Case, space: Space) -> Iterator[Need]:
    """Every feature that this case has, sizes aside."""
    op = OPS[case.op]
    candidates = [Need("empty", f"{dim} = 0", (dim,)) for dim in case.dims]
    candidates += [Need("layout", "", (name,)) for name in case.layouts]
    candidates += [
        Need("option", f"{name} = {case.options[name]}", (name,)) for name in case.options if name != "invalid"
    ]
    candidates += [Need(name, trait.text) for name, trait in op.traits(space).items()]
    candidates += [
        Need("invalid", "", (invalid_argument(case),)),
        Need("alpha=0", "alpha = 0") if case.alpha == 0 else Need("alpha", "alpha other than 1"),
        Need("beta", "beta other than 0"),
        Need("old-output", f"{'beta = 0 with ' * ('beta' in space.scalars)}old values in {op.output}"),
    ]
    for name, kind in VALUE_CLASSES.items():
        holders = [holder for holder, where in _members(case, kind) if where.any()]
        candidates.append(
            Need(name, f"{_class_text(name, case, holders)} in {' and '.join(holders)}", defining=kind.defining)
        )
    return (need for need in candidates if trait_of(need, space).present(case))


def _class_text(name: str, case: Case, holders: list[str]) -> str:
    if name not in ("range", "inf") or not holders:
        return VALUE_CLASSES[name].text
    values = np.concatenate([_values(case, holder).ravel() for holder in holders])
    if name == "inf":
        return " and ".join(text for text, value in (("+Inf", np.inf), ("-Inf", -np.inf)) if value in values)
    sizes, least_normal = (
        np.abs(values[np.isfinite(values) & (values != 0)]),
        case.format_of(OPS[case.op].inputs[0]).least_normal,
    )
    small = "subnormal" if sizes.min() < least_normal else "tiny" if sizes.min() < 2.0**-10 else ""
    return " and ".join(filter(None, ["large" * bool(sizes.max() >= 16), small])) + " values"


def size_need(dim: str, size: int, tile: int) -> Need:
    ragged = f"{dim} not a multiple of {tile}"
    text = f"{dim} ≥ {size}" if not tile else ragged if size == 1 else f"{ragged}, from {size} up"
    return Need("ragged" if tile else "size", text, (dim,), size, tile, defining=bool(tile) or size > FEW)


def resized(case: Case, dim: str, size: int) -> Case:
    """Cut a dimension from its end, or lengthen it with copies of its first place, so that the tail stays the tail."""
    op = OPS[case.op]
    old = op.sizes(case)[dim]
    return op.take(case, dim, np.arange(size) if size <= old else np.maximum(np.arange(size) - (size - old), 0))


def widened(case: Case, dims: Iterable[str], space: Space) -> Case:
    """The case with each of these dimensions that is 1 made 3, or as near as its limits allow."""
    for dim in dims:
        case = resized(case, dim, space.dims[dim].fit(3)) if case.dims[dim] == 1 else case
    return case


def _lightened(case: Case, most: float, space: Space) -> Case:
    """The case with its longest dimensions halved until their product is below `most`, as far as their limits allow."""
    while work(case.dims) >= most:
        halves = {dim: half for dim, size in case.dims.items() if 0 < (half := space.dims[dim].fit(size // 2)) < size}
        if not halves:
            break
        dim = max(halves, key=halves.__getitem__)
        case = resized(case, dim, halves[dim])
    return case


def previous_size(space: Space, dim: str, size: int) -> int | None:
    """The largest legal size below this one that is not zero."""
    sizes = space.dims.get(dim)
    below = size - 1 - (size - 1) % (sizes.multiple if sizes else 1)
    return below if below >= max(sizes.least if sizes else 0, 1) else None


def trait_of(need: Need, space: Space) -> Trait:
    def size(case: Case) -> int:
        return OPS[case.op].sizes(case)[need.subjects[0]]

    def resize(case: Case, to: int | None) -> Case:
        dim = need.subjects[0]
        return resized(case, dim, space.dims[dim].fit(to or 1) if dim in space.dims else to or 1)

    def output(case: Case) -> dict[str, Array]:
        return {name: values for name, values in case.operands.items() if name == OPS[case.op].output}

    def cleared(case: Case) -> Case:
        return replace(case, beta=0.0).with_operands(**{name: np.zeros_like(x) for name, x in output(case).items()})

    def plain(name: str) -> Any:
        return space.slots[name].freedom.plain if need.feature == "layout" else space.options.get(name, [""])[0]

    if kind := VALUE_CLASSES.get(need.feature):
        return Trait(
            need.text,
            lambda case: any(where.any() for _, where in _members(case, kind)),
            lambda case: _without(case, kind),
        )
    tests: dict[str, tuple[Callable[[Case], bool], Callable[[Case], Case]]] = {
        "size": (
            lambda case: size(case) >= need.size,
            lambda case: resize(case, previous_size(space, need.subjects[0], need.size)),
        ),
        "ragged": (
            lambda case: size(case) >= need.size and size(case) % need.tile != 0,
            lambda case: resize(case, max(size(case) // need.tile, 1) * need.tile),
        ),
        "work": (
            lambda case: work(case.dims) >= need.size * _WORK_MARGIN,
            lambda case: _lightened(case, need.size * _WORK_MARGIN, space),
        ),
        "one": (
            lambda case: any(case.dims[dim] == 1 for dim in need.subjects),
            lambda case: widened(case, need.subjects, space),
        ),
        "empty": (lambda case: size(case) == 0, lambda case: resize(case, 1)),
        "layout": (
            lambda case: any(case.layouts[name] != plain(name) for name in need.subjects),
            lambda case: case.with_layouts(**{name: plain(name) for name in need.subjects}),
        ),
        "option": (
            lambda case: case.options[need.subjects[0]] != plain(need.subjects[0]),
            lambda case: case.with_options(**{name: plain(name) for name in need.subjects}),
        ),
        "invalid": (
            lambda case: invalid_argument(case) in filter(None, need.subjects),
            lambda case: case.with_options(invalid=""),
        ),
        "alpha": (lambda case: case.alpha != 1, lambda case: replace(case, alpha=1.0)),
        "alpha=0": (lambda case: case.alpha == 0, lambda case: replace(case, alpha=1.0)),
        "beta": (lambda case: case.beta != 0, cleared),
        "old-output": (lambda case: case.beta == 0 and any(decode(x).any() for x in output(case).values()), cleared),
    }
    if need.feature in tests:
        return Trait(need.text, *tests[need.feature])
    return next(traits[need.feature] for op in OPS.values() if need.feature in (traits := op.traits(space)))


def inf_as_nan(case: Case) -> Case | None:
    """None if the case has no Inf."""
    kind = replace(VALUE_CLASSES["inf"], plainer=lambda values: np.nan)
    return _without(case, kind) if any(where.any() for _, where in _members(case, kind)) else None


def _members(case: Case, kind: ValueClass) -> Iterator[tuple[str, Any]]:
    """The entries of each operand and scalar that are in a class. An unread output counts only if not finite."""
    for name in (*numeric(case), "alpha", "beta"):
        values = _values(case, name)
        if name != OPS[case.op].output or case.beta != 0 or not np.isfinite(values).all():
            yield name, kind.has(values)


def _values(case: Case, name: str) -> Floats:
    return decode(case.operands[name] if name in case.operands else np.array(complex(getattr(case, name))))


def _without(case: Case, kind: ValueClass) -> Case:
    for name, where in _members(case, kind):
        plainer = kind.plainer(values := _values(case, name))
        if name in case.operands and where.any():
            case = case.with_operands(
                **{name: changed_where(case.operands[name], case.format_of(name), where, plainer)}
            )
        elif where.any():
            real, imaginary = np.where(where, plainer, values).tolist()
            case = replace(case, **{name: complex(real, imaginary) if imaginary else real or 2.0})  # type: ignore[arg-type]
    return case
