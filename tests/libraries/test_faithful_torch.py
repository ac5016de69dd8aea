"""The program of a PyTorch reference is what it really does, and tracing it changes nothing of the caller's."""

import copy
import functools
import random

import numpy as np
import pytest

import auditor
from auditor.errors import UsageError
from auditor.ops import vetting
from auditor.targets.results import case_of_reference
from oracles.resident import Resident
from tests import strict

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

X, Y = (torch.randn(4, 6, generator=torch.Generator().manual_seed(seed)) for seed in (0, 1))


def program_of(reference, result, *arguments, **options):
    return case_of_reference(reference, result, arguments, {}, **options)[0].program


def assert_followed(reference, *arguments):
    result = reference(*arguments)
    assert strict.check(reference, result, *arguments)
    assert strict.check(reference, result * 1.2, *arguments).proved


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6))
        self.register_buffer("amax", torch.tensor(2.18))
        self.register_buffer("average", torch.ones(6))
        self.past, self.steps = [torch.zeros(1, 6)], 0

    def forward(self, x):
        self.amax, self.steps = x.abs().max(), self.steps + 1
        with torch.no_grad():
            self.layers[0].weight.clamp_(-0.2, 0.2)
        self.past.append(h := self.layers(x))
        self.average.mul_(0.5).add_(h[0])
        self.layers[0].bias.requires_grad_(False)
        return torch.cat(self.past)[-len(x) :] * self.average * self.steps


def state_of(module):
    tensors = module.state_dict(keep_vars=True)
    facts = {name: (id(x), x.tolist(), x._version, x.requires_grad, x.is_leaf) for name, x in tensors.items()}
    return facts, len(module.past), module.steps


def test_a_module_is_as_it_was_after_a_check():
    module = Stateful()
    before, result = state_of(module), copy.deepcopy(module)(X)
    assert strict.check(module, result, X)
    assert not strict.check(module, result * 1.01, X)
    assert state_of(module) == before
    assert module.average.untyped_storage().resizable()


def test_a_module_is_as_it_was_after_an_audit_in_this_process():
    module = Stateful()
    before = state_of(module)
    assert not auditor.audit(lambda x: x + 1, reference=module, example=X, cases=8, seed=0, isolate=False).ok
    assert state_of(module) == before


def test_a_module_is_as_it_was_after_a_refusal():
    module = Stateful()
    before = state_of(module)
    with pytest.raises(UsageError, match="is random"):
        strict.check(lambda x: F.dropout(module(x)), X, X)
    assert state_of(module) == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_module_is_as_it_was():
    module = torch.jit.script(nn.Sequential(nn.BatchNorm1d(6)))
    assert strict.check(lambda x: module(x).exp(), F.batch_norm(X, None, None, training=True).exp(), X)
    assert [x.abs().sum().item() for x in module.buffers()] == [0, 6, 0]


def test_a_compiled_module_is_followed():
    assert_followed(torch.compile(nn.Sequential(nn.Linear(6, 2), nn.Tanh()), backend="eager"), X)


def tiny_llama(attention):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, attn_implementation=attention, **sizes)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_decoding_step_is_judged_and_its_cache_does_not_grow(attention):
    model, ids = tiny_llama(attention), torch.arange(12)[None]
    with torch.no_grad():
        past = model(ids[:, :11]).past_key_values
        keys, logits = past.layers[0].keys, model(ids[:, 11:], past_key_values=copy.deepcopy(past)).logits

    def step(ids, past):
        return model(ids, past_key_values=past).logits

    assert strict.check(step, logits, ids[:, 11:], past)
    assert not strict.check(step, logits * 1.2, ids[:, 11:], past)
    assert past.get_seq_length() == 11 and past.layers[0].keys is keys


def test_a_table_that_is_kept_out_of_reach_gets_its_numbers():
    def tables():
        table = torch.arange(12.0).reshape(2, 6).cos()[1]
        while True:
            yield table

    kept = tables()
    assert strict.check(lambda x: x * next(kept), X * torch.arange(6.0, 12).cos(), X)
    assert torch.allclose(next(kept), torch.arange(6.0, 12).cos())


