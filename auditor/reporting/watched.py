"""What a watch prints, and its page with the error along the model."""

import re
from dataclasses import dataclass

from auditor.escaping import printable
from auditor.model.observed import Coverage, Layer, Watched, WrongCall
from auditor.reporting.charts import BOTTOM, LEFT, Tick, log_axis
from auditor.reporting.html import templates
from auditor.reporting.table_chart import RIGHT
from auditor.reporting.words import counted, figure, share

_MOST_SHOWN, _MOST_LISTED, _MOST_TICKS = 3, 8, 16
_LEAST, _MOST = 0.1, 1e8


@dataclass(frozen=True)
class Mark:
    x: float
    y: int
    tone: str
    note: str


@dataclass(frozen=True)
class Chart:
    across: list[Tick]
    up: list[Tick]
    one: int
    """The height of one input rounding."""
    marks: list[Mark]


def headline(result: Watched) -> str:
    if result.red:
        return f"The first {'NaN' if result.red[0].is_nan else 'wrong call'} is in {place_of(result.red[0])}"
    judged = sum(x.whole + x.sampled for x in (result.operators, result.modules))
    but = ", but some could not be judged" * bool(result.unjudged)
    return f"No wrong call was found{but}" if judged else "Nothing was judged"


def place_of(finding: WrongCall) -> str:
    return f"{finding.module or 'the model itself'}{', backward' * finding.backward}"


def title_of(finding: WrongCall) -> str:
    return "  ".join(filter(None, (place_of(finding), finding.op, finding.where)))


def coverage(result: Watched) -> list[str]:
    def sentence(counts: Coverage, what: str) -> str:
        parts = {
            "judged whole": counts.whole,
            "judged on a sample": counts.sampled,
            "skipped for time": counts.skipped,
            "could not be judged": counts.unjudged,
        }
        listed = ", ".join(f"{count:,} {text}" for text, count in parts.items() if count)
        covered = share((counts.whole + counts.sampled) / counts.calls)
        return f"It covered {covered} of {counted(counts.calls, what)}: {listed}."

    kinds = (result.operators, "operator call"), (result.modules, "module call")
    return [sentence(counts, what) for counts, what in kinds if counts.calls]


def unjudged(result: Watched) -> dict[str, list[str]]:
    """By reason."""
    found: dict[str, list[str]] = {}
    for name, reason in result.unjudged.items():
        found.setdefault(reason, []).append(name)
    return found


def listed(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def watched_text(result: Watched) -> str:
    blocks, red = [f"{headline(result)}."], result.red
    for each in red[:_MOST_SHOWN]:
        commands = (f"  {verb}   {command}" for verb, command in each.commands.items())
        blocks.append("\n".join([f"FAIL  {title_of(each)}  [{each.severity}]", f"  {each.text}", *commands]))
    if more := red[_MOST_SHOWN:]:
        blocks.append(
            f"There {'are' if more[1:] else 'is'} {len(more)} more, in {listed([place_of(x) for x in more])}."
        )
    if red and red[0].can_be_searched and not red[0].commands:
        blocks.append('`watched.search()` searches the first of these calls, and `watched.save("audit-out")` saves it.')
    lines = coverage(result)
    if allowed := [each for each in result.findings if each not in red]:
        names = [f"{x.op} in {place_of(x)}" + " makes a NaN that is masked out" * x.is_nan for x in allowed]
        lines.append(f"Too slight to stop a merge: {listed(names)}.")
    reasons = list(unjudged(result).items())
    lines += [f"Not judged: {listed(names)}, since {reason}." for reason, names in reasons[:_MOST_LISTED]]
    return printable("\n\n".join([*blocks, "\n".join(lines)]).strip())


def watched_page(result: Watched) -> str:
    layers = [x for x in result.layers.values() if x.forward is not None or x.backward is not None]
    page = templates().get_template("watch.html")
    return page.render(
        result=result,
        headline=headline(result),
        covered=coverage(result),
        unjudged=unjudged(result),
        layers=layers,
        chart=_chart(layers, result.red) if layers else None,
        title_of=title_of,
        listed=listed,
    )


def _chart(layers: list[Layer], red: list[WrongCall]) -> Chart:
    """Each module has a place across it. The ticks are where a numbered block begins."""
    errors = [
        (at, layer.module, is_backward, error)
        for at, layer in enumerate(layers)
        for is_backward, error in ((True, layer.backward), (False, layer.forward))
        if error is not None
    ]
    height, up = log_axis(_LEAST, min(max(10, *(each[3] for each in errors)), _MOST))
    wrong, step = {(x.module, x.backward) for x in red}, (RIGHT - LEFT) / len(layers)
    marks = [
        Mark(
            round(LEFT + (at + 0.5) * step, 1),
            height(min(error, _MOST)) if error > _LEAST else BOTTOM,
            "over" if (module, is_backward) in wrong else "backward" if is_backward else "forward",
            f"{module or 'the model itself'}{', backward' * is_backward}: {figure(error)}",
        )
        for at, module, is_backward, error in errors
    ]
    starts: dict[str, int] = {}
    for at, layer in enumerate(layers):
        if block := re.search(r"\w+\.\d+\b", layer.module):
            starts.setdefault(block[0], at)
    names = starts if len(starts) > 1 else {x.module.rpartition(".")[2][:12]: at for at, x in enumerate(layers)}
    across = [Tick(round(LEFT + (at + 0.5) * step), name) for name, at in names.items()]
    return Chart(
        across[:: len(across) // (_MOST_TICKS - 4) + 1], up, height(1), sorted(marks, key=lambda x: x.tone == "over")
    )
