"""What the integers of an example are: offsets, counts, lengths, indices, packed words or plain numbers.

Their values suggest what they are, and runs of the reference with other values decide. Every axis here is written in
the example's own sizes, as "4*16" is for a table of 4 pages of 16.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, permutations, product
from typing import Any

import numpy as np

from auditor.ops.arguments import Tensor
from auditor.ops.experiments import Example, Results, same
from oracles.arrays import Array
from strategies.indices import from_spans, spans

_OFFSET_NAMES = r"cu_|indptr|offs|_loc|ptr|start"
_PACKED = 1 << 24
_UNLIKELY = 0.05
_LEAST_SORTED = 8
_DRAWS = 8
_IGNORED = -100

Probe = Callable[[int], Results | None]


@dataclass(frozen=True, repr=False)
class Held:
    """Makes the example's own values, for a tensor whose rule is not known."""

    values: Any

    def __call__(self) -> Any:
        return self.values

    def __repr__(self) -> str:
        return f"lambda: {self.values}"


def with_integers(example: Example, tensors: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], set[int]]:
    """The tensors with the integer ones described, and the sizes that must stay fixed for those that are held."""
    tensors, fixed = dict(tensors), set[int]()
    for name, values in example.arrays.items():
        if values.dtype.kind in "iu" and values.size:
            tensors[name] = _described(example, name, replace(tensors[name], dtype=values.dtype.name))
    tensors = _with_spare_room(example, _with_bounds(example, tensors))
    for name in _beyond_description(example, tensors):
        old, values = tensors[name], example.arrays[name]
        fixed |= set(map(int, re.findall(r"\d+", " ".join(map(str, [old.axes, *old.referred.values()])))))
        tensors = {x: replace(each, shortest=None) if each.shortest == name else each for x, each in tensors.items()}
        tensors[name] = Tensor(old.axes, old.dtype, make=Held(values.tolist()))
    return {x: replace(y, dtype=None) if y.referred and y.dtype == "int64" else y for x, y in tensors.items()}, fixed


def _described(example: Example, name: str, tensor: Tensor) -> Tensor:
    values = example.arrays[name]
    low, high = int(values.min()), int(values.max())
    if max(-low, high) >= _PACKED or (values.itemsize <= 2 and high - low >= 1 << 8 * values.itemsize - 1):
        return tensor
    if dividing := _dividing(example, name, tensor):
        return dividing
    kind, axis = _reach(example, name) or ("", "")
    if not kind:
        return replace(tensor, between=(low, high))
    if kind == "lengths" and values.ndim > 1 and "len" not in name.lower() and _probe(example, name)(0):
        kind, axis = "indices", f"{axis}+1"  # the last one is padding
    count = sum(math.prod(map(int, term.split("*"))) for term in axis.split("+"))
    legal = range(1, count + 1) if kind == "lengths" else range(count)
    also = [x for x in np.unique(values).tolist() if x not in legal]
    if kind == "lengths":
        return replace(tensor, lengths=axis, also=also[:2] or ())
    also = sorted({*also[: 2 * (len(also) <= 2)], *_ignored(example, name, count)})
    return replace(tensor, below=axis, also=also or (), distinct=_distinct(example, name, count))


def _dividing(example: Example, name: str, tensor: Tensor) -> Tensor | None:
    """Offsets, ends or counts, if the values divide an axis into sequences."""
    values, others = example.arrays[name], [x for other, x in example.arrays.items() if other != name]
    if values.ndim != 1 or len(values) < 2 or values.min() < 0:
        return None
    count, last, total = len(values), int(values[-1]), int(values.sum())
    rising = last in example.sizes and (values[1:] >= values[:-1]).all()
    if rising and not values[0]:
        shared = any(count in x.shape and x.dtype.kind not in "iu" for x in others)
        if not shared or re.search(_OFFSET_NAMES, name) or any(count - 1 in x.shape for x in example.own.values()):
            return replace(tensor, axes=f"{count - 1}+1", offsets=str(last))

    def moved(first: int, last: int) -> Results | None:
        changed = values.astype(np.int64)
        changed[values[:-1].argmax()] += first
        changed[-1] += last
        return example.results({name: changed.astype(values.dtype)})

    # Lengths go with a tensor that has both a row for each and their axis, or with a table.
    rows = [x for x in others if x.shape[:1] == (count,) and x.ndim > 1]
    if not (rising or total in example.sizes) or any(x.dtype.kind in "iu" and x.itemsize > 2 for x in rows):
        return None
    if (beyond := moved(0, 1)) and not same(beyond, example.own):
        return None
    if total in example.sizes and (traded := moved(-1, 1)) and not same(traded, moved(-1, 0)):
        return replace(tensor, counts=str(total))
    return replace(tensor, ends=str(last)) if rising and not any(last in x.shape for x in rows) else None


