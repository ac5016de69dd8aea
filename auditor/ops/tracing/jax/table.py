"""The table of rules for JAX's primitives."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np

from auditor.ops.tracing.builder import format_for
from auditor.ops.tracing.refusal import Refusal
from oracles.formats import Format
from oracles.resident import Resident

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
"""By primitive. A rule takes a Value for each operand, then the parameters that it names.

It may also name `out`, the shape and dtype of the first result, and `builder`.
"""

_HINTS = {
    *("sharding", "out_sharding", "shardings", "layout", "layouts", "context_mesh", "unconstrained_dims"),
    *("weak_type", "accuracy", "indices_are_sorted", "unique_indices", "update_consts"),
    *("devices", "srcs", "copy_semantics", "dst_sharding", "name"),
}
"""Parameters that change no value."""


def rule(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def format_of(dtype: Any) -> Format:
    if str(dtype).startswith("key<"):
        raise Refusal.random("a random key")
    return format_for(str(dtype))


def values_of(array: Any) -> Any:
    """An array's values, without a copy."""
    if isinstance(array, jax.Array) and any(device.platform != "cpu" for device in array.devices()):
        return Resident(array, array.dtype, np.asarray)
    return np.asarray(array)


def options_for(primitive: str, parameters: Mapping[str, Any], **offered: Any) -> dict[str, Any]:
    """What the primitive's rule asks for. A parameter that is set, and that the rule does not know, is refused."""
    named = _named_by(RULES[primitive])
    for name, setting in parameters.items():
        if setting is not None and name not in named and name not in _HINTS:
            raise Refusal.no_rule(f"{primitive} with {name}={setting}")
    return {name: setting for name, setting in {**parameters, **offered}.items() if name in named}


@cache
def _named_by(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
