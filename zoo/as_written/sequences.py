"""Long convolutions and recurrences."""

import torch
import torch.nn.functional as F

from zoo.as_written.parts import F16, F32, Problem, offsets, randn


def fftconv_ref(u, filt, skip):
    seqlen = u.shape[-1]
    n_fft = 2 * seqlen
    spectrum = torch.fft.rfft(u.float(), n=n_fft) * torch.fft.rfft(filt.float(), n=n_fft)
    y = torch.fft.irfft(spectrum, n=n_fft)[..., :seqlen]
    return (y + u * skip.unsqueeze(-1)).to(u.dtype)


def fft_conv_arguments(batch=2, channels=5, length=24):
    filt = randn(channels, length, dtype=F32) * torch.exp(-0.1 * torch.arange(length))
    return randn(batch, channels, length, dtype=F16), filt, randn(channels, dtype=F32)


def fft_conv_kernel(faulty):
    """A direct sum over the lags. The bug: the convolution is circular, as it is when the padding is left out."""

    def kernel(u, filt, skip):
        x, length = u.float(), u.shape[-1]
        y = x * skip.float()[:, None]
        for lag in range(min(length, filt.shape[-1])):
            start = 0 if faulty else lag
            y[..., start:] += filt[:, lag, None].float() * x.roll(lag, -1)[..., start:]
        return y.to(u.dtype)

    return kernel


def ssm_scan_ref(x, dt, A, B, C, D=None, gate=None, dt_bias=None, return_final_state=False):
    """x, dt and gate are (batch, dim, L), A is (dim, N), and B and C are (batch, N, L)."""
    input_dtype = x.dtype
    x, dt, B, C = x.float(), dt.float(), B.float(), C.float()
    dt = F.softplus(dt if dt_bias is None else dt + dt_bias.unsqueeze(-1))
    decay = torch.einsum("bcl,cn->lbcn", dt, A).exp()
    drive = torch.einsum("bcl,bcl,bnl->lbcn", dt, x, B)
    h = torch.zeros_like(drive[0])
    outputs = []
    for t in range(x.size(-1)):
        h = decay[t] * h + drive[t]
        outputs.append(torch.einsum("bcn,bn->bc", h, C[..., t]))
    y = torch.stack(outputs, dim=-1)
    if D is not None:
        y = y + D[:, None] * x
    if gate is not None:
        y = y * F.silu(gate.float())
    y = y.to(input_dtype)
    return (y, h) if return_final_state else y


def selective_scan_arguments(batch=2, dim=6, length=19, states=4):
    x, dt, gate = (randn(batch, dim, length) for _ in range(3))
    B, C = (randn(batch, states, length) for _ in "BC")
    return x, dt, -0.1 - torch.rand(dim, states), B, C, torch.randn(dim), gate, torch.rand(dim) - 2, True


def selective_scan_kernel(faulty):
    """One fused step at a time, in chunks of eight. The bug: the state does not decay across a chunk's edge.

    A doubling scan would not be right for every A: where A > 0 its products of decays overflow before the state does.
    """

    def kernel(x, dt, A, B, C, D=None, gate=None, dt_bias=None, return_final_state=False):
        steps = F.softplus(dt.float() + (0 if dt_bias is None else dt_bias[:, None]))
        y, state = torch.empty(x.shape), torch.zeros(len(x), *A.shape)
        for t in range(x.shape[-1]):
            step = steps[..., t, None]
            drive = step * x[..., t, None].float() * B[:, None, :, t].float()
            state = drive + state if faulty and t % 8 == 0 else torch.addcmul(drive, (step * A).exp(), state)
            y[..., t] = (state * C[:, None, :, t].float()).flip(-1).sum(-1)
        y = y if D is None else y + x.float() * D[:, None]
        y = (y if gate is None else y * F.silu(gate.float())).to(x.dtype)
        return (y, state) if return_final_state else y

    return kernel


def naive_gated_delta_rule(q, k, v, g, beta, scale=None, initial_state=None, output_final_state=False):
    dtype = v.dtype
    q, k, v, g, beta = (t.transpose(1, 2).contiguous().to(torch.float32) for t in (q, k, v, g, beta))
    B, H, T, K = k.shape
    q, k = F.normalize(q, p=2, dim=-1), F.normalize(k, p=2, dim=-1)
    q = q * (K**-0.5 if scale is None else scale)
    state = v.new_zeros(B, H, K, v.shape[-1])
    if initial_state is not None:
        state += initial_state
    o = torch.empty_like(v)
    for t in range(T):
        state = state * g[:, :, t, None, None].exp()
        error = v[:, :, t] - torch.einsum("bhk,bhkv->bhv", k[:, :, t], state)
        state = state + torch.einsum("bhk,bhv->bhkv", k[:, :, t], beta[:, :, t, None] * error)
        o[:, :, t] = torch.einsum("bhk,bhkv->bhv", q[:, :, t], state)
    return o.transpose(1, 2).to(dtype), state if output_final_state else None


