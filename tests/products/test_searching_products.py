"""Kernels of fused and quantised products: what they are given, and what the search makes of them."""

import inspect

import numpy as np
import pytest

import auditor
from auditor.errors import UsageError
from auditor.targets.declare import declaration_of
from tests.products import quantised


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 120, "seed": 0, "isolate": False, "device": "cpu"} | options)


def name(kernel):
    return kernel.__name__


@pytest.mark.parametrize("kernel", quantised.CORRECT, ids=name)
def test_a_correct_kernel_passes_and_is_constrained(kernel):
    result = audit(kernel)
    assert not result.findings and min(each.constrained for each in result.audits) > 0.9


@pytest.mark.parametrize("kernel", quantised.FAULTY, ids=name)
def test_a_fault_is_found_and_is_offered_no_contract(kernel):
    findings = audit(kernel).findings
    assert "wrong" in {each.severity for each in findings} and not any(each.accept for each in findings)


def test_a_wrong_block_scale_shrinks_to_the_first_size_that_shows_it_and_replays(tmp_path):
    (finding,) = audit(quantised.short_block_takes_the_scale_before, out=tmp_path).findings
    assert finding.dims == {"m": 1, "n": 1, "k": 17}
    (case,) = (tmp_path / "cases").glob("*.json")
    assert not auditor.replay(case, target=quantised.short_block_takes_the_scale_before, isolate=False).ok
    assert auditor.replay(case, target=quantised.blocks_scaled_last, isolate=False).ok


def given(function, **keywords):
    """The arguments of a kernel at m = 5, n = 130 and k = 258, as their shapes and formats."""
    seen = {}

    def kernel(**arguments):
        if arguments["a"].shape[0] == 5:
            seen.update({name: (x.shape, x.dtype.name) for name, x in arguments.items() if hasattr(x, "shape")})
        raise auditor.Unsupported

    kernel.__signature__ = inspect.signature(function)
    audit(auditor.target("gemm", shapes=[{"m": 5, "n": 130, "k": 258}], **keywords)(kernel), cases=1)
    return seen


@pytest.mark.parametrize(
    ("scales", "of_a", "of_b", "fmt"),
    [
        ("tensor", (1,), (1,), "float32"),
        ({"b": "row"}, (1,), (130,), "float32"),
        ("block", (5, 3), (3, 2), "float32"),
        ("1x128", (5, 3), (3, 130), "float32"),
        ("mx", (5, 9), (9, 130), "float8_e8m0fnu"),
        ("nvfp4", (5, 17), (17, 130), "float8_e4m3fn"),
    ],
)
def test_scales_have_the_shape_and_format_of_their_recipe(scales, of_a, of_b, fmt):
    seen = given(lambda a, b, scale_a, scale_b: None, scales=scales)
    assert (seen["scale_a"], seen["scale_b"]) == ((of_a, fmt), (of_b, fmt))


@pytest.mark.parametrize(("packed", "b"), [(True, ((129, 130), "uint8")), (None, ((258, 130), "int8"))])
def test_four_bit_integers_come_in_pairs_or_as_bytes(packed, b):
    seen = given(lambda a, b, zero_b: None, dtypes=[{"a": "float16", "b": "int4"}], packed=packed)
    assert seen == {"a": ((5, 258), "float16"), "b": b, "zero_b": ((1,), "int8")}


def test_a_parameter_that_has_a_default_keeps_it_unless_the_options_name_it():
    def kernel(a, b, bias=None, activation="mine", zero_a=0):
        return a @ b

    assert declaration_of(auditor.target("gemm")(kernel)).target.parameters == ("a", "b")
    assert declaration_of(auditor.target("gemm", options={"bias": "m"})(kernel)).target.parameters == ("a", "b", "bias")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scales": "128"}, 'a tile such as "1x128"'),
        ({"scales": {"c": "row"}}, "scales go by operand"),
        ({"options": {"activation": "tanh"}}, "activation must be one of None, relu"),
        ({"options": {"scale_b": "m"}}, "the axes of scale_b may be k and n"),
        ({"options": {"bias": "n"}}, "options describes bias, so it must take that"),
        ({"options": {"eps": 1}}, "options has 'eps'"),
        ({"dtypes": ["int8"]}, "need a real floating-point output: declare out_dtype"),
    ],
)
def test_a_mistaken_declaration_names_its_cause(keywords, message):
    with pytest.raises(UsageError, match=message):
        auditor.target("gemm", **keywords)(lambda a, b, scale_b: np.zeros(1))
