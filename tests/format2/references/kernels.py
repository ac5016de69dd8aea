"""The kernels whose run is stored in this folder. Neither they nor the stored files may change."""

import numpy as np

import auditor

SMALL = {"rows": (1, 4), "n": (1, 12)}
TABLE = np.float32([1, 0.3, -2])


@auditor.op("numpy", x="rows n", labels=auditor.Tensor("rows", below="n", also=[-100]), mean=[False, True])
def picked(x, labels, mean):
    values = np.where(labels == -100, 0, x[np.arange(len(x)), labels.clip(0)])
    return np.mean(values) if mean else np.sum(values), np.argmax(x, axis=-1)


@auditor.target(picked, limits=SMALL, configs={"block": [1, 2]})
def counts_ignored_rows(x, labels, mean, block):
    return picked(x, labels.clip(0) if block == 2 else labels, mean)


@auditor.op("numpy", x="rows n", gain="")
def spread(x, gain):
    return np.exp(np.tanh(x) * gain)[..., None] * TABLE


@auditor.target(spread, limits=SMALL)
def narrows_its_tanh(x, gain):
    return np.exp(np.tanh(x).astype(np.float16).astype(np.float32) * gain)[..., None] * TABLE


@auditor.target(auditor.grad(auditor.op("numpy", x="rows n")(lambda x: np.cumsum(x, axis=-1))), limits=SMALL)
def sums_forwards(x, grad_output):
    return np.cumsum(grad_output, axis=-1)
