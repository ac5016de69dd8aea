"""Search the zoo's fused kernels: each faulty one must fail within 500 cases, and no correct one may fail at all.

python benchmarks/fused_zoo.py faulty [--cases 500] [--seed 0] [--only PATTERN]
python benchmarks/fused_zoo.py correct [--cases 200000] [--seed 0] [--only PATTERN]

It runs the product's own search, and leaves out the shrinking. A faulty kernel's search ends at its first failure on
ordinary values that is more than minor. One with a NaN or a huge value may be an accident, and not the stated fault.
In a correct kernel, a minor failure counts too.
"""

import argparse
import importlib
import math
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import auditor  # noqa: E402
from auditor.engine.causes.value_classes import holders  # noqa: E402
from auditor.engine.exhibit import observation  # noqa: E402
from auditor.engine.search.coverage import Coverage  # noqa: E402
from auditor.engine.search.findings import Findings  # noqa: E402
from auditor.model.cause import EDGE_VALUES  # noqa: E402
from auditor.targets.declare import declaration_of  # noqa: E402


class Caught(BaseException):
    pass


def kernels(group):
    """Each kernel's module and name, and how many audits it has."""
    for path in sorted((ROOT / "zoo/fused" / group).glob("[!_]*.py")):
        module = importlib.import_module(f"zoo.fused.{group}.{path.stem}")
        for name, value in vars(module).items():
            if (declaration := declaration_of(value)) and declaration.home is vars(module):
                yield module.__name__, name, len(declaration.with_backward()) * len(declaration.target.dtypes)


def described(trial):
    case, fault = trial.case, next(iter(trial.faults.values()))
    seen = fault.message or observation(trial.measurement.confirm(), case)
    return f"{case.op.name} {case.out} {dict(case.dims)} {dict(case.params)}: {seen}"


def search(module, name, cases, seed, stop):
    """The number of cases, and the failures, each with whether its values were ordinary."""
    failures, count, add = [], 0, Coverage.add

    def counted(coverage, recipe, trial):
        nonlocal count
        count += 1
        add(coverage, recipe, trial)
        if trial.is_red or (trial.faults and not stop):
            ordinary = not any(holders(trial.case, each) for each in EDGE_VALUES)
            if ordinary or len(failures) < 2:
                failures.append((ordinary, f"case {count}, {recipe.fill}, {recipe.scale}: {described(trial)}"))
            if ordinary and stop:
                raise Caught

    with mock.patch.object(Findings, "consider", lambda *_: None), mock.patch.object(Coverage, "add", counted):
        try:
            kernel = getattr(importlib.import_module(module), name)
            result = auditor.audit(kernel, cases=cases, seed=seed, isolate=False, device="cpu")
        except Caught:
            return count, failures, []
    return count, failures, [audit.reason for audit in result.audits if audit.status in ("error", "skipped")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("group", choices=["faulty", "correct"])
    parser.add_argument("--cases", type=int, help="for each faulty kernel's audit, or for the correct ones in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the module and name")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    faulty = args.group == "faulty"
    chosen = [each for each in kernels(args.group) if re.search(args.only, f"{each[0]}.{each[1]}")]
    cases = (args.cases or 500) if faulty else math.ceil((args.cases or 200_000) / sum(each[2] for each in chosen))
    outcomes, total = [], 0
    with ProcessPoolExecutor(args.workers, mp_context=get_context("spawn")) as pool:
        futures = [pool.submit(search, module, name, cases, args.seed, faulty) for module, name, _ in chosen]
        for (module, name, _), future in zip(chosen, futures, strict=True):
            count, failures, errors = future.result()
            ordinary = any(flag for flag, _ in failures)
            outcome = "fails on ordinary values" if ordinary else "fails on edge values only" if failures else "passes"
            outcomes.append("could not be audited" if errors else outcome)
            total += count
            print(f"{module.rpartition('.')[2]:18} {name:52} {count:6}  {outcomes[-1]}", flush=True)
            for line in [*errors, *(text for _, text in failures[: 0 if faulty and ordinary else 3])]:
                print(f"    {line}", flush=True)
    print(*(f"\n{outcomes.count(text):4} {text}" for text in sorted(set(outcomes))), f"\n{total:,} cases")
    sys.exit(any(text == "could not be audited" or (text == "passes") == faulty for text in outcomes))


if __name__ == "__main__":
    main()
