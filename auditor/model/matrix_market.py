"""A user's sparse matrix, from a Matrix Market file."""

import bz2
import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from auditor.errors import UsageError
from strategies.sparsity import Sparse

MOST_STORED = 1 << 24
"""The limit on stored entries, rows and columns."""
_MOST_HEADER, _MOST_AN_ENTRY = 1 << 20, 128
"""In characters. They keep a small compressed file from filling the memory."""
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_VALUE_KINDS: dict[str, list[type]] = {"pattern": [], "complex": [float, float], "integer": [int]}


def read_matrix(path: Path, transposed: bool = False) -> tuple[Sparse, tuple[int, int]]:
    """The stored entries and the shape. Symmetry is expanded, and a pattern file leaves the values to the fills."""
    import scipy.io
    import scipy.sparse

    try:
        with _opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "replace") as file:
            text = file.read(_MOST_HEADER)
            rows, columns, entries, _, field, symmetry = scipy.io.mminfo(_tidy(text.split("\n")))
            if max(rows, columns, entries) > MOST_STORED:
                raise UsageError(
                    f"{path} is {rows}×{columns} with {entries} entries, past the limit of {MOST_STORED:,}"
                )
            if symmetry != "general" and rows != columns:
                raise UsageError(f"{path} says that it is {symmetry}, but it is {rows}×{columns} and so not square")
            lines = (text + file.read(_MOST_AN_ENTRY * entries)).split("\n")
            if file.read(1):
                raise UsageError(f"{path} is far longer than the {entries:,} entries that it declares")
        _check_fields(lines, field)
        matrix = scipy.sparse.coo_array(scipy.io.mmread(_tidy(lines)))
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, OverflowError, EOFError, zlib.error, tarfile.TarError) as error:
        raise UsageError(f"{path} is not a whole Matrix Market file: {error}") from None
    matrix = matrix.T if transposed else matrix
    # Sorting makes the matrix the same however the file lists it.
    order = np.lexsort((matrix.row, matrix.col))
    values = None if field == "pattern" else matrix.data[order].astype(np.result_type(matrix.dtype, np.float64))
    return Sparse(matrix.row[order].astype(np.int64), matrix.col[order].astype(np.int64), values), matrix.shape


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The file's bytes. In one of SuiteSparse's archives, the matrix is the file that is named as its folder is."""
    if not path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
        return
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if member.isfile() and name.name == f"{name.parent.name}.mtx":
                yield archive.extractfile(member)
                return
    raise UsageError(f"{path} holds no NAME/NAME.mtx, as SuiteSparse's archives do: unpack it, and name the matrix")


def _numbers(line: str) -> list[str]:
    """The words of a line that is no comment, with Fortran's exponents and plus signs as SciPy reads them."""
    return (
        [] if line.lstrip().startswith("%") else [word.lstrip("+") for word in line.lower().replace("d", "e").split()]
    )


def _tidy(lines: list[str]) -> io.BytesIO:
    """The file as SciPy wants it, line for line: the banner first, then only numbers and blank lines."""
    banner = next((line for line in lines if line.strip()), "")
    banner = " ".join(banner.lower().split()).replace("%%matrixmarket", "%%MatrixMarket")
    return io.BytesIO("\n".join([banner, *(" ".join(_numbers(line)) for line in lines[1:]), ""]).encode())


def _check_fields(lines: list[str], field: str) -> None:
    """SciPy reads a number as far as it makes sense, so "1,5" would silently be 1."""
    numbered = ((number, words) for number, line in enumerate(lines, 1) if (words := _numbers(line)))
    _, sizes = next(numbered)
    values = _VALUE_KINDS.get(field, [float])
    kinds = [int, int, *values] if len(sizes) == 3 else values
    for number, words in numbered:
        try:
            for kind, word in zip(kinds, words, strict=True):
                kind(word.replace("_", " ").encode("ascii"))  # Python alone takes 1_500, and other scripts' digits
        except ValueError:
            wanted = f"{len(kinds)} numbers, as in a file of {field} values, with a point for decimals"
            raise ValueError(f"line {number}, {lines[number - 1].strip()[:60]!r}, should be {wanted}") from None
