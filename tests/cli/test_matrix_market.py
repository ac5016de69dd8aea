import bz2
import gzip
import tarfile

import numpy as np
import pytest
from scipy.sparse import csc_array

import auditor
from auditor.model.matrix_market import read_matrix

GENERAL = "%%MatrixMarket matrix coordinate real general\n% a comment\n3 3 4\n1 1 2.5\n3 1 -1\n1 3 -1\n2 2 4e0\n"
DENSE = [[2.5, 0, -1], [0, 4, 0], [-1, 0, 0]]


def dense(tmp_path, content, name="m.mtx"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    matrix, shape = read_matrix(tmp_path / name)
    values = np.ones(len(matrix.rows)) if matrix.values is None else matrix.values
    return csc_array((values, matrix.rows, matrix.pointers(shape[1])), shape).toarray().tolist()


@pytest.mark.parametrize(
    "content",
    [
        GENERAL,
        GENERAL.replace("\n", "\r\n"),
        GENERAL.replace("\n", "\r"),
        GENERAL.replace(" ", "\t"),
        GENERAL.replace("\n", "  \n  "),
        GENERAL.replace("\n", "\n\n"),
        GENERAL.rstrip(),
        "\n" + GENERAL,
        "\ufeff" + GENERAL,
        GENERAL.upper(),
        GENERAL.replace("4e0", "+0.4D+01"),
        GENERAL + "% the end\n",
        GENERAL.replace("a comment", "caf\xe9").encode("latin-1"),
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 2.5\n3 1 -1\n2 2 4\n",
        "%%MatrixMarket matrix array real general\n3 3\n2.5\n0\n-1\n0\n4\n0\n-1\n0\n0\n",
    ],
)
def test_ordinary_variants_give_the_same_matrix(tmp_path, content):
    assert dense(tmp_path, content) == DENSE


def test_gzip_pattern_and_hermitian_files_are_read(tmp_path):
    assert dense(tmp_path, gzip.compress(GENERAL.encode()), "m.mtx.gz") == DENSE
    assert dense(tmp_path, "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 2\n") == [[0, 1]]
    assert dense(tmp_path, "%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 1 2\n") == [
        [0, 1 - 2j],
        [1 + 2j, 0],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "banner"),
        ("3 3 1\n1 1 1\n", "banner"),
        (GENERAL.replace("2.5", "2,5"), "line 4, '1 1 2,5'"),
        (GENERAL.replace("2.5", "2.5 1"), "should be 3 numbers"),
        (GENERAL.replace("2 2 4e0\n", ""), "Truncated"),
        (GENERAL.replace("3 1 -1", "4 1 -1"), "Line 5: Row index out of bounds"),
        (GENERAL.replace("3 1 -1", "0 1 -1"), "Line 5: Row index out of bounds"),
        (GENERAL.replace("3 3 4", "3 3 4000000000"), "past the limit"),
        (GENERAL.replace("real", "integer"), "line 4"),
    ],
)
def test_a_broken_file_names_its_cause(tmp_path, content, message):
    with pytest.raises(auditor.UsageError, match=message):
        dense(tmp_path, content)


def test_bz2_and_suitesparse_s_archives_are_read(tmp_path):
    assert dense(tmp_path, bz2.compress(GENERAL.encode()), "m.mtx.bz2") == DENSE
    (tmp_path / "west").mkdir()
    (tmp_path / "west/a_right_hand_side.mtx").write_text("%%MatrixMarket matrix array real general\n1 1\n7\n")
    for content in (None, GENERAL):
        if content:
            (tmp_path / "west/west.mtx").write_text(content)
        with tarfile.open(path := tmp_path / "download.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "west", "west")
        if not content:
            with pytest.raises(auditor.UsageError, match="holds no NAME/NAME"):
                read_matrix(path)
    assert dense(tmp_path, path.read_bytes(), "west.tar.gz") == DENSE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GENERAL.replace("2.5", "1_500"), "line 4, '1 1 1_500', should be 3 numbers"),
        (GENERAL.replace("2.5", "2\u0665"), "line 4"),
        ("%%MatrixMarket matrix array real symmetric\n3 2\n1\n2\n3\n4\n5\n", "3×2 and so not square"),
        (GENERAL + " " * (1 << 22), "far longer than the 4 entries"),
    ],
    ids=["underscore", "other digits", "not square", "too long"],
)
def test_a_file_that_would_be_misread_or_fill_the_memory_is_refused(tmp_path, content, message):
    with pytest.raises(auditor.UsageError, match=message):
        dense(tmp_path, gzip.compress(content.encode()), "m.mtx.gz")


def test_the_matrix_is_the_sparse_operand_of_every_case(tmp_path):
    seen = []

    @auditor.target("gemmi")
    def kernel(a, values, col_ptr, row_ind):
        matrix = csc_array((values, row_ind, col_ptr), (a.shape[1], len(col_ptr) - 1))
        seen.append((tuple(row_ind), matrix.toarray().tolist() == DENSE))
        return np.asarray(a @ matrix)

    (tmp_path / "m.mtx").write_text(GENERAL)
    assert auditor.audit(kernel, cases=40, seed=0, isolate=False, matrix=tmp_path / "m.mtx").ok
    assert set(seen) == {((0, 2, 1, 0), True), ((0, 2, 1, 0), False)}


def test_a_leak_is_confirmed_on_the_matrix_too(tmp_path):
    kept = []

    @auditor.target("gemmi")
    def kernel(a, values, col_ptr, row_ind):
        kept.append((tmp_path / "m.mtx").open())
        return np.asarray(a @ csc_array((values, row_ind, col_ptr), (a.shape[1], len(col_ptr) - 1)))

    (tmp_path / "m.mtx").write_text(GENERAL)
    (finding,) = auditor.audit(kernel, cases=40, seed=0, matrix=tmp_path / "m.mtx").findings
    assert (finding.kind, finding.dims["k"], finding.dims["n"]) == ("leak", 3, 3)
