"""Pair faults from the zoo: with the first one known, a second that shows on other inputs must fail the run.

python benchmarks/pairs.py [--pairs 100] [--seed 0]
"""

import argparse
import os
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from zoo.pairs import pairs, run_pair, save_alone


def outcome(pair):
    with tempfile.TemporaryDirectory() as known:
        if not save_alone(pair[0], known):
            return "the first fault does not show at these sizes"
        result, second_showed = run_pair(*pair, known)
    if second_showed:
        return "the second showed, and failed the run" if result.exit_status == 1 else "SLIPPED THROUGH"
    return "the second never showed, and " + ("the run passed" if result.ok else "the first was reported again")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chosen, outcomes = random.Random(args.seed).sample(pairs(), args.pairs), []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for (first, second), text in zip(chosen, pool.map(outcome, chosen), strict=True):
            print(f"{first.__name__:44} {second.__name__:44} {text}", flush=True)
            outcomes.append(text)
    print(*(f"\n{outcomes.count(text):4} {text}" for text in sorted(set(outcomes))))
    sys.exit("SLIPPED THROUGH" in outcomes)


if __name__ == "__main__":
    main()
