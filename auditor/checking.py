"""Judging one result that the caller already has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.exhibit import observation
from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.errors import UsageError
from auditor.gpu_gemm.product import Product, product_of, worthwhile
from auditor.model.finding import Kind
from auditor.model.profile import Errors, Ulps
from auditor.ops.case import Case
from auditor.ops.library import op_named
from auditor.ops.op import Op
from auditor.targets.arrays import to_host
from auditor.targets.choices import contract_of
from auditor.targets.declare import offered
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS, STORAGE
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES
from strategies.signature import LEADING, Tensor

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
    lines = [
        f'{measurement.case.op.name} in {measurement.case.out} breaks the contract "{measurement.contract}": {ratio}',
        verdict.worst,
    ]
    raise AssertionError("\n  ".join([*lines, *_likely_cause(measurement)]))


def judge_case(case: Case, got: Mapping[str, Array], contract: Contract, gpu: bool) -> Verdict:
    """Judge arrays that are on the host. With `gpu`, a large product goes to the device."""
    formats = [*map(case.format_of, case.operands), FORMATS[case.out]]
    plain, scalars = case.operands.keys() <= set("abc"), [case.params.get(*each) for each in _SCALARS]
    if gpu and plain and worthwhile(case.op, case.dims, formats, scalars, contract):
        from auditor.gpu_gemm.judge import uploaded

        if judged := _on_device(uploaded(case, got["c"]), contract):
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
    assert failure.worst
    case, (output, index) = failure.case, failure.worst
    worst, batches = dict(zip(case.axes(output), index, strict=True)), case.signature.batch_dims
    free = failure.separable
    side = 8 if len(free) < len(worst) else int(_MOST_EXPLAINED ** (1 / max(len(free), 1)))
    spread = {dim: np.linspace(0, case.dims[dim] - 1, 0 if dim in batches else side - 1).astype(int) for dim in free}
    near = failure.part({dim: np.union1d(places, [worst[dim]]) for dim, places in spread.items()})
    # A kernel's arithmetic shows in line after line. One wild element would fit a loose enough contract too.
    samples = [near]
    if dim := max(free, key=near.case.dims.__getitem__, default=None):
        size = near.case.dims[dim]
        samples = [near.part({dim: part}) for part in np.array_split(np.arange(size), min(size, 8))]
    failing = [sample for sample in samples if sample.kind]
    excuses = excusing(failing[0], failure.contract) if failing else []
    if len(failing) < min(3, len(samples)):
        excuses = [each for each in excuses if not each.loose]
    if found := best_explanation(excuses, Evidence(failing), failure.contract):
        return [f"likely cause: the kernel {found.text}", f"to accept it: {found.of(failure.contract).declaration()}"]
    return [
        "likely cause: a bug rather than rounding, since no relaxation of the contract fits; `auditor run` shrinks it"
    ]


def case_of(op: Op, result: Any, given: dict[str, Any]) -> tuple[Case, dict[str, Array]]:
    """A caller's arguments as a case, and the result by output. An operand that lacks the leading axes is shared."""
    signature, given = op.signature, {name: value for name, value in given.items() if value is not None}
    known = [*signature.tensors, *signature.params]
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"{op.name} has no operand {unknown[0]!r}; it takes {', '.join(known)}")
    if missing := [name for name in offered(op)[0] if name not in given]:
        raise UsageError(f"{op.name} needs {', '.join(f'{name}=' for name in missing)}")
    results = result if len(signature.outputs) > 1 and isinstance(result, tuple | list) else [result]
    if len(results) != len(signature.outputs):
        raise UsageError(f"the result of {op.name} is a tuple of {', '.join(signature.outputs)}")
    got = {name: _array("the result", each) for name, each in zip(signature.outputs, results, strict=True)}
    output, first = next(iter(got.items()))
    arrays = {name: _operand(name, x, given[name]) for name, x in signature.tensors.items() if name in given}
    params = _params(op, given, first)

    axes = signature.tensors[output].axes
    named, lead = len(axes) - (LEADING in axes), first.ndim - len(axes) + (LEADING in axes)
    if first.ndim < (op.least_rank or named):
        raise UsageError(f"the result of {op.name} has at least {op.least_rank or named} axes, not shape {first.shape}")
    by_row = [name for name, values in arrays.items() if values.size != 1]
    op = op.variant([*arrays, *params], (lead, max(lead, 0)), by_row=by_row)
    arrays = {name: values for name, values in arrays.items() if op.signature.tensors[name].use != "out"}
    dims: dict[str, int] = {}
    for name, values in (*got.items(), *arrays.items()):
        found = zip(op.signature.tensors[name].axes[::-1], values.shape[::-1], strict=False)
        dims = {x: size for x, size in found if x in op.signature.dims and not op.signature.dims[x].derived} | dims
    dims = {name: dims[name] for name in op.signature.dims if name in dims}
    arrays = {name: _shared(name, signature.tensors[name], x, first.shape, named) for name, x in arrays.items()}
    case = Case(op, dims, arrays, first.dtype.name, params=params)
    if flaw := op.flaw(case):
        raise UsageError(flaw)
    if odd := next((name for name, values in got.items() if values.shape != case.shape(name)), None):
        raise UsageError(f"the result has shape {got[odd].shape}, where the operands call for {case.shape(odd)}")
    return case, got


