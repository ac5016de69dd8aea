"""Dense matrix times sparse matrix. The terms are the stored entries: duplicates count apart, and no others at all."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.linear import FREE, SUMMED, Linear, block_of, scalars, term_sizes
from auditor.ops.library.programs import Writer
from auditor.ops.op import BLOCK_ELEMENTS, Block, Op, Trait
from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.operations import indexing, moves
from auditor.ops.tracing.operations.products import transposed
from oracles.arrays import Array, Ints
from oracles.formats.rounding import decode
from oracles.sums.contraction import factor_of
from strategies.signature import Dim, Signature, Tensor
from strategies.space import MOST_ELEMENTS, Recipe, Space
from strategies.sparsity import Sparse, pattern_of

_MOST_FILLED_IN = 1 << 22


def _entries(case: Case) -> Sparse:
    columns = np.repeat(np.arange(case.dims["n"]), np.diff(case.operands["col_ptr"]))
    return Sparse(case.operands["row_ind"].astype(np.int64), columns, case.operands["values"])


def _with_entries(case: Case, rows: Ints, columns: Ints, values: Array) -> Case:
    order = np.argsort(columns, kind="stable")
    pointers = Sparse(rows[order], columns[order]).pointers(case.dims["n"])
    return case.with_operands(values=values[order], col_ptr=pointers, row_ind=rows[order].astype(np.int32))


def _keeping(case: Case, places: Ints) -> Case:
    entries = _entries(case)
    return _with_entries(case, entries.rows[places], entries.columns[places], case.operands["values"][places])


def _keys(case: Case) -> Ints:
    entries = _entries(case)
    return entries.columns * case.dims["k"] + entries.rows


def _empty_columns(case: Case) -> Ints:
    return np.flatnonzero(np.diff(case.operands["col_ptr"]) == 0)


def _unstored(case: Case) -> Ints:
    """The keys of the entries that would face a NaN or Inf of a, if they were stored."""
    (rows,) = np.nonzero(~np.isfinite(decode(case.operands["a"])).all(axis=(0, 1)))
    columns = np.arange(min(case.dims["n"], _MOST_FILLED_IN // max(len(rows), 1)))
    facing = columns[:, None] * case.dims["k"] + rows
    return np.setdiff1d(facing, _keys(case))


def _with_zeros_at(case: Case, keys: Ints) -> Case:
    """Each column stays sorted, if it was."""
    old, values = _keys(case), case.operands["values"]
    places = np.searchsorted(np.maximum.accumulate(old), keys)
    columns, rows = np.divmod(np.insert(old, places, keys), case.dims["k"])
    return _with_entries(case, rows, columns, np.insert(values, places, np.zeros((), values.dtype)))


def _without_empty_columns(case: Case, space: Space) -> Case:
    """Each gets a zero in the first row, which k = 0 must grow to have."""
    if not case.dims["k"]:
        case = case.op.resized(case, "k", space.dims["k"].fit(1))
    return _with_zeros_at(case, _empty_columns(case) * case.dims["k"]) if case.dims["k"] else case


def _copies(old: Ints, places: Ints) -> tuple[Ints, Ints]:
    """For entries at `old` indices: which ones survive taking `places`, with repeats, and their new indices."""
    order = np.argsort(places, kind="stable")
    first, last = (np.searchsorted(places[order], old, side) for side in ("left", "right"))
    kept = np.repeat(np.arange(len(old)), last - first)
    return kept, order[first[kept] + np.arange(len(kept)) - np.searchsorted(kept, kept)]


def _spread(case: Case, space: Space) -> Case:
    """The same terms, with a copy of its column of a for each repeat of a row. If k cannot grow, repeats go."""
    entries, keys = _entries(case), _keys(case)
    order = np.argsort(keys, kind="stable")
    repeat = np.empty_like(keys)
    repeat[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    copies = np.ones(case.dims["k"], np.int64)
    np.maximum.at(copies, entries.rows, repeat + 1)
    places = np.repeat(np.arange(len(copies)), copies)
    if not len(places) <= (k := space.dims["k"].fit(len(places))) <= MOST_ELEMENTS // max(case.dims["m"], 1):
        return _keeping(case, np.flatnonzero(repeat == 0))
    grown = Op.take(case.op, case, "k", np.resize(places, k))
    rows = np.searchsorted(places, entries.rows) + repeat
    return _with_entries(grown, rows, entries.columns, case.operands["values"])


class Gemmi(Linear):
    formula = "alpha·a@B + beta·c, with B in CSC form"
    traits: ClassVar = {
        "unsorted": Trait(
            "a column stores its rows out of order",
            lambda case: bool((np.diff(_keys(case)) < 0).any()),
            lambda case, space: _keeping(case, np.argsort(_keys(case), kind="stable")),
            "each column stores its rows in order",
        ),
        "duplicates": Trait(
            "a column stores a row twice",
            lambda case: len(np.unique(_keys(case))) < case.sizes["nnz"],
            _spread,
            "no column stores a row twice",
        ),
        "unstored": Trait(
            "some entry is not stored",
            lambda case: len(_unstored(case)) > 0,
            lambda case, space: _with_zeros_at(case, _unstored(case)),
            "the missing entries are stored as zeros",
        ),
        "empty-column": Trait(
            "a column stores nothing",
            lambda case: len(_empty_columns(case)) > 0,
            _without_empty_columns,
            "every column stores something",
        ),
    }

    def flaw(self, case: Case) -> str | None:
        if flaw := super().flaw(case):
            return flaw
        pointers, rows = case.operands["col_ptr"], case.operands["row_ind"]
        if pointers.dtype != np.int32 or rows.dtype != np.int32:
            return "gemmi's col_ptr and row_ind are int32"
        if pointers[0] != 0 or pointers[-1] != len(rows) or (np.diff(pointers) < 0).any():
            return f"col_ptr must rise from 0 to the {len(rows)} stored entries"
        return None

    def build(self, recipe: Recipe, space: Space, sparse: Sparse | None = None) -> Case:
        k, n = recipe.dims["k"], recipe.dims["n"]
        sparse = sparse or space.matrix or pattern_of(recipe.pattern, k, n, np.random.default_rng([recipe.seed, 2]))
        return super().build(recipe, space, sparse)

    def derived(self, recipe: Recipe, sparse: Sparse | None) -> dict[str, Array]:
        assert sparse
        return {"col_ptr": sparse.pointers(recipe.dims["n"]), "row_ind": sparse.rows.astype(np.int32)}

    def take(self, case: Case, dim: str, places: Ints) -> Case:
        if dim == "nnz":
            return _keeping(case, places) if len(case.operands["values"]) else case
        entries, taken = _entries(case), super().take(case, dim, places)
        if dim == "m":
            return taken
        kept, moved = _copies(entries.rows if dim == "k" else entries.columns, places)
        if dim == "k":  # neighbours in the same row stay neighbours in each copy of it
            order = np.lexsort((moved, np.cumsum(np.diff(_keys(case), prepend=-1) != 0)[kept]))
            kept, moved = kept[order], moved[order]
        rows, columns = (moved, entries.columns[kept]) if dim == "k" else (entries.rows[kept], moved)
        return _with_entries(taken, rows, columns, case.operands["values"][kept])

    def folds(self, case: Case, dim: str, size: int) -> Iterator[Case]:
        """Every stored entry is kept, and those past the last row or column move into it."""
        if dim in ("k", "n") and len(case.operands["values"]):
            entries, cut = _entries(case), np.arange(size)
            # The last row stands for all that it takes in, so it gets the largest of their columns of a.
            rows, columns = entries.rows, entries.columns
            if dim == "k":
                rows = np.minimum(rows, size - 1)
                cut[-1] += np.abs(decode(case.operands["a"][:, size - 1 :])).sum(axis=(0, 1)).argmax()
            else:
                columns = np.minimum(columns, size - 1)
            yield _with_entries(super().take(case, dim, cut), rows, columns, case.operands["values"])

    def factors(self, case: Case, dtype: Any) -> tuple[Array, Array]:
        entries, dense = _entries(case), np.zeros((case.dims["k"], case.dims["n"]), dtype)
        np.add.at(dense, (entries.rows, entries.columns), case.operands["values"].astype(dtype))
        return case.operands["a"].astype(dtype), dense

    def product_of(self, writer: Writer, a: Value, b: Value) -> Value:
        entries, zeros = _entries(writer.case), moves.full(writer.builder, writer.case.shape("c")[::-1], 0, a.fmt)
        rows, columns = (writer.builder.constant(x, INDEX) for x in (entries.rows, entries.columns))
        terms = indexing.gather(transposed(a), [rows]) * b.reshape([b.size, 1])
        return transposed(indexing.scatter(zeros, [columns], terms, "scatter_add"))

    def blocks(self, case: Case) -> Iterator[Block]:
        """Each column is its values times the columns of a that they name. Columns of like length are stacked."""
        a, values, pointers, rows = (case.operands[name] for name in ("a", "values", "col_ptr", "row_ind"))
        m, counts = case.dims["m"], np.diff(pointers)
        order = np.argsort(-counts, kind="stable")
        # One more column and entry, both zero, pad the shorter columns.
        columns = np.concatenate([a.T, np.zeros((1, m), a.dtype)])
        values, rows = np.concatenate([values, np.zeros(1, values.dtype)]), np.append(rows, case.dims["k"])
        start = 0
        while m and start < len(order):
            width = int(counts[order[start]])
            chosen = order[start : start + max(1, BLOCK_ELEMENTS // (m * max(width, 1)))]
            start += len(chosen)
            places = np.where(np.arange(width) < counts[chosen, None], pointers[chosen, None] + np.arange(width), -1)

            def of(output: Array, chosen: Ints = chosen) -> Array:
                return output.T[chosen, None]

            c = of(case.operands["c"]) if "c" in case.operands else None
            named = factor_of(columns[rows[places]], axis=-2)
            yield block_of(case, of, 0 * chosen, values[places][:, None], named, c)

    def importance(self, case: Case, dim: str, index: Mapping[str, int]) -> Array:
        column = slice(*case.operands["col_ptr"][index["n"] : index["n"] + 2])
        rows, sizes = case.operands["row_ind"][column], np.full(case.dims["k"], -np.inf)
        np.maximum.at(sizes, rows, term_sizes(case.operands["a"][index["m"], rows], case.operands["values"][column]))
        return sizes

    def products(self, case: Case) -> int:
        return case.dims["m"] * case.sizes["nnz"]


GEMMI = Gemmi(
    Signature(
        "gemmi",
        {"m": FREE, "n": FREE, "k": SUMMED, "nnz": Dim(least=0, derived=True)},
        {
            "a": Tensor(("m", "k"), role="left"),
            "values": Tensor(("nnz",), role="right", strided=False),
            "col_ptr": Tensor(("n+1",), role="derived", dtype="int32", strided=False),
            "row_ind": Tensor(("nnz",), role="derived", dtype="int32", below="k", strided=False),
            "c": Tensor(("m", "n"), "inout", "addend", "out", optional=True),
        },
        scalars(("a", "values"), "c"),
        sparse=("values", "k", "n"),
    )
)
