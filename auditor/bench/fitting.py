"""A problem as a case for one target."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from auditor.bench.problem import Problem
from auditor.engine.search.shard import Job
from auditor.errors import UsageError
from auditor.ops.case import Case
from auditor.targets.machine import gpus
from auditor.targets.target import Target
from oracles.formats.rounding import encode
from strategies.layouts import Layout
from strategies.space import Recipe, Space
from strategies.sparsity import Sparse

_ARENA_COPIES = 6
"""The operands, and the arena's image on its way to the kernel's process and back."""
_WORKING_BYTES = 48
"""For each number of the largest operand: the float64 temporaries of filling it and of the oracle."""
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def dims_for(problem: Problem, target: Target) -> dict[str, int]:
    """The problem's sizes, as the target's dimensions. Raises UsageError if the target does not take them."""
    if problem.dims["batch"] != 1 and not target.batched:
        raise UsageError(f"{target.name} takes no batch, and batch_count is {problem.dims['batch']}")
    optional = target.op.signature.optional_dims
    dims = {dim: problem.dims.get(dim, 1) for dim in target.dims}
    dims = {dim: size for dim, size in dims.items() if size != 1 or dim not in optional or not dim.startswith("batch")}
    for dim, size in dims.items():
        target.require_size(dim, size)
    return dims


def case_for(problem: Problem, job: Job, gpu: bool) -> tuple[Case, list[str]]:
    """The case, and notes on where it departs from the problem. Nothing is allocated unless it fits in memory."""
    target, space, notes = job.target, job.accepted(), []
    if lacking := problem.extras.lacking_in(target.op.signature):
        raise UsageError(f"{target.name} {lacking}")
    layouts, signature, sizes = {}, job.target.op.signature, _sizes(problem, job.target)
    for name, asked in problem.layouts.items():
        if slot := space.slots.get(name):
            shape = signature.shape(name, sizes)
            layouts[name] = layout = slot.freedom.nearest(asked)
            if _steps(layout, shape) != _steps(asked, shape):
                notes.append(f"{target.name} does not take the layout of {name}, and gets the nearest that it does")
    _require_memory(sizes, space, layouts, gpu and target.arrays != "numpy")
    dims = dims_for(problem, target)
    scalars = {name: _scalar(name, problem, job) for name in ("alpha", "beta")}
    if signature.sparse:
        space = replace(space, matrix=problem.matrix or _random_pattern(dims["k"], dims["n"]))
    choices = {"activation": problem.extras.activation} if "activation" in space.params else {}
    case = target.op.build(Recipe(dims, problem.fill, layouts=layouts, choices=choices), space)
    case = case.without_extras().with_operands(**problem.extras.values_in(case))
    return case.with_params(**{name: scalars[name] for name in space.scalars}), notes


def _sizes(problem: Problem, target: Target) -> dict[str, int]:
    """The problem's sizes as the target's signature has them, with the count of a sparse operand's entries."""
    signature = target.op.signature
    sizes = {
        dim: problem.dims.get(dim, 1)
        for dim in target.dims
        if dim in problem.dims or dim not in signature.optional_dims
    }
    return sizes | ({"nnz": _stored(sizes["k"], sizes["n"])} if signature.sparse else {})


def _steps(layout: Layout, shape: tuple[int, ...]) -> list[int]:
    return [stride for size, stride in zip(shape, layout.strides(shape), strict=True) if size > 1]


def _scalar(name: str, problem: Problem, job: Job) -> complex:
    """The nearest value that the accumulator holds, which is what a client would pass."""
    value, space = getattr(problem, name), job.accepted()
    if name not in space.scalars and value != (name == "alpha"):
        raise UsageError(f"{job.target.name} takes no {name}, and {name} is {value:g}")
    held = encode(np.array([value]), space.accumulator)[0]
    return complex(held) if space.accumulator.part else float(held)


def _stored(k: int, n: int) -> int:
    """hipSPARSE's density: 2%, or two entries for each line of the longer side once that is past 1,000."""
    return math.ceil(k * n * (2 / max(k, n) if max(k, n) > 1000 else 0.02))


def _random_pattern(k: int, n: int) -> Sparse:
    columns, rows = np.divmod(np.sort(np.random.default_rng(0).choice(k * n, _stored(k, n), replace=False)), max(k, 1))
    return Sparse(rows, columns)


def _require_memory(sizes: Mapping[str, int], space: Space, layouts: Mapping[str, Layout], on_gpu: bool) -> None:
    arena, numbers = 0, []
    for name in space.signature.tensors:
        shape, slot = space.signature.shape(name, sizes), space.slots.get(name)
        spans = (
            size * abs(stride) for size, stride in zip(shape, layouts.get(name, Layout()).strides(shape), strict=True)
        )
        arena += max(spans, default=1) * (slot.fmt if slot else space.out).dtype.itemsize
        numbers.append(math.prod(shape))
    working = _WORKING_BYTES * max(numbers) * (2 if space.out.part else 1)
    needs = [("the GPU", arena, gpus()[0].memory)] if on_gpu else []
    for place, needed, there in [*needs, ("this machine", _ARENA_COPIES * arena + working, _host_memory())]:
        if needed > there:
            raise UsageError(
                f"it needs about {_gib(needed)} of memory ({_gib(arena)} for the operands alone), "
                f"and {place} has {_gib(there)}"
            )


def _host_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # outside a container there is no limit
        return min(physical, int(_CGROUP_LIMIT.read_text()))
    return physical


def _gib(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
