"""What `check` says of one result."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.engine.exhibit import observation
from auditor.engine.judge.typical import Typical
from auditor.engine.judge.values import Measurement, Witness
from auditor.model.finding import Kind
from auditor.model.profile import Errors, Ulps
from oracles.judging.expectation import OracleError
from oracles.judging.metrics import CONDITION_EDGES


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


@dataclass(frozen=True)
class Judged:
    """A verdict, with what is needed to explain it."""

    verdict: Verdict
    evidence: Measurement
    """The proved verdict on the whole result, or on a patch of one that was judged on a GPU."""
    typical: Typical | None
    least_slack: float
    """The least error, over the size of its neighbours, that any element could have had and passed."""


def judged(
    whole: Measurement,
    confirm: Callable[[], Witness | None],
    evidence: Measurement,
    typical: Typical | None,
    placed: Callable[[Witness], Witness] = lambda witness: witness,
) -> Judged:
    """`confirm` gives the worst element of the `whole`, and `placed` gives one of the `evidence` its place there."""
    tally, own = whole.tally, evidence.tally
    assert tally and own
    if suspect := bool(typical and typical.rejects and not whole.kind):
        assert typical
        witness = (found := typical.confirm()) and placed(found)
    else:
        witness = confirm()
    if (whole.kind or suspect) and witness and witness.passes:
        raise OracleError("the fast oracle failed an element that mpmath passes")
    sums = zip(tally.counts.tolist(), tally.worst.tolist(), tally.total.tolist(), tally.signed.tolist(), strict=True)
    classes = [Errors(*each) for each in sums]
    ranges = zip(classes, (0, *CONDITION_EDGES), CONDITION_EDGES, strict=False)
    by_condition = (Ulps.of(errors, f"condition numbers from {low:g} to {high:g}") for errors, low, high in ranges)
    verdict = Verdict(
        ok=not (whole.kind or suspect),
        kind="suspect" if suspect else whole.kind,
        max_ulp=float(tally.worst.max()),
        max_ratio=whole.max_ratio,
        frobenius=whole.frobenius,
        constrained=typical.constrained if typical else own.constrained / own.elements if own.elements else None,
        ulps=Ulps.of(sum(classes, Errors()), "every finite element"),
        by_condition=tuple(filter(None, by_condition)),
        worst=observation(witness, whole.case, suspect) if witness else "there are no elements",
        proved=bool(whole.kind),
        typical_ratio=typical.measurement.max_ratio if typical and not whole.kind else None,
    )
    return Judged(verdict, evidence, typical, (typical or own).least_slack)
