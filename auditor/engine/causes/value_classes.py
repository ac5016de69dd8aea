"""Classes of values that a bug may need, and how to take each out of an operand or a scalar."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.ops.case import Case
from oracles.arrays import Floats
from oracles.formats import Format
from oracles.formats.rounding import decode, mantissa, significant_bits, with_bits
from strategies.repeating import some_values

LARGE, _TINY, _HUGE, MINUTE = 16.0, 2.0**-10, 2.0**16, 2.0**-24


@dataclass(frozen=True)
class ValueClass:
    text: str
    """One such value, as in "a holds a NaN". {huge} stands for the size from which a value is huge."""
    cure: str
    """What `plainer` does, as in "it passes when ...". {} stands for the operand."""
    has: Callable[[Floats, Format], Any]
    plainer: Callable[[Floats, Format], Any]
    minor: bool = False
    """Most values are of this class, so a headline that has other conditions leaves it out."""
    threshold: str = ""
    """For a class of sizes: whether its values are "above" or "below" some size."""


def huge_from(fmt: Format) -> float:
    return np.inf if fmt.integer else min(_HUGE, 2.0 ** (fmt.emax - 1))


def _from(x: Floats, least: float, most: float) -> Any:
    return (np.abs(x) >= least) & (np.abs(x) < most) & (x != 0)


def _zero(x: Floats, fmt: Format) -> Any:
    return (np.arange(len(x)) == 0).reshape(-1, *[1] * (x.ndim - 1)) & ~x.any(axis=0)


def _imaginary(x: Floats, fmt: Format) -> Any:
    return (np.arange(len(x)) == 1).reshape(-1, *[1] * (x.ndim - 1)) & (x != 0)


VALUE_CLASSES = {
    "nan": ValueClass("a NaN", "each NaN in {} is replaced by 1", lambda x, fmt: np.isnan(x), lambda x, fmt: 1.0),
    "inf": ValueClass(
        "an Inf", "each Inf in {} is replaced by ±1", lambda x, fmt: np.isinf(x), lambda x, fmt: np.sign(x)
    ),
    "huge": ValueClass(
        "a value of size {huge} or more",
        "the largest values in {} are scaled down",
        lambda x, fmt: _from(x, huge_from(fmt), np.inf),
        lambda x, fmt: mantissa(x) * huge_from(fmt) / 2,
        threshold="above",
    ),
    "large": ValueClass(
        "a value of size 16 or more",
        "the large values in {} are scaled to near 1",
        lambda x, fmt: _from(x, LARGE, np.inf),
        lambda x, fmt: mantissa(x),
        threshold="above",
    ),
    "subnormal": ValueClass(
        "a subnormal value",
        "the subnormal values in {} are scaled up",
        lambda x, fmt: _from(x, 0, fmt.least_normal),
        lambda x, fmt: mantissa(x) * fmt.least_normal,
    ),
    "minute": ValueClass(
        "a nonzero value smaller than 2^-24",
        "the smallest values in {} are scaled up",
        lambda x, fmt: _from(x, 0, MINUTE),
        lambda x, fmt: mantissa(x) * MINUTE,
        threshold="below",
    ),
    "tiny": ValueClass(
        "a nonzero value smaller than 2^-10",
        "the small values in {} are scaled to near 1",
        lambda x, fmt: _from(x, 0, _TINY),
        lambda x, fmt: mantissa(x),
        threshold="below",
    ),
    "zero": ValueClass("a zero", "each zero in {} is replaced by 1", _zero, lambda x, fmt: 1.0),
    "old": ValueClass("a nonzero value", "{} is zero before the call", lambda x, fmt: x != 0, lambda x, fmt: 0.0),
    "imaginary": ValueClass("an imaginary part", "{} is real", _imaginary, lambda x, fmt: 0.0),
    "precision": ValueClass(
        "a value with more than 3 significant bits",
        "the values in {} have at most 3 significant bits",
        lambda x, fmt: significant_bits(x) > 3,
        lambda x, fmt: with_bits(x, 1),
        minor=True,
    ),
    "sign": ValueClass(
        "a negative value",
        "the negative values in {} are made positive",
        lambda x, fmt: (x < 0) & np.isfinite(x),
        lambda x, fmt: np.abs(x),
        minor=True,
    ),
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


def described(case: Case, holder: str, name: str) -> str:
    """One value of a class in an operand, in words."""
    return VALUE_CLASSES[name].text.format(huge=f"{huge_from(_values(case, holder)[1]):.0f}")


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
        return decode(some_values(case.operands[holder])), case.format_of(holder).real
    return decode(np.array(complex(case.params[holder]))), case.op.scalar_format(case).real
