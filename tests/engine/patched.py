"""A kernel with switches that a test may set."""

import numpy as np

import auditor

FAST = False
TUNING = {"block": 0}
_table, _loaded = None, False


class Config:
    scale = 1.0


def finish(x):
    return x


@auditor.op("numpy", x="n")
def negated(x):
    return -x


@auditor.target(negated)
def kernel(x):
    global _table, _loaded
    if not _loaded:
        _table, _loaded = np.array(-1, np.float32), True
    x = np.concatenate([x[:-1], x[:1]]) if FAST or TUNING["block"] else x
    return finish(x * _table * np.float32(Config.scale))
