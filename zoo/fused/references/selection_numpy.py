"""Choosing and scattering in NumPy. The lower index wins a tie."""

import numpy as np

import auditor


@auditor.op("numpy", logits="rows vocab")
def greedy_token(logits):
    return np.argmax(logits, axis=-1)


@auditor.op("numpy", logits="tokens experts", k=[1, 2, 4])
def route(logits, k):
    h = logits.astype(np.float32)
    experts = np.argsort(-h, axis=-1, kind="stable")[:, :k]
    chosen = np.take_along_axis(h, experts, axis=-1)
    gates = np.exp(chosen - chosen.max(-1, keepdims=True))
    return gates / gates.sum(-1, keepdims=True), experts


@auditor.op("numpy", logits="rows vocab", k=[1, 5, 40])
def keep_top_k(logits, k):
    h = logits.astype(np.float32)
    threshold = np.sort(h, axis=-1)[:, -min(k, h.shape[1]), None]
    return np.where(h < threshold, -np.inf, h).astype(logits.dtype)


@auditor.op("numpy", base="slots hidden", updates="tokens hidden", index=auditor.Tensor("tokens", below="slots"))
def scatter_add(base, updates, index):
    total = base.astype(np.float32)
    np.add.at(total, index, updates.astype(np.float32))
    return total.astype(base.dtype)
