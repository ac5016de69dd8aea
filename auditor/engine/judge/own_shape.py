"""Judging a solution at the problem's own shape, which is too large for a case that is shrunk and saved.

It is judged where it runs. If this machine cannot afford that, the batch is cut until it can.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from msgspec.structs import replace

from auditor.engine.judge.large import Calling, judged_in_place
from auditor.errors import UsageError
from auditor.float_mode import default_float_mode
from auditor.model.cause import VALUES
from auditor.model.result import OwnShape
from auditor.targets.arrays.reading import in_place
from auditor.targets.invoke import describe, lacks_gpu, lacks_memory
from auditor.targets.kernelbench import cutting
from auditor.targets.kernelbench.problem import SEED, Problem
from auditor.targets.kernelbench.weights import blank_weights, varied
from auditor.targets.results import case_of_reference
from oracles.backends.choice import backend_for
from oracles.contract import Contract


@dataclass(frozen=True)
class _Budget:
    work: int
    """The numbers in all the steps."""
    held: int
    """The numbers in the inputs, the weights and the largest step that PyTorch computes."""


_ON_HOST = _Budget(work=1 << 28, held=1 << 28)
_BYTES_A_NUMBER = 16


def check_own_shape(
    own: Problem, kind: Any, calling: Calling, gpu: bool, contract: Contract, statistical: bool
) -> OwnShape:
    """Judge a solution as near the problem's own shape as fits. `kind` is its class, or None for `Model`."""
    outcome = OwnShape(sizes=_sizes_in_use(own))
    if not cutting.runs(own):
        return replace(outcome, seen="Model itself fails in this format")
    budgets = [_Budget(1 << 37, torch.cuda.mem_get_info()[0] // _BYTES_A_NUMBER)] if gpu else []
    for budget in (*budgets, _ON_HOST):
        if problem := cutting.nearest(own, partial(_fits, budget)):
            tried = {name: problem.sizes[name] for name in outcome.sizes}
            try:
                failure = _failure(
                    problem,
                    kind,
                    partial(calling, replace(outcome, tried=tried)),
                    "cuda" if gpu else "cpu",
                    contract,
                    statistical,
                )
            except Exception as error:
                if not (isinstance(error, UsageError) or lacks_memory(text := describe(error)) or lacks_gpu(text)):
                    raise
            else:
                return replace(outcome, tried=tried, **failure)
    return outcome


def _sizes_in_use(problem: Problem) -> dict[str, int]:
    """Those that the shapes of the inputs show, or else all."""
    shown = {x: size for x, size in problem.sizes.items() if cutting.changes_inputs(problem, {x: 2 * size})}
    return shown or dict(problem.sizes)


def _fits(budget: _Budget, problem: Problem) -> bool:
    largest = max(step.size for step in problem.program.steps if "view" not in step.kinds)
    held = sum(x.numel() for x in problem.tensors.values()) + problem.weights + largest
    return held <= budget.held and problem.program.work <= budget.work


@torch.no_grad()
def _failure(
    problem: Problem, kind: Any, calling: Any, device: str, contract: Contract, statistical: bool
) -> dict[str, Any]:
    """The kind of failure and what was seen, on the problem's own inputs and then on normal ones. Empty if none."""
    model, solution = problem.built().to(device), None
    blanks = blank_weights(model)
    normal = "standard normal inputs" + " and varied weights" * bool(blanks)
    for turn, values in enumerate(["the problem's own inputs", normal]):
        inputs = problem.drawn_inputs(SEED + turn, device)
        for name in problem.unstructured if turn else ():
            inputs[name].normal_()
        for each in (model, solution) if turn else ():
            varied(each, blanks)
        given = {name: x.clone() if name in problem.tensors else x for name, x in inputs.items()}
        try:
            with calling():
                solution = problem.built(kind).to(device) if solution is None else solution
                result = solution(*given.values())
            changed = [x for x in problem.tensors if x not in problem.program.outputs and not given[x].equal(inputs[x])]
        except Exception as error:
            if lacks_memory(text := describe(error)) or lacks_gpu(text):
                raise
            return {"kind": "exception", "seen": f"on {values}, it raises {text}"}
        if changed:
            return {"kind": "memory", "seen": f"on {values}, it changed its input {changed[0]}"}
        if (got := _form(result)) != (due := _due(problem)):
            return {"kind": "malformed", "seen": f"on {values}, it returned {got}, where Model gives {due}"}
        del given
        with default_float_mode():
            call = case_of_reference(model, result, list(inputs.values()), {}, in_place, contract)
            if fault := judged_in_place(
                *call, contract, statistical, backend_for(torch.empty(0, device=device))
            ).faults.get(VALUES):
                return {"kind": fault[0], "seen": f"on {values}, {fault[1]}"}
        del inputs, result, call
    return {}


def _form(result: Any) -> str:
    parts = result if isinstance(result, tuple | list) else [result]
    return ", ".join(
        f"{str(x.dtype).removeprefix('torch.')} of shape {tuple(x.shape)}" if torch.is_tensor(x) else type(x).__name__
        for x in parts
    )


def _due(problem: Problem) -> str:
    steps = (problem.program.output(name) for name in problem.program.outputs if name not in problem.tensors)
    return ", ".join(f"{step.fmt} of shape {step.shape}" for step in steps)
