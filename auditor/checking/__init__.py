"""Judging one result that the caller already has."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from auditor.checking import messages
from auditor.engine.judge.verdict import Judgement, judge
from auditor.errors import UsageError
from auditor.float_mode import default_float_mode
from auditor.model.result import USUAL_FAIL_ON
from auditor.model.verdict import Verdict, makes_nan
from auditor.ops.library import op_named, resolved
from auditor.ops.nesting import arrays_in
from auditor.targets.arrays.reading import in_place
from auditor.targets.choices import contract_of, failing_outcomes
from auditor.targets.results import case_of, case_of_reference, with_unpacked
from oracles.backends.choice import backend_for, library_of
from oracles.contract import Contract

__all__ = ["Verdict", "assert_accurate", "check"]

_LEAST_CONSTRAINED = 0.5


def check(
    op: str | Callable[..., Any],
    result: Any,
    *arguments: Any,
    contract: Contract | str = "ieee",
    statistical: bool = True,
    fail_on: Iterable[str] | str = USUAL_FAIL_ON,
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
        fail_on: The severities that do not pass: any of "wrong", "edge", "precision" and "minor".
        **operands: The reference's other arguments, or a built-in op's operands. `c=` or `y=` is the value that a
            product's output had before the call.

    Returns:
        The verdict, which is true if the result passes.
    """
    failing = failing_outcomes(fail_on)
    with default_float_mode():
        found = _judge(op, result, arguments, operands, contract_of(contract), statistical)
        return found.verdict(
            failing, partial(messages.arithmetic_of, found, partial(_passes, op, result, arguments, operands))
        )


def assert_accurate(
    op: str | Callable[..., Any],
    result: Any,
    *arguments: Any,
    contract: Contract | str = "ieee",
    statistical: bool = True,
    fail_on: Iterable[str] | str = USUAL_FAIL_ON,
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
        fail_on: The severities that do not pass, as for `check`.
        msg: Text to put before the failure's message, or a function that rewrites that message.
        **operands: The reference's other arguments, or a built-in op's operands.

    Returns:
        The verdict, if the result passes.

    Raises:
        AssertionError: The result is wrong, or these operands allow any result, so that nothing was checked.
    """
    __tracebackhide__ = True
    failing, passes = failing_outcomes(fail_on), partial(_passes, op, result, arguments, operands)
    with default_float_mode():
        found = _judge(op, result, arguments, operands, contract_of(contract), statistical)
        arithmetic = cache(partial(messages.arithmetic_of, found, passes))
        verdict, shares = found.verdict(failing, arithmetic), found.constrained(by_line=True)
        if verdict.ok and (not shares or found.least_slack < 1):
            if min(shares.values(), default=1) < _LEAST_CONSTRAINED:
                warnings.warn(messages.weakness(found), stacklevel=2)
            elif found.made_nan:
                warnings.warn(f"{found.case.op.name}: {makes_nan(found.made_nan)}", stacklevel=2)
            return verdict
        if verdict.ok:
            text = messages.weakness(found)
        else:
            mistake = _ignored_addend(op, result, operands, found.contract)
            cause = (
                [f"likely cause: {mistake}"]
                if mistake
                else messages.cause(found, arithmetic(), library_of(_first(result)), passes)
            )
            text = messages.failure(found, verdict, cause)
    raise AssertionError(msg(text) if callable(msg) else f"{msg}\n{text}" if msg else text)


def _judge(
    op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract, statistical: bool
) -> Judgement:
    backend = backend_for(_first(result))
    if callable(op := resolved(op)):
        case, got = case_of_reference(op, result, arguments, operands, in_place, contract)
        if not statistical and case.program and (reason := case.program.untraced):
            raise UsageError(f"nothing can be proved, since the reference {reason}: leave statistical=False out")
        return judge(case, got, contract, statistical, backend)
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
    return judge(*case_of(op, result, with_unpacked(op, operands), in_place), contract, statistical, backend)


def _passes(op: Any, result: Any, arguments: tuple[Any, ...], operands: dict[str, Any], contract: Contract) -> bool:
    try:
        return _judge(op, result, arguments, operands, contract, True).ok
    except UsageError:  # a looser contract may leave a branch undecided
        return False


def _first(result: Any) -> Any:
    return next(iter(arrays_in(result, "").values()), result)


def _ignored_addend(op: Any, result: Any, operands: dict[str, Any], contract: Contract) -> str | None:
    """Say so if the result would pass with beta = 1, since a bias that is given as `c=` is otherwise ignored."""
    for name, param in () if callable(resolved(op)) else op_named(op).signature.params.items():
        addend = param.kind == "scalar" and not param.plain and operands.get(param.tensors[0]) is not None
        with suppress(UsageError):  # what was to be ignored may have any shape
            if addend and name not in operands and _judge(op, result, (), operands | {name: 1}, contract, True).ok:
                return f"{param.tensors[0]} is ignored, since {name} = 0. The result passes with {name}=1"
    return None
