"""Search PyTorch's RMS norm at one large shape on a GPU, and give the rate and the host's memory.

python benchmarks/large_cases.py [--cases 60]

The memory is the greatest that the run's processes held together.
"""

import argparse
import threading

import psutil
import torch.nn.functional as F

import auditor

SHAPES = [(8192, 4096), (16384, 4096)]


def rms_norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def searched(rows, hidden, cases):
    limits = {"rows": (rows, rows), "n": (hidden, hidden)}
    kernel = auditor.target("rms_norm", dtypes="bfloat16", arrays="torch", limits=limits)(rms_norm)
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            children = psutil.Process().children(recursive=True)
            peak[0] = max(peak[0], sum(each.memory_info().rss for each in children if each.is_running()))

    threading.Thread(target=watch, daemon=True).start()
    (audit,) = auditor.audit(kernel, cases=cases, seed=0, device="cuda").audits
    done.set()
    rate, large = audit.cases / audit.seconds, audit.profile.coverage["work"].get("a model's sizes", 0)
    print(f"{rows:6} × {hidden}  {audit.status}  {large} of {audit.cases} cases on the GPU", end="  ")
    print(f"{rate:5.1f} a second  {peak[0] / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=60)
    for shape in SHAPES:
        searched(*shape, parser.parse_args().cases)
