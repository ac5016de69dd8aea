"""What `auditor.op` and the keywords of `auditor.target` accept, and what they say of a mistake."""

import random

import numpy as np
import pytest

import auditor
from auditor import Tensor, UsageError
from auditor.ops.reference import reference_of


def audit(kernel, **options):
    return auditor.audit(kernel, **{"cases": 40, "seed": 0, "isolate": False, "device": "cpu"} | options)


def audit_itself(reference, **entries):
    return audit(auditor.target(auditor.op("numpy", **entries)(reference))(reference))


def test_a_reference_stays_callable_under_its_own_name():
    @auditor.op("numpy", x="n", factor=[2.0])
    def scale(x, factor=2.0):
        """Its own words."""
        return x * factor

    assert (scale.__name__, scale.__doc__, scale(3), scale(3, factor=4)) == ("scale", "Its own words.", 6, 12)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"x": "n"}, "its argument y is not declared"),
        ({"x": "n", "y": "n", "z": "n"}, "it has no argument z"),
        ({"x": "n", "y": []}, "y must be axes"),
        ({"x": "n", "y": [object()]}, "y must be axes"),
        ({"x": "n ...", "y": "n"}, '"..." may only come first'),
        ({"x": "2/n", "y": "n"}, "2/n"),
        ({"x": "n", "y": Tensor("n", dtype="float32", below="n")}, "indices must be integers"),
        ({"x": "n", "y": Tensor("n", also=[-1])}, "goes with below="),
        ({"x": "n", "y": Tensor("n", between=(1, 0))}, "between= must be"),
        ({"x": "n", "y": Tensor("n", dtype="float17")}, "float17"),
        ({"x": "n", "y": Tensor("n", make=lambda size: 0)}, "the make= of y takes size"),
        ({"x": "n", "y": Tensor("n", below="vocab")}, "below= names vocab, which is no tensor's axis"),
        ({"x": [1], "y": [2]}, "it declares no tensor"),
    ],
)
def test_a_mistaken_declaration_names_the_mistake_and_the_line(entries, message):
    with pytest.raises(UsageError, match=r"test_declaring.py, line \d+") as raised:
        auditor.op("numpy", **entries)(lambda x, y: x + y)
    assert message in str(raised.value)


def noisy(x):
    return x + np.random.default_rng().standard_normal(x.shape).astype(x.dtype)


def noisy_in_python(x):
    return x * random.random()


def seldom_noisy(x):
    return x * (np.random.default_rng().random(x.shape) > 0.05)


def branching(x):
    return x if x.sum() > 0 else -x


def failing(x):
    return x.no_such_method()


def transposed(x):
    return x + x.T


def with_no_rule(x):
    return np.linalg.svd(x)[1]


def returning_nothing(x):
    x + 1


@pytest.mark.parametrize(
    ("reference", "message", "lines_in"),
    [
        (noisy, "is random", 1),
        (noisy_in_python, "is random", 1),
        (seldom_noisy, "is random", 1),
        (failing, "no_such_method", 1),
        (transposed, "fails on the arguments that it declares", 1),
        (returning_nothing, "returns no numpy array", 0),
    ],
)
def test_a_reference_that_cannot_be_judged_gets_one_message_at_its_line(reference, message, lines_in):
    with pytest.raises(UsageError) as raised:
        audit_itself(reference, x="m n")
    assert message in str(raised.value)
    assert f"test_declaring.py, line {reference.__code__.co_firstlineno + lines_in}" in str(raised.value)


def test_a_reference_that_branches_on_its_data_is_followed():
    assert audit_itself(branching, x="m n").ok


def test_a_step_that_has_no_rule_is_named_with_its_line():
    line = with_no_rule.__code__.co_firstlineno + 1
    assert f"svd, which has no rule (test_declaring.py, line {line}" in str(audit_itself(with_no_rule, x="m n"))


def test_every_kind_of_entry_keeps_to_its_domain():
    seen = {"labels": set(), "ranks": set(), "modes": set()}

    @auditor.op(
        "numpy",
        x="... rows 2*half",
        labels=Tensor("rows", below="half", also=[-100]),
        shares=Tensor("half+1", dtype="float16", between=(0.25, 1)),
        keep=Tensor("rows", dtype="bool"),
        norms=Tensor("rows", make=lambda labels: np.abs(labels)),
        bias="",
        mode=["plain", None],
    )
    def everything(x, labels, shares, keep, norms, bias, mode):
        return np.where(keep, x[..., 0] * shares[labels.clip(0)], norms) + bias

    @auditor.target(everything)
    def kernel(x, labels, shares, keep, norms, bias, mode):
        half = len(shares) - 1
        assert x.shape[-2:] == (len(labels), 2 * half) and min(x.shape) > 0 and bias.shape == ()
        assert (labels.dtype, shares.dtype, keep.dtype) == (np.int64, np.float16, bool)
        assert ((labels == -100) | ((labels >= 0) & (labels < half))).all()
        assert ((shares >= 0.25) & (shares <= 1)).all() and (norms == np.abs(labels)).all()
        seen["ranks"].add(x.ndim), seen["modes"].add(mode)
        if len(labels) > 2 and half > 1 and len(set(labels.tolist())) == 1:
            seen["labels"].add({-100: "ignored", 0: "first", half - 1: "last"}.get(int(labels[0])))
        return everything(x, labels, shares, keep, norms, bias, mode)

    assert audit(kernel, cases=300).ok
    assert seen["labels"] >= {"ignored", "first", "last"}
    assert (seen["ranks"], seen["modes"]) == ({2, 3, 4, 5}, {"plain", None})


