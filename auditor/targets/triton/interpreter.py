"""Running Triton's kernels under its interpreter, so that none is blamed for what the interpreter does.

As it stands, the interpreter computes on the bits of a bfloat16, lacks libdevice, copies a tensor's whole storage, and
can take hours over a large grid. `adapt` mends those, or has the case declined.
"""

import ast
import os
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from auditor.errors import Unavailable, Unsupported
from oracles.formats import FORMATS

SWITCH = "TRITON_INTERPRET"

_MOST_SECONDS = 1.0
_BFLOAT16 = FORMATS["bfloat16"]
_IN_NUMPY = {
    **{name: name for name in ("tanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "floor", "ceil", "trunc", "rint", "hypot")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "pow": "power",
}
_deadline = 0.0


def has_run() -> bool:
    """Whether this process has launched a kernel under the interpreter."""
    return bool(_deadline)


def adapt(triton: Any) -> None:
    """Mend the interpreter, if it is on. This must come before the kernel's module imports anything from libdevice."""
    if not triton.knobs.runtime.interpret:
        return
    from scipy import special
    from triton.language.extra import libdevice
    from triton.language.extra.cuda import libdevice as for_cuda
    from triton.runtime import interpreter

    if isinstance(interpreter._get_np_dtype, partial):
        return
    interpreter._get_np_dtype = partial(_dtype, interpreter._get_np_dtype)
    interpreter._convert_float = _converted
    interpreter._patch_lang_tensor = partial(_with_index, interpreter._patch_lang_tensor)
    interpreter.ReduceOps.sum = _sum
    interpreter.ASTTransformer.visit_For = _counting_in_tensors
    functions = {name: getattr(np, own) for name, own in _IN_NUMPY.items()}
    functions |= {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": special.erf, "erfc": special.erfc}
    for name, function in functions.items():
        for module in (libdevice, for_cuda):
            setattr(module, name, partial(_elementwise, function))
    builder, executor = interpreter.interpreter_builder, interpreter.GridExecutor
    builder.get_bf16 = lambda number: interpreter.TensorHandle(
        np.array([number], _BFLOAT16.dtype), triton.language.bfloat16
    )
    builder.create_masked_load = partial(_in_time, builder.create_masked_load)
    builder.set_grid_idx = partial(_in_time, builder.set_grid_idx)
    launch, to_host, back = executor.__call__, executor._init_args_hst, executor._restore_args_dev
    executor.__call__ = lambda *args, **kwargs: _launched(partial(launch, *args, **kwargs))
    executor._init_args_hst = lambda self, *given: to_host(self, *given) if _on_gpu(*given) else given
    executor._restore_args_dev = lambda self, *given: given[0] is given[1] or back(self, *given)


def _counting_in_tensors(transformer: Any, loop: ast.For) -> Any:
    """Unless a loop is unrolled, its index is a tensor on a GPU. The interpreter makes one of whatever is assigned."""
    if isinstance(loop.target, ast.Name) and re.match(r"(\w+\.)*range\(", ast.unparse(loop.iter)):
        loop.body.insert(0, ast.Assign([loop.target], ast.Name(loop.target.id, ast.Load())))
    return transformer.generic_visit(loop)


def _on_gpu(args: Any, kwargs: Any) -> bool:
    return any(getattr(each, "is_cuda", False) for each in (*args, *kwargs.values()))


def _dtype(usual: Callable[[Any], Any], dtype: Any) -> Any:
    return _BFLOAT16.dtype if dtype.scalar.is_bf16() else usual(dtype)


def _converted(values: Any, source: Any, result: Any, rounding: Any) -> Any:
    if {source.name, result.name} != {"fp32", "bf16"} or "RTZ" in str(rounding):
        raise NotImplementedError(f"a GPU's cast from {source.name} to {result.name}")
    return values.astype(_BFLOAT16.dtype if result.is_bf16() else np.float32)


def _with_index(patch: Callable[..., None], tensor: type, *scope: Any) -> None:
    """A loop's limit is an array of one element, which NumPy 2.4 no longer takes for a number."""
    patch(tensor, *scope)
    tensor.__index__ = lambda self: int(self.handle.data.item())  # type: ignore[attr-defined]


def _sum(reduction: Any, x: Any) -> Any:
    """A GPU adds in a tree. NumPy adds 16-bit numbers one by one, which would err far more."""
    terms = x.handle.data
    total = np.sum(
        terms,
        reduction.axis,
        np.float32 if x.dtype.is_bf16() or x.dtype.is_fp16() else None,
        keepdims=reduction.keep_dims,
    )
    return reduction.to_tensor(total.astype(terms.dtype), x.dtype)


def _elementwise(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    from triton.runtime.interpreter import TensorHandle

    numbers = (np.asarray(x.handle.data if hasattr(x, "handle") else x, np.float64) for x in (first, *others))
    return type(first)(TensorHandle(function(*numbers).astype(first.handle.data.dtype), first.dtype), first.type)


def _in_time(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if time.monotonic() > _deadline:
        raise Unsupported("too slow for Triton's interpreter")
    return function(*args, **kwargs)


def _launched(launch: Callable[[], Any]) -> Any:
    """An error inside a kernel may be the interpreter's own, so it accuses nobody."""
    from triton.runtime.errors import InterpreterError

    global _deadline
    _deadline = time.monotonic() + _MOST_SECONDS
    try:
        return launch()
    except InterpreterError as error:
        cause: BaseException = error
        while isinstance(cause, InterpreterError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, Unsupported):
            raise cause from None
        raise Unavailable(f"Triton's interpreter cannot run it, so it needs a GPU: {cause!r:.200}") from None


def switch_on() -> None:
    """Have the Triton kernels that are defined from now on run under the interpreter, unless the user has chosen."""
    os.environ.setdefault(SWITCH, "1")
