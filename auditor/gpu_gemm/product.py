"""The products that the device may judge. Anything else, malformed or merely unusual, is the host's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from auditor import hostcuda, numba_support
from auditor.gpu_gemm.resident import Resident, resident
from auditor.ops.library.gemm import Gemm
from auditor.ops.op import Op
from oracles.contract import Contract
from oracles.formats import FORMATS, Format

LEAST_WORK = 1 << 33
"""Below 2048³ multiply-adds the host is done before the kernels have compiled."""
_LEAST_MATRIX_WORK = 1 << 24
"""Each matrix of a batch is judged by launches of its own."""
_SAME_LIMIT = {"accumulate_bits", "saturate", "exp_ulps", "prescale", "skip_zeros", "zero_alpha", "complex_3m"}
"""The contract's fields that leave the limit of a finite real sum at γ(t+2)·S."""
_SINGLE = FORMATS["float32"]


@dataclass(frozen=True)
class Product:
    """got ≈ alpha·a@b + beta·c, for matrices or stacks of them."""

    a: Resident
    b: Resident
    got: Resident
    c: Resident | None = None
    """None when beta is zero."""
    alpha: float = 1.0
    beta: float = 0.0

    @property
    def batches(self) -> int:
        return math.prod(self.got.shape[:-2])

    def matrix(self, batch: int) -> "Product":
        a, b, got = (each.matrix(batch) for each in (self.a, self.b, self.got))
        return replace(self, a=a, b=b, got=got, c=self.c and self.c.matrix(batch))


def worthwhile(op: Op, dims: Mapping[str, int], formats: list[Format], scalars: list[Any], contract: Contract) -> bool:
    """Whether a problem is large enough for the device, and so plain that its one rule is the host's."""
    if not isinstance(op, Gemm) or hostcuda.installed() or not contract.changes().keys() <= _SAME_LIMIT:
        return False
    work = dims["m"] * dims["n"] * dims["k"]
    large = work >= _LEAST_MATRIX_WORK and work * dims.get("batch", 1) >= LEAST_WORK
    narrow = all(fmt.bits <= _SINGLE.bits and fmt.signed and not fmt.integer for fmt in formats)
    ordinary = all(
        isinstance(x, int | float) and (not x or _SINGLE.least_normal <= abs(x) < _SINGLE.largest) for x in scalars
    )
    return large and narrow and ordinary and scalars[0] != 0 and numba_support.installed()


def product_of(
    op: Op, result: Any, given: Mapping[str, Any], alpha: Any, beta: Any, contract: Contract
) -> Product | None:
    """The arguments of `check` as a product for the device, if they are one."""
    names = ["a", "b", *["c"] * (beta != 0)]
    shapes = [tuple(getattr(array, "shape", ())) for array in (result, *map(given.get, names))]
    if not given.keys() <= {"a", "b", "c", "alpha", "beta"} or any(len(shape) not in (2, 3) for shape in shapes):
        return None
    (*lead, m, n), k = shapes[0], shapes[1][-1]
    if any(shape not in (own, (*lead, *own)) for shape, own in zip(shapes[1:], [(m, k), (k, n), (m, n)], strict=False)):
        return None
    arrays = [resident(array) for array in (given["a"], given["b"], result, *map(given.get, names[2:]))]
    found = [array for array in arrays if array]
    dims = {"m": m, "n": n, "k": k, "batch": math.prod(lead)}
    if len(found) < len(arrays) or not worthwhile(op, dims, [x.fmt for x in found], [alpha, beta], contract):
        return None
    return Product(found[0], found[1], found[2], found[3] if beta else None, alpha, beta)
