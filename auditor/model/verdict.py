"""What `check` says of one result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from auditor.model.cause import Severity
from auditor.model.finding import Kind
from auditor.model.profile import Ulps


def measured_only(reason: str) -> str:
    return f"measured and not proved, since the reference {reason}"


def makes_nan(element: str) -> str:
    return f"the reference makes a NaN of these inputs, as at {element}, and there it cannot say what is right"


@dataclass(frozen=True)
class Verdict:
    """True unless the result has a severity that the check was told to fail on."""

    ok: bool
    kind: Kind | None
    """It is "suspect" if only the measured verdict rejects the result."""
    max_ulp: float
    """Over every finite element. Cancellation inflates it, whatever the kernel does: see `by_condition`."""
    max_ratio: float
    """Error over the proved bound. Above 1, the result is proved wrong. A large result's is that of its worst patch."""
    frobenius: float | None
    """‖got − true‖/‖true‖ of the worst matrix; None if every true value is zero or not finite."""
    constrained: float | None
    """The least of `constrained_by_output`."""
    ulps: Ulps | None
    by_condition: tuple[Ulps, ...]
    worst: str
    """The element that errs most for what is allowed. mpmath confirms it if it is proved wrong and that is quick."""
    proved: bool = False
    """Whether the proved verdict rejects the result."""
    typical_ratio: float | None = None
    """Error over the measured limit. None if the result is proved wrong, or there is no measured verdict."""
    input_roundings: float | None = None
    """The error as a multiple of what one more rounding of the inputs would do. None for integers."""
    outer_ratio: float | None = None
    """If it is past the contract: error over the outer limit. Up to 1, it is as accurate as its inputs are."""
    constrained_by_output: Mapping[str, float] = field(default_factory=dict)
    """The share of each output's elements in which an error of a tenth of their neighbours' size would have failed."""
    severity: Severity | None = None
    """None if the result is within the contract."""
    untraced: str | None = None
    """Why the reference could only be run and measured, if that is so. Nothing is then proved, whatever the ratios."""
    made_nan: str | None = None
    """An element that the reference makes NaN although no input is one. Such elements are not judged."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        outcome = "is proved wrong" if self.proved else "is wrong" if self.kind else "passes"
        answer = f"{outcome}: error/bound is {self.max_ratio:.3g}"
        if self.kind == "suspect":
            answer = f"errs {self.typical_ratio:.3g} times as much as rounding explains"
        if self.severity and self.ok:
            answer = f"passes with a finding that is {self.severity}, since it is past the contract"
        shares = self.constrained_by_output
        named = (f"{share:.0%} of {name if len(shares) > 1 else 'its elements'}" for name, share in shares.items())
        lines = [f"The result {answer}" + f", and {' and '.join(named)} are constrained" * bool(shares) + "."]
        if self.input_roundings is not None:
            lines.append(
                f"Its error is {self.input_roundings:.3g} times what one more rounding of the inputs would do."
            )
        lines += [f"This is {measured_only(self.untraced)}."] if self.untraced else []
        lines += [f"Note that {makes_nan(self.made_nan)}."] if self.made_nan else []
        return "\n".join([*lines, f"Its worst element: {self.worst}"])
