"""PyTorch's own operators, judged by `auditor.check` on the samples of its OpInfo database.

pip install expecttest
python benchmarks/opinfo.py [--device cuda] [--dtype float32] [--workers 8] [--special] [--backward] [NAME ...]

Each operator is its own reference. An entry is *judged* if every one of its samples gets a verdict, and some output of
theirs is constrained. It is *proved* if none of those is only measured. The others are listed by what they lack.

With --special, each judged entry is judged again with a quarter of its values replaced by zeros, infinities and NaN.
With --backward, what is judged is autograd's gradient of an entry's first output along its first tensor.
"""

import argparse
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from multiprocessing import get_context
from typing import Any

import torch
from torch.utils import _pytree as pytree

import auditor

SAMPLES = 24
torch.backends.cudnn.allow_tf32 = False  # importing the database freezes these switches


@dataclass
class Outcome:
    name: str
    judged: int = 0
    constrained: bool = False
    proved: bool = True
    lacks: list[str] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)


@cache
def entries(device: str, dtype: str) -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db if getattr(torch, dtype) in op.supported_dtypes(device)}


def samples_of(op: Any, device: str, dtype: str) -> list[Any]:
    """An even spread of them, the same in every run."""
    torch.manual_seed(0)
    every = list(islice(op.sample_inputs(device, getattr(torch, dtype)), 2000))
    return every[:: -(-len(every) // SAMPLES) or 1]


def with_special_values(x: torch.Tensor) -> torch.Tensor:
    if not x.is_floating_point():
        return x
    specials = x.new_tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan])
    return x.where(torch.rand(x.shape, device=x.device) > 0.25, specials[torch.randint(len(specials), x.shape)])


def check_sample(op: Any, sample: Any, special: bool, backward: bool) -> auditor.Verdict:
    leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def reference(*tensors: torch.Tensor) -> tuple[Any, ...]:
        given = dict(zip(places, tensors, strict=False))
        args, kwargs = pytree.tree_unflatten([given.get(at, leaf) for at, leaf in enumerate(leaves)], layout)
        return tuple(each for each in pytree.tree_leaves(op.op(*args, **kwargs)) if each is not None)

    # Some operators change an argument, and `check` takes the library from the arguments, which a factory lacks.
    tensors = [with_special_values(leaves[at]) if special else leaves[at] for at in places] or [torch.zeros(())]
    if backward:
        return check_gradient(lambda x: reference(copied(x), *map(copied, tensors[1:]))[0], tensors[0])
    return auditor.check(lambda *xs: reference(*map(copied, xs)), reference(*map(copied, tensors)), *tensors)


def check_gradient(reference: Any, x: torch.Tensor) -> auditor.Verdict:
    result = reference(leaf := x.detach().requires_grad_())
    (gradient,) = torch.autograd.grad(result, leaf, seed := torch.randn_like(result))
    op = auditor.op(x=" ".join(f"axis{at}" for at in range(x.ndim)))(reference)
    return auditor.check(auditor.grad(op), gradient, x, grad_output=seed)


def copied(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


def outcome_of(device: str, dtype: str, backward: bool, special: bool, name: str) -> Outcome:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    op, outcome = entries(device, dtype)[name], Outcome(name)
    if "empty" in name:
        return Outcome(name, lacks=["a defined result"])
    if special and backward and "grid_sampl" in name:
        return Outcome(name, lacks=["a gradient that does not crash the process on a NaN"])
    for number, sample in enumerate(samples_of(op, device, dtype)):
        try:
            verdict = check_sample(op, sample, special, backward)
        except auditor.UsageError as error:
            outcome.lacks.append(str(error))
            continue
        except Exception as error:
            outcome.lacks.append(f"an error: {type(error).__name__}: {error}")
            continue
        outcome.judged += 1
        outcome.constrained |= bool(verdict.constrained)
        outcome.proved &= not verdict.untraced
        if not verdict:
            outcome.rejections.append(f"sample {number}, {verdict.kind}: {verdict.worst}")
    if not outcome.lacks and not outcome.constrained:
        outcome.lacks.append("a limit that constrains an output")
    return outcome


def lack_in(message: str) -> str:
    return "one true value, being random" if "is random" in message else message.partition(" (opinfo.py")[0][:160]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--special", action="store_true")
    parser.add_argument("--backward", action="store_true")
    given = parser.parse_args()
    if given.special and given.device != "cpu":
        parser.error("--special needs the CPU: on a GPU, a value that an operator refuses ends the process's use of it")
    every = entries(given.device, given.dtype)
    names = given.names or [name for name, op in every.items() if op.supports_autograd or not given.backward]
    judge = partial(outcome_of, given.device, given.dtype, given.backward)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        outcomes = list(pool.map(partial(judge, False), names))
        if given.special:
            outcomes = list(pool.map(partial(judge, True), [each.name for each in outcomes if not each.lacks]))
    lacking = defaultdict(list)
    for outcome in outcomes:
        if outcome.lacks:
            share = f" ({outcome.judged} of {outcome.judged + len(outcome.lacks)} judged)" * bool(outcome.judged)
            lacking[lack_in(outcome.lacks[0])].append(outcome.name + share)
        if outcome.rejections:
            print(f"REJECTED {outcome.name}, in {len(outcome.rejections)} of {outcome.judged}: {outcome.rejections[0]}")
    for lack, own in sorted(lacking.items(), key=lambda pair: -len(pair[1])):
        print(f"{len(own):3} {lack}: {', '.join(own)}")
    judged, rejected = [x for x in outcomes if not x.lacks], [x for x in outcomes if x.rejections]
    print(
        f"PyTorch {torch.__version__}, {given.device}, {given.dtype}: {len(judged)} of {len(outcomes)} entries judged, "
        f"{sum(x.proved for x in judged)} proved, {sum(x.judged for x in outcomes):,} samples judged, "
        f"{len(rejected)} entries with a rejected sample"
    )


if __name__ == "__main__":
    main()
