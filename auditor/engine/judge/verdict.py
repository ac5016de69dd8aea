"""Both verdicts on one result, of any size and on any device.

A small result is proved whole. A large one is measured where it lies, and proved on a patch if that is quick.
"""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from auditor.engine.exhibit import observation
from auditor.engine.judge.grades import GROSS, Grade, grade_of, is_mild, is_on_edge_values
from auditor.engine.judge.measured import constrained_shares, may_be_measured, result_of, witness_of
from auditor.engine.judge.patches import Proof, on_host, worst_proof
from auditor.engine.judge.values import Witness, measure
from auditor.model.cause import Severity
from auditor.model.profile import Errors, Ulps
from auditor.model.result import USUAL_FAIL_ON
from auditor.model.verdict import Verdict
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.backends.host import HOST, Backend
from oracles.contract import Contract
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES, Tally
from oracles.measured.lean import lean_of
from oracles.measured.verdict import Measured, Result, carefully, quickly
from oracles.programs.freedom import working_dtype
from oracles.programs.oracle import too_large

_LEAST_EFFORT, _EFFORT_SHARE = 1 << 18, 1 / 64
"""The terms that may be spent on sharpening ULP figures, and the share of a large case's cost."""
_MOST_PROVED_WHOLE, _MOST_IN_FLOAT64 = 1 << 17, 1 << 22
"""The work of a program that is proved whole. In float64 only a proof has true values that give ULP errors."""
_MOST_FOR_NUMPY = 1 << 19
"""Up to this much work, NumPy's low overhead outweighs another library's speed."""


@dataclass(frozen=True)
class Judgement:
    """Whether a result passes, and the evidence. The rest of its verdict is worked out only if that is asked for."""

    case: Case
    contract: Contract
    result: Result | None
    proof: Proof | None
    first: Measured | None
    """The first look, which has the figures."""
    measured: Measured | None
    """It rejects nothing that is proved wrong already, or if the measured verdict was left out."""
    statistical: bool

    @property
    def proved(self) -> bool:
        return bool(self.proof and self.proof.measurement.kind)

    @property
    def ok(self) -> bool:
        """Whether it is within the contract."""
        return not (self.proved or (self.measured and self.measured.rejects))

    @cached_property
    def grade(self) -> Grade:
        return Grade() if self.ok else grade_of(self.result, self.proof.measurement if self.proof else None)

    @cached_property
    def lean(self) -> str | None:
        return lean_of(self.result) if self.result and not self.ok else None

    @property
    def is_minor(self) -> bool:
        return bool(self.grade.excuse) and not self.lean

    @property
    def _frobenius(self) -> float:
        source = (self.first and self.first.figures) or (self.proof and self.proof.measurement)
        return (source and source.frobenius) or 0.0

    def severity(self, is_explained: Callable[[], object] = lambda: False) -> Severity | None:
        """`is_explained` says whether some arithmetic reproduces the error, and is asked only if that decides it."""
        if self.ok or self.is_minor:
            return None if self.ok else "minor"
        if self.result and self.grade.excuse is None and is_on_edge_values(self.result):
            return "edge"
        mild = self.grade.excuse or is_mild(self.result, self.grade)
        return "precision" if mild or (self._frobenius <= GROSS and is_explained()) else "wrong"

    def constrained(self, by_line: bool = False, outer: bool = False) -> dict[str, float]:
        """A patch stands for the rest of its output only where nothing else is known.

        With `outer`, an element counts only if such an error would be more than minor.
        """
        proved = self.proof.measurement if self.proof and (self.proof.box is None or not self.statistical) else None
        shares = constrained_shares(self.case, proved, self.measured if self.statistical else None, by_line)
        if outer and self.first:
            shares = {name: min(share, self.first.steady.get(name, 1.0)) for name, share in shares.items()}
        return shares or dict.fromkeys(self.measured.surveys if self.measured else (), 0.0)

    @cached_property
    def made_nan(self) -> str | None:
        """An element that the reference makes NaN although no input is one, and where any result therefore passes."""
        surveys = self.first.surveys.items() if self.first and self.result else ()
        name, place = next(((name, x.nan) for name, x in surveys if x.nan is not None), ("", ()))
        if not name or any(np.isnan(np.asarray(x)).any() for x in self.case.operands.values()):
            return None
        return name + (str(list(map(int, place))) if place else "")

    @cached_property
    def witness(self) -> Witness | None:
        if self.proof and (self.ok or self.proved):
            if (witness := self.proof.witness()) and self.proved and witness.passes:
                raise OracleError("the fast check rejected an element that mpmath accepts")
            return witness
        return witness_of(self.measured, self.case) if self.measured else None

    @property
    def least_slack(self) -> float:
        """The least error, over the size of its neighbours, that some line could have had and passed."""
        surveys = self.measured.surveys.values() if self.measured and self.statistical else ()
        tallies = [self.proof.measurement.tally] if self.proof else []
        return min((each.least_slack for each in (*surveys, *tallies) if each), default=math.inf)

    def verdict(
        self, fail_on: Container[str] = USUAL_FAIL_ON, is_explained: Callable[[], object] = lambda: False
    ) -> Verdict:
        severity = self.severity(is_explained)
        proof, measured, result = self.proof, self.measured, self.result
        suspect, shares = not (self.ok or self.proved), self.constrained(outer="minor" not in fail_on)
        witness = self.witness
        wide = result and working_dtype(result.program) is not np.float64
        figures = self.first and self.first.figures
        untraced = result.program.untraced if result else None
        source: Any = proof.measurement if proof and (wide or not figures) else figures
        return Verdict(
            ok=severity not in fail_on,
            severity=severity,
            kind="suspect" if suspect else proof.measurement.kind if proof else None,
            max_ratio=proof.measurement.max_ratio if proof else min(measured.ratio if measured else 0.0, 1.0),
            frobenius=source.frobenius,
            constrained=min(shares.values(), default=None),
            worst=observation(witness, self.case, suspect or not proof) if witness else "there are no elements",
            proved=self.proved and not untraced,
            untraced=untraced,
            made_nan=self.made_nan,
            typical_ratio=measured.ratio if measured and self.statistical and not self.proved else None,
            input_roundings=self.first.input_roundings if self.first else None,
            outer_ratio=None if self.ok or not result else self.grade.outer_ratio,
            constrained_by_output=shares,
            **_ulp_figures(source.tally),
        )


