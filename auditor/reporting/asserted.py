"""What `pytest --audit-asserts` prints, and its report. Both go by line, since many tests may share one."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec

from auditor.escaping import printable
from auditor.model.cause import Severity
from auditor.model.files import write_atomically
from auditor.model.observed import Assertion
from auditor.reporting.html import templates
from auditor.reporting.words import clipped, counted, share

_MOST_WRONG, _MOST_LINES = 20, 5
_HEADROOM = 2
"""A tolerance must also hold on other random values."""


@dataclass(frozen=True)
class Row:
    """The assertions of one line that a section lists."""

    first: Assertion
    text: str

    @property
    def where(self) -> str:
        return f"{self.first.file}:{self.first.line}"


def sections(assertions: Sequence[Assertion]) -> dict[str, list[Row]]:
    """By heading, without the empty ones."""
    lines: dict[tuple[str, int, str], list[Assertion]] = defaultdict(list)
    for each in sorted(assertions, key=lambda x: (x.file, x.line, x.dtype, not x.commands, x.test)):
        lines[each.file, each.line, each.dtype].append(each)

    def rows(is_listed: Callable[[Assertion], object], text: Callable[[list[Assertion]], str]) -> list[Row]:
        found = ((list(filter(is_listed, own)), own) for own in lines.values())
        return [
            Row(
                some[0],
                "  ".join(filter(None, (some[0].dtype, f"{len(some)} of {len(own)}" * (len(own) > 1), text(some)))),
            )
            for some, own in found
            if some
        ]

    def loose(some: list[Assertion]) -> str:
        what = "zeros" if any(x.passes_zeros for x in some) else "a result that is 5% off"
        own = lines[some[0].file, some[0].line, some[0].dtype]
        return f"passes {what}" + (f"; {tightest(own)}" if all(x.outcome == "right" for x in own) else "")

    found = {
        WRONG: rows(lambda x: x.held and x.outcome == "wrong", _difference),
        "Tolerances that would pass zeros, or a result that is 5% off": rows(
            lambda x: x.held and (x.passes_zeros or x.passes_5_percent), loose
        ),
        "Failures that are only rounding": rows(lambda x: _has_failed(x) and x.outcome == "right", tightest),
        "Failures that are more than rounding": rows(lambda x: _has_failed(x) and x.outcome == "wrong", _difference),
        TIGHTEST: rows(lambda x: x.outcome == "right" and x.rtol, tightest),
        "Assertions that could not be judged": rows(
            lambda x: x.outcome == "unjudged", lambda some: "; ".join(list(dict.fromkeys(x.text for x in some))[:2])
        ),
    }
    return {heading: own for heading, own in found.items() if own}


WRONG, TIGHTEST = "Wrong results that their tolerance hid", "The tightest tolerances that would hold"


def _has_failed(assertion: Assertion) -> bool:
    """A test may also ask that two values differ."""
    return assertion.test_failed and not assertion.held


def _difference(some: list[Assertion]) -> str:
    some = sorted(some, key=lambda x: get_args(Severity).index(x.severity))
    error = some[0].relative_error
    size = f"differs by {100 * error:.2g}% of the norm" if error else "differs"
    return f"[{some[0].severity}] it {size} in {some[0].test.rpartition('::')[2]}"


def tightest(some: list[Assertion]) -> str:
    if not (known := [x for x in some if x.rtol]):
        return "it is exact"
    rtol, atol, norm = (
        _rounded_up(_HEADROOM * max(getattr(x, name) or 0 for x in known))
        for name in ("rtol", "atol", "relative_error")
    )
    return f"rtol={rtol}, atol={atol} would hold" + f", as would {norm} of the norm" * (norm != "0")


def _rounded_up(value: float) -> str:
    """To one digit."""
    if not 0 < value < math.inf:
        return f"{value:g}"
    unit = 10.0 ** math.floor(math.log10(value))
    return f"{math.ceil(value / unit) * unit:.0e}".replace("e-0", "e-").replace("e+0", "e").removesuffix("e0")


def tally(assertions: Sequence[Assertion]) -> str:
    right, wrong = (sum(x.outcome == outcome for x in assertions) for outcome in ("right", "wrong"))
    judged = (
        f"{right + wrong:,} of {counted(len(assertions), 'assertion')} ({share((right + wrong) / len(assertions))})"
    )
    return f"{judged} got a verdict: {right:,} right and {wrong:,} wrong."


def summary_lines(assertions: Sequence[Assertion]) -> list[str]:
    if not assertions:
        return [
            "No comparison of tensors was seen. If the suite has helpers of its own, name them in audit_assert_helpers."
        ]
    lines = []
    for heading, rows in sections(assertions).items():
        most = _MOST_WRONG if heading == WRONG else _MOST_LINES
        lines += [f"{heading}:", *(clipped(f"  {row.where}  {row.text}", 240) for row in rows[:most])]
        lines += [f"  and {len(rows) - most:,} more in the report"] * (len(rows) > most)
    return list(map(printable, [*lines, tally(assertions)]))


def failure_text(hidden: Sequence[Assertion]) -> str:
    blocks = [
        "\n  ".join(
            [
                f"{each.file}:{each.line}: its tolerance passed a wrong result  [{each.severity}]",
                each.source,
                each.text,
                *(f"{verb}   {command}" for verb, command in each.commands.items()),
            ]
        )
        for each in hidden[:3]
    ]
    return printable("\n\n".join(blocks + [f"There are {len(hidden) - 3} more in this test."] * (len(hidden) > 3)))


def write_report(assertions: Sequence[Assertion], out: Path) -> Path:
    """Write asserts.html and asserts.jsonl, and give the former's path."""
    page = templates().get_template("asserts.html")
    found, (wrong, tightest_heading) = sections(assertions), (WRONG, TIGHTEST)
    text = page.render(sections=found, tally=tally(assertions), wrong=wrong, folded=tightest_heading)
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(out / "asserts.jsonl", msgspec.json.Encoder().encode_lines(list(assertions)))
    write_atomically(out / "asserts.html", text.encode())
    return out / "asserts.html"
