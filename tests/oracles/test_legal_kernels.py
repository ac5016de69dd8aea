"""No kernel that keeps to its contract is accused, in any format and under any mix of relaxations."""

import numpy as np
import pytest

from tests import strict
from tests.oracles import legal


def check_a_gemm(seed):
    rng = np.random.default_rng(seed)
    contract = legal.contract(rng)
    operands, out = legal.gemm_problem(rng, 2, 2, legal.pick(rng, [0, 1, 1, 2, 2, 3, 6]))
    verdict = strict.check("gemm", legal.gemm(rng, contract, operands, out), contract=contract, **operands)
    assert verdict.ok, (seed, contract, operands, out, verdict.worst)


def check_a_softmax(seed):
    rng = np.random.default_rng(seed)
    contract = legal.contract(rng)
    x, out = legal.softmax_problem(rng, 2, legal.pick(rng, [1, 2, 2, 3, 7]))
    verdict = strict.check("softmax", legal.softmax(rng, contract, x, out), contract=contract, x=x)
    assert verdict.ok, (seed, contract, x, out, verdict.worst)


@pytest.mark.parametrize(("check", "cases"), [(check_a_gemm, 700), (check_a_softmax, 120)])
def test_a_legal_kernel_is_never_accused(check, cases):
    for seed in range(cases):
        check(seed)
