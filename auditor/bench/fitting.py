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
from auditor.model.case import Case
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
    """Raises UsageError if the target does not take these sizes."""
    if problem.dims["batch"] != 1 and not target.batched:
        raise UsageError(f"{target.name} takes no batch, and batch_count is {problem.dims['batch']}")
    for dim in target.dims:
        target.require_size(dim, problem.dims[dim])
    return {dim: problem.dims[dim] for dim in target.dims}


def case_for(problem: Problem, job: Job, gpu: bool) -> tuple[Case, list[str]]:
    """The case, and notes on where it departs from the problem. Nothing is allocated unless it fits in memory."""
    target, space, notes = job.target, job.accepted, []
    layouts = {}
    for name, asked in problem.layouts.items():
        if slot := space.slots.get(name):
            shape = tuple(problem.dims[axis] for axis in slot.axes)
            layouts[name] = layout = slot.freedom.nearest(asked)
            if _steps(layout, shape, target.batched) != _steps(asked, shape, target.batched):
                notes.append(f"{target.name} does not take the layout of {name}, and gets the nearest that it does")
    _require_memory(problem, space, layouts, gpu and target.arrays != "numpy")
    dims = dims_for(problem, target)
    scalars = {name: _scalar(name, problem, job) for name in ("alpha", "beta")}
    if space.sparse:
        space = replace(space, matrix=problem.matrix or _random_pattern(dims["k"], dims["n"]))
    case = target.op.build(Recipe(dims, problem.fill, layouts=layouts), space)
    scales = {name: np.ones_like(case.operands[name]) for name, slot in space.slots.items() if slot.role == "scale"}
    return replace(case.with_operands(**scales), alpha=scalars["alpha"], beta=scalars["beta"]), notes


def _steps(layout: Layout, shape: tuple[int, ...], batched: bool) -> list[int]:
    return [stride for size, stride in zip(shape, layout.strides(shape, batched), strict=True) if size > 1]


def _scalar(name: str, problem: Problem, job: Job) -> complex:
    """The nearest value that the accumulator holds, which is what a client would pass."""
    value, space = getattr(problem, name), job.accepted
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


def _require_memory(problem: Problem, space: Space, layouts: Mapping[str, Layout], on_gpu: bool) -> None:
    sizes = dict(problem.dims) | ({"nnz": _stored(problem.dims["k"], problem.dims["n"])} if space.sparse else {})
    op = problem.op
    outputs = math.prod(sizes[axis] for axis in ("batch", *op.operands[op.output].axes))
    arena, numbers = 0 if op.output in space.slots else outputs * space.out.dtype.itemsize, [outputs]
    for name, slot in space.slots.items():
        shape = tuple(sizes.get(axis, 1) for axis in slot.axes)
        strides = layouts.get(name, Layout()).strides(shape, "batch" in slot.axes)
        arena += max(size * abs(stride) for size, stride in zip(shape, strides, strict=True)) * slot.fmt.dtype.itemsize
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
