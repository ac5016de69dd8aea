"""What `auditor list` prints."""

import inspect
import textwrap
from collections.abc import Iterable

from auditor import numba_support
from auditor.ops.inference import draft_op
from auditor.ops.library import OPS
from auditor.ops.library.formulas import ready_made_ops, summary_of
from auditor.ops.reference import reference_of
from auditor.reporting.words import table
from auditor.targets import builtin
from auditor.targets.keywords import offered
from auditor.targets.machine import gpus
from oracles.contract import PRESETS
from oracles.formats import FORMATS, Format
from strategies.fills import FILLS


def show_catalogue() -> None:
    cards = ", ".join(card.name for card in gpus())
    runner = ", so Numba CUDA kernels run compiled for the CPU" if numba_support.installed() else ""
    print(f"This machine: {cards or f'no NVIDIA GPU{runner}'}")
    targets = builtin.matching("*")
    _section("Targets", ([name, builtin.availability(name), ", ".join(each.labels)] for name, each in targets.items()))
    ops = [(op, op.formula) for op in OPS.values()]
    ops += [(draft_op(x), summary_of(x)) for each in ready_made_ops().values() if (x := reference_of(each))]
    _section("Ops", ([op.name, text, "takes {}; may take {}".format(*map(", ".join, offered(op)))] for op, text in ops))
    _section("Formats", ([fmt.name, _describe(fmt), ", ".join(fmt.aliases)] for fmt in FORMATS.values()))
    _section(
        "Fills (patterns of input values, for --fill)",
        ([name, textwrap.shorten(inspect.getdoc(fill) or "", 120)] for name, fill in FILLS.items()),
    )
    _section("Contracts", ([name, repr(contract)] for name, contract in PRESETS.items()))


def _section(title: str, rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n{textwrap.indent(table(rows), '  ')}")


def _describe(fmt: Format) -> str:
    if not fmt.stored:
        return f"{fmt.precision} bits, only inside kernels that take float32"
    held = {"Inf": fmt.has_inf, "NaN": fmt.has_nan, "zero": fmt.has_zero, "sign": fmt.signed}
    lacks = "" if fmt.integer else "".join(f", no {name}" for name, has in held.items() if not has)
    return f"{fmt.precision} bit{'s' * (fmt.precision > 1)}, up to {fmt.largest:.6g}{lacks}"
