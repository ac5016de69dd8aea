"""Score the auditor on the zoo: faults caught, cases shrunk and causes named.

python benchmarks/zoo.py [faulty|two_bugs]... [--seeds 10] [--only GLOB]
"""

import argparse
import importlib
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ |= {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
}

import auditor
from auditor import hostcuda
from auditor.engine.events import Found
from zoo.labels import FAULTS, GROUPS, STRICT, kernels
from zoo.scores import score


def options(key):
    """A CUDA kernel whose index wraps may read unmapped memory, so it gets a process of its own."""
    return {"isolate": "cuda" in key[0], "device": "cpu"}


def stop_at_first(event):
    if isinstance(event, Found):
        signal.raise_signal(signal.SIGINT)


def kernel_of(key):
    hostcuda.install()
    return getattr(importlib.import_module(key[0]), key[1])


def first_seed(key, seconds):
    """Seed 0's score, after all of its time."""
    return score(kernel_of(key), seed=0, seconds=seconds, **options(key))


def catches(key, seed, seconds):
    return bool(
        auditor.audit(
            kernel_of(key), seed=seed, seconds=seconds, handler=stop_at_first, fail_on=STRICT, **options(key)
        ).findings
    )


def report(group, scores, caught, seeds):
    for (module, name), each in scores.items():
        title = f"{module.rpartition('.')[2]}.{name}"
        text = "(minor) " * each.minor + each.text
        print(f"{title:58} {caught[module, name]:2} seeds  {each.size:5.2f}x  {each.cause:6} {text}")
    tallies = {
        f"caught by at least 90% of {seeds} seeds": sum(caught[key] >= 0.9 * seeds for key in scores),
        "shrunk to within 1.25 times the least": sum(0 < each.size <= 1.25 for each in scores.values()),
        "cause right": sum(each.cause == "right" for each in scores.values()),
        "cause wrong": sum(each.cause == "wrong" for each in scores.values()),
        "only minor": sum(each.minor for each in scores.values()),
        "one finding a bug": sum(each.findings == len(FAULTS[key]) for key, each in scores.items()),
    }
    print(f"\n{group}: {len(scores)} kernels")
    print(*(f"  {count:4} {text}\n" for text, count in tallies.items()), sep="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=10, help="of search, for each kernel")
    parser.add_argument("--only", action="append", help="kernels whose module.name matches")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    hostcuda.install()

    def chosen(key):
        return any(fnmatch(".".join(key), f"*{pattern}*") for pattern in args.only or [""])

    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        groups = {group: list(filter(chosen, kernels(group))) for group in args.groups}
        firsts = {key: pool.submit(first_seed, key, args.seconds) for keys in groups.values() for key in keys}
        others = {
            key: [pool.submit(catches, key, seed, args.seconds) for seed in range(1, args.seeds)]
            for key, first in firsts.items()
            if not first.result().swept
        }
        for group, keys in groups.items():
            scores = {key: firsts[key].result() for key in keys}
            caught = dict.fromkeys(keys, args.seeds)
            for key in others.keys() & keys:
                caught[key] = bool(scores[key].findings) + sum(future.result() for future in others[key])
            report(group, scores, caught, args.seeds)


if __name__ == "__main__":
    main()
