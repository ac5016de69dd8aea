"""Faults for SmolLM2, a decoder with RMS norms, rotary positions and grouped-query attention."""

from functools import cache

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

from .planting import bind, collector, heads, merge

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOADER = AutoModelForCausalLM
TOKENS = 32
TEXT = (
    "The ferry left the harbour shortly after dawn, carrying two lorries, a crate of hens and a dozen sleepy "
    "passengers. By the time it reached the island, the fog had lifted and the baker was already waiting on the pier. "
    "She had run out of flour on Tuesday, and the whole village had been living on potatoes ever since. "
    "Good bread needs little more than water, salt and patience, but the dough must rest in a warm place until it has "
    "doubled in size. While it rose, her brother walked up the hill to repair the roof of the school. "
    "Inside, the teacher was explaining why the tide comes in twice a day. The moon pulls on the oceans, he said, and "
    "the earth turns slowly beneath them. One of the children asked whether the fish could feel it too. "
    "Nobody knew the answer, so they agreed to write a letter to the university and send it with the evening boat."
)

FAULTS = []
fault = collector("language", FAULTS)


@cache
def tokens():
    """Give the token ids of the text."""
    return tuple(AutoTokenizer.from_pretrained(CHECKPOINT)(TEXT).input_ids)


def loss(model, seed):
    """Give the next-token loss on two passages of the text, chosen by the seed."""
    passages = torch.tensor(tokens()).unfold(0, TOKENS, 1)
    chosen = torch.randperm(len(passages), generator=torch.Generator().manual_seed(seed))[:2]
    ids = passages[chosen].to(model.device)
    return model(input_ids=ids, labels=ids, use_cache=False).loss


def rotate(x, cos, sin):
    """Turn each channel of a head's first half together with its partner in the second half."""
    a, b = x.chunk(2, -1)
    cos, sin = (table[:, None, :, : a.shape[-1]] for table in (cos, sin))
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def share(x, groups):
    """Give each key or value head to a run of neighbouring query heads."""
    return x.repeat_interleave(groups, 1)


def swap_attention(module, turn_query=rotate, turn_key=rotate, share=share, ahead=0):
    """Bind a causal attention for unpadded, uncached batches that is right unless one of its steps is replaced."""

    def forward(self, hidden_states, position_embeddings, **_):
        q, k, v = heads(self, hidden_states)
        q, k = turn_query(q, *position_embeddings), turn_key(k, *position_embeddings)
        k, v = share(k, self.num_key_value_groups), share(v, self.num_key_value_groups)
        visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril(ahead)
        return merge(self, functional.scaled_dot_product_attention(q, k, v, visible, scale=self.scaling))

    bind(module, forward)


@fault("norm", "model.layers.0.input_layernorm")
def rms_eps_too_large(module):
    """The eps is 1e-3 instead of 1e-5."""
    module.variance_epsilon = 1e-3


@fault("norm", "model.layers.14.post_attention_layernorm")
def rms_sum_drops_tail(module):
    """The sum of squares covers one block of 512 channels and misses the last 64."""

    def forward(self, x):
        wide = x.float()
        mean_square = wide[..., :512].square().sum(-1, keepdim=True) / x.shape[-1]
        return (wide / (mean_square + self.variance_epsilon).sqrt()).to(x.dtype) * self.weight

    bind(module, forward)


@fault("norm", "model.layers.26.input_layernorm")
def rms_subtracts_mean(module):
    """A layer norm, which subtracts the mean, stands in for the RMS norm."""
    norm = torch.nn.LayerNorm(module.weight.shape, eps=module.variance_epsilon, bias=False)
    norm.weight = module.weight
    return norm


@fault("rotary", "model.rotary_emb")
def rotary_default_base(module):
    """The frequencies come from the usual base of 10,000 instead of this model's 100,000."""
    count = len(module.inv_freq)
    module.inv_freq = (10_000.0 ** (-torch.arange(count) / count)).to(module.inv_freq)


@fault("rotary", "model.rotary_emb")
def rotary_angles_in_bfloat16(module):
    """The angles are multiplied out in bfloat16 before their cosines and sines are taken."""

    def forward(self, x, position_ids):
        angles = (position_ids.bfloat16().unsqueeze(-1) * self.inv_freq.bfloat16()).float().tile(2)
        return angles.cos().to(x.dtype), angles.sin().to(x.dtype)

    bind(module, forward)


