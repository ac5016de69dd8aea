"""Which sizes of an example may change, and which others must change with them."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import islice, product
from typing import Any

from auditor.ops.arguments import Tensor
from auditor.ops.experiments import Example, same
from strategies import axes

_BLOCKS = (128, 64, 32, 16)
_WORDS = (8, 4, 2)
_MOST_TRIED = 48
_MOST_GROUP = 8
"""A greater ratio is a block's size, which kernels fix, and not a count of heads that share a key."""
_MOST_PICKED = 4

Sum = tuple[tuple[int, tuple[str, ...]], ...]
"""Terms, each of which is a coefficient and some dimensions."""
Sums = dict[int, Sum]
"""What each size of the example is, as far as it is not just that number."""
Response = Callable[[int, str], Sum]
"""What a size becomes once another is written as a step times a dimension."""


def related(
    example: Example, tensors: Mapping[str, Tensor], fixed: Collection[int]
) -> tuple[dict[str, Tensor], dict[str, int]]:
    """The tensors with dimensions in place of the sizes that may change, and each dimension's size in the example."""
    search = _Search(example, tensors)
    sizes = sorted(search.names.keys() - {0, 1, *fixed})
    search.tie_unread(sizes)
    tied = [size for size in sizes if not search.settle(size, [{}], ragged=True)]
    for size in tied[::-1]:  # k/128 says more than 128*blocks, and is tried first
        blocked = [x for x in search.responses(size, tied) if any(_block(size, other, _BLOCKS) for other in x)]
        search.settle(size, [x for x in blocked if all(other < size for other in x)], ragged=True)
    for size in tied:
        search.settle(size, search.responses(size, tied), ragged=False)
    for size in tied:
        search.free_ratio(size)
    return search.tensors_for(search.sums), search.dims


