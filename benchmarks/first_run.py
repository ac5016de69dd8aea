"""Audit kernels that other people ship, as a new user would: against a float32 reference, with no contract.

python benchmarks/first_run.py [FOLDER] [--only PATTERN] [--jobs 1] [--time SECONDS] [--limit 300] [--out FOLDER]

Each kernel in the folder, which is benchmarks/shipped/ by default, gets an `auditor run` with one worker, forward and
backward. Its seconds are those of both audits, with shrinking and naming, and without loading and compiling. A run is
stopped at the limit.
"""

import argparse
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from auditor.reporting.summary import read_summary

ROOT = Path(__file__).parents[1]


def kernels(folder):
    """They are read from the source, so that no library is imported here."""
    for path in sorted(folder.absolute().glob("*.py")):
        names = re.findall(r"^@target\(.*?^def (\w+)", path.read_text(), re.MULTILINE | re.DOTALL)
        yield from (f"{path}::{name}" for name in names)


def audited(kernel, folder, args):
    out, began = folder / Path(kernel).name.replace(".py::", "."), time.monotonic()
    command = [sys.executable, "-m", "auditor", "run", kernel, "--workers", "1", "--seed", str(args.seed), "--out", out]
    command += ["--time", f"{args.time}s"] if args.time else []
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            printed, _ = run.communicate(timeout=args.limit)
        except subprocess.TimeoutExpired:
            run.send_signal(signal.SIGINT)
            printed, _ = run.communicate()
    summary = out / "summary.json"
    result = read_summary(summary) if summary.exists() else None
    print(described(out.name, result, time.monotonic() - began) if result else f"{out.name}: {printed}", flush=True)
    return result


def outcome(result):
    if result and (red := [each.severity for each in result.findings if result.fails_on(each)]):
        return "red, with a wrong finding" if "wrong" in red else "red"
    return "not audited" if not result or result.exit_status else "green" if result.complete else "stopped"


def seconds(result):
    return sum(audit.seconds for audit in result.audits)


def described(name, result, wall):
    cases = " + ".join(f"{audit.cases:,}" + "*" * audit.partial for audit in result.audits)
    large = sum(audit.profile.coverage.get("work", {}).get("a model's sizes", 0) for audit in result.audits)
    lines = [f"{name:42} {outcome(result):26} {seconds(result):5.1f} s of {wall:3.0f}  {cases} cases, {large} large"]
    lines += [f"    {audit.status}: {audit.reason}" for audit in result.audits if audit.reason]
    findings = {each.id: each for each in reversed(result.findings)}.values()  # the forward pass's wording
    return "\n".join([*lines, *(f"    {each.severity}: {each.cause} {each.dims}" for each in findings)])


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--time", type=float, help="seconds of search for each kernel")
    parser.add_argument("--only", default="", help="a regular expression for file.py::name")
    parser.add_argument("--jobs", type=int, default=1, help="kernels at a time")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each kernel, compiling included")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="where to keep the reports")
    return parser


def main():
    parser = arguments(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "benchmarks/shipped")
    args = parser.parse_args()
    chosen = [each for each in kernels(args.folder) if re.search(args.only, Path(each).name)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda each: audited(each, (args.out or Path(scratch)).absolute(), args), chosen))
    print(*(f"\n{count:3} {text}" for text, count in Counter(map(outcome, results)).most_common()))
    if whole := [seconds(result) for result in results if result and result.complete]:
        print(f"A whole run took a median of {statistics.median(whole):.1f} s. A * marks a sweep that was cut short.")


if __name__ == "__main__":
    main()
