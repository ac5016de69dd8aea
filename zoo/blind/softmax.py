"""Softmax."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 33}, needs={"inf", "size:n"})
@auditor.target("softmax", dtypes=["float16"])
def stops_at_a_masked_block(x):
    """Takes every mask for causal, and stops at the first wholly masked block of 16 that follows a live one."""
    logits = parts.wide(x)
    masked = np.isneginf(parts.blocks(logits, 16, -np.inf)).all(axis=-1)
    stopped = np.logical_or.accumulate(masked & np.logical_or.accumulate(~masked, axis=-1), axis=-1)
    return parts.softmax(np.where(stopped[:, np.arange(x.shape[1]) // 16], -np.inf, logits)).astype(x.dtype)


@fault(least={"m": 1, "n": 65537}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def place_of_the_maximum_wraps(x):
    """Keeps the maximum's index in 16 bits, and shifts by whatever it finds there."""
    if not x.size:
        return parts.softmax(x)
    place = x.argmax(axis=-1, keepdims=True).astype(np.uint16)
    return parts.normalised(np.exp(parts.wide(x) - np.take_along_axis(x, place, axis=-1)))


@fault(least={"m": 1, "n": 2})
@auditor.target("softmax", dtypes=["float32"])
def negative_axis_taken_for_last(x, axis):
    """Takes any negative axis for −1."""
    return parts.softmax(x.T).T if axis == 0 else parts.softmax(x)


@fault(least={"m": 1, "n": 257}, relaxation="accumulate", to="float32", needs={"size:n"})
@auditor.target("softmax", dtypes=["float64"])
def block_sums_exchanged_as_float32(x):
    """Rows longer than one block of 256 pass their partial sums through a float32 buffer."""
    weights = np.exp(parts.shifted(x))
    sums = parts.blocks(weights, 256).sum(axis=-1)
    return weights / parts.row_sum(parts.through(np.float32, sums) if x.shape[1] > 256 else sums)


@fault(least={"m": 1, "n": 3}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def shift_skipped_when_exp_is_safe(x):
    """Does not shift a row whose maximum is between 0 and 88: no exponential overflows, but their sum can."""
    peak = parts.row_max(x)
    return parts.normalised(np.exp(parts.wide(x) - np.where((peak >= 0) & (peak <= 88), 0, peak)))


@fault(least={"m": 1, "n": 2}, relaxation="subnormals", needs={"size:n"})
@auditor.target("softmax", dtypes=["bfloat16"])
def exp_flushes_its_result(x):
    """Its exp returns zero in place of a subnormal, which bfloat16 could have held."""
    return parts.normalised(parts.flush(np.exp(parts.shifted(x)))).astype(x.dtype)


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def idle_lanes_subtracted_afterwards(x):
    """Idle lanes of the last block of 128 each add exp(0) to the sum, and their count is then taken off."""
    weights = np.exp(parts.shifted(x))
    idle = np.float32(-x.shape[1] % 128)
    return weights / (parts.row_sum(weights) + idle - idle)


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"], out_dtype="float32")
def two_classes_by_tanh(x):
    """A row of two is a sigmoid, computed as (1 + tanh(d/2))/2, which cancels for the smaller one."""
    if x.shape[1] != 2:
        return parts.softmax(x)
    logits = parts.wide(x)
    return (1 + np.tanh((logits - logits[:, ::-1]) / 2)) / 2


@fault(least={"m": 1, "n": 769}, needs={"flaky", "size:n"})
@auditor.target("softmax", dtypes=["bfloat16"])
def shared_slot_reused_too_soon(x):
    """Past 768 columns, a slow warp may look for the maximum in a slot that by then holds the sum."""
    below = parts.shifted(x)
    weights = np.exp(below)
    total = parts.row_sum(weights)
    if x.shape[1] > 768 and parts.sometimes(0.2):
        weights[-1:, 736:768] = np.exp(parts.wide(x[-1:, 736:768]) - total[-1:])
    return (weights / total).astype(x.dtype)
