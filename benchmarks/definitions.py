"""Judge the references of real definitions: each one's own result must pass, and one that is 5% off must fail.

python benchmarks/definitions.py PATH... [--device cuda] [--only PATTERN] [--part 0/1] [--most N] [--seconds 60]

A path is reference/dataset-meta.json of github.com/williamqwu/sol-execbench-rocm, which lists SOL-ExecBench, or
a folder of definitions such as tests/trace/fi_trace_out/ of github.com/flashinfer-ai/flashinfer. Each is set up and
judged as `auditor run definition:...` does at its smallest workload, or at one small size if it has none. The 5 s are
those of the second verdict, with its inputs and the call. The seconds that are printed are of everything.
"""

import argparse
import json
import re
import signal
import time
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch
from msgspec import convert

from auditor.engine.processes.workloads import judged
from auditor.errors import UsageError
from auditor.targets.definitions import drawing, files, inputs
from auditor.targets.definitions.declaring import Submission
from auditor.targets.definitions.problem import Problem
from auditor.targets.invoke import describe
from oracles.contract import Contract


class OutOfTime(BaseException):
    """It is no `Exception`, so that it is not taken for the reference's own."""


def definitions_in(path):
    """SOL-ExecBench's list does not name the function that makes a problem's inputs."""
    if path.is_dir():
        return {f"{path.name}/{x.stem}": json.loads(x.read_text()) for x in sorted(path.glob("*.json"))}
    own = {"custom_inputs_entrypoint": "get_inputs"}
    problems = json.loads(path.read_text())["problems"]
    return {name: x | own if "def get_inputs" in x["reference"] else x for name, x in problems.items()}


def off(problem):
    """A solution whose floating-point results are 5% too large, and a list that gets whether that changed any."""
    changes = []

    def solution(*values):
        given = {name: x for name, x in zip(problem.definition.inputs, values, strict=True) if name in problem.inputs}
        results = [x.clone() for x in problem.reference(given)]
        for result in (x for x in results if x.is_floating_point() and x.dtype != torch.float4_e2m1fn_x2):
            before = result.double().nan_to_num()
            result.copy_((result.double() * 1.05).where(before.abs() * 1.05 < torch.finfo(result.dtype).max, before))
            changes.append(not result.double().nan_to_num().equal(before))
        return results

    return solution, changes


def outcome(entry, args):
    """How it was judged, what came of that, and the details."""
    try:
        workloads = convert(entry.get("workloads", []), list[files.Workload])
        problem = Problem(Path(entry["name"]), convert(entry, files.Definition, strict=False), workloads)
        if (numbers := problem.numbers(problem.smallest.axes)) > args.most:
            return "too large", "", f"{numbers:,} numbers"
        own = Submission(problem, dict(inputs.entries_of(problem)))
        own(drawing.drawn(own, problem.smallest, 0, args.device))
    except Exception as error:
        return "not set up", "", describe(error)
    solution, changes = off(problem)
    try:
        first = judged(own, problem.smallest, 0, args.device, Contract(), True)
        way = "measured only" if first.untraced else "traced"
        if first.kind:
            return way, "rejects its own", first.seen
        started = time.monotonic()
        second = judged(replace(own, function=solution), problem.smallest, 0, args.device, Contract(), True)
    except UsageError as error:
        return "refused", "", str(error)
    except Exception as error:
        return "no verdict", "", describe(error)
    if second.kind in ("exception", "malformed", "memory"):
        return "no verdict", "", second.seen
    found = "rejects 5% off" if second.kind else "passes 5% off" if any(changes) else "nothing to scale"
    in_time = " in 5 s" * (bool(second.kind) and time.monotonic() - started <= 5)
    return way, found + in_time, first.untraced or ""


def out_of_time(*_):
    raise OutOfTime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="a regular expression for the definition")
    parser.add_argument("--part", default="0/1", help="K/N takes every N-th definition, from the K-th")
    parser.add_argument("--most", type=float, default=float("inf"), help="skip inputs of more numbers than this")
    parser.add_argument("--seconds", type=int, default=60, help="for each definition")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, out_of_time)
    torch.backends.cudnn.allow_tf32 = False
    first, step = map(int, args.part.split("/"))
    counts, entries = Counter(), {name: x for path in args.paths for name, x in definitions_in(path).items()}
    for name in [x for x in entries if re.search(args.only, x) and "reference" in entries[x]][first::step]:
        started, _ = time.monotonic(), signal.alarm(args.seconds)
        try:
            way, found, detail = outcome(entries[name], args)
        except OutOfTime:
            way, found, detail = "no verdict", "", f"within {args.seconds} s"
        signal.alarm(0)
        counts[f"{way:14}{found}"] += 1
        torch.cuda.empty_cache()
        seconds = time.monotonic() - started
        print(f"{way:14}{found:23}{seconds:5.1f} s  {name[:70]:71}{' '.join(detail.split())[:300]}", flush=True)
    print(*(f"{count:4}  {kind}" for kind, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
