"""Judging a large product with Numba's kernels, for callers who have no other library on the GPU."""

from dataclasses import replace
from functools import partial

from auditor.checking.verdict import Judged, on_host, ulp_figures
from auditor.gpu_gemm.product import Product
from oracles.contract import Contract


def judge_product(product: Product | None, contract: Contract, statistical: bool) -> Judged | None:
    """The device gives the proved verdict on every element, and the host gives both on a patch around the worst."""
    if not product:
        return None
    from auditor.gpu_gemm.judge import judge

    if not (found := judge(product, contract)):
        return None
    patch = found.sample()
    placed = partial(patch.placed, rank=len(product.got.shape))
    judged = on_host(patch.measurement.case, patch.measurement.got, contract, statistical, placed)
    verdict = replace(judged.verdict, **ulp_figures(found.tally), frobenius=found.frobenius)
    return replace(judged, verdict=verdict, part="")
