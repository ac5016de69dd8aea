"""Audit the zoo's tensor-core algorithms, whose faults were written without sight of the search.

python benchmarks/held_out.py [faulty|correct] [--only PATTERN] [--seed 0] [--workers N]

Each gets a default audit on the CPU, with no contract. A faulty kernel's docstring is printed above its findings, so
that a reader can hold the causes against it.
"""

import argparse
import importlib
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import auditor  # noqa: E402
from auditor.targets.declare import declaration_of  # noqa: E402


def kernels(group):
    for path in sorted((ROOT / "zoo/tensor_core").glob(f"{group}*.py")):
        module = importlib.import_module(f"zoo.tensor_core.{path.stem}")
        for name, value in vars(module).items():
            if (declaration := declaration_of(value)) and declaration.home is vars(module):
                yield module.__name__, name


def audited(module, name, seed):
    """Whether the run is red, and its number of findings that are more than minor."""
    kernel = getattr(importlib.import_module(module), name)
    result = auditor.audit(kernel, seed=seed, isolate=False, device="cpu")
    (audit,) = result.audits
    lines = [
        f"{name}: {'green' if result.ok else 'red'}, {audit.cases} cases in {audit.seconds:.0f} s {audit.reason or ''}"
    ]
    lines += [f"    it is: {kernel.__doc__}", *(f"    {x.severity}: {x.cause} {x.dims}" for x in result.findings)]
    print("\n".join(lines), flush=True)
    return result.exit_status == 1, sum(each.severity != "minor" for each in result.findings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("group", nargs="?", default="faulty", choices=["faulty", "correct"])
    parser.add_argument("--only", default="", help="a regular expression for the module and name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    chosen = [each for each in kernels(args.group) if re.search(args.only, ".".join(each))]
    with ProcessPoolExecutor(args.workers, mp_context=get_context("spawn")) as pool:
        scores = [each.result() for each in [pool.submit(audited, *each, args.seed) for each in chosen]]
    red, findings = map(sum, zip(*scores, strict=True))
    print(f"\n{red} of {len(chosen)} are red, with {findings / max(red, 1):.2f} findings each")


if __name__ == "__main__":
    main()
