"""From the device's survey to a verdict. The device only ever accepts: each failure is the host oracle's finding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from auditor import hostcuda
from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.gpu_gemm import kernels
from auditor.gpu_gemm.product import Product
from auditor.gpu_gemm.resident import Resident, in_format
from auditor.gpu_gemm.survey import Survey, Surveyor, bytes_needed, fetch
from auditor.kernels.device import cuda
from auditor.model.profile import greatest
from auditor.ops.case import Case
from auditor.ops.library.gemm import GEMM
from oracles.arithmetic.products import EPSILON
from oracles.arrays import Array, Ints
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import Tally
from strategies.buffers import bits_dtype

_SPOT_CHECKS = 2
_SAMPLE_SIDE = 64
_ONE_MATRIX = GEMM.variant(["c", "alpha", "beta"])


@dataclass(frozen=True)
class Patch:
    """The host's judgement of the results where some rows and columns meet."""

    measurement: Measurement
    batch: int
    rows: Ints
    columns: Ints

    @cached_property
    def witness(self) -> Witness:
        """The worst of them, in mpmath."""
        witness = self.measurement.confirm()
        assert witness
        return witness

    def placed(self, witness: Witness, rank: int) -> Witness:
        """One of these results, at its place in a whole of this rank."""
        i, j = witness.index
        return replace(witness, index=(self.batch, int(self.rows[i]), int(self.columns[j]))[-rank:])


@dataclass(frozen=True)
class Judgement:
    product: Product
    tally: Tally
    frobenius: float | None
    worst: Patch

    def sample(self) -> Patch:
        """The worst result among others from all over its matrix."""
        worst = self.worst
        rows, columns = (
            np.union1d(own, np.linspace(0, size - 1, _SAMPLE_SIDE - 1).astype(int))
            for own, size in zip((worst.rows, worst.columns), self.product.got.shape[-2:], strict=True)
        )
        return _patch(self.product, worst.batch, rows, columns, worst.measurement.contract)


def judge(product: Product, contract: Contract) -> Judgement | None:
    """Judge a product on the device. Returns None if that cannot settle it, so that the host must."""
    if not _usable(product):
        return None
    cuda.synchronize()  # the arrays may still be being written, on any stream
    try:
        return _judge(product, contract)
    finally:
        if not hostcuda.installed():  # Numba frees lazily, and the caller's library may need the memory
            cuda.current_context().deallocations.clear()


def uploaded(case: Case, got: Array) -> Product | None:
    """A case from the host, copied to the device. None if Numba cannot use the GPU, or it has no room."""
    alpha, beta = case.params.get("alpha", 1.0), case.params.get("beta", 0.0)
    arrays = [case.operands["a"], case.operands["b"], got, *([case.operands["c"]] if beta else [])]
    if not cuda.is_available() or sum(array.nbytes for array in arrays) > _free_memory() // 2:
        return None
    a, b, result, *c = map(_upload, arrays)
    return Product(a, b, result, c[0] if c else None, alpha.real, beta.real)


def _upload(array: Array) -> Resident:
    bits = np.ascontiguousarray(array).view(bits_dtype(array.dtype))
    return in_format(cuda.to_device(bits), FORMATS[array.dtype.name])


@cache
def _first_gpu() -> int:
    """The float64 gemm stays loaded on the GPU where it first ran."""
    return cuda.get_current_device().id


def _free_memory() -> int:
    return cuda.current_context().get_memory_info().free


def _usable(product: Product) -> bool:
    if not cuda.is_available():
        return False
    return cuda.get_current_device().id == _first_gpu() and bytes_needed(product) < _free_memory()


def _judge(product: Product, contract: Contract) -> Judgement | None:
    surveyor, tally, frobenius, patches = Surveyor(product, contract), Tally(), None, []
    for batch in range(product.batches):
        survey = surveyor.survey(product.matrix(batch))
        if survey.strange:
            return None
        ratios, n = survey.table[kernels.RATIO], product.got.shape[-1]
        patches.append(_checked(product, batch, survey, int(ratios.argmax()), contract))
        if not patches[-1].measurement.kind:  # otherwise no other result can change the verdict or its kind
            if survey.doubtful is None:
                return None
            patches += [_patch(product, batch, *where, contract) for where in _by_row(survey.doubtful, n)]
            if ratios.max() > 1:  # the worst of the accepted results may be worse than those that were doubted
                patches.append(_checked(product, batch, survey, int((ratios * (ratios <= 1)).argmax()), contract))
        if batch == 0:
            for thread in np.linspace(0, min(len(ratios), survey.tally.elements) - 1, _SPOT_CHECKS).astype(int):
                _checked(product, batch, survey, thread, contract)
        tally.merge(survey.tally)
        frobenius = greatest(frobenius, survey.frobenius)
        patches = [max(patches, key=lambda patch: patch.measurement.max_ratio)]
    return Judgement(product, tally, frobenius, patches[0])


def _by_row(places: Ints, n: int) -> Iterator[tuple[Ints, Ints]]:
    rows, columns = np.divmod(places, n)
    return ((np.array([row]), columns[rows == row]) for row in np.unique(rows))


def _checked(product: Product, batch: int, survey: Survey, thread: int, contract: Contract) -> Patch:
    """The worst result that one thread saw. Raises OracleError if mpmath contradicts what the device made of it."""
    ratio, place, value, radius = survey.table[[kernels.RATIO, kernels.PLACE, kernels.TRUE, kernels.RADIUS], thread]
    patch = _patch(product, batch, *np.divmod(np.array([int(place)]), product.got.shape[-1]), contract)
    true = patch.witness.parts[0].true
    # A thread that saw no result has nothing but zeros in its column.
    if survey.table[:, thread].any() and not abs(true - value) <= radius + EPSILON * abs(true):
        raise OracleError(f"mpmath gives {true!r} where the device gave {float(value)!r}")
    if 0 < ratio <= 1 and not patch.witness.passes:
        raise OracleError("the device accepted an element that mpmath fails")
    return patch


def _patch(product: Product, batch: int, rows: Ints, columns: Ints, contract: Contract) -> Patch:
    one = product.matrix(batch)
    operands = {"a": fetch(one.a, rows), "b": fetch(one.b.transposed(), columns).T}
    if one.c:
        operands["c"] = fetch(one.c, rows, columns)
    dims = {"m": len(rows), "n": len(columns), "k": one.a.shape[1]}
    case = Case(_ONE_MATRIX, dims, operands, one.got.fmt.name, params={"alpha": one.alpha, "beta": one.beta})
    return Patch(measure(case, {"c": fetch(one.got, rows, columns)}, contract), batch, rows, columns)
