"""Running saved cases again."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from auditor.engine.causes.exhibit import observation
from auditor.engine.judge.trial import VALUES, CaseRunner, Trial
from auditor.engine.processes.kernel_client import KernelClient
from auditor.errors import Unavailable, UsageError
from auditor.model.case import Case
from auditor.model.finding import Finding, Kind
from auditor.model.saved import Saved, load
from auditor.ops import OPS
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.judging.expectation import OracleError
from strategies.buffers import poison
from strategies.layouts import Layout
from strategies.space import MOST_ELEMENTS, Space, work

_MOST_WORK = 1 << 40
_MOST_SPREAD = 1 << 16


@dataclass(frozen=True)
class Replay:
    """What became of one saved case."""

    path: Path
    status: Literal["still failing", "fixed", "cannot run"]
    target: str
    dtype: str
    finding: Finding
    """As it was saved."""
    message: str
    """What is wrong now, or why it cannot run."""
    kind: Kind | None = None
    device: str = ""
    failures: int = 0
    calls: int = 0
    unavailable: bool = False
    """It cannot run for want of a library, a device or a feature, rather than through a mistake."""

    @property
    def ok(self) -> bool:
        return self.status == "fixed"


def case_paths(places: Iterable[Path]) -> list[Path]:
    """The case files that files and folders stand for. A run's folder stands for its cases."""
    paths = []
    for place in places:
        if not place.exists():
            raise UsageError(f"there is no file or folder {place}")
        found = sorted(path for path in place.rglob("*.json") if path.name != "summary.json")
        paths += found if place.is_dir() else [place]
    return list(dict.fromkeys(paths))


def read_case(path: Path) -> Saved:
    """Load a case, and check that it makes sense."""
    saved = load(path)
    case = saved.case
    if flaw := f"unknown op {case.op!r}" if case.op not in OPS else OPS[case.op].flaw(case) or _layout_flaw(case):
        raise UsageError(f"{path} is damaged: {flaw}")
    if work(case.dims) > _MOST_WORK or math.prod(OPS[case.op].shape(OPS[case.op].output, case)) > MOST_ELEMENTS:
        raise UsageError(f"{path}: {dict(case.dims)} is past the limit of {MOST_ELEMENTS:,} elements an operand")
    return saved


def _layout_flaw(case: Case) -> str | None:
    for name, layout in case.layouts.items():
        distances = (layout.pad, layout.step - 1, layout.gap, layout.offset, layout.align - 1)
        if not (0 <= min(distances) <= max(distances) <= _MOST_SPREAD and layout.far in (0, 31, 32)):
            return f"the layout of {name} has a distance that is negative or past the limit of {_MOST_SPREAD:,}"
        shape = case.operands[name].shape
        batched = case.batched and OPS[case.op].operands[name].strided
        if (
            max(size * abs(stride) for size, stride in zip(shape, layout.strides(shape, batched), strict=True))
            > 16 * MOST_ELEMENTS
        ):
            return f"the layout of {name} spreads it past the limit of {16 * MOST_ELEMENTS:,} elements"
    return None


def source_of(saved: Saved, path: Path) -> str:
    """Where the case's target is on this machine: in the project around the working folder, or around the case."""
    file, separator, name = saved.target.rpartition("::")
    if not separator:
        return saved.target
    folder = path.resolve().parent
    places = [root / file for start in (Path.cwd(), folder) for root in (start, *start.parents)]
    found = next((place for place in [*places, folder / (saved.source or file)] if place.is_file()), None)
    if not found:
        raise UsageError(f"{file} is not in this project: run from its root, or name the kernel with --target")
    return f"{found.resolve()}::{name}"