def _probe(example: Example, name: str, **others: Array) -> Probe:
    """What the reference gives with one value throughout a tensor. No other tensor is padded meanwhile."""
    padded = {x: y for x, y in example.arrays.items() if y.dtype.kind == "i" and y.ndim > 1 and y.size and x != name}
    filled = {x: np.maximum(y, 0) for x, y in padded.items() if y.min() == -1} | others
    values = example.arrays[name]
    return cache(lambda value: example.results(filled | {name: np.full(values.shape, value).astype(values.dtype)}))


def _reach(example: Example, name: str) -> tuple[str, str] | None:
    """Whether these are "lengths" or "indices", and of which axis. Past it, the reference fails or ignores them."""
    values, probe, candidates = example.arrays[name], _probe(example, name), _axes_for(example, name)
    far = min(2 * max([x for x in candidates if candidates[x][0] < 2], default=1) + 2, np.iinfo(values.dtype).max - 1)
    start = next((x for x in np.unique(values[values >= 0])[::-1][:2].tolist() if probe(x)), None)
    while start is not None and start < far:
        step = min(2 * start + 2, far)
        if not probe(step):
            most = bisect_left(range(step), True, start, key=lambda x: not probe(x)) - 1
            return _named(example, name, candidates, [("indices", most + 1), ("lengths", most)])
        if same(probe(start), probe(step)) and same(probe(step), probe(step + 1)):
            most = bisect_left(range(start), True, key=lambda x: same(probe(x), probe(step)))
            compared = values.dtype.kind == "i" and same(probe(-1), probe(step))  # as in `ids == expert`
            options = [("indices", most)] if compared else [("lengths", most), ("indices", most + 1)]
            if not any(count in candidates and candidates[count][0] < 2 for _, count in options):
                options += [("lengths", x) for x in sorted(example.sizes) if x > most][:1]  # as the k of a top k is
            return _named(example, name, candidates, options) if most > 1 else None
        start = step
    lengths = (size for size in sorted(example.sizes) if size >= values.max() and _is_read_to(example, name, size))
    return next((("lengths", str(size)) for size in lengths), None) if values.min() >= 0 else None


def _axes_for(example: Example, name: str) -> dict[int, tuple[int, str]]:
    """The axes that a tensor might refer to, by length, each with a rank that is lower for the likelier."""
    own, shapes = example.arrays[name].shape, [x.shape for x in example.arrays.values()]
    sizes = sorted(example.sizes | {x for x in example.numbers.values() if x > 1})
    tables = [x.shape[-1] for x in example.arrays.values() if x.dtype.kind in "iu" and x.ndim and x.shape[:-1] == own]
    found: list[tuple[int, tuple[int, ...]]] = [(-1, pair) for pair in product(tables, sizes)]
    found += [(size in own, (size,)) for size in sizes]
    found += [(1, (shape[0], size)) for shape in shapes for size in shape[1:] if min(shape[0], size) > 1]
    found += [(1, step.shape[:1]) for step in example.program.steps if "constant" in step.kinds and step.shape]
    found += [(2, pair) for pair in combinations_with_replacement(sizes, 2)]
    return {math.prod(x): (rank, "*".join(map(str, x))) for rank, x in sorted(found, key=lambda x: x[0])[::-1]}


