import re
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest

import auditor
from auditor.targets.choices import contract_of
from auditor.targets.declare import declaration_of
from auditor.targets.loading import load


def declared(function=lambda a, b: a @ b, op="gemm", **keywords):
    return declaration_of(auditor.target(op, **keywords)(function)).target


def test_the_function_stays_callable_and_an_unknown_parameter_keeps_its_default():
    @auditor.target("gemm")
    def kernel(a, b, /, block=4):
        """Its own words."""
        return a @ b * (block // 4)

    assert (kernel(np.eye(2), np.eye(2), block=8)[0, 0], kernel.__doc__) == (2, "Its own words.")
    assert auditor.audit(kernel, cases=10, isolate=False).ok


def test_formats_go_by_name_alias_dtype_or_mapping():
    mixed = {"a": "f8_r", "b": "bf8", "out": "bf16"}
    target = declared(dtypes=["f16_r", np.float64, ml_dtypes.bfloat16, np.dtype("int8"), mixed])
    labels = ["float16", "float64", "bfloat16", "int8", "a=float8_e4m3fn,b=float8_e5m2,out=bfloat16"]
    assert list(target.dtypes) == labels
    assert target.dtypes["int8"]["out"] == "int32"
    assert target.formats_for(labels[-1])[0] == labels[-1]


def test_one_format_needs_no_list():
    target = declared(dtypes="f32", other_dtypes="f16")
    assert (list(target.dtypes), target.other_dtypes) == (["float32"], ("float16",))


def test_a_contract_may_differ_by_format():
    target = declared(dtypes=["float32", "float16"], contract={"f32_r": "tf32"})
    assert [str(target.contract_for(formats)) for formats in target.dtypes.values()] == ["tf32", "ieee"]


@pytest.mark.parametrize(
    "text",
    ["accumulate=float16", "accumulate='f16'", 'Contract(accumulate="float16")', "contract=Contract(accumulate='h')"],
)
def test_a_contract_can_be_pasted_as_text(text):
    assert contract_of(text) == auditor.Contract(accumulate="float16")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"op": "conv"}, "unknown op 'conv'"),
        ({"function": lambda a, b, tile: 0}, "gemm has no parameter 'tile'"),
        ({"function": lambda a, b, ldb: 0}, "belongs to the BLAS form"),
        ({"function": lambda a: 0}, "it lacks b"),
        ({"function": lambda a, b, beta: 0}, "must also take the output c"),
        ({"function": lambda a, b, c: 0, "arrays": "jax"}, "cannot be written to"),
        ({"dtypes": ["float17"]}, "unknown format 'float17'"),
        ({"dtypes": "float16,float32"}, "give several one by one"),
        ({"dtypes": []}, "dtypes is empty"),
        ({"dtypes": ["tf32"]}, "tf32 is not a format of arrays"),
        ({"dtypes": ["float8_e8m0fnu"]}, "cannot be an output"),
        ({"dtypes": [{"a": "int8", "b": "float32"}]}, "do not mix"),
        ({"dtypes": [{"a": "float16"}]}, "takes formats for a, b"),
        ({"op": "softmax", "function": lambda x: x, "dtypes": ["complex64"]}, "not complex64"),
        ({"arrays": "tensorflow"}, "arrays must be one of"),
        ({"layouts": {"x": "any"}}, "an operand in layouts"),
        ({"limits": {"q": (1, 2)}}, "a dimension must be one of m, n, k"),
        ({"limits": {"k": 256}}, "must be two integers"),
        ({"limits": {"k": (1, 7)}, "multiple_of": {"k": 8}}, "no size of k"),
        ({"align": 24}, "power of two"),
        ({"contract": "loose"}, "unknown contract 'loose'"),
        ({"contract": "accumulate=__import__('os')"}, "cannot read the contract"),
    ],
)
def test_a_bad_declaration_names_its_cause(keywords, message):
    with pytest.raises(auditor.UsageError, match=re.escape(message)):
        declared(**keywords)


def test_a_closure_runs_isolated_unless_it_cannot_be_sent():
    lock = threading.Lock()
    assert auditor.audit(auditor.target("gemm")(lambda a, b: a @ b), cases=2).ok
    with pytest.raises(auditor.UsageError, match="isolate=False"):
        auditor.audit(auditor.target("gemm")(lambda a, b: lock and a @ b), cases=1)
    with pytest.raises(auditor.UsageError, match="is not decorated"):
        auditor.audit(lambda a, b: a @ b, cases=1)


def test_a_script_can_audit_its_own_kernel_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text("""
import auditor

@auditor.target("gemv")
def kernel(a, x):
    return a @ x

print(auditor.audit(kernel, cases=10).audits[0].status)
""")
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "pass\n"


@pytest.mark.parametrize(
    ("package", "init", "line"),
    [("reexports", "from .kernels import kernel", "from .tiles import TILE"), ("broken", "import no_such_module", "")],
)
def test_a_file_in_a_package_loads_whatever_the_package_imports(tmp_path, monkeypatch, package, init, line):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder := tmp_path / package).mkdir()
    (folder / "__init__.py").write_text(init)
    (folder / "tiles.py").write_text("TILE = 8")
    (folder / "kernels.py").write_text(f"import auditor\n{line}\nkernel = auditor.target('gemv')(lambda a, x: a @ x)")
    (declaration,) = load(str(folder / "kernels.py"))
    assert declaration.function.__module__ == f"{package}.kernels"


def test_a_files_own_error_is_not_hidden_by_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder := tmp_path / "mistyped").mkdir()
    (folder / "__init__.py").write_text("TILE = 8\nfrom .kernels import kernel")
    (folder / "kernels.py").write_text("from . import TILE\nTILES")
    with pytest.raises(auditor.UsageError, match=r"NameError.*kernels.py, line 2"):
        load(str(folder / "kernels.py"))


@pytest.mark.parametrize(
    ("source", "message"),
    [("kernels.py:my_gemm", "two colons: kernels.py::my_gemm"), ("numpy", "Did you mean 'numpy.*'?")],
)
def test_a_nearly_right_target_is_corrected(monkeypatch, source, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(auditor.UsageError, match=re.escape(message)):
        load(source)
