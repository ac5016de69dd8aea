"""Stand-ins for GPU kernels: each reads and writes its tensors by their addresses, as a launch does."""

import ctypes

import numpy as np
import torch


def launch(function, out, *inputs):
    def memory(tensor):
        return np.ctypeslib.as_array((ctypes.c_uint8 * tensor.nbytes).from_address(tensor.data_ptr()))

    arrays = [memory(x) for x in (out, *inputs)]
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        given = [
            torch.from_numpy(a.copy()).view(x.dtype).view(x.shape) for a, x in zip(arrays[1:], inputs, strict=True)
        ]
        arrays[0][:] = function(*(x.float() for x in given)).to(out.dtype).reshape(-1).view(torch.uint8).numpy()
    return out


def softmax(x, most=None, scale=1.0):
    def rows(x):
        weights = (x - x.amax(-1, keepdim=True)).exp()
        return weights / weights[..., :most].sum(-1, keepdim=True) * scale

    return launch(rows, torch.empty_like(x), x.contiguous())


def doubled_in_place(x, factor=2.0):
    return launch(lambda x: x * factor, x, x)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, error):
        context.save_for_backward(x, weight)
        context.error = error
        return launch(
            lambda x, w: x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * w, torch.empty_like(x), x, weight
        )

    @staticmethod
    def backward(context, grad):
        def of_x(x, w, g):
            r = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
            return r * (g * w - x * r * r * (g * w * x).mean(-1, keepdim=True)) * (1 + context.error)

        def of_weight(x, w, g):
            return (g * x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).sum(0)

        x, weight = context.saved_tensors
        given = x, weight, grad.contiguous()
        grad_weight = launch(of_weight, torch.zeros_like(weight), *given)
        return launch(of_x, given[2], *given), grad_weight, None  # it overwrites the incoming gradient


class Norm(torch.nn.Module):
    def __init__(self, size, error=0.0):
        super().__init__()
        self.weight, self.error = torch.nn.Parameter(torch.ones(size)), error

    def forward(self, x):
        return _Norm.apply(x, self.weight, self.error)


def scan(x, gate, scale=1.0):
    def states(x, gate):
        decay = gate.double().cumsum(0)
        return (decay.exp() * (x * (-decay).exp()).cumsum(0)) * scale

    return launch(states, torch.empty_like(x), x, gate)


def normalised_attention(q, k, v, scales):
    def product(*operands):
        return torch.matmul(*((x.contiguous().view(torch.int32) & -8192).view(torch.float32) for x in operands))

    def rows(q, k, v, scales):
        return product(product(q, k.T).tril(), v) / (q * k.cumsum(0)).sum(-1, keepdim=True) * scales[:, None]

    return launch(rows, torch.empty_like(v), q, k, v, scales)


def check_close(prefix, ref, tri, ratio):
    assert (ref - tri).float().square().mean().sqrt() < ratio * ref.float().square().mean().sqrt(), prefix


def under_autocast(model, x, scale):
    with torch.autocast("cpu", torch.bfloat16):
        return (model(x) * scale).float()
