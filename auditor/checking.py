"""Judging one result that the caller already has."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.exhibit import observation
from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.errors import UsageError
from auditor.float_mode import default_float_mode
from auditor.gpu_gemm.product import Product, product_of, worthwhile
from auditor.model.finding import Kind
from auditor.model.profile import Errors, Ulps
from auditor.ops.case import Case
from auditor.ops.library import op_named
from auditor.targets.choices import contract_of
from auditor.targets.results import case_of, case_of_reference, scalar_of
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES

_EFFORT = 1 << 27
_MOST_EXPLAINED = 1 << 12
_MOST_SIMULATED = 1 << 22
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


def check(
    op: str | Callable[..., Any], result: Any, *arguments: Any, contract: Contract | str = "ieee", **operands: Any
) -> Verdict:
    """Judge `result` as the value of `op` on these operands, which may come from any array library.

    `op` is a built-in op's name, or any reference function or module, followed by its own arguments.
    Formats come from the arrays. `c=` or `y=` is the output's value before the call. A large gemm whose arrays are on a
    GPU is judged there.
    """
    with default_float_mode():
        return _judged(op, result, arguments, operands, contract_of(contract))[0]


def assert_accurate(
    op: str | Callable[..., Any],
    result: Any,
    *arguments: Any,
    contract: Contract | str = "ieee",
    msg: str | Callable[[str], str] | None = None,
    **operands: Any,
) -> Verdict:
    """Like `check`, but raises AssertionError unless the result passes and something was really checked.

    `msg` is text to put before the failure's own, or a function that rewrites that.
    """
    __tracebackhide__ = True
    with default_float_mode():
        verdict, evidence = _judged(op, result, arguments, operands, contract_of(contract))
        if verdict.ok and verdict.constrained != 0:
            return verdict
        text = _failure_text(verdict, evidence(), tuple(getattr(result, "shape", ())))
    raise AssertionError(msg(text) if callable(msg) else f"{msg}\n{text}" if msg else text)


def _failure_text(verdict: Verdict, measurement: Measurement, shape: tuple[int, ...]) -> str:
    """`measurement` is of the whole result, or else of a sample from one that was judged on a GPU."""
    case = measurement.case
    if verdict.ok:
        return f"{case.op.name}: the contract allows any result for these operands, so nothing was checked"
    sizes = f"error over bound {verdict.max_ratio:.3g}, up to {verdict.max_ulp:.3g} ULP"
    ratio = sizes if verdict.kind == "inaccurate" else "a wrong NaN or Inf"
    whole = not shape or all(values.size == math.prod(shape) for values in measurement.got.values())
    places = [_wrong_places(name, measurement.wrong(name)) for name in measurement.wrong_outputs if whole]
    headline = f'{case.op.name} in {case.out} breaks the contract "{measurement.contract}": {ratio}'
    return "\n  ".join([headline, verdict.worst, *places, *_likely_cause(measurement)])


def _wrong_places(name: str, wrong: Array) -> str:
    """How many elements are wrong, and the least slice that holds them all."""
    spans = []
    for axis, size in enumerate(wrong.shape):
        first, last = np.flatnonzero(np.moveaxis(wrong, axis, 0).reshape(size, -1).any(axis=1))[[0, -1]]
        spans.append(str(first) if first == last else ":" if last - first == size - 1 else f"{first}:{last + 1}")
    where = f", all within {name}[{', '.join(spans)}]" if set(spans) - {":"} and wrong.sum() > 1 else f" of {name}"
    return f"wrong: {wrong.sum():,} of the {wrong.size:,} elements{where}"


def judge_case(case: Case, got: Mapping[str, Array], contract: Contract, gpu: bool) -> Verdict:
    """Judge arrays that are on the host. With `gpu`, a large product goes to the device."""
    formats = [*map(case.format_of, case.operands), FORMATS[case.out]]
    plain, scalars = case.operands.keys() <= set("abc"), [case.params.get(*each) for each in _SCALARS]
    if gpu and plain and worthwhile(case.op, case.dims, formats, scalars, contract):
        from auditor.gpu_gemm.judge import uploaded

        if judged := _on_device(uploaded(case, got["c"]), contract):
            return judged[0]
    return verdict_of(measure(case, got, contract, _EFFORT))


def _judged(op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract) -> _Judged:
    if callable(op):
        measurement = measure(*case_of_reference(op, result, arguments, operands), contract, _EFFORT)
        return verdict_of(measurement), lambda: measurement
    if hasattr(op, "shape"):
        raise UsageError(
            "there is no expected result to pass, since the auditor derives it. Give the reference function, your "
            'result and their arguments, as in (reference, result, x, weight), or a built-in op: ("gemm", c, a=a, b=b)'
        )
    op = op_named(op)
    if arguments:
        raise UsageError(
            f"the operands of {op.name} go by name: {', '.join(f'{name}=' for name in op.signature.inputs)}"
        )
    alpha, beta = (scalar_of(name, operands.get(name), plain) for name, plain in _SCALARS)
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
    if program := case.op.program:
        # One result fits under any loose enough contract, so only arithmetic that reproduces it is named.
        if program.elements > _MOST_SIMULATED:
            return ["`auditor.audit(kernel, reference=, example=)` shrinks it and looks for the cause"]
        shown = [each for each in excusing(failure, failure.contract) if each.reproduces or not each.loose]
        return _cause_lines(best_explanation(shown, Evidence([failure]), failure.contract), failure.contract)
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
    return _cause_lines(best_explanation(excuses, Evidence(failing), failure.contract), failure.contract)


def _cause_lines(found: Relaxation | None, contract: Contract) -> list[str]:
    if found:
        return [f"likely cause: the kernel {found.text}", f"to accept it: {found.of(contract).declaration()}"]
    return [
        "likely cause: a bug rather than rounding, since no relaxation of the contract fits; `auditor run` shrinks it"
    ]
