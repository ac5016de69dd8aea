"""Keeping to the values that a target takes."""

from dataclasses import replace

import numpy as np

from auditor.ops.case import Case
from auditor.targets.target import Target
from oracles.arrays import Floats
from oracles.formats import Format
from oracles.formats.rounding import decode, mantissa
from strategies.repeating import Repeating, some_values


def taken(case: Case, target: Target) -> Case:
    """The case with each value that the target leaves out replaced by a near one. It is the same if it has none.

    Every target leaves out indices, lengths and offsets that are not valid.
    """
    case = case.mended()
    if not (target.without or target.magnitudes):
        return case
    for name in (name for name in case.numeric if case.signature.tensors[name].use != "out"):
        if isinstance(large := case.operands[name], Repeating):
            values = decode(some_values(large))
            if (_moved(values, case.format_of(name), target) != values).any() and not case.signature.tensors[
                name
            ].between:
                case = case.with_operands(**{name: replace(large, between=(1.0, 1.5))})  # which every target takes
            continue
        values = decode(case.operands[name])
        if (changed := (moved := _moved(values, case.format_of(name).real, target)) != values).any():
            changed &= ~np.isnan(moved)
            case = case.with_values(name, moved, changed) if changed.any() else case
    for name in (name for name, param in case.signature.params.items() if param.kind == "scalar"):
        parts = decode(np.array(complex(case.params[name])))
        if ((moved := _moved(parts, case.op.scalar_format(case).real, target)) != parts).any():
            case = case.with_params(**{name: complex(*moved) if moved[1] else float(moved[0])})
    return case


@np.errstate(all="ignore")
def _moved(values: Floats, fmt: Format, target: Target) -> Floats:
    least, most = target.magnitudes or (0.0, np.inf)
    least = max(least, fmt.least_normal * ("subnormal" in target.without and not fmt.integer))
    sizes, fractions = np.abs(values), mantissa(values)
    values = np.where((sizes < least) & (sizes > 0), fractions * 2.0 ** np.ceil(np.log2(least)), values)
    values = np.where((sizes >= most) & (sizes < np.inf), fractions * 2.0 ** np.floor(np.log2(most) - 1), values)
    values = np.where(np.isinf(values) & ("inf" in target.without), np.sign(values), values)
    return np.where(np.isnan(values) & ("nan" in target.without), 1.0, values)
