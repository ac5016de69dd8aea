"""A problem's file, run with other values for the sizes that it spells out."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

Sizes: TypeAlias = Mapping[str, int]

_SIZES = "__sizes__"
_ARITHMETIC = (ast.Constant, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Pow, ast.LShift)


class Source:
    """Its sizes are the integers above 1 that it assigns at the top level, or that `get_inputs` gives to a function."""

    def __init__(self, path: Path) -> None:
        self.path, tree = path, ast.parse(path.read_bytes(), str(path))
        self.own_sizes: dict[str, int] = {}
        names: dict[ast.AST, str] = {}
        for name, node in _candidates(tree):
            if (value := _integer(node)) > 1:
                while name in self.own_sizes:
                    name += "_"
                self.own_sizes[name], names[node] = value, name

        class Lookups(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                if node not in names:
                    return self.generic_visit(node)
                lookup = ast.Subscript(ast.Name(_SIZES, ast.Load()), ast.Constant(names[node]), ast.Load())
                return ast.copy_location(lookup, node)

        self._code = compile(ast.fix_missing_locations(Lookups().visit(tree)), str(path), "exec")

    def run(self, sizes: Sizes) -> dict[str, Any]:
        """The names that the file defines, with these sizes in place of its own."""
        names = {"__name__": "kernelbench_problem", "__file__": str(self.path), _SIZES: self.own_sizes | dict(sizes)}
        exec(self._code, names)
        return names


def _candidates(tree: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            yield from _assigned(statement.targets[0], statement.value)
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            yield from _assigned(statement.target, statement.value)
        elif isinstance(statement, ast.FunctionDef) and statement.name == "get_inputs":
            for node in ast.walk(statement):
                if isinstance(node, ast.Assign):
                    yield from _assigned(node.targets[0], node.value)
                elif isinstance(node, ast.Call):
                    yield from ((f"axis_{at}", each) for at, each in enumerate(node.args))


def _assigned(target: ast.AST, value: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    several = isinstance(value, ast.Tuple | ast.List)
    if isinstance(target, ast.Name) and several:
        yield from ((f"{target.id}_{at}", each) for at, each in enumerate(value.elts))  # type: ignore[attr-defined]
    elif isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and several:
        for pair in zip(target.elts, value.elts, strict=False):  # type: ignore[attr-defined]
            yield from _assigned(*pair)


def _integer(node: Any) -> int:
    """The value of plain arithmetic on integers, such as 2048 * 2. Zero for anything else."""
    if not all(isinstance(x, _ARITHMETIC) and type(getattr(x, "value", 0)) is int for x in ast.walk(node)):
        return 0
    return int(eval(compile(ast.Expression(node), "", "eval")))
