"""Time `auditor.check` beside the same reference in float64, for a right result and for one that is 5% off.

python benchmarks/check_cost.py [--device cuda] [--only PATTERN] [--scales 0.1 1 10]

A scale multiplies the tokens. Each time is the least of a few calls, after one to warm up. A rejection is timed through
`assert_accurate`, so it includes the message. "more" is the check's peak memory less the float64 reference's, which
counts its copies of the operands.
"""

import argparse
import contextlib
import re
import time
from pathlib import Path

import torch
import torch.nn.functional as F

import auditor


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


def product(a, b):
    return a @ b


def mlp(x, gate, up, down):
    return (F.silu(x @ gate.T) * (x @ up.T)) @ down.T


def attention(q, k, v):
    scores = wide(q) @ wide(k).mT * q.shape[-1] ** -0.5
    causal = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    return scores.masked_fill(~causal, -torch.inf).softmax(-1).to(q.dtype) @ v


def rms_norm(x, weight):
    h = wide(x)
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def swiglu(gate, up):
    return (wide(gate) * torch.sigmoid(wide(gate)) * wide(up)).to(gate.dtype)


def softmax(x):
    weights = (wide(x) - wide(x).amax(-1, keepdim=True)).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


def cross_entropy(logits, labels):
    return F.cross_entropy(wide(logits), labels)


def squared_error(x, y):
    return (wide(x) - wide(y)).pow(2).mean()


def problems(scale, device):
    """Each reference, with a function that makes its operands. A scale of 1 is a model's usual size."""

    def normal(*shape, size=1.0):
        return (torch.randn(shape, device=device) * size).bfloat16()

    def n(count):
        return max(round(count * scale), 1)

    yield product, lambda: (normal(n(4096), 4096), normal(4096, 4096))
    yield (
        mlp,
        lambda: (normal(n(2048), 4096), *(normal(*x, size=1 / 64) for x in [(14336, 4096)] * 2 + [(4096, 14336)])),
    )
    heads, tokens = (32, 4096) if device == "cuda" else (8, 2048)
    yield attention, lambda: [normal(n(heads), tokens if scale * heads >= 1 else n(tokens * heads), 128) for _ in "qkv"]
    yield rms_norm, lambda: (normal(n(8192), min(n(8192 * 4096), 4096)), normal(min(n(8192 * 4096), 4096)))
    yield swiglu, lambda: (normal(n(2048), 14336), normal(n(2048), 14336))
    yield softmax, lambda: (normal(n(8192), 4096),)
    yield cross_entropy, lambda: (normal(n(1024), 128_256), torch.randint(128_256, (n(1024),), device=device))
    yield squared_error, lambda: (normal(n(16384), 4096), normal(n(16384), 4096))


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def timed(call, device, budget=1.0):
    """The least time of a call, and its peak memory."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")
    before, times = torch.cuda.memory_allocated() if device == "cuda" else resident("VmRSS"), []
    while len(times) < 6 and (sum(times) < budget or (len(times) < 2 and sum(times) < 10 * budget)):
        started = time.perf_counter()
        call()
        torch.cuda.synchronize() if device == "cuda" else None
        times.append(time.perf_counter() - started)
    return min(times), (torch.cuda.max_memory_allocated() if device == "cuda" else resident("VmHWM")) - before


def measure(reference, operands, device):
    right = reference(*operands)
    wrong, doubles = right * 1.05, [x.double() if x.is_floating_point() else x for x in operands]
    plain, own = timed(lambda: reference(*doubles), device)
    own += sum(x.nbytes for x in doubles)
    doubles.clear()
    verdicts = []

    def reject():
        with contextlib.suppress(AssertionError):
            auditor.assert_accurate(reference, wrong, *operands)
            verdicts.append("5% off passes")

    passing, peak = timed(lambda: auditor.check(reference, right, *operands) or verdicts.append("rejected"), device)
    failing, _ = timed(reject, device)
    times = f"{plain:10.4f}{passing:9.3f}{passing / plain:8.1f}{failing:9.3f}"
    return f"{times}{(peak - own) / 2**30:8.2f}  {' '.join(set(verdicts))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", help="a regular expression for the reference")
    parser.add_argument("--scales", type=float, nargs="+", default=[1])
    args = parser.parse_args()
    torch.manual_seed(0)
    print(f"{'':34}float64 s   pass s   ratio reject s more GB")
    for scale in args.scales:
        for reference, operands in problems(scale, args.device):
            if re.search(args.only, reference.__name__):
                shape = " × ".join(map(str, (given := operands())[0].shape))
                print(f"{reference.__name__:14}{shape:19}{measure(reference, given, args.device)}", flush=True)


if __name__ == "__main__":
    main()
