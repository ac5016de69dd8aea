"""Judge a right and a faulty kernel against each of 30 references that are written as people write them.

python benchmarks/as_written.py [check|search] [--only PATTERN] [--cases 150] [--seed 0] [--workers N]

`check` judges each kernel's result on the example, and `search` audits each kernel from the example alone. A reference
counts if its right kernel is green and its faulty one is red. A refusal is a miss, and its message is printed.
"""

import argparse
import contextlib
import io
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import auditor  # noqa: E402
from zoo.as_written import PROBLEMS  # noqa: E402


def check(problem, kernel, args):
    example = problem.example()
    verdict = auditor.check(problem.reference, problem.result(kernel, example), *example)
    return ("green", "") if verdict.ok else ("red", f"{verdict.severity}: {verdict.worst}")


def search(problem, kernel, args):
    options = {"cases": args.cases, "seed": args.seed, "isolate": False, "device": "cpu"}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):  # the inferred op
        result = auditor.audit(kernel, reference=problem.reference, example=problem.example(), **options)
    if result.exit_status == 1:
        return "red", "; ".join(f"{each.severity}: {each.cause} {each.dims}" for each in result.findings)
    if result.ok and all(each.cases for each in result.audits):
        return "green", ""
    return "refused", "; ".join(each.reason or "no case ran" for each in result.audits)


def outcome(problem, kernel, args):
    """Green, red, refused or crashed, and why."""
    try:
        return {"check": check, "search": search}[args.mode](problem, kernel, args)
    except auditor.UsageError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {error}"


def judged(name, args):
    """Whether both kernels are judged rightly."""
    problem, start = PROBLEMS[name], time.perf_counter()
    (right, why_right), (faulty, why_faulty) = (outcome(problem, k, args) for k in (problem.right, problem.faulty))
    hit = (right, faulty) == ("green", "red")
    why = "" if hit else " ".join((why_right or why_faulty).split())
    seconds = time.perf_counter() - start
    line = f"{'ok' if hit else 'MISS':4}  {name:28}  right {right:7}  faulty {faulty:7} {seconds:5.1f} s  {why}"
    print(line.rstrip(), flush=True)
    return hit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", nargs="?", default="check", choices=["check", "search"])
    parser.add_argument("--only", default="", help="a regular expression for the module and name")
    parser.add_argument("--cases", type=int, default=150, help="for each search")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    chosen = [name for name in PROBLEMS if re.search(args.only, name)]
    with ProcessPoolExecutor(args.workers, mp_context=get_context("spawn")) as pool:
        hits = [each.result() for each in [pool.submit(judged, name, args) for name in chosen]]
    print(f"\n{sum(hits)} of {len(chosen)} are judged rightly by {args.mode}")


if __name__ == "__main__":
    main()
