"""Compare `assert_accurate` with `assert_close` on one randn result of each dense problem, over a ladder of faults.

python benchmarks/fault_ladder.py [--seed 0] [--only PATTERN]

`assert_close` is given the exact result, and the tightest power of ten that passes every legal order as both its rtol
and its atol. A fault that leaves the stored result as it was is not counted. The last column counts the dropped,
doubled and misplaced terms and the zero and negated results for which a failure's message offers a contract.
"""

import argparse
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import auditor
from zoo.dense import data, ladder, problems

PRODUCTS = ((256, 128, 256), (1024, 128, 128), (4096, 64, 64), (16_384, 32, 64), (131_072, 16, 32))
"""k, m and n. On a few hundred 16-bit outputs every legal order may give the same bits, and any tolerance pass them."""
PROBLEMS = [*(problems.product(*sizes) for sizes in PRODUCTS), *problems.layers()]


def is_close(got, expected, tolerance):
    return np.allclose(got.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def offers_a_contract(problem, got, operands):
    try:
        problem.check(got, operands, auditor.assert_accurate)
    except AssertionError as error:
        return "to accept it" in str(error)
    return False


def compare(number, dtype, seed):
    problem, rng = PROBLEMS[number], np.random.default_rng(seed)
    out, operands = problems.FORMATS[dtype][1], problem.operands(data.KINDS["ordinary"], dtype, rng)
    exact = problem.kernel(lambda terms: terms.sum(axis=-1), np.float64, *(x.astype(np.float64) for x in operands))
    expected = exact.astype(out).astype(np.float64)
    legal = [problem.result(add, dtype, operands).astype(out) for add in problem.orders(dtype).values()]
    tolerance = next(10.0**x for x in range(-9, 9) if all(is_close(got, expected, 10.0**x) for got in legal))
    rejected = sum(not problem.check(got, operands) for got in legal)
    faults = {name: got.astype(out) for name, got in ladder.ladder(problem, dtype, operands, rng)}
    faults = {name: got for name, got in faults.items() if not any(np.array_equal(got, each) for each in legal)}
    theirs = {name for name, got in faults.items() if not is_close(got, expected, tolerance)}
    verdicts = {name: problem.check(got, operands) for name, got in faults.items()}
    ours, proved = {name for name, x in verdicts.items() if not x}, sum(x.proved for x in verdicts.values())
    bugs = ours & {"is zero", "is negated", *ladder.TERMS}
    offered = [name for name in bugs if offers_a_contract(problem, faults[name], operands)]
    counts = [
        len(faults),
        len(theirs),
        proved,
        len(ours),
        sum(x.severity == "minor" for x in verdicts.values()),
        len(theirs - ours),
        rejected,
        len(offered),
    ]
    lines = [f"{problem.name:24}{dtype:10}{tolerance:9.0e} " + " ".join(f"{count:9}" for count in counts)]
    for name in sorted(theirs - ours):
        lines += [
            f"    only assert_close catches a kernel that {name} ({verdicts[name].typical_ratio:.2f} of our limit)"
        ]
    print(*lines, *(f"    a contract is offered to a kernel that {name}" for name in offered), sep="\n", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the problem and its format")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    headings = "faults", "close", "proved", "accurate", "minor", "missed", "alarms", "offered"
    print(f"{'':34}tolerance", *(f"{heading:>9}" for heading in headings))
    chosen = [
        (number, dtype, args.seed)
        for number, problem in enumerate(PROBLEMS)
        for dtype in problems.FORMATS
        if re.search(args.only, f"{problem.name} {dtype}")
    ]
    with ProcessPoolExecutor(args.workers) as pool:
        rows = list(pool.map(compare, *zip(*chosen, strict=True)))
    for dtype in dict.fromkeys(dtype for _, dtype, _ in chosen):
        own = [row for row, each in zip(rows, chosen, strict=True) if each[1] == dtype]
        print(f"{dtype:43}", *(f"{count:9}" for count in np.sum(own, axis=0)))
    print(f"{'in all':43}", *(f"{count:9}" for count in np.sum(rows, axis=0)))


if __name__ == "__main__":
    main()
