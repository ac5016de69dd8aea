"""Without the auditor: each right kernel matches its reference at several sizes, and each faulty one does not."""

import dataclasses

import pytest

torch = pytest.importorskip("torch")

from zoo.as_written import PROBLEMS  # noqa: E402


def leaves(result):
    if dataclasses.is_dataclass(result):
        result = vars(result)
    if isinstance(result, dict):
        result = list(result.values())
    return [leaf for each in result for leaf in leaves(each)] if isinstance(result, tuple | list) else [result]


def by_expert(result, arguments):
    weights, ids = result
    return weights.gather(1, ids.argsort(1)), ids.sort(1).values


def by_logit(result, arguments):
    return result[0], arguments[0].gather(1, result[1])


# Where the order or a tie is free, these give what every right answer has in common.
COMMON = {
    "experts.grouped_topk": by_expert,
    "sampling.top_logprobs": by_logit,
    "sampling.top_p_renorm": lambda result, _: (result.sort(1).values, result.amax(1)),
}


def agrees(got, want):
    if not isinstance(want, torch.Tensor):
        return got == want
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in (torch.int8, torch.uint8, torch.float8_e4m3fn):  # a code at a midpoint may go either way
        return (got.float() != want.float()).float().mean() < 0.02
    if not want.is_floating_point():
        return torch.equal(got, want)
    tolerance = {torch.bfloat16: 2e-2, torch.float16: 3e-3, torch.float32: 1e-5 if want.ndim else 1e-3}[want.dtype]
    got, want = got.double(), want.double()
    return (got - want).where(got != want, 0).norm() <= tolerance * want.nan_to_num(0, 0, 0).norm()


def matches(name, kernel, arguments):
    problem, common = PROBLEMS[name], COMMON.get(name, lambda result, _: result)
    got, want = (leaves(common(problem.result(each, arguments), arguments)) for each in (kernel, problem.reference))
    return all(agrees(*pair) for pair in zip(got, want, strict=True))


def test_there_are_thirty():
    assert len(PROBLEMS) == 30


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_right_kernel_matches_at_every_size(name):
    problem = PROBLEMS[name]
    for sizes in ((), *problem.other_sizes):
        for seed in range(3):
            assert matches(name, problem.right, problem.example(*sizes, seed=seed)), (sizes, seed)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_fault_shows_on_the_example(name):
    assert not matches(name, PROBLEMS[name].faulty, PROBLEMS[name].example())
