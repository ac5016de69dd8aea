"""Judge the references of SOL-ExecBench: each one's own result must pass, and one that is 5% off must fail.

python benchmarks/sol_execbench.py dataset-meta.json [--device cuda] [--only PATTERN] [--part 0/1] [--seconds 5]

The file is reference/dataset-meta.json of github.com/williamqwu/sol-execbench-rocm. Each problem runs at its smallest
workload with at least --least elements in an input, on its own `get_inputs` if it has one. Otherwise its tensors are
normal, with weights scaled by the root of their last axis, and its scalars are guessed from their names.
"""

import argparse
import json
import math
import re
import signal
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import torch

import auditor

SCALARS = {"eps": 1e-6, "drop": 0.0, "theta": 10_000.0, "cap": 30.0, "limit_min|step_min": 1e-3, "limit": 7.0}
SCALARS |= {"^(sm_|attention_)?scal(e|ing)$": 0.088, "sparsity": 0.5, "offset|idx|past": 0}


class OutOfTime(BaseException):
    """It is no `Exception`, so that it is not taken for the reference's own."""


def axes_of(problem, workload):
    axes = {name: axis["value"] for name, axis in problem["axes"].items() if axis["type"] == "const"} | workload["axes"]
    for name, axis in problem["axes"].items():
        if axis["type"] == "expr":
            axes[name] = eval(axis["expression"], {}, axes)
    return axes


def shapes_of(problem, axes):
    entries = problem["inputs"].items()
    return {name: [int(eval(str(x), {}, axes)) for x in each["shape"]] for name, each in entries if each["shape"]}


def guessed(name, dtype, axes):
    usual = axes.get(name.removesuffix("_scalar"), {"bool": True, "int32": 1, "int64": 1}.get(dtype, 1.0))
    return next((value for pattern, value in SCALARS.items() if re.search(pattern, name)), usual)


def drawn(name, shape, dtype, device):
    if not dtype.is_floating_point:
        return torch.randint(2, shape, device=device).to(dtype)
    weight = len(shape) > 1 and re.search("weight|proj|^w", name) and not re.search("attn_w|routing|topk", name)
    return (torch.randn(shape, device=device) / (math.sqrt(shape[-1]) if weight else 1)).to(dtype)


def set_up(problem, device, least):
    """The reference, its arguments and its own result."""
    sized = [
        (sum(map(math.prod, shapes_of(problem, x).values())), x)
        for x in (axes_of(problem, w) for w in problem["workloads"])
    ]
    sized.sort(key=lambda each: each[0])
    axes, scope = next((x for size, x in sized if size >= least), sized[-1][1]), {}
    exec(compile(problem["reference"], problem["name"], "exec"), scope)
    shapes, entries = shapes_of(problem, axes), problem["inputs"]
    given = {name: guessed(name, each["dtype"], axes) for name, each in entries.items() if name not in shapes}
    torch.manual_seed(0)
    if "get_inputs" in scope:
        given |= scope["get_inputs"](axes | given, torch.device(device))
    given = {
        x: given[x] if x in given else drawn(x, shapes[x], getattr(torch, entries[x]["dtype"]), device) for x in entries
    }
    with torch.no_grad():
        result = scope["run"](*(x.clone() if torch.is_tensor(x) else x for x in given.values()))
    return scope["run"], list(given.values()), list(result) if isinstance(result, tuple | list) else [result]


def scaled(x):
    return (x.float() * 1.05).to(x.dtype) if x.is_floating_point() else x


def timed_check(reference, result, arguments, seconds):
    signal.alarm(math.ceil(4 * seconds))
    try:
        started = time.perf_counter()
        return auditor.check(reference, result, *arguments), time.perf_counter() - started
    finally:
        signal.alarm(0)


def outcome(problem, args):
    try:
        reference, arguments, result = set_up(problem, args.device, args.least)
    except Exception as error:
        return "not set up", f"{type(error).__name__}: {error}"
    try:
        own, passing = timed_check(reference, result, arguments, args.seconds)
        if not own:
            return "rejects its own", f"{own.typical_ratio or own.max_ratio:.3g} of the limit: {own.worst}"
        wrong = list(map(scaled, result))
        if all(torch.equal(x.float().nan_to_num(), y.float().nan_to_num()) for x, y in zip(result, wrong, strict=True)):
            return "nothing to scale", ""
        verdict, failing = timed_check(reference, wrong, arguments, args.seconds)
    except OutOfTime:
        return "no verdict", f"within {4 * args.seconds:g} s"
    except auditor.UsageError as error:
        return "not traced", str(error)
    except Exception as error:
        return "no verdict", f"{type(error).__name__}: {error} in {traceback.extract_tb(error.__traceback__)[-1]}"
    ratios = f"{own.typical_ratio or 0:.2f} then {verdict.typical_ratio or verdict.max_ratio:.3g} of the limit"
    kind = "passes 5% off" if verdict else "rejects 5% off" if failing <= args.seconds else "rejects too slowly"
    return kind, f"{ratios}, {passing:.2f} s then {failing:.2f} s"


def out_of_time(*_):
    raise OutOfTime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="a regular expression for the problem")
    parser.add_argument("--part", default="0/1", help="K/N takes every N-th problem, from the K-th")
    parser.add_argument("--least", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, out_of_time)
    torch.backends.cudnn.allow_tf32 = False
    first, step = map(int, args.part.split("/"))
    counts, problems = Counter(), json.loads(args.file.read_text())["problems"]
    for name in [name for name in problems if re.search(args.only, name)][first::step]:
        kind, detail = outcome(problems[name], args)
        counts[kind] += 1
        torch.cuda.empty_cache()
        print(f"{kind:19}{name[:60]:61}{' '.join(detail.split())[:200]}", flush=True)
    print(*(f"{count:4}  {kind}" for kind, count in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main()
