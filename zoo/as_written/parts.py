"""What a problem is, and the steps that several kernels share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
INF = float("inf")


@dataclass(frozen=True)
class Problem:
    """A reference, its arguments and its two kernels."""

    reference: Callable
    arguments: Callable[..., tuple]  # its defaults give the example
    kernel: Callable[[bool], Callable]  # it is told whether to be faulty, and its docstring says what the bug is
    other_sizes: tuple[tuple, ...]  # for `arguments`
    writes: tuple[int, ...] = ()  # the arguments that are the outputs, if the reference returns nothing

    @property
    def name(self):
        return self.kernel.__name__.removesuffix("_kernel")

    @property
    def right(self):
        return self.kernel(False)

    @property
    def faulty(self):
        return self.kernel(True)

    def example(self, *sizes, seed=0):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return self.arguments(*sizes)

    def result(self, function, arguments):
        """The outputs of a call on copies, so that a write in place leaves `arguments` as they were."""
        arguments = copy.deepcopy(arguments)
        with torch.no_grad():
            returned = function(*arguments)
        return tuple(arguments[i] for i in self.writes) if self.writes else returned


def randn(*shape, dtype=BF16, scale=1.0):
    return (torch.randn(shape) * scale).to(dtype)


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def offsets(lengths):
    return int32([0, *lengths]).cumsum(0, dtype=torch.int32)


def ceil_div(a, b):
    return -(-a // b)


def seeded(module, *arguments):
    """A module whose parameters depend only on their shapes and order, so that a subclass gets the same ones."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return module(*arguments)


def best(scores, k):
    """The places of the k largest along the last axis, in falling order. A tie goes to the later place."""
    return scores.argsort(dim=-1, stable=True).flip(-1)[..., :k]


def tiled_matmul(a, b, tile=16):
    """a @ b in float32, a tile of the inner axis at a time and the last tile first."""
    total = a[..., :0].float() @ b[..., :0, :].float()
    for start in reversed(range(0, a.shape[-1], tile)):
        total = total + a[..., start : start + tile].float() @ b[..., start : start + tile, :].float()
    return total


def online_attention(q, k, v, score, keep=None, tile=8):
    """Online softmax in float32, for q [rows, heads, d] and k, v [keys, kv_heads, d]. Gives the result and its lse.

    `score(products, i, j)` makes logits [heads, rows, tile] for the rows i and the keys j. `keep` is a dropout mask.
    """
    rows, heads, _ = q.shape
    shared = torch.arange(heads) // (heads // k.shape[1])
    q, k, v = (x.float().transpose(0, 1) for x in (q, k[:, shared], v[:, shared]))
    top, mass = torch.full((heads, rows, 1), -INF), torch.zeros(heads, rows, 1)
    total = torch.zeros(heads, rows, v.shape[-1])
    for start in range(0, k.shape[1], tile):
        j = torch.arange(start, min(start + tile, k.shape[1]))
        logits = score(q @ k[:, j].mT, torch.arange(rows)[:, None], j)
        new_top = torch.maximum(top, logits.amax(-1, keepdim=True))
        shift = new_top.masked_fill(new_top == -INF, 0)
        p, fade = (logits - shift).exp(), (top - shift).exp()
        mass = mass * fade + p.sum(-1, keepdim=True)
        total = total * fade + (p if keep is None else p.where(keep[..., j], 0)) @ v[:, j]
        top = new_top
    out = total / mass if k.shape[1] else total
    return out.transpose(0, 1), (top + mass.log())[..., 0].T
