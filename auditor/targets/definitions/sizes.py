"""A definition's axes, as expressions in those that are free to vary."""

import ast
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy

from auditor.errors import UsageError
from auditor.targets.definitions.files import Definition


class Axes:
    def __init__(self, definition: Definition) -> None:
        declared = definition.axes
        self.values: dict[str, Any] = {}
        """Each axis, in SymPy."""
        needs = {name: _names(x.expression or "0") for name, x in declared.items()}
        shapes = (axis for x in definition.inputs.values() for axis in x.shape or () if not str(axis).isdigit())
        if unknown := {*shapes}.union(*needs.values()) - declared.keys():
            raise UsageError(f"it uses the axis {min(unknown)}, which is not among its axes")
        try:
            for name in TopologicalSorter(needs).static_order():
                given = declared[name].expression or declared[name].value
                self.values[name] = _symbol(name) if given is None else self.of(given)
        except CycleError as error:
            raise UsageError(f"its axis {error.args[1][0]} is given in terms of itself") from None
        self.constraints = [text for text in definition.constraints or () if _names(text) <= declared.keys()]
        """Those that speak of axes alone."""
        for left, right in (text.split("==") for text in self.constraints if re.fullmatch("[^=]+==[^=%]+", text)):
            self._solve(left, right)
        used = [self.of(axis) for x in definition.inputs.values() for axis in x.shape or ()]
        divisors = [x.as_numer_denom()[1] for each in used for x in sympy.preorder_traversal(each)]
        rounded = {x for each in used for x in each.free_symbols if not _is_whole_polynomial(each)}
        step = math.lcm(*(int(x) for x in divisors if x.is_Integer))
        self.steps = {x.name: step if x in rounded else 1 for each in used for x in sorted(each.free_symbols, key=str)}
        """The free axes that the inputs show. Each moves in steps that leave no remainder in a division."""
        for name in (x.name for x in rounded):
            own = (x for x in range(1, step + 1) if step % x == 0 and self._divides(used, {name: x}))
            self.steps[name] = next(own, step)

    def of(self, expression: str | int) -> Any:
        return sympy.sympify(eval(str(expression), {"__builtins__": {}}, dict(self.values)))

    def at(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """The size of every axis. Those that are given keep theirs, and any other free one is 1."""
        free = {x: sympy.Integer(sizes.get(x.name, 1)) for each in self.values.values() for x in each.free_symbols}
        return {name: int(each.xreplace(free)) for name, each in self.values.items()} | dict(sizes)

    def broken(self, sizes: Mapping[str, int]) -> str | None:
        """A constraint that the sizes of some axes do not meet."""
        return next((x for x in self.constraints if _names(x) <= sizes.keys() and not eval(x, dict(sizes))), None)

    def text(self, axis: str | int, dims: Mapping[str, str]) -> str:
        """An axis as `auditor.Tensor` takes it. `dims` has the name that each free axis goes by."""
        terms, polynomial = [], _in_steps(self.of(axis), self.steps)
        for term in sorted(sympy.Add.make_args(polynomial), key=lambda x: (x.is_number, str(x))):
            count, factors = term.as_coeff_Mul()
            if not _is_whole_polynomial(term) or (count < 0 and not term.is_number):
                raise UsageError(f"its axis {axis} is {self.of(axis)}, and a search takes only sums of products")
            parts = []
            for name in (x.name for x, n in factors.as_powers_dict().items() if x.is_Symbol for _ in range(n)):
                step = 1 if count % self.steps[name] == 0 else self.steps[name]
                parts.append(dims[name] + f"/{step}" * (step > 1))
                count //= self.steps[name] // step
            terms.append("*".join([str(count)] * (count != 1 or not parts) + parts))
        return "+".join(terms).replace("+-", "-")

    def _solve(self, left: str, right: str) -> None:
        """Let an equation give one of its free axes, if it has one that stands alone."""
        with suppress(TypeError):  # it may be any Python
            difference = self.of(left) - self.of(right)
            for unknown in sorted(difference.free_symbols, key=lambda x: (x.name != left.strip(), x.name)):
                slope = sympy.expand(difference).coeff(unknown)
                value = sympy.expand(unknown - difference / slope) if slope.is_Integer and slope else unknown
                if value.is_integer and unknown not in value.free_symbols and not value.could_extract_minus_sign():
                    self.values = {name: each.subs(unknown, value) for name, each in self.values.items()}
                    return

    def _divides(self, used: list[Any], steps: Mapping[str, int]) -> bool:
        return all(_is_whole_polynomial(_in_steps(each, self.steps | dict(steps))) for each in used)


def _symbol(name: str) -> Any:
    return sympy.Symbol(name, integer=True, positive=True)


def _in_steps(value: Any, steps: Mapping[str, int]) -> Any:
    """The value, with each symbol standing for its number of steps."""
    return sympy.expand(value.xreplace({x: steps.get(x.name, 1) * x for x in value.free_symbols}))


def _is_whole_polynomial(value: Any) -> bool:
    return bool(value.is_polynomial() and value.is_integer and not value.has(sympy.floor, sympy.Mod))


def _names(expression: str) -> set[str]:
    try:
        return {x.id for x in ast.walk(ast.parse(expression.strip(), mode="eval")) if isinstance(x, ast.Name)}
    except SyntaxError:
        raise UsageError(f"{expression!r} is not an expression") from None
