"""Running a saved case under compute-sanitizer, which sees a stray read on a GPU even if its value is never used.

It knows only the bounds of whole allocations, so each operand gets one of its own, and the libraries' pools are off.
"""

import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditor.engine.processes.kernel_client import InProcess
from auditor.engine.replay import Replay, calls_of, runner_for
from auditor.errors import Unavailable, UsageError
from auditor.model.case_files import load
from auditor.targets.arrays import library_named
from auditor.targets.call import call_of
from auditor.targets.invoke import Invoker
from auditor.targets.machine import uses_gpu
from strategies.buffers import BOUNDARY, View

TOOL = "compute-sanitizer"

_NO_POOLS = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
_OPTIONS = ("--report-api-errors", "no", "--show-backtrace", "device", "--padding", "256", "--print-limit", "1")
_LAUNCHING = "the kernel is being called"


def sanitized(outcome: Replay, target: str | None, device: str) -> Replay:
    """A replay's outcome, once its case has also been run under compute-sanitizer."""
    if outcome.status == "cannot run":
        return outcome
    try:
        if not uses_gpu(device):
            raise Unavailable(f"{TOOL} needs an NVIDIA GPU")
        errors = _errors(outcome.path, target)
    except Unavailable as error:
        without = "still fails" if outcome.status == "still failing" else "passes"
        return replace(
            outcome, status="cannot run", message=f"{error}. Without it, the case {without}", unavailable=True
        )
    if not errors:
        return replace(outcome, note="; ".join(filter(None, [outcome.note, f"{TOOL} saw no error"])))
    return replace(outcome, status="still failing", kind="memory", message=f"{TOOL} saw an error", output=errors)


def _errors(path: Path, source: str | None) -> str | None:
    """What the tool says of the first error, if there is one. Raises Unavailable if it cannot look."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    if not (tool := shutil.which(TOOL) or shutil.which(TOOL, path=toolkit)):
        raise Unavailable(f"{TOOL} is neither on the PATH nor in {toolkit}: it comes with the CUDA toolkit")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = [tool, *_OPTIONS, "--log-file", str(log), sys.executable, "-m", __name__, str(path), source or ""]
        done = subprocess.run(command, env=os.environ | _NO_POOLS, capture_output=True, text=True, errors="replace")
        said = re.sub(r"(?m)^=+ ?", "", log.read_text(errors="replace") if log.exists() else "")
    lines = [line.rstrip() for line in said.splitlines() if line.strip() and line != TOOL.upper()]
    count = re.search(r"ERROR SUMMARY: (\d+) error", said)
    if refusal := next((line for line in lines if line.startswith("Error:") and "didn't terminate" not in line), None):
        raise Unavailable(f"{TOOL} cannot run here: {refusal.removeprefix('Error: ')}")
    if not count or _LAUNCHING not in done.stdout:
        last = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        raise Unavailable(f"under {TOOL} the kernel was never called: {last}")
    return "\n".join(lines) if int(count[1]) else None


def _apart(invoker: Invoker, argument: Any) -> Any:
    """An operand in an allocation that ends where it does, and is aligned as it was."""
    if isinstance(argument, tuple):
        return tuple(_apart(invoker, each) for each in argument)
    if not isinstance(argument, View):
        return argument
    reach = sum(max((size - 1) * stride, 0) for size, stride in zip(argument.shape, argument.byte_strides, strict=True))
    start = argument.flat().start // BOUNDARY * BOUNDARY
    content = invoker.arrays.read(start, argument.start + reach + argument.itemsize - start)
    own = library_named(invoker.target.arrays, gpu=True)
    own.native_bfloat16, own.memory = invoker.arrays.native_bfloat16, own.allocate(len(content))
    own.write(0, content)
    return own.view(replace(argument, start=argument.start - start))


def _call(path: Path, source: str | None) -> None:
    saved, kernel = load(path), InProcess(gpu=True)
    runner, _ = runner_for(path, saved, kernel, source, None, float("inf"))
    if runner.target.arrays == "cupy":
        importlib.import_module("cupy").cuda.set_allocator(None)
    kernel.ask("prepare", runner.target.source, saved.environment.carried_switches)
    invoker = kernel.ask("invoker", runner.target.source)
    for case in calls_of(saved, runner):
        call, _ = call_of(runner.traced(case) or case, runner.target)
        invoker.place(call)
        arguments = {name: _apart(invoker, each) for name, each in call.arguments.items()}
        print(_LAUNCHING, flush=True)
        invoker.launch(arguments)
        invoker.arrays.synchronize()


if __name__ == "__main__":
    try:
        _call(Path(sys.argv[1]), sys.argv[2] or None)
    except (UsageError, Unavailable) as error:
        sys.exit(str(error))