def replay_case(
    path: Path,
    saved: Saved,
    kernel: KernelClient,
    source: str | None,
    contract: Contract | None,
    repeat: int,
    timeout: float,
) -> Replay:
    """Without a `contract`, the target's present declaration applies, or the saved one if the run overrode it."""
    outcome = Replay(path, "cannot run", source or saved.target, saved.dtype, saved.finding, "")
    try:
        targets = kernel.describe(source_of(saved, path) if source is None else source)
        if len(same_op := [target for target in targets if target.op_name == saved.case.op]) != 1:
            names = ", ".join(f"{target.name} ({target.op_name})" for target in targets)
            raise UsageError(f"the case is a {saved.case.op}, so it needs exactly one such target, not {names}")
        target, formats = same_op[0], formats_of(saved.case)
        _check_formats(target, formats, saved.dtype)
        contract = contract or (saved.contract if saved.overridden else target.contract_for(formats))
        runner = CaseRunner(kernel, target, target.space(formats, contract, huge_offsets=True), timeout)
        trial, failures, calls = rerun(saved, runner, contract, repeat)
        outcome = replace(outcome, target=target.name, failures=failures, calls=calls)
        witness = trial.measurement.confirm() if trial.measurement else None
        outcome = replace(outcome, device=kernel.environment(target.source).device)
    except (UsageError, Unavailable, OracleError) as error:
        return replace(outcome, message=str(error), unavailable=isinstance(error, Unavailable))
    family = saved.cause.family if saved.cause.family in trial.faults else next(iter(trial.faults), VALUES)
    seen = observation(witness, trial.case) if family == VALUES and witness else ""
    if fault := trial.faults.get(family):
        return replace(outcome, status="still failing", kind=fault.kind, message=fault.message or seen)
    return replace(outcome, status="fixed", message=seen)


def formats_of(case: Case) -> dict[str, str]:
    return {name: case.operands[name].dtype.name for name in OPS[case.op].inputs} | {"out": case.out}


def _check_formats(target: Target, formats: dict[str, str], label: str) -> None:
    inputs = {formats[name] for name in target.op.inputs}
    if formats not in target.dtypes.values() and not inputs <= set(target.other_dtypes):
        raise UsageError(f"{target.name} does not take {label}: it declares {', '.join(target.dtypes)}")


def rerun(saved: Saved, runner: CaseRunner, contract: Contract, repeats: int) -> tuple[Trial, int, int]:
    """A failing trial if any fails, the number that failed and the number run. A flaky case gets enough tries."""
    case = _adapted(saved, runner.target, runner.space)
    tries = max(repeats, min(math.ceil(8 / saved.cause.rate), 400) if saved.cause.rate else 1)
    kept, failures, calls = None, 0, 0
    while calls < (repeats if failures else tries):
        trial = runner.run(case, contract)
        if trial.declined:
            raise Unavailable(f"the target declined it: {trial.declined}")
        calls, failures = calls + 1, failures + bool(trial.faults)
        kept = trial if trial.faults or not kept else kept
    assert kept
    return kept, failures, calls


def _adapted(saved: Saved, target: Target, space: Space) -> Case:
    """The case as this target takes it. Raises Unavailable if that would lose something that matters."""
    case, op = saved.case, target.op
    dims, operands = dict(case.dims), dict(case.operands)
    if target.batched != case.batched:
        if dims.pop("batch", 1) != 1:
            raise Unavailable(f"the case is batched, and {target.name} is not")
        dims |= {"batch": 1} if target.batched else {}
        operands = {
            k: (v[None] if target.batched else v[0]) if op.operands[k].strided else v for k, v in operands.items()
        }
    case = replace(case, dims=dims, operands=operands, layouts={})
    for name, slot in space.slots.items():
        if name not in operands:
            filler = np.ones(1, slot.fmt.dtype) if slot.role == "scale" else poison(slot.fmt)
            operands[name] = np.broadcast_to(filler, [dims.get(axis, 1) for axis in slot.axes]).copy()

    lacks = [f"{dim} = {size}" for dim, size in dims.items() if size not in space.dims[dim]]
    lacks += [
        name
        for name, plain in (("alpha", 1), ("beta", 0))
        if getattr(case, name) != plain and name not in space.scalars
    ]
    lacks += [name for name in operands if name not in target.parameters and name != op.output]
    options = {name: values[0] for name, values in space.options.items()}
    needed = {
        subject for need in saved.cause.needs if need.feature in ("layout", "option") for subject in need.subjects
    }
    for name, value in case.options.items():
        if value in space.options.get(name, ()):
            options[name] = value
        elif (
            name in needed
            or (value and name not in ("scalars", "axis"))
            or op.reduction_of(case.options) != op.reduction
        ):
            lacks.append(f"{name} = {value}")
    layouts = {}
    for name, slot in space.slots.items():
        layout = saved.case.layouts.get(name, Layout())
        layouts[name] = slot.freedom.nearest(layout)
        if name in needed and layouts[name] != layout:
            lacks.append(f"that layout of {name}")
    if lacks:
        raise Unavailable(f"{target.name} does not take {', '.join(lacks)}")
    kept = {name: values for name, values in operands.items() if name in target.parameters}
    return replace(case, operands=kept, layouts=layouts, options=options)