def _named(
    example: Example, name: str, candidates: Mapping[int, tuple[int, str]], options: list[tuple[str, int]]
) -> tuple[str, str]:
    """The likeliest of these kinds and lengths of axes. If none is an axis, the first stands as a number."""

    def rank(option: tuple[str, int]) -> float:
        rank = candidates.get(option[1], (9, ""))[0]
        rank = 2 if rank < 0 and option[0] == "indices" and option[1] not in example.sizes else rank
        spare = option[0] == "lengths" and _difference(example, option[1])
        return min(rank, 1.9 if spare else 9) - 1.5 * (option[0] == "lengths" and "len" in name.lower())

    kind, count = min(options, key=rank)
    order, axis = candidates.get(count, (9, ""))
    if kind == "indices" and order < 0 and count in example.sizes:
        return kind, str(count)
    return kind, axis if order < 2 or (axis and not _difference(example, count)) else str(count)


def _difference(example: Example, count: int) -> tuple[int, int] | None:
    """Two sizes that differ by this much, as a cache and the tokens that are added to it do."""
    return next(((a, b) for a, b in permutations(sorted(example.sizes), 2) if a - b == count), None)


def _is_read_to(example: Example, name: str, size: int) -> bool:
    """Whether the last place along the axes of this size matters with this value, and not with one less."""
    floats, changed = {x: y for x, y in example.arrays.items() if y.dtype.kind not in "iub"}, {}
    for other, values in floats.items():
        for at in (at for at, length in enumerate(values.shape) if length == size):
            changed[other] = values.take([*range(size - 1), 0], at)
    before, after = _probe(example, name), _probe(example, name, **changed)
    return same(before(size - 1), after(size - 1)) and bool(before(size)) and not same(before(size), after(size))


def _ignored(example: Example, name: str, count: int) -> Iterator[int]:
    """Yield the labels that the reference is known to leave out, though the example may have none."""
    probe, named = _probe(example, name), [x for key, x in example.numbers.items() if re.search("ignore|pad", key)]
    values = example.arrays[name]
    for label in (x for x in (_IGNORED, *named) if not 0 <= x < count and values.dtype.kind == "i"):
        first, other = (np.where(np.arange(values.size) == 0, x, values.ravel()) for x in (label, label - 1))
        runs = [example.results({name: x.reshape(values.shape).astype(values.dtype)}) for x in (first, other)]
        if runs[0] and (label in named or not (runs[1] or probe(-count))):
            yield label


def _distinct(example: Example, name: str, count: int) -> Any:
    """Indices that have no repeats are taken to need none if they are written through, or if chance is ruled out."""
    values = example.arrays[name]
    others = [x for other, x in example.arrays.items() if other != name]

    def unique(line: Array) -> bool:
        return len(np.unique(kept := line[(line >= 0) & (line < count)])) == len(kept)

    def chance(drawn: int) -> float:
        return float(np.prod(1 - np.arange(min(drawn, count + 1)) / count))

    rows = values.reshape(-1, values.shape[-1]) if values.ndim > 1 else values.reshape(1, -1)
    weighted = values.ndim > 1 and any(x.shape == values.shape and x.dtype.kind not in "iub" for x in others)
    if values.size > 1 and unique(values) and not weighted:
        table = values.ndim > 1 and any(x.dtype.kind in "iu" and x.shape == values.shape[:-1] for x in others)
        if table or chance(int((values >= 0).sum())) < _UNLIKELY or _overwrites(example, name, count):
            return True
    by_row = values.ndim > 1 and rows.shape[1] > 1 and all(map(unique, rows))
    return "row" if by_row and (weighted or chance(rows.shape[1]) ** len(rows) < _UNLIKELY) else False


