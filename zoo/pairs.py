"""Kernels with two of the zoo's faults, of which the first is already known."""

import importlib
from itertools import permutations

import auditor
from auditor.ops.functions import taking
from auditor.targets.declare import declaration_of
from zoo.labels import FAULTS, STRICT, kernels

LIMITS = {
    "gemm": {"m": (0, 9), "n": (0, 9), "k": (0, 70)},
    "gemv": {"m": (0, 9), "n": (0, 70)},
    "softmax": {"m": (0, 4), "n": (0, 70)},
}
INPUTS = {"gemm": ("a", "b"), "gemv": ("a", "x"), "softmax": ("x",)}
CASES = 400


def pairs():
    """Every ordered pair of steady faults in plain NumPy functions of the same op and format."""
    keys = [key for key in kernels("faulty") if "flaky" not in FAULTS[key][0].needs]
    faults = [getattr(importlib.import_module(module), name) for module, name in keys]
    plain = [fault for fault in faults if _plain(_target(fault))]
    return [(first, second) for first, second in permutations(plain, 2) if _call(first) == _call(second)]


def save_alone(fault, out):
    """Audit one fault into a folder, and say whether it was found."""
    return _audit(fault, fault, out=out).exit_status == 1


def run_pair(first, second, known):
    """Audit a kernel that has the first fault wherever that shows, and the second elsewhere.

    Returns the result, and whether any call went wrong by the second fault alone.
    """
    op, showed = _target(first).op.name, []

    def kernel(**inputs):
        result = first(**inputs)
        if result.size and auditor.check(op, result, fail_on=STRICT, **inputs).ok:
            result = second(**inputs)
            showed.append(not auditor.check(op, result, fail_on=STRICT, **inputs).ok)
        return result

    return _audit(kernel, first, known=known), any(showed)


def _audit(function, like, **options):
    op, dtypes = _call(like)
    declare = auditor.target(op, dtypes=dtypes, limits=LIMITS[op], layouts="contiguous")
    kernel = declare(taking("kernel", INPUTS[op], lambda **arguments: function(**arguments)))
    return auditor.audit(kernel, cases=CASES, seed=0, isolate=False, device="cpu", fail_on=STRICT, **options)


def _target(fault):
    return declaration_of(fault).target


def _plain(target):
    """Whether it takes just the inputs, unbatched and at any size, and returns their format."""
    simple = target.arrays == "numpy" and target.parameters == INPUTS.get(target.op.name)
    any_size = all(sizes.least == 0 and sizes.multiple == 1 for sizes in target.dims.values())
    same_format = all(len(set(formats.values())) == 1 for formats in target.dtypes.values())
    return simple and any_size and same_format and "batch" not in target.dims


def _call(fault):
    return _target(fault).op.name, list(_target(fault).dtypes)