@fault("rotary", "model.layers.3.self_attn")
def rotary_pairs_neighbours(module):
    """Neighbouring channels are turned together instead of channels half a head apart."""

    def turn(x, cos, sin):
        return rotate(torch.cat([x[..., 0::2], x[..., 1::2]], -1), cos, sin)

    swap_attention(module, turn_query=turn, turn_key=turn)


@fault("rotary", "model.layers.12.self_attn")
def rotary_keys_one_late(module):
    """Each key after the first is turned by the angle of the position before it."""

    def turn(x, cos, sin):
        return rotate(x, *(torch.cat([table[:, :1], table[:, :-1]], 1) for table in (cos, sin)))

    swap_attention(module, turn_key=turn)


@fault("rotary", "model.layers.19.self_attn")
def rotary_drops_slow_pairs(module):
    """Only the first 16 of the 32 channel pairs are turned."""

    def turn(x, cos, sin):
        turned = torch.arange(x.shape[-1], device=x.device) % 32 < 16
        return torch.where(turned, rotate(x, cos, sin), x)

    swap_attention(module, turn_query=turn, turn_key=turn)


@fault("rotary", "model.layers.27.self_attn")
def rotary_turns_backwards(module):
    """The sine has the wrong sign, so queries and keys are turned the other way."""
    forward = type(module).forward

    def backwards(self, hidden_states, position_embeddings, **kwargs):
        cos, sin = position_embeddings
        return forward(self, hidden_states, position_embeddings=(cos, -sin), **kwargs)

    bind(module, backwards)


@fault("attention", "model.layers.6.self_attn")
def mask_sees_next_token(module):
    """The causal mask is off by one, so each token sees the next."""
    swap_attention(module, ahead=1)


@fault("attention", "model.layers.16.self_attn")
def key_heads_tiled(module):
    """The key and value heads are shared in the order 0 1 2 0 1 2 instead of 0 0 0 1 1 1."""
    swap_attention(module, share=lambda x, groups: x.repeat(1, groups, 1, 1))


@fault("attention", "model.layers.23.self_attn")
def scale_from_padded_head(module):
    """The scores are scaled for a head padded to 72 channels instead of the true 64."""
    module.scaling = 72**-0.5


@fault("activation", "model.layers.1.mlp.act_fn")
def gelu_for_silu(module):
    """A GELU stands in for the SiLU."""
    return torch.nn.GELU()


@fault("activation", "model.layers.13.mlp")
def gate_and_up_swapped(module):
    """The activation is applied to the up projection instead of the gate."""
    bind(module, lambda self, x: self.down_proj(self.gate_proj(x) * self.act_fn(self.up_proj(x))))


@fault("activation", "model.layers.24.mlp.act_fn")
def silu_with_hard_sigmoid(module):
    """The sigmoid in the SiLU is replaced by its piecewise linear approximation."""
    bind(module, lambda self, x: x * functional.hardsigmoid(x))


@fault("gradient", "model.layers.4.post_attention_layernorm")
def rms_statistic_detached(module):
    """The reciprocal root mean square is detached, so the input gradient lacks its term."""

    def forward(self, x):
        wide = x.float()
        scale = (wide.detach().square().mean(-1, keepdim=True) + self.variance_epsilon).rsqrt()
        return (wide * scale).to(x.dtype) * self.weight

    bind(module, forward)


class ShortSilu(torch.autograd.Function):
    """A SiLU whose backward pass has only the first term of the product rule."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return functional.silu(x)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].sigmoid()


@fault("gradient", "model.layers.17.mlp.act_fn")
def silu_gradient_lacks_term(module):
    """The derivative of the SiLU is taken to be the sigmoid alone."""
    bind(module, lambda self, x: ShortSilu.apply(x))


class ShortLinear(torch.autograd.Function):
    """A linear map whose weight gradient starts one row late."""

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return functional.linear(x, weight)

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad @ weight, grad.flatten(0, -2)[1:].T @ x.flatten(0, -2)[1:]


@fault("gradient", "model.layers.28.mlp.up_proj")
def weight_gradient_skips_row(module):
    """The weight gradient leaves out the first token of the batch."""
    bind(module, lambda self, x: ShortLinear.apply(x, self.weight))
