"""A quick, seeded part of the zoo. benchmarks/zoo.py and benchmarks/false_alarms.py run all of it."""

import importlib

import pytest

import auditor
from zoo.labels import FAULTS
from zoo.scores import score

OPTIONS = {"seed": 0, "isolate": False, "device": "cpu"}


def kernel_named(path):
    module, _, name = f"zoo.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "path",
    [
        "faulty.accumulators.accumulates_in_float16",
        "faulty.memory.clears_the_padding_too",
        "faulty.precision.float8_tensor_core_behind_bfloat16",
        "faulty.precision.tf32_behind_float16",
        "faulty.precision.ties_round_away",
        "faulty.ranges.bfloat16_through_float16",
        "faulty.ranges.overflows_before_alpha",
        "faulty.tails.one_warp_a_column",
        "faulty.shortcuts.uniform_values_judged_by_the_ends",
        "faulty.tails.tail_is_zero_extended",
        "faulty.overreads.selects_from_a_pair_by_multiplying",
        "faulty.ranges.exp_flushes_its_result",
        "faulty.ranges.splitting_overflows",
        "two_bugs.lost_nan_and_zero_padding",
        "two_bugs.tf32_and_early_return",
    ],
)
def test_a_faulty_kernel_is_caught_shrunk_and_explained(path):
    kernel = kernel_named(path)
    found = score(kernel, cases=250, **OPTIONS)
    assert (found.findings, found.cause) == (len(FAULTS[kernel.__module__, kernel.__name__]), "right"), found.text
    assert found.size <= 1.25, found.text


@pytest.mark.parametrize(
    "path",
    [
        "correct.orders.split_k",
        "correct.loops.h100_to_float32",
        "correct.softmax.base_two",
        "correct.sparse.reversed_entries",
    ],
)
def test_a_correct_kernel_is_not_accused(path):
    result = auditor.audit(kernel_named(path), cases=60, **OPTIONS)
    assert {audit.status for audit in result.audits} == {"pass"}
