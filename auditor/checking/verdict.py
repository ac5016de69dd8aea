"""What `check` says of one result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from auditor.engine.exhibit import observation
from auditor.engine.judge.typical import Typical, both_verdicts
from auditor.engine.judge.values import Measurement, Witness, measure
from auditor.model.finding import Kind
from auditor.model.profile import Errors, Ulps
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES, Tally

_LEAST_EFFORT, _EFFORT_SHARE = 1 << 18, 1 / 64
"""The terms that may be spent on sharpening ULP figures, and the share of a large case's cost."""


@dataclass(frozen=True)
class Verdict:
    """True if the result is one that the contract allows, and errs no more than rounding does."""

    ok: bool
    kind: Kind | None
    """It is "suspect" if only the typical verdict rejects the result."""
    max_ulp: float
    """Over every finite element. Cancellation inflates it, whatever the kernel does: see `by_condition`."""
    max_ratio: float
    """Error over the proved bound. Above 1, the result is proved wrong."""
    frobenius: float | None
    """‖got − true‖/‖true‖ of the worst matrix; None if every true value is zero or not finite."""
    constrained: float | None
    """The share of elements for which an error of a tenth of their neighbours' size would have been rejected."""
    ulps: Ulps | None
    by_condition: tuple[Ulps, ...]
    worst: str
    """The element with the greatest error over bound. mpmath confirms it, unless it is large and passes."""
    proved: bool = False
    """Whether the proved verdict rejects the result."""
    typical_ratio: float | None = None
    """Error over the most that typical rounding explains. None where there is no typical verdict."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        answer = f"{'passes' if self.ok else 'is proved wrong'}: error/bound is {self.max_ratio:.3g}"
        if self.kind == "suspect":
            answer = f"errs {self.typical_ratio:.3g} times as much as rounding explains"
        share = "" if self.constrained is None else f", and {self.constrained:.0%} of its elements are constrained"
        return f"The result {answer}{share}.\nIts worst element: {self.worst}"


@dataclass(frozen=True)
class Judged:
    """A verdict, with what is needed to explain it."""

    verdict: Verdict
    op: str
    evidence: Measurement | None
    """The proved verdict on the whole result, or on a patch of one that is on a GPU. A failure always has it."""
    typical: Typical | None
    least_slack: float
    """The least error, over the size of its neighbours, that any element could have had and passed."""
    part: str | None = None
    """If the evidence is only a patch: what is known of the rest."""


def on_host(
    case: Case,
    got: Mapping[str, Array],
    contract: Contract,
    statistical: bool,
    placed: Callable[[Witness], Witness] = lambda witness: witness,
) -> Judged:
    """Judge a result on the host. If the case is a patch, `placed` gives an element its place in the whole."""
    effort = max(_LEAST_EFFORT, case.cost * _EFFORT_SHARE)
    if statistical:
        return judged(*both_verdicts(case, got, contract, effort), placed)
    return judged(measure(case, got, contract, effort), None, placed)


def judged(
    proved: Measurement, typical: Typical | None, placed: Callable[[Witness], Witness] = lambda witness: witness
) -> Judged:
    tally, suspect = proved.tally, bool(typical and typical.rejects and not proved.kind)
    assert tally
    witness = typical.confirm() if typical and suspect else proved.witness()
    if (proved.kind or suspect) and witness and witness.passes:
        raise OracleError("the fast check rejected an element that mpmath accepts")
    share = tally.constrained / tally.elements if tally.elements else None
    verdict = Verdict(
        ok=not (proved.kind or suspect),
        kind="suspect" if suspect else proved.kind,
        max_ratio=proved.max_ratio,
        frobenius=proved.frobenius,
        constrained=typical.constrained if typical else share,
        worst=observation(placed(witness), proved.case, suspect) if witness else "there are no elements",
        proved=bool(proved.kind),
        typical_ratio=typical.measurement.max_ratio if typical and not proved.kind else None,
        **ulp_figures(tally),
    )
    return Judged(verdict, proved.case.op.name, proved, typical, (typical or tally).least_slack)


def ulp_figures(tally: Tally) -> dict[str, Any]:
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