def _overwrites(example: Example, name: str, count: int) -> bool:
    """Whether some result has a place for each index, and a repeated index does not just add to it."""
    alike, own = _probe(example, name)(0), example.arrays[name].shape[0]
    if not alike:
        return True
    for output, values in example.own.items():
        places = count in (*values.shape, *(a * b for a, b in permutations(values.shape, 2)))
        if places and (output in example.arrays or own not in values.shape[:1] or own == count):
            ours, theirs = (x.astype(float) for x in (values, alike[output]))
            if not np.isclose(ours.sum(), theirs.sum(), 0, 1e-3 * np.abs(ours - theirs).sum() / math.sqrt(own)):
                return True
    return False


def _with_bounds(example: Example, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors with their shortest and longest sequences."""
    declared = {name: x.declared() for name, x in tensors.items() if x.referred and x.below is None}
    lengths = {name: spans(example.arrays[name], tensor) for name, tensor in declared.items()}
    for name, tensor in declared.items():
        own, shortest = lengths[name], None
        if not tensor.divides:
            least = bisect_left(range(own.min()), True, min(1, own.min()), key=lambda x: bool(_probe(example, name)(x)))
            shortest = least if least > 1 else None
        elif own.all() and not _takes_empty(example, name, tensors[name]):
            shortest = 1
        limits = [x for key, x in example.numbers.items() if "max" in key.lower() and x >= own.max() and "len" in key]
        tensors[name] = replace(tensors[name], shortest=shortest, longest=min(limits, default=None))
    for name, other in permutations(declared, 2):  # as keys are to their queries
        pair = declared[other].divides and lengths[name].shape == lengths[other].shape
        free = all(x.shortest != name for x in tensors.values()) and not isinstance(tensors[other].shortest, str)
        if pair and free and (lengths[name] >= lengths[other]).all():
            tensors[other] = replace(tensors[other], shortest=tensors[other].shortest or (tensors[name].shortest and 1))
            tensors[name] = replace(tensors[name], shortest=other)
    return tensors


def _takes_empty(example: Example, name: str, tensor: Tensor) -> bool:
    values, declared = example.arrays[name], tensor.declared()
    lengths = spans(values, declared)
    joined = np.concatenate([[0, lengths[:2].sum()], lengths[2:]])[: len(lengths)]
    return len(lengths) > 1 and bool(example.results({name: from_spans(joined, declared).astype(values.dtype)}))


def _with_spare_room(example: Example, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Where lengths stop short of an axis by another size, write that axis as the sum of the two."""
    counts = [int(x.lengths) for x in tensors.values() if str(x.lengths).isdigit() and x.lengths]
    pairs = filter(None, (_difference(example, count) for count in counts if count not in example.sizes))
    sums = {str(whole): f"{whole - part}+{part}" for whole, part in pairs}
    return {name: replace(x, axes=" ".join(sums.get(y, y) for y in x.axes.split())) for name, x in tensors.items()}


def _beyond_description(example: Example, tensors: Mapping[str, Tensor]) -> list[str]:
    """The tensors that follow a rule which no declaration has: they are sorted, or others like them often fail."""
    integers = [name for name, x in tensors.items() if x.referred or x.between]

    def is_sorted(name: str) -> bool:
        values, tensor = example.arrays[name].ravel(), tensors[name]
        plain = tensor.between or (tensor.below and not tensor.distinct)
        runs = len(values) >= _LEAST_SORTED and 1 < len(np.unique(values)) < len(values)
        return bool(plain and runs and (values[1:] >= values[:-1]).all())

    def often_fails(held: list[str]) -> bool:
        rest = {name: Tensor(x.axes, x.dtype) if name in held else x for name, x in tensors.items()}
        rest = {name: replace(x, shortest=None) if x.shortest in held else x for name, x in rest.items()}
        draws = (example.drawn(rest, seed) for seed in range(_DRAWS))
        return sum(valid and not example.results(arrays) for arrays, valid in draws) > 1

    held = list(filter(is_sorted, integers))
    sequences = [name for name in integers if tensors[name].below is None]
    options = [held, *([*held, name] for name in integers), [*held, *sequences], integers]
    return (
        list(dict.fromkeys(next((x for x in options if not often_fails(x)), held))) if integers and example.own else []
    )
