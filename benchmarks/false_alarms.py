"""Audit kernels that are known to be correct, and count the findings. There must be none.

python benchmarks/false_alarms.py [--device cpu|cuda] [--cases 300000] [--out DIR]
"""

import argparse
import math
import sys
from pathlib import Path

import auditor
from auditor import hostcuda
from auditor.targets.loading import load
from oracles.formats import FORMATS

ROOT = Path(__file__).parents[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--cases", type=int, default=300_000, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out")
    parser.add_argument("--built-in", action="store_true", help="leave the zoo out")
    args = parser.parse_args()

    hostcuda.install()  # only so that this process can count the audits
    files = [str(path) for path in sorted((ROOT / "zoo/correct").glob("[!_]*.py"))]
    zoo = [each.target for file in files for each in load(file) if not args.built_in]
    if args.device == "cuda":
        zoo = [target for target in zoo if target.arrays == "numba"]
    built_in = [each.target for each in load("numba.*")]
    # Every format that any of them declares, and the built-in kernels in every format that they take.
    targets = zoo + built_in
    dtypes = [name for name in FORMATS if any(name in {*x.dtypes, *x.other_dtypes} for x in targets)]
    audits = sum(len({*target.dtypes, *target.other_dtypes}) for target in targets)
    dtypes += list({label: None for target in targets for label in target.dtypes if label not in dtypes})
    result = auditor.audit(
        [target.source for target in targets],
        dtypes=dtypes,
        cases=math.ceil(args.cases / audits),
        seed=args.seed,
        device=args.device,
        workers=args.workers,
        out=args.out,
    )
    for audit in result.audits:
        if audit.status != "pass":
            print(
                audit.status, audit.target, audit.dtype, audit.reason or [finding.cause for finding in audit.findings]
            )
    cases, checked = (sum(getattr(audit.profile, name) for audit in result.audits) for name in ("cases", "spot_checks"))
    print(f"{len(targets)} kernels, {len(result.audits)} audits, on {result.device}, in {result.seconds:.0f} s")
    print(f"{len(result.findings)} findings in {cases:,} cases, {checked:,} of them spot-checked in mpmath")
    sys.exit(result.exit_status)


if __name__ == "__main__":
    main()
