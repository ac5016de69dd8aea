"""Arrays inside lists, dataclasses, caches and modules, and results as tests really hand them over."""

from dataclasses import dataclass

import pytest

import auditor

torch = pytest.importorskip("torch")
QUICK = {"cases": 40, "seed": 0, "isolate": False, "device": "cpu"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@dataclass
class Cache:
    keys: list
    scale: float


def scores(q, cache, dtype=torch.float32):
    return {"scores": [(q @ k.T * cache.scale).to(dtype) for k in cache.keys], "weights": None}


def second_unscaled(q, cache, dtype=torch.float32):
    return {"scores": [q @ cache.keys[0].T * cache.scale, q @ cache.keys[1].T], "weights": None}


def example():
    return torch.randn(3, 8), Cache([torch.randn(5, 8), torch.randn(7, 8)], 0.5), torch.float32


def test_a_wrong_part_of_a_nested_result_is_named_by_its_path():
    arguments = example()
    assert auditor.check(scores, scores(*arguments), *arguments)
    with pytest.raises(AssertionError, match=r"out\['scores'\]\[1\]"):
        auditor.assert_accurate(scores, second_unscaled(*arguments), *arguments)


def test_a_search_shrinks_nested_arguments_and_its_case_replays(tmp_path):
    assert auditor.audit(scores, reference=scores, example=example(), **QUICK).ok
    (finding,) = auditor.audit(second_unscaled, reference=scores, example=example(), out=tmp_path, **QUICK).findings
    assert set(finding.dims.values()) == {1}
    (case,) = (tmp_path / "cases").glob("*.json")
    assert "cache.keys[1]" in case.read_text()
    assert not auditor.replay(case, target=second_unscaled, isolate=False).ok
    assert auditor.replay(case, target=scores, isolate=False).ok


def test_strong_inputs_come_nested_as_the_example_is():
    for arguments in auditor.inputs(scores, example=example()):
        assert arguments.keys() == {"q", "cache", "dtype"} and arguments["cache"].scale == 0.5
        assert auditor.check(scores, scores(**arguments), **arguments)


def test_strong_inputs_leave_a_modules_parameters_alone():
    assert all(x.keys() == {"input"} for x in auditor.inputs(torch.nn.Linear(4, 6), example=torch.randn(3, 4)))


def test_a_write_to_a_cache_is_an_output():
    def append(cache, new):
        cache.keys[0][-1] = 2 * new

    def at_the_start(cache, new):
        cache.keys[0][0] = 2 * new

    arguments = Cache([torch.randn(5, 8)], 1.0), torch.randn(8)
    assert auditor.audit(append, reference=append, example=arguments, **QUICK).ok
    assert not auditor.audit(at_the_start, reference=append, example=arguments, **QUICK).ok


class Scaled(torch.nn.Module):
    def __init__(self, slope=1.0):
        super().__init__()
        self.weight, self.slope = torch.nn.Parameter(torch.ones(6)), slope

    def forward(self, x):
        return x * (self.weight.detach() + self.slope * (self.weight - self.weight.detach()))


def test_a_modules_parameters_have_gradients():
    options = {"reference": Scaled(), "example": torch.randn(3, 6), "backward": True, **QUICK}
    assert auditor.audit(Scaled(), **options).ok
    (finding,) = auditor.audit(Scaled(1.02), **options).findings
    assert "grad_module.weight" in str(finding)


def test_a_reference_may_scale_its_input_in_place():
    def logits(q, k):
        q *= 0.125
        return q @ k.T

    q, k = torch.randn(3, 8), torch.randn(5, 8)
    assert auditor.check(logits, q @ k.T / 8, q, k)
    assert auditor.audit(lambda q, k: q @ k.T / 8, reference=logits, example=(q, k), **QUICK).ok
    assert not auditor.check(logits, q @ k.T, q, k)


def test_a_kernel_may_round_what_its_reference_leaves_wide():
    def wide(x):
        return x.float().softmax(-1)

    x = torch.randn(9, 40).bfloat16()
    for result in (wide(x).bfloat16(), wide(x).bfloat16().float()):
        assert auditor.check(wide, result, x)
        assert not auditor.check(wide, (1.02 * result).bfloat16().to(result.dtype), x)
    assert auditor.audit(lambda x: wide(x).to(x.dtype), reference=wide, example=x, **QUICK).ok
    assert not auditor.audit(lambda x: (1.02 * wide(x)).to(x.dtype), reference=wide, example=x, **QUICK).ok


def test_the_gradient_of_a_loss_needs_no_incoming_one():
    @auditor.op(x="n", y="n")
    def loss(x, y):
        return (x - y).square().mean()

    x, y = torch.randn(20), torch.randn(20)
    assert auditor.check(auditor.grad(loss, of=["x"]), (x - y) / 10, x, y)
    assert not auditor.check(auditor.grad(loss, of=["x"]), (x - y) / 9.8, x, y)

    @auditor.target(auditor.grad(loss, of=["x"]), dtypes=["float32"])
    def fused(x, y):
        return (2 * (x - y).double() / len(x)).float()

    assert not [each for each in auditor.audit(fused, **QUICK).findings if each.severity == "wrong"]


def test_a_derived_tensor_has_a_gradient():
    @auditor.op(x="n", g=auditor.Tensor("n", make=lambda x: torch.nn.functional.logsigmoid(x)))
    def gated(x, g):
        return x * g.exp()

    @auditor.target(gated, dtypes=["float32"], backward=["g"])
    def doubled(x, g):
        return x * (2 * g - g.detach()).exp()

    assert "grad_g" in str(auditor.audit(doubled, **QUICK).findings)


def test_a_large_buffer_that_is_only_written_is_proved_on_a_patch():
    def fill(x, buffer):
        buffer.copy_((x * 3).exp())

    x = torch.randn(300, 2, 700, generator=torch.Generator().manual_seed(0))
    result = (x * 3).exp()
    assert auditor.check(fill, result, x, torch.zeros_like(x))
    result[200, 1, 5] *= 2
    assert auditor.check(fill, result, x, torch.zeros_like(x)).proved


def test_a_reference_may_take_no_array():
    def frequencies(width, theta):
        return 1 / theta ** (torch.arange(0, width, 2).float() / width)

    result = torch.exp(-torch.arange(0, 64, 2).double() / 64 * torch.tensor(1e4).double().log()).float()
    assert auditor.check(frequencies, result, 64, 1e4)
    assert not auditor.check(frequencies, 1.02 * result, 64, 1e4)