def test_a_case_on_which_the_reference_raises_is_declined():
    (result,) = audit_itself(lambda x: np.sort(x)[np.arange(2)], x="n").audits
    assert result.status == "pass" and 0 < result.declined < result.cases


def test_a_case_whose_indices_the_reference_refuses_is_declined():
    (result,) = audit_itself(lambda x, at: x[at], x="n", at=Tensor("m", dtype="int64")).audits
    assert not result.findings and any("below=" in reason for reason in result.profile.declines)


def test_a_dimension_is_empty_only_if_its_limits_say_so():
    double, sizes = auditor.op("numpy", x="m n")(lambda x: x + x), set()

    @auditor.target(double, limits={"m": (0, 4)})
    def kernel(x):
        sizes.add(x.shape)
        return x * 2

    assert audit(kernel, cases=150).ok
    assert (min(m for m, _ in sizes), min(n for _, n in sizes)) == (0, 1)


@auditor.op("numpy", x="rows n")
def square(x):
    return x * x


def squares_in_place(x):
    x *= x
    return x.copy()


def test_an_input_may_be_scratch_only_if_it_is_declared_so():
    assert audit(auditor.target(square, overwrites=["x"])(squares_in_place)).ok
    assert "memory" in {finding.kind for finding in audit(auditor.target(square)(squares_in_place)).findings}


def test_an_argument_that_the_reference_changes_is_an_output():
    @auditor.op("numpy", x="n", residual="n")
    def add_to(x, residual):
        residual += x
        return residual * 2

    @auditor.target(add_to)
    def forgets_to_store(x, residual):
        return (residual + x) * 2

    assert "wrong residual" in audit(forgets_to_store).findings[0].cause


def test_a_shape_of_the_targets_own_is_always_tried():
    @auditor.target(square, shapes=[{"rows": 3, "n": 1433}])
    def kernel(x):
        return x * x + (x.shape[1] == 1433)

    assert audit(kernel, cases=5).findings[0].dims["n"] == 1433


def test_a_finding_names_the_configuration_that_it_needs():
    @auditor.target(square, configs={"block": [64, 128]})
    def kernel(x, block):
        return x * x + (block == 128)

    (finding,) = audit(kernel).findings
    assert finding.needs == ["block = 128"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"overwrites": ["y"]}, "an input in overwrites must be one of x"),
        ({"shapes": [{"m": 3}]}, "a dimension in shapes must be one of rows, n"),
        ({"shapes": [{"n": 9}], "limits": {"n": (1, 8)}}, "rule out"),
        ({"configs": {"block": [64]}}, "so it must take that"),
        ({"configs": {"x": [64]}}, "already an argument"),
        ({"backward": True}, "auditor.grad"),
    ],
)
def test_a_mistaken_keyword_is_named(keywords, message):
    with pytest.raises(UsageError, match=message):
        auditor.target(square, **keywords)(squares_in_place)


def test_another_formula_makes_its_own_roundings_legal():
    def variance(x):
        return np.mean((x - np.mean(x)) ** 2)

    def in_one_pass(x):
        return np.mean(x * x) - np.mean(x) ** 2

    op, x = auditor.op("numpy", x="n")(variance), np.float32([4097, 4098, 4100])
    assert not auditor.check(op, in_one_pass(x), x)
    op.also(in_one_pass)
    assert auditor.check(op, in_one_pass(x), x)
    assert not auditor.check(op, np.float32(1000), x)


def test_a_formula_that_gives_other_values_is_refused():
    op, x = auditor.op("numpy", x="n")(lambda x: x + x), np.float32([1, 2])
    op.also(lambda x: x * 3)
    with pytest.raises(UsageError, match="other formula"):
        auditor.check(op, x * 3, x)


def test_a_reference_traces_alike_once_the_interpreter_has_specialised_it():
    @auditor.op("numpy", x="n")
    def doubled(x):
        out = np.zeros(len(x), np.float32)
        out[:] = 2 * x
        return out

    programs = [reference_of(doubled).program({"x": ((3,), "float32")}, {}) for _ in range(300)]
    assert len({each.steps for each in programs}) == 1


def test_labels_mostly_keep_off_masked_scores():
    @auditor.op("numpy", x="n rows", labels=Tensor("rows", below="n"))
    def loss(x, labels):
        top = x.max(axis=0)
        return top + np.log(np.exp(x - top).sum(axis=0)) - np.take_along_axis(x, labels[None], 0)[0]

    live = []

    @auditor.target(loss)
    def kernel(x, labels):
        mostly_masked = (np.isneginf(x).mean(axis=0) > 0.9) & np.isfinite(x).any(axis=0)
        live.extend(np.isfinite(np.take_along_axis(x, labels[None], 0)[0][mostly_masked]))
        return loss(x, labels)

    assert audit(kernel, cases=400).ok
    assert 0.6 < np.mean(live) < 1


def test_the_gradient_of_an_undeclared_function_says_what_to_do():
    with pytest.raises(UsageError, match="<lambda> is not an op yet: declare its arguments with @auditor"):
        auditor.grad(lambda x: x)