def judge(
    case: Case, got: Mapping[str, Array], contract: Contract, statistical: bool = True, backend: Backend = HOST
) -> Judgement:
    """Judge a result whose arrays may be `Resident`s, which the backend computes for."""
    result = result_of(case, got, contract, backend)
    statistical = bool(statistical and result and may_be_measured(case, result))
    if result and result.program.work <= _MOST_FOR_NUMPY:
        result = replace(result, backend=HOST)
    if not result or _is_proved_whole(case, result):
        effort, case = max(_LEAST_EFFORT, case.cost * _EFFORT_SHARE), fetched(case)
        proof: Proof | None = Proof(measure(case, on_host(got), contract, effort))
        first = quickly(result, scaled=True) if result else None
    else:
        first = quickly(result, {name: _stack(case, x.shape) for name, x in result.got.items()}, scaled=True)
        proof = worst_proof(case, got, contract, result, first)
    settled = first
    if result and first and statistical and not (proof and proof.measurement.kind):
        settled = carefully(result, first)
    return Judgement(case, contract, result, proof, first, settled, statistical)


def _is_proved_whole(case: Case, result: Result) -> bool:
    program, wide = result.program, working_dtype(result.program) is not np.float64
    if case.program:
        return program.work <= (_MOST_IN_FLOAT64 if wide else _MOST_PROVED_WHOLE) and not too_large(program)
    # A built-in op's own oracle works in blocks, at a small multiple of the cost of float64.
    whole = case.signature.sparse or case.format_of(case.signature.outputs[0]).part
    return bool(whole or not result.backend.is_gpu)


def fetched(case: Case) -> Case:
    program = case.op.program and replace(case.op.program, constants=tuple(map(np.asarray, case.op.program.constants)))
    return replace(case, op=replace(case.op, program=program), operands=on_host(case.operands))


def _stack(case: Case, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The leading axes of a built-in op's output, along which each matrix has a Frobenius error of its own."""
    axes = () if case.op.program else case.axes(case.signature.outputs[0])
    return shape[: sum(axis in case.signature.batch_dims for axis in axes)]


def _ulp_figures(tally: Tally) -> dict[str, Any]:
    """The fields of a verdict that describe its errors in ULPs."""
    sums = zip(tally.counts.tolist(), tally.worst.tolist(), tally.total.tolist(), tally.signed.tolist(), strict=True)
    classes = [Errors(*each) for each in sums]
    ranges = zip(classes, (0, *CONDITION_EDGES), CONDITION_EDGES, strict=False)
    by_condition = (Ulps.of(errors, f"condition numbers from {low:g} to {high:g}") for errors, low, high in ranges)
    return {
        "max_ulp": float(tally.worst.max()),
        "ulps": Ulps.of(sum(classes, Errors()), "every finite element"),
        "by_condition": tuple(filter(None, by_condition)),
    }
