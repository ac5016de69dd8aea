"""Judging one result that the caller already has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.engine.causes.exhibit import observation
from auditor.engine.causes.relaxations import Evidence, best_explanation, declaration, excusing
from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.errors import UsageError
from auditor.gpu_gemm.product import Product, product_of, worthwhile
from auditor.model.case import Case
from auditor.model.finding import Kind
from auditor.model.profile import Errors, Ulps
from auditor.ops import op_named
from auditor.ops.op import Op
from auditor.targets.arrays import to_host
from auditor.targets.choices import contract_of
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES

_EFFORT = 1 << 27
_MOST_EXPLAINED = 1 << 12
_SCALARS = ("alpha", 1.0), ("beta", 0.0)


@dataclass(frozen=True)
class Verdict:
    """True if the result is one that the contract allows."""

    ok: bool
    kind: Kind | None
    max_ulp: float
    """Over every finite element. Cancellation inflates it, whatever the kernel does: see `by_condition`."""
    max_ratio: float
    """Error over bound. This is the gate."""
    frobenius: float | None
    """‖got − true‖/‖true‖ of the worst matrix; None if every true value is zero or not finite."""
    constrained: float | None
    """The share of elements for which a wrong answer would have failed."""
    ulps: Ulps | None
    by_condition: tuple[Ulps, ...]
    worst: str
    """The element with the greatest error over bound, as mpmath judged it."""

    def __bool__(self) -> bool:
        return self.ok


_Judged = tuple[Verdict, Callable[[], Measurement]]
"""A verdict, and a way to get the host's measurement of results that include the worst."""


def check(op: str, result: Any, *, contract: Contract | str = "ieee", **operands: Any) -> Verdict:
    """Judge `result` as the value of `op` on these operands, which may come from any array library.

    Formats come from the arrays. `c=` or `y=` is the output's value before the call. A large gemm whose arrays are on a
    GPU is judged there.
    """
    return _judged(op_named(op), result, operands, contract_of(contract))[0]


def assert_accurate(op: str, result: Any, *, contract: Contract | str = "ieee", **operands: Any) -> Verdict:
    """Like `check`, but raises AssertionError unless the result passes and something was really checked."""
    __tracebackhide__ = True
    verdict, evidence = _judged(op_named(op), result, operands, contract_of(contract))
    if verdict.ok and verdict.constrained == 0:
        raise AssertionError(f"{op}: the contract allows any result for these operands, so nothing was checked")
    if verdict.ok:
        return verdict
    measurement = evidence()
    sizes = f"error over bound {verdict.max_ratio:.3g}, up to {verdict.max_ulp:.3g} ULP"
    ratio = sizes if verdict.kind == "inaccurate" else "a wrong NaN or Inf"
    lines = [f'{op} in {measurement.case.out} breaks the contract "{measurement.contract}": {ratio}', verdict.worst]
    raise AssertionError("\n  ".join([*lines, *_likely_cause(measurement)]))


def judge_case(case: Case, got: Array, contract: Contract, gpu: bool) -> Verdict:
    """Judge arrays that are on the host. With `gpu`, a large product goes to the device."""
    formats = [*map(case.format_of, case.operands), FORMATS[case.out]]
    plain = case.operands.keys() <= set("abc")
    if gpu and plain and worthwhile(op_named(case.op), case.dims, formats, [case.alpha, case.beta], contract):
        from auditor.gpu_gemm.judge import uploaded

        if judged := _on_device(uploaded(case, got), contract):
            return judged[0]
    return verdict_of(measure(case, got, contract, _EFFORT))


def _judged(op: Op, result: Any, operands: dict[str, Any], contract: Contract) -> _Judged:
    alpha, beta = (_scalar(name, operands.get(name), plain) for name, plain in _SCALARS)
    if judged := _on_device(product_of(op, result, operands, alpha, beta, contract), contract):
        return judged
    measurement = measure(*case_of(op, result, operands), contract, _EFFORT)
    return verdict_of(measurement), lambda: measurement


def _on_device(product: Product | None, contract: Contract) -> _Judged | None:
    if not product:
        return None
    from auditor.gpu_gemm.judge import judge

    if not (found := judge(product, contract)):
        return None
    whole = replace(found.worst.measurement, tally=found.tally, frobenius=found.frobenius)
    return _verdict(whole, found.confirm()), found.sample


def verdict_of(measurement: Measurement) -> Verdict:
    return _verdict(measurement, measurement.confirm())


def _verdict(measurement: Measurement, witness: Witness | None) -> Verdict:
    tally = measurement.tally
    assert tally
    if measurement.kind and witness and witness.passes:
        raise OracleError("the fast oracle failed an element that mpmath passes")
    sums = zip(tally.counts.tolist(), tally.worst.tolist(), tally.total.tolist(), tally.signed.tolist(), strict=True)
    classes = [Errors(*each) for each in sums]
    ranges = zip(classes, (0, *CONDITION_EDGES), CONDITION_EDGES, strict=False)
    by_condition = (Ulps.of(errors, f"condition numbers from {low:g} to {high:g}") for errors, low, high in ranges)
    return Verdict(
        ok=not measurement.kind,
        kind=measurement.kind,
        max_ulp=float(tally.worst.max()),
        max_ratio=measurement.max_ratio,
        frobenius=measurement.frobenius,
        constrained=tally.constrained / tally.elements if tally.elements else None,
        ulps=Ulps.of(sum(classes, Errors()), "every finite element"),
        by_condition=tuple(filter(None, by_condition)),
        worst=observation(witness, measurement.case) if witness else "there are no elements",
    )


