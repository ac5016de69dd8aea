"""Score the auditor on the zoo: faults caught, cases shrunk and causes named.

python benchmarks/zoo.py [faulty|heldout|blind|two_bugs]... [--seeds 10] [--only GLOB]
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
from zoo.labels import FAULTS, GROUPS, kernels
from zoo.scores import score

OPTIONS = {"seconds": 10, "isolate": False, "device": "cpu"}


def stop_at_first(event):
    if isinstance(event, Found):
        signal.raise_signal(signal.SIGINT)


def search(key, seeds):
    """Seed 0's score after all of its time, and the number of seeds that catch the fault."""
    hostcuda.install()
    kernel = getattr(importlib.import_module(key[0]), key[1])
    first = score(kernel, seed=0, **OPTIONS)
    others = (auditor.audit(kernel, seed=seed, handler=stop_at_first, **OPTIONS).findings for seed in range(1, seeds))
    return first, seeds if first.swept else bool(first.findings) + sum(map(bool, others))


def report(group, futures, seeds):
    for (module, name), future in futures.items():
        each, caught = future.result()
        title = f"{module.rpartition('.')[2]}.{name}"
        print(f"{title:58} {caught:2} seeds  {each.size:5.2f}x  {each.cause:6} {each.text}", flush=True)
    scores, caught = zip(*(future.result() for future in futures.values()), strict=True)
    tallies = {
        f"caught by at least 90% of {seeds} seeds": sum(count >= 0.9 * seeds for count in caught),
        "shrunk to within 1.25 times the least": sum(0 < each.size <= 1.25 for each in scores),
        "cause right": sum(each.cause == "right" for each in scores),
        "cause confidently wrong": sum(each.cause == "wrong" for each in scores),
        "one finding a bug": sum(each.findings == len(FAULTS[key]) for each, key in zip(scores, futures, strict=True)),
    }
    print(f"\n{group}: {len(scores)} kernels")
    print(*(f"  {count:4} {text}\n" for text, count in tallies.items()), sep="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", action="append", help="kernels whose module.name matches")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    hostcuda.install()

    def chosen(key):
        return any(fnmatch(".".join(key), f"*{pattern}*") for pattern in args.only or [""])

    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        pending = {
            group: {key: pool.submit(search, key, args.seeds) for key in filter(chosen, kernels(group))}
            for group in args.groups
        }
        for group, futures in pending.items():
            if futures:
                report(group, futures, args.seeds)


if __name__ == "__main__":
    main()