def gated_delta_rule_arguments(batch=2, length=14, heads=3, dk=16, dv=8, final=False):
    q, k, v = (randn(batch, length, heads, d) for d in (dk, dk, dv))
    g, beta = F.logsigmoid(torch.randn(batch, length, heads) + 2), randn(batch, length, heads).sigmoid()
    return q, k, v, g, beta, None, torch.randn(batch, heads, dk, dv), final


def gated_delta_rule_kernel(faulty):
    """Keeps the state transposed, and decays what it reads from it. The bug: the prediction misses that decay."""

    def kernel(q, k, v, g, beta, scale=None, initial_state=None, output_final_state=False):
        q, k = (x / x.square().sum(-1, keepdim=True).sqrt().clamp(min=1e-12) for x in (q.float(), k.float()))
        batch, length, heads, dk = k.shape
        state = torch.zeros(batch, heads, v.shape[-1], dk) if initial_state is None else initial_state.float().mT
        out = torch.empty_like(v)
        for t in range(length):
            fade, key = g[:, t].float().exp()[..., None], k[:, t, :, None]
            predicted = (state * key).sum(-1) * (1 if faulty else fade)
            update = (v[:, t].float() - predicted) * beta[:, t, :, None].float()
            state = torch.addcmul(fade[..., None] * state, update[..., None], key)
            out[:, t] = (state * q[:, t, :, None]).sum(-1) * (dk**-0.5 if scale is None else scale)
        return out, state.mT.contiguous() if output_final_state else None

    return kernel


def causal_conv1d_varlen_ref(x, weight, bias, query_start_loc, conv_states, has_initial_state, activation="silu"):
    """x is (dim, total_tokens), weight is (dim, width), and conv_states is (num_seqs, dim, width - 1)."""
    if activation not in (None, "silu"):
        raise NotImplementedError(activation)
    dim, width = weight.shape
    outs, final_states = [], []
    for i, seq in enumerate(torch.split(x, torch.diff(query_start_loc).tolist(), dim=-1)):
        history = conv_states[i] if has_initial_state[i] else torch.zeros_like(conv_states[i])
        padded = torch.cat([history, seq], dim=-1)
        final_states.append(padded[:, padded.shape[-1] - (width - 1) :])
        if seq.shape[-1] > 0:
            outs.append(F.conv1d(padded[None].float(), weight[:, None].float(), bias.float(), groups=dim)[0])
    out = torch.cat(outs, dim=-1)
    return (F.silu(out) if activation else out).to(x.dtype), torch.stack(final_states)


def varlen_conv_arguments(lens=(6, 1, 11, 2, 3), dim=8, width=4):
    states, resumes = randn(len(lens), dim, width - 1), torch.arange(len(lens)) % 3 != 2
    return randn(dim, sum(lens)), randn(dim, width), randn(dim), offsets(lens), states, resumes


def varlen_conv_kernel(faulty):
    """A window that slides by one token. The bug: a fresh sequence keeps the window of the one before."""

    def kernel(x, weight, bias, query_start_loc, conv_states, has_initial_state, activation="silu"):
        out, finals, window = torch.empty(x.shape), torch.empty_like(conv_states), torch.zeros_like(conv_states[0])
        for i in range(len(query_start_loc) - 1):
            if has_initial_state[i]:
                window = conv_states[i]
            elif not faulty:
                window = torch.zeros_like(window)
            for t in range(query_start_loc[i], query_start_loc[i + 1]):
                taps = torch.cat([window, x[:, t, None]], 1)
                out[:, t], window = (taps.float() * weight.float()).sum(1) + bias.float(), taps[:, 1:]
            finals[i] = window
        return (F.silu(out) if activation else out).to(x.dtype), finals

    return kernel


PROBLEMS = [
    Problem(fftconv_ref, fft_conv_arguments, fft_conv_kernel, ((1, 1, 1), (3, 2, 101))),
    Problem(ssm_scan_ref, selective_scan_arguments, selective_scan_kernel, ((1, 1, 1, 1), (3, 5, 64, 16))),
    Problem(
        naive_gated_delta_rule,
        gated_delta_rule_arguments,
        gated_delta_rule_kernel,
        ((1, 1, 1, 1, 1), (1, 70, 2, 8, 24, True)),
    ),
    Problem(causal_conv1d_varlen_ref, varlen_conv_arguments, varlen_conv_kernel, (((1,), 1, 1), ((0, 30, 0, 1), 5, 3))),
]
