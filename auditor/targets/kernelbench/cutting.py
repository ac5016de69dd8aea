"""Cutting a problem down to sizes that can be judged, and finding those that may vary under one model."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

from auditor.errors import Unsupported, UsageError
from auditor.ops.tracing.builder import TOO_MANY_STEPS
from auditor.targets.kernelbench.problem import Problem
from auditor.targets.kernelbench.source import Sizes
from strategies import space

_MOST_WEIGHTS, _MOST_ACTIVATIONS = 1 << 20, 1 << 23
_LEAST_OF_MODEL, _LEAST_OF_INPUTS = 16, 2
"""A smaller size of a model is a window, a stride or a count of groups, and is never cut."""
_LEAST_NORMALISED = 16


def cut(problem: Problem) -> Problem:
    """The problem with its largest sizes halved until it is small enough, as far as its model allows.

    A model that stays larger may compute as many numbers as it has weights.
    """
    while _activations(problem) == math.inf and (smaller := _halved_inputs(problem)):
        problem = smaller
    while problem.weights > _MOST_WEIGHTS and (smaller := _halved_model(problem, lambda x: x.weights)):
        problem = smaller
    while _activations(problem) > max(_MOST_ACTIVATIONS, problem.weights):
        if not (smaller := _halved_inputs(problem) or _halved_model(problem, _activations)):
            break
        problem = smaller
    return problem


def runs(problem: Problem) -> bool:
    with suppress(Unsupported, UsageError):
        return _activations(problem) >= 0
    return False


def nearest(problem: Problem, fits: Callable[[Problem], bool]) -> Problem | None:
    """The problem with its own model, and with its inputs halved from their first axis on until it fits."""
    for name in input_sizes(problem):
        while not _fits(problem, fits) and (
            smaller := _tried(problem, {name: problem.sizes[name] // 2}, _LEAST_OF_INPUTS)
        ):
            problem = smaller
    return problem if _fits(problem, fits) else None


def input_sizes(problem: Problem) -> dict[str, list[tuple[str, int, int]]]:
    """The sizes that only the inputs have, from their first axis on. Each has its inputs, axes and factors."""
    found = {}
    for name, size in problem.sizes.items():
        with suppress(Exception):  # the file may insist on its sizes
            other = problem.resized({name: 2 * size})
            pairs = (
                (x, at, old, new)
                for x, shape in problem.shapes.items()
                for at, (old, new) in enumerate(zip(shape, other.shapes[x], strict=True))
            )
            moved = [each for each in pairs if each[2] != each[3]]
            in_step = all(new == 2 * old and old % size == 0 for _, _, old, new in moved)
            if moved and in_step and _tried(problem, {name: 2 * size}):
                found[name] = [(x, at, old // size) for x, at, old, _ in moved]
    return dict(sorted(found.items(), key=lambda pair: pair[1][0][1]))


def range_of(problem: Problem, name: str, most: int) -> space.Sizes:
    """The sizes up to `most` that the model takes: every multiple of some power of two, from some size up."""
    size = problem.sizes[name]
    steps = (1 << power for power in range(size.bit_length()) if size % (1 << power) == 0)
    step = next((x for x in steps if all(_tried(problem, {name: size + count * x}) for count in (1, 3))), size)
    low, high = 0, size // step
    while high - low > 1:
        middle = (low + high) // 2 if low else 1
        low, high = (low, middle) if _tried(problem, {name: middle * step}) else (middle, high)
    return space.Sizes(high * step, most, step)


def _fits(problem: Problem, fits: Callable[[Problem], bool]) -> bool:
    return _activations(problem) < math.inf and fits(problem)


def _activations(problem: Problem) -> float:
    """Infinite for a loop that is too long to trace. Raises Unsupported if the model fails on these sizes."""
    try:
        return problem.activations
    except Unsupported as error:
        if TOO_MANY_STEPS in str(error):
            return math.inf
        raise


def _tried(problem: Problem, sizes: Sizes, least: int = 1) -> Problem | None:
    """The problem with these sizes, if they are no arguments of its model, and that takes them."""
    if min(sizes.values()) < least:
        return None
    try:
        other = problem.resized(sizes)
        return other if repr(other.init_inputs) == repr(problem.init_inputs) and _activations(other) else None
    except UsageError:
        raise
    except Exception:
        return None


def _halves(sizes: Sizes) -> Iterator[dict[str, int]]:
    """Each size halved, the largest first. Then together with any that are equal, which may have to stay so."""
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        yield {name: sizes[name] // 2}
        if len(equal := [x for x, size in sizes.items() if size == sizes[name]]) > 1:
            yield dict.fromkeys(equal, sizes[name] // 2)


def _halved_inputs(problem: Problem) -> Problem | None:
    sizes = {name: size for name, size in problem.sizes.items() if changes_inputs(problem, {name: 2 * size})}
    smaller = (_tried(problem, each, _LEAST_OF_INPUTS) for each in _halves(sizes))
    return next((each for each in smaller if each and not _degenerates(problem, each)), None)


def changes_inputs(problem: Problem, sizes: Sizes) -> bool:
    with suppress(Exception):
        return problem.resized(sizes).shapes != problem.shapes
    return False


def _halved_model(problem: Problem, cost: Callable[[Problem], float]) -> Problem | None:
    """A cut that saves less than a tenth is not worth changing the model for."""
    for sizes in (each for each in _halves(problem.sizes) if min(each.values()) >= _LEAST_OF_MODEL):
        with suppress(Exception):
            other = Problem(problem.source, {**problem.sizes, **sizes}, problem.casts)
            if cost(other) < 0.9 * cost(problem) and not _degenerates(problem, other):
                return other
    return None


def _degenerates(before: Problem, after: Problem) -> bool:
    """Whether a norm is left with few values. With one it gives zeros, and with several it magnifies errors."""

    def short_sums(problem: Problem) -> int:
        steps, origins = problem.program.steps, problem.program.origins
        norms = (x for x in steps if "sum" in x.kinds and "product" not in x.kinds and "norm" in origins[x.origin].call)
        return sum(steps[x.args[0]].shape[-1] < _LEAST_NORMALISED for x in norms)

    return max(_activations(after), _activations(before)) < math.inf and short_sums(after) > short_sums(before)
