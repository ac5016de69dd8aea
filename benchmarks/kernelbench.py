"""Judge PyTorch's own result for each KernelBench problem in float32 and, on a GPU, with tf32 switched on.

python benchmarks/kernelbench.py FOLDER_OR_FILE... [--device cuda] [--workers 8]

Each problem is cut as `auditor run kernelbench:PROBLEM.py` cuts it, and runs on its own kind of inputs.
"""

import argparse
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import auditor
from auditor.targets.kernelbench.cutting import cut
from auditor.targets.kernelbench.declaring import contract_for, read


@torch.no_grad()
def judge(path: Path, device: str) -> tuple[str, Counter[str]]:
    """A line about one problem, and what it adds to the totals."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    started, counts = time.monotonic(), Counter(problems=1)
    try:
        problem = cut(read(path))
        inputs, contract = list(problem.drawn_inputs(0, device).values()), contract_for(problem)
        model = problem.built().to(device)

        def result(tf32: bool) -> torch.Tensor:
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
            return problem.built().to(device)(*(x.clone() if torch.is_tensor(x) else x for x in inputs))

        verdict = auditor.check(model, exact := result(False), *inputs, contract=contract)
        counts.update({"judged": 1, "rejected": not verdict, "mostly constrained": (verdict.constrained or 0) >= 0.5})
        line = f"{'passes' if verdict else f'REJECTED: {verdict.worst}'}, {verdict.constrained or 0:.0%} constrained"
        line += f", {verdict.typical_ratio or verdict.max_ratio:.2g} of the limit"
        if device == "cuda" and not torch.equal(narrowed := result(True), exact):
            narrow = auditor.check(model, narrowed, *inputs, contract=contract)
            close = torch.allclose(narrowed, exact, rtol=1e-4, atol=1e-4)
            counts.update({"changed by tf32": 1, "of those rejected": not narrow, "by allclose": not close})
            line += f"; tf32 {'PASSES' if narrow else 'is rejected'} at {narrow.typical_ratio or narrow.max_ratio:.2g}"
            line += f", with a change of {(narrowed - exact).norm() / exact.norm():.1e}"
    except auditor.UsageError as error:
        counts["random"] += "is random" in str(error)
        line = f"not judged: {error}"
    return f"{path.parent.name}/{path.stem[:40]}: {line} ({time.monotonic() - started:.0f} s)", counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("places", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    paths = [path for place in given.places for path in ([place] if place.is_file() else sorted(place.rglob("*.py")))]
    totals = {path.parent.name: Counter[str]() for path in paths}
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        running = {pool.submit(judge, path, given.device): path for path in reversed(paths)}  # the slowest are last
        for future in as_completed(running):
            line, counts = future.result()
            totals[running[future].parent.name].update(counts)
            print(line, flush=True)
    device = torch.cuda.get_device_name() if given.device == "cuda" else "the CPU"
    print(f"\nPyTorch {torch.__version__} on {device}")
    for level, counts in {**totals, "all": sum(totals.values(), Counter({"rejected": 0}))}.items():
        print(f"{level}: {', '.join(f'{count} {name}' for name, count in counts.items())}")


if __name__ == "__main__":
    main()