def _shared(name: str, tensor: Tensor, values: Array, shape: tuple[int, ...], named: int) -> Array:
    """An operand repeated over the leading axes of a result of this shape, whose last `named` axes are the op's own."""
    if LEADING not in tensor.axes:
        return values
    one_row = tensor.role == "addend" and values.ndim < named  # it is added to every row
    own = shape[-named:] if one_row else values.shape[1 - len(tensor.axes) :]
    try:
        return np.broadcast_to(values, shape[: max(len(shape) - named, 0)] + own)
    except ValueError:
        raise UsageError(f"{name} has shape {values.shape}, which does not suit a result of shape {shape}") from None


def _params(op: Op, given: dict[str, Any], result: Array) -> dict[str, Any]:
    """The parameters that are not plain."""
    declared, fmt = op.signature.params, FORMATS[result.dtype.name]
    scalars = {x: _scalar(x, given.get(x), param.plain) for x, param in declared.items() if param.kind == "scalar"}
    names, values = " and ".join(scalars), scalars.values()
    if not fmt.part and any(value.imag for value in values):
        raise UsageError(f"{names} must be real where the result is")
    if fmt.integer and any(value.real % 1 or abs(value) >= 2**31 for value in values):
        raise UsageError(f"{names} must be 32-bit integers where the result is an integer")
    for name, value in scalars.items():
        if value and (lacking := next((x for x in declared[name].tensors if x not in given), None)):
            raise UsageError(f"{name} is not zero, so {lacking} is needed: its value before the call")
    choices = {name: given[name] for name in declared if name in given and name not in scalars}
    return choices | {name: value for name, value in scalars.items() if value != declared[name].plain}


def _array(name: str, value: Any) -> Array:
    try:
        array = to_host(value)
    except TypeError:
        raise UsageError(f"{name} must be an array, so that it has a format, not a {type(value).__name__}") from None
    if array.dtype.name not in FORMATS:
        raise UsageError(f"{name} is {array.dtype.name}; the formats are {', '.join(FORMATS)}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _operand(name: str, tensor: Tensor, value: Any) -> Array:
    if tensor.numeric and tensor.role != "scale":
        return _array(name, value)
    plain = np.asarray(value) if isinstance(value, int | float | list | tuple) else to_host(value)
    if tensor.role == "scale":
        return plain.astype(np.float64).ravel()
    if plain.size and plain.dtype.kind not in "iub":
        raise UsageError(f"{name} must hold integers, not {plain.dtype.name}")
    dtype = STORAGE[tensor.dtype or "int64"].dtype
    if dtype.kind == "b":
        return plain.astype(bool)
    # An index that the format cannot hold must stay out of range, and not wrap around into it.
    return np.clip(plain.astype(np.int64), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _scalar(name: str, value: Any, plain: float) -> complex:
    value = plain if value is None else value
    try:
        number = complex(value if isinstance(value, int | float | complex) else to_host(value).item())
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be one number, not {value!r}") from None
    return number if number.imag else number.real
