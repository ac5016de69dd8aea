"""Run another project's tests as they are and with --audit-asserts, side by side, and compare their time and memory.

python benchmarks/suites.py CHECKOUT PATH... [--helper module.function] [--each 2] [--workers 4] [--seconds 300]

It takes so many of each test function's cases, drawn with a fixed seed. Both runs start with an empty Triton cache, and
stop starting tests after the given seconds. The ratios are over the tests that passed by themselves in both.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

GRACE = 20
"""The seconds that the last tests get to finish."""
NO_PLAIN_REFERENCE = (
    "comes from a kernel",
    "come from kernels",
    "a constant",
    "only a copy",
    "own result",
    "is a number",
)


def pytest_configure():
    """Each autotuner keeps its first configuration, or compiling the others would be nearly all of a suite's time."""
    from triton.runtime.autotuner import Autotuner

    usual = Autotuner.prune_configs
    Autotuner.prune_configs = lambda self, kwargs: usual(self, kwargs)[:1]


def pytest_collection_modifyitems(items):
    cases, rng = defaultdict(list), random.Random(0)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    each = int(os.environ["SUITE_EACH"])
    items[:] = [item for own in cases.values() for item in rng.sample(own, min(each, len(own)))]
    rng.shuffle(items)


def pytest_runtest_setup():
    if time.time() > float(os.environ["SUITE_END"]):
        pytest.skip("out of time")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    import torch

    started, on_gpu, passed = time.monotonic(), torch.cuda.is_available(), False
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    try:
        result, passed = (yield), True
        return result
    except pytest.fail.Exception as error:
        passed = "its tolerance passed" in str(error)
        raise
    finally:
        row = [item.nodeid, passed, time.monotonic() - started, torch.cuda.max_memory_allocated() if on_gpu else 0]
        with Path(os.environ["SUITE_LOG"]).open("a") as log:
            print(json.dumps(row), file=log)


def started(args, folder, *flags):
    folder.mkdir(parents=True)
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    own = {"SUITE_EACH": args.each, "SUITE_END": time.time() + args.seconds, "SUITE_LOG": folder / "tests.jsonl"}
    own |= {"PYTHONPATH": paths, "TRITON_CACHE_DIR": tempfile.mkdtemp(), "TORCHINDUCTOR_CACHE_DIR": tempfile.mkdtemp()}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "benchmarks.suites", f"-n{args.workers}", "--tb=short"]
    command += ["--continue-on-collection-errors", "-o", "log_cli=false", *args.paths, *flags]
    with (folder / "printed.txt").open("w") as printed:
        environment = os.environ | {name: str(value) for name, value in own.items()}
        return subprocess.Popen(command, cwd=args.checkout, env=environment, stdout=printed, stderr=printed)


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--helper", default="", help="the suite's own comparison")
    parser.add_argument("--each", type=int, default=2, help="cases of each test function")
    parser.add_argument("--workers", type=int, default=4, help="for each of the two runs")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--only-audited", action="store_true", help="leave out the plain run")
    parser.add_argument("--out", type=Path, default=Path(tempfile.mkdtemp()))
    args = parser.parse_args()
    plain, audited = (args.out.absolute() / name for name in ("plain", "audited"))
    flags = "--audit-asserts", f"--audit-out={audited}", "-o", f"audit_assert_helpers={args.helper}"
    runs = [started(args, audited, *flags), *([] if args.only_audited else [started(args, plain)])]
    end = time.monotonic() + args.seconds + GRACE
    while time.monotonic() < end and any(run.poll() is None for run in runs):
        time.sleep(1)
    for run in runs:
        run.send_signal(signal.SIGINT)
    for run in runs:
        run.wait()

    assertions = rows(audited / "asserts.jsonl")
    reasons = Counter(x["text"][:150] for x in assertions if "outcome" not in x)
    others = sum(count for text, count in reasons.items() if any(sign in text for sign in NO_PLAIN_REFERENCE))
    print(f"{len(assertions) - reasons.total()} of {len(assertions) - others} with a plain reference got a verdict")
    print(*(f"{count:5}  {text}" for text, count in reasons.most_common()), sep="\n")
    wrong = Counter(
        (x["file"], x["line"], x["dtype"], x["severity"]) for x in assertions if x.get("outcome") == "wrong"
    )
    print(
        *(f"{count:5}  rejected: {file}:{line} {rest}" for (file, line, *rest), count in sorted(wrong.items())),
        sep="\n",
    )
    print(f"{sum(x.get('passes_5_percent', 0) for x in assertions)} of all {len(assertions)} would pass 5% off")
    ours, theirs = ({name: rest for name, passed, *rest in rows(x / "tests.jsonl") if passed} for x in (audited, plain))
    if both := ours.keys() & theirs.keys():
        seconds, memory = ([[each[name][at] for name in both] for each in (ours, theirs)] for at in (0, 1))
        median = statistics.median(x / y for x, y in zip(*seconds, strict=True))
        print(
            f"{len(both)} tests took {sum(seconds[0]) / sum(seconds[1]):.2f} times as long, {median:.2f} at the median"
        )
        print(f"the most GPU memory was {max(memory[0]) / 2**30:.1f} GiB, against {max(memory[1]) / 2**30:.1f} GiB")


if __name__ == "__main__":
    main()