class _Search:
    def __init__(self, example: Example, tensors: Mapping[str, Tensor]) -> None:
        self.example, self.tensors = example, tensors
        self.sums: Sums = {}
        self.dims: dict[str, int] = {}
        self.names: dict[int, str] = {}
        """Each size is named for the first axis that has it."""
        self.blocks = (*_BLOCKS, *(x for x in example.numbers.values() if x > 1), *_WORDS)
        self.ties: dict[int, tuple[int, str]] = {}
        """The size that each of these must follow, and how."""
        self._takes = cache(lambda sizes: example.takes(self.tensors_for({x: ((y, ()),) for x, y in sizes})))
        for name, tensor in tensors.items():
            for at, axis in enumerate(tensor.axes.split()):
                for size in map(int, axis.split("+")):
                    self.names.setdefault(size, self._unused(f"{_stem(name)}_{at}"))

    def tie_unread(self, sizes: list[int]) -> None:
        """Where the reference would silently take too many, tie scales to their blocks, and n+1 to n."""
        example, shapes = self.example, {x.shape for x in self.example.arrays.values()}
        referring = re.findall(r"\d+", " ".join(f"{x.referred}" for x in self.tensors.values()))

        def ignores_one_more(size: int, others: Mapping[int, int] = {}) -> bool:
            before = example.results(example.resized(others))
            return same(example.results(example.resized({**others, size: size + 1})), before)

        for size in (x for x in sizes if example.is_small and str(x) not in referring and ignores_one_more(x)):
            blocks = ((whole, _block(whole, size, self.blocks[: -len(_WORDS)])) for whole in sizes)
            ties = ((x, f"n/{block}") for x, block in blocks if block and not ignores_one_more(size, {x: x + block}))
            shorter = (tuple(x - (x == size) for x in shape) for shape in shapes if size in shape)
            if tie := next(ties, None) or (not shapes.isdisjoint(shorter) and (size - 1, "n+1")):
                self.ties[size] = tie

    def responses(self, base: int, others: list[int]) -> list[dict[int, Response]]:
        """The ways in which other sizes might follow this one, with those that move the fewest first."""
        options = {x: [None, *found] for x in others if x != base and (found := list(self._responses(base, x)))}
        every = islice(product(*options.values()), _MOST_TRIED**2)
        chosen = [{x: y for x, y in zip(options, each, strict=True) if y} for each in every]
        return sorted(chosen, key=len)[:_MOST_TRIED]

    def settle(self, base: int, responses: list[dict[int, Response]], ragged: bool) -> bool:
        """Make a size a dimension, in the least step that the reference takes with any of these responses."""
        if base in self.sums:
            return True
        dim, steps = self.names[base], [1] if ragged else [x for x in range(1, base + 1) if base % x == 0]

        def written(response: dict[int, Response], step: int) -> Sums:
            return self.sums | {x: each(step, dim) for x, each in response.items()} | {base: ((step, (dim,)),)}

        def takes(response: dict[int, Response], step: int, *sizes: int) -> bool:
            return all(self.takes(written(response, step), {dim: x // step}) for x in sizes if x)

        doubling = [each for each in responses if takes(each, 1, 2 * base)]
        sure = (
            (each, step)
            for step, each in product(steps, doubling)
            if (step < base or base > _MOST_PICKED)
            and takes(each, step, base + step, base - step, 2 * base + step, 5 * step * (base == step))
        )
        # It may only need a least size, as a window does. But a small one that cannot shrink is picked apart by index.
        likely = ((x, y) for x, y in product(doubling, steps) if y == base or takes(x, y, 2 * base + y))
        if found := next(sure, None) or (not ragged and base > _MOST_PICKED and next(likely, None)):
            self.sums, self.dims[dim] = written(*found), base // found[1]
        return bool(found)

    def free_ratio(self, size: int) -> None:
        """Let a small multiple of another size be any multiple, as query heads are of key heads."""
        (ratio, dims), *rest = self.sums.get(size, ((0, ()),))
        if dims and not rest and 1 < ratio <= _MOST_GROUP and (dim := self.names[size]) not in self.dims:
            sums = self.sums | {size: ((1, (*dims, dim)),)}
            if all(self.takes(sums, {dim: each}) for each in (ratio + 1, ratio - 1, 2 * ratio + 1)):
                self.sums, self.dims[dim] = sums, ratio

    def takes(self, sums: Sums, dims: Mapping[str, int]) -> bool:
        sizes = {size: axes.length(_text(terms), {**self.dims, **dims}) for size, terms in sums.items()}
        tied = all(sizes.get(x, x) == axes.length(how, {"n": sizes.get(n, n)}) for x, (n, how) in self.ties.items())
        return tied and all(sizes.values()) and self._takes(frozenset((x, y) for x, y in sizes.items() if x != y))

    def tensors_for(self, sums: Sums) -> dict[str, Tensor]:
        def axis(text: object) -> str:
            factors = ([sums.get(int(x), ((int(x), ()),)) for x in term.split("*")] for term in str(text).split("+"))
            chosen = (terms for each in factors for terms in product(*each))
            return _text(tuple((math.prod(x for x, _ in each), sum((x for _, x in each), ())) for each in chosen))

        def number(text: str) -> str | int:
            return int(text) if text.isdigit() else text

        def tensor(x: Tensor) -> Tensor:
            named = x.referred | ({"shortest": x.shortest} if isinstance(x.shortest, int) else {})
            fields: dict[str, Any] = {key: number(axis(size)) for key, size in named.items()}
            return replace(x, axes=" ".join(map(axis, x.axes.split())), **fields)

        return {name: tensor(x) for name, x in self.tensors.items()}

    def _responses(self, base: int, size: int) -> Iterator[Response]:
        terms = self.sums.get(size, ((size, ()),))
        if self.names[size] in self.dims:
            return
        if all(factor % base == 0 for factor, _ in terms):
            yield lambda step, dim: tuple((factor // base * step, (*dims, dim)) for factor, dims in terms)
        if size not in self.sums and (block := _block(base, size, self.blocks)):
            yield lambda step, dim: ((max(step // block, 1), (f"{dim}/{block // step}" if step < block else dim,)),)
        number, named = sum(factor for factor, dims in terms if not dims), tuple(x for x in terms if x[1])
        for times in (x for x in (1, 2) if number - x * base >= -(x == 2) and (named or number != x * base)):
            yield lambda step, dim, x=times: (*named, (x * step, (dim,)), (number - x * base, ()))  # type: ignore[misc]

    def _unused(self, name: str) -> str:
        return (
            self._unused(f"{name}_") if name in self.names.values() or name in self.example.reference.entries else name
        )


def _stem(path: str) -> str:
    """The last name in a path, with any numbers after it: `cache.keys[0]` gives keys0."""
    words = re.findall(r"\w+", re.sub(r"\.(real|imag)$", "", path))
    return "".join(words[max(at for at, word in enumerate(words) if word.isidentifier()) :])


def _block(whole: int, count: int, blocks: Collection[int]) -> int | None:
    return next((block for block in blocks if -(-whole // block) == count), None)


def _text(terms: Sum) -> str:
    number = sum(factor for factor, dims in terms if not dims)
    named = "+".join("*".join([str(factor)] * (factor != 1) + list(dims)) for factor, dims in terms if dims)
    return named + f"{number:+}" * bool(number) if named else str(number)
