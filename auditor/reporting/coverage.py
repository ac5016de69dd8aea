"""What an audit covered and what its target declared, in words."""

import re

from auditor.model.result import Audit
from auditor.reporting.words import counted, switches_text

_SIZE = "size of "
_ORDER = (_SIZE, "work", "layout", "fill", "scale", "special", "alpha", "beta")
_TITLES = {
    "fill": "input patterns",
    "scale": "magnitudes",
    "special": "special values",
    "pattern": "sparsity",
    "invalid": "invalid arguments",
    "work": "multiplications",
    "setting": "settings of the call",
}


def tried(audit: Audit) -> list[tuple[str, list[tuple[str, int]]]]:
    """Each aspect of the cases, with how many cases had each of its values."""
    rows = []
    for aspect, counts in sorted(audit.profile.coverage.items(), key=lambda item: _rank(item[0])):
        sized = aspect.startswith(_SIZE)
        values = sorted(counts.items(), key=lambda item: _leading_number(item[0]) if sized else -item[1])
        largest = audit.profile.largest.get(aspect.removeprefix(_SIZE)) if sized else None
        rows.append(
            (f"{aspect.removeprefix(_SIZE)}, up to {largest:,}" if largest else _TITLES.get(aspect, aspect), values)
        )
    return rows


def terms(audit: Audit) -> list[tuple[str, str]]:
    """The terms on which the audit ran."""
    declared, place = audit.declared, audit.environment
    limits = [f"{least:,} ≤ {dim} ≤ {most:,}" for dim, (least, most) in declared.get("limits", {}).items()]
    limits += [f"{dim} a multiple of {step}" for dim, step in declared.get("multiple_of", {}).items()]
    limits += [f"aligned to {declared['align']} bytes"] if declared.get("align") else []
    limits += ["ranks from {} to {}".format(*declared["ranks"])] if declared.get("ranks") else []
    relaxed = ", ".join(f"{name} = {value}" for name, value in audit.contract.items())
    rows = {
        "contract": f"ieee, but with {relaxed}" if relaxed else "ieee",
        "formats": _pairs(audit.formats),
        "declared layouts": _pairs(declared.get("layouts", {})),
        "declared limits": "; ".join(limits) or "none",
        "promises": ", ".join(declared.get("promises", ())),
        "declined": "; ".join(f"{why} ({counted(count, 'case')})" for why, count in audit.profile.declines.items()),
        "checked in mpmath": f"every accuracy finding, and {counted(audit.profile.spot_checks, 'passing case')}",
        "device": place.device,
        "versions": _pairs(place.versions),
        "BLAS": "; ".join(place.blas),
        "threads": str(place.threads or ""),
        "switches": switches_text(place),
    }
    return [(name, text) for name, text in rows.items() if text]


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name}: {value}" for name, value in values.items())


def _rank(aspect: str) -> int:
    return next((rank for rank, start in enumerate(_ORDER) if aspect.startswith(start)), len(_ORDER))


def _leading_number(text: str) -> int:
    return int(re.split(r"\D", f"0{text}".replace(",", ""))[0])