def _likely_cause(failure: Measurement) -> list[str]:
    """With no kernel to experiment on, all that can be asked is which relaxation the outputs near the worst fit."""
    case, got, op = failure.case, failure.got, op_named(failure.case.op)
    axes = op.axes(op.output, case.dims, case.options)
    free = [dim for dim in axes if dim != op.reduction_of(case.options)]
    for axis, (dim, worst) in enumerate(zip(axes, failure.index or (), strict=True)):
        if dim in free:
            count = 1 if dim == "batch" else 8 if len(free) < len(axes) else int(_MOST_EXPLAINED ** (1 / len(free)))
            places = np.unique(np.r_[worst, np.linspace(0, case.dims[dim] - 1, count - 1).astype(int)])
            case, got = op.take(case, dim, places), got.take(places, axis)
    # A kernel's arithmetic shows in line after line. One wild element would fit a loose enough contract too.
    axis = max(map(axes.index, free), key=got.shape.__getitem__)
    parts = np.array_split(np.arange(got.shape[axis]), min(got.shape[axis], 8))
    samples = [measure(op.take(case, axes[axis], part), got.take(part, axis), failure.contract) for part in parts]
    failing = [sample for sample in samples if sample.kind]
    excuses = excusing(failing[0], failure.contract) if failing else []
    if len(failing) < min(3, len(samples)):
        excuses = [each for each in excuses if not each.loose]
    if found := best_explanation(excuses, Evidence(failing), failure.contract):
        return [f"likely cause: the kernel {found.text}", f"to accept it: {declaration(found.of(failure.contract))}"]
    return [
        "likely cause: a bug rather than rounding, since no relaxation of the contract fits; `auditor run` shrinks it"
    ]


def case_of(op: Op, result: Any, given: dict[str, Any]) -> tuple[Case, Array]:
    known = [*op.operands, *(name for name in ("alpha", "beta") if name in op.optional), *op.options]
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"{op.name} has no operand {unknown[0]!r}; it takes {', '.join(known)}")
    if missing := [name for name in op.required if given.get(name) is None]:
        raise UsageError(f"{op.name} needs {', '.join(f'{name}=' for name in missing)}")
    got = _array("the result", result)
    arrays = {name: _operand(op, name, given[name]) for name in op.operands if given.get(name) is not None}
    alpha, beta = (_scalar(name, given.get(name), plain) for name, plain in _SCALARS)
    if not FORMATS[got.dtype.name].part and (alpha.imag or beta.imag):
        raise UsageError("alpha and beta must be real where the result is")
    if FORMATS[got.dtype.name].integer and (alpha.real % 1 or beta.real % 1 or max(abs(alpha), abs(beta)) >= 2**31):
        raise UsageError("alpha and beta must be 32-bit integers where the result is an integer")
    if beta == 0:
        arrays.pop(op.output, None)
    options = {name: given[name] for name in op.options if name in given}
    arrays, got, options = op.arrange(arrays, got, options)

    # Any leading axes become one batch axis, over which an operand that lacks them is shared.
    rank = len(op.operands[op.output].axes)
    if got.ndim < rank:
        raise UsageError(f"the result of {op.name} has at least {rank} axes, not shape {got.shape}")
    lead = got.shape[: got.ndim - rank]
    dims = dict(zip(op.operands[op.output].axes, got.shape[len(lead) :], strict=True))
    batch = {"batch": int(np.prod(lead))} if lead else {}
    for name, values in arrays.items():
        if op.operands[name].strided:
            axes = op.operands[name].axes
            own = values.shape[-len(axes) :]
            try:
                dims = dict(zip(axes, own, strict=True)) | dims
                arrays[name] = np.broadcast_to(values, lead + own).reshape(*batch.values(), *own)
            except ValueError:
                raise UsageError(
                    f"{name} has shape {values.shape}, which does not suit a result of shape {got.shape}"
                ) from None
    case = Case(op.name, dims | batch, arrays, got.dtype.name, alpha=alpha, beta=beta, options=options)
    if flaw := op.flaw(case):
        raise UsageError(flaw)
    return case, got.reshape(op.shape(op.output, case))


def _array(name: str, value: Any) -> Array:
    try:
        array = to_host(value)
    except TypeError:
        raise UsageError(f"{name} must be an array, so that it has a format, not a {type(value).__name__}") from None
    if array.dtype.name not in FORMATS:
        raise UsageError(f"{name} is {array.dtype.name}; the formats are {', '.join(FORMATS)}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _operand(op: Op, name: str, value: Any) -> Array:
    role = op.operands[name].role
    if role not in (None, "scale"):
        return _array(name, value)
    plain = np.asarray(value) if isinstance(value, int | float | list | tuple) else to_host(value)
    if role is None and plain.size and plain.dtype.kind not in "iu":
        raise UsageError(f"{name} must hold integers, not {plain.dtype.name}")
    return plain.astype(np.float64).ravel() if role else np.clip(plain.astype(np.int64), -1, 2**31 - 1).astype(np.int32)


def _scalar(name: str, value: Any, plain: float) -> complex:
    try:
        number = complex(
            plain if value is None else value if isinstance(value, int | float | complex) else to_host(value).item()
        )
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be one number, not {value!r}") from None
    return number if number.imag else number.real
