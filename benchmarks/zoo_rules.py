"""Score the checks in common use on the same zoo. zoo/rules.py says how they are re-implemented."""

import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import auditor
from auditor import hostcuda
from auditor.checking import case_of
from auditor.engine.judge.trial import CaseRunner
from auditor.engine.processes.kernel_client import InProcess
from auditor.targets.loading import locate
from strategies.buffers import poison
from zoo.labels import kernels
from zoo.rules import RULES


def caught_by(rule, kernel):
    """Whether a rule's own problems and comparison reject a kernel. Problems that it cannot take are left out."""
    declaration = locate(kernel)
    target, op = declaration.target, declaration.target.op
    formats = next(iter(target.dtypes.values()))
    space = target.space(formats, auditor.Contract())
    runner = CaseRunner(InProcess(False, declaration), target, space, timeout=60)
    for problem in rule.problems(op.name, formats[op.inputs[0]], np.random.default_rng(0)):
        if problem.get("alpha") == 0 and "alpha" not in space.scalars:
            continue
        unused = {"alpha", "beta"} - set(space.scalars) | ({op.output} if "beta" not in space.scalars else set())
        problem = {name: value for name, value in problem.items() if name not in unused}
        first, second = (problem[name] for name in (op.inputs[0], op.required[-2 if space.sparse else -1]))
        shape = (
            first.shape
            if len(op.inputs) == 1
            else (len(first), len(second) - 1)
            if space.sparse
            else first.shape[:1] + second.shape[1:]
        )
        lead = (1,) * target.batched
        case, _ = case_of(op, np.zeros(lead + shape, space.out.dtype), problem)
        if any(size not in space.dims[dim] for dim, size in case.dims.items()):
            continue
        for name, slot in space.slots.items():
            if name not in case.operands:
                held = problem.get(name, np.float32(1) if slot.role == "scale" else poison(slot.fmt))
                case = case.with_operands(**{name: np.broadcast_to(held, [case.dims.get(x, 1) for x in slot.axes])})
        case = replace(case, layouts={name: slot.freedom.plain for name, slot in space.slots.items()})
        case = case.with_options(**{name: values[0] for name, values in space.options.items()})
        trial, got = runner.observe(case)
        with np.errstate(all="ignore"):
            if not trial.declined and not (got is not None and rule.accepts(op.name, problem, got.reshape(shape))):
                return True
    return False


def main():
    hostcuda.install()
    for group in sys.argv[1:] or ["faulty"]:
        members = [getattr(importlib.import_module(module), name) for module, name in kernels(group)]
        for name, rule in RULES.items():
            print(f"{group}: {name} catches {sum(caught_by(rule, kernel) for kernel in members)} of {len(members)}")


if __name__ == "__main__":
    main()
