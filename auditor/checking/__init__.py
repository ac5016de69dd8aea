"""Judging one result that the caller already has."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from auditor.checking import messages
from auditor.checking.device import calls, judging
from auditor.checking.device.numba_products import judge_product
from auditor.checking.verdict import Judged, Verdict, on_host
from auditor.errors import UsageError
from auditor.float_mode import default_float_mode
from auditor.gpu_gemm.product import product_of, worthwhile
from auditor.ops.case import Case
from auditor.ops.library import op_named, resolved
from auditor.targets.arrays import library_of
from auditor.targets.arrays.operations import library_holding
from auditor.targets.choices import contract_of
from auditor.targets.results import case_of, case_of_reference, require_size, scalar_of, with_unpacked
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.device.library import Library
from oracles.formats import FORMATS

__all__ = ["Verdict", "assert_accurate", "check", "judge_case"]

_SCALARS = ("alpha", 1.0), ("beta", 0.0)
_LEAST_CONSTRAINED = 0.5
_MOST_AT_ONCE = 1 << 25
"""The host would need some 5 GB for a program with a larger step, so NumPy screens that in tiles, as a GPU would."""


def check(
    op: str | Callable[..., Any],
    result: Any,
    *arguments: Any,
    contract: Contract | str = "ieee",
    statistical: bool = True,
    **operands: Any,
) -> Verdict:
    """Judge a result that you already have. A large one that is on a GPU is judged there.

    Args:
        op: A built-in op's name, or any reference function or module.
        result: The kernel's array, from any library, or a tuple if there are several outputs.
        *arguments: The reference's positional arguments. The formats are taken from the arrays.
        contract: The arithmetic to allow, as a `Contract` or a preset's name.
        statistical: Also reject errors that are far above what rounding typically gives. With False, only a result
            that is proved wrong is rejected.
        **operands: The reference's other arguments, or a built-in op's operands. `c=` or `y=` is the value that a
            product's output had before the call.

    Returns:
        The verdict, which is true if the result passes.
    """
    with default_float_mode():
        return _judge(op, result, arguments, operands, contract_of(contract), statistical).verdict


def assert_accurate(
    op: str | Callable[..., Any],
    result: Any,
    *arguments: Any,
    contract: Contract | str = "ieee",
    statistical: bool = True,
    msg: str | Callable[[str], str] | None = None,
    **operands: Any,
) -> Verdict:
    """Assert that a result is right, in place of `assert_close`. It warns if a pass says little.

    Args:
        op: A built-in op's name, or any reference function or module.
        result: The kernel's array, or a tuple if there are several outputs.
        *arguments: The reference's positional arguments.
        contract: The arithmetic to allow, as for `check`.
        statistical: Also reject errors that are far above what rounding typically gives.
        msg: Text to put before the failure's message, or a function that rewrites that message.
        **operands: The reference's other arguments, or a built-in op's operands.

    Returns:
        The verdict, if the result passes.

    Raises:
        AssertionError: The result is wrong, or these operands allow any result, so that nothing was checked.
    """
    __tracebackhide__ = True
    with default_float_mode():
        found = _judge(op, result, arguments, operands, contract_of(contract), statistical)
        verdict = found.verdict
        if verdict.ok and (verdict.constrained is None or found.least_slack < 1):
            if verdict.constrained is not None and verdict.constrained < _LEAST_CONSTRAINED:
                warnings.warn(messages.weakness(found), stacklevel=2)
            return verdict
        if verdict.ok:
            text = messages.weakness(found)
        else:
            mistake = _ignored_addend(op, result, operands, contract_of(contract))
            text = messages.failure(
                found, mistake, library_of(_first(result)), partial(_passes, op, result, arguments, operands)
            )
    raise AssertionError(msg(text) if callable(msg) else f"{msg}\n{text}" if msg else text)


def judge_case(case: Case, got: Mapping[str, Array], contract: Contract, gpu: bool) -> Verdict:
    """Judge arrays that are on the host. With `gpu`, a large product goes to the device."""
    formats = [*map(case.format_of, case.operands), FORMATS[case.out]]
    plain, scalars = (
        case.operands.keys() <= set("abc") and not case.program,
        [case.params.get(*each) for each in _SCALARS],
    )
    if gpu and plain and worthwhile(case.op, case.dims, formats, scalars, contract):
        from auditor.gpu_gemm.judge import uploaded

        if found := judge_product(uploaded(case, got["c"]), contract, statistical=True):
            return found.verdict
    return on_host(case, got, contract, statistical=True).verdict


def _judge(
    op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract, statistical: bool
) -> Judged:
    if callable(op := resolved(op)):
        return _of_reference(op, result, arguments, operands, contract, statistical)
    if hasattr(op, "shape"):
        raise UsageError(
            "there is no expected result to pass, since the auditor derives it. Give the reference function, your "
            'result and their arguments, as in (reference, result, x, weight), or a built-in op: ("gemm", c, a=a, b=b)'
        )
    op = op_named(op)
    if arguments:
        raise UsageError(
            f"the operands of {op.name} go by name: {', '.join(f'{name}=' for name in op.signature.inputs)}"
        )
    operands = with_unpacked(op, operands)
    alpha, beta = (scalar_of(name, operands.get(name), plain) for name, plain in _SCALARS)
    found = judge_product(product_of(op, result, operands, alpha, beta, contract), contract, statistical)
    if not found and (lib := library_holding(result)) and (call := calls.of_built_in(op, result, operands)):
        found = judging.judge(lib, call, contract, statistical)
    return found or _on_host(*case_of(op, result, operands), contract, statistical)


def _passes(op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract) -> bool:
    try:
        return _judge(op, result, arguments, operands, contract, True).verdict.ok
    except UsageError:  # a looser contract may leave a branch undecided
        return False


def _of_reference(
    op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract, statistical: bool
) -> Judged:
    if lib := library_holding(_first(result)):
        call = calls.of_reference(op, result, arguments, operands, contract)
        if found := judging.judge(lib, call, contract, statistical):
            return found
    return _on_host(*case_of_reference(op, result, arguments, operands, contract=contract), contract, statistical)


def _on_host(case: Case, got: Mapping[str, Array], contract: Contract, statistical: bool) -> Judged:
    if program := case.program:
        if max(math.prod(step.shape) for step in program.steps) > _MOST_AT_ONCE:
            call = calls.of_program(case, program, case.operands, got)
            if found := judging.judge(Library(), call, contract, statistical):
                return found
        require_size(program)
    return on_host(case, got, contract, statistical)


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple | list) and result else result


def _ignored_addend(op: Any, result: Any, operands: dict[str, Any], contract: Contract) -> str | None:
    """Say so if the result would pass with beta = 1, since a bias that is given as `c=` is otherwise ignored."""
    for name, param in () if callable(resolved(op)) else op_named(op).signature.params.items():
        addend = param.kind == "scalar" and not param.plain and operands.get(param.tensors[0]) is not None
        with suppress(UsageError):  # what was to be ignored may have any shape
            if addend and name not in operands and _judge(op, result, (), operands | {name: 1}, contract, True).verdict:
                return f"{param.tensors[0]} is ignored, since {name} = 0. The result passes with {name}=1"
    return None
