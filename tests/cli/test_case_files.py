import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import auditor
from auditor.model.case_files import load, save
from auditor.model.files import read_json
from auditor.ops.case import Case
from auditor.ops.library import OPS
from oracles.formats import FORMATS

FORMAT_1 = Path(__file__).parents[1] / "format1"
SMALL, LARGE = (next((FORMAT_1 / "cases").glob(f"{name}-*.json")) for name in ("drops_a_tail", "long_sum"))


def test_a_summary_of_format_1_opens_whole():
    result = read_json(FORMAT_1 / "summary.json", auditor.Result, "summary")
    assert (result.format, result.seed, len(result.findings)) == (1, 0, 4)
    assert all((FORMAT_1 / finding.case).is_file() for finding in result.findings)
    assert max(audit.max_ratio for audit in result.audits) == np.inf


@pytest.mark.parametrize("path", sorted((FORMAT_1 / "cases").glob("*.json")), ids=lambda path: path.stem)
def test_cases_of_format_1_replay_to_the_same_observation(path):
    outcome = auditor.replay(path, isolate=False, device="cpu")
    assert (outcome.status, outcome.message) == ("still failing", load(path).finding.exhibit.observation)


@pytest.mark.parametrize("fmt", [fmt for fmt in FORMATS.values() if fmt.stored], ids=str)
@pytest.mark.parametrize("k", [3, 600])
def test_every_bit_survives_saving(tmp_path, fmt, k):
    saved = load(SMALL)
    bits = (
        np.random.default_rng(0).integers(0, min(256, 1 << fmt.bits), k * fmt.dtype.itemsize, np.uint8).view(fmt.dtype)
    )
    operands, scalars = {"a": bits[None], "b": bits[:, None]}, {"alpha": 0.1 + 2j}
    out = {"float8_e8m0fnu": "float32", "int4": "int32", "uint4": "int32", "uint8": "int32"}.get(fmt.name, fmt.name)
    case = Case(OPS["gemm"].variant(["alpha"]), {"m": 1, "n": 1, "k": k}, operands, out, params=scalars)
    save(replace(saved, case=case, earlier_calls=(case.with_params(alpha=5e-324),)), tmp_path / "case.json")
    assert load(tmp_path / "case.json").case.digest == case.digest
    assert load(tmp_path / "case.json").earlier_calls[0].params == {"alpha": 5e-324}
    assert len(list(tmp_path.glob("case.*.npz"))) == (k == 600)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(format=3), "has format 3, and this release reads up to 2: upgrade"),
        (lambda file: file.pop("operands"), "missing required field `operands`"),
        (lambda file: file.update(op="conv"), "unknown op 'conv'"),
        (lambda file: file["dims"].update(k=5), "a has shape"),
        (lambda file: file["contract"].update(speed="fast"), "damaged"),
        (lambda file: file["operands"]["a"]["bits"].pop(), "does not suit its shape"),
        (lambda file: file["operands"]["a"].update(bits=["zz"]), "damaged"),
        (lambda file: file["operands"]["a"].update(shape=[10**6, 10**6]), "past the limit"),
        (lambda file: file["operands"]["a"]["layout"].update(pad=10**12), "past the limit"),
        (lambda file: file["operands"]["a"]["layout"].update(broadcast=[7]), "an axis that it lacks"),
    ],
)
def test_a_damaged_case_is_refused_by_its_cause(tmp_path, damage, message):
    file = json.loads(SMALL.read_text())
    damage(file)
    (tmp_path / "case.json").write_text(json.dumps(file))
    with pytest.raises(auditor.UsageError, match=message):
        load(tmp_path / "case.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_saved_again_by_a_windows_editor_is_the_same_case(tmp_path, encoding):
    (tmp_path / "case.json").write_text(SMALL.read_text(), encoding, newline="\r\n")
    assert load(tmp_path / "case.json").case.digest == load(SMALL).case.digest


def test_a_missing_or_pickled_npz_is_refused(tmp_path):
    copy = Path(shutil.copy(LARGE, tmp_path))
    with pytest.raises(auditor.UsageError, match="which is not beside it"):
        load(copy)
    np.savez(tmp_path / json.loads(copy.read_text())["npz"], a=np.array([print], object), x=np.array([print], object))
    with pytest.raises(auditor.UsageError, match="damaged"):
        load(copy)


def test_a_run_never_replaces_a_different_case_of_the_same_id(tmp_path):
    def audited(limit):
        def kernel(a, b):
            return a[:, :limit] @ b[:limit]

        return auditor.audit(auditor.target("gemm")(kernel), cases=60, seed=0, isolate=False, out=tmp_path).findings[0]

    first, second, third = audited(8), audited(16), audited(8)
    assert first.id == second.id and first.case == third.case != second.case
    assert [load(tmp_path / finding.case).case.dims["k"] for finding in (first, second)] == [9, 17]


def test_replay_can_try_another_contract_and_says_when_a_target_cannot_take_the_case():
    flushed = next((FORMAT_1 / "cases").glob("flushes-*.json"))
    assert auditor.replay(flushed, contract="fast-math", isolate=False).status == "fixed"
    narrow = auditor.target("gemm", limits={"k": (0, 4)})(lambda a, b: a @ b)
    outcome = auditor.replay(SMALL, target=narrow, isolate=False)
    assert (outcome.status, outcome.message) == ("cannot run", "<lambda> does not take k = 33")
