"""Watch a training step of two trained models: with each fault of zoo/models/ planted, and unchanged.

python benchmarks/watch_faults.py [--dtype float32] [--only PATTERN] [--unchanged 5]

A fault is traced if the first finding names its module. An unchanged model has fused attention and its reference eager
attention, and each of its runs has another batch. Repeated calls get no extra time.
"""

import argparse
import copy
import re
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # before this folder, which has a zoo.py of its own

import torch

import auditor
from zoo.models import FAULTS, load, step


def watched(name, model, reference, seed=0):
    started = time.monotonic()
    with auditor.watch(model, reference=reference, seconds=0) as found:
        step(name, model, seed)
    first = found.first and f"{found.first.module}{', backward' * found.first.backward} [{found.first.severity}]"
    return found, f"{time.monotonic() - started:4.0f} s  {len(found.result.red)} red  {first or ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dtype", action="append", help="the default is float32 and bfloat16")
    parser.add_argument("--only", default="", help="a regular expression for the fault")
    parser.add_argument("--unchanged", type=int, default=5, help="runs for each model and format")
    args, counts = parser.parse_args(), Counter()
    for dtype in args.dtype or ("float32", "bfloat16"):
        for name in ("vision", "language"):
            models = [load(name, getattr(torch, dtype), attention) for attention in ("sdpa", "eager")]
            for fault in (x for x in FAULTS if x.model == name and re.search(args.only, x.name)):
                fault.plant(model := copy.deepcopy(models[0]))
                found, text = watched(name, model, models[0])
                outcome = "missed" if found.ok else "traced" if found.first.module == fault.module else "misplaced"
                counts[f"{dtype} faults {outcome}"] += 1
                print(f"{dtype:9}{fault.name:30}{outcome:10}{text}", flush=True)
            for seed in range(args.unchanged):
                found, text = watched(name, *models, seed)
                counts[f"unchanged runs {'green' if found.ok else 'red'}"] += 1
                print(f"{dtype:9}{name:40}{text}" + f"\n{found}" * (not (found.ok and seed)), flush=True)
    print(*(f"{count:3} {text}" for text, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
