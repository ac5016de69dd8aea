"""A definition as an op, and its solution as a target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from auditor.errors import Unsupported
from auditor.ops.arguments import Entry, Tensor
from auditor.ops.functions import taking
from auditor.ops.reference import OUT, Reference, as_function
from auditor.targets.confining import Confinement
from auditor.targets.declare import Declaration, declaration_of, target
from auditor.targets.definitions import building, files, inputs, workloads_of
from auditor.targets.definitions.problem import Arguments, Problem
from auditor.targets.explaining import explained
from oracles.formats import FORMATS

_LARGEST_VALUE = 2.0**15
"""A workload's inputs are ordinary numbers, so no solution is asked about NaN, Inf or the end of the range."""
_MOST_SEARCHED, _MOST_NUMBERS = 2, 1 << 18
"""So many workloads, of up to so many numbers, are searched as well, so that a failure there is shrunk and saved."""


@dataclass(frozen=True)
class Submission:
    """A solution, and how it is called. With no function, the reference is its own solution."""

    problem: Problem
    entries: Mapping[str, Entry]
    function: Callable[..., Any] | None = None
    passes_destinations: bool = False
    confinement: Confinement = field(default_factory=Confinement)

    def __call__(self, given: Arguments, buffers: tuple[Any, ...] = ()) -> tuple[Any, ...]:
        with torch.no_grad(), self.confinement.running():
            return (
                self.problem.solved(self.function, given, buffers) if self.function else self.problem.reference(given)
            )


def declare(definition_file: Path, solution_file: Path | None = None) -> Declaration:
    if torch.cuda.is_available():  # with tf32 on, a solution in half precision would look like any other
        torch.backends.cudnn.allow_tf32 = False
    definition, listed = files.read(definition_file, files.Definition), workloads_of(definition_file)
    workloads = files.read_workloads(listed, definition) if listed else []
    with explained(definition_file, named=True):
        problem = Problem(definition_file, definition, workloads)
        submission = Submission(problem, dict(inputs.entries_of(problem)))
    if solution_file:
        with submission.confinement.running():
            function, passes = _solution(solution_file, problem)
        submission = replace(submission, function=function, passes_destinations=passes)
    with explained(definition_file, named=True):
        return _declaration(submission)


def _solution(path: Path, problem: Problem) -> tuple[Callable[..., Any], bool]:
    """The entry point, and whether it takes buffers for its outputs."""
    solution = files.read(path, files.Solution) if path.suffix.lower() == ".json" else None
    with explained(path, named=True):
        if solution:
            function = building.built(solution)
        else:
            function = building.entry_point(building.imported(path.resolve().parent, path.name), "run")
        return function, problem.passes_destinations(
            function, solution.spec.destination_passing_style if solution else None
        )


def _declaration(submission: Submission) -> Declaration:
    problem, fixed = submission.problem, submission.problem.fixed
    sized = inputs.sized_scalars(problem)
    tensors = {name: x for name, x in submission.entries.items() if isinstance(x, Tensor)}
    entries = {problem.names[name]: x for name, x in submission.entries.items() if name not in sized}
    entries |= {} if tensors else {"unused": Tensor("")}  # an op must have one, though this one is never searched

    def arguments(given: Arguments) -> dict[str, Any]:
        """The inputs as the definition has them. Raises Unsupported for sizes that its constraints rule out."""
        shown = {
            str(x): n
            for name in tensors
            for x, n in zip(problem.inputs[name].shape or (), given[problem.names[name]].shape, strict=True)
        }
        if broken := problem.axes.broken(sizes := fixed | shown):
            raise Unsupported(f"the definition needs {broken}")
        values = {x: sizes[sized[x]] if x in sized else given[name] for x, name in problem.names.items()}
        return inputs.unpacked(problem, values)

    def reference(**given: Any) -> Any:
        return _plain(problem.reference(arguments(given)))

    def kernel(out: Any = (), **given: Any) -> Any:
        return _plain(submission(arguments(given), out if isinstance(out, tuple) else (out,)))

    floats = [x.dtype for x in problem.definition.outputs.values()] + [x.dtype for x in tensors.values()]
    usual = next((x for x in floats if x in FORMATS and "float" in x), "float32")
    entries = {
        x: replace(y, dtype=None) if isinstance(y, Tensor) and y.dtype == usual else y for x, y in entries.items()
    }
    reference.__wrapped__ = problem.run  # type: ignore[attr-defined]
    declared = target(
        as_function(Reference(problem.definition.name, "torch", reference, entries), reference),
        dtypes=[usual],
        layouts="contiguous",
        without=("nan", "inf"),
        magnitudes=(0, _LARGEST_VALUE),
        **_sizes(problem),
    )(taking("run", [*entries, *[OUT] * submission.passes_destinations], kernel))
    declaration = declaration_of(declared)
    assert declaration
    if not problem.is_searched:
        assert declaration.draft
        declaration = replace(declaration, describe=partial(replace, declaration.draft, is_searched=False))
    return replace(declaration, home=None, workloads=submission if problem.workloads else None)


def _plain(outputs: tuple[Any, ...]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs or None


def _sizes(problem: Problem) -> dict[str, Any]:
    """An axis varies up to its greatest size in the workloads."""
    steps, small = problem.axes.steps, [x for x in problem.workloads if problem.numbers(x.axes) <= _MOST_NUMBERS]
    most = {name: max((x.axes.get(name, 0) for x in problem.workloads), default=0) for name in steps}
    whole = [
        x.axes
        for x in small
        if all(x.axes.get(name, 0) >= step and x.axes[name] % step == 0 for name, step in steps.items())
    ]
    return {
        "limits": {
            problem.dims[name]: (step, max(most[name], step) if most[name] else None) for name, step in steps.items()
        },
        "multiple_of": {problem.dims[name]: step for name, step in steps.items()},
        "shapes": [{problem.dims[name]: axes[name] for name in steps} for axes in whole[-_MOST_SEARCHED:]],
    }