def test_a_cache_keeps_what_it_had_and_gains_nothing():
    table = functools.cache(lambda n: torch.arange(n).float().cos())
    earlier = table(2)
    assert strict.check(lambda x: x * table(6), X * torch.arange(6.0).cos(), X)
    assert table.cache_info().currsize == 1 and table(2) is earlier


class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result * 2 if func is torch.exp else result


def with_scale(tensor):
    tensor.scale = 1.003
    return tensor


def through_numpy(x):
    counts = torch.ones(6)
    counts.numpy()[2:] = 3
    return x * counts


def refilled(x):
    scratch = np.ones(6, np.float32)
    first = x * torch.from_numpy(scratch)
    scratch[:] = 5
    return first + torch.from_numpy(scratch)


def bumped(make):
    def reference(x):
        z = make(x)
        c = z.contiguous()
        c += 1
        z[1:].mul_(2)
        return z + c

    return reference


def autocast(function):
    return lambda *args: torch.autocast("cpu")(function)(*args).float()


FOLLOWED = {
    "a subclass": (lambda x: torch.exp(x).as_subclass(torch.Tensor) + 1, X.as_subclass(Doubling)),
    "a parameter": (lambda w: w * (2 if isinstance(w, nn.Parameter) else 3), nn.Parameter(X)),
    "an attribute": (lambda w: w * getattr(w, "scale", 1), with_scale(X.clone())),
    "identity": (lambda q, k: q * 2 if q is k else q * 3, X, X),
    "requires_grad": (lambda x: x * 2 if x.requires_grad else x * 3, X.clone().requires_grad_()),
    "that of a result": (lambda x: x * (x.exp().T.requires_grad + 2 * x.detach().requires_grad), nn.Parameter(X)),
    "a write through numpy": (through_numpy, X),
    "a write to a NumPy array": (refilled, X),
    "a transposed view": (bumped(lambda x: (x * 2).T), X),
    "a transposed result": (bumped(lambda x: x.T * 2), X),
    "that transposed again": (bumped(lambda x: (x.T * 2).T), X),
    "channels last": (bumped(lambda x: x.view(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)), X),
    "a write through its flat view": (lambda x: (z := x.T * 2, z.T.view(-1)[:7].zero_())[0], X),
    "a transposed argument": (lambda z: z.contiguous().add_(1) + z, X.T),
    "an argument with gaps": (lambda z: z.contiguous().add_(1)[1:, 1] + z[1:, 2] * z.stride(0), X[:, 1::2]),
    "merged axes with gaps": (lambda z: z.view(4, 2)[1:] * 2, X.view(2, 2, 6)[..., 2:4]),
    "einsum under autocast": (autocast(lambda x, y: torch.einsum("id,jd->ij", x, y)), X, Y),
    "tensordot under autocast": (autocast(lambda x, y: torch.tensordot(x, y, ([1], [1]))), X, Y),
    "a sum into a wider out": (lambda x: torch.sum(x, 0, out=torch.empty(6)), torch.full((2, 6), 6e4).half()),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_what_a_reference_can_ask_of_a_tensor_is_followed(name):
    assert_followed(*FOLLOWED[name])


def test_autocast_round_the_check_is_followed_and_keeps_no_stand_in():
    layer = nn.Linear(6, 3)
    with torch.autocast("cpu"):
        result = layer(X)
        assert strict.check(layer, result, X)
        assert layer(X).equal(result)


def test_a_subclass_with_its_own_operators_is_refused():
    with pytest.warns(UserWarning, match="prototype"):
        masked = torch.masked.masked_tensor(X, X > 0)
    with pytest.raises(UsageError, match="uses a MaskedTensor"):
        strict.check(lambda x: x + masked, X, X)


@pytest.mark.parametrize("register", ["register_full_backward_hook", "register_backward_hook"])
def test_a_backward_hook_leaves_only_its_gradient_measured(register):
    getattr(layer := nn.Tanh(), register)(lambda module, grads, _: (2 * grads[0],))
    x = X.clone().requires_grad_()
    assert strict.check(layer, X.tanh(), x)
    gradient, plain = auditor.grad(auditor.op(x="rows n")(lambda x: layer(x))), Y * (1 - X.tanh() ** 2)
    verdict = strict.check(gradient, 2 * plain, x, grad_output=Y)
    assert verdict and "has a backward hook" in verdict.untraced
    assert not strict.check(gradient, plain, x, grad_output=Y)


def test_what_is_not_followed_is_refused():
    with pytest.raises(UsageError, match="gives another out when it really runs"):
        strict.check(lambda x: x * 2 if x.is_leaf else x * 3, X * 2, nn.Parameter(X) * 1)


def test_a_defect_in_one_operator_is_a_rejection_and_not_a_refusal():
    reference, x = auditor.op(x="n")(lambda x: x.as_strided_scatter(x.new_ones(1), [1], [1])), X[0].clone()
    (own,) = torch.autograd.grad(reference(x.requires_grad_()), x, Y[0])
    right = Y[0] * (torch.arange(6) > 0)
    assert strict.check(auditor.grad(reference), right, x, grad_output=Y[0])
    assert strict.check(auditor.grad(reference), own, x, grad_output=Y[0]).ok == own.equal(right)


def test_a_repeated_check_runs_the_reference_once_and_copies_no_weight(monkeypatch):
    layer, counter = nn.Linear(6, 6), iter(range(100))

    def reference(x):
        next(counter)
        return layer(layer(x).relu())

    result = layer(layer(X).relu())
    first, runs = program_of(reference, result, X), next(counter)
    monkeypatch.delattr(vetting, "hashlib")
    second = program_of(reference, result, X)
    assert next(counter) == runs + 2 and second.steps is first.steps
    (weight,) = (x for x in second.constants if x.shape == (6, 6))
    assert weight.ctypes.data == layer.weight.data_ptr()


def test_a_changed_weight_or_attribute_is_never_stale():
    layer = nn.LayerNorm(6)
    for change in (lambda: layer.weight.data.mul_(2), lambda: setattr(layer, "eps", 0.5)):
        assert strict.check(layer, before := layer(X), X)
        change()
        assert strict.check(layer, layer(X), X) and not strict.check(layer, before, X)


def test_a_reference_that_turns_random_after_a_pass_is_refused():
    draw = [lambda: 0.5]

    def reference(x):
        return x * draw[0]()

    assert strict.check(reference, X / 2, X)
    draw[0] = random.random
    with pytest.raises(UsageError, match="is random"):
        strict.check(reference, X / 2, X)


def test_terabytes_on_another_device_are_traced_without_being_touched():
    size = 1 << 20
    layer, x = nn.Linear(size, size, bias=False, device="meta"), torch.empty(size, size, device="meta")

    def reference(x):
        return layer(x) * torch.ones(size, size, device=x.device).tril() + layer.weight.T * 2

    program = program_of(reference, x, x, read=lambda x: Resident(x, np.dtype("float32"), np.asarray))
    (weight,) = (x for x in program.constants if x.ndim)
    assert isinstance(weight, Resident) and weight.shape == (size, size)


def insisting(x, layer):
    assert x.is_cuda and x.device == layer.weight.device
    return layer(x) + torch.ones(6, device=x.device)


def under_autocast(x, layer):
    with torch.autocast("cuda", torch.bfloat16):
        return torch.einsum("id,jd->ij", layer(x), x).softmax(-1)


def making_tensors(x, layer):
    return layer(x.to("cuda")) * torch.arange(6, device="cuda") + torch.tensor([2.0], device=x.device)


@pytest.mark.gpu
@pytest.mark.parametrize("reference", [insisting, under_autocast, making_tensors])
def test_a_reference_on_a_gpu_is_followed_and_its_weights_stay_there(reference):
    x, layer = X.cuda() / 4, nn.Linear(6, 6).cuda()
    assert_followed(reference, x, layer)
    constants = program_of(reference, reference(x, layer), x, layer).constants
    assert any(isinstance(x, Resident) and x.array.data_ptr() == layer.weight.data_ptr() for x in constants)


@pytest.mark.gpu
def test_a_module_on_a_gpu_is_as_it_was():
    module = Stateful().cuda()
    module.past = [module.past[0].cuda()]
    before = state_of(module)
    assert strict.check(module, copy.deepcopy(module)(X.cuda()), X.cuda())
    assert state_of(module) == before
