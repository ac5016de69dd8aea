"""Give each kernel of zoo/serving/, and its mended twin, a default audit. Most need a GPU.

python benchmarks/serving_zoo.py [--only PATTERN] [--jobs 1] [--limit 300] [--out FOLDER]

A fault counts as caught if the run is red and a finding's cause names its kind. That finding is then replayed, and its
script is run on the kernel and on the twin.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # before this folder, which has a zoo.py of its own

from benchmarks.first_run import ROOT, arguments, audited, outcome
from zoo.serving import CAUSES, FAULTS


def run(*command):
    return subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True, timeout=120)


def faulty(fault, folder, args):
    result = audited(f"{ROOT}/zoo/serving/{fault.file}::{fault.name}", folder, args)
    red = [each for each in result.findings if result.fails_on(each)] if result else []
    if not (named := next((each for each in red if re.search(CAUSES[fault.kind], each.cause)), None)):
        return "faults red for another cause" if red else "faults missed"
    out = folder / f"{Path(fault.file).stem}.{fault.name}"
    statuses = [run("-m", "auditor", "replay", out / named.case).returncode]
    script = named.script or run("-m", "auditor", "replay", out / named.case, "--script").stdout
    for name in (fault.name, f"{fault.name}_mended") if script else ():
        (out / f"{name}.py").write_text(script.replace(f"import {fault.name} as", f"import {name} as"))
        done = run(out / f"{name}.py")
        statuses.append("a traceback" if "Traceback" in done.stderr and named.kind != "exception" else done.returncode)
    print(f"{out.name}: its replay, its script, and that script on the twin exit with {statuses}", flush=True)
    return "faults caught and named" + ", with a replay and a script" * (statuses == [1, 1, 0])


def mended(fault, folder, args):
    return f"twins {outcome(audited(f'{ROOT}/zoo/serving/{fault.file}::{fault.name}_mended', folder, args))}"


def main():
    args = arguments(__doc__).parse_args()
    runs = [(audit, fault) for audit in (faulty, mended) for fault in FAULTS if re.search(args.only, fault.name)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        folder = (args.out or Path(scratch)).absolute()
        outcomes = Counter(pool.map(lambda pair: pair[0](pair[1], folder, args), runs))
    print(*(f"\n{count:3} {text}" for text, count in sorted(outcomes.items())))


if __name__ == "__main__":
    main()
