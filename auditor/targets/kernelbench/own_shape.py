"""Judging a solution at the problem's own shape, which is too large for a case that is shrunk and saved.

It is judged where it runs, by `auditor.check`. If this machine cannot afford that, the batch is cut until it can.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from msgspec.structs import replace

import auditor
from auditor.errors import UsageError
from auditor.model.result import OwnShape
from auditor.targets.invoke import describe, lacks_gpu, lacks_memory
from auditor.targets.kernelbench import cutting
from auditor.targets.kernelbench.problem import SEED, Problem, state_of, with_state
from oracles.contract import Contract
from oracles.programs.slicing import sliced, tile_shape, whole


@dataclass(frozen=True)
class _Budget:
    step: int
    """The numbers in one step of a tile."""
    work: int
    """The numbers in all the steps of all the tiles."""
    held: int
    """The numbers in the inputs, the weights and the largest step that PyTorch computes."""


_TILE = 1 << 25
_ON_HOST = _Budget(step=1 << 25, work=1 << 28, held=1 << 28)
_BYTES_A_NUMBER = 16


def check_own_shape(own: Problem, kind: Any, gpu: bool, contract: Contract, statistical: bool) -> OwnShape:
    """Judge a solution as near the problem's own shape as fits. `kind` is its class, or None for `Model`."""
    outcome = OwnShape(sizes=_sizes_in_use(own))
    budgets = [_Budget(1 << 27, 1 << 37, torch.cuda.mem_get_info()[0] // _BYTES_A_NUMBER)] if gpu else []
    for budget in (*budgets, _ON_HOST):
        if problem := cutting.nearest(own, partial(_fits, budget)):
            try:
                failure = _failure(problem, kind, "cuda" if gpu else "cpu", contract, statistical)
            except Exception as error:
                if not (isinstance(error, UsageError) or lacks_memory(text := describe(error)) or lacks_gpu(text)):
                    raise
            else:
                return replace(outcome, tried={name: problem.sizes[name] for name in outcome.sizes}, **failure)
    return outcome


def _sizes_in_use(problem: Problem) -> dict[str, int]:
    """Those that the shapes of the inputs show, or else all."""
    shown = {x: size for x, size in problem.sizes.items() if cutting.changes_inputs(problem, {x: 2 * size})}
    return shown or dict(problem.sizes)


def _fits(budget: _Budget, problem: Problem) -> bool:
    program, work = problem.program, 0.0
    stored = [math.prod(x.shape) for x in program.steps if x.primitive not in ("view", "reshape")]
    if sum(x.numel() for x in problem.tensors.values()) + problem.weights + max(stored) > budget.held:
        return False
    for output in program.outputs:
        shape = program.output(output).shape
        tile = tile_shape(program, output, _TILE)
        piece = sliced(program, output, whole(tile)).program
        if max(math.prod(step.shape) for step in piece.steps) > budget.step:
            return False
        work += (piece.elements + piece.products / 256) * math.prod(shape) / max(math.prod(tile), 1)
    return work <= budget.work


@torch.no_grad()
def _failure(problem: Problem, kind: Any, device: str, contract: Contract, statistical: bool) -> dict[str, str]:
    """The kind of failure and what was seen, on the problem's own inputs and then on normal ones. Empty if none."""
    model, solution = problem.built().to(device), None
    for turn, values in enumerate(["the problem's own inputs", "standard normal inputs"]):
        inputs = problem.drawn_inputs(SEED + turn, device)
        for name in problem.unstructured if turn else ():
            inputs[name].normal_()
        given = {name: x.clone() if name in problem.tensors else x for name, x in inputs.items()}
        try:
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
        verdict = check_result(model, list(inputs.values()), result, contract=contract, statistical=statistical)
        if not verdict:
            return {"kind": verdict.kind, "seen": f"on {values}, {verdict.worst}"}
        del inputs, result
    return {}


def check_result(model: Any, inputs: Sequence[Any], result: Any, **options: Any) -> Any:
    """The verdict on a model's result. Its weights go as arguments, so that they stay on their device."""
    state = state_of(model)

    def reference(*given: Any) -> Any:
        own = [x.clone() if torch.is_tensor(x) else x for x in given[: len(inputs)]]
        return with_state(model, dict(zip(state, given[len(inputs) :], strict=True)), own)

    return auditor.check(reference, result, *inputs, *state.values(), **options)


def _form(result: Any) -> str:
    parts = result if isinstance(result, tuple | list) else [result]
    return ", ".join(
        f"{str(x.dtype).removeprefix('torch.')} of shape {tuple(x.shape)}" if torch.is_tensor(x) else type(x).__name__
        for x in parts
    )


def _due(problem: Problem) -> str:
    steps = (problem.program.output(name) for name in problem.program.outputs if name not in problem.tensors)
    return ", ".join(f"{step.fmt} of shape {step.shape}" for step in steps)
