"""Check large dense results that are legal, none of which the measured verdict may reject.

python benchmarks/legal_results.py [--seeds 1] [--only PATTERN] [--workers 2] [--activations]

Each problem is computed in every legal order, on every kind of data and in every format. Products are also computed
under the looser contracts, by kernels that use all that those allow. With --activations, the data are
those of each layer of a trained model instead, which needs PyTorch and transformers.
"""

import argparse
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ml_dtypes
import numpy as np

from zoo.dense import activations, data, legal, problems

PROBLEMS = [
    *(problems.product(k, 8, 16) for k in (256, 4096)),
    problems.product(131_072, 2, 4),
    *problems.layers(rows=8, keys=1024, d=32, inner=512),
]


def judged(number, dtype, kind, seed):
    problem = PROBLEMS[number]
    if kind in data.KINDS:
        operands = problem.operands(data.KINDS[kind], dtype, np.random.default_rng([seed, number]))
    else:
        fmt = problems.FORMATS[dtype][0]
        most = ml_dtypes.finfo(fmt).max.astype(float)
        operands = [x.clip(-most, most).astype(fmt) for x in activations.operands(seed)[problem.kernel.__name__]]
    return [
        (name, problem.check(result, operands, contract=contract))
        for name, result, contract in legal.results(problem, dtype, operands)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for the problem, its format and its data")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--activations", action="store_true")
    args = parser.parse_args()
    jobs = product(range(len(PROBLEMS)), problems.FORMATS, data.KINDS, range(args.seeds))
    if args.activations:  # the model sets the sizes, so one product stands for the three
        jobs = product([1, *range(3, len(PROBLEMS))], problems.FORMATS, ["activations"], range(activations.LAYERS))
    jobs = [job for job in jobs if re.search(args.only, f"{PROBLEMS[job[0]].name} {job[1]} {job[2]}")]
    counts, rejected = Counter(), 0
    with ProcessPoolExecutor(args.workers) as pool:
        for (number, dtype, kind, seed), verdicts in zip(jobs, pool.map(judged, *zip(*jobs, strict=True)), strict=True):
            counts[PROBLEMS[number].name] += len(verdicts)
            for name, verdict in (each for each in verdicts if not each[1]):
                rejected += 1
                print(f"REJECTED {PROBLEMS[number].name}, {dtype}, {kind}, seed {seed}, {name}: {verdict.kind}")
                print(f"    {verdict.worst}", flush=True)
    print(*(f"{count:7,}  {name}\n" for name, count in counts.items()), f"{counts.total():7,}  in all", sep="")
    print(f"{rejected:7,}  rejected")
    sys.exit(rejected > 0)


if __name__ == "__main__":
    main()
