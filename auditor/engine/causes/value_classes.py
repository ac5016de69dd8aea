"""Classes of values that a bug may need, and how to take each out of an operand or a scalar."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.ops.case import Case
from oracles.arrays import Floats
from oracles.formats import Format
from oracles.formats.rounding import decode, mantissa, significant_bits, with_bits

LARGE, _TINY, _HUGE, _MINUTE = 16.0, 2.0**-10, 2.0**16, 2.0**-24


@dataclass(frozen=True)
class ValueClass:
    text: str
    has: Callable[[Floats, Format], Any]
    plainer: Callable[[Floats, Format], Any]
    minor: bool = False
    """Most values are of this class, so a headline that has other conditions leaves it out."""


def _huge(fmt: Format) -> float:
    return np.inf if fmt.integer else min(_HUGE, 2.0 ** (fmt.emax - 1))


def _from(x: Floats, least: float, most: float) -> Any:
    return (np.abs(x) >= least) & (np.abs(x) < most) & (x != 0)


def _imaginary(x: Floats, fmt: Format) -> Any:
    return (np.arange(len(x)) == 1).reshape(-1, *[1] * (x.ndim - 1)) & (x != 0)


VALUE_CLASSES = {
    "nan": ValueClass("NaN", lambda x, fmt: np.isnan(x), lambda x, fmt: 1.0),
    "inf": ValueClass("Inf", lambda x, fmt: np.isinf(x), lambda x, fmt: np.sign(x)),
    "huge": ValueClass("huge values", lambda x, f: _from(x, _huge(f), np.inf), lambda x, f: mantissa(x) * _huge(f) / 2),
    "large": ValueClass("large values", lambda x, fmt: _from(x, LARGE, np.inf), lambda x, fmt: mantissa(x)),
    "subnormal": ValueClass(
        "subnormal values", lambda x, f: _from(x, 0, f.least_normal), lambda x, f: mantissa(x) * f.least_normal
    ),
    "minute": ValueClass("values below 2^-24", lambda x, fmt: _from(x, 0, _MINUTE), lambda x, f: mantissa(x) * _MINUTE),
    "tiny": ValueClass("tiny values", lambda x, fmt: _from(x, 0, _TINY), lambda x, fmt: mantissa(x)),
    "old": ValueClass("old values", lambda x, fmt: x != 0, lambda x, fmt: 0.0),
    "imaginary": ValueClass("imaginary parts", _imaginary, lambda x, fmt: 0.0),
    "precision": ValueClass(
        "many-bit values", lambda x, f: significant_bits(x) > 3, lambda x, f: with_bits(x, 1), True
    ),
    "sign": ValueClass("negative values", lambda x, fmt: (x < 0) & np.isfinite(x), lambda x, fmt: np.abs(x), True),
}
"""The rarest first. Each is made plainer by the least step, so "huge" values become merely large."""

WITHIN = {"huge": ("large",), "subnormal": ("minute", "tiny"), "minute": ("tiny",)}
"""The wider classes that hold each narrow one."""


def holders(case: Case, name: str) -> list[str]:
    """The operands and scalars that hold a value of this class. Only outputs hold old values."""
    if name == "old":
        candidates = [x for x in case.numeric if x in case.signature.outputs and x not in case.signature.inputs]
    else:
        candidates = [*case.numeric, *(x for x, param in case.signature.params.items() if param.kind == "scalar")]
    return [holder for holder in candidates if holds(case, holder, name)]


def holds(case: Case, holder: str, name: str) -> bool:
    present = holder in case.operands or holder in case.params
    return present and bool(VALUE_CLASSES[name].has(*_values(case, holder)).any())


def without(case: Case, holder: str, name: str) -> Case:
    kind, (values, fmt) = VALUE_CLASSES[name], _values(case, holder)
    where = kind.has(values, fmt)
    with np.errstate(all="ignore"):
        plainer = kind.plainer(values, fmt)
    if holder in case.operands:
        return case.with_values(holder, plainer, where)
    real, imaginary = np.where(where, plainer, values).tolist()
    return case.with_params(**{holder: complex(real, imaginary) if imaginary else real or 2.0})


def _values(case: Case, holder: str) -> tuple[Floats, Format]:
    if holder in case.operands:
        return decode(case.operands[holder]), case.format_of(holder).real
    return decode(np.array(complex(case.params[holder]))), case.op.scalar_format(case).real
