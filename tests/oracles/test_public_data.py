"""Recorded hardware results, and logits from a trained network."""

import numpy as np
import pytest
import scipy.special

from tests import strict


def check_recording(folder, name, contract):
    with np.load(folder / "h100" / f"{name}.npz") as file:
        a, b = (file[x].astype("float32" if name == "tf32" else name) for x in "ab")
        c, d = (file[x].reshape(-1, 1, 1) for x in "cd")
    return strict.check("gemm", d, contract=contract, a=a[:, None], b=b[..., None], c=c, beta=1)


@pytest.mark.parametrize(("name", "contract"), [("float16", "ieee"), ("bfloat16", "ieee"), ("tf32", "tf32")])
def test_h100_tensor_cores_keep_their_contract(public_data, name, contract):
    verdict = check_recording(public_data, name, contract)
    assert verdict.ok and verdict.constrained == 1


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_h100_float8_needs_its_own_contract(public_data, name):
    assert not check_recording(public_data, name, "ieee")
    assert check_recording(public_data, name, "hopper-fp8")


@pytest.fixture
def logits(public_data):
    with np.load(public_data / "softmax" / "logits.npz") as file:
        return file["x"].astype(np.float16)


def test_the_correctly_rounded_softmax_passes_at_half_an_ulp(logits):
    verdict = strict.check("softmax", scipy.special.softmax(logits.astype(float), axis=1).astype(np.float16), x=logits)
    assert verdict.ok and 0.49 < verdict.max_ulp <= 0.5


def test_each_row_on_which_the_unshifted_softmax_overflows_fails(logits):
    with np.errstate(all="ignore"):
        weights = np.exp(logits)
        totals = weights.sum(axis=1, keepdims=True)
        got = weights / totals
    rows = np.flatnonzero(np.isinf(totals))
    assert len(rows) == 475
    assert not any(strict.check("softmax", got[row], x=logits[row]) for row in rows)
