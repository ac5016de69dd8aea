"""The libraries' global switches that change arithmetic. A kernel's process is given those of the caller."""

import importlib
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter, methodcaller
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
"""Dask's nanny sets each of these to 1, and the number of threads can decide what a library computes."""

_LEAST_FLOAT = 5e-324
_FLUSH = "torch.set_flush_denormal"


@dataclass(frozen=True)
class _Switch:
    name: str
    default: Any
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    """Both take the library."""


def _function(setter: str, getter: str, default: Any) -> _Switch:
    return _Switch(f"torch.{setter}", default, methodcaller(getter), lambda torch, x: getattr(torch, setter)(x))


def _backend(path: str, default: Any) -> _Switch:
    owner, _, name = (path := f"backends.{path}").rpartition(".")
    return _Switch(f"torch.{path}", default, attrgetter(path), lambda lib, x: setattr(attrgetter(owner)(lib), name, x))


def _jax(name: str, default: Any) -> _Switch:
    return _Switch(f"jax.{name}", default, attrgetter(f"config.{name}"), lambda jax, x: jax.config.update(name, x))


# PyTorch has an older and a newer set of switches for tf32. The older come first, since each sets the newer too.
_SWITCHES = {
    switch.name: switch
    for switch in (
        _Switch(_FLUSH, False, lambda torch: _LEAST_FLOAT * 3 == 0, lambda torch, x: torch.set_flush_denormal(x)),
        _function("set_float32_matmul_precision", "get_float32_matmul_precision", "highest"),
        _function("use_deterministic_algorithms", "are_deterministic_algorithms_enabled", False),
        _backend("cudnn.allow_tf32", True),
        _backend("fp32_precision", "none"),
        _backend("cuda.matmul.fp32_precision", "none"),
        _backend("cudnn.conv.fp32_precision", "tf32"),
        _backend("mkldnn.matmul.fp32_precision", "none"),
        _backend("mkldnn.conv.fp32_precision", "none"),
        _backend("cuda.matmul.allow_fp16_reduced_precision_reduction", True),
        _backend("cuda.matmul.allow_bf16_reduced_precision_reduction", True),
        _backend("cuda.matmul.allow_fp16_accumulation", False),
        _backend("cudnn.enabled", True),
        _backend("cudnn.benchmark", False),
        _backend("cudnn.deterministic", False),
        _backend("mkldnn.enabled", True),
        _jax("jax_default_matmul_precision", None),
        _jax("jax_enable_x64", False),
    )
}
NAMES = _SWITCHES.keys()


def current(defaults_too: bool = False) -> dict[str, Any]:
    """The switches of the libraries that this process has loaded."""
    found = {}
    for name, switch in _SWITCHES.items():
        # A version may lack a switch, and PyTorch refuses to read an older one once a newer one contradicts it.
        with suppress(KeyError, AttributeError, RuntimeError):
            found[name] = switch.read(sys.modules[name.partition(".")[0]])
    return {name: value for name, value in found.items() if defaults_too or value != _SWITCHES[name].default}


def apply(switches: Mapping[str, Any]) -> dict[str, bool]:
    """Set those whose library is loaded, and say of each whether that changed it.

    Flushing holds for every library in the thread, so PyTorch is loaded for it if need be.
    """
    if switches.get(_FLUSH):
        importlib.import_module("torch")
    changed = {}
    for name, switch in _SWITCHES.items():
        if name in switches and (library := sys.modules.get(name.partition(".")[0])):
            changed[name] = current(defaults_too=True).get(name) != switches[name]
            if changed[name]:
                switch.write(library, switches[name])
    return changed
