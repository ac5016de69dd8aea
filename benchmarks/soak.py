"""A long run over faulty, crashing, hanging and correct targets, whose workers are killed at random.

    python benchmarks/soak.py [--minutes 20] [--workers 3]

It passes if no finding is lost, no process outlives the run, and memory at the end is within 10% of that a quarter of
the way in. The first worker is never killed, so that a leak in a worker would show. It needs psutil.
"""

import argparse
import ctypes
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

import auditor

ROOT = Path(__file__).resolve().parents[1]
EXPECTED = {
    "zoo/faulty/accumulators.py::accumulates_in_float16": "inaccurate",
    "zoo/faulty/memory.py::clears_the_padding_too": "memory",
    "benchmarks/soak.py::crashes": "crash",
    "benchmarks/soak.py::hangs": "hang",
    "benchmarks/soak.py::raises": "exception",
    "numpy.gemm": None,
    "numpy.gemv": None,
}
SECONDS_A_KILL = 20.0


@auditor.target("gemm")
def crashes(a: Any, b: Any) -> Any:
    if a.shape[1] > 8:
        ctypes.string_at(0)
    return a @ b


@auditor.target("gemv")
def hangs(a: Any, x: Any) -> Any:
    while len(a) > 4:
        time.sleep(1)
    return a @ x


@auditor.target("gemv")
def raises(a: Any, x: Any) -> Any:
    if len(x) > 16:
        raise IndexError("past the tile")
    return a @ x


def workers_of(run: psutil.Process) -> list[psutil.Process]:
    """Oldest first."""
    return sorted((child for child in run.children() if child.name() != "sh"), key=psutil.Process.create_time)


def torment(run: psutil.Popen) -> tuple[list[tuple[float, dict[str, float]]], set[psutil.Process], int]:
    """Until the run ends: samples of its memory in MiB, every process that it had, and the number of kills."""
    samples, family, kills, began = [], set(), 0, time.monotonic()
    while run.poll() is None:
        time.sleep(1)
        with suppress(psutil.NoSuchProcess, IndexError):
            family |= set(tree := run.children(recursive=True))
            spared, *others = workers_of(run) or [run]
            groups = {"the run's process": [run], "the spared worker": [spared], "all processes": [run, *tree]}
            sizes = {name: sum(each.memory_info().rss for each in group) / 2**20 for name, group in groups.items()}
            samples.append((time.monotonic() - began, sizes))
            if random.random() < 1 / SECONDS_A_KILL:
                victim = random.choice(others)
                random.choice([victim, victim, *workers_of(victim)[:1]]).kill()  # the worker, or its kernel's process
                kills += 1
    return samples, family, kills


def finding_faults(out: Path, printed: str) -> list[str]:
    audits = json.loads((out / "summary.json").read_text())["audits"]
    findings = [finding for audit in audits for finding in audit["findings"]]
    announced = set(re.findall(r"auditor replay \S+/(cases/\S+)", printed))
    print(f"{sum(audit['cases'] for audit in audits):,} cases in {len(audits)} audits")
    print(f"{len(announced)} findings announced, {len(findings)} in the summary")
    faults = [f"{case} was lost" for case in announced - {finding["case"] for finding in findings}]
    faults += [f"{each['id']} has no case" for each in findings if not (out / each["case"]).is_file()]
    for audit in audits:
        kinds, expected = {finding["kind"] for finding in audit["findings"]}, EXPECTED[audit["target"]]
        if kinds != {expected} - {None} or audit["status"] != ("fail" if expected else "pass"):
            faults.append(f"{audit['target']} {audit['dtype']}: {audit['status']}, {kinds}, {audit['reason']}")
    return faults


def memory_faults(samples: list[tuple[float, dict[str, float]]], seconds: float) -> list[str]:
    """Compares lower quartiles over a tenth of the run, since memory swings with the case in hand."""
    faults = []
    for name in samples[0][1]:
        early, late = (
            statistics.quantiles(sizes[name] for at, sizes in samples if abs(at - middle) <= seconds / 20)[0]
            for middle in (seconds / 4, samples[-1][0] - seconds / 20)
        )
        print(
            f"{name}: {early:.0f} MiB at minute {seconds / 240:g}, {late:.0f} MiB at the end ({late / early - 1:+.1%})"
        )
        faults += [f"the memory of {name} grew"] * (late > 1.1 * early)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--workers", type=int, default=3)
    options = parser.parse_args()
    out = Path(tempfile.mkdtemp(prefix="soak-"))
    flags = [f"--time={options.minutes}m", f"--workers={options.workers}", "--timeout=5s", f"--out={out}"]
    with (out / "log.txt").open("w") as log:
        command = [sys.executable, "-m", "auditor", "run", *EXPECTED, *flags]
        run = psutil.Popen(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT)
        samples, family, kills = torment(run)
    print(f"{samples[-1][0] / 60:.1f} minutes, {kills} processes killed, exit status {run.returncode}, files in {out}")
    faults = [*finding_faults(out, (out / "log.txt").read_text()), *memory_faults(samples, options.minutes * 60)]
    alive = [each for each in psutil.wait_procs(family, timeout=2)[1] if each.status() != psutil.STATUS_ZOMBIE]
    faults += [f"process {each.pid} outlived the run" for each in alive]
    print("\n".join(faults) or "pass")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
