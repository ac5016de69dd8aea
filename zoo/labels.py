"""What is known about each seeded fault, to score the auditor's shrinking and its causes against."""

import importlib
import pkgutil
from dataclasses import dataclass


@dataclass(frozen=True)
class Label:
    """One fault.

    least: the dimensions of least product, counting 0 as 1, at which some input breaks the contract. Others of the same
        product may fail too. gemmi's include "nnz", and a column may store a row more than once.
    relaxation: the contract's field that allows exactly this fault, a tuple where several do, or None.
    to: the format that the relaxation takes, if it takes one.
    needs: features that every failing case has. Where either of two will do (a NaN or an Inf), neither is listed.
        "sign" and "range" speak of finite values only, and subnormals count as "range". Scalars are values too.
    """

    least: dict[str, int]
    relaxation: str | tuple[str, ...] | None
    to: str | None
    needs: frozenset[str]


STRICT = "wrong,edge,precision,minor"
"""The labels are about the contract, so the zoo is scored with minor findings failing too."""
GROUPS = ("faulty", "two_bugs")
FAULTS: dict[tuple[str, str], list[Label]] = {}


def fault(*, least, relaxation=None, to=None, needs=()):
    """Record a label under the kernel's module and name, and return the kernel unchanged."""

    def record(kernel):
        labels = FAULTS.setdefault((kernel.__module__, kernel.__name__), [])
        label = Label(least, relaxation, to, frozenset(needs))
        if label not in labels:  # a module may be loaded more than once
            labels.insert(0, label)  # decorators run bottom up
        return kernel

    return record


def kernels(group):
    """The keys of FAULTS for one of the GROUPS."""
    package = importlib.import_module(f"zoo.{group}")
    for module in pkgutil.iter_modules(getattr(package, "__path__", []), f"zoo.{group}."):
        importlib.import_module(module.name)
    return [key for key in FAULTS if key[0].split(".")[1] == group]
