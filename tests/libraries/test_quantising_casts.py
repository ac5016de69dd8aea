"""A cast to 8 bits or fewer is the operation itself."""

import pytest

import auditor
from auditor import Contract

torch = pytest.importorskip("torch")

F8 = torch.float8_e4m3fn
SKIPPING = Contract(skip_casts=True)
RED = ("wrong", "precision")


def normal(*shape, dtype=torch.bfloat16, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def fake(x):
    return x.to(F8).to(x.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(4, 16), (512, 1024)])
def test_the_identity_is_red_with_a_line_that_accepts_it(shape, dtype):
    x = normal(*shape, dtype=dtype)
    assert auditor.check(fake, fake(x), x).severity is None
    assert auditor.check(fake, fake(x) * 1.02, x).severity in RED
    with pytest.raises(AssertionError, match=r"(?s)skips the cast to float8_e4m3fn.*Contract\(skip_casts=True\)"):
        auditor.assert_accurate(fake, x.clone(), x)
    for got in (x.clone(), fake(x)):
        assert auditor.check(fake, got, x, contract=SKIPPING).severity is None
    assert not auditor.check(fake, x * 1.2, x, contract=SKIPPING)


def test_an_audit_names_the_skipped_cast():
    target = auditor.target(auditor.op(x="rows hidden")(fake), dtypes=["float32"], magnitudes=(0, 256))
    finding, *_ = auditor.audit(target(lambda x: x.clone()), cases=30, seed=0, isolate=False).findings
    assert finding.severity in RED and finding.accept == SKIPPING.declaration()


@pytest.mark.parametrize("rows", [4, 2048])
def test_a_scale_is_rounded_before_it_divides(rows):
    def quantiser(x, divide=lambda x, exact, rounded: x / rounded):
        scale = (exact := x.float().abs().amax(-1, keepdim=True) / 127).mul(64).to(F8)
        return divide(x.float(), exact, scale.float() / 64).round().clamp(-127, 127).to(torch.int8), scale

    x = normal(rows, 64)
    assert auditor.check(quantiser, quantiser(x, lambda x, exact, rounded: x * (1 / rounded)), x).severity is None
    assert auditor.check(quantiser, quantiser(x, lambda x, exact, rounded: x / exact), x).severity in RED


@pytest.mark.parametrize("peak", [1.0, 4.0, 2.0**-9])
@pytest.mark.parametrize("whole", [torch.ceil, torch.floor])
def test_the_logarithm_of_a_power_of_two_is_whole(peak, whole):
    def scale(x):
        return torch.exp2(whole(torch.log2(x.abs().amax(-1))))

    x = torch.tensor([[0.3, -1.0], [0.1, 0.7]]) * peak
    assert auditor.check(scale, scale(x), x).severity is None
    for factor in (2, 0.5):
        assert auditor.check(scale, scale(x) * torch.tensor([factor, 1]), x).severity in RED


def test_a_logarithm_that_is_not_rounded_to_a_whole_number_may_err():
    x = torch.tensor([1.0, 8.0])
    assert auditor.check(torch.log2, torch.tensor([0, 3 - 2.0**-22]), x).severity is None


def test_a_gradient_need_not_be_rounded_on_its_way_through_a_cast():
    x, seed = normal(4, 16), normal(4, 16, seed=1)
    for got in (seed.clone(), fake(seed)):
        assert auditor.check(auditor.grad(auditor.op(x="m n")(fake)), got, x, grad_output=seed).severity is None


def blocks(x, how):
    x = x.float().unflatten(-1, (-1, 128))
    peaks = x.abs().amax(-1, keepdim=True).clamp(min=1e-12)
    scaled = x * (448 / peaks) if how == "reciprocal" else x / (peaks / 448)
    scaled = {"ties up": scaled * (1 + 2.0**-22), "ties down": scaled * (1 - 2.0**-22)}.get(how, scaled)
    return (scaled.clamp(-448, 448).to(F8).float() * (peaks / 448)).flatten(-2)


def mlp(x, up, down, how=""):
    def linear(x, weight):
        return (blocks(x, how) @ blocks(weight, how).T).to(torch.float32 if how == "fused" else torch.bfloat16)

    gate, value = linear(x, up).chunk(2, -1)
    return linear(torch.nn.functional.silu(gate) * value, down).bfloat16()


@pytest.fixture
def layer():
    return normal(32, 256), normal(512, 256, seed=3) / 16, normal(128, 256, seed=2) / 16


@pytest.mark.parametrize("how", ["", "fused", "reciprocal", "ties up", "ties down"])
def test_a_right_chain_of_casts_and_products_passes(layer, how):
    assert auditor.check(mlp, mlp(*layer, how), *layer).severity is None


@pytest.mark.parametrize("factor", [1.05, 0.95, 1.03])
def test_a_chain_of_casts_and_products_is_told_from_one_that_is_a_little_off(layer, factor):
    assert auditor.check(mlp, mlp(*layer) * factor, *layer).severity in RED
