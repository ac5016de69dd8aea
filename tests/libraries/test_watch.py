"""`auditor.watch`, on a small decoder of our own."""

import copy
import linecache
import math
import re
import shutil

import pytest

import auditor

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
TorchDispatchMode = torch.utils._python_dispatch.TorchDispatchMode

RANDOM = {"1.dropout", "bernoulli_", "native_dropout"}
compiles = pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
FORMATS = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(64) + 0.5)

    def forward(self, x):
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * self.weight).to(x.dtype)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out, self.scale, self.fused = nn.Linear(64, 192), nn.Linear(64, 64), 0.5, True

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        if self.fused:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=self.scale)
        else:
            later = torch.ones(x.shape[1], x.shape[1], device=x.device).triu(1).bool()
            mixed = ((q.float() @ k.float().mT * self.scale).masked_fill(later, -math.inf).softmax(-1) @ v.float()).to(
                x
            )
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention, self.dropout = Norm(), Attention(), nn.Dropout(0.0)
        self.mlp = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.dropout(self.mlp(x))


def decoder(dtype=torch.float32, device="cpu"):
    """A model, a trusted one with eager attention, and a batch."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 64), Block(), Block(), nn.Linear(64, 50)).to(device, dtype)
    trusted = copy.deepcopy(model)
    trusted[1].attention.fused = trusted[2].attention.fused = False
    return model, trusted, torch.randint(50, (2, 24), device=device)


def step(model, tokens):
    (loss := F.cross_entropy(model(tokens).float().flatten(0, 1), tokens.flatten())).backward()
    return loss


class Spoiling(TorchDispatchMode):
    """It makes the n-th call of an operator 2% too large, in its last column or everywhere."""

    def __init__(self, name, nth, columns=slice(None)):
        super().__init__()
        self.name, self.left, self.columns = name, nth, columns

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if re.fullmatch(self.name, func.__name__.partition(".")[0]):
            self.left -= 1
            if not self.left:
                (result[0] if isinstance(result, tuple) else result)[..., self.columns] *= 1.02
        return result


@FORMATS
@pytest.mark.parametrize("device", DEVICES)
def test_a_right_training_step_is_green_and_keeps_its_bits_and_random_numbers(dtype, device):
    def trained(watching):
        model, trusted, tokens = decoder(dtype, device)
        model[1].dropout.p = trusted[1].dropout.p = 0.1
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        with watching(model, trusted) as watched:
            for _ in range(2):
                step(model, tokens)
                optimizer.step()
        return watched, [*model.parameters(), torch.rand(3), torch.rand(3, device=device)]

    watched, ours = trained(lambda model, trusted: auditor.watch(model, trusted, seconds=math.inf))
    _, theirs = trained(lambda *_: torch.random.fork_rng(enabled=False))
    assert watched.ok and watched.first is None, watched
    assert all(map(torch.equal, ours, theirs))
    assert watched.result.modules.whole > 40 and watched.result.operators.sampled > 100
    assert "is random" in watched.result.unjudged["1.dropout"] and watched.result.unjudged.keys() <= RANDOM
    assert "data_ptr" not in vars(torch.Tensor) and nn.Module.__call__ is nn.Module._wrapped_call_impl


@FORMATS
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "nth", "module", "backward", "text"),
    [
        ("gelu", 2, "2.mlp.1", False, "return x + self.dropout"),
        ("_scaled_dot_product_.*(attention|cpu)", 1, "1.attention", False, "mixed = F.scaled"),
        ("_scaled_dot_product_.*_backward", 2, "1.attention", True, "mixed = F.scaled"),
        ("gelu_backward", 1, "2.mlp.1", True, "return x + self.dropout"),
    ],
)
def test_an_operator_that_is_2_percent_off_is_named_by_module_op_and_line(
    dtype, device, name, nth, module, backward, text
):
    model, _, tokens = decoder(dtype, device)
    with Spoiling(name, nth), auditor.watch(seconds=math.inf) as watched:
        step(model, tokens)
    first = watched.first
    assert (first.module, first.backward) == (module, backward) and re.fullmatch(name, first.op)
    assert text in linecache.getline(__file__, int(first.where.removeprefix("test_watch.py, line ")))
    assert {x.module for x in watched.result.red} == {module}


def test_a_sample_of_a_later_call_has_its_last_column():
    model, x = nn.Sequential(*(nn.Linear(512, 512) for _ in range(3))), torch.randn(300, 512)
    with torch.inference_mode(), Spoiling("linear", 3, slice(-1, None)), auditor.watch(model) as watched:
        model(x)
    assert watched.first.module == "2" and watched.result.operators.sampled == 1


def test_it_says_what_share_it_covered():
    model, _, tokens = decoder()
    with auditor.watch(model, seconds=0) as watched:
        for _ in range(5):
            step(model, tokens)
    counts = watched.result.operators
    assert counts.skipped > counts.whole > 20 and f"{counts.skipped:,} skipped for time" in str(watched)


class WithoutItsMean(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, grad: grad * 1.02)


def scaled(model):
    model[2].attention.scale *= 1.25


def rectified(model):
    model[1].mlp[1] = nn.ReLU()


def other_weights(model):
    model[2].norm.weight.data *= 1.02


def without_its_residual(model):
    model[2].forward = lambda x: model[2].dropout(model[2].mlp(x + model[2].attention(model[2].norm(x))))


def with_a_wrong_gradient(model):
    model[1].norm.register_forward_hook(lambda module, args, result: WithoutItsMean.apply(result))


@FORMATS
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("plant", "module"),
    [
        (scaled, "2.attention"),
        (rectified, "1.mlp.1"),
        (other_weights, "2.norm"),
        (without_its_residual, "2"),
        (with_a_wrong_gradient, "1.norm"),
    ],
)
def test_the_innermost_wrong_module_is_the_only_one_named(dtype, device, plant, module):
    model, trusted, tokens = decoder(dtype, device)
    plant(model)
    with auditor.watch(model, reference=trusted, seconds=0) as watched:
        step(model, tokens)
    assert [(x.module, x.backward) for x in watched.result.red] == [(module, plant is with_a_wrong_gradient)], watched
    assert ("its weight is not the trusted module's" in watched.first.text) == (plant is other_weights)


@pytest.mark.parametrize("device", DEVICES)
def test_a_trusted_model_may_be_wider_and_on_the_host_and_the_model_under_autocast(device):
    model, trusted, tokens = decoder(device=device)
    with auditor.watch(model, reference=trusted.cpu(), seconds=0) as watched:
        with torch.autocast(device, torch.bfloat16):
            loss = model(tokens).float().square().mean()
        loss.backward()
    assert watched.ok and not watched.result.unjudged, watched
    with auditor.watch(model.bfloat16(), reference=trusted, seconds=0) as watched:
        step(model, tokens)
    assert watched.ok and not watched.result.unjudged, watched


@pytest.mark.parametrize("plant", [scaled, with_a_wrong_gradient])
def test_a_wrong_call_replays_without_the_model_and_is_searched(plant, tmp_path):
    model, trusted, tokens = decoder()
    plant(model)
    with auditor.watch(model, trusted, seconds=0, out=tmp_path) as watched:
        step(model, tokens)
    (case,) = (tmp_path / "calls").glob("*.json")
    assert str(case) in watched.first.commands["replay"] and watched.first.commands["search"] in str(watched)
    assert auditor.replay(case).status == "still failing"
    assert [x.severity for x in watched.search(cases=12, seed=0, device="cpu").findings][:1] == ["wrong"]
    page = (tmp_path / "watch.html").read_text()
    assert page.count('<circle class="over"') == 1 and page.count('<circle class="forward"') > 8


class Logarithm(nn.Module):
    def __init__(self, masked):
        super().__init__()
        self.masked = masked

    def forward(self, x):
        return torch.where(x > 0, x.log(), 0) if self.masked else x.log()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("masked", [False, True])
def test_the_first_nan_is_red_unless_it_is_masked_out(device, masked):
    model = nn.Sequential(nn.Linear(8, 8), Logarithm(masked), nn.Linear(8, 8)).to(device)
    with auditor.watch(model) as watched:
        model(torch.randn(4, 8, device=device)).argmax()
    (found,) = watched.findings
    assert (found.module, found.op, found.is_nan, watched.ok) == ("1", "log", True, masked)


def test_a_nan_in_a_weight_or_in_a_gradient_is_told_apart():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    with auditor.watch(model) as watched:
        (model(torch.randn(4, 8)) * 0).sqrt().sum().backward()
    assert watched.first.backward and "+Inf" in watched.first.text
    model[1].weight.data[3, 3] = math.nan
    with auditor.watch(model) as watched:
        model(torch.randn(4, 8))
    assert watched.first.module == "1" and "no watched call made" in watched.first.text


@pytest.mark.parametrize("device", DEVICES)
@compiles
def test_a_compiled_module_stays_compiled_and_is_held_to_its_source(device):
    class Skewed(nn.Module):
        error = 0.0

        def forward(self, x):
            return x.sin() * x * (1 + self.error * torch.compiler.is_compiling())

    torch.compiler.reset()
    model, x = nn.Sequential(nn.Linear(64, 64), torch.compile(Skewed())).to(device), torch.randn(16, 64, device=device)
    expected = model(x)
    with auditor.watch(model) as watched, torch.compiler.set_stance("fail_on_recompile"):
        (got := model(x)).sum().backward()
    assert watched.ok and got.equal(expected) and watched.result.modules.whole == 1 and not watched.result.unjudged, (
        watched
    )
    model[1].error = 0.02
    with auditor.watch(model) as watched:
        model(x)
    assert (watched.first.module, watched.first.op) == ("1", "compiled Skewed")


@compiles
def test_a_fault_inside_a_compiled_model_is_named_by_its_module():
    torch.compiler.reset()
    model, trusted, tokens = decoder()
    model, trusted = model[:2], trusted[:2]
    model[1].attention.scale *= 1.25
    compiled = torch.compile(model)
    with torch.no_grad(), auditor.watch(compiled, reference=trusted) as watched:
        compiled(tokens)
    assert [x.module for x in watched.result.red] == ["_orig_mod.1.attention"], watched
    assert not any(x._forward_hooks for x in model.modules())


@pytest.mark.parametrize("device", DEVICES)
@FORMATS
def test_a_convolutional_step_is_judged_whole(device, dtype):
    layers = (
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2),
        nn.Conv2d(8, 8, 1),
    )
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2)).to(device, dtype)
    x = torch.randn(4, 3, 32, 32, device=device, dtype=dtype)
    with auditor.watch(model) as watched:
        model(x).square().sum().backward()
    assert watched.ok and not watched.result.unjudged and model[1].num_batches_tracked == 1, watched
    with Spoiling("convolution_backward", 1), auditor.watch(model) as watched:
        model(x).square().sum().backward()
    assert (watched.first.module, watched.first.backward) == ("5", True)


def test_what_it_cannot_judge_is_listed_and_bad_arguments_are_named():
    @torch.library.custom_op("watched::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    with auditor.watch() as watched:
        twice(torch.ones(3))
    assert str(watched).startswith("Nothing was judged") and "Not judged: watched.twice" in str(watched)
    with pytest.raises(auditor.UsageError, match=r"must be a torch\.nn\.Module"):
        auditor.watch(len)
    with pytest.raises(auditor.UsageError, match="no wrong call"):
        watched.search()


def test_an_operand_that_is_also_the_destination_is_judged_as_it_was():
    total, a = torch.randn(2, 32, 32)
    with auditor.watch() as watched:
        torch.addmm(total, a, a, out=total)
    assert watched.ok and watched.result.operators.whole == 1, watched


@pytest.mark.parametrize(
    ("name", "options"),
    [("flash", (0.0, True)), ("efficient", (None, True, 0.0, True)), ("cudnn", (None, True, 0.0, True))],
)
def test_each_fused_attention_of_a_gpu_is_traced_as_attention(name, options):
    def fused(q, k, v):
        return getattr(torch.ops.aten, f"_scaled_dot_product_{name}_attention")(q, k, v, *options)[0]

    q, k, v = torch.randn(3, 1, 2, 8, 16)
    right = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert auditor.check(fused, right, q, k, v) and not auditor.check(fused, right * 1.02, q, k, v)


@pytest.mark.parametrize(("first", "second"), [((24, 16), (3, 16, 8)), ((3, 8, 16), (16, 24)), ((8, 24), (24, 16))])
def test_a_grouped_product_is_traced(first, second):
    a, b, ends = torch.randn(first), torch.randn(second), torch.tensor([8, 8, 24], dtype=torch.int32)

    def grouped(a, b, ends):
        return torch._grouped_mm(a, b, ends)

    right, wrong = (auditor.check(grouped, grouped(a, b, ends) * scale, a, b, ends) for scale in (1, 1.02))
    assert right.ok and not right.untraced and not wrong.ok


def test_a_module_that_cannot_be_judged_is_still_wrong_if_it_is_far_off():
    class Opaque(nn.Module):
        scale = 1.0

        def forward(self, x):
            assert x.data_ptr()
            return x * self.scale

    model, trusted = nn.Sequential(Opaque()), nn.Sequential(Opaque())
    for model[0].scale, ok in ((1.000001, True), (1.02, False)):
        with auditor.watch(model, trusted) as watched:
            model(torch.randn(1 << 21))
        assert watched.ok == ok and "0" in watched.result.unjudged
    assert "by 2% of the norm" in watched.first.text
