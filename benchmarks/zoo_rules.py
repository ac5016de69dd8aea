"""Score the checks in common use on the same zoo. zoo/rules.py says how they are re-implemented."""

import importlib
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import auditor
from auditor import hostcuda
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.processes.kernel_client import InProcess
from auditor.ops.library import OPS
from auditor.targets.declare import declaration_of
from auditor.targets.results import case_of
from strategies.space import Recipe
from zoo.labels import kernels
from zoo.rules import RULES


def caught_by(rule, kernel):
    """Whether a rule's own problems and comparison reject a kernel. Problems that it cannot take are left out."""
    declaration = declaration_of(kernel)
    target, op = declaration.target, declaration.target.op
    formats = next(iter(target.dtypes.values()))
    space = target.space(formats, auditor.Contract())
    runner = CaseRunner(InProcess(False, declaration), target, space, timeout=60)
    inputs, (output,) = op.signature.inputs, op.signature.outputs
    for problem in rule.problems(op.name, formats[inputs[0]], np.random.default_rng(0)):
        if problem.get("alpha") == 0 and "alpha" not in space.scalars:
            continue
        unused = {"alpha", "beta"} - set(space.scalars) | ({output} if "beta" not in space.scalars else set())
        problem = {name: value for name, value in problem.items() if name not in unused}
        first, second = problem[inputs[0]], problem[inputs[-1]]
        columns = (len(problem["col_ptr"]) - 1,) if op.signature.sparse else second.shape[1:]
        shape = first.shape if len(inputs) == 1 else (len(first), *columns)
        given, _ = case_of(OPS[op.name], np.zeros((1,) * target.batched + shape, space.out.dtype), problem)
        if any(size not in space.dims[dim] for dim, size in given.dims.items()):
            continue
        blank = op.build(Recipe(given.dims, "ones", pattern="nothing_stored"), space)
        scales = {name: np.ones_like(x) for name, x in blank.operands.items() if name.startswith("scale")}
        old = {name: np.broadcast_to(problem[name], blank.shape(name)) for name in (output,) if name in problem}
        trial = runner.observe(blank.with_operands(**scales | old | given.operands).with_params(**given.params))
        with np.errstate(all="ignore"):
            if not trial.declined and not (
                trial.got and rule.accepts(op.name, problem, trial.got[output].reshape(shape))
            ):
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
