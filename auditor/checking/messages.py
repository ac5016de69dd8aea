"""What `assert_accurate` says of a result that fails, or of which it could tell little."""

from collections.abc import Callable

import numpy as np

from auditor.checking.verdict import Judged
from auditor.engine.causes.relaxations import preset_that_accepts
from auditor.engine.causes.simulations import reproduced
from oracles.arrays import Array
from oracles.contract import Contract

_STRONGER = "`auditor.inputs` gives operands of the same shape on which far smaller errors show"


def weakness(judged: Judged) -> str:
    """Say that a result passes, but that little or nothing was checked."""
    name, share = judged.op, judged.verdict.constrained or 0
    if judged.least_slack >= 1:
        return f"{name}: the contract allows almost any result for these operands, so nothing was checked. {_STRONGER}"
    return (
        f"{name}: the result passes, but that says little. An error of a tenth of the result's size would have been "
        f"seen in only {share:.0%} of its elements. {_STRONGER}"
    )


def failure(judged: Judged, mistake: str | None, arrays: str | None, passes: Callable[[Contract], bool]) -> str:
    """Write the message for a failure. `mistake` is one in the call that explains it, and `passes` judges again."""
    verdict, evidence, typical = judged.verdict, judged.evidence, judged.typical
    assert evidence
    case, contract = evidence.case, evidence.contract
    shown = evidence if verdict.proved or not typical else typical.measurement
    whole = judged.part is None and shown.case is case
    places = [_wrong_places(name, shown.wrong(name)) for name in shown.wrong_outputs if whole]
    if not whole:
        wrong, seen = (
            sum(int(shown.wrong(x).sum()) for x in shown.wrong_outputs),
            sum(x.size for x in shown.got.values()),
        )
        places = [f"wrong: {wrong:,} of the {seen:,} elements that were examined closely", *filter(None, [judged.part])]
    if verdict.proved:
        sizes = f"error over bound {verdict.max_ratio:.3g}, up to {verdict.max_ulp:.3g} ULP"
        headline = (
            f'breaks the contract "{contract}": {sizes if verdict.kind == "inaccurate" else "a wrong NaN or Inf"}'
        )
    else:
        headline = (
            f'errs {verdict.typical_ratio:.3g} times as much as rounding explains under the contract "{contract}"'
        )
        places.append("this is measured and not proved; statistical=False leaves it out")
    cause = [f"likely cause: {mistake}"] if mistake else _cause(judged, arrays, passes)
    lines = [f"{case.op.name} in {case.out} {headline}", verdict.worst, *places, *cause]
    return "\n  ".join(lines)


def _cause(judged: Judged, arrays: str | None, passes: Callable[[Contract], bool]) -> list[str]:
    assert judged.evidence
    case, contract = judged.evidence.case, judged.evidence.contract
    if found := reproduced(judged.evidence, judged.typical, passes):
        lines = [f"likely cause: the kernel {found.text}", f"to accept it: {found.of(contract).declaration()}"]
        return [*lines, *filter(None, [preset_that_accepts(found.fields, case, arrays, passes)])]
    search = "`auditor.audit(kernel, reference=, example=)`" if case.op.program else "`auditor run`"
    return [
        f"likely cause: a bug rather than rounding, since no simulated arithmetic gives this error; {search} shrinks it"
    ]


def _wrong_places(name: str, wrong: Array) -> str:
    """How many elements are wrong, and the least slice that holds them all."""
    spans = []
    for axis, size in enumerate(wrong.shape):
        first, last = np.flatnonzero(np.moveaxis(wrong, axis, 0).reshape(size, -1).any(axis=1))[[0, -1]]
        spans.append(str(first) if first == last else ":" if last - first == size - 1 else f"{first}:{last + 1}")
    where = f", all within {name}[{', '.join(spans)}]" if set(spans) - {":"} and wrong.sum() > 1 else f" of {name}"
    return f"wrong: {wrong.sum():,} of the {wrong.size:,} elements{where}"
