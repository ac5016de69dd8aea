"""Hashes and random generators, whose products pass 2⁵³."""

import numpy as np
import pytest

import auditor

U64, MASK = np.uint64, 0xFFFFFFFF


def philox(counter, key, rounds=10):
    (a, b, c, d), (k0, k1) = counter.astype(U64), key.astype(U64)
    for _ in range(rounds):
        p, q = a * U64(0xD2511F53), c * U64(0xCD9E8D57)
        a, b, c, d = (q >> U64(32)) ^ b ^ k0, q & U64(MASK), (p >> U64(32)) ^ d ^ k1, p & U64(MASK)
        k0, k1 = (k0 + U64(0x9E3779B9)) & U64(MASK), (k1 + U64(0xBB67AE85)) & U64(MASK)
    return np.stack([a, b, c, d]).astype(np.uint32)


def murmur(h):
    h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
    return ((h << 13) | (h >> 19)) * np.uint32(0xC2B2AE35)


def splitmix(z):
    z = z + U64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> U64(30))) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U64(27))) * U64(0x94D049BB133111EB)
    return z ^ (z >> U64(31))


def drawn(dtype, *shape):
    return np.random.default_rng(0).integers(0, 1 << 64, shape, U64).astype(dtype)


def assert_exact(reference, *operands):
    got = reference(*operands)
    assert (verdict := auditor.check(reference, got, *operands)).severity is None and verdict.constrained == 1
    got.reshape(-1)[-2] ^= 1
    assert auditor.check(reference, got, *operands).severity == "wrong"


@pytest.mark.parametrize("count", [3, 1 << 15])
def test_philox_is_judged_to_the_last_bit(count):
    assert philox(np.zeros((4, 1), np.uint32), np.zeros(2, np.uint32))[0] == 0x6627E8D5
    assert_exact(philox, drawn(np.uint32, 4, count), drawn(np.uint32, 2))


@pytest.mark.parametrize("count", [4, 1 << 17])
@pytest.mark.parametrize(
    ("reference", "dtype"),
    [
        (murmur, np.uint32),
        (lambda z: splitmix(z).astype(np.uint32), U64),
        (lambda z: np.concatenate([splitmix(z)[::-1], ~z]) % U64(1_000_003), U64),
        (lambda z: (z * 6364136223846793005 - 1442695040888963407) >> 33, np.int64),
        (lambda z: (-z).view(U64) >> U64(40), np.int64),
        (lambda z: z * z % 1_000_003, np.int64),
    ],
)
def test_a_hash_is_judged_to_the_last_bit(reference, dtype, count):
    assert_exact(reference, drawn(dtype, count))


@pytest.mark.parametrize("count", [4, 1 << 17])
def test_a_hash_may_be_the_result_or_become_a_float(count):
    def uniform(z):
        return splitmix(z).astype(np.float32) * np.float32(2.0**-64)

    z = drawn(U64, count)
    assert auditor.check(splitmix, splitmix(z), z) and not auditor.check(splitmix, splitmix(z) ^ U64(1 << 16), z)
    assert auditor.check(uniform, uniform(z), z) and not auditor.check(uniform, uniform(z) * np.float32(1.02), z)


@pytest.mark.parametrize("count", [4, 1 << 17])
def test_a_step_that_loses_the_low_bits_accuses_nobody_and_is_named(count):
    def checksum(z):
        return z.reshape(-1, 4).sum(-1) & U64(MASK)

    def least(z):
        return np.minimum(z, z ^ U64(1)) & U64(255)

    z = drawn(U64, count) | U64(1 << 60)
    assert auditor.check(least, least(z), z).severity is None
    with pytest.raises(AssertionError, match=r"nothing was checked.*sum, at .*integers of 2\^53 or more"):
        auditor.assert_accurate(checksum, checksum(z), z)


def test_an_audit_of_a_hash_saves_cases_that_replay(tmp_path):
    def low(z):
        return splitmix(z.astype(U64)).astype(np.int32)

    target = auditor.target(auditor.op("numpy", z="n")(low), dtypes=["int32"])
    assert not auditor.audit(target(lambda z: low(z)), cases=30, seed=0, isolate=False).findings
    faulty = target(lambda z: low(z) | 1)
    finding, *_ = auditor.audit(faulty, cases=30, seed=0, isolate=False, out=tmp_path).findings
    for kernel, passes in ((faulty, False), (target(lambda z: low(z)), True)):
        assert auditor.replay(tmp_path / finding.case, target=kernel, isolate=False).ok == passes
