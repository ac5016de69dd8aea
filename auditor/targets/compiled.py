"""Functions that `torch.compile` or `jax.jit` gave: finding their originals, and keeping them compiled."""

import inspect
import operator
import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def original_of(kernel: Any) -> Any:
    """The function or module that was compiled to give this one, or None."""
    if type(kernel).__name__ == "OptimizedModule":
        return kernel._orig_mod
    compiled = type(kernel).__name__ == "PjitFunction" or _context_of(kernel)
    return kernel.__wrapped__ if compiled else None


def _context_of(function: Any) -> Any:
    """What holds the options of `torch.compile`. Calling that with a function compiles it."""
    if not (inspect.isfunction(function) and hasattr(function, "_torchdynamo_orig_callable")):
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    context = cells["self"].cell_contents if "self" in cells else None
    return context if type(context).__name__ == "OptimizeContext" else None


def reduced(value: Any) -> Any:
    """How to pickle an operator, or what `torch.compile` gave. PyTorch fails on those, or loses `dynamic=`."""
    if type(value).__name__ == "OpOverload":
        return pkgutil.resolve_name, (f"torch:ops.{value}",)
    if type(value).__name__ == "CustomOpDef":
        return pkgutil.resolve_name, (f"{value._init_fn.__module__}:{value._init_fn.__qualname__}",)
    if context := _context_of(value):
        return operator.call, (context, value.__wrapped__)
    if type(value).__name__ == "OptimizeContext":
        kind, arguments, options = value.__reduce__()
        return partial(kind, **options), arguments
    return None


def always_compiled(launch: Callable[[], Any], restore: Callable[[], object]) -> Any:
    """Launch a kernel. If Dynamo would give up on it, Dynamo starts afresh, and the launch is made again.

    After a few shapes it would run the function eagerly, and an audit would then test PyTorch instead.
    `restore` puts the operands back as they were. A kernel that cannot be compiled at all raises.
    """
    if not (dynamo := sys.modules.get("torch._dynamo")):
        return launch()
    with dynamo.config.patch(fail_on_recompile_limit_hit=True, suppress_errors=False):
        try:
            return launch()
        except dynamo.exc.FailOnRecompileLimitHit:
            dynamo.reset()
            restore()
            return launch()
